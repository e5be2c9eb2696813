"""Work that may never return, such as a read from a link that has gone silent."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """Do the work on a thread that cannot keep the process from ending, as an executor's threads would."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="trainreel-ssh", daemon=True).start()
    return future

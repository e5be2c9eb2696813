"""The process of a sweep's worker: its streams, and the thread that listens to the sweep."""

import gc
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, NoReturn

from trainreel.engine.runs.remote_commands import RemoteCommands
from trainreel.engine.sweeps.messages import Assignment, Order, Setup, Task, read_message
from trainreel.engine.training.commands import CommandQueue


def serve_sweep() -> NoReturn:
    """Train the runs that standard input asks for. When that closes, the sweep has gone, and so does this."""
    incoming, outgoing = _private_streams()
    try:
        first = read_message(incoming)
    except EOFError:
        _leave()
    setup = first.content()
    assert isinstance(setup, Setup)
    tasks: SimpleQueue[Task] = SimpleQueue()

    def listen_to_the_end() -> None:
        try:
            listen(incoming, tasks.put)
        finally:
            _leave()

    threading.Thread(target=listen_to_the_end, name="trainreel-orders", daemon=True).start()
    # Only now, since importing torch takes seconds, in which the sweep may end.
    from trainreel.engine.sweeps.worker import Worker

    worker = Worker(setup, bytes(first.payload), outgoing)
    gc.freeze()  # so that collecting after each run need not go through all of torch
    try:
        while True:
            worker.train(tasks.get())
            gc.collect()
    except BrokenPipeError:
        _leave()


def _private_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Take over standard input and output. What a user's code prints goes to standard error, and it reads nothing."""
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return incoming, outgoing


def listen(incoming: IO[bytes], on_task: Callable[[Task], None]) -> None:
    """Pass on each assignment, and give each order to the latest one's run, until the stream ends."""
    remote = RemoteCommands(CommandQueue())
    with suppress(EOFError):
        while True:
            message = read_message(incoming)
            content = message.content()
            if isinstance(content, Assignment):
                remote = RemoteCommands(CommandQueue())
                on_task(Task(content, bytes(message.payload), remote))
            elif isinstance(content, Order):
                remote.obey(content.request)


def _leave() -> NoReturn:
    """End at once. Nothing is left to save, and a user's code may never return."""
    os._exit(0)

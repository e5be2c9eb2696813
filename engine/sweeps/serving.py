"""The process of a sweep's worker: its streams, and the thread that listens to the sweep."""

import os
import sys
import threading
from queue import SimpleQueue
from typing import IO, NoReturn

from trainreel.engine.sweeps.messages import Assignment, Order, Setup, Task, read_message
from trainreel.engine.training.commands import CommandQueue, RemoteCommands


def serve_sweep() -> NoReturn:
    """Train the runs that standard input asks for. When that closes, the sweep has gone, and so does this."""
    incoming, outgoing = _private_streams()
    first = read_message(incoming)
    setup = first.content()
    assert isinstance(setup, Setup)
    tasks: SimpleQueue[Task] = SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, tasks), name="trainreel-orders", daemon=True).start()
    # Only now, since importing torch takes seconds, in which the sweep may end.
    from trainreel.engine.sweeps.worker import Worker

    worker = Worker(setup, bytes(first.payload), outgoing)
    try:
        while True:
            worker.train(tasks.get())
    except BrokenPipeError:
        _leave()


def _private_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Take over standard input and output. What a user's code prints goes to standard error, and it reads nothing."""
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return incoming, outgoing


def _listen(incoming: IO[bytes], tasks: SimpleQueue[Task]) -> None:
    remote = RemoteCommands(CommandQueue())
    try:
        while True:
            message = read_message(incoming)
            content = message.content()
            if isinstance(content, Assignment):
                remote = RemoteCommands(CommandQueue())
                tasks.put(Task(content, bytes(message.payload), remote))
            elif isinstance(content, Order):
                remote.obey(content.request)
    finally:
        _leave()


def _leave() -> NoReturn:
    """End at once. Nothing is left to save, and a user's code may never return."""
    os._exit(0)

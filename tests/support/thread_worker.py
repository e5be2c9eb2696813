"""A sweep's worker as a thread of the test's own process, which saves the seconds that importing torch takes.

It speaks the real messages through real pipes. Threads share torch's generator, so a sweep must have only one.
"""

import os
import threading
from contextlib import suppress
from queue import SimpleQueue

from trainreel.engine.sweeps import crew, sweeper
from trainreel.engine.sweeps.messages import Gone, Message, read_message, write_message
from trainreel.engine.sweeps.serving import listen
from trainreel.engine.sweeps.worker import Worker


def use_thread_worker(monkeypatch):
    """Have every sweep train on one such worker. Return the list to which each link is added."""
    links = []

    def connect(setup, objects, *, shares_cores):
        links.append(ThreadLink(setup, objects))
        return links[-1]

    monkeypatch.setattr(sweeper, "ProcessLink", connect)
    monkeypatch.setattr(crew, "fitting_workers", lambda first: 1)
    return links


class ThreadLink:
    def __init__(self, setup, objects):
        (self._orders, self._to_worker), (self._from_worker, self._news) = _pipe(), _pipe()
        self._worker = Worker(setup, objects, self._news)
        self._tasks, self._task, self._is_killed = SimpleQueue(), None, False
        self._turn = threading.Lock()
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._listen, self._train)]
        for thread in self._threads:
            thread.start()

    def send(self, message):
        with self._turn, suppress(ValueError):
            write_message(self._to_worker, message)
            self._to_worker.flush()

    def receive(self):
        with suppress(EOFError):
            while True:
                message = read_message(self._from_worker)
                if not self._is_killed:
                    return message
        for thread in self._threads:
            thread.join()
        self._from_worker.close()
        return Message.of(Gone(how="was killed"))

    def kill(self):
        """Nothing that the worker sends from now on arrives, as after a real kill."""
        with self._turn:
            self._is_killed = True
            self._to_worker.close()

    def _listen(self):
        with self._orders:
            listen(self._orders, self._take)
        if self._task is not None:
            self._task.remote.commands.stop()
            self._task.remote.commands.stop()
        self._tasks.put(None)

    def _take(self, task):
        self._task = task
        self._tasks.put(task)

    def _train(self):
        with self._news:
            while task := self._tasks.get():
                self._worker.train(task)


def _pipe():
    reading, writing = os.pipe()
    return os.fdopen(reading, "rb"), os.fdopen(writing, "wb")

"""A sweep under torchrun: rank 0 has the file, and each other rank lends it a worker.

A rank only passes messages between rank 0 and a worker process of its own. So a worker that dies fails its run alone,
where a rank that died would have torchrun end all the others.
"""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum

import torch
import torch.distributed as dist

from trainreel.engine.runs.signals import ending_signals
from trainreel.engine.sweeps.links import Link
from trainreel.engine.sweeps.messages import Gone, Message
from trainreel.engine.training.updaters.process_group import RankLost, talking

_NOTHING = Message(b"")


class _Word(IntEnum):
    """What is said between rank 0 and another."""

    PASS_ON = 0
    START = 1
    KILL = 2
    LEAVE = 3


class RankLink:
    """Rank 0's `Link` to a new worker on another rank."""

    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._turn = threading.Lock()
        self._is_gone = False
        self._say(_Word.START)

    def send(self, message: Message) -> None:
        self._say(_Word.PASS_ON, message)

    def receive(self) -> Message:
        try:
            word, message = _receive(self._rank)
        except RankLost:
            word, message = _Word.LEAVE, Message.of(Gone(how=f"was lost with rank {self._rank}"))
        if word is _Word.LEAVE:
            with self._turn:  # what is said later would reach the rank's next worker
                self._is_gone = True
        return message

    def kill(self) -> None:
        self._say(_Word.KILL)

    def _say(self, word: _Word, message: Message = _NOTHING) -> None:
        with self._turn, suppress(RankLost):
            if not self._is_gone:
                _send(self._rank, word, message)


def dismiss(size: int) -> None:
    """On rank 0, let the other ranks go."""
    for rank in range(1, size):
        with suppress(RankLost):
            _send(rank, _Word.LEAVE, _NOTHING)


def lend_worker(start: Callable[[int], Link]) -> None:
    """On any other rank, keep a worker for rank 0 until that has finished. `start` starts one in a given slot."""
    is_main = threading.current_thread() is threading.main_thread()
    # Rank 0 gets these signals too, and needs this worker's last snapshot.
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in ending_signals() if is_main}
    link: Link | None = None
    passing: threading.Thread | None = None
    try:
        while (heard := _receive(0))[0] is not _Word.LEAVE:
            word, message = heard
            if word is _Word.START:
                link = start(int(os.environ.get("LOCAL_RANK", 0)))
                passing = threading.Thread(target=_pass_back, args=(link,), name="trainreel-passing", daemon=True)
                passing.start()
            elif link is not None:
                link.kill() if word is _Word.KILL else link.send(message)
    finally:
        if link is not None and passing is not None:
            link.kill()
            passing.join()
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _pass_back(link: Link) -> None:
    is_last = False
    while not is_last:
        message = link.receive()
        is_last = isinstance(message.content(), Gone)
        with suppress(RankLost):
            _send(0, _Word.LEAVE if is_last else _Word.PASS_ON, message)


def _send(rank: int, word: _Word, message: Message) -> None:
    body = bytearray().join(message)
    with talking():
        dist.send(torch.tensor([word, len(message.head), len(body)]), rank)
        if body:
            dist.send(torch.frombuffer(body, dtype=torch.uint8), rank)


def _receive(rank: int) -> tuple[_Word, Message]:
    numbers = torch.zeros(3, dtype=torch.int64)
    with talking():
        dist.recv(numbers, rank)
        word, head, size = numbers.tolist()
        body = bytearray(size)
        if body:
            dist.recv(torch.frombuffer(body, dtype=torch.uint8), rank)
    return _Word(word), Message(bytes(body[:head]), memoryview(body)[head:])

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


class _Kind(IntEnum):
    """What a message between rank 0 and another rank asks for."""

    PASS_ON = 0
    START = 1
    KILL = 2
    LEAVE = 3


class RankLink:
    """Rank 0's `Link` to a new worker on another rank."""

    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._lock = threading.Lock()
        self._is_gone = False
        self._tell_rank(_Kind.START)

    def send(self, message: Message) -> None:
        self._tell_rank(_Kind.PASS_ON, message)

    def receive(self) -> Message:
        try:
            kind, message = _receive(self._rank)
        except RankLost:
            kind, message = _Kind.LEAVE, Message.of(Gone(how=f"was lost with rank {self._rank}"))
        if kind is _Kind.LEAVE:
            with self._lock:  # what is said later would reach the rank's next worker
                self._is_gone = True
        return message

    def kill(self) -> None:
        self._tell_rank(_Kind.KILL)

    def _tell_rank(self, kind: _Kind, message: Message = _NOTHING) -> None:
        with self._lock, suppress(RankLost):
            if not self._is_gone:
                _send(self._rank, kind, message)


def dismiss(size: int) -> None:
    """On rank 0, let the other ranks go."""
    for rank in range(1, size):
        with suppress(RankLost):
            _send(rank, _Kind.LEAVE, _NOTHING)


def lend_worker(start: Callable[[int], Link]) -> None:
    """On any other rank, keep a worker for rank 0 until that has finished. `start` starts one in a given slot."""
    is_main = threading.current_thread() is threading.main_thread()
    # Rank 0 gets these signals too, and needs this worker's last snapshot.
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in ending_signals() if is_main}
    link: Link | None = None
    passing: threading.Thread | None = None
    try:
        while (heard := _receive(0))[0] is not _Kind.LEAVE:
            kind, message = heard
            if kind is _Kind.START:
                link = start(int(os.environ.get("LOCAL_RANK", 0)))
                passing = threading.Thread(target=_pass_back, args=(link,), name="trainreel-passing", daemon=True)
                passing.start()
            elif link is not None and kind is _Kind.KILL:
                link.kill()
            elif link is not None:
                link.send(message)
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
            _send(0, _Kind.LEAVE if is_last else _Kind.PASS_ON, message)


def _send(rank: int, kind: _Kind, message: Message) -> None:
    body = bytearray().join(message)
    with talking():
        dist.send(torch.tensor([kind, len(message.head), len(body)]), rank)
        if body:
            dist.send(torch.frombuffer(body, dtype=torch.uint8), rank)


def _receive(rank: int) -> tuple[_Kind, Message]:
    numbers = torch.zeros(3, dtype=torch.int64)
    with talking():
        dist.recv(numbers, rank)
        kind, head, size = numbers.tolist()
        body = bytearray(size)
        if body:
            dist.recv(torch.frombuffer(body, dtype=torch.uint8), rank)
    return _Kind(kind), Message(bytes(body[:head]), memoryview(body)[head:])

"""The processes that torchrun starts for one run, and how they talk.

Rank 0 is an ordinary trainer, and alone has the file, the optimizer and the edits. For each step it sends out the
weights and the place in the data, and gets the others' gradients back. They keep no state of their own, so whatever
pauses, edits, resumes or rewinds rank 0 does so for all, at the same step.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from enum import IntEnum

import torch
import torch.distributed as dist
from torch import Tensor

from trainreel.engine.errors import CheckFailed, InputError

_IDLE = timedelta(days=20)
"""Ranks wait for their next order as long as a run is paused."""
_STEP = timedelta(minutes=5)
_ORDER_NUMBERS = 8


class RankCommand(IntEnum):
    BUILD = 1
    LOAD = 2
    STEP = 3
    REPORT = 4


class RankLost(CheckFailed):
    def __init__(self) -> None:
        super().__init__("One of the ranks was lost. Resume the run, with any number of them.")


class ProcessGroup:
    """Orders and text go over gloo. Weights and gradients do too on CPUs, and over NCCL on GPUs."""

    def __init__(self) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self._tensors: dist.ProcessGroup | None = None

    def use(self, device: torch.device) -> None:
        """All ranks call it together."""
        if device.type == "cuda":
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
        with _talking():
            self._tensors = dist.new_group(backend="nccl" if device.type == "cuda" else "gloo", timeout=_STEP)

    def order(
        self, order: RankCommand = RankCommand.STEP, numbers: Sequence[int] = ()
    ) -> tuple[RankCommand, list[int]]:
        """Rank 0 gives it, and the others wait for it."""
        message = torch.tensor([order, *numbers, *[0] * (_ORDER_NUMBERS - len(numbers))])
        with _talking():
            dist.broadcast(message, 0)
        return RankCommand(int(message[0])), message[1:].tolist()

    def exchange(self, content: bytes) -> list[bytes]:
        """Each rank's bytes, for every rank. torch's own way would pickle."""
        lengths = torch.zeros(self.size, dtype=torch.int64)
        lengths[self.rank] = len(content)
        with _talking():
            dist.all_reduce(lengths)
            own = torch.frombuffer(bytearray(content.ljust(int(lengths.max()) + 1)), dtype=torch.uint8)
            dist.all_gather(pieces := [torch.empty_like(own) for _ in lengths], own)
        return [piece[:length].numpy().tobytes() for piece, length in zip(pieces, lengths.tolist(), strict=True)]

    def spread(self, tensor: Tensor) -> None:
        """From rank 0, in place."""
        with _talking():
            dist.broadcast(tensor, 0, self._tensors)

    def add_up(self, tensor: Tensor) -> None:
        """Into rank 0's."""
        with _talking():
            dist.reduce(tensor, 0, group=self._tensors)


@contextmanager
def joined_process_group() -> Iterator[ProcessGroup | None]:
    """None unless torchrun has started several processes."""
    if int(os.environ.get("WORLD_SIZE", 1)) < 2 or "RANK" not in os.environ:
        yield None
        return
    if not dist.is_available():
        raise InputError("This PyTorch was built without torch.distributed. Train in one process.")
    dist.init_process_group("gloo", timeout=_IDLE)
    try:
        yield ProcessGroup()
    finally:
        dist.destroy_process_group()


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise RankLost from error

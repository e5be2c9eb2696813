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

from trainreel.engine.devices.choosing import kind_of, why_not_for_ranks
from trainreel.engine.errors import CheckFailed, InputError

_IDLE = timedelta(days=20)
"""Ranks wait for their next command as long as a run is paused."""
_STEP = timedelta(minutes=5)
_COMMAND_NUMBERS = 8


class RankCommand(IntEnum):
    """What rank 0 tells the other ranks to do next."""

    BUILD = 1
    SYNC_BUFFERS = 2
    STEP = 3
    SEND_METRICS = 4
    FIX = 5


class RankLost(CheckFailed):
    """Another rank's process has gone."""

    def __init__(self) -> None:
        super().__init__("One of the ranks was lost. Resume the run, with any number of them.")


class ProcessGroup:
    """The ranks of one run. They talk over gloo, except that on GPUs weights and gradients go over NCCL."""

    def __init__(self) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self._tensors: dist.ProcessGroup | None = None

    def use(self, device: torch.device) -> str:
        """Give each rank a device of this kind, or return why one cannot have it. All ranks call it together."""
        if reason := next(filter(None, self.all_gather(why_not_for_ranks(device).encode())), b""):
            return reason.decode()
        if device.type != "cpu":
            torch.accelerator.set_device_index(int(os.environ.get("LOCAL_RANK", 0)))
        with talking():
            self._tensors = dist.new_group(backend=kind_of(device).ranks_backend, timeout=_STEP)
        return ""

    def command(self, command: int = 0, numbers: Sequence[int] = ()) -> tuple[RankCommand, list[int]]:
        """On rank 0, send a command. On the others, wait for it and return it."""
        message = torch.tensor([command, *numbers, *[0] * (_COMMAND_NUMBERS - len(numbers))])
        with talking():
            dist.broadcast(message, 0)
        return RankCommand(int(message[0])), message[1:].tolist()

    def all_gather(self, content: bytes) -> list[bytes]:
        """Return every rank's bytes, on every rank. torch's `all_gather_object` would pickle."""
        lengths = torch.zeros(self.size, dtype=torch.int64)
        lengths[self.rank] = len(content)
        with talking():
            dist.all_reduce(lengths)
            padded = torch.frombuffer(bytearray(content.ljust(int(lengths.max()) + 1)), dtype=torch.uint8)
            dist.all_gather(pieces := [torch.empty_like(padded) for _ in lengths], padded)
        return [piece[:length].numpy().tobytes() for piece, length in zip(pieces, lengths.tolist(), strict=True)]

    def broadcast(self, tensor: Tensor) -> None:
        """Overwrite the tensor with rank 0's."""
        with talking():
            dist.broadcast(tensor, 0, self._tensors)

    def reduce(self, tensor: Tensor) -> None:
        """Add all ranks' tensors up into rank 0's."""
        with talking():
            dist.reduce(tensor, 0, group=self._tensors)


@contextmanager
def joined_process_group() -> Iterator[ProcessGroup | None]:
    """Join the processes that torchrun has started. With no others, it yields None."""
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
def talking() -> Iterator[None]:
    """Turn an error in an exchange with another rank into `RankLost`."""
    try:
        yield
    except RuntimeError as error:
        raise RankLost from error

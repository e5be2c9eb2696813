"""The numbers that a watched loop hands over. Taking one never waits for a GPU; reading it, later, may."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainreel.engine.experiment.metrics import MetricBlock, Series

Taken = float | Tensor
"""A number, or a copy of one that is still on its accelerator."""
EPOCH = "epoch"


class Step(NamedTuple):
    """One step of a loop, as it was handed over."""

    number: int
    seconds: float
    values: dict[str, Taken]


def taken(value: Any) -> Taken:
    """Return the value as it is now, whatever the loop does to it later. Raise `TypeError` if it is no one number."""
    if isinstance(value, Tensor):
        if value.numel() != 1:
            raise TypeError(f"a tensor of {value.numel():,} values")
        if not (value.is_cpu or value.is_complex()):
            return value.detach().reshape(()).clone()
        if type(value := value.item()) is float:
            return value
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, np.ndarray) or not hasattr(value, "__float__"):
        raise TypeError(f"of the type {type(value).__name__}")
    return float(value)


def read_in_place(rows: Sequence[dict[str, Any]]) -> None:
    """Replace each tensor in the rows by its number, with one transfer for each device and type."""
    places: dict[tuple[torch.device, torch.dtype], list[tuple[dict[str, Any], str]]] = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            if type(value) is not float:
                places[value.device, value.dtype].append((row, name))
    for (device, _), found in places.items():
        if device.type == "cuda":  # the loop may have computed them on another stream than this thread's
            torch.cuda.synchronize(device)
        numbers = torch.stack([row[name] for row, name in found]).cpu().tolist()
        for (row, name), number in zip(found, numbers, strict=True):
            row[name] = float(number)


def as_block(steps: Sequence[Step], epoch: float) -> MetricBlock:
    """Return consecutive steps as a block. One that names no epoch is in that of the step before, at first `epoch`."""
    rows: list[dict[str, Any]] = [step.values for step in steps]
    read_in_place(rows)
    epochs = np.array([epoch := row.pop(EPOCH, epoch) for row in rows])
    names = dict.fromkeys(name for row in rows for name in row)
    seconds = np.array([step.seconds for step in steps])
    return MetricBlock(steps[0].number, epochs, seconds, {name: _series(rows, name) for name in names})


def _series(rows: Sequence[Mapping[str, float]], name: str) -> Series:
    return Series(
        np.array([row.get(name, math.nan) for row in rows]), np.array([name in row for row in rows], np.float32)
    )

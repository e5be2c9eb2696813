"""The numbers that a watched loop hands over. Taking one never waits for a GPU; reading it, later, may."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainreel.engine.experiment.metrics import MetricBlock, Series

Taken = float | Tensor
"""A number, or a copy of one that is still on its accelerator."""
EPOCH = "epoch"
Step = tuple[int, float, dict[str, Taken]]
"""One step of a loop, as it was handed over: its number, its time and its values."""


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
    numbers, seconds, rows = zip(*steps, strict=True)
    if set(map(type, chain.from_iterable(map(dict.values, rows)))) != {float}:
        read_in_place(rows)
    names = dict.fromkeys(chain.from_iterable(rows))
    epochs = [epoch := row.get(EPOCH, epoch) for row in rows] if EPOCH in names else [epoch] * len(rows)
    metrics = {name: _series(rows, name) for name in names if name != EPOCH}
    return MetricBlock(numbers[0], np.array(epochs), np.array(seconds), metrics)


def _series(rows: Sequence[Mapping[str, float]], name: str) -> Series:
    with suppress(KeyError):  # this holds the GIL that the loop needs, and most names are in every step
        return Series(np.array(list(map(itemgetter(name), rows))), np.ones(len(rows), np.float32))
    return Series(
        np.array([row.get(name, math.nan) for row in rows]), np.array([name in row for row in rows], np.float32)
    )

"""How streamed rows are dealt into windows that fit the memory budget."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Slab, Stack
from trainreel.engine.data.prepare.prepared import Split
from trainreel.engine.data.seeding import seeded
from trainreel.engine.errors import InputError, byte_size

_WINDOW_SHARE = 0.4
"""Of the budget. One window is read from while the next is filled, and the rest is for slabs in transit."""
_SLABS_WANTED = 64
_SLABS_AT_LEAST = 8
_SLAB_VALUES = 2**21


def rows_per_window(stack: Stack, budget: int) -> int:
    row_bytes = (stack.width - stack.target_width) * stack.input_type.itemsize + 8 * stack.target_width + 8
    rows = int(budget * _WINDOW_SHARE) // row_bytes
    if rows < 1:
        raise InputError(f"One row takes {row_bytes:,} bytes, too many for {byte_size(budget)}. Raise data.memory_mb.")
    return min(rows, stack.rows)


def slabs_within(split: Split, window_rows: int) -> list[Slab]:
    """Slabs small enough that a window mixes many."""
    rows = max(min(window_rows // _SLABS_WANTED, _SLAB_VALUES // split.stack.width), 1)
    return split.slabs(at_most=max(window_rows // _SLABS_AT_LEAST, 1), rows=rows)


class Window(NamedTuple):
    epoch: int
    shuffled: bool
    number: int


@dataclass(frozen=True)
class Deal:
    """One epoch's windows: the slabs in each, and where each ends in the epoch's order of rows."""

    slabs: list[Values]
    ends: list[int]

    def start(self, window: int) -> int:
        return self.ends[window - 1] if window else 0

    def cover(self, start: int, stop: int) -> Iterator[tuple[int, slice]]:
        """The windows that hold these places, with the places in each."""
        while start < stop:
            window = bisect_right(self.ends, start)
            end = min(stop, self.ends[window])
            yield window, slice(start - self.start(window), end - self.start(window))
            start = end


def deal(slab_rows: Values, parts: Values, window_rows: int, seed: int, epoch: int, *, shuffled: bool) -> Deal:
    """`slab_rows` and `parts` give each slab's rows and file.

    When shuffling, each round deals the next slabs of the files, one to each window at random. So
    every window gets its share of every file, and of every stretch of a sorted file.
    """
    slabs = len(slab_rows)
    windows = -(-slabs // (window_rows // int(slab_rows.max())))
    if not shuffled:
        hands = np.array_split(np.arange(slabs), windows)
    else:
        random = seeded(seed, "deal", epoch)
        order = np.argsort(random.permutation(int(parts.max()) + 1)[parts], kind="stable")
        rounds = np.pad(order, (0, -slabs % windows), constant_values=-1).reshape(-1, windows)
        rounds = np.take_along_axis(rounds, random.random_sample(rounds.shape).argsort(axis=1), axis=1)
        hands = [np.sort(hand[hand >= 0]) for hand in rounds.T]
    return Deal(hands, np.cumsum([slab_rows[hand].sum() for hand in hands]).tolist())

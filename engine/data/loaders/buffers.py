"""How streamed rows are dealt into windows that fit the memory budget."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk, ConcatArrays
from trainreel.engine.data.prepare.prepared import Split
from trainreel.engine.data.seeding import seeded
from trainreel.engine.errors import InputError, byte_size

_WINDOW_SHARE = 0.4
"""Of the budget. One window is read from while the next is filled, and the rest is for slabs in transit."""
_CHUNKS_WANTED = 64
_CHUNKS_AT_LEAST = 8
_CHUNK_VALUES = 2**21


def rows_per_window(stack: ConcatArrays, budget: int) -> int:
    row_bytes = (stack.width - stack.target_width) * stack.input_type.itemsize + 8 * stack.target_width + 8
    rows = int(budget * _WINDOW_SHARE) // row_bytes
    if rows < 1:
        raise InputError(f"One row takes {row_bytes:,} bytes, too many for {byte_size(budget)}. Raise data.memory_mb.")
    return min(rows, stack.rows)


def chunks_within(split: Split, window_rows: int) -> list[Chunk]:
    """Slabs small enough that a window mixes many."""
    rows = max(min(window_rows // _CHUNKS_WANTED, _CHUNK_VALUES // split.stack.width), 1)
    return split.chunks(at_most=max(window_rows // _CHUNKS_AT_LEAST, 1), rows=rows)


class BufferKey(NamedTuple):
    epoch: int
    shuffled: bool
    number: int


@dataclass(frozen=True)
class BufferPlan:
    """One epoch's windows: the slabs in each, and where each ends in the epoch's order of rows."""

    chunks: list[Values]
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


def deal(chunk_rows: Values, parts: Values, window_rows: int, seed: int, epoch: int, *, shuffled: bool) -> BufferPlan:
    """`chunk_rows` and `parts` give each slab's rows and file.

    When shuffling, each round deals the next slabs of the files, one to each window at random. So
    every window gets its share of every file, and of every stretch of a sorted file.
    """
    chunks = len(chunk_rows)
    windows = -(-chunks // (window_rows // int(chunk_rows.max())))
    if not shuffled:
        hands = np.array_split(np.arange(chunks), windows)
    else:
        random = seeded(seed, "deal", epoch)
        order = np.argsort(random.permutation(int(parts.max()) + 1)[parts], kind="stable")
        rounds = np.pad(order, (0, -chunks % windows), constant_values=-1).reshape(-1, windows)
        rounds = np.take_along_axis(rounds, random.random_sample(rounds.shape).argsort(axis=1), axis=1)
        hands = [np.sort(hand[hand >= 0]) for hand in rounds.T]
    return BufferPlan(hands, np.cumsum([chunk_rows[hand].sum() for hand in hands]).tolist())

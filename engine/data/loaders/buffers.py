"""How streamed chunks are shared out among shuffle buffers that fit the memory budget."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk, ConcatArrays
from trainreel.engine.data.prepare.prepared import Split
from trainreel.engine.data.seeding import seeded
from trainreel.engine.errors import InputError, byte_size

_BUFFER_SHARE = 0.4
"""Of the budget. One buffer is read from while the next is filled, and the rest is for chunks in transit."""
_CHUNKS_WANTED = 64
_CHUNKS_AT_LEAST = 8
_CHUNK_VALUES = 2**21


def rows_per_buffer(arrays: ConcatArrays, budget: int) -> int:
    """Return the size of a shuffle buffer for a budget in bytes. A plan stores it as `window_rows`."""
    row_bytes = (arrays.width - arrays.target_width) * arrays.input_type.itemsize + 8 * arrays.target_width + 8
    rows = int(budget * _BUFFER_SHARE) // row_bytes
    if rows < 1:
        raise InputError(f"One row takes {row_bytes:,} bytes, too many for {byte_size(budget)}. Raise data.memory_mb.")
    return min(rows, arrays.rows)


def chunks_within(split: Split, buffer_rows: int) -> list[Chunk]:
    """Cut a split into chunks small enough that a buffer mixes many."""
    rows = max(min(buffer_rows // _CHUNKS_WANTED, _CHUNK_VALUES // split.concat.width), 1)
    return split.chunks(at_most=max(buffer_rows // _CHUNKS_AT_LEAST, 1), rows=rows)


@dataclass(frozen=True)
class BufferPlan:
    """One epoch's shuffle buffers: the chunks in each, and where each ends in the epoch's order of rows."""

    chunks: list[Values]
    ends: list[int]

    def cover(self, start: int, stop: int) -> Iterator[tuple[int, slice]]:
        """Yield the buffers that hold these places of the epoch, with the places in each."""
        while start < stop:
            number = bisect_right(self.ends, start)
            first = self.ends[number - 1] if number else 0
            end = min(stop, self.ends[number])
            yield number, slice(start - first, end - first)
            start = end


def plan_buffers(
    chunk_rows: Values, shards: Values, buffer_rows: int, seed: int, epoch: int, *, shuffled: bool
) -> BufferPlan:
    """Share the chunks out among an epoch's buffers. `chunk_rows` and `shards` give each chunk's rows and file.

    When shuffling, each round hands the files' next chunks out, one to each buffer at random. So
    every buffer gets its share of every file, and of every stretch of a sorted file.
    """
    chunks = len(chunk_rows)
    buffers = -(-chunks // (buffer_rows // int(chunk_rows.max())))
    if not shuffled:
        shares = np.array_split(np.arange(chunks), buffers)
    else:
        random = seeded(seed, "deal", epoch)
        order = np.argsort(random.permutation(int(shards.max()) + 1)[shards], kind="stable")
        rounds = np.pad(order, (0, -chunks % buffers), constant_values=-1).reshape(-1, buffers)
        rounds = np.take_along_axis(rounds, random.random_sample(rounds.shape).argsort(axis=1), axis=1)
        shares = [np.sort(share[share >= 0]) for share in rounds.T]
    return BufferPlan(shares, np.cumsum([chunk_rows[share].sum() for share in shares]).tolist())

"""Reading some rows of a source's array, however many files they lie in."""

from collections.abc import Sequence

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.source import Source

_BLOCKS = 64


def rows_in(source: Source, name: str) -> int:
    return sum(shard.arrays[name].shape[0] for shard in source.shards if name in shard.arrays)


def spread_over(rows: int, most: int) -> list[slice]:
    """Return all the rows or, if there are more than `most`, at most that many in evenly spaced blocks."""
    if rows <= most:
        return [slice(0, rows)]
    blocks = min(_BLOCKS, most)
    size = most // blocks
    starts = (block * (rows - size) // max(blocks - 1, 1) for block in range(blocks))
    return [slice(start, start + size) for start in starts]


def read_ranges(source: Source, name: str, ranges: Sequence[slice]) -> Values:
    """Return these ranges of an array's rows, which are counted through all the shards, as (rows, values)."""
    pieces, first = [], 0
    for array in (shard.arrays[name] for shard in source.shards if name in shard.arrays):
        within = [slice(max(each.start - first, 0), min(each.stop - first, array.shape[0])) for each in ranges]
        if wanted := [each for each in within if each.start < each.stop]:
            pieces += [piece.reshape(len(piece), array.width) for piece in array.read(wanted)]
        first += array.shape[0]
    return np.concatenate(pieces) if pieces else np.zeros((0, 1))

"""Cutting a series into windows. Only each window's first place is kept, so memory does not grow with the history."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.prepare.series.gridded import Series, index_type
from trainreel.engine.data.prepare.splits import UNUSED
from trainreel.engine.data.source import Array, Shard
from trainreel.engine.data.times.grid import TimeGrid
from trainreel.engine.data.windows import Windows

_INPUT, _TARGET = "window", "target"


@dataclass(frozen=True, kw_only=True)
class WindowArrays(ConcatArrays):
    """A series as arrays whose rows are windows: (history, columns) as inputs, and the target's rows as one row.

    A window goes by the line of its target's first row.
    """

    series: Series
    windows: Windows
    starts: Values
    """Each window's first place on the grid, in ascending order."""
    sample_name: ClassVar[str] = "window"

    @cached_property
    def held_values(self) -> int:
        return self.series.table.held_values


def window_arrays(series: Series, windows: Windows, starts: Values) -> WindowArrays:
    """Return these windows of a series. If its table has no target, neither have they."""
    table, target_rows = series.table, windows.target_rows
    shape = (len(starts), windows.history, *table.sample_shape)
    arrays = {_INPUT: Array(shape, table.input_type, partial(_read, series.inputs, starts, range(windows.history)))}
    if table.target:
        shape = (len(starts), len(target_rows) * table.target_width)
        kind = np.result_type(*(array.dtype for array in table.arrays(table.target)))
        arrays[_TARGET] = Array(shape, kind, partial(_read, series.target, starts, target_rows))
    [shard] = table.shards
    named_by = starts + (target_rows.start if table.target else windows.history - 1)
    shard = Shard(shard.origin, arrays, lines=series.lines[named_by])
    target = (_TARGET,) if table.target else ()
    return WindowArrays([shard], (_INPUT,), target, series=series, windows=windows, starts=starts)


def _read(
    read_places: Callable[[int, int], Values], starts: Values, offsets: range, ranges: Sequence[slice]
) -> Iterator[Values]:
    for rows in ranges:
        first = starts[rows] + offsets.start
        values = read_places(int(first[0]), int(first[-1]) + len(offsets))
        yield values[(first - first[0])[:, None] + np.arange(len(offsets))]


def whole_windows(grid: TimeGrid, length: int, stride: int) -> Values:
    """Return the first places of the runs of `length` places that lie within one stretch, `stride` apart."""
    counts = np.maximum((np.diff(grid.bounds) - length) // stride + 1, 0)
    shifts = grid.bounds[:-1] - (np.cumsum(counts) - counts) * stride
    starts: Values = np.arange(
        0, counts.sum() * stride, stride, dtype=index_type(len(grid.times) + len(counts) * stride)
    )
    starts += np.repeat(shifts.astype(starts.dtype), counts)
    return starts


def with_target(starts: Values, windows: Windows, has_target: Values) -> Values:
    """Return those of the windows whose target is known in all its rows. `has_target` is a mask of the places."""
    missing, rows = np.flatnonzero(~has_target), windows.target_rows
    if not len(missing):
        return starts
    kept: Values = starts[missing.searchsorted(starts + rows.start) == missing.searchsorted(starts + rows.stop)]
    return kept


def covered_places(places: int, starts: Values, length: int) -> Values:
    """Return the mask of the places that lie within `length` of any of these first places."""
    changes = np.zeros(places + 1, np.int32)
    changes[starts] += 1
    changes[starts + length] -= 1
    mask: Values = changes[:-1].cumsum(dtype=np.int32) > 0
    return mask


def assign_windows(starts: Values, windows: Windows, sides: Values) -> Values:
    """Return the windows' split assignment, from that of the places. A window across two splits is in neither.

    A forecast may look back into an earlier split, as it will in use. A labelled window may not, since it would
    then share nearly all its rows, and most likely its label, with one that was trained on.
    """
    first = sides[windows.history if windows.horizon else 0 :][starts]
    return np.where(first == sides[windows.length - 1 :][starts], first, UNUSED).astype(np.uint8)

"""A series as it is drawn: one column along time, with the split and the class of each time."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SPLITS, Preprocessing, SplitName
from trainreel.engine.data.prepare.prepared import PreparedData, Split
from trainreel.engine.data.prepare.series.cutting import WindowArrays, covered_places
from trainreel.engine.data.windows import Windows

UNUSED_TIME = len(SPLITS)
"""In `SeriesLine.splits`, a time that is in no window."""


class SeriesKey(NamedTuple):
    """One series of a run's data: the table that it is in, and its number there."""

    home: SplitName
    number: int


@dataclass(frozen=True, eq=False, kw_only=True)
class SeriesLine:
    """One column of one series. Its arrays have an entry for each of that series' places."""

    key: SeriesKey
    column: str
    first: int
    """The first of those places on the grid."""
    times: Values
    values: Values
    follows_gap: Values
    splits: Values
    """Numbers among `SPLITS`, or `UNUSED_TIME`."""
    labels: Values | None
    """If the target is a class, its number, which is negative where it is missing."""


@dataclass(frozen=True, eq=False)
class SeriesLines:
    """The series and the columns that a run's data has to draw. Only `line` reads any rows."""

    splits: Mapping[SplitName, Split]
    windows: Windows

    @classmethod
    def of(cls, data: PreparedData) -> Self | None:
        """Return None unless the samples are windows of a table."""
        arrays = data.splits["train"].concat if data.splits else None
        return cls(data.splits, arrays.windows) if isinstance(arrays, WindowArrays) else None

    @property
    def _preprocessing(self) -> Preprocessing:
        return self.splits["train"].preprocessing

    @cached_property
    def _arrays(self) -> dict[SplitName, WindowArrays]:
        return {each.ids.home: each.concat for each in self.splits.values() if isinstance(each.concat, WindowArrays)}

    @cached_property
    def names(self) -> dict[SeriesKey, str]:
        """Each series' name. With several tables, it says which one the series is in."""
        names = {}
        for home, arrays in self._arrays.items():
            origin = arrays.shards[0].origin
            for number, name in enumerate(arrays.series.grid.names):
                names[SeriesKey(home, number)] = f"{name} in {origin}" if name and home != "train" else name or origin
        return names

    @property
    def class_names(self) -> tuple[str, ...]:
        return self._preprocessing.classes or ()

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """Those that hold numbers, with the targets first."""
        preprocessing, arrays = self._preprocessing, self._arrays["train"].series.table.shards[0].arrays
        names = dict.fromkeys([*(() if self.class_names else preprocessing.target), *preprocessing.inputs])
        numeric = (name for name in names if name not in preprocessing.categories and arrays[name].is_numeric)
        return tuple(name for name in numeric if arrays[name].width == 1)

    def line(self, key: SeriesKey, column: str) -> SeriesLine:
        """Read one of the `columns`, or with "" only the times and the labels. Any thread may call this."""
        series = self._arrays[key.home].series
        grid = series.grid
        bounds = grid.bounds[grid.series.searchsorted(key.number) : grid.series.searchsorted(key.number, "right") + 1]
        first, stop = int(bounds[0]), int(bounds[-1])
        values = np.full(stop - first, np.nan)
        if column:
            [values[:]] = (piece.ravel() for piece in series.table.shards[0].arrays[column].read([slice(first, stop)]))
        follows_gap = np.zeros(stop - first, bool)
        follows_gap[bounds[1:-1] - first] = True
        return SeriesLine(
            key=key,
            column=column,
            first=first,
            times=grid.times[first:stop],
            values=values,
            follows_gap=follows_gap,
            splits=self._split_numbers(key.home, first, stop),
            labels=self.splits["train"].encoded(series.target(first, stop)) if self.class_names else None,
        )

    def _split_numbers(self, home: SplitName, first: int, stop: int) -> Values:
        """Return the number of the split that each of these places is in, or `UNUSED_TIME`.

        A forecast's window reaches back into an earlier split. Those places count for the earlier one.
        """
        numbers, all_starts = np.full(stop - first, UNUSED_TIME, np.uint8), self._arrays[home].starts
        own = slice(*all_starts.searchsorted([first, stop]))
        for name in reversed(SPLITS):
            if (split := self.splits.get(name)) and split.ids.home == home:
                starts = all_starts[own][split.assignment[own] == split.side] - first
                numbers[covered_places(stop - first, starts, self.windows.length)] = SPLITS.index(name)
        return numbers

    def places_of(self, split: SplitName, rows: Values | None = None) -> "WindowPlaces":
        """Return where a split's windows lie or, instead, these rows of its arrays."""
        chosen = self.splits[split]
        arrays = self._arrays[chosen.ids.home]
        starts = arrays.starts[chosen.is_member if rows is None else rows]
        numbers = arrays.series.grid.series_at(starts)
        keys = tuple(SeriesKey(chosen.ids.home, number) for number in np.unique(numbers).tolist())
        return WindowPlaces(self, starts + self.windows.target_rows.start, keys)


@dataclass(frozen=True, eq=False)
class WindowPlaces:
    """Where in time the rows of some results lie."""

    lines: SeriesLines
    places: Values
    """For each row, the place of its target's first time."""
    series: tuple[SeriesKey, ...]
    """Those that have any of the rows."""

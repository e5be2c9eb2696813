"""The windows that are predicted: those of a split, of a new log, or the last ones, from which a forecast goes on."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import memory_budget
from trainreel.engine.data.description import DataDescription
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.prepare.checks.outside import Flags
from trainreel.engine.data.prepare.new_data import NewData
from trainreel.engine.data.prepare.new_windows import every_window, last_windows
from trainreel.engine.data.prepare.prepared import Split, whole_split
from trainreel.engine.data.prepare.series.cutting import WindowArrays
from trainreel.engine.data.prepare.units import refuse_other_units
from trainreel.engine.data.prepare.window_checks import OutsideWindows, check_new_windows, windows_of
from trainreel.engine.data.source import Texts
from trainreel.engine.export.row_sources import Piece, SplitRows
from trainreel.engine.export.sheet_columns import SheetColumn, text_column
from trainreel.engine.progress import ProgressCallback

_HEADINGS = ("time", "prediction", "lower", "upper", "actual", "fold")


class WindowRows(SplitRows):
    """The windows of a split. A forecast has a row for each step ahead, so row 0 is the first window's first step."""

    _is_own_split = True
    """Whether the windows have ids that fixes know them by."""

    def __init__(self, split: Split, trained: DataDescription, budget: int) -> None:
        self._arrays, _ = windows_of(split)
        self._windows, self._grid = self._arrays.windows, self._arrays.series.grid
        self._checks = OutsideWindows(split, trained)
        super().__init__(split, self._checks, budget)
        self.rows_per_sample = len(self._windows.target_rows)
        self.count *= self.rows_per_sample
        self.table = None

    @property
    def why_no_columns(self) -> str:
        return "A split's windows have no columns to keep. Each one's id is its line in the data."

    def pieces(self, at_least: int) -> Iterator[Piece]:
        steps = self.rows_per_sample
        for windows, stored, actual, flags in super().pieces(at_least):
            rows = (steps * windows[:, None] + np.arange(steps)).ravel()
            by_row = None if actual is None else actual.reshape(len(rows), -1)
            yield Piece(rows, stored, by_row, Flags(*(np.repeat(values, steps) for values in flags)))

    def names(self, rows: Values) -> list[tuple[str, Values]]:
        """Give a row's id, series, time and step ahead, or those of them that it has."""
        columns = []
        if self._is_own_split:
            windows, where = np.unique(rows // self.rows_per_sample, return_inverse=True)
            columns += [(heading, ids[where]) for heading, ids in super().names(windows)]
        if group := self._group:
            distinct, codes = self._series(rows)
            is_taken = group in _HEADINGS or (self._is_own_split and group in ("id", "step_ahead"))
            columns.append((f"{group}_2" if is_taken else group, distinct[codes]))
        times, where = np.unique(self.times(rows), return_inverse=True)
        columns.append(("time", self._grid.timing.texts(times)[where]))
        if self._is_own_split and self._windows.horizon:
            columns.append(("step_ahead", rows % self.rows_per_sample + 1))
        return columns

    def name_columns(self, rows: Values) -> list[SheetColumn]:
        columns = super().name_columns(rows // self.rows_per_sample) if self._is_own_split else []
        columns += [text_column(self._group, self._series(rows), "name")] if self._group else []
        timing = self._grid.timing
        title = "Time" if timing.columns else "Row"
        columns.append(SheetColumn(title, self.times(rows), lambda time: timing.dates(np.array([time]))[0], "name"))
        if self._windows.horizon > 1:
            columns.append(SheetColumn("Ahead", rows % self.rows_per_sample + 1, "+{}".format, "id"))
        return columns

    def times(self, rows: Values) -> Values:
        """Return the time that each of these rows answers for."""
        times: Values = self._grid.times[self._places(rows)]
        return times

    def findings(self, on_progress: ProgressCallback) -> list[Finding]:
        return self._checks.findings(self._checks.rows_read)

    @property
    def _group(self) -> str:
        """The column that tells the series apart, or "" if the data has none."""
        return (self._windows.group or "series") if self._grid.names != ("",) else ""

    def _series(self, rows: Values) -> Texts:
        starts = self._arrays.starts[rows // self.rows_per_sample]
        return Texts(np.array(self._grid.names, object), self._grid.series_at(starts))

    def _places(self, rows: Values) -> Values:
        windows, steps = np.divmod(rows, self.rows_per_sample)
        places: Values = self._arrays.starts[windows] + self._windows.target_rows.start + steps
        return places


class _NewWindows(WindowRows):
    """Windows of new data, with what was found in cutting them."""

    _is_own_split = False

    def __init__(self, new: NewData, trained: DataDescription, arrays: WindowArrays, found: list[Finding]) -> None:
        refuse_other_units(new.rows, trained.units, "training")
        super().__init__(whole_split(arrays, trained.preprocessing), trained, memory_budget(new.settings))
        self._new, self._trained, self._found = new, trained, found

    def findings(self, on_progress: ProgressCallback) -> list[Finding]:
        checked = check_new_windows(self._new, self._checks, self._trained, on_progress)
        return [*self._new.findings, *self._found, *checked]


class LogRows(_NewWindows):
    """Every window of a new log, for a model that labels them. Each stands for its last row."""

    def __init__(self, new: NewData, trained: DataDescription, with_target: WindowArrays | None = None) -> None:
        """`with_target` is the same windows, if their target has been found."""
        assert new.grid is not None
        assert trained.preprocessing.windows is not None
        arrays, findings = every_window(new.grid, new.rows, trained.preprocessing.windows)
        super().__init__(new, trained, with_target or arrays, findings)
        self.table = new.table

    def table_rows(self, rows: Values) -> Values:
        return self._grid.rows_at(self._places(rows))


class RowsAhead(_NewWindows):
    """The rows that follow the end of each series of new data."""

    def __init__(self, new: NewData, trained: DataDescription) -> None:
        assert new.grid is not None
        fresh = [each for each in new.findings if each not in trained.findings]  # the rest is of rows long past
        super().__init__(
            replace(new, findings=fresh), trained, *last_windows(new.grid, new.rows, trained.preprocessing)
        )
        self.history = self._arrays.series
        """The windows that the forecasts go on from, one after another."""

    @property
    def why_no_columns(self) -> str:
        return f"A forecast's rows lie past the end of {self.origin}, so they have no columns to keep."

    def times(self, rows: Values) -> Values:
        times: Values = self._times_ahead[rows]
        return times

    @cached_property
    def _times_ahead(self) -> Values:
        ends = self._grid.times[self._grid.bounds[1:] - 1]
        return np.concatenate([self._grid.timing.later(end, self._windows.horizon) for end in ends.tolist()])

"""The checks of new windows against the training data. Each row is checked once, however many windows it is in."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk, ConcatArrays, memory_budget
from trainreel.engine.data.description import DataDescription
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.prepare.checks.of_new_data import check_new_data
from trainreel.engine.data.prepare.checks.outside import OutsideRange
from trainreel.engine.data.prepare.checks.ranges import shifted_channels
from trainreel.engine.data.prepare.checks.survey import input_survey
from trainreel.engine.data.prepare.hashing import is_among, row_hashes
from trainreel.engine.data.prepare.new_data import NewData
from trainreel.engine.data.prepare.prepared import CHUNK_VALUES, Split
from trainreel.engine.data.prepare.series.cutting import WindowArrays, covered_places
from trainreel.engine.data.prepare.series.gridded import Series
from trainreel.engine.progress import ProgressCallback

_SAID_OTHERWISE = ("out of range", "filled", "skipped lines")
"""The kinds of finding about a table's rows that are not true of its windows as they stand."""
_HASH_BASE = 0x9E3779B97F4A7C15


def windows_of(split: Split) -> tuple[WindowArrays, Values]:
    """Return the arrays of a split of windows, and the first places of those that are in it."""
    assert isinstance(split.concat, WindowArrays)
    return split.concat, split.concat.starts[split.is_member]


class OutsideWindows(OutsideRange):
    """Flags each window of a split that has a row outside the training range. Its warning counts rows."""

    def __init__(self, split: Split, trained: DataDescription) -> None:
        self._arrays, starts = windows_of(split)
        table, history = self._arrays.series.table, self._arrays.windows.history
        super().__init__(table, trained.by_row)
        is_read, has_row = covered_places(table.rows, starts, history), self._arrays.series.grid.has_row()
        self.rows_read, self.missing = int(is_read.sum()), 0
        """How many rows the windows have between them, and how many values are missing in those, but for gaps."""
        faults, reach = np.zeros((table.rows, len(self._titles)), np.int8), np.zeros(table.rows)
        chunks = [chunk for chunk in _chunks(table) if is_read[chunk.rows].any()]
        for chunk, stored in zip(chunks, table.read_inputs(chunks), strict=True):
            chosen = np.flatnonzero(is_read[chunk.rows])
            places = chunk.rows.start + chosen
            faults[places], reach[places] = super()._faults(chunk, stored[chosen], chosen)
            self.missing += int(np.isnan(stored[chosen[has_row[places]]]).sum())
        self._by_window = [sliding_window_view(values, history, axis=0) for values in (faults, reach)]

    def _faults(self, chunk: Chunk, stored: Values, chosen: Values) -> tuple[Values, Values]:
        faults, reach = (values[self._arrays.starts[chunk.rows][chosen]].max(-1) for values in self._by_window)
        return faults, reach


def check_new_windows(
    new: NewData, outside: OutsideWindows, trained: DataDescription, on_progress: ProgressCallback
) -> list[Finding]:
    """Check the rows that `outside` has flagged. Whether a column has other units is judged by all the data.

    A single window may well lie in a sliver of the training range, as a night does in a log of sunshine.
    """
    survey = input_survey(new.rows, trained.preprocessing.by_row, memory_budget(new.settings))
    chunks = _chunks(new.rows)
    for chunk, stored in zip(chunks, new.rows.read_inputs(chunks), strict=True):
        survey.add(chunk, stored)
    findings = outside.findings(outside.rows_read, shifted_channels(survey, outside.ranges))
    of_rows = check_new_data(outside.rows, trained.by_row, new.settings, on_progress)
    findings += [each for each in of_rows if each.kind not in _SAID_OTHERWISE]
    if outside.missing:
        text = f"Missing inputs were filled with the last known value in their window: {outside.missing:,} in all."
        findings.append(Finding(kind="filled", text=text))
    return findings


def trained_on_windows(new: Split, training: Split) -> list[Finding]:
    """Warn of the windows of new data whose rows, up to the first of their target, were trained on.

    They need not begin where a training window does, so a stride or a later first row hides none.
    """
    (arrays, starts), (trained, trained_starts) = windows_of(new), windows_of(training)
    windows = arrays.windows
    length = windows.target_rows.start + 1
    was_trained_on = covered_places(trained.series.places, trained_starts, windows.length)[length - 1 :]
    known = np.sort(_run_hashes(trained.series, length)[was_trained_on])
    repeats = is_among(_run_hashes(arrays.series, length)[starts], known)
    if not len(rows := np.flatnonzero(new.is_member)[repeats]):
        return []
    counted = f"{len(rows):,} of {len(repeats):,} ({arrays.places(rows)})"
    text = f"Windows that the model was trained on flatter the scores: {counted}."
    return [Finding(kind="repeats", text=text, flatters=True)]


def _run_hashes(series: Series, length: int) -> Values:
    """Hash the times and inputs of every `length` places that follow each other, as a polynomial modulo 2⁶⁴."""
    table, grid, chunks = series.table, series.grid, _chunks(series.table)
    pieces = (np.nan_to_num(stored.astype(np.float32), nan=np.inf) for stored in table.read_inputs(chunks))
    hashes = np.concatenate([row_hashes(piece) for piece in pieces])
    if grid.timing.columns:  # a row's number is no time: it changes with where the file begins
        hashes += np.uint64(_HASH_BASE) * row_hashes(grid.times.astype(np.float64))
    powers, inverses = (
        np.cumprod(np.full(len(hashes), base, np.uint64)) for base in (_HASH_BASE, pow(_HASH_BASE, -1, 2**64))
    )
    sums = np.append(np.uint64(0), np.cumsum(hashes * powers))
    runs: Values = (sums[length:] - sums[:-length]) * inverses[: len(sums) - length]
    return runs


def _chunks(table: ConcatArrays) -> list[Chunk]:
    return table.chunks(CHUNK_VALUES // table.width, table.rows)

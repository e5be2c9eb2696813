"""The windows of new data: every whole one, or the last of each series, from which a forecast goes on."""

from dataclasses import replace

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.findings import Finding, Question
from trainreel.engine.data.names import match_column
from trainreel.engine.data.prepare.series.cutting import WindowArrays, whole_windows, window_arrays
from trainreel.engine.data.prepare.series.gridded import Series
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Shard
from trainreel.engine.data.times.grid import ABSENT, TimeGrid, lay_out
from trainreel.engine.data.times.ordering import SEVERAL_SERIES
from trainreel.engine.data.timing import counted
from trainreel.engine.data.windows import Windows
from trainreel.engine.errors import InputError, listing

_MOST_NAMED = 5
_IGNORE_GAPS = "set data.gaps to ignore to take the rows as evenly spaced"


def lay_out_as_trained(table: Shard, windows: Windows, settings: Reading) -> TimeGrid:
    """Put a table's rows in the order of time, by the columns that training went by."""
    time, group = windows.timing.columns, windows.group
    if missing := [name for name in time if match_column(name, table.arrays) is None]:
        raise InputError(
            f"{table.origin} has no column {listing(missing, 'or')} to tell the time; its columns are "
            f"{listing(table.arrays)}. Name it as in the training data."
        )
    findings = []
    if group and match_column(group, table.arrays) is None:
        text = f"{table.origin} has no column {group}, so it is taken as one series."
        findings.append(Finding(kind="group", text=text))
        group = None
    try:
        grid = lay_out(table, settings.model_copy(update={"time": time or None, "group": group}), known=windows.timing)
    except Question as question:
        if question.finding.kind != SEVERAL_SERIES or group:
            raise
        raise InputError(f"{question.finding.text} {_way_to_one_series(table, windows)}") from question
    return replace(grid, findings=[*findings, *(each for each in grid.findings if each.is_warning)])


def _way_to_one_series(table: Shard, windows: Windows) -> str:
    if windows.group:
        return f"The model tells series apart by {windows.group}, which {table.origin} lacks. Name it as in training."
    return "The model was trained on one series, so give each in a file of its own."


def every_window(grid: TimeGrid, table: ConcatArrays, windows: Windows) -> tuple[WindowArrays, list[Finding]]:
    """Return all the windows that end on a row of the table, and say which series are too short to have one."""
    starts = whole_windows(grid, windows.length, windows.stride)
    starts = starts[grid.rows_at(starts + windows.length - 1) != ABSENT]
    origin, longest = table.shards[0].origin, np.zeros(len(grid.names), np.int64)
    np.maximum.at(longest, grid.series, np.diff(grid.bounds))
    parts = f": a history of {windows.history:,} and a horizon of {windows.horizon:,}" if windows.horizon else ""
    needs = f"a window takes {windows.length:,}{parts}"
    if not len(starts):
        subject = origin if len(grid.names) == 1 else f"The longest series in {origin}"
        if len(grid.series) == len(grid.names):
            raise InputError(f"{subject} has {_rows(longest.max())}, and {needs}. Use a longer series.")
        raise InputError(
            f"{subject} has at most {_rows(longest.max())} with no gap between, and {needs}. "
            f"Use a longer series, or {_IGNORE_GAPS}."
        )
    findings = []
    if len(short := np.flatnonzero(longest < windows.length)):
        sizes = listing((f"{grid.names[number]} has {longest[number]:,}" for number in short), most=_MOST_NAMED)
        text = f"Some series have too few rows between gaps, and are left out, since {needs}. Of those, {sizes}."
        findings.append(Finding(kind="short series", text=text))
    return window_arrays(Series.of(grid, table), windows, starts), findings


def last_windows(
    grid: TimeGrid, table: ConcatArrays, preprocessing: Preprocessing
) -> tuple[WindowArrays, list[Finding]]:
    """Return for each series the window that ends on its last value to forecast, and what to know about them.

    Their own series has just the windows' rows. A series that is too short has none, and is named.
    """
    windows, origin, target = preprocessing.windows, table.shards[0].origin, listing(preprocessing.target, "or")
    assert windows is not None
    whole = Series.of(grid, replace(table, target=preprocessing.target))
    known = np.flatnonzero(~np.isnan(whole.target(0, whole.places)).all(1))
    if not len(known):
        raise InputError(f"No row of {origin} has a value of {target}, so there is nothing to go on from. Fill it in.")
    ends = np.full(len(grid.names), -1)
    np.maximum.at(ends, grid.series_at(known), known)
    stretches = grid.bounds.searchsorted(ends, "right") - 1
    lengths = np.where(ends < 0, 0, ends + 1 - grid.bounds[stretches])
    has_gap = (ends >= 0) & (stretches > grid.series.searchsorted(np.arange(len(ends))))
    findings = _short_findings(grid, lengths, has_gap, windows, origin)
    kept = np.flatnonzero(lengths >= windows.history)
    places = (ends[kept, None] + np.arange(1 - windows.history, 1)).ravel()
    bounds = windows.history * np.arange(len(kept) + 1)
    last = replace(grid, times=grid.times[places], rows=grid.rows_at(places), bounds=bounds, series=kept)
    arrays = window_arrays(Series.of(last, table), windows, bounds[:-1])
    findings += _ended_findings(last, windows)
    findings += _unfilled_findings(grid, ends, kept, preprocessing)
    return arrays, findings + _sparse_findings(arrays, preprocessing)


def _short_findings(grid: TimeGrid, lengths: Values, has_gap: Values, windows: Windows, origin: str) -> list[Finding]:
    """Name the series whose last `lengths` rows are too few for a window, or refuse the data if all are."""
    short = np.flatnonzero(lengths < windows.history)
    if not len(short):
        return []
    names = [origin] if len(grid.names) == 1 else grid.names
    counts = (f"{names[each]} has {_rows(lengths[each])}{' after its last gap' * int(has_gap[each])}" for each in short)
    needs = f"A forecast needs the last {_rows(windows.history)} of a series"
    problem = f"{needs}, and {listing(counts, most=_MOST_NAMED)}."
    if len(short) == len(lengths):
        raise InputError(f"{problem} Add earlier rows{f', or {_IGNORE_GAPS}' if has_gap.any() else ''}.")
    return [Finding(kind="short series", text=f"{len(short):,} of {len(lengths):,} series got no forecast. {problem}")]


def _ended_findings(last: TimeGrid, windows: Windows) -> list[Finding]:
    """Name the series whose whole forecast is of times that another series already has values for."""
    ends = last.times[last.bounds[1:] - 1]
    behind = last.timing.steps_between(ends, np.full_like(ends, ends.max()))
    if last.timing.kind != "dates" or not len(early := np.flatnonzero(behind >= windows.horizon)):
        return []
    pairs = zip(last.series[early].tolist(), last.timing.dates(ends[early]), strict=True)
    names = listing((f"{last.names[number]} ({time})" for number, time in pairs), most=_MOST_NAMED)
    text = f"Each series is forecast from its own end, and these end well before the latest: {names}."
    return [Finding(kind="early end", text=text)]


def _unfilled_findings(grid: TimeGrid, ends: Values, kept: Values, preprocessing: Preprocessing) -> list[Finding]:
    """Warn that the rows after a series' last value are not read. People often add such rows for the future."""
    assert preprocessing.windows is not None
    places = np.arange(len(grid.times))
    series = grid.series_at(places)
    unread = series[(places > ends[series]) & grid.has_row() & np.isin(series, kept)]
    if not len(unread):
        return []
    [time] = grid.timing.dates(grid.times[ends[unread[:1]]])
    after = f"that of {time}" if len(grid.names) == 1 else "the last of their series"
    text = (
        f"Rows at the end with no value of {listing(preprocessing.target, 'or')} are not read: {len(unread):,} in all. "
        f"The forecast is of the {_rows(preprocessing.windows.horizon)} after {after}."
    )
    return [Finding(kind="rows ahead", text=text)]


def _sparse_findings(arrays: WindowArrays, preprocessing: Preprocessing) -> list[Finding]:
    """Warn of the numeric columns that are missing in most rows of a last window."""
    series, history = arrays.series, arrays.windows.history
    names = preprocessing.numeric_inputs
    missing = np.isnan(series.inputs(0, series.places)[:, : len(names)]).reshape(-1, history, len(names)).sum(1)
    grid = series.grid
    sparse = [
        f"{missing[window, column]:,} values of {names[column]}"
        + (f" in {grid.names[grid.series[window]]}" if len(grid.names) > 1 else "")
        for window, column in np.argwhere(2 * missing > history).tolist()
    ]
    if not sparse:
        return []
    text = (
        f"The last {_rows(history)} lack {listing(sparse, most=_MOST_NAMED)}. The forecast rests mostly on values "
        "that were filled in, so trust it less than its scores and intervals say."
    )
    return [Finding(kind="mostly missing", text=text)]


def _rows(count: int) -> str:
    return counted(count, "row")

"""A table's rows in the order of time, one step apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import find_column
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Shard
from trainreel.engine.data.times.gaps import LONGEST_SHORT_GAP, TimeGaps, find_gaps, gap_findings
from trainreel.engine.data.times.groups import group_column, read_groups
from trainreel.engine.data.times.ordering import (
    Ordered,
    refuse_series_in_turn,
    series_between_gaps,
    sort_rows,
    without_repeats,
)
from trainreel.engine.data.times.reading import read_stamps
from trainreel.engine.data.times.stamps import TimeColumn
from trainreel.engine.data.times.steps import find_step, neighbours, refuse_other_step, step_in_words
from trainreel.engine.data.times.summer import settle_zone, summer_time_findings
from trainreel.engine.data.timing import Timing
from trainreel.engine.data.zones import DAY

ABSENT = -1
"""In `TimeGrid.rows`, a place that the table has no row for."""
_NO_GAPS = TimeGaps(*np.zeros((3, 0), np.int64))


@dataclass(frozen=True, kw_only=True)
class TimeGrid:
    """Places that are one step apart, series after series, each with the table's row for that time.

    A stretch is a run of places with no break. A long gap ends one, as does the end of a series.
    """

    timing: Timing
    times: Values
    """For each place, as `Timing` describes them."""
    rows: Values | None
    """For each place, the table's row or `ABSENT`. None if the places are the table's rows as they are."""
    bounds: Values
    """The first place of each stretch, and then the number of places. A stretch begins and ends with a real row."""
    series: Values
    """For each stretch, the number of its series among `names`, in ascending order."""
    names: tuple[str, ...] = ("",)
    """Each series' value in the column `data.group`."""
    findings: Sequence[Finding] = ()

    def series_at(self, places: Values) -> Values:
        """Return the number of the series that each of these places is in."""
        numbers: Values = self.series[self.bounds.searchsorted(places, "right") - 1]
        return numbers

    def rows_at(self, places: Values) -> Values:
        """Return the table's row at each of these places, or `ABSENT`."""
        rows: Values = places if self.rows is None else self.rows[places]
        return rows

    def has_row(self) -> Values:
        """Return the mask of the places that the table has a row for. The others were put in for short gaps."""
        return np.ones(len(self.times), bool) if self.rows is None else np.asarray(self.rows != ABSENT)


def lay_out(table: Shard, settings: Reading, known: Timing | None = None) -> TimeGrid:
    """Put a table's rows in order by the columns `settings.time`, apart for each series of `settings.group`.

    With no such columns they stay in the file's order. `known` is how the training data told the time, if this is
    other data for the same model: its columns and its step then hold, and other steps are refused.
    """
    wanted = known.columns if known else settings.time or ()
    columns = tuple(find_column(name, table.arrays, table.origin) for name in wanted)
    group = group_column(table, settings.group, columns) if settings.group else None
    names, series = read_groups(table.arrays[group]) if group else (("",), None)
    if columns:
        rows, timing, findings = _timed_rows([TimeColumn(table, name) for name in columns], series, settings, known)
    else:
        rows, timing, findings = Ordered(table, np.arange(1.0, table.table_rows + 1), series), Timing(), []
    rows, sorting = sort_rows(rows, columns, group)
    if not columns:
        return _grid(_numbered(rows), timing, names, sorting, gaps=_NO_GAPS, handling=settings.gaps)
    timing = _with_step(timing, rows, known, keeps_repeats=settings.gaps == "ignore")
    unique, repeats = without_repeats(rows, timing, settings)
    gaps = find_gaps(unique, timing)
    if repeats or len(gaps.places) or len(gaps.uneven):
        if known is None and group is None and settings.gaps != "ignore":
            refuse_series_in_turn(unique, timing, settings)
            findings += series_between_gaps(unique, gaps.places[gaps.missing > LONGEST_SHORT_GAP], timing, settings)
        findings += summer_time_findings(rows.times, timing)
    findings += [*sorting, *repeats, *gap_findings(unique, timing, gaps, settings.gaps), _span(unique, timing)]
    return _grid(unique, timing, names, findings, gaps=gaps, handling=settings.gaps)


def _timed_rows(
    columns: list[TimeColumn], series: Values | None, settings: Reading, known: Timing | None
) -> tuple[Ordered, Timing, list[Finding]]:
    """Return the rows in the file's order, how they tell the time but for its step, and what was guessed."""
    stamps = read_stamps(columns, settings, known, series)
    times, zone = settle_zone(stamps, columns[-1], settings.time_zone, known, series)
    timing = Timing(
        columns=tuple(column.name for column in columns),
        kind=stamps.kind,
        step=DAY if stamps.kind == "dates" else 1,
        form=stamps.form,
        date_order=stamps.date_order,
        zone=zone,
    )
    return Ordered(columns[0].table, times, series), timing, list(stamps.findings)


def _numbered(rows: Ordered) -> Ordered:
    """Return the rows with their numbers in their series as their times."""
    if rows.series is None:
        return rows
    return replace(rows, times=np.arange(1.0, len(rows.series) + 1) - rows.series.searchsorted(rows.series))


def _with_step(timing: Timing, rows: Ordered, known: Timing | None, *, keeps_repeats: bool) -> Timing:
    """Return the timing with the step of these rows, or with the `known` step, which they must then have."""
    earlier, later = neighbours(rows.times, rows.series)
    moves = np.count_nonzero(later > earlier)
    is_coarse = keeps_repeats and 0 < moves < 0.8 * len(later)  # the clock ticks only once in several rows
    if known is None:
        timing = find_step(timing, earlier, later)
        finer = {"step": timing.step * moves / max(len(later), 1), "calendar": "fixed", "is_exact": False}
        return timing.model_copy(update=finer) if is_coarse else timing
    if not is_coarse:
        refuse_other_step(known, earlier, later, rows.table.origin)
    return known.model_copy(update={"columns": timing.columns, "form": timing.form, "zone": timing.zone})


def _span(rows: Ordered, timing: Timing) -> Finding:
    """Return the note that says from when to when the rows run, and how far apart they are."""
    first, last = timing.dates(np.array([rows.times.min(), rows.times.max()]))
    count = 1 if rows.series is None else np.count_nonzero(rows.series[1:] != rows.series[:-1]) + 1
    subject = rows.table.origin + (f" has {count:,} series, and" if count > 1 else "")
    text = f"{subject} runs from {first} to {last}, {'' if timing.is_exact else 'about '}every {step_in_words(timing)}."
    return Finding(kind="span", text=text, is_warning=False)


def _grid(
    rows: Ordered, timing: Timing, names: tuple[str, ...], findings: list[Finding], *, gaps: TimeGaps, handling: str
) -> TimeGrid:
    """Return the grid, with places put in for short gaps, and a stretch begun at each other gap, as `handling` says."""
    is_filled = (gaps.missing <= LONGEST_SHORT_GAP) & (handling == "auto")
    starts = np.append(0, gaps.places[~is_filled & (handling != "ignore")] + 1)
    series = np.zeros(len(starts), np.int64)
    if rows.series is not None:
        starts = np.union1d(starts, np.flatnonzero(rows.series[1:] != rows.series[:-1]) + 1)
        present, series = np.unique(rows.series[starts], return_inverse=True)
        names = tuple(names[number] for number in present.tolist())
    times, in_table, missing = rows.times, rows.rows, gaps.missing[is_filled]
    before = np.repeat(gaps.places[is_filled], missing)
    if len(before):
        steps = np.arange(1, len(before) + 1) - np.repeat(np.cumsum(missing) - missing, missing)
        in_table = np.insert(rows.in_table(), before + 1, ABSENT)
        times = np.insert(times, before + 1, timing.moved(times[before], steps))
    bounds = np.append(starts + before.searchsorted(starts), len(times))
    return TimeGrid(
        timing=timing, times=times, rows=in_table, bounds=bounds, series=series, names=names, findings=findings
    )

"""A table's rows in the order of time, one step apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import find_column
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Shard
from trainreel.engine.data.timing import Timing

ABSENT = -1
"""In `TimeGrid.rows`, a place that the table has no row for."""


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


def lay_out(table: Shard, settings: Reading, known: Timing | None = None) -> TimeGrid:
    """Put a table's rows in order by the columns `settings.time`, apart for each series of `settings.group`.

    With no such columns they stay in the file's order. `known` is how the training data told the time, if this is
    other data for the same model: its columns and its step then hold, and other steps are refused.
    """
    count = next(iter(table.arrays.values())).shape[0]
    columns = tuple(find_column(name, table.arrays, table.origin) for name in settings.time or ())
    times: Values = table.arrays[columns[0]].head() if columns else np.arange(1.0, count + 1)
    column = table.arrays[columns[0]].column if columns else None
    dates = column.times() if column and column.holds == "dates" else None
    times = times if dates is None else dates
    names, codes = np.array([""]), np.zeros(count, np.int64)
    if settings.group and (column := table.arrays[find_column(settings.group, table.arrays, table.origin)].column):
        texts = column.texts()
        names, codes = np.unique(texts.distinct[texts.codes], return_inverse=True)
    order = np.lexsort((times, codes))
    times, codes = times[order], codes[order]
    step = known.step if known else float(np.median(np.diff(times)))
    starts = np.append(0, 1 + np.flatnonzero((np.diff(times) > 1.5 * step) | (np.diff(codes) != 0)))
    return TimeGrid(
        timing=Timing(columns=columns, kind="numbers" if dates is None else "dates", step=step),
        times=times,
        rows=None if (np.diff(order) == 1).all() else order,
        bounds=np.append(starts, count),
        series=codes[starts].astype(np.int64),
        names=tuple(names.tolist()),
    )

"""Sorting a table's rows by series and time, and leaving out those that have no place in that order."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding, Question, Remedy
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Shard
from trainreel.engine.data.times.groups import NO_SERIES, group_of_gaps, group_of_repeats, group_of_uneven
from trainreel.engine.data.timing import Timing, counted
from trainreel.engine.errors import InputError, listing

SEVERAL_SERIES = "several series"
IGNORE_GAPS = Remedy(label="Take the rows as evenly spaced", changes={"data.gaps": "ignore"})
_MOST_REPEATS = 0.2  # the share of the rows
_FEWEST_REFUSED = 5


@dataclass(frozen=True)
class Ordered:
    """Some of a table's rows, series after series, each in the order of time."""

    table: Shard
    times: Values
    series: Values | None
    """Each row's series by its number. None if there is only one."""
    rows: Values | None = None
    """None if they are all the table's rows, as they are."""

    def taking(self, places: Values) -> Self:
        """Return only the rows at these places, in that order."""
        series = None if self.series is None else self.series[places]
        return type(self)(self.table, self.times[places], series, places if self.rows is None else self.rows[places])

    def in_table(self) -> Values:
        """Return the table's row at each place."""
        return np.arange(len(self.times), dtype=np.int32) if self.rows is None else self.rows

    def where(self, place: int) -> str:
        """Return where a user would find the row at this place."""
        return self.table.place(place if self.rows is None else int(self.rows[place]))

    def within_series(self, of_steps: Values) -> Values:
        """Return a mask of the steps from each row to the next, without the steps from one series to another."""
        return of_steps if self.series is None else of_steps & (self.series[1:] == self.series[:-1])


def sort_rows(rows: Ordered, time: Sequence[str], group: str | None) -> tuple[Ordered, list[Finding]]:
    """Sort rows that are in the file's order. Those with no time or no series are left out."""
    findings: list[Finding] = []
    if rows.series is not None:
        rows, findings = _without(rows, rows.series == NO_SERIES, str(group), "data.group")
    rows, more = _without(rows, np.isnan(rows.times), listing(time, "or"), "data.time")
    findings += more
    if rows.series is not None and (rows.series[1:] < rows.series[:-1]).any():
        rows = rows.taking(_as_int32(np.argsort(rows.series, kind="stable")))
    falls = rows.within_series(rows.times[1:] < rows.times[:-1])
    if not falls.any():
        return rows, findings
    is_backwards = not rows.within_series(rows.times[1:] > rows.times[:-1]).any()
    fault = "the newest came first" if is_backwards else f"{rows.where(int(falls.argmax()) + 1)} goes back in time"
    findings.append(Finding(kind="sorted", text="The rows were sorted by time.", reason=fault, is_warning=False))
    if is_backwards:  # so that rows with the same time are turned round as well
        rows = rows.taking(_as_int32(np.arange(len(rows.times))[::-1]))
    keys = (rows.times,) if rows.series is None else (rows.times, rows.series)
    return rows.taking(_as_int32(np.lexsort(keys))), findings


def without_repeats(rows: Ordered, timing: Timing, settings: Reading) -> tuple[Ordered, list[Finding]]:
    """Keep the first of the rows that have the same time in a series, or all of them if gaps are to be ignored."""
    repeats = np.flatnonzero(rows.within_series(rows.times[1:] == rows.times[:-1])) + 1
    if not len(repeats):
        return rows, []
    in_table = rows.in_table()
    first = int(repeats[0])
    [time] = timing.texts(rows.times[first : first + 1])
    text = f"{counted(len(repeats), 'row')} of {len(rows.times):,} {'has' if len(repeats) == 1 else 'have'} the time "
    text += f"of another, such as {time} in {rows.where(first - 1)} and in {rows.where(first)}."
    are_copies = _are_copies(rows.table, in_table[repeats], in_table[repeats - 1], timing.columns)
    taken = _time_and_target(timing, settings)
    group = None if are_copies or rows.series is not None else group_of_repeats(rows.table, in_table, rows.times, taken)
    remedies = (_grouping(group),) if group else ()
    are_many = len(repeats) >= max(_MOST_REPEATS * len(rows.times), _FEWEST_REFUSED) and not are_copies
    if are_many and group:
        raise _several_series(text, group)
    if settings.gaps == "ignore":
        return rows, [Finding(kind="repeated times", text=f"{text} All are kept, in their order.", remedies=remedies)]
    if are_many:
        raise Question(
            Finding(kind=SEVERAL_SERIES, text=text, remedies=(IGNORE_GAPS,)),
            "If there are several series, set data.group to the column that tells them apart. If another "
            "column has the rest of the time, add it to data.time. If the clock is too coarse to tell the rows "
            "apart, set data.gaps to ignore, which keeps them all.",
        )
    text += " They are copies, and are left out." if are_copies else " Only the first row of each time is kept."
    kept = _as_int32(np.delete(np.arange(len(rows.times)), repeats))
    return rows.taking(kept), [Finding(kind="repeated times", text=text, remedies=remedies)]


def refuse_series_in_turn(rows: Ordered, timing: Timing, settings: Reading) -> None:
    """Ask about uneven rows that would be even as several series, whose clocks differ a little."""
    taken = _time_and_target(timing, settings)
    if group := group_of_uneven(rows.table, rows.in_table(), rows.times, taken):
        text = f"The rows of {rows.table.origin} are unevenly spaced, but those of each {group} are even."
        raise _several_series(text, group, may_be_one=True)


def series_between_gaps(rows: Ordered, gaps: Values, timing: Timing, settings: Reading) -> list[Finding]:
    """Point out a column that changes only at these gaps. As an input, it would be learnt in place of the signal."""
    taken = _time_and_target(timing, settings)
    if not len(gaps) or not (group := group_of_gaps(rows.table, rows.in_table(), gaps, taken)):
        return []
    text = f"{group} changes only where the times have a gap, so it may tell several series or recordings apart."
    return [Finding(kind=SEVERAL_SERIES, text=text, remedies=(_grouping(group),))]


def _time_and_target(timing: Timing, settings: Reading) -> tuple[str, ...]:
    """Return the columns that cannot be the one that tells series apart."""
    return *timing.columns, *(settings.target or ())


def _several_series(evidence: str, group: str, *, may_be_one: bool = False) -> Question:
    remedies = (_grouping(group), IGNORE_GAPS) if may_be_one else (_grouping(group),)
    finding = Finding(kind=SEVERAL_SERIES, text=f"{evidence} It seems to hold several series.", remedies=remedies)
    way_out = f"Set data.group to the column that tells them apart, which is most likely {group}."
    return Question(finding, way_out + " If it is one series, set data.gaps to ignore." * may_be_one)


def _grouping(group: str) -> Remedy:
    return Remedy(label=f"Tell series apart by {group}", changes={"data.group": group})


def _without(rows: Ordered, is_empty: Values, names: str, setting: str) -> tuple[Ordered, list[Finding]]:
    """Leave out the rows in which the columns `names` are empty, with a warning. Refuse the table if most are."""
    if not (count := int(np.count_nonzero(is_empty))):
        return rows, []
    text = f"{names} is empty in {counted(count, 'row')} of {len(is_empty):,}, "
    text += f"first in {rows.where(int(is_empty.argmax()))}."
    if 2 * count > len(is_empty):
        raise InputError(f"{text} Fill it in for every row, or change {setting}.")
    finding = Finding(kind="no time" if setting == "data.time" else "no group", text=f"{text} Such rows are left out.")
    return rows.taking(_as_int32(np.flatnonzero(~is_empty))), [finding]


def _are_copies(table: Shard, rows: Values, others: Values, time: Sequence[str]) -> bool:
    """Say whether each row has the same values as its other, as where two exports of one log overlap."""
    for name, array in table.arrays.items():
        if name not in time and array.column is not None:
            with suppress(InputError):
                values = array.head() if array.is_numeric else array.column.texts().codes
                if not np.array_equal(values[rows], values[others], equal_nan=True):
                    return False
    return True


def _as_int32(rows: Values) -> Values:
    """Return row numbers in half the memory. A table has under 2**31 rows."""
    return rows.astype(np.int32)

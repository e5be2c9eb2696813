"""Finding the columns of a table that tell the time."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.source import Shard
from trainreel.engine.data.times.clocks import past_midnights
from trainreel.engine.data.times.numbers import DATE_WORDS, LARGEST_TIME, YEAR_WORDS, form_of_numbers
from trainreel.engine.data.times.parts import CLOCK_PARTS, DATE_PARTS, RANGES, part_named, part_values
from trainreel.engine.data.times.stamps import TimeColumn, are_most, finite_sample, spread
from trainreel.engine.data.times.written import has_times_of_day, holds_clocks, holds_dates, read_times_of_day
from trainreel.engine.errors import InputError, listing

_CLOCK_WORDS = {"time", "clock", "hour", "hora", "heure", "zeit", "uhrzeit", "utc", "gmt", "local"}
_STAMP_WORDS = {"unix", "epoch", "timestamp", "datetime"}
_MOMENT_WORDS = DATE_WORDS | _CLOCK_WORDS | _STAMP_WORDS | {"t", "ts", "stamp", "ds", "dt", "at", "day", "month"}
_COUNT_WORDS = {
    *("time", "times", "t", "ts", "timestamp", "timestep", "step", "tick", "elapsed", "uptime", "zeit", "period"),
    *("quarter", "month", "week", "day", "days", "hour", "hours", "minute", "minutes", "second", "seconds"),
    *("sec", "secs", "ms", "millis", "micros", "frame", "cycle", *YEAR_WORDS, *DATE_WORDS),
}
_UNIT_WORDS = {"s", "h", "d", "min", "us", "µs", "ns", "in", "idx", "index", "no", "number", "stamp", "of", "decimal"}
_OTHER_WORDS = {
    *("duration", "lap", "pace", "delay", "latency", "wait", "response", "reaction", "age", "birth", "birthday"),
    *("born", "dob", "expiry", "expires", "due", "id", "uuid", "phone", "serial", "version", "sunrise", "sunset"),
}
"""These name a length of time, an identifier, or a date that is not the row's own."""
_STUDIED_ROWS = 10_000
_STEADY = 0.8


def find_time_columns(table: Shard, taken: Container[str] = ()) -> tuple[str, ...]:
    """Return the column that most likely tells the time, or the parts of a time in several columns, or none."""
    columns = [TimeColumn(table, name) for name in table.arrays if name not in taken]
    columns = [each for each in columns if each.facts.holds != "lists or bytes" and not each.words & _OTHER_WORDS]
    return next((tuple(column.name for column in found) for found in _candidates(columns)), ())


def guessed_time_finding(columns: Sequence[str]) -> Finding:
    """Return the note that these columns were taken to tell the time."""
    return Finding(kind="time", text=f"Guessed the time: {listing(columns)}.", setting="data.time", is_warning=False)


def _candidates(columns: Sequence[TimeColumn]) -> Iterator[Sequence[TimeColumn]]:
    """Yield what could tell the time, the likeliest first."""
    parts = {part: column for column in columns[::-1] if (part := part_named(column.name)) and _is_part(part, column)}
    clocks = [column for column in columns if column.numbers is None and holds_clocks(column.sample)]
    dates = sorted(filter(_is_date, columns), key=_likelihood, reverse=True)
    for column in dates:
        has_own_clock = column.numbers is None and has_times_of_day(column.sample)
        is_complete = has_own_clock or _distinct_share(column) > 0.9
        clock = [] if is_complete else _time_of_day([each for each in clocks if each is not column], parts)
        if clock or _varies(column):
            yield [column, *clock]
    of_date = next(each for each in DATE_PARTS if parts.keys() >= set(each))
    if "year" in parts and of_date:
        is_daily = of_date[-1].startswith("day")
        yield [parts["year"], *(parts[part] for part in of_date), *(_time_of_day(clocks, parts) if is_daily else ())]
    for column in clocks:
        with suppress(InputError):
            if _advances(past_midnights(read_times_of_day(column).times[:_STUDIED_ROWS], None)):
                yield [column]
    counts = [column for column in columns if column.numbers is not None and _is_named_as_count(column)]
    for column in sorted(counts, key=_distinct_share, reverse=True):
        if column.numbers is not None and _advances(column.numbers[:_STUDIED_ROWS]) and not _is_cycle(column):
            yield [column]


def _is_date(column: TimeColumn) -> bool:
    """Say whether a column holds dates.

    Plain numbers need a fitting name or even steps to count, since an identifier or an amount may be as large.
    """
    if column.numbers is None:
        return holds_dates(column.sample)
    form = form_of_numbers(column)
    if form in (None, "years"):
        return False
    is_named = column.words & _STAMP_WORDS or column.words in ({"date"}, {"time"}, {"month"}, {"ts"})
    if is_named or (form == "text" and finite_sample(column.numbers)[0] > 1e7):
        return True
    may_be = bool(column.words & _MOMENT_WORDS) or not column.facts.has_name
    return may_be and _advances(column.numbers[:_STUDIED_ROWS])


def _likelihood(column: TimeColumn) -> tuple[bool, float, bool]:
    """Return the key that sorts columns of dates by how likely each is to tell the time.

    One that may be times of day, such as 10.03.04, ranks lowest. Then more different values win, and then a fitting
    name.
    """
    may_be_clock = column.numbers is None and holds_clocks(column.sample) and bool(column.words & _CLOCK_WORDS)
    return not may_be_clock, round(_distinct_share(column), 1), bool(column.words & _MOMENT_WORDS)


def _time_of_day(clocks: Sequence[TimeColumn], parts: dict[str, TimeColumn]) -> list[TimeColumn]:
    """Return the columns that tell a row's time within its day."""
    if varying := [column for column in clocks if _varies(column)]:
        return [max(varying, key=lambda column: bool(column.words & _CLOCK_WORDS))]
    found = []
    for part in CLOCK_PARTS:
        if part not in parts:
            break
        found.append(parts[part])
    return found


def _is_part(part: str, column: TimeColumn) -> bool:
    """Say whether a column's values suit the part of a time, such as the month, that it is named for."""
    try:
        values = spread(part_values(part, column))
    except InputError:  # a part with a few wrong cells is still one, and is refused when it is read
        return part in ("year", "month", "day", "hour") and column.numbers is not None and _is_mostly_whole(column)
    return part == "second" or bool((np.floor(values) == values).any() and not (np.floor(values) < values).any())


def _is_mostly_whole(column: TimeColumn) -> bool:
    assert column.numbers is not None
    low, high = RANGES[part_named(column.name) or ""]
    return are_most(np.isin(spread(column.numbers), np.arange(low, high + 1)))


def _is_named_as_count(column: TimeColumn) -> bool:
    """Say whether the name means time and nothing else, as "Time (s)" does and "cooking time" does not."""
    return bool(column.words & _COUNT_WORDS) and column.words <= _COUNT_WORDS | _UNIT_WORDS


def _is_cycle(column: TimeColumn) -> bool:
    """Say whether a column is a part of a time that starts over, as an hour of the day does."""
    assert column.numbers is not None
    part = part_named(column.name)
    is_small = part not in (None, "year") and np.nanmax(column.numbers) <= RANGES[part or ""][1]
    return bool(is_small and _distinct_share(column) < 0.9)


def _advances(values: Values) -> bool:
    """Say whether numbers go on in similar steps, as a clock's do. Sorted measurements have steps of all sizes."""
    values = values[np.abs(values) < LARGEST_TIME]
    if len(distinct := np.unique(values)) < 3:
        return False
    for steps in (np.diff(values), *([np.diff(distinct)] if len(distinct) == len(values) else [])):
        moves = steps[steps != 0]
        usual = np.median(moves)
        is_steady = usual != 0 and np.mean(moves * usual > 0) >= _STEADY
        if is_steady and np.mean(np.abs(moves / usual - 1) <= 0.3) >= 0.7:
            return True
    return False


def _first_rows(column: TimeColumn) -> Values:
    return (column.encoded[1] if column.numbers is None else column.numbers)[:_STUDIED_ROWS]


def _distinct_share(column: TimeColumn) -> float:
    return len(np.unique(rows := _first_rows(column))) / len(rows)


def _varies(column: TimeColumn) -> bool:
    values = column.encoded[1] if column.numbers is None else column.numbers
    return len(values) == 1 or bool((values != values[0]).any())

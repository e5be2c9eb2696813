"""Reading a time from several columns: a date and a time of day, or year, month, day, hour and so on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.names import words_of
from trainreel.engine.data.times.days import MONTHS, day_numbers, with_century
from trainreel.engine.data.times.numbers import YEAR_WORDS
from trainreel.engine.data.times.stamps import Stamps, TimeColumn
from trainreel.engine.data.times.written import holds_clocks, read_times_of_day
from trainreel.engine.data.zones import DAY, HOUR
from trainreel.engine.errors import InputError, listing

_NAMES = {
    "year": YEAR_WORDS,
    "quarter": {"quarter", "qtr", "quartal"},
    "month": {"month", "mon", "mo", "mnth", "mm", "monat", "mois", "mes"},
    "week": {"week", "wk", "weekofyear", "woche", "kw"},
    "day of the year": {"doy", "dayofyear", "yday"},
    "day": {"day", "dy", "dd", "dayofmonth", "tag", "jour", "día"},
    "hour": {"hour", "hr", "hh", "hourofday", "hourending", "stunde", "heure"},
    "minute": {"minute", "min", "mn", "mi"},
    "second": {"second", "sec", "ss", "sekunde"},
    "millisecond": {"millisecond", "ms"},
}
RANGES = {
    **{"year": (0, 9999), "quarter": (1, 4), "month": (1, 12), "week": (1, 53), "day of the year": (1, 366)},
    **{"day": (1, 31), "hour": (0, 24), "minute": (0, 60), "second": (0, 60), "millisecond": (0, 1000)},
}
DATE_PARTS = (("month", "day"), ("day of the year",), ("month",), ("week",), ("quarter",), ())
"""What can follow a year."""
CLOCK_PARTS = {"hour": HOUR, "minute": 60, "second": 1, "millisecond": 1e-3}
CLOCK = "time of day"
_USUAL_ORDER = ("year", "month", "day", "hour", "minute", "second")


def part_named(name: str) -> str | None:
    """Return the part of a time that a column's name stands for, if any."""
    if name == "mm":  # beside MM, as weather services write it
        return "minute"
    joined = "".join(words_of(name))
    return next((part for part, names in _NAMES.items() if joined in names), None)


def name_parts(columns: Sequence[TimeColumn], *, has_date: bool) -> dict[str, TimeColumn]:
    """Return the columns by the part that each is. One whose name does not tell goes by its place among them."""
    usual = _USUAL_ORDER[3:] if has_date else _USUAL_ORDER
    parts = {}
    for place, column in enumerate(columns):
        part = CLOCK if column.numbers is None and holds_clocks(column.sample) else part_named(column.name)
        if column.name == "mm" and not has_date and "month" not in parts:
            part = "month"
        parts[part or (usual[place] if place < len(usual) else "")] = column
    if "day" in parts and "year" in parts and "month" not in parts:
        parts["day of the year"] = parts.pop("day")
    of_date = set(parts) - {CLOCK, *CLOCK_PARTS}
    is_whole = not of_date if has_date else any(of_date == {"year", *each} for each in DATE_PARTS)
    if len(parts) < len(columns) or not is_whole:
        raise InputError(
            f"{listing(column.name for column in columns)} cannot be put together as a time. Set data.time to one "
            "column, to a date and a time of day, or to a year, a month, a day and so on."
        )
    return parts


def read_date_parts(parts: dict[str, TimeColumn]) -> Stamps:
    """Return the midnight of each row's date."""
    values = {part: part_values(part, column) for part, column in parts.items() if part not in (CLOCK, *CLOCK_PARTS)}
    is_known = np.logical_and.reduce([~np.isnan(each) for each in values.values()])
    whole = {part: np.where(is_known, each, 1).astype(np.int32) for part, each in values.items()}
    years, ones = with_century(whole["year"], is_known), np.ones(len(is_known), np.int32)
    months = 3 * whole["quarter"] - 2 if "quarter" in whole else whole.get("month", ones)
    days = day_numbers(years, months, whole.get("day", ones))
    parts.get("day", parts["year"]).refuse(is_known & np.isnan(days), "gives a date that is not in the calendar")
    if "week" in whole:  # the first is the one with 4 January, and 1 January 1970 was a Thursday
        days += 3 - (days + 6) % 7 + 7 * (whole["week"] - 1)
    days += whole.get("day of the year", ones) - 1
    return Stamps(times=np.where(is_known, days * DAY, np.nan))


def with_clock_parts(dates: Stamps, parts: dict[str, TimeColumn]) -> Stamps:
    """Add the time of day to dates. Hour 24 is the next midnight, so hours from 1 to 24 follow each other too."""
    times, offsets = dates.times, dates.offsets
    if CLOCK in parts:
        clocks = read_times_of_day(parts[CLOCK])
        parts[CLOCK].refuse(clocks.times > DAY, "is not a time of day such as 14:30")
        times = times // DAY * DAY + clocks.times
        offsets = offsets if clocks.offsets is None else clocks.offsets
    if "hour" in parts:
        times = times // DAY * DAY
    for part in filter(parts.__contains__, CLOCK_PARTS):
        times = times + part_values(part, parts[part]) * CLOCK_PARTS[part]
    return replace(dates, times=times, offsets=offsets)


def part_values(part: str, column: TimeColumn) -> Values:
    """Return a column's numbers, with NaN for missing. Months may be names, and quarters such as Q1."""
    values = column.numbers
    if values is None:
        texts, codes = column.encoded
        names = {"month": MONTHS, "quarter": {f"q{number}": number for number in range(1, 5)}}.get(part, {})
        cells = (text.lower().rstrip(".") for text in texts.to_pylist())
        values = np.array(
            [names.get(cell, float(cell) if cell.isdecimal() else -1) if cell else np.nan for cell in cells]
        )
        values = values.astype(np.float64)[codes]
    low, high = RANGES[part]
    is_wrong = (values < low) | (values > high)
    if part not in CLOCK_PARTS:
        is_wrong |= np.floor(values) < values
    column.refuse(is_wrong, f"is not {'an' if part == 'hour' else 'a'} {part} from {low} to {high}")
    return values

"""Telling whether 01/02/2024 is in January or in February, or asking."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding, Question, Remedy
from trainreel.engine.data.times.days import are_dates
from trainreel.engine.data.times.stamps import TimeColumn
from trainreel.engine.data.times.steps import find_step
from trainreel.engine.data.timing import DateOrder, Timing
from trainreel.engine.data.zones import DAY
from trainreel.engine.errors import InputError, listing

_FIRST: dict[DateOrder, str] = {"dmy": "day", "mdy": "month", "ymd": "year"}
_MONTHS = "January February March April May June July August September October November December"
_LEAST_FILLED = 0.5
_CLEAR_LEAD = 3


@dataclass(frozen=True)
class DatesRead:
    """A column's different dates, as they come out in each order."""

    column: TimeColumn
    days: dict[DateOrder, Values]
    """Days since 1970, or NaN."""
    codes: Values
    """For each row, its place among the dates."""
    is_within_days: bool
    """Whether a day has several rows, so that days are expected to follow each other."""


def choose_order(read: DatesRead, given: DateOrder | None) -> tuple[Values, DateOrder | None, list[Finding]]:
    """Return the dates' days since 1970, the order that they were read in if that matters, and what was guessed.

    An order is ruled out by a date that is impossible in it. Of those left, one wins if it alone is evenly spaced.
    """
    is_date = are_dates(read.days)
    fails = {order: is_date & np.isnan(days) for order, days in read.days.items()}
    if given:
        way_out = "Correct it, or change data.date_order."
        read.column.refuse(fails[given][read.codes], f"is not a date with the {_FIRST[given]} first", way_out)
        return read.days[given], given, []
    readings: dict[DateOrder, Values] = {}
    for order, days in read.days.items():
        is_new = not any(np.array_equal(days, other, equal_nan=True) for other in readings.values())
        if is_new and not fails[order].any():
            readings[order] = days
    if not readings:
        raise _mixed(read, fails)
    if len(readings) == 1:
        [(order, days)] = readings.items()
        is_plain = np.array_equal(read.days["dmy"], read.days["mdy"], equal_nan=True) and order == "dmy"
        return days, None if is_plain else order, []
    filled = {order: _filled_share(days, is_within_days=read.is_within_days) for order, days in readings.items()}
    best, second, *_ = sorted(filled, key=filled.__getitem__, reverse=True)
    row = int((is_date & (readings[best] != readings[second]))[read.codes].argmax())
    meanings = {order: _in_words(days[read.codes[row]]) for order, days in readings.items()}
    if filled[best] < max(_LEAST_FILLED, _CLEAR_LEAD * filled[second]):
        text = f"In {read.column.name}, is {read.column.cell(row)} {listing(meanings.values(), 'or')}?"
        choices = listing((f"{order} if the {_FIRST[order]} comes first" for order in readings), "or")
        finding = Finding(kind="date order", text=text, remedies=tuple(map(_remedy, readings)))
        raise Question(finding, f"Set data.date_order to {choices}.")
    others = [order for order in readings if order != best]
    guess = Finding(
        kind="date order",
        text=f"Guessed that the {_FIRST[best]} comes first, so that {read.column.cell(row)} is {meanings[best]}.",
        reason="the dates are evenly spaced only that way",
        setting="data.date_order",
        remedies=tuple(map(_remedy, others)),
        is_warning=others != ["ymd"],  # few people write a year of two digits first
    )
    return readings[best], best, [guess]


def _filled_share(days: Values, *, is_within_days: bool) -> float:
    """Return the share of the steps from the first day to the last that have a date."""
    times = np.unique(days[~np.isnan(days)]) * DAY
    timing = Timing(kind="dates", step=DAY)
    if not is_within_days:
        timing = find_step(timing, times[:-1], times[1:])
    return min(len(times) / (float(timing.steps_between(times[:1], times[-1:])[0]) + 1), 1)


def _mixed(read: DatesRead, fails: dict[DateOrder, Values]) -> InputError:
    one, other, _ = sorted(fails, key=lambda order: np.count_nonzero(fails[order]))
    first, second = (read.column.cell(int(fails[order][read.codes].argmax())) for order in (one, other))
    return InputError(
        f"Column {read.column.name}: {first} cannot have the {_FIRST[one]} first, "
        f"and {second} cannot have the {_FIRST[other]} first. Write all dates in one way, such as 2024-03-01."
    )


def _remedy(order: DateOrder) -> Remedy:
    return Remedy(label=f"Read the {_FIRST[order]} first", changes={"data.date_order": order})


def _in_words(days: float) -> str:
    day = date(1970, 1, 1) + timedelta(days)
    return f"{day.day} {_MONTHS.split()[day.month - 1]} {day.year}"

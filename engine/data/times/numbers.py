"""Reading a column of numbers as times: counts since 1970, a spreadsheet's days, years, or just numbers."""

import numpy as np
import pyarrow as pa

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.times.days import day_numbers
from trainreel.engine.data.times.stamps import Stamps, TimeColumn, are_most, finite_sample
from trainreel.engine.data.times.written import holds_dates
from trainreel.engine.data.timing import EPOCH_DIGITS, Form
from trainreel.engine.data.zones import DAY

DATE_WORDS = {"date", "dates", "datetime", "timestamp", "datum", "fecha"}
YEAR_WORDS = {"year", "years", "yr", "yyyy", "yy", "jahr", "année", "año"}
LARGEST_TIME = 1e30
_EPOCH_SECONDS = (3e8, 4.2e9)  # 1979 to 2103
_UNIT_DIGITS = {"ms": 3, "millis": 3, "us": 6, "µs": 6, "micros": 6, "ns": 9, "nanos": 9}
"""A device's milliseconds since it was switched on can be as many as the seconds since 1970."""
_SERIAL_DAYS = (10_000, 73_050)  # 1927 to 2099
_SERIAL_1970 = 25_569
_CALENDAR_SECONDS = (-62_135_596_800, 253_402_300_800)  # the years 1 to 9999


def form_of_numbers(column: TimeColumn) -> Form | None:
    """Return how a column of numbers tells dates, or None if it seems not to. Such as 20240301 are "text"."""
    assert column.numbers is not None
    some = finite_sample(column.numbers)
    some = some[np.abs(some) < LARGEST_TIME]
    is_whole = some == np.floor(some)
    if are_most(is_whole & (some >= 1e5) & (some < 1e14)) and holds_dates(pa.array([f"{n:.0f}" for n in some])):
        return "text"
    if column.words & (DATE_WORDS | {"month", "monat"}) and not is_whole.all() and holds_dates(column.sample):
        return "text"  # 03.2024
    named = {digits for word, digits in _UNIT_DIGITS.items() if word in column.words}
    for form, digits in EPOCH_DIGITS.items():
        if named <= {digits} and _are_within(some / 10**digits, _EPOCH_SECONDS):
            return form
    if column.words & (YEAR_WORDS | DATE_WORDS) and is_whole.all() and _are_within(some, (1000, 2200)):
        return "years"
    if _are_within(some, _SERIAL_DAYS) and (column.words & (DATE_WORDS | {"day"}) or _are_parts_of_days(some)):
        return "serial days"
    return None


def read_numbers(column: TimeColumn, form: Form | None) -> Stamps:
    """Read a column of numbers that have this form, which is not "text"."""
    values = column.numbers
    assert values is not None
    column.refuse((values > LARGEST_TIME) | (values < -LARGEST_TIME), "is not a time")
    if form is None:
        if column.words & {"date", "datum"}:  # sorting such as 310124 by size would put them out of order
            way_out = "Write dates as in 2024-03-01, or give the column another name if it holds plain numbers."
            column.refuse(values >= 1e5, "is not a date", way_out)
        return Stamps(times=values, kind="numbers")
    if form == "years":
        ones = np.ones(len(values), np.int64)
        times = day_numbers(np.nan_to_num(values).clip(0, 10_000).astype(np.int64), ones, ones) * DAY
    elif form == "serial days":
        times = _rounded((values - _SERIAL_1970) * DAY)
    else:
        times = values / 10 ** EPOCH_DIGITS[form] if EPOCH_DIGITS[form] else values
    is_date = (times >= _CALENDAR_SECONDS[0]) & (times < _CALENDAR_SECONDS[1])
    column.refuse(~is_date & ~np.isnan(values), "is not a time like the others")
    if form == "years":
        return Stamps(times=times, form=form)
    meaning = "a spreadsheet's count of days" if form == "serial days" else f"{form} since 1970, in UTC"
    finding = Finding(kind="time unit", text=f"{column.name} is read as {meaning}.", is_warning=False)
    return Stamps(times=times, form=form, findings=[finding])


def _are_within(values: Values, limits: tuple[float, float]) -> bool:
    return are_most((values >= limits[0]) & (values < limits[1]))


def _are_parts_of_days(values: Values) -> bool:
    """Say whether the fractions are whole minutes of a day, as .0416667 is, and not merely round, as .25 is."""
    is_on_minute = np.abs(values * 1440 - np.rint(values * 1440)) < 0.01
    return bool(is_on_minute.all() and (np.abs(values * 1000 - np.rint(values * 1000)) > 0.1).any())


def _rounded(seconds: Values) -> Values:
    """Round times to seconds, or to milliseconds if the rows are closer. Spreadsheets cut a day's fraction short."""
    steps = np.abs(np.diff(seconds[:1000]))
    return np.round(seconds, 3 if ((steps > 1e-4) & (steps < 0.8)).any() else 0)

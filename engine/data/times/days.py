"""Reading dates with no time of day. A column has few different ones, so each is read in turn."""

import re
from collections.abc import Sequence
from datetime import date
from typing import get_args

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.timing import DateOrder

ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)
_MONTH_NAMES = (  # in English, German, French and Spanish
    "january januar jänner janvier enero",
    "february februar février febrero",
    "march märz mrz mars marzo",
    "april avril abril",
    "may mai mayo",
    "june juni juin junio",
    "july juli juillet julio",
    "august août agosto",
    "september septembre septiembre",
    "october oktober octobre octubre",
    "november novembre noviembre",
    "december dezember décembre diciembre",
)
MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, None)
    if name[:length] != "jui"
}
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_FILLERS = {
    *(name[:length] for name in _WEEKDAYS.split() for length in (2, 3, 4, 5, None)),
    *("st", "nd", "rd", "th", "of", "the", "at", "de", "年", "月", "日"),
}
_TOKEN = re.compile(r"[0-9]+|[^\W\d_]+")
_NO_SUCH_SIGN = re.compile(r"[^\w\s,./'’-]|^-")
_LATEST_SHORT_YEAR = 49
_NONE = (0, 0, 0)

_Parts = tuple[int, int, int]
"""Year, month and day. A month of 0 means no date, and a year below 100 lacks its century."""


def read_days(texts: Sequence[str]) -> dict[DateOrder, Values]:
    """Return, for each order of day, month and year, each text's days since 1970, or NaN if it is no date so."""
    found = [_readings(text) for text in texts]
    parts = {order: np.array([each.get(order, _NONE) for each in found], np.int64).reshape(-1, 3) for order in ORDERS}
    lacks_year = _lacks_year(texts)
    return {
        order: np.where(lacks_year, np.nan, day_numbers(with_century(each[:, 0], each[:, 1] > 0), *each.T[1:]))
        for order, each in parts.items()
    }


def are_dates(days: dict[DateOrder, Values]) -> Values:
    """Return the mask of the texts that `read_days` could read in some order."""
    return np.asarray(~np.isnan(list(days.values())).all(axis=0))


def day_numbers(years: Values, months: Values, days: Values) -> Values:
    """Return the days since 1970 of dates given as whole numbers, with NaN for one that is not in the calendar."""
    month = ((years - 1970) * 12 + (months - 1)).astype("datetime64[M]")
    day = month.astype("datetime64[D]") + (days - 1)
    is_real = (years >= 1) & (years <= 9999) & (months >= 1) & (months <= 12) & (day.astype(month.dtype) == month)
    return np.where(is_real, day.astype(np.int64), np.nan)


def with_century(years: Values, is_known: Values) -> Values:
    """Return years in full. Those of two digits are put as close together as can be, with the last in 1950 to 2049."""
    is_short = is_known & (years >= 0) & (years < 100)
    if not len(short := np.unique(years[is_short])):
        return years
    last = int(short[np.diff(short, append=short[0] + 100).argmax()])
    last_in_full = last + (2000 if last <= _LATEST_SHORT_YEAR else 1900)
    return np.where(is_short, last_in_full - (last - years) % 100, years)


def _readings(text: str) -> dict[DateOrder, _Parts]:
    """Return what a text in lower case means in each order in which it can be a date."""
    tokens = [token for token in _TOKEN.findall(text) if token not in _FILLERS]
    if _NO_SUCH_SIGN.search(text) or not 1 <= len(tokens) <= 4 or max(map(len, tokens)) > 12:
        return {}
    # Each token becomes a letter: Y for 4 digits, n for 1 or 2, M for a month's name.
    shape = "".join(map(_letter, tokens))
    numbers = [int(token) if token.isascii() and token.isdigit() else MONTHS.get(token, 0) for token in tokens]
    readings: dict[DateOrder, _Parts]
    match shape, numbers:
        case "nnY", [first, second, year]:
            return {"dmy": (year, second, first), "mdy": (year, first, second)}
        case "nnn", [first, second, third]:
            readings = {"dmy": (third, second, first), "mdy": (third, first, second), "ymd": (first, second, third)}
        case "nMn", [first, month, third]:
            readings = {"dmy": (third, month, first), "mdy": (third, month, first), "ymd": (first, month, third)}
        case _:
            return dict.fromkeys(ORDERS, _plain_reading(shape, numbers, text))
    # No year is written with one digit, but a version such as 1.2.3 is.
    return {order: parts for order, parts in readings.items() if len(tokens[0 if order == "ymd" else 2]) == 2}


def _plain_reading(shape: str, numbers: list[int], text: str) -> _Parts:
    """Return a date that can be read in only one way. A month, a quarter or a week goes by its first day."""
    match shape, numbers:
        case ("Ynn" | "YMn", [year, month, day]) | ("nMY", [day, month, year]) | ("MnY" | "Mnn", [month, day, year]):
            return year, month, day
        case ("Yn" | "YM", [year, month]) | ("nY" | "MY", [month, year]) | ("Ymn", [year, _, month]):
            return year, month, 1
        case "Mn", [month, year] if re.search(r"[-/'’]\d\d$", text):
            return year, month, 1
        case ("Yqn", [year, _, quarter]) | ("qnY" | "qnn", [_, quarter, year]) | ("nqY" | "nqn", [quarter, _, year]):
            return year, 3 * quarter - 2, 1
        case "Ywn", [year, _, week] if year > 0 and 1 <= week <= date(year, 12, 28).isocalendar().week:
            return date.fromisocalendar(year, week, 1).timetuple()[:3]
        case "Y", [year] if 1000 <= year < 2200:
            return year, 1, 1
        case "6", [number] if 1800 <= number // 100 < 2200:
            return number // 100, number % 100, 1
        case "8", [number] if 1800 <= number // 10_000 < 2200:
            return number // 10_000, number // 100 % 100, number % 100
    return _NONE


def _letter(token: str) -> str:
    if token.isascii() and token.isdigit():
        return {1: "n", 2: "n", 4: "Y", 6: "6", 8: "8"}.get(len(token), "?")
    return "M" if token in MONTHS else token if token in ("q", "w", "m") else "?"


def _lacks_year(texts: Sequence[str]) -> Values:
    """Return the mask of the texts that seem to be a month and a day, and so cannot be read.

    Jan-24, Feb-24 are months of one year. But in Jan-24, Jan-25 the number may be the day.
    """
    found = [re.fullmatch(r"([^\W\d]+)[-/]\d\d", text) for text in texts]
    months = np.array([each[1] for each in found if each])
    are_days = len(months) > 2 and np.mean(months[1:] == months[:-1]) > 0.5
    return np.array([are_days and each is not None for each in found], bool)

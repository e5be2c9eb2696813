"""How a series tells the time. It is stored with a run, so that new data is read alike and can be continued."""

from typing import Literal

import numpy as np
from pydantic import BaseModel

from trainreel.engine.arrays import Values
from trainreel.engine.data.zones import DAY, HOUR, WEEK, offset_text, shifts_around

MONTH = 2_629_746
"""The mean length of a calendar month, in seconds."""

Calendar = Literal["fixed", "working days", "months", "month ends"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Form = Literal[
    "text", "years", "clock", "stopwatch", "serial days", "seconds", "milliseconds", "microseconds", "nanoseconds"
]
CLOCK_FORMS: tuple[Form, ...] = ("clock", "stopwatch")
EPOCH_DIGITS: dict[Form, int] = {"seconds": 0, "milliseconds": 3, "microseconds": 6, "nanoseconds": 9}
"""For each unit in which time since 1970 is counted, the power of ten that makes a second."""

_UNITS = {"day": DAY, "hour": HOUR, "minute": 60, "second": 1}
_Precision = Literal["D", "m", "s", "ms", "us"]
_MICROSECONDS: dict[_Precision, int] = {"D": DAY * 10**6, "m": 60 * 10**6, "s": 10**6, "ms": 1000, "us": 1}


class Timing(BaseModel, frozen=True):
    """The columns that hold a series' times, and the step from one row to the next.

    A time is a float64: for dates the seconds since 1970, and for anything else the number itself.
    """

    columns: tuple[str, ...] = ()
    """With none, the rows are in the file's order, and a time is a row's number in its series, from 1."""
    kind: Literal["dates", "numbers"] = "numbers"
    step: float = 1.0
    """The usual distance between two rows, in the unit of a time. For calendar months it is their mean length."""
    calendar: Calendar = "fixed"
    """What steps are counted in, if they are not of a fixed length."""
    is_exact: bool = True
    """False if the rows are only about a step apart, as by a sensor's clock."""
    form: Form = "text"
    """How dates were written: as text, years, times of day, hours that go past 24, or a count of some unit."""
    date_order: DateOrder | None = None
    """How dates such as 01/02/2024 were read, if there were any."""
    zone: str | None = None
    """An IANA name, or an offset such as +01:00. With one, times are UTC; with none, they are what the clock showed."""

    def steps_in_words(self, count: int = 1) -> str:
        """Return the length of this many steps, such as "1 hour", "14 days" or "30 rows"."""
        if self.kind == "numbers":
            return counted(count, "row")
        if self.calendar == "working days":
            return counted(count, "working day")
        if self.calendar != "fixed":
            months = count * self._months
            return counted(months, "month") if months % 12 else counted(months // 12, "year")
        seconds = round(count * self.step, 9)
        if self.step % WEEK == 0:
            return counted(seconds / WEEK, "week")
        for unit, length in _UNITS.items():
            if seconds % length == 0 or seconds >= (10 if length > 1 else 1) * length:
                return counted(seconds / length, unit)
        return counted(seconds * 1e3, "millisecond") if seconds >= 1e-3 else counted(seconds * 1e6, "microsecond")

    def later(self, time: float, count: int) -> Values:
        """Return the times of the next `count` rows after one at `time`."""
        return self.moved(np.full(count, time, np.float64), np.arange(1, count + 1))

    def moved(self, times: Values, steps: Values) -> Values:
        """Return each of these times, moved on by its whole number of steps."""
        if self.calendar == "fixed":
            return np.asarray(times + self.step * steps)
        days = days_of(times)
        if self.calendar == "working days":
            moved = np.busday_offset(days, steps, roll="backward")
        else:
            month = days.astype("datetime64[M]")
            new_month = month + steps * self._months
            moved = (new_month + 1).astype("datetime64[D]") - 1
            if self.calendar == "months":
                moved = np.minimum(moved, new_month + (days - month))
        return np.asarray(times + (moved - days).astype(np.int64) * DAY)

    def steps_between(self, earlier: Values, later: Values) -> Values:
        """Return how many steps lie between each pair of times. That need not be a whole number."""
        if self.calendar == "fixed":
            return np.asarray((later - earlier) / self.step)
        if self.calendar == "working days":
            return np.busday_count(days_of(earlier), days_of(later)).astype(np.float64)
        months = days_of(later).astype("datetime64[M]") - days_of(earlier).astype("datetime64[M]")
        return np.asarray(months.astype(np.int64) / self._months)

    def texts(self, times: Values) -> Values:
        """Return times as they are written for people and in a predictions file, as an array of str."""
        if self.kind == "numbers":  # the rounding hides the error of adding up steps such as 0.1
            digits = max(9 - int(np.floor(np.log10(self.step))), 0)
            return np.array([_number(round(time, digits)) for time in times.tolist()], object)
        if self.form in EPOCH_DIGITS:
            scale = 10 ** EPOCH_DIGITS[self.form]
            counts = (divmod(count * scale, 10**6) for count in self._microseconds(times).tolist())
            return np.array([f"{whole}.{rest:06}".rstrip("0").rstrip(".") for whole, rest in counts], object)
        return self.dates(times)

    def dates(self, times: Values) -> Values:
        """Return times as `texts` does, but as dates even if they were written as a count since 1970."""
        if self.kind == "numbers" or not len(times):
            return self.texts(times) if len(times) else np.array([], object)
        offsets = shifts_around(self.zone, times).offsets_at(times) if self.zone else 0
        local = self._microseconds(times + offsets)
        if self.form == "years":
            return np.datetime_as_string(local.astype("datetime64[us]"), "Y").astype(object)
        needs_clock = bool(self.zone) or self.form in CLOCK_FORMS or (self.calendar == "fixed" and self.step % DAY > 0)
        precision = next(
            name
            for name, length in _MICROSECONDS.items()
            if not (local % length).any() and (not needs_clock if name == "D" else self._shows_step(length))
        )
        texts = np.char.replace(np.datetime_as_string(local.astype("datetime64[us]"), precision), "T", " ")
        if self.form in CLOCK_FORMS:
            texts = np.char.partition(texts, " ")[:, 2]
        if self.form == "stopwatch":
            hours = (local // (HOUR * 10**6)).tolist()
            texts = np.array([f"{hour:02}{text[2:]}" for hour, text in zip(hours, texts.tolist(), strict=True)])
        endings = np.array([offset_text(each) for each in np.ravel(offsets).tolist()], object) if self.zone else ""
        return np.asarray(texts.astype(object) + endings)

    @property
    def _months(self) -> int:
        return round(self.step / MONTH)

    def _shows_step(self, microseconds: int) -> bool:
        """Say whether times that are written to this precision differ from one row to the next."""
        return microseconds == 1 or self.step * 1e6 >= microseconds

    def _microseconds(self, times: Values) -> Values:
        """Return times as whole microseconds. A float64 of today's seconds is exact to a quarter of one."""
        whole = np.floor(times)
        return np.asarray(whole.astype(np.int64) * 10**6 + np.rint((times - whole) * 1e6).astype(np.int64))


def days_of(times: Values) -> Values:
    """Return the day of each time, as a datetime64."""
    return np.asarray((times // DAY).astype(np.int64).astype("datetime64[D]"))


def counted(count: float, unit: str) -> str:
    """Return such as "1 row", "1,200 rows" or "2.5 hours"."""
    number = f"{count:,.0f}" if count >= 1000 else f"{count:.4g}"
    return f"{number} {unit}{'s' * (number != '1')}"


def _number(value: float) -> str:
    return str(int(value)) if float(value).is_integer() and abs(value) < 1e19 else f"{value:.15g}"

"""The ticks of an axis of time, and the points of a series that are worth drawing along it."""

import math
from datetime import datetime, timedelta

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.timing import Timing
from trainreel.engine.data.zones import shifts_around
from trainreel.engine.monitoring.ticks import round_ticks

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_MONTH = 365.25 / 12 * _DAY
_GAPS = (
    *(unit * count for unit in (1, _MINUTE) for count in (1, 2, 5, 10, 15, 30)),
    *(_HOUR * count for count in (1, 2, 3, 6, 12)),
    *(_DAY * count for count in (1, 2, 4, 7, 14)),
)
_MONTH_NAMES = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_EPOCH = datetime(1970, 1, 1)
_CALENDAR = ((datetime.min - _EPOCH).total_seconds(), (datetime.max - _EPOCH).total_seconds() - 1)
_FIRST_MONDAY = 4 * _DAY
_POINTS_OF_A_BIN = 4


def time_ticks(timing: Timing, low: float, high: float, most: float) -> list[tuple[float, str]]:
    """Return no more than about `most` round times from `low` to `high`, each with its name.

    Dates are those of the clock in the timing's zone.
    """
    if timing.kind != "dates" or low < _CALENDAR[0] or high > _CALENDAR[1]:
        return [(tick, f"{tick:.12g}") for tick in round_ticks(low, high, most, least=0 if timing.columns else 1)]
    if timing.zone is None:
        return _date_ticks(low, high, most, has_days=timing.form != "clock")
    shifts = shifts_around(timing.zone, np.array([low, high]))
    first, last = shifts.offsets_at(np.array([low, high])).tolist()
    ticks = _date_ticks(low + first, max(high + last, low + first + (high - low) / 2), most, has_days=True)
    on_clock = np.array([time for time, _ in ticks])
    times = on_clock - shifts.offsets_at(on_clock - first)
    return [(time, name) for time, (_, name) in zip(times.tolist(), ticks, strict=True) if low <= time <= high]


def _date_ticks(low: float, high: float, most: float, *, has_days: bool) -> list[tuple[float, str]]:
    least = (high - low) / most
    if least > _GAPS[-1]:
        return _month_ticks(low, high, least)
    if least < 0.5:
        times = round_ticks(low, high, most)
    else:
        gap = next(gap for gap in _GAPS if gap >= least)
        start = _FIRST_MONDAY if gap >= 7 * _DAY else 0
        times = [start + gap * n for n in range(math.ceil((low - start) / gap), math.floor((high - start) / gap) + 1)]
    names = [_clock(time, has_seconds=least <= 30) for time in times]
    if has_days and times and all(time % _DAY for time in times):
        names[0] = f"{_day(times[0])} {names[0]}"
    elif has_days:
        names = [name if time % _DAY else _day(time) for time, name in zip(times, names, strict=True)]
    return list(zip(times, names, strict=True))


def _month_ticks(low: float, high: float, least: float) -> list[tuple[float, str]]:
    gaps = (1, 2, 3, 6, *(12 * digit * 10**power for power in range(5) for digit in (1, 2, 5)))
    gap = next(months for months in gaps if months * _MONTH >= least)
    first, last = (12 * date.year + date.month - 1 for date in map(_date, (low, high)))
    ticks = []
    for count in range(math.ceil(first / gap) * gap, last + 1, gap):
        year, month = divmod(count, 12)
        time = (datetime(year, month + 1, 1) - _EPOCH).total_seconds()
        if time >= low:
            ticks.append((time, str(year) if gap >= 12 else f"{_MONTH_NAMES[month]} {year}"))
    return ticks


def _date(time: float) -> datetime:
    return _EPOCH + timedelta(seconds=time)


def _day(time: float) -> str:
    date = _date(time)
    return f"{date.day} {_MONTH_NAMES[date.month - 1]} {date.year}"


def _clock(time: float, *, has_seconds: bool) -> str:
    date = _date(time)
    return f"{date:%H:%M:%S.%f}".rstrip("0").rstrip(".") if has_seconds else f"{date:%H:%M}"


def thinned(times: Values, values: Values, span: tuple[float, float], bins: int) -> tuple[Values, Values]:
    """Return the points of a line within `span`: the first, lowest, highest and last of each bin, so spikes stay.

    `times` ascend. A value that is NaN breaks the line, in the result too unless the break lies within one bin.
    """
    first, stop = times.searchsorted(span)
    times, values = (each[max(first - 1, 0) : stop + 1] for each in (times, values))
    if len(times) <= _POINTS_OF_A_BIN * bins:
        return times, values
    known = np.flatnonzero(np.isfinite(values))
    if len(known) < len(values):
        times, values = times[known], values[known]
    starts = np.unique(np.append(0, times.searchsorted(np.linspace(*span, bins + 1))))
    starts = starts[starts < len(times)]
    if not len(starts):
        return times, values
    lasts = np.append(starts[1:], len(times)) - 1
    lowest, highest = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    is_broken = np.append(known[starts[1:]] - known[lasts[:-1]] > 1, False)
    heights = values[starts], lowest, highest, values[lasts], np.where(is_broken, np.nan, values[lasts])
    return times[np.column_stack([starts, starts, starts, lasts, lasts])].ravel(), np.column_stack(heights).ravel()


def unbroken(values: Values) -> list[slice]:
    """Return the stretches of a line that have no NaN."""
    edges = np.flatnonzero(np.diff(np.isfinite(values), prepend=False, append=False))
    return [slice(first, stop) for first, stop in edges.reshape(-1, 2).tolist()]


def touched(starts: Values, stops: Values, span: tuple[float, float], bins: int) -> list[slice]:
    """Return the runs of bins of `span` that any of these periods reach into, so that a short one still shows."""
    is_within = (stops > span[0]) & (starts < span[1])
    scale = bins / (span[1] - span[0])
    firsts = np.clip(np.round((starts[is_within] - span[0]) * scale), 0, bins - 1).astype(int)
    ends = np.clip(np.round((stops[is_within] - span[0]) * scale), firsts + 1, bins).astype(int)
    open_periods = (np.bincount(firsts, minlength=bins + 1) - np.bincount(ends, minlength=bins + 1)).cumsum()
    return unbroken(np.where(open_periods > 0, 0, np.nan))

"""Finding the periods of a series: those of the calendar that it follows, and any other that it shows.

A period shows as a peak of the spectrum that stands far above the frequencies around it. Noise, a trend and a
random walk have smooth spectra, so they have none.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from trainreel.engine.arrays import Values
from trainreel.engine.data.timing import MONTH, Timing
from trainreel.engine.data.zones import DAY, WEEK

_LEAST_ROWS, _LEAST_CYCLES, _MOST_COLUMNS = 12, 3, 8
_CLIPPED_SHARE = 0.002
"""This share of a column's values at each end, and at least one, is drawn in. A spike would drown every peak."""
_NEIGHBOURS = 10
"""On each side of a frequency. Their median power is its background."""
_FALSE_ALARMS = 0.002
"""About how often a series without a period passes a test for one."""
_HARMONICS = 3
"""A period of the calendar counts if there is a peak at one of this many multiples of its frequency."""
_PADDING = 4
_NEARLY = 0.9
_WORKING_WEEK, _WORKING_YEAR = 5, 261


def periods_of(values: Values, timing: Timing, longest: int) -> list[int]:
    """Return the periods of (rows, columns) that are at most `longest` rows. The one that repeats best is first."""
    longest = min(longest, len(values) // _LEAST_CYCLES)
    columns = [column for each in values.T[:_MOST_COLUMNS] if (column := _cleaned(each)) is not None]
    if not columns or longest < 2:
        return []
    chances = [_peak_chances(column) for column in columns]
    least = np.min(chances, 0) * len(columns)
    periods = [round(rows) for rows in _calendar(timing) if 2 <= round(rows) <= longest and _has_peak(least, rows)]
    peaks = [chance * len(chance) * len(columns) < _FALSE_ALARMS for chance in chances]
    found = _period_of_peaks(columns, peaks, longest)
    if found and not any(_NEARLY < found / period < 1 / _NEARLY for period in periods):
        periods.append(found)
    return sorted(periods, key=lambda rows: sum(np.mean((each[rows:] - each[:-rows]) ** 2) for each in columns))


def _calendar(timing: Timing) -> list[float]:
    """Return the rows in a day, a week and a year."""
    if timing.kind != "dates":
        return []
    if timing.calendar == "working days":
        return [_WORKING_WEEK, _WORKING_YEAR]
    return [seconds / timing.step for seconds in (DAY, WEEK, 12 * MONTH)]


def _cleaned(column: Values) -> Values | None:
    """Return a column without holes, spikes and trend, at a spread of 1. None says that nothing is left of it."""
    places, known = np.arange(len(column)), np.flatnonzero(np.isfinite(column))
    if len(known) < _LEAST_ROWS:
        return None
    values = column[known].astype(np.float64)
    ordered, clipped = np.sort(values), max(int(_CLIPPED_SHARE * len(values)), 1)
    low, high = ordered[clipped], ordered[-1 - clipped]
    if low == high:
        return None
    whole = np.interp(places, known, (values.clip(low, high) - low) / (high - low))
    rest: Values = whole - np.polyval(np.polyfit(places, whole, 1), places)
    return rest / rest.std() if rest.any() else None


def _peak_chances(column: Values) -> Values:
    """Return, for 0, 1, 2, … cycles in the column, the chance that noise stands as far above its background."""
    # Taking out what each row inherits from the one before makes a random walk's spectrum flat.
    inherited = column[1:] @ column[:-1] / (column @ column)
    fresh = column[1:] - inherited * column[:-1]
    power = np.abs(np.fft.rfft(fresh - fresh.mean(), len(column))) ** 2
    power[0] = power[1]
    # The ends borrow their neighbours from one side, since mirrored ones would count twice.
    width = min(2 * _NEIGHBOURS + 1, len(power))
    rank = width // 2
    middles = np.partition(sliding_window_view(power, width), rank, axis=1)[:, rank]
    background = np.pad(middles, (rank, width - 1 - rank), mode="edge")
    heights = power / np.maximum(background, 1e-12 * power.max())
    # Powers of noise are exponential, and this is the exact tail of one over an order statistic of the others.
    others = np.arange(width - 1, width - 2 - rank, -1)
    chances: Values = np.prod(others / (others + heights[:, None]), 1)
    return chances


def _has_peak(chances: Values, period: float) -> bool:
    rows = 2 * (len(chances) - 1)
    cycles = [round(rows * multiple / period) for multiple in range(1, _HARMONICS + 1) if 2 * multiple <= round(period)]
    return bool(chances.take(cycles, mode="clip").min() * len(cycles) < _FALSE_ALARMS)


def _period_of_peaks(columns: list[Values], peaks: list[Values], longest: int) -> int | None:
    """Return the first lag at which the waves under the peaks are all but back in step. `peaks` are masks of cycles."""
    rows = len(columns[0])
    power = np.zeros(_PADDING * rows // 2 + 1)  # padded, since a period seldom fits the rows a whole number of times
    for column, is_peak in zip(columns, peaks, strict=True):
        cycles = np.flatnonzero(is_peak)
        cycles = cycles[cycles >= max(rows // longest, _LEAST_CYCLES)]
        if len(cycles):
            around = np.unique(
                (_PADDING * cycles[:, None] + np.arange(-_PADDING, _PADDING + 1)).clip(0, len(power) - 1)
            )
            power[around] += np.abs(np.fft.rfft(column, _PADDING * rows)[around]) ** 2
    likeness = np.fft.irfft(power)[: longest + 2]
    middle = likeness[1:-1]
    lags = 1 + np.flatnonzero((middle > likeness[:-2]) & (middle >= likeness[2:]) & (middle > likeness[0] / 2))
    return int(lags[likeness[lags] >= _NEARLY * likeness[lags].max()][0]) if len(lags) else None

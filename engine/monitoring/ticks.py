"""The span and the ticks of an axis, for the window's plots and the report's."""

import math

from trainreel.engine.arrays import Values


def padded_span(values: Values, padding: float) -> tuple[float, float]:
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    room = padding * (high - low) if high - low > 1e-9 * abs(high) else abs(high) / 2 or 1
    return low - room, high + room


def round_ticks(low: float, high: float, most: float = 5.5, least: float = 0) -> list[float]:
    """Return ticks at round numbers: no more than about `most` of them, and at least `least` apart."""
    decade = 10.0 ** math.floor(math.log10((high - low) / most))
    gap = max(next(decade * digit for digit in (1, 2, 5, 10) if (high - low) / (decade * digit) <= most), least)
    return [gap * count for count in range(math.ceil(low / gap), math.floor(high / gap) + 1)]


def log_ticks(low: float, high: float) -> list[float]:
    """Return ticks, as logarithms, for under three decades: at round values, where even spacing would give 3.16."""
    digits = (1, 2, 5) if high - low < 1.2 else (1, 3)
    ticks = [decade + math.log10(digit) for decade in range(math.floor(low), math.ceil(high)) for digit in digits]
    return [tick for tick in ticks if low <= tick <= high]

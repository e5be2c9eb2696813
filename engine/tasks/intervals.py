"""95% confidence intervals for scores. No torch.

Each takes an `overlap`, and counts so many rows as one: see `overlap_of`.
"""

import math
from typing import NamedTuple

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.monitoring.overlap import separate_rows

_Z = 1.959963984540054


class Estimate(NamedTuple):
    """A score with its 95% interval. All three are NaN where no row bears on it."""

    value: float
    low: float
    high: float

    def as_percent(self) -> str:
        return "–" if math.isnan(self.value) else f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"

    def as_number(self) -> str:
        return "–" if math.isnan(self.value) else f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


def wilson_bounds(hits: Values | float, rows: Values | float, overlap: float = 1) -> tuple[Values, Values]:
    """Return the Wilson interval of each share hits ÷ rows, which holds up near 100% and with few rows."""
    rows = np.asarray(rows, np.float64)
    with np.errstate(all="ignore"):
        share = hits / rows
        rows = rows if overlap == 1 else np.ceil(rows / overlap)
        centre, half = share + _Z**2 / (2 * rows), _Z * np.sqrt(share * (1 - share) / rows + _Z**2 / (4 * rows**2))
        low, high = (np.clip(end / (1 + _Z**2 / rows), 0, 1) for end in (centre - half, centre + half))
    return low, high


def share_estimate(hits: float, rows: int, overlap: float = 1) -> Estimate:
    low, high = wilson_bounds(hits, rows, overlap)
    return Estimate(float(hits / rows) if rows else math.nan, float(low), float(high))


def mean_share_estimate(hits: Values, rows: Values, overlap: float = 1) -> Estimate:
    """Return the mean of the shares hits ÷ rows, such as the classes' recalls, leaving out those with no rows.

    The interval adds the squares of the shares' own Wilson margins, as Newcombe's does for two. Over many shares of a
    few rows each that is too narrow, so for more than two it is at least that of one share of equally many rows.
    """
    hits, rows = hits[rows > 0], rows[rows > 0]
    shares, (lows, highs) = hits / rows, wilson_bounds(hits, rows, overlap)
    mean, count = float(shares.mean()), len(shares)
    low, high = mean - math.hypot(*(shares - lows)) / count, mean + math.hypot(*(highs - shares)) / count
    if count > 2:
        effective_rows = count**2 / (1 / rows).sum()
        least, most = wilson_bounds(mean * effective_rows, effective_rows, overlap)
        low, high = min(low, float(least)), max(high, float(most))
    return Estimate(mean, low, high)


def auc_estimate(area: float, positives: int, negatives: int, overlap: float = 1) -> Estimate:
    """Return an area under the ROC curve with Newcombe's score interval, which keeps a width at an area of 1.

    That is method 5 of Newcombe (2006), "Confidence intervals for an effect size measure based on the Mann-Whitney
    statistic. Part 2".
    """
    from scipy.optimize import brentq

    positives, negatives = separate_rows((positives, negatives), overlap)

    def beyond(true: float) -> float:
        others = (positives + negatives) / 2 - 1
        spread = 1 + others * ((1 - true) / (2 - true) + true / (1 + true))
        return abs(area - true) - _Z * math.sqrt(true * (1 - true) * spread / (positives * negatives))

    within = min(max(area, 1e-12), 1 - 1e-12)
    low, high = (brentq(beyond, within, end) if area != end else end for end in (0.0, 1.0))
    return Estimate(area, float(low), float(high))

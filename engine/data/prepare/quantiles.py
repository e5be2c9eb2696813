"""Robust scaling, which goes by the quantiles of a sample of the training rows."""

from math import prod

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import Scaling
from trainreel.engine.data.seeding import seeded

BINS = 32
"""A column's knots cut it into this many bins."""

_MOST_ROWS, _MOST_VALUES = 20_000, 2**22
_MOST_COLUMNS_WITH_KNOTS = 1000
"""The knots are stored as text with each run."""


class RowSample:
    """A sample of the training rows, taken as they are read. It does not depend on how they are cut into chunks."""

    def __init__(self, rows: int, shape: tuple[int, ...]) -> None:
        """Make room for a sample of `rows` rows, each of this `shape`, with the columns or channels first."""
        most = max(min(_MOST_ROWS, _MOST_VALUES // prod(shape)), 1)
        self._wanted = np.arange(rows) if rows <= most else np.unique(seeded(0, "quantiles").randint(rows, size=most))
        self._values = np.empty((len(self._wanted), *shape))
        self._seen = 0

    def add(self, values: Values) -> None:
        start, stop = np.searchsorted(self._wanted, [self._seen, self._seen + len(values)])
        self._values[start:stop] = values[self._wanted[start:stop] - self._seen]
        self._seen += len(values)

    def scaling(self, standard: Scaling, unscaled: int) -> Scaling:
        """Return the scaling by median and interquartile range, which far values do not move.

        The last `unscaled` columns are one-hot. They keep their `standard` scaling, as does a column that does not
        vary in the sample.
        """
        assert standard.fill is not None
        offset, scale, fill = list(standard.offset), list(standard.scale), list(standard.fill)
        numeric = len(offset) - unscaled
        has_knots = self._values.ndim == 2 and numeric <= _MOST_COLUMNS_WITH_KNOTS
        knots = []
        for number in range(numeric):
            values = self._values[:, number].ravel()
            known = values[~np.isnan(values)]
            if known.size:
                offset[number] = fill[number] = median = float(np.median(known))
                scale[number] = _spread(known - median) or scale[number]
            if has_knots:
                # Missing values count as what fills them, so that the median gets bins that set it apart.
                knots.append(_knots(np.nan_to_num(values - offset[number]) / scale[number]))
        return Scaling(offset=tuple(offset), scale=tuple(scale), fill=tuple(fill), is_robust=True, knots=tuple(knots))


def _spread(centred: Values) -> float:
    """Return the interquartile range or, if most values are the median, how far the others typically lie from it."""
    low, high = np.quantile(centred, [0.25, 0.75])
    others = np.abs(centred[centred != 0])
    spread = float(high - low or (np.median(others) if others.size else 0))
    return spread if spread > np.finfo(np.float32).tiny else 0


def _knots(scaled: Values) -> tuple[float, ...]:
    """Return quantiles for which half of the weight is shared among the rows, and half among the distinct values.

    By rows alone, a column that is mostly zeros would have hardly any bins for its other values.
    """
    distinct, counts = np.unique(scaled, return_counts=True)
    weights = counts / len(scaled) + 1 / len(distinct)
    levels = weights.cumsum() - weights / 2
    knots = np.interp(np.linspace(levels[0], levels[-1], BINS + 1), levels, distinct)
    return tuple(float(f"{knot:.5g}") for knot in knots)

"""The steps that stand out in a long curve, so that drawing it costs by the pixel and no spike is lost."""

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.experiment.metrics import Column, Series

_FAN = 16
_LEVELS = 5
_KEPT = 3
"""Of each bucket: its lowest step, its highest, and its first that is not finite."""


class Envelope:
    """Follows one growing metric. Level k has buckets of 16^(k+1) steps."""

    def __init__(self) -> None:
        self._levels = [Column(np.int64, 0) for _ in range(_LEVELS)]

    def update(self, series: Series) -> None:
        below: Values | None = None
        for level in self._levels:
            width = _FAN if below is None else _FAN * _KEPT
            done, whole = len(level.values) // _KEPT, len(series.values if below is None else below) // width
            if done == whole:
                return
            part = slice(done * width, whole * width)
            steps = part if below is None else below[part]
            chosen = _standing_out(series.values[steps].reshape(-1, width), series.weights[steps].reshape(-1, width))
            chosen = (chosen + np.arange(done, whole)[:, None] * width).ravel()
            level.put(done * _KEPT, chosen if below is None else below[chosen])
            below = level.values

    def indices(self, start: int, stop: int, buckets: float) -> Values | slice:
        """Ascending, among them the extremes of at least this many buckets, and both ends."""
        level = min(int(np.log(max((stop - start) / buckets, 1)) / np.log(_FAN)), _LEVELS)
        if not level:
            return slice(start, stop)
        return np.concatenate([[start], *self._within(start + 1, stop - 1, level), [stop - 1]])

    def _within(self, start: int, stop: int, level: int) -> list[Values]:
        if not level:
            return [np.arange(start, stop)]
        size = _FAN**level
        if (first := -(-start // size)) >= (last := stop // size):
            return self._within(start, stop, level - 1)
        middle = self._levels[level - 1].values[first * _KEPT : last * _KEPT]
        return [*self._within(start, first * size, level - 1), middle, *self._within(last * size, stop, level - 1)]


def _standing_out(values: Values, weights: Values) -> Values:
    finite = np.isfinite(values)
    if finite.all():
        low = values.argmin(1)
        chosen = low, low, values.argmax(1)
    else:
        low, high = np.where(finite, values, np.inf).argmin(1), np.where(finite, values, -np.inf).argmax(1)
        chosen = low, high, (~finite & (weights > 0)).argmax(1)
    # Sorted by hand: NumPy's sort is slow along so short an axis.
    first, last = np.minimum.reduce(chosen), np.maximum.reduce(chosen)
    return np.column_stack([first, sum(chosen) - first - last, last])

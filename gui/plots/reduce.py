"""Making long curves cheap to draw and easy to read, without hiding anything."""

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.experiment.metrics import Column


def decimate(x: Values, y: Values, edges: Values) -> tuple[Values, Values]:
    """Keep the first, lowest, highest and last point between each pair of edges, so no spike is lost.

    `x` ascends, not necessarily evenly, and `y` is finite. Points beyond the edges form a bin on each side.
    """
    if len(x) <= 4 * len(edges):
        return x, y
    bounds = np.concatenate([[0], x.searchsorted(edges), [len(x)]])
    filled = bounds[1:] > bounds[:-1]
    starts, lasts = bounds[:-1][filled], bounds[1:][filled] - 1
    places, heights = x[starts].repeat(4), y[starts].repeat(4)
    heights[1::4], heights[2::4] = np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts)
    places[3::4], heights[3::4] = x[lasts], y[lasts]
    return places, heights


class Smoother:
    """An exponential moving average of a growing curve.

    It is divided by the same average of ones, so its start is not pulled towards zero or the first value.
    A value that is not finite stays as it is, and does not spread.
    """

    def __init__(self, memory: float) -> None:
        self._memory = memory
        self._sums, self._weights, self._smoothed = Column(), Column(), Column()
        self._settled = 0

    def update(self, values: Values, settled: int) -> Values:
        """Return the smoothed curve. `settled` is how many of the values will never change."""
        start = self._settled
        new = values[start:]
        finite = np.isfinite(new)
        for column, terms in ((self._sums, np.where(finite, new, 0)), (self._weights, finite)):
            running = np.concatenate([column.values[start - 1 : start] if start else [0.0], terms])
            reach = 1
            while reach < len(running) and (carried := self._memory**reach):
                running[reach:] += carried * running[:-reach]
                reach *= 2
            column.put(start, running[1:])
        sums, weights = self._sums.values[start:], self._weights.values[start:]
        self._smoothed.put(start, np.divide(sums, weights, new.copy(), where=finite))
        self._settled = settled
        return self._smoothed.values

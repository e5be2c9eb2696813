"""Making long curves cheap to draw and easy to read, without hiding anything."""

import numpy as np

from trainreel.engine.data.source import Values
from trainreel.engine.experiment.steps import Column


def decimate(x: Values, y: Values, edges: Values) -> tuple[Values, Values]:
    """Keeps the first, lowest, highest and last point between each pair of edges, so no spike is lost.

    `x` ascends, not necessarily evenly, and `y` is finite. Points beyond the edges form a bin on each side.
    """
    if len(x) <= 4 * len(edges):
        return x, y
    starts = np.unique(np.concatenate([[0], np.searchsorted(x, edges)]))
    starts = starts[starts < len(x)]
    lasts = np.append(starts[1:], len(x)) - 1
    heights = y[starts], np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts), y[lasts]
    return np.column_stack([x[starts], x[starts], x[starts], x[lasts]]).ravel(), np.column_stack(heights).ravel()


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
        """`settled` is how many of the values will never change."""
        start, new = self._settled, values[self._settled :]
        finite = np.isfinite(new)
        for column, terms in ((self._sums, np.where(finite, new, 0)), (self._weights, finite)):
            running = np.concatenate([column.values[start - 1 : start] if start else [0.0], terms])
            reach = 1
            while reach < len(running) and (carried := self._memory**reach):
                running[reach:] += carried * running[:-reach]
                reach *= 2
            column.put(start, running[1:])
        self._smoothed.put(
            start, np.divide(self._sums.values[start:], self._weights.values[start:], new.copy(), where=finite)
        )
        self._settled = settled
        return self._smoothed.values

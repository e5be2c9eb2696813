"""The numbers behind one plot's curves, on the chosen x axis, thinned and smoothed without hiding anything. No Qt."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.experiment.metrics import Column
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import UNAVERAGED

XAxis = Literal["Steps", "Epochs", "Time"]

_FEW_ROWS = 3
_FEW_STEPS = 20_000
_WIDE = 1000
_NUMBERS = Column()
"""1, 2, 3, … for all runs to share."""


class Points(NamedTuple):
    """A curve's x and y values."""

    x: Values
    y: Values


class Positions:
    """Where a run's steps lie on the x axis."""

    def __init__(self, timeline: Timeline, axis: XAxis, shared: int = 0) -> None:
        self.timeline = timeline
        self.shared = shared
        """The first steps, which are left to the parent to draw."""
        self.axis = axis

    @property
    def x(self) -> Values:
        steps = self.timeline.steps
        if self.axis != "Steps":
            return steps.epoch if self.axis == "Epochs" else steps.seconds
        if (known := len(_NUMBERS.values)) < len(steps):
            _NUMBERS.put(known, np.arange(known, len(steps)) + 1.0)
        return _NUMBERS.values[: len(steps)]

    def is_shared(self, x: float) -> bool:
        return self.shared > 0 and x < self.of(self.shared)

    def of(self, step: int) -> float:
        x = self.x
        return float(x[min(step, len(x)) - 1]) if step and len(x) else 0.0


class Lines:
    """One run's curves of one metric. Each getter gives the points between two x values, and one more on each side."""

    def __init__(self, positions: Positions, metric: str, smoothing: float) -> None:
        self.positions = positions
        self.timeline = positions.timeline
        self.metric = metric
        self.pooled = False
        """Whether it is drawn as part of a mean over seeds."""
        self.changed_from = 0.0
        """The x from which the last `update` changed the picture."""
        self._smoother = Smoother(smoothing) if smoothing else None
        self._bold: Values = np.zeros(0)
        self._measured = Column(), Column()
        self._measurements_seen = self._rows_settled = self._steps_seen = 0
        self.update()

    def update(self) -> None:
        timeline, rows = self.timeline, self.timeline.rows
        changed = self.positions.of(self._steps_seen)
        if self.metric in timeline.steps.metrics and self.metric not in UNAVERAGED:
            means = rows.series(self.metric).values
            self._bold = self._smoother.update(means, rows.complete) if self._smoother else means
            if not self.has_few_means:
                changed = self.positions.of(int(rows.ends[self._rows_settled - 2]))
            elif len(means) > 1:
                changed = 0.0
            self._rows_settled = rows.complete
        x, y = self._measured
        new = [taken for taken in timeline.measurements[self._measurements_seen :] if self.metric in taken.values]
        if new:
            changed = min(changed, float(x.values[-1]) if len(x.values) else 0.0)
            x.put(len(x.values), np.array([self.positions.of(taken.step) for taken in new]))
            y.put(len(y.values), np.array([taken.values[self.metric] for taken in new]))
        self._measurements_seen = len(timeline.measurements)
        self._steps_seen = len(timeline.steps)
        self.changed_from = changed

    def every_step(self, left: float, right: float, pixels: float = _WIDE) -> Points:
        """Return the value at every step or, where there are many to a pixel, only those that stand out."""
        if (series := self.timeline.steps.metrics.get(self.metric)) is None:
            return Points(np.zeros(0), np.zeros(0))
        x = self.positions.x[: self._steps_seen]
        part = _around(x, left, right)
        if part.stop - part.start > _FEW_STEPS:
            chosen = self.timeline.envelope(self.metric).indices(part.start, part.stop, pixels)
            return _recorded(x[chosen], series.values[chosen], series.weights[chosen])
        return _recorded(x[part], series.values[part], series.weights[part])

    @property
    def has_few_means(self) -> bool:
        """Whether there are so few means that the steps themselves are the curve, and are drawn strongly."""
        return self._rows_settled < _FEW_ROWS

    def bold(self, left: float, right: float) -> Points:
        """Return each display period's mean, amid its steps, if it is finite. `every_step` shows why one is not."""
        if len(self._bold) < 2:
            return Points(np.zeros(0), np.zeros(0))
        x, ends = self.positions.x, self.timeline.rows.ends[: len(self._bold)]
        part = _around(ends, x.searchsorted(left) + 1, x.searchsorted(right, "right"))
        rows = np.arange(part.start, min(part.stop + 1, len(ends)))
        middles = (x[np.where(rows > 0, ends[rows - 1], 0)] + x[ends[rows] - 1]) / 2
        return _recorded(middles, self._bold[rows], np.isfinite(self._bold[rows]))

    def summary(self, left: float, right: float) -> Points:
        """Return the one curve that stands for the run's steps."""
        return (self.every_step if self.has_few_means else self.bold)(left, right)

    def measured(self, left: float, right: float) -> Points:
        """Return the validation values, or an extension's."""
        x, y = self._measured[0].values, self._measured[1].values
        part = _around(x, left, right)
        return Points(x[part], y[part])

    def best(self) -> tuple[float, float] | None:
        """Return where the best step's star goes."""
        if self.timeline.best_step is None:
            return None
        x, y = (column.values for column in self._measured)
        place = self.positions.of(self.timeline.best_step)
        at = int(np.searchsorted(x, place))
        return (place, float(y[at])) if at < len(x) and x[at] == place and np.isfinite(y[at]) else None

    def values_within(self, left: float, right: float) -> Iterator[Values]:
        """Yield all that the y axis must hold. Means lie among the steps that they are made of."""
        for x, y in ((self.summary if self.pooled else self.every_step)(left, right), self.measured(left, right)):
            yield y[x.searchsorted(left) : x.searchsorted(right, "right")]


def _around(x: Values, left: float | np.integer, right: float | np.integer) -> slice:
    return slice(max(int(x.searchsorted(left)) - 1, 0), min(int(x.searchsorted(right, "right")) + 1, len(x)))


def _recorded(x: Values, y: Values, weights: Values) -> Points:
    return Points(x, y) if weights.all() else Points(x[weights > 0], y[weights > 0])


class Band(NamedTuple):
    """The mean, lowest and highest of several curves, at each x."""

    x: Values
    mean: Values
    low: Values
    high: Values


class Spread:
    """The bands of runs that have ended. They reach as far as all of the runs do."""

    def __init__(self, members: Sequence[Lines]) -> None:
        self.members = members
        self.trained = _band([member.summary(-np.inf, np.inf) for member in members])
        self.measured = _band([member.measured(-np.inf, np.inf) for member in members])


def _band(curves: list[Points]) -> Band:
    if not all(len(curve.x) for curve in curves):
        return Band(*np.zeros((4, 0)))
    x = curves[0].x
    x = x[(x >= max(curve.x[0] for curve in curves)) & (x <= min(curve.x[-1] for curve in curves))]
    heights = np.stack([np.interp(x, *curve) for curve in curves])
    return Band(x, heights.mean(0), heights.min(0), heights.max(0))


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

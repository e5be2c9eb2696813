"""The numbers behind one plot's curves, on the chosen x axis, thinned and smoothed without hiding anything. No Qt."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.experiment.metrics import Column
from trainreel.engine.experiment.records import Measurement
from trainreel.engine.monitoring.timeline import DisplayRows
from trainreel.engine.monitoring.wording import is_setting
from trainreel.gui.plots.positions import Positions

POINTS_PER_BIN = 4
"""What `decimate` keeps of each bin."""

FEW_ROWS = 3
FEW_STEPS = 20_000
"""Up to this many steps are drawn without the help of an envelope."""
WIDE = 1000
"""The pixels that a plot is taken to have, unless its width is given."""


class Points(NamedTuple):
    """A curve's x and y values."""

    x: Values
    y: Values


_NO_POINTS = Points(np.zeros(0), np.zeros(0))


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
        self.gained = math.inf, -math.inf
        """The lowest and the highest value that the last `update` added. Either may be NaN."""
        self.has_few_means = True
        """Whether there are so few means that the steps themselves are the curve, and are drawn strongly."""
        self._smoothing = smoothing
        self._smoother = Smoother(smoothing) if smoothing else None
        self._averaged_by: DisplayRows | None = None
        self._bold = _NO_POINTS
        self._measured = Column(), Column()
        self._measurements_seen = self._rows_settled = self._steps_seen = 0
        self.update()

    @property
    def passes(self) -> Sequence["Lines"]:
        """The parts that are drawn apart, in the order in which they were recorded."""
        return (self,)

    def update(self) -> None:
        """Catch up with the timeline, and note what has changed."""
        timeline = self.timeline
        series = timeline.steps.metrics.get(self.metric)
        self.changed_from = self.positions.of(self._steps_seen)
        new = _NO_POINTS.y if series is None else series.values[self._steps_seen :]
        if len(new) and not is_setting(self.metric):
            self._update_means()
        if len(timeline.measurements) > self._measurements_seen:
            new = np.append(new, self._update_measured())
        self.gained = (new[new.argmin()], new[new.argmax()]) if len(new) else (math.inf, -math.inf)
        self._steps_seen = len(timeline.steps.epoch)

    def every_step(self, left: float, right: float, pixels: float = WIDE) -> Points:
        """Return the value at every step or, where there are many to a pixel, only those that stand out."""
        if (series := self.timeline.steps.metrics.get(self.metric)) is None:
            return _NO_POINTS
        start, stop = self.positions.within(left, right)
        start, stop = max(min(start, self._steps_seen) - 1, 0), min(stop + 1, self._steps_seen)
        chosen: Values | slice = slice(start, stop)
        if stop - start > FEW_STEPS:
            chosen = self.timeline.envelope(self.metric).indices(start, stop, pixels)
        return _recorded(self.positions.at(chosen), series.values[chosen], series.weights[chosen])

    def bold(self, left: float, right: float) -> Points:
        """Return each mean, amid its steps, if it is finite. `every_step` shows why one is not."""
        x, y = self._bold
        if len(y) < 2:
            return _NO_POINTS
        part = around(x, left, right)
        return _recorded(x[part], y[part], np.isfinite(y[part]))

    def summary(self, left: float, right: float) -> Points:
        """Return the one curve that stands for the run's steps."""
        return (self.every_step if self.has_few_means else self.bold)(left, right)

    def measured(self, left: float, right: float) -> Points:
        """Return the validation values, or an extension's."""
        x, y = self._measured[0].values, self._measured[1].values
        if not len(x):
            return _NO_POINTS
        part = around(x, left, right)
        return Points(x[part], y[part])

    def best(self) -> tuple[float, float] | None:
        """Return where the best step's star goes."""
        if self.timeline.best_step is None:
            return None
        x, y = (column.values for column in self._measured)
        place = self.positions.of(self.timeline.best_step)
        at = int(np.searchsorted(x, place))
        if at == len(x) or x[at] != place:
            return None
        is_repeated = at + 1 < len(x) and x[at + 1] == place  # as in a log that was restarted
        value = self.timeline.best_values().get(self.metric, y[at]) if is_repeated else y[at]
        return (place, float(value)) if np.isfinite(value) else None

    def index_near(self, x: float, reach: float) -> int | None:
        """Return the index of the step that stands out most within `reach` of `x`, which is about a pixel."""
        positions, count = self.positions, len(self.timeline.steps)
        if not count or x > positions.of(count) + 8 * reach:
            return None
        start, stop = positions.within(x - reach, x + reach)
        series = self.timeline.steps.metrics.get(self.metric)
        if stop - start > 1 and series is not None and (recorded := np.flatnonzero(series.weights[start:stop])).size:
            return int(start + recorded[outstanding(series.values[start:stop][recorded])])
        return min(range(max(start - 1, 0), min(stop + 1, count)), key=lambda i: abs(positions.of(i + 1) - x))

    def mean_at(self, index: int) -> float | None:
        """Return the mean that the bold curve has for a step, before smoothing, or None if it shows no means."""
        rows = self.positions.rows()
        if is_setting(self.metric) or len(rows.ends) == len(self.timeline.steps):
            return None
        return float(rows.series(self.metric).values[rows.ends.searchsorted(index + 1)])

    def first_values(self, count: int) -> Values:
        """Return the values that the first `count` steps have."""
        series = self.timeline.steps.metrics.get(self.metric)
        return _NO_POINTS.y if series is None else series.values[:count][series.weights[:count] > 0]

    def values_within(self, left: float, right: float) -> Iterator[Values]:
        """Yield all that the y axis must hold. Means lie among the steps that they are made of."""
        for x, y in ((self.summary if self.pooled else self.every_step)(left, right), self.measured(left, right)):
            yield y[x.searchsorted(left) : x.searchsorted(right, "right")]

    def _update_means(self) -> None:
        rows = self.positions.rows()
        if rows is not self._averaged_by:
            self._averaged_by = rows
            self._smoother = Smoother(self._smoothing) if self._smoothing else None
            self._rows_settled = 0
            self.changed_from = 0.0
        settled = self._rows_settled
        means = rows.series(self.metric).values
        middles = self.positions.row_middles()
        self._bold = Points(middles, self._smoother.update(means, rows.complete) if self._smoother else means)
        if len(means) > 1:  # the line is drawn anew from the last mean that had settled
            self.changed_from = min(self.changed_from, float(middles[max(settled - 1, 0)]))
        if self.has_few_means and rows.complete >= FEW_ROWS:
            self.has_few_means = False
            self.changed_from = 0.0
        self._rows_settled = rows.complete

    def _update_measured(self) -> Values:
        """Take the new measurements, and return their values."""
        measurements = self.timeline.measurements
        new = [taken for taken in measurements[self._measurements_seen :] if self._draws(taken)]
        self._measurements_seen = len(measurements)
        values = np.array([taken.values[self.metric] for taken in new])
        if new:
            x, y = self._measured
            self.changed_from = min(self.changed_from, float(x.values[-1]) if len(x.values) else 0.0)
            x.put(len(x.values), np.array([self.positions.of(taken.step) for taken in new]))
            y.put(len(y.values), values)
        return values

    def _draws(self, taken: Measurement) -> bool:
        return self.metric in taken.values


def outstanding(values: Values) -> int:
    """Return the place of the value that is furthest from the median. One that is not finite is furthest of all."""
    values = np.nan_to_num(values, nan=1e300, posinf=1e300, neginf=-1e300)
    return int(np.abs(values - np.sort(values)[(len(values) - 1) // 2]).argmax())


def around(x: Values, left: float, right: float) -> slice:
    """Return the places of the ascending `x` from `left` to `right`, and one more on each side."""
    return slice(max(int(x.searchsorted(left)) - 1, 0), min(int(x.searchsorted(right, "right")) + 1, len(x)))


def _recorded(x: Values, y: Values, weights: Values) -> Points:
    return Points(x, y) if np.count_nonzero(weights) == len(weights) else Points(x[weights > 0], y[weights > 0])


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
    if len(x) <= POINTS_PER_BIN * len(edges):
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

"""The curves of a watched or imported run, whose metrics may skip steps, and whose steps may go back. No Qt."""

import math

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.experiment.metrics import Column, Series
from trainreel.engine.experiment.records import Measurement
from trainreel.engine.monitoring.envelope import Envelope
from trainreel.engine.monitoring.wording import is_setting
from trainreel.gui.plots.lines import FEW_ROWS, FEW_STEPS, WIDE, Lines, Points, Smoother, around, outstanding
from trainreel.gui.plots.positions import Positions

_MOST_MEANS = 1000


class OwnLines(Lines):
    """One such run's curves of one metric. It keeps the points that were recorded, in the order of their x."""

    def __init__(self, positions: Positions, metric: str, smoothing: float, rows: range | None = None) -> None:
        """With `rows`, it has only the steps of those indices."""
        self._rows = rows
        self._indices, self._x, self._y = Column(np.int64, 0), Column(), Column()
        self._envelope = Envelope()
        self._is_sorted = True
        """Whether the points are still in the order in which they were recorded."""
        self._mean_starts: Values = np.zeros(0, np.int64)
        """The first point of each mean."""
        self._means: Values = np.zeros(0)
        super().__init__(positions, metric, smoothing)

    def update(self) -> None:
        timeline, positions = self.timeline, self.positions
        has_grown = len(timeline.steps) > self._steps_seen
        self.changed_from = positions.span()[1]
        self.gained = math.inf, -math.inf
        if not positions.is_known:
            return
        if has_grown and positions.may_shift:
            self._forget()
        new = [self._update_points()] if has_grown and self.metric in timeline.steps.metrics else []
        self._steps_seen = len(timeline.steps)
        if len(timeline.measurements) > self._measurements_seen:
            new.append(self._update_measured())
            self._sort(*self._measured)
        if len(values := np.concatenate([[], *new])):
            self.gained = values.min(), values.max()

    def every_step(self, left: float, right: float, pixels: float = WIDE) -> Points:
        x, y = self._x.values, self._y.values
        part = around(x, left, right)
        chosen: Values | slice = part
        if part.stop - part.start > FEW_STEPS:
            self._envelope.update(Series(y, np.broadcast_to(1, len(y))))
            chosen = self._envelope.indices(part.start, part.stop, pixels)
        return Points(x[chosen], y[chosen])

    def bold(self, left: float, right: float) -> Points:
        """Return the means or, since one point makes no line, that point."""
        return self.every_step(left, right) if len(self._x.values) == 1 else super().bold(left, right)

    def index_near(self, x: float, reach: float) -> int | None:
        """Return the index of a step that has a value of this metric, if only a measured one."""
        places, indices = self._x.values, self._indices.values
        if not len(places) and self.positions.is_known:
            measured = [taken.step for taken in self.timeline.measurements if self.metric in taken.values]
            indices = np.array([step - 1 for step in measured if 0 < step <= self._steps_seen], np.int64)
            places = self.positions.at(indices)
        if not len(places) or not places.min() - 8 * reach <= x <= places.max() + 8 * reach:
            return None
        near = np.flatnonzero(np.abs(places - x) <= reach)
        if len(near) > 1 and len(self._y.values):
            return int(indices[near[outstanding(self._y.values[near])]])
        return int(indices[np.abs(places - x).argmin()])

    def mean_at(self, index: int) -> float | None:
        if not 0 < len(self._means) < len(self._x.values):
            return None
        point = int((self._indices.values == index).argmax())
        return float(self._means[self._mean_starts.searchsorted(point, "right") - 1])

    def first_values(self, count: int) -> Values:
        return self._y.values[:count]

    def _draws(self, taken: Measurement) -> bool:
        return super()._draws(taken) and (self._rows is None or taken.step - 1 in self._rows)

    def _forget(self) -> None:
        self._steps_seen = self._measurements_seen = 0
        self._is_sorted = True
        for column in (self._indices, self._x, self._y, *self._measured):
            column.put(0, column.values[:0])
        self._redraw_all()

    def _redraw_all(self) -> None:
        self._envelope = Envelope()
        self._smoother = Smoother(self._smoothing) if self._smoothing else None
        self.changed_from = min(self.positions.span()[0], 0)

    def _update_points(self) -> Values:
        """Take the new points, and return their values."""
        series, known = self.timeline.steps.metrics[self.metric], len(self._x.values)
        start, stop = (self._rows.start, self._rows.stop) if self._rows else (self._steps_seen, None)
        new = start + np.flatnonzero(series.weights[start:stop])
        if not len(new):
            return np.zeros(0)
        self.changed_from = min(self.changed_from, float(self._x.values[-1]) if known else 0.0)
        self._indices.put(known, new)
        self._x.put(known, self.positions.at(new))
        self._y.put(known, series.values[new])
        if self._sort(self._x, self._y, self._indices, known=known):
            self._is_sorted = False
        if not is_setting(self.metric):
            self._update_means()
        return series.values[new]

    def _sort(self, x: Column, *others: Column, known: int = 0) -> bool:
        """Put columns in the order of `x`, whose `known` first values are in order. Say whether any had to move."""
        if (np.diff(x.values[max(known - 1, 0) :]) >= 0).all():
            return False
        order = x.values.argsort(kind="stable")
        for column in (x, *others):
            column.put(0, column.values[order])
        self._redraw_all()
        return True

    def _update_means(self) -> None:
        """Average by display period or, for a log, which has none that suits all its tags, by neighbouring points."""
        x, y = self._x.values, self._y.values
        if self._is_sorted and self.timeline.run.metadata.kind != "imported":
            rows = self.positions.rows()
            series = rows.series(self.metric)
            filled = np.flatnonzero(series.weights)
            starts = self._indices.values.searchsorted(np.append(0, rows.ends)[filled])
            means, unchanged = series.values[filled], len(self._means) - 2 if rows is self._averaged_by else -1
            self._averaged_by = rows
        else:
            starts = np.arange(0, len(x), math.ceil(len(x) / _MOST_MEANS))
            means, unchanged = Series(y, np.broadcast_to(1, len(y))).means(starts).values, -1
        middles = (x[starts] + x[np.append(starts[1:], len(x)) - 1]) / 2
        if unchanged < 0 or self.has_few_means:
            self._redraw_all()
        else:
            self.changed_from = min(self.changed_from, float(middles[min(unchanged, len(middles) - 1)]))
        self._mean_starts, self._means = starts, means
        self._bold = Points(middles, self._smoother.update(means, len(means) - 1) if self._smoother else means)
        self.has_few_means = len(means) <= FEW_ROWS

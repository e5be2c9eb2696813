"""Where a run's steps lie on the x axis. No Qt."""

import math
from typing import Literal

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.experiment.metrics import Column
from trainreel.engine.monitoring.counters import FURTHEST, filled, spread_epochs
from trainreel.engine.monitoring.timeline import DisplayRows, Timeline

XAxis = Literal["Steps", "Epochs", "Time"]
_FEWEST_MEANS = 20


class Positions:
    """The x of each of a run's steps, for all its plots. An index counts steps from 0, and a step from 1."""

    may_shift = False
    """Whether the x of earlier steps may change as the run grows."""

    def __init__(self, timeline: Timeline, axis: XAxis, shared: int = 0) -> None:
        self.timeline = timeline
        self.shared = shared
        """The first steps, which are left to the parent to draw."""
        self.axis = axis
        self._middles = Column()
        self._rows_settled = self._steps_seen = 0
        self._rows: DisplayRows | None = None
        self._stride: int | None = None

    @property
    def is_known(self) -> bool:
        """Whether the run has recorded what the axis counts."""
        return True

    def span(self) -> tuple[float, float]:
        """Return the lowest and the highest x."""
        return 0.0, self.of(len(self.timeline.steps))

    def of(self, step: int) -> float:
        """Return a step's x, or the last step's if it has not come yet. Step 0 is at 0."""
        step = min(step, len(self.timeline.steps.epoch))
        return float(step if self._is_counted or not step else self._recorded()[step - 1])

    def at(self, indices: Values | slice) -> Values:
        """Return the x of several steps. A slice must give its start and its stop."""
        if not self._is_counted:
            return self._recorded()[indices]
        return np.arange(indices.start + 1.0, indices.stop + 1.0) if isinstance(indices, slice) else indices + 1.0

    def within(self, left: float, right: float) -> tuple[int, int]:
        """Return the start and the stop of the indices from `left` to `right`, both included."""
        if not self._is_counted:
            x = self._recorded()
            return int(x.searchsorted(left)), int(x.searchsorted(right, "right"))
        count = len(self.timeline.steps.epoch)
        return math.ceil(min(max(left, 1), count + 1)) - 1, math.floor(min(max(right, 0), count))

    def is_shared(self, x: float) -> bool:
        return self.shared > 0 and x < self.of(self.shared)

    def rows(self) -> DisplayRows:
        """Return the stretches of steps that the bold curves average. A new object means that all of them have changed.

        They are the display periods. Where those are too few to make a curve, they are shorter stretches, whose
        length doubles as the run grows.
        """
        timeline = self.timeline
        is_short = len(timeline.rows.ends) < _FEWEST_MEANS
        stride = 2 ** int(math.log2(max(len(timeline.steps) / _FEWEST_MEANS, 1))) if is_short else None
        if self._rows is None or stride != self._stride or not (is_short or self._rows is timeline.rows):
            self._rows = DisplayRows(stride) if stride else timeline.rows
            self._stride = stride
            self._rows_settled = self._steps_seen = 0
        self._rows.update(timeline.steps)
        return self._rows

    def row_middles(self) -> Values:
        """Return the x amid the steps of each of the `rows`."""
        rows, count = self.rows(), len(self.timeline.steps.epoch)
        if count != self._steps_seen:
            settled = self._rows_settled
            bounds = rows.ends[settled - 1 :] if settled else np.append(0, rows.ends)
            self._middles.put(settled, (self.at(bounds[:-1]) + self.at(bounds[1:] - 1)) / 2)
            self._rows_settled = rows.complete
            self._steps_seen = count
        return self._middles.values

    @property
    def _is_counted(self) -> bool:
        return self.axis == "Steps"

    def _recorded(self) -> Values:
        return self.timeline.steps.epoch if self.axis == "Epochs" else self.timeline.steps.seconds


class OwnPositions(Positions):
    """The positions of a watched or imported run. Its x may be its own step numbers, be missing, or go back."""

    def __init__(self, timeline: Timeline, axis: XAxis, shared: int = 0) -> None:
        super().__init__(timeline, axis, shared)
        self._is_log = timeline.run.metadata.kind == "imported"
        self.may_shift = axis == "Epochs" or self._is_log
        self._x: Values = np.zeros(0)
        self._span = 0.0, 0.0
        self._is_known = True

    @property
    def is_known(self) -> bool:
        self._recorded()
        return self._is_known

    def span(self) -> tuple[float, float]:
        if self._is_counted:
            return super().span()
        self._recorded()
        return self._span

    @property
    def _is_counted(self) -> bool:
        return self.axis == "Steps" and "step" not in self.timeline.steps.metrics

    def _recorded(self) -> Values:
        steps = self.timeline.steps
        if len(self._x) != len(steps) and not self._is_counted:
            own = steps.metrics.get("step")
            x = own.values if own is not None and self.axis == "Steps" else super()._recorded()
            self._is_known = bool((np.abs(x) < FURTHEST).any())
            x = filled(x)
            if self.axis == "Epochs" and self._is_known and not self._is_log:  # a log's timeline has spread them
                x = spread_epochs(x, np.arange(len(x)) + 1.0 if own is None else filled(own.values))
            self._x, self._span = x, (float(x.min()), float(x.max()))
        return self._x

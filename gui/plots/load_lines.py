"""The numbers behind a plot of the machine's load. No Qt."""

import math

import numpy as np

from trainreel.gui.plots.lines import Lines, Points, around


class LoadLines(Lines):
    """One run's readings of one kind. They are drawn as its steps would be, and have no validation and no best.

    A run has only a few thousand, so their arrays are copied as they grow.
    """

    _readings = Points(np.zeros(0), np.zeros(0))

    def update(self) -> None:
        load, known = self.timeline.load, len(self._readings.x)
        self.has_few_means = False
        self.changed_from = self.positions.of(len(self.timeline.steps))
        self.gained = math.inf, -math.inf
        new = [taken for taken in load[self._measurements_seen :] if self.metric in taken.values]
        self._measurements_seen = len(load)
        if new:
            x = np.append(self._readings.x, [self.positions.of(taken.step) for taken in new])
            y = np.append(self._readings.y, [taken.values[self.metric] for taken in new])
            self._readings = Points(x, y)
            self._bold = Points(x, self._smoother.update(y, len(y)) if self._smoother else y)
            self.changed_from = float(x[known - 1]) if known else 0.0
            self.gained = y[known:].min(), y[known:].max()

    def every_step(self, left: float, right: float, pixels: float = 0) -> Points:
        x, y = self._readings
        part = around(x, left, right)
        return Points(x[part], y[part])

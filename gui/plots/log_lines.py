"""The curves of an imported log, which are drawn pass by pass where its steps go back. No Qt."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from trainreel.engine.monitoring.counters import going_back
from trainreel.gui.plots.lines import Lines, Points
from trainreel.gui.plots.own_lines import OwnLines
from trainreel.gui.plots.positions import Positions

_MOST_PASSES = 100
"""With more, the points are joined in the order of their x, since each pass costs time in every repaint."""


class LogLines(OwnLines):
    """One log's curves of one metric. It has the points of all passes, but no means if there are several."""

    def __init__(self, positions: Positions, metric: str, smoothing: float) -> None:
        self._restarts: list[int] = []
        self._passes: list[OwnLines] = []
        super().__init__(positions, metric, smoothing)

    @property
    def passes(self) -> Sequence[Lines]:
        return self._passes or [self]

    def update(self) -> None:
        count = len(self.timeline.steps)
        if count > self._steps_seen:
            self._restarts = self._find_restarts()
            bounds = [0, *self._restarts, count] if 0 < len(self._restarts) < _MOST_PASSES else []
            self._passes = [
                OwnLines(self.positions, self.metric, self._smoothing, range(*rows)) for rows in pairwise(bounds)
            ]
        super().update()

    def mean_at(self, index: int) -> float | None:
        if self._passes:
            return self._passes[bisect_right(self._restarts, index)].mean_at(index)
        return super().mean_at(index)

    def _update_means(self) -> None:
        if not self._restarts:
            super()._update_means()

    def _forget(self) -> None:
        super()._forget()
        self._means = np.zeros(0)
        self._bold = Points(np.zeros(0), np.zeros(0))
        self.has_few_means = True

    def _find_restarts(self) -> list[int]:
        """Return the rows at which either curve goes back. One restart that both show is counted once."""
        metrics = self.timeline.steps.metrics
        if "step" not in metrics:
            return []
        steps, series = metrics["step"].values, metrics.get(self.metric)
        restarts = going_back(steps, np.flatnonzero(series.weights if series else []))
        rows = np.array([taken.step - 1 for taken in self.timeline.measurements if self.metric in taken.values], int)
        is_same_pass = np.diff(restarts.searchsorted(rows, "right")) == 0
        return sorted([*restarts.tolist(), *rows[1:][is_same_pass & (np.diff(steps[rows]) < 0)].tolist()])

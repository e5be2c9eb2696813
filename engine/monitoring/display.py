"""The display period: stored steps averaged into log rows and points of the bold curve."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.experiment.metrics import Column, MetricBlock, Series, SeriesColumn
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.settings.triggers import Trigger, trigger

SETTING = "training.display_period"
_ROUNDING = 1e-9


class DisplayRows:
    """A run's steps averaged by display period, kept up to date as it grows. The last row may be partial.

    An edit of the period takes hold from its step, so earlier rows never change.
    """

    def __init__(self, period: Any, edits: Iterable[Edit] = ()) -> None:
        self._periods = [(0, trigger(period))]
        self._ends = Column(np.int64, 0)
        self._metrics: Mapping[str, Series] = {}
        self._means: dict[str, SeriesColumn] = defaultdict(SeriesColumn)
        self._averaged: dict[str, tuple[int, int]] = {}
        """The complete rows, and the steps, that there were when each metric was last asked for."""
        self._seen = 0
        self.complete = 0
        """The number of rows that will not change again."""
        for edit in edits:
            self.note(edit)

    @property
    def ends(self) -> Values:
        """The last step of each row."""
        return self._ends.values

    def series(self, name: str) -> Series:
        """Return a metric's mean in each row. The means are brought up to date only when they are asked for."""
        column = self._means[name]
        settled, seen = self._averaged.get(name, (0, 0))
        if seen != self._seen:
            begun = int(self.ends[settled - 1]) if settled else 0
            starts = np.concatenate([[begun], self.ends[settled:-1]]) - begun
            column.put(settled, self._metrics[name][begun:].means(starts))
            self._averaged[name] = self.complete, self._seen
        return column.series

    def note(self, edit: Edit) -> None:
        if edit.setting == SETTING:
            self._periods.append((edit.step, trigger(edit.value)))
            self._periods.sort(key=lambda period: period[0])

    def update(self, steps: MetricBlock) -> None:
        """Catch up with `steps`, the whole run so far. Only the partial row and what is new are computed."""
        total = len(steps)
        if total == self._seen:
            return
        stops = [start for start, _ in self._periods[1:]] + [total]
        closed = np.concatenate(
            [
                _firings(period, steps, max(start, self._seen), min(stop, total))
                for (start, period), stop in zip(self._periods, stops, strict=True)
            ]
        )
        self._ends.put(self.complete, closed if len(closed) and closed[-1] == total else np.append(closed, total))
        self.complete += len(closed)
        self._metrics = steps.metrics
        self._seen = total


def _firings(period: Trigger, steps: MetricBlock, start: int, stop: int) -> Values:
    """Return the steps after `start`, up to `stop`, at which the period ends."""
    if stop <= start:
        return np.zeros(0, np.int64)
    if period.unit == "step" and period.every is not None:
        every, first = int(period.every), int(period.first)
        return np.arange(first + max((start - first) // every + 1, 0) * every, stop + 1, every)
    amounts: Values = np.arange(start, stop + 1)
    if period.unit != "step":
        column = steps.epoch if period.unit == "epoch" else steps.seconds
        amounts = np.concatenate([column[start - 1 : start] if start else [0], column[start:stop]]) + _ROUNDING
    if period.every is None:
        passed = np.searchsorted(np.array(period.points, np.float64), amounts, side="right")
    else:
        passed = np.maximum((amounts - float(period.first)) // float(period.every) + 1, 0)
    return start + 1 + np.flatnonzero(np.diff(passed))

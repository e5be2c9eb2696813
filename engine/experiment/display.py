"""The display period: stored steps averaged into log rows and points of the bold curve."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from trainreel.engine.data.source import Values
from trainreel.engine.experiment.steps import Column, Series, SeriesColumn, Steps
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.settings.triggers import Trigger, trigger

SETTING = "training.display_period"
_ROUNDING = 1e-9


class DisplayRows:
    """Follows a growing history. The last row is partial until its period ends.

    An edit of the period takes hold from its step, so earlier rows never change.
    """

    def __init__(self, period: Any, edits: Iterable[Edit] = ()) -> None:
        self._periods = [(0, trigger(period))]
        self._ends = Column(np.int64, 0)
        self._means: dict[str, SeriesColumn] = {}
        self._seen = 0
        self.complete = 0
        """The rows that will not change again."""
        for edit in edits:
            self.note(edit)

    @property
    def ends(self) -> Values:
        """The last step of each row."""
        return self._ends.values

    def series(self, name: str) -> Series:
        return self._means[name].series

    def note(self, edit: Edit) -> None:
        if edit.setting == SETTING:
            self._periods.append((edit.step, trigger(edit.value)))
            self._periods.sort(key=lambda period: period[0])

    def update(self, steps: Steps) -> None:
        """`steps` is the whole run so far. Only the open row and what is new are computed."""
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
        ends = np.union1d(closed, [total])
        begun = int(self.ends[self.complete - 1]) if self.complete else 0
        starts = np.concatenate([[begun], ends[:-1]]) - begun
        for name, series in steps.metrics.items():
            self._means.setdefault(name, SeriesColumn()).put(self.complete, series[begun:].means(starts))
        self._ends.put(self.complete, ends)
        self.complete += len(closed)
        self._seen = total


def _firings(period: Trigger, steps: Steps, start: int, stop: int) -> Values:
    """The steps after `start`, up to `stop`, at which the period ends."""
    if stop <= start:
        return np.zeros(0, np.int64)
    amounts: Values = np.arange(start, stop + 1)
    if period.unit != "step":
        column = steps.epoch if period.unit == "epoch" else steps.seconds
        amounts = np.concatenate([column[start - 1 : start] if start else [0], column[start:stop]]) + _ROUNDING
    if period.every is None:
        passed = np.searchsorted(np.array(period.points, np.float64), amounts, side="right")
    else:
        passed = np.maximum((amounts - float(period.first)) // float(period.every) + 1, 0)
    return start + 1 + np.flatnonzero(np.diff(passed))

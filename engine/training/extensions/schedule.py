"""Counts one schedule's firings."""

from typing import Any

from trainreel.engine.settings.schedules import Plateau
from trainreel.engine.training.extension import Extension, Moment
from trainreel.engine.training.extensions.validation import Validation
from trainreel.engine.training.live_settings import LiveSettings


class ScheduleCounter(Extension):
    stage = "change"

    def __init__(self, steering: LiveSettings, setting: str, index: int, validation: Validation) -> None:
        self._schedule = steering.now.courses[setting].schedules[index]
        self.period = self._schedule.every
        self._steering = steering
        self._index = index
        self._validation = validation
        self._fired_at = 0

    def run(self, moment: Moment) -> None:
        setting, latest = self._schedule.setting, self._validation.latest
        firings = self._steering.now.courses[setting].firings[self._index]
        if not isinstance(self._schedule, Plateau):
            firings += 1
        elif (self._validation.best.step or 0) > self._fired_at:
            firings -= firings % (self._schedule.patience + 1)  # the wait for the next cut starts again
        elif latest is not None and latest.step > self._fired_at:
            firings += 1
        self._steering.count_firing(setting, self._index, firings)
        self._fired_at = moment.step

    def state(self) -> Any:
        return self._fired_at

    def restore(self, state: Any) -> None:
        self._fired_at = state

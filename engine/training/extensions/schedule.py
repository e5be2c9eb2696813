"""Counts one schedule's firings."""

from typing import Any

from trainreel.engine.settings.schedules import Plateau
from trainreel.engine.training.extension import Moment
from trainreel.engine.training.extensions.base import TrainerExtension
from trainreel.engine.training.extensions.validation import Validation
from trainreel.engine.training.listener import TrainerListener
from trainreel.engine.training.live_settings import LiveSettings


class ScheduleCounter(TrainerExtension):
    """Moves one schedule on each time that its period ends. A plateau moves on only while nothing improves."""

    stage = "change"

    def __init__(self, settings: LiveSettings, setting: str, index: int, validation: Validation) -> None:
        self._schedule = settings.now.schedules[setting].schedules[index]
        self.period = self._schedule.every
        self.name = f"schedule/{setting}/{index}"
        self._settings = settings
        self._index = index
        self._validation = validation
        self._fired_at = 0

    def run(self, moment: Moment, listener: TrainerListener) -> None:
        setting, latest = self._schedule.setting, self._validation.latest
        firings = self._settings.now.schedules[setting].firings[self._index]
        if not isinstance(self._schedule, Plateau):
            firings += 1
        elif (self._validation.best.step or 0) > self._fired_at:
            firings -= firings % (self._schedule.patience + 1)  # the wait for the next cut starts again
        elif latest is not None and latest.step > self._fired_at and self._validation.best.misses:
            firings += 1
        self._settings.count_firing(setting, self._index, firings)
        self._fired_at = moment.step

    def state_dict(self) -> Any:
        return self._fired_at

    def load_state_dict(self, state: Any) -> None:
        self._fired_at = state


def schedule_counters(settings: LiveSettings, validation: Validation) -> list[ScheduleCounter]:
    return [
        ScheduleCounter(settings, setting, index, validation)
        for setting, state in settings.now.schedules.items()
        for index in range(len(state.schedules))
    ]

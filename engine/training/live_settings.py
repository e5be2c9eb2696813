"""A run's settings as they change: edits, logged by step, and the courses of scheduled values."""

from bisect import insort
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from trainreel.engine.data.loaders.sampler import BatchSampler
from trainreel.engine.errors import InputError
from trainreel.engine.settings.catalog import SETTINGS
from trainreel.engine.settings.optimizer import OptimizerSettings
from trainreel.engine.settings.recipe import BRANCH_KEYS, Edit, Recipe
from trainreel.engine.settings.scheduling import ScheduleState, courses, steps_left
from trainreel.engine.settings.triggers import Progress

_LIVE = [key for key, setting in SETTINGS.items() if setting.live or key in BRANCH_KEYS]


@dataclass(frozen=True)
class Settings:
    recipe: Recipe
    """With the values as last typed."""
    courses: dict[str, ScheduleState]

    def value(self, key: str) -> Any:
        return self.courses[key].value if key in self.courses else self.recipe[key]

    def optimizer(self, step: int) -> OptimizerSettings:
        scheduled = {key.partition(".")[2]: course.checked_value(step) for key, course in self.courses.items()}
        return self.recipe.optimizer.model_copy(update=scheduled)

    def edited(self, edit: Edit) -> Self:
        """A schedule goes on from the edited value, or from a new optimizer's default."""
        recipe = self.recipe.edited([edit])
        is_reset = recipe.optimizer.kind != self.recipe.optimizer.kind
        keys = [key for key in self.courses if key == edit.setting or (is_reset and isinstance(recipe[key], float))]
        edited = {key: self.courses[key].edited(recipe[key]) for key in keys}
        return replace(self, recipe=recipe, courses=self.courses | edited)


class LiveSettings:
    def __init__(self, recipe: Recipe, order: Callable[[Recipe], BatchSampler], *, validates: bool) -> None:
        self.now = Settings(recipe, courses(recipe))
        self._order = order
        self._validates = validates
        self._waiting = list(recipe.edits)
        self._unedited: tuple[int, Settings] | None = None

    @property
    def next_edit_step(self) -> int | None:
        return self._waiting[0].step if self._waiting else None

    def check_ahead(self, progress: Progress, extra: Edit | None = None) -> None:
        """Plays the waiting edits and the schedules forward, and refuses what would go wrong."""
        settings = self.now
        edits = sorted([*self._waiting, *filter(None, [extra])], key=lambda edit: edit.step)
        for edit in [*edits, None]:
            rate = self._order(settings.recipe).epochs_per_step
            left = steps_left(settings.recipe, progress, rate)
            steps = left if edit is None else min(left, edit.step - progress.step)
            for course in settings.courses.values() if steps else ():
                course.check(progress, steps, rate)
            ahead = {key: course.ahead(progress, steps, rate) for key, course in settings.courses.items()}
            settings = replace(settings, courses=ahead)
            progress = Progress(progress.step + steps, progress.epoch + steps * rate)
            if settings.recipe.stop.patience != "off" and not self._validates:
                raise InputError("stop.patience needs validation rows. Raise data.validation_fraction, or turn it off.")
            if edit is None or edit.step > progress.step:
                return
            settings = settings.edited(edit)

    def is_waiting(self, edit: Edit) -> bool:
        return edit in self._waiting

    def request(self, setting: str, value: Any, progress: Progress) -> Edit:
        """Queues an edit at this step, for the caller to log, or raises `InputError`."""
        edit = Edit.read(progress.step, setting, value)
        self.check_ahead(progress, edit)
        insort(self._waiting, edit, key=lambda waiting: waiting.step)
        return edit

    def apply_due(self, step: int) -> Iterator[Edit]:
        while self._waiting and self._waiting[0].step <= step:
            if self._unedited is None or self._unedited[0] != step:
                self._unedited = (step, self.now)
            edit = self._waiting.pop(0)
            self.now = self.now.edited(edit)
            yield edit

    def count_firing(self, setting: str, index: int, firings: int) -> None:
        course = self.now.courses[setting]
        counts = (*course.firings[:index], firings, *course.firings[index + 1 :])
        self.now = replace(self.now, courses=self.now.courses | {setting: replace(course, firings=counts)})

    def state(self, step: int) -> dict[str, Any]:
        """As the step left it, before any edit at that step: those are in the log, and will be replayed."""
        settings = self._unedited[1] if self._unedited and self._unedited[0] == step else self.now
        return {
            "live": {key: settings.recipe[key] for key in _LIVE},
            "courses": {
                key: {"initial": course.initial, "base": course.base, "firings": course.firings}
                for key, course in settings.courses.items()
            },
        }

    def restore(self, state: dict[str, Any], step: int, log: Iterable[Edit]) -> None:
        restored = {key: replace(course, **state["courses"][key]) for key, course in self.now.courses.items()}
        self.now = Settings(self.now.recipe.changed(state["live"]), restored)
        self._waiting, self._unedited = [edit for edit in log if edit.step >= step], None

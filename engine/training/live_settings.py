"""A run's settings as they change: edits, logged by step, and the state of each schedule."""

from bisect import insort
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypedDict

from trainreel.engine.data.loaders.sampler import BatchSampler
from trainreel.engine.errors import InputError
from trainreel.engine.settings.fixes import FIX_KEYS
from trainreel.engine.settings.knobs import is_knob, knob_key, recorded_name
from trainreel.engine.settings.optimizer import OptimizerSettings
from trainreel.engine.settings.recipe import BRANCH_KEYS, Edit, Recipe
from trainreel.engine.settings.scheduling import ScheduleState, schedule_states, steps_left
from trainreel.engine.settings.sections import SampleSettings
from trainreel.engine.settings.triggers import RunProgress


class SettingsState(TypedDict):
    """A snapshot's settings, by their keys."""

    live: dict[str, Any]
    schedules: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class SettingsInForce:
    """The settings at one moment of a run."""

    recipe: Recipe
    """The recipe, with each value as it was last typed and no schedule applied."""
    schedules: dict[str, ScheduleState]

    def value(self, key: str) -> Any:
        return self.schedules[key].value if key in self.schedules else self.recipe[key]

    def optimizer(self, step: int) -> OptimizerSettings:
        scheduled = {
            key.partition(".")[2]: schedule.checked_value(step)
            for key, schedule in self.schedules.items()
            if not is_knob(key)
        }
        return self.recipe.optimizer.model_copy(update=scheduled)

    def plotted(self) -> dict[str, float]:
        """Return the learning rate and whatever has a schedule, by the names that they are recorded under."""
        keys = dict.fromkeys(["optimizer.learning_rate", *self.schedules])
        return {recorded_name(key): value for key in keys if (value := self.value(key)) is not None}

    def edited(self, edit: Edit) -> Self:
        """Return the settings after an edit. A schedule goes on from its value, or from a new optimizer's default."""
        recipe = self.recipe.edited([edit])
        is_reset = recipe.optimizer.kind != self.recipe.optimizer.kind
        keys = [key for key in self.schedules if key == edit.setting or (is_reset and isinstance(recipe[key], float))]
        edited = {key: self.schedules[key].edited(recipe[key]) for key in keys}
        return replace(self, recipe=recipe, schedules=self.schedules | edited)


class LiveSettings:
    """Holds the settings in force, and the edits that wait for their step."""

    def __init__(
        self,
        recipe: Recipe,
        sampler_for: Callable[[Recipe], BatchSampler],
        *,
        validates: bool,
        checked: Callable[[Edit], Edit],
        knobs: dict[str, float] | None = None,
    ) -> None:
        """`checked` checks an edit against the data. `knobs` is the user's own dict, kept at the present values."""
        self._checked = checked
        self._first_fixes = recipe.samples
        self._fix_edits: list[Edit] = []
        """The edits of fixes that have been applied so far."""
        self._knobs = {} if knobs is None else knobs
        self.now = SettingsInForce(recipe, schedule_states(recipe))
        self._sampler_for = sampler_for
        self._validates = validates
        self._waiting = list(recipe.edits)
        self._unedited: tuple[int, SettingsInForce] | None = None

    @property
    def now(self) -> SettingsInForce:
        return self._now

    @now.setter
    def now(self, settings: SettingsInForce) -> None:
        self._now = settings
        for name, last in self._knobs.items():
            if (value := settings.value(knob_key(name))) != last:  # so that an int stays one until it is changed
                self._knobs[name] = value

    @property
    def next_edit_step(self) -> int | None:
        return self._waiting[0].step if self._waiting else None

    def check_ahead(self, progress: RunProgress, extra: Edit | None = None) -> None:
        """Play the waiting edits and the schedules forward, and refuse what would go wrong."""
        settings = self.now
        edits = sorted([*self._waiting, *filter(None, [extra])], key=lambda edit: edit.step)
        for edit in [*edits, None]:
            rate = self._sampler_for(settings.recipe).epochs_per_step
            left = steps_left(settings.recipe, progress, rate)
            steps = left if edit is None else min(left, edit.step - progress.step)
            for schedule in settings.schedules.values() if steps else ():
                schedule.check(progress, steps, rate)
            ahead = {key: schedule.ahead(progress, steps, rate) for key, schedule in settings.schedules.items()}
            settings = replace(settings, schedules=ahead)
            progress = RunProgress(progress.step + steps, progress.epoch + steps * rate)
            if settings.recipe.stop.patience != "off" and not self._validates:
                raise InputError("stop.patience needs validation rows. Raise data.validation_fraction, or turn it off.")
            if edit is None or edit.step > progress.step:
                return
            settings = settings.edited(edit)

    def is_waiting(self, edit: Edit) -> bool:
        return self._checked(edit) in self._waiting

    def request(self, setting: str, value: Any, progress: RunProgress) -> Edit:
        """Queue an edit at this step and return it, for the caller to log, or raise `InputError`."""
        edit = self._checked(Edit.read(progress.step, setting, value))
        self.check_ahead(progress, edit)
        insort(self._waiting, edit, key=lambda waiting: waiting.step)
        return edit

    def apply_due(self, step: int) -> Iterator[Edit]:
        while self._waiting and self._waiting[0].step <= step:
            if self._unedited is None or self._unedited[0] != step:
                self._unedited = (step, self.now)
            edit = self._waiting.pop(0)
            self.now = self.now.edited(edit)
            if edit.setting in FIX_KEYS:
                self._fix_edits.append(edit)
            yield edit

    def fixes_before(self, step: int) -> SampleSettings:
        """Return the fixes with which an earlier step was taken."""
        first = Recipe(samples=self._first_fixes)
        return first.edited(edit for edit in self._fix_edits if edit.step < step).samples

    def count_firing(self, setting: str, index: int, firings: int) -> None:
        schedule = self.now.schedules[setting]
        counts = (*schedule.firings[:index], firings, *schedule.firings[index + 1 :])
        self.now = replace(self.now, schedules=self.now.schedules | {setting: replace(schedule, firings=counts)})

    def state_dict(self, step: int) -> SettingsState:
        """Return the state as the step left it, before any edit at that step: those are replayed from the log.

        The fixes are left out, since they may be large, and the log has them.
        """
        settings = self._unedited[1] if self._unedited and self._unedited[0] == step else self.now
        live = [key for key, setting in settings.recipe.settings.items() if setting.live or key in BRANCH_KEYS]
        return {
            "live": {key: settings.recipe[key] for key in live if key not in FIX_KEYS},
            "schedules": {
                key: {"initial": schedule.initial, "base": schedule.base, "firings": schedule.firings}
                for key, schedule in settings.schedules.items()
            },
        }

    def load_state_dict(self, state: SettingsState, step: int, log: Sequence[Edit]) -> None:
        restored = {key: replace(schedule, **state["schedules"][key]) for key, schedule in self.now.schedules.items()}
        self._fix_edits = [edit for edit in log if edit.setting in FIX_KEYS and edit.step < step]
        recipe = self.now.recipe.changed(state["live"]).having({"samples": self.fixes_before(step)})
        self.now = SettingsInForce(recipe, restored)
        self._waiting = [edit for edit in log if edit.step >= step]
        self._unedited = None

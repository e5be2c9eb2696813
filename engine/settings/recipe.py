"""A recipe: all the settings of a run, and the edits scripted for it."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Annotated, Any, Self

from pydantic import Field

from trainreel.engine.errors import InputError, listing
from trainreel.engine.settings.catalog import SECTIONS, SETTINGS, find_setting, live_setting, read_schedules
from trainreel.engine.settings.data import DataSettings
from trainreel.engine.settings.declare import Section, Whole
from trainreel.engine.settings.optimizer import OPTIMIZERS, OptimizerKind, OptimizerSettings
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.schedules import AnySchedule
from trainreel.engine.settings.sections import ModelSettings, StopSettings, TrainingSettings
from trainreel.engine.settings.tasks import TASKS
from trainreel.engine.settings.values import Setting, spell

DEFAULT_EPOCHS = 20.0
BRANCH_KEYS = ("optimizer.kind", "training.batch_size")
"""They are not live, but a branch may change them, and so may the recipe that it is saved as."""


class Edit(Section):
    """A change to a live setting, applied once `step` steps are done."""

    step: Whole
    setting: str
    value: Any

    @classmethod
    def read(cls, step: Any, setting: Any, value: Any, *, branching: bool = False) -> Self:
        key = str(setting)
        is_branch_key = branching and key != "schedules" and find_setting(key).key in BRANCH_KEYS
        found = find_setting(key) if is_branch_key else live_setting(key)
        if value is None:
            raise InputError(f"{found.key} needs a value: {found.allowed}.")
        if (value := found.read(value)) == "auto":
            raise InputError(f"{found.key} can be auto only from the start. Give a number.")
        return cls(step=_EDIT_STEP.read(step), setting=found.key, value=value)

    @property
    def steers(self) -> bool:
        """Whether it can reach the weights, rather than only how the run is shown, saved or ended."""
        return not self.setting.startswith("stop.") and self.setting not in _COSMETIC


_COSMETIC = ("training.display_period", "training.snapshot_period", "training.max_steps_per_second")
_EDIT_STEP = Setting("An edit's step", Edit.model_fields["step"])


class Recipe(Section):
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    optimizer: OptimizerSettings = OptimizerSettings()
    training: TrainingSettings = TrainingSettings()
    stop: StopSettings = StopSettings()
    schedules: tuple[Annotated[AnySchedule, Field(discriminator="kind")], ...] = ()
    edits: tuple[Edit, ...] = ()
    plan: Plan | None = None
    """Of the run that it was saved from. It decides whatever is left at `auto`."""

    def __getitem__(self, key: str) -> Any:
        section, _, name = key.partition(".")
        return getattr(getattr(self, section), name) if name else getattr(self, section)

    @property
    def method(self) -> OptimizerKind:
        return OPTIMIZERS[self.optimizer.kind or "adadelta"]

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with these dotted keys set, each read by its declaration. None restores a default."""
        updates: dict[str, dict[str, Any]] = {section: {} for section in SECTIONS}
        whole: dict[str, Any] = {}
        for key, given in changes.items():
            if key.strip().lower() == "schedules":
                whole["schedules"] = read_schedules(() if given is None else given)
                continue
            setting = find_setting(key)
            section, _, name = setting.key.partition(".")
            updates[section][name] = setting.field.default if given is None else setting.read(given)
        for section, values in updates.items():
            whole[section] = self[section].model_copy(update=values)
        if self.optimizer.kind not in (None, whole["optimizer"].kind):
            whole["optimizer"] = OptimizerSettings(**updates["optimizer"])
        if self.model.source is None and whole["model"].source is not None:  # the preset's sizes go with the preset
            whole["model"] = ModelSettings(weights=self.model.weights, args=self.model.args).model_copy(
                update=updates["model"]
            )
        recipe = self.model_copy(update=whole)
        recipe._refuse_unused(f"optimizer.{name}" for name, value in recipe.optimizer if value is not None)
        return recipe

    def edited(self, edits: Iterable[Edit]) -> Self:
        """A completed recipe as it stands once these edits have applied, in order."""
        recipe = self
        for edit in edits:
            recipe = recipe.changed({edit.setting: edit.value})
            recipe = recipe.completed(None) if edit.setting == "optimizer.kind" else recipe
        return recipe

    def scripted(self, edits: Iterable[Edit]) -> Self:
        """A copy with these edits after its own, in the order in which they will apply."""
        return self.model_copy(update={"edits": tuple(sorted([*self.edits, *edits], key=lambda edit: edit.step))})

    def completed(self, task: str | None) -> Self:
        """A copy with the defaults that depend on other settings written in, as a run records them."""
        usual = TASKS[task].default_optimizer if task else "adadelta"
        kind = self.optimizer.kind or ("adam" if self.model.is_pretrained else usual)
        changes: dict[str, Any] = {f"optimizer.{name}": value for name, value in OPTIMIZERS[kind].defaults.items()}
        limits = ["stop.max_epochs", "stop.max_steps", "stop.max_seconds"]
        changes |= dict.fromkeys(limits, "off")
        if all(self[key] is None for key in limits):
            changes["stop.max_epochs"] = DEFAULT_EPOCHS
        missing = {key: value for key, value in changes.items() if self[key] is None}
        return self.changed({"optimizer.kind": kind, **missing})

    def check(self) -> None:
        """Refuses schedules and edits that do not go with the rest of a completed recipe."""
        for variant in self.variants():
            variant._refuse_unused(item.setting for item in self.schedules)
        for schedule in self.schedules:
            if (value := self[schedule.setting]) in (0, "off"):
                raise InputError(
                    f"A schedule scales {schedule.setting}, which is {spell(value)}. Start it at a value above 0."
                )

    def variants(self) -> list[Self]:
        """The recipe at the start, and after each step at which the optimizer's kind or the batch size is edited."""
        variants, recipe = [self], self
        for _, group in groupby(self.edits, key=lambda edit: edit.step):
            recipe = recipe.edited(edits := list(group))
            if any(edit.setting in BRANCH_KEYS for edit in edits):
                variants.append(recipe)
        return variants

    def why_unused(self, key: str) -> str:
        """Why the optimizer ignores this setting; empty if it does not."""
        section, _, name = key.partition(".")
        if section != "optimizer" or name == "kind" or self.optimizer.kind is None or name in self.method.defaults:
            return ""
        return f"{self.method.title} does not use {SETTINGS[key].label.lower()}"

    def _refuse_unused(self, keys: Iterable[str]) -> None:
        for key in keys:
            if reason := self.why_unused(key):
                name = key.partition(".")[2]
                users = [kind for kind, method in OPTIMIZERS.items() if name in method.defaults]
                raise InputError(f"{reason}. Leave {key} out, or set optimizer.kind to {listing(users, 'or')}.")

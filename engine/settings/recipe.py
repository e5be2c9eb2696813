"""A recipe: all the settings of a run, and the edits scripted for it."""

from collections.abc import Collection, Iterable, Mapping
from itertools import groupby
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from trainreel.engine.errors import InputError, listing, suggestion
from trainreel.engine.settings.catalog import SECTIONS, SETTINGS, find_setting, live_setting, read_schedules
from trainreel.engine.settings.declare import Number, Section, Whole
from trainreel.engine.settings.fixes import FIX_KEYS, Fixes
from trainreel.engine.settings.knobs import is_knob, knob_key, knob_setting
from trainreel.engine.settings.optimizer import KINDS, OPTIMIZERS, OWN, OptimizerKind, OptimizerSettings
from trainreel.engine.settings.plan import NEWEST_CODE_RULES, Plan
from trainreel.engine.settings.schedules import AnySchedule
from trainreel.engine.settings.sections import (
    DataSettings,
    ModelSettings,
    SampleSettings,
    StopSettings,
    TrainingSettings,
)
from trainreel.engine.settings.tasks import TASKS
from trainreel.engine.settings.values import Setting, spell

DEFAULT_EPOCHS = 20.0
LIMIT_KEYS = ("stop.max_epochs", "stop.max_steps", "stop.max_seconds")
BRANCH_KEYS = ("optimizer.kind", "training.batch_size")
"""Settings that are not live, but that a branch may change, as may the edits of a branch's saved recipe."""
LOADER_KEYS = ("training.batch_size", "training.last_batch", "training.workers")
"""Settings that a user's DataLoader gives, unless the recipe has set them."""


class Edit(Section):
    """A change to a live setting, applied once `step` steps are done."""

    step: Whole
    setting: str
    value: Any

    @model_validator(mode="after")
    def _check_fixes(self) -> Self:
        if self.setting in FIX_KEYS:
            SampleSettings.model_validate({self.setting.partition(".")[2]: self.value})
        return self

    @classmethod
    def read(cls, step: Any, setting: Any, value: Any, *, branching: bool = False) -> Self:
        """Return a checked edit from what a user wrote. With `branching`, it may change one of `BRANCH_KEYS` too."""
        key = str(setting)
        is_branch_key = branching and key != "schedules" and find_setting(key).key in BRANCH_KEYS
        found = find_setting(key) if is_branch_key else live_setting(key)
        if value is None:
            raise InputError(f"{found.key} needs a value: {found.allowed}.")
        value = found.read(value)
        if value == "auto":
            raise InputError(f"{found.key} can be auto only from the start. Give a number.")
        return cls(step=_EDIT_STEP.read(step), setting=found.key, value=value)

    @property
    def steers(self) -> bool:
        """Whether the edit can change the weights, rather than only how the run is shown, saved or ended."""
        return not self.setting.startswith("stop.") and self.setting not in _WEIGHTS_UNAFFECTED


_WEIGHTS_UNAFFECTED = ("training.display_period", "training.snapshot_period", "training.max_steps_per_second")
_EDIT_STEP = Setting("An edit's step", Edit.model_fields["step"])


class Recipe(Section):
    """All the settings of a run, with its schedules and scripted edits. It is frozen, and indexed by dotted key."""

    data: DataSettings = DataSettings()
    samples: SampleSettings = SampleSettings()
    model: ModelSettings = ModelSettings()
    optimizer: OptimizerSettings = OptimizerSettings()
    training: TrainingSettings = TrainingSettings()
    stop: StopSettings = StopSettings()
    knobs: dict[str, Number] = Field(default_factory=dict)
    """By name, in lower case. Once a run has started, these are all that the user's code declares."""
    schedules: tuple[Annotated[AnySchedule, Field(discriminator="kind")], ...] = ()
    edits: tuple[Edit, ...] = ()
    plan: Plan | None = None
    """The plan of the run that this recipe was saved from. It decides whatever is left at `auto`."""

    def __getitem__(self, key: str) -> Any:
        section, _, name = key.partition(".")
        if is_knob(key):
            return self.knobs.get(name)
        return getattr(getattr(self, section), name) if name else getattr(self, section)

    @property
    def settings(self) -> dict[str, Setting]:
        """Every setting that this recipe has, by key: those that are declared, and its knobs."""
        return SETTINGS | {key: knob_setting(key) for key in map(knob_key, self.knobs)}

    @property
    def method(self) -> OptimizerKind:
        return KINDS[self.optimizer.kind or "adadelta"]

    @property
    def fixes(self) -> Fixes:
        return Fixes.of(self.samples.exclude, self.samples.relabel)

    @property
    def code_rules(self) -> int:
        """The rules by which the user's code is taken: those of the plan, if there is one."""
        return self.plan.code_rules if self.plan else NEWEST_CODE_RULES

    @property
    def balances_classes(self) -> bool:
        """Whether a rare class is to count as much as a common one, so that the balanced accuracy is measured."""
        return self.training.class_weights == "balanced" or self.stop.monitor == "balanced_accuracy"

    @property
    def is_left_to_tuned(self) -> bool:
        """Whether the tuned preset fills in what is not set. A recipe that was saved from a run is complete."""
        return self.training.preset == "tuned" and self.plan is None

    @property
    def is_written_in_full(self) -> bool:
        """Whether it is classic and has every setting, set or not, as saved runs and older drafts and recipes do."""
        has_all = all(self.is_set(f"stop.{name}") for name, value in self.stop if value is not None)
        return has_all and self.training.preset == "classic"

    @property
    def set_keys(self) -> tuple[str, ...]:
        """The settings that have been set, and `schedules` if those have."""
        return tuple(filter(self.is_set, [*self.settings, "schedules"]))

    def is_set(self, key: str) -> bool:
        """Say whether a setting, or `schedules`, was given a value, even one that equals its default."""
        section, _, name = key.partition(".")
        if not name:
            return section in self.model_fields_set
        return self[key] is not None and (is_knob(key) or name in self[section].model_fields_set)

    def without(self, keys: Collection[str]) -> Self:
        """Return a copy in which these settings, or `schedules`, are not set. All others stay as they are."""
        fields: dict[str, Any] = {"knobs": {n: value for n, value in self.knobs.items() if knob_key(n) not in keys}}
        for section in SECTIONS:
            names = [name for name, _ in self[section] if f"{section}.{name}" in keys]
            fields[section] = self[section].having(dict.fromkeys(names))
        return self.having(fields | ({"schedules": None} if "schedules" in keys else {}))

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with these dotted keys set, each value parsed and checked. None takes a value away again."""
        updates: dict[str, dict[str, Any]] = {section: {} for section in (*SECTIONS, "knobs")}
        fields: dict[str, Any] = {}
        for key, given in changes.items():
            if key.strip().lower() == "schedules":
                fields["schedules"] = None if given is None else read_schedules(given)
                continue
            setting = find_setting(key)
            section, _, name = setting.key.partition(".")
            updates[section][name] = None if given is None else setting.read(given)
        knobs = self.knobs | updates.pop("knobs")
        fields["knobs"] = {name: value for name, value in knobs.items() if value is not None}
        for section, values in updates.items():
            fields[section] = self[section].having(values) if values else self[section]
        if self.optimizer.kind not in (None, fields["optimizer"].kind):  # another optimizer starts from its defaults
            fields["optimizer"] = OptimizerSettings().having(updates["optimizer"])
        if self.model.source is None and fields["model"].source is not None:  # sizes are for built-in networks
            kept = {"weights": self.model.weights, "args": self.model.args}
            fields["model"] = ModelSettings().having(kept | updates["model"])
        recipe = self.having(fields)
        recipe._refuse_unused(f"optimizer.{name}" for name, value in recipe.optimizer if value is not None)
        return recipe

    def edited(self, edits: Iterable[Edit]) -> Self:
        """Return this completed recipe as it stands once these edits have applied, in order."""
        recipe = self
        for edit in edits:
            recipe._refuse_absent(edit.setting)
            if (edit.setting, edit.value) == ("optimizer.kind", OWN) and not recipe.method.is_users:
                raise InputError("optimizer.kind can be own only from the start of a run. Choose another.")
            if edit.setting in FIX_KEYS:  # a long list was read when its edit was made, and is not read again
                samples = recipe.samples.having({edit.setting.partition(".")[2]: edit.value})
                recipe = recipe.having({"samples": samples})
                continue
            recipe = recipe.changed({edit.setting: edit.value})
            if edit.setting == "optimizer.kind":
                recipe = recipe.completed(None)
        return recipe

    def scripted(self, edits: Iterable[Edit]) -> Self:
        """Return a copy with these edits added to those that it scripts, sorted by step."""
        return self.model_copy(update={"edits": tuple(sorted([*self.edits, *edits], key=lambda edit: edit.step))})

    def completed(self, task: str | None) -> Self:
        """Return a copy with the defaults that depend on the task and the optimizer filled in, as a run stores it."""
        usual = TASKS[task].default_optimizer if task else "adadelta"
        kind = self.optimizer.kind or ("adam" if self.model.is_pretrained else usual)
        changes: dict[str, Any] = {f"optimizer.{name}": value for name, value in KINDS[kind].defaults.items()}
        changes |= dict.fromkeys(LIMIT_KEYS, "off")
        if all(self[key] is None for key in LIMIT_KEYS):
            changes["stop.max_epochs"] = DEFAULT_EPOCHS
        missing = {key: value for key, value in changes.items() if self[key] is None}
        return self.changed({"optimizer.kind": kind, **missing})

    def check(self) -> None:
        """Raise `InputError` if a schedule or an edit does not go with the rest of this completed recipe."""
        for variant in self.variants():
            variant._refuse_unused(item.setting for item in self.schedules)
        for schedule in self.schedules:
            key = schedule.setting
            self._refuse_absent(key)
            rises = is_knob(key) and getattr(schedule, "to", 0) > 0
            if self[key] in (0, "off") and not rises:
                raise InputError(f"A schedule scales {key}, which is {spell(self[key])}. Start it at a value above 0.")

    def variants(self) -> list[Self]:
        """Return the recipe as it is at the start, and after each step that edits one of `BRANCH_KEYS`."""
        variants = [self]
        recipe = self
        for _, group in groupby(self.edits, key=lambda edit: edit.step):
            edits = list(group)
            recipe = recipe.edited(edits)
            if any(edit.setting in BRANCH_KEYS for edit in edits):
                variants.append(recipe)
        return variants

    def why_unused(self, key: str) -> str:
        """Return why the optimizer ignores this setting, or "" if it does not."""
        section, _, name = key.partition(".")
        if section != "optimizer" or name == "kind" or self.optimizer.kind is None or name in self.method.defaults:
            return ""
        # A run fills in all that the user's optimizer has, and the clip norm, which any has.
        if self.method.is_users and (self[key] is not None or self.optimizer.clip_norm is None):
            return ""
        return f"{self.method.title} does not use {SETTINGS[key].label.lower()}"

    def leaves_open(self, key: str) -> bool:
        """Say whether this is a setting that a user's code can give, and that the recipe does not."""
        return (key in LOADER_KEYS or key.startswith(("knobs.", "optimizer."))) and not self.is_set(key)

    def with_knobs(self, declared: Mapping[str, float]) -> Self:
        """Return a copy with the knobs that the user's code declares, at its values where none are set."""
        starting = self.model_copy(update={"knobs": {}}).changed({knob_key(n): v for n, v in declared.items()})
        for name in self.knobs:
            starting._refuse_absent(knob_key(name))
        return self.model_copy(update={"knobs": starting.knobs | self.knobs})

    def _refuse_absent(self, key: str) -> None:
        """Refuse a knob that the user's code does not declare, or a number that their optimizer does not have."""
        if is_knob(key) and self[key] is None:
            known = [knob_key(name) for name in self.knobs]
            way_out = suggestion(key, known) if known else "Declare it in a dict called knobs, or leave it out."
            raise InputError(f"The model's code has no {key}. {way_out}")
        if self.method.is_users:
            self._refuse_unused([key])

    def _refuse_unused(self, keys: Iterable[str]) -> None:
        for key in keys:
            if reason := self.why_unused(key):
                if self.method.is_users:
                    raise InputError(f"{reason}. Leave {key} out.")
                name = key.partition(".")[2]
                users = [kind for kind, method in OPTIMIZERS.items() if name in method.defaults]
                raise InputError(f"{reason}. Leave {key} out, or set optimizer.kind to {listing(users, 'or')}.")

"""The recipe in the form, which the next run would get."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.records import Header
from trainreel.engine.models.declarations import Declared
from trainreel.engine.runs.asked import FOLD_KEYS, without_defaults
from trainreel.engine.runs.tuning import Subject
from trainreel.engine.settings.catalog import PATH_KEYS
from trainreel.engine.settings.fixes import FIX_KEYS, Fixes
from trainreel.engine.settings.knobs import is_knob
from trainreel.engine.settings.optimizer import OWN
from trainreel.engine.settings.recipe import LIMIT_KEYS, LOADER_KEYS, Recipe
from trainreel.engine.settings.recipe_files import anchored, example_name, preferring_tuned
from trainreel.engine.settings.sections import READING_KEYS, TIME_KEYS, WINDOW_KEYS
from trainreel.engine.settings.tuned.filling import Own
from trainreel.gui.state.differences import Difference, title_of_change
from trainreel.gui.state.own_code import KIND, OPTIMIZER_KEYS, without_own_code
from trainreel.gui.state.preset import PresetChoices

PRESET = "training.preset"
_ROLES = ("data.target", "data.task", "data.group", "data.companions", "data.shape", "data.axes", "data.tokens")
_DATA_KEYS = (*PATH_KEYS, *READING_KEYS, *WINDOW_KEYS, *TIME_KEYS, *_ROLES, *FIX_KEYS)
_KEPT_WITH_DEFAULTS = (*_DATA_KEYS, "model.source", "model.args", PRESET)


class Draft(QObject):
    """The settings that the next run would get. Those that are left to code or a preset are shown, and not set."""

    changed = Signal()
    edited = Signal()
    """The user has changed it. This comes before `changed`."""
    stepTaken = Signal(str, object)
    """The title and the `Difference` of a change that the user may want to undo."""
    fixesDropped = Signal(object)
    """Other data has been chosen, so these `Fixes` were taken out."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.recipe = Recipe()
        self.shown = self.recipe.completed(None)
        """With the defaults that a run would get, and with what is known of the user's code."""
        self.preset = PresetChoices()
        self.touched = False
        """Whether it holds changes that no run has, and that have not been saved since the file was opened."""
        self.is_as_stored = False
        """Whether it is just as the file had it. If it is also `touched`, selecting a run does not replace it."""
        self._is_in_step = False
        self._subject = Subject()
        self._optimizer_settings: dict[str | None, dict[str, Any]] = {}
        self._declared = Declared()
        self._told: tuple[object, dict[str, Any]] = (None, {})
        """The code and the data of the last run that was shown, and the settings that it took from them."""
        self._has_new_model = False
        """Whether a model file has been chosen since the optimizer was."""

    @property
    def offers_own_optimizer(self) -> bool:
        return self._declared.has_optimizer or OWN in (self.shown[KIND], self._from_run().get(KIND))

    @property
    def reading(self) -> dict[str, Any]:
        """The settings in the form that say how to read new data."""
        of_times = [key for key in TIME_KEYS if self.recipe[key] != Recipe()[key]]
        return {key: self.recipe[key] for key in (*READING_KEYS, *of_times) if key != "data.inputs"}

    def load(self, recipe: Recipe, *, touched: bool = False, is_as_stored: bool = False) -> None:
        """Replace all the settings. With `touched`, they count as the user's changes, and loading can be undone."""
        before = self.recipe
        self._has_new_model = False
        self.touched, self.is_as_stored = touched, is_as_stored
        if touched:
            self.edited.emit()
        self._show(recipe)
        if touched and not is_as_stored:
            self._announce("Load settings", before)

    def restore_defaults(self) -> None:
        """Leave every setting to the preset again. The data, its columns' roles and fixes, and a model file stay."""
        kept = {key: self.recipe[key] for key in _KEPT_WITH_DEFAULTS if self.recipe.is_set(key)}
        self._optimizer_settings.clear()
        with self.step("Restore default settings"):
            self.load(Recipe().changed(kept), touched=True)

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        """Make all the changes within the block one step, which can be undone."""
        before, was_in_step = self.recipe, self._is_in_step
        self._is_in_step = True
        try:
            yield
        finally:
            self._is_in_step = was_in_step
        self._announce(title, before)

    def take(self, difference: Difference) -> None:
        """Undo or redo a step."""
        recipe = difference.applied_to(self.recipe)
        if recipe.model.source != self.recipe.model.source:
            self._declared = Declared()
        self._has_new_model = False
        self._show_edited(recipe)

    def tell(self, first: Recipe, keys: Collection[str]) -> None:
        """Take the first settings of a run, which had those with these `keys` from the user's code."""
        values = {key: first[key] for key in keys}
        self._told = (_code_and_data(first), (values | {KIND: OWN}) if first.method.is_users else values)

    def mark_saved(self) -> None:
        self.touched = False

    def take_fixes(self, fixes: Fixes) -> None:
        """Follow the selected run's fixes. The file keeps those with the run, so this is no unsaved change."""
        if fixes != self.recipe.fixes:
            self._show(self.recipe.changed({key: value or None for key, value in fixes.as_settings().items()}))

    def expect(self, subject: Subject) -> None:
        """Show the defaults and the preset's choices that go with this data."""
        if subject != self._subject:
            self._subject = subject
            self._show(self.recipe)

    def expect_code(self, declared: Declared) -> None:
        """Show what the user's code declares. A newly chosen file's optimizer takes the place of the form's."""
        takes_over = self._has_new_model and declared.has_optimizer
        self._has_new_model = False
        if takes_over or declared != self._declared:
            self._declared = declared
            self._show(self.recipe.without(OPTIMIZER_KEYS if takes_over else ()))

    def is_from_code(self, key: str) -> bool:
        """Say whether the next run reads this setting from the user's code."""
        if key == "data.path":
            return self._declared.has_data and self.recipe.data.path is None
        if key in LOADER_KEYS:
            has_source = self._declared.has_loader and self.recipe.data.path is None
        else:
            has_source = is_knob(key) or self.shown.method.is_users
        return has_source and key != "optimizer.clip_norm" and self.recipe.leaves_open(key)

    def is_unknown(self, key: str) -> bool:
        """Say whether this setting is left to the user's code or to the preset, and only a run can tell its value."""
        is_known = key == KIND or key in self._from_run() or key in self._declared.knobs
        return (self.is_from_code(key) and not is_known) or (key != KIND and self.preset.is_pending(key))

    def why_unused(self, key: str) -> str:
        """Return why the optimizer ignores this setting, or "" if it does not, or if that is not known yet."""
        return "" if self.is_unknown(key) else self.shown.why_unused(key)

    def changes_from(self, header: Header, stored: Recipe) -> dict[str, Any]:
        """Return the settings that the user has made differ from those that a run has come to.

        What the preset chose for that run is none of them, though it would now fit a new run to another length.
        """
        as_chosen = [key for key in header.set_by_preset if stored[key] == header.recipe[key]]
        not_theirs = [key for key in (*as_chosen, *FOLD_KEYS) if not self.recipe.is_set(key)]
        not_theirs += FIX_KEYS  # the form's are for a new run, and a stored one has its own that wait
        keys = [key for key in [*stored.settings, "schedules"] if key not in not_theirs and not self.is_unknown(key)]
        if self.recipe.training.preset == stored.training.preset:
            keys = [key for key in keys if key not in self.preset.chosen or _is_live(key, stored)]
        return {key: self.shown[key] for key in keys if self.shown[key] != stored[key]}

    def set(self, changes: Mapping[str, Any]) -> None:
        """Change some settings as one step that can be undone, or raise `InputError` and change none."""
        before = self.recipe
        self.update(changes)
        changed = Difference(before, self.recipe).keys
        self._announce(title_of_change(key for key in changes if key in changed), before)

    def update(self, changes: Mapping[str, Any]) -> None:
        """Change some settings as `set` does, but with no step to undo. Each optimizer keeps its own numbers."""
        changes, base = dict(changes), self.recipe
        if any(key in LIMIT_KEYS for key in changes):
            base = base.changed(self._limits_in_view())
        if changes.get(PRESET, base[PRESET]) != base[PRESET]:
            base = self._ready_for_other_preset(base)
        is_new_model = (
            anchored(base.changed(_only(changes, "model.source")), Path.cwd()).model.source != base.model.source
        )
        if is_new_model:
            base = without_own_code(base)
        if has_optimizer := any(key.startswith("optimizer.") for key in changes):
            stays_with_preset = KIND in self.preset.chosen and KIND not in changes
            base = base if is_new_model or stays_with_preset else self._with_optimizer_in_view(base)
            kind = changes.get(KIND, base.optimizer.kind)
            if kind not in (None, base.optimizer.kind):
                self._remember_optimizer(base)
                changes = self._optimizer_settings.get(kind, {}) | changes
        recipe = anchored(base.changed(changes), Path.cwd())
        if _is_first_own_data(base, recipe):
            recipe = preferring_tuned(recipe)
        is_other_data = any(rows_named_by(base)) and rows_named_by(recipe) != rows_named_by(base)
        if dropped := is_other_data and not changes.keys() & set(FIX_KEYS) and base.fixes:
            recipe = recipe.without(FIX_KEYS)
        if is_new_model:
            self._declared = Declared()
            self._optimizer_settings.pop(OWN, None)
        self._has_new_model = (is_new_model or self._has_new_model) and not has_optimizer
        self._show_edited(recipe)
        if dropped:
            self.fixesDropped.emit(dropped)

    def _show_edited(self, recipe: Recipe) -> None:
        self.touched, self.is_as_stored = True, False
        self.edited.emit()
        self._show(recipe)

    def _announce(self, title: str, before: Recipe) -> None:
        difference = Difference(before, self.recipe)
        if difference.keys and not self._is_in_step:
            self.stepTaken.emit(title, difference)

    def _limits_in_view(self) -> dict[str, Any]:
        """Return the limits that stay when another is changed. With tuned, one that is off may be filled in again."""
        limits = {key: self.shown[key] for key in LIMIT_KEYS if not self.is_unknown(key)}
        return {key: value for key, value in limits.items() if value != "off" or not self.recipe.is_left_to_tuned}

    def _ready_for_other_preset(self, recipe: Recipe) -> Recipe:
        """Open up a saved run's recipe, which would leave a preset nothing to choose, and keep numbers' meaning."""
        recipe = (without_defaults(recipe) if recipe.is_written_in_full else recipe).having({"plan": None})
        return self._with_optimizer_in_view(recipe) if any(map(recipe.is_set, OPTIMIZER_KEYS)) else recipe

    def _with_optimizer_in_view(self, recipe: Recipe) -> Recipe:
        """Settle on the optimizer that is shown, since a number means something only for that one."""
        return recipe.changed({KIND: self.shown[KIND]})

    def _from_run(self) -> dict[str, Any]:
        subject, values = self._told
        return values if subject == _code_and_data(self.recipe) else {}

    def _show(self, recipe: Recipe) -> None:
        self.recipe = self.shown = recipe
        given = {**self._declared.knobs, **({KIND: OWN} if self._declared.has_optimizer else {}), **self._from_run()}
        is_other_optimizer = recipe[KIND] not in (None, given.get(KIND))
        keys = [key for key in given if recipe.leaves_open(key) and not (is_other_optimizer and key in OPTIMIZER_KEYS)]
        own = Own(optimizer=given.get(KIND) == OWN, loader=self._declared.has_loader and not recipe.data.path)
        self.preset = PresetChoices()
        with suppress(InputError):  # starting a run will say what is wrong
            coded = recipe.changed({key: given[key] for key in keys})
            filled, self.preset = PresetChoices.made_for(coded, self._subject, own)
            self.shown = filled.completed(self._subject.task)
        self._remember_optimizer(recipe)
        self.changed.emit()

    def _remember_optimizer(self, recipe: Recipe) -> None:
        settings = {f"optimizer.{name}": value for name, value in recipe.optimizer}
        self._optimizer_settings[recipe.optimizer.kind] = settings


def rows_named_by(recipe: Recipe) -> tuple[object, ...]:
    """Return the settings that decide which sample an id names, and what its label is of."""
    data = recipe.data
    return data.path or recipe.model.source, data.validation_path, data.test_path, data.sheet, data.target


def _is_live(key: str, recipe: Recipe) -> bool:
    return key in recipe.settings and recipe.settings[key].live


def _is_first_own_data(before: Recipe, after: Recipe) -> bool:
    """Say whether a person's own data has been chosen in a form that had no data, no model and no recipe."""
    path = after.data.path
    return path is not None and not example_name(path) and not before.set_keys


def _code_and_data(recipe: Recipe) -> object:
    """Return the settings that decide what a run takes for those that are left to a user's code."""
    model = recipe.model
    return model.source, model.args, model.kind, model.hidden, recipe.data.path, recipe[PRESET]


def _only(changes: Mapping[str, Any], key: str) -> dict[str, Any]:
    return {key: changes[key]} if key in changes else {}

"""The recipe in the form, with no widgets."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from trainreel.engine.errors import InputError
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import anchored


class Draft(QObject):
    """The settings that the next run would get."""

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.recipe = Recipe()
        self.shown = self.recipe.completed(None)
        """With the defaults that a run would get."""
        self.touched = False
        """Whether it holds changes that no run or file has."""
        self._task: str | None = None
        self._optimizer_settings: dict[str | None, dict[str, Any]] = {}

    def load(self, recipe: Recipe, *, touched: bool = False) -> None:
        self.recipe = self.shown = recipe
        self.touched = touched
        with suppress(InputError):  # starting a run will say what is wrong
            self.shown = recipe.completed(self._task)
        self._remember_optimizer(recipe)
        self.changed.emit()

    def mark_saved(self) -> None:
        self.touched = False

    def expect(self, task: str) -> None:
        """Show the defaults that go with this task."""
        self._task = task
        self.load(self.recipe, touched=self.touched)

    def set(self, changes: Mapping[str, Any]) -> None:
        """Change some settings, or raise `InputError` and change none. Each optimizer keeps its own numbers."""
        changes = dict(changes)
        # These start from the defaults that are in view. Other changes leave the choice of optimizer to the data.
        base = self.shown if any(key.startswith(("optimizer.", "stop.max")) for key in changes) else self.recipe
        kind = changes.get("optimizer.kind", base.optimizer.kind)
        if kind != base.optimizer.kind:
            self._remember_optimizer(base)
            changes = self._optimizer_settings.get(kind, {}) | changes
        self.load(anchored(base.changed(changes), Path.cwd()), touched=True)

    def _remember_optimizer(self, recipe: Recipe) -> None:
        settings = {f"optimizer.{name}": value for name, value in recipe.optimizer}
        self._optimizer_settings[recipe.optimizer.kind] = settings

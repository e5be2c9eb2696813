"""What a change did to the form's settings, in a form that can be taken back after other changes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from trainreel.engine.errors import listing
from trainreel.engine.settings.catalog import SECTIONS, find_setting
from trainreel.engine.settings.fixes import FIX_KEYS
from trainreel.engine.settings.knobs import is_knob
from trainreel.engine.settings.recipe import Recipe
from trainreel.gui.state.own_code import KIND, OPTIMIZER_KEYS

_WHOLE_FIELDS = ("schedules", "edits", "plan")
"""The parts of a recipe that are not in a section."""
_MOST_NAMED = 2


@dataclass(frozen=True)
class Difference:
    """A recipe before and after a change."""

    before: Recipe
    after: Recipe

    @property
    def keys(self) -> set[str]:
        """The settings that were changed, set or left open again."""
        known = {*self.before.settings, *self.after.settings, *_WHOLE_FIELDS}
        return {key for key in known if _as_set(self.before, key) != _as_set(self.after, key)}

    def reversed(self) -> Self:
        return type(self)(self.after, self.before)

    def applied_to(self, recipe: Recipe) -> Recipe:
        """Return the recipe with this change made in it. Its other settings stay as they are."""
        keys = self.keys
        if keys & set(OPTIMIZER_KEYS) and (KIND in keys or recipe[KIND] != self.after[KIND]):
            keys.update(OPTIMIZER_KEYS)  # a number means something only for one optimizer
        values = {key: _as_set(self.after, key) for key in keys}
        fields = {key: value for key, value in values.items() if key in _WHOLE_FIELDS}
        for section in SECTIONS:
            own = {key.partition(".")[2]: value for key, value in values.items() if key.startswith(f"{section}.")}
            fields[section] = recipe[section].having(own)
        knobs = recipe.knobs | {key.partition(".")[2]: value for key, value in values.items() if is_knob(key)}
        return recipe.having(fields | {"knobs": {name: value for name, value in knobs.items() if value is not None}})


def title_of_change(keys: Iterable[str]) -> str:
    """Return the words that follow Undo, such as "Change Learning rate"."""
    names = list(dict.fromkeys(map(_name, keys)))
    return f"Change {listing(names)}" if 0 < len(names) <= _MOST_NAMED else "Change settings"


def _name(key: str) -> str:
    if key in FIX_KEYS:
        return "the next run's fixes"
    return "Schedules" if key == "schedules" else find_setting(key).label


def _as_set(recipe: Recipe, key: str) -> Any:
    """Return a setting's value, or None if it is left open."""
    if key == "edits":
        return recipe.edits or None
    return recipe[key] if recipe.is_set(key) else None

"""The settings that a user's code can give: knobs, an optimizer's numbers, and what a DataLoader says.

A run records them like any other. The form keeps them apart, so that the next run reads them from the code again.
"""

from trainreel.engine.settings.knobs import is_knob
from trainreel.engine.settings.optimizer import OptimizerSettings
from trainreel.engine.settings.recipe import LOADER_KEYS, Recipe

KIND = "optimizer.kind"
OPTIMIZER_KEYS = tuple(f"optimizer.{name}" for name in OptimizerSettings.model_fields)


def with_defaults_open(recipe: Recipe) -> Recipe:
    """Leave to a DataLoader the settings that are at their defaults, if the recipe does not say which were set."""
    usual = [key for key in LOADER_KEYS if recipe[key] == Recipe()[key]]
    return recipe.without(usual) if recipe.is_written_in_full else recipe


def without_own_code(recipe: Recipe) -> Recipe:
    """Return the recipe without what only its model file gave a meaning to."""
    keys = [key for key in recipe.settings if is_knob(key) or (key in OPTIMIZER_KEYS and recipe.method.is_users)]
    schedules = tuple(schedule for schedule in recipe.schedules if not is_knob(schedule.setting))
    edits = tuple(edit for edit in recipe.edits if not is_knob(edit.setting))
    recipe = with_defaults_open(recipe).without(keys).model_copy(update={"edits": edits})
    return recipe if schedules == recipe.schedules else recipe.changed({"schedules": schedules or None})

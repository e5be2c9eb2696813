"""The settings that a user's code can give: knobs, an optimizer's numbers, and what a DataLoader says.

A run records them like any other. The form keeps them apart, so that the next run reads them from the code again.
"""

from collections.abc import Collection

from trainreel.engine.settings.knobs import is_knob
from trainreel.engine.settings.optimizer import OptimizerSettings
from trainreel.engine.settings.recipe import LOADER_KEYS, Recipe
from trainreel.engine.settings.sections import TrainingSettings

KIND = "optimizer.kind"
OPTIMIZER_KEYS = tuple(f"optimizer.{name}" for name in OptimizerSettings.model_fields)


def opened(recipe: Recipe, keys: Collection[str]) -> Recipe:
    """Return the recipe with these settings left to the user's code."""
    optimizer = {name: value for name, value in recipe.optimizer if f"optimizer.{name}" not in keys}
    typed = {name for name in recipe.training.model_fields_set if f"training.{name}" not in keys}
    training = {name: value for name, value in recipe.training if name in typed}
    return recipe.model_copy(
        update={
            "optimizer": OptimizerSettings().model_copy(update=optimizer),
            "training": TrainingSettings().model_copy(update=training),
            "knobs": {name: value for name, value in recipe.knobs.items() if f"knobs.{name}" not in keys},
        }
    )


def with_defaults_open(recipe: Recipe) -> Recipe:
    """Leave to a DataLoader the settings that are at their defaults. A stored recipe has all, typed or not."""
    return opened(recipe, [key for key in LOADER_KEYS if recipe[key] == Recipe()[key]])


def without_own_code(recipe: Recipe) -> Recipe:
    """Return the recipe without what only its model file gave a meaning to."""
    keys = [key for key in recipe.settings if is_knob(key) or (key in OPTIMIZER_KEYS and recipe.method.is_users)]
    schedules = tuple(schedule for schedule in recipe.schedules if not is_knob(schedule.setting))
    edits = tuple(edit for edit in recipe.edits if not is_knob(edit.setting))
    return with_defaults_open(opened(recipe, keys)).model_copy(update={"schedules": schedules, "edits": edits})

"""The recipe of the model that follows a cross-validation, and trains on all rows."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from trainreel.engine.experiment.records import Run
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.schedules import Plateau


def final_recipe(folds: Sequence[Run]) -> Recipe:
    """Return what these fold runs trained, for all rows.

    No rows are left to choose its weights, so it trains for as long as the folds took to reach theirs, as a median.
    It has the folds' completed settings, since a preset might choose otherwise for more rows.
    """
    recipe = folds[0].header.recipe
    changes: dict[str, Any] = {"data.folds": None, "data.fold": None}
    if any(isinstance(schedule, Plateau) for schedule in recipe.schedules):  # which needs validations to go by
        return recipe.changed(changes)
    changes |= {"data.validation_fraction": 0, "stop.max_seconds": "off", "stop.patience": "off"}
    if isinstance(recipe.stop.max_steps, int):
        steps = round(median(run.outcome.scored_step for run in folds))
        return recipe.changed(changes | {"stop.max_steps": max(steps, 1), "stop.max_epochs": "off"})
    # A fold whose untrained weights were its best counts as one step.
    epochs = median(run.outcome.epochs * max(run.outcome.scored_step, 1) / max(run.outcome.steps, 1) for run in folds)
    return recipe.changed(changes | {"stop.max_epochs": float(f"{epochs:.4g}") or recipe.stop.max_epochs})

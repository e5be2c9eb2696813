"""The tuned preset's rules for forecasts. A row of their shape is a window."""

import math

from trainreel.engine.settings.recipe import LIMIT_KEYS, Recipe
from trainreel.engine.settings.tuned.shape import Choices, Outline, Shape, steps_per_epoch

WARM_UP = 0.3
"""Long, so that the first validations find the network still close to the last value, which may be the best."""

_STEPS_PER_ROOT_OF_ROWS, _LEAST_STEPS, _MOST_STEPS = 15, 300, 10_000
_VALIDATIONS, _LEAST_VALIDATIONS = 30, 5
_MOST_VALIDATED_WINDOWS = 300_000
"""The most windows that a run's validations score together. That is about a sixth of the work of the longest run."""


def reading(outline: Outline, recipe: Recipe) -> Choices:
    return {}


def network(shape: Shape, recipe: Recipe) -> Choices:
    """Leave out the MLP if the outputs outnumber the training forecasts that do not overlap.

    It would learn what once followed each level by chance, which the validation rows next in time often bear out.
    """
    separate_forecasts = shape.rows * min(recipe.data.stride / max(shape.horizon, 1), 1)
    if separate_forecasts < shape.outputs:
        return {"model.kind": "forecaster", "model.hidden": ()}
    return {"model.kind": "forecaster", "model.hidden": (64, 64), "model.activation": "silu"}


def stepping(shape: Shape, recipe: Recipe) -> Choices:
    choices: Choices = {
        "optimizer.kind": "adamw",
        "optimizer.learning_rate": 0.01,
        "optimizer.rho": 0.99,
        "optimizer.weight_decay": 0.3,
        "training.batch_size": 64,
    }
    # A step that keeps an average of the weights cannot be compiled.
    return choices if recipe.training.compile is True else choices | {"training.ema": 0.97}


def length(shape: Shape, recipe: Recipe) -> Choices:
    """Neighbouring windows share most of their rows, so a long series needs less than an epoch."""
    if any(map(recipe.is_set, LIMIT_KEYS)):
        return {}
    steps = min(max(_STEPS_PER_ROOT_OF_ROWS * math.sqrt(shape.rows), _LEAST_STEPS), _MOST_STEPS)
    per_epoch = steps_per_epoch(shape, recipe)
    epochs = round(steps / per_epoch) if steps >= per_epoch else float(f"{steps / per_epoch:.2g}")
    affordable = _MOST_VALIDATED_WINDOWS // max(shape.validation_rows, 1)
    validations = min(max(affordable, _LEAST_VALIDATIONS), _VALIDATIONS)
    return {"stop.max_epochs": epochs, "training.validation_period": math.ceil(epochs * per_epoch / validations)}

"""The tuned preset's rules for tables, and for arrays with one row of numbers for each sample."""

import math
from dataclasses import dataclass

from trainreel.engine.settings.recipe import LIMIT_KEYS, Recipe
from trainreel.engine.settings.tasks import TASKS
from trainreel.engine.settings.tuned.shape import Choices, Outline, Shape, epochs_for

WARM_UP = 0.3
"""Long, since a noisy table is fitted best by what is learnt first, and validation has to catch that."""

_MOST_VALIDATION_ROWS = 10_000
_STEPS_PER_ROOT_OF_ROWS, _LEAST_STEPS = 30, 300
_VALIDATIONS = 40
_WIDE, _WIDE_MEMBERS = 200, 8
_EMBEDDING_SIZES = ((20, 3), (50, 2), (_WIDE, 1), (math.inf, 0))
"""Pairs of the most numeric columns and the embedding size for them. A step's work grows with their product."""


@dataclass(frozen=True, kw_only=True)
class _Size:
    """The choices that depend on the training rows. Few rows gain most from many members, and many from large ones."""

    rows_below: float
    members: int
    width: int
    batch_size: int
    learning_rate: float
    weight_decay: float


_SIZES = (
    _Size(rows_below=10_000, members=16, width=48, batch_size=128, learning_rate=0.02, weight_decay=0.2),
    _Size(rows_below=100_000, members=8, width=96, batch_size=256, learning_rate=0.01, weight_decay=0.2),
    _Size(rows_below=math.inf, members=4, width=192, batch_size=512, learning_rate=0.005, weight_decay=0.1),
)


def reading(outline: Outline, recipe: Recipe) -> Choices:
    choices: Choices = {"data.scale": "robust"}
    if recipe.data.validation_fraction * outline.rows > _MOST_VALIDATION_ROWS:
        choices["data.validation_fraction"] = float(f"{_MOST_VALIDATION_ROWS / outline.rows:.2g}")
    return choices


def network(shape: Shape, recipe: Recipe) -> Choices:
    size, numbers = _size_for(shape), shape.input_shape[0] - sum(shape.categories)
    return {
        "model.kind": "ensemble",
        "model.members": min(size.members, _WIDE_MEMBERS) if numbers > _WIDE else size.members,
        "model.hidden": (size.width, size.width),
        "model.embedding": next(units for most, units in _EMBEDDING_SIZES if numbers <= most),
    }


def stepping(shape: Shape, recipe: Recipe) -> Choices:
    size = _size_for(shape)
    choices: Choices = {
        "optimizer.kind": "adamw",
        "optimizer.learning_rate": size.learning_rate,
        "optimizer.rho": 0.99,
        "optimizer.weight_decay": size.weight_decay,
        "training.batch_size": size.batch_size,
    }
    # A step that keeps an average of the weights cannot be compiled.
    return choices if recipe.training.compile is True else choices | {"training.ema": 0.97}


def length(shape: Shape, recipe: Recipe) -> Choices:
    choices: Choices = {}
    has_classes = TASKS[shape.task].target == "classes"
    if has_classes and shape.validation_rows and recipe.training.class_weights == "none":
        choices["stop.monitor"] = "brier_score"  # unlike the loss, it is not ruled by a few confident mistakes
    if any(map(recipe.is_set, LIMIT_KEYS)):
        return choices
    epochs = epochs_for(max(_STEPS_PER_ROOT_OF_ROWS * math.sqrt(shape.rows), _LEAST_STEPS), shape, recipe)
    period = max(epochs // _VALIDATIONS, 1)
    return choices | {"stop.max_epochs": epochs, "training.validation_period": f"{period} epoch"}


def _size_for(shape: Shape) -> _Size:
    return next(size for size in _SIZES if shape.rows < size.rows_below)

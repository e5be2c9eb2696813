"""The tuned preset's rules for signals that each get a class, labels or numbers, such as a labelled log's windows."""

import math
from dataclasses import dataclass

from trainreel.engine.settings.recipe import LIMIT_KEYS, Recipe
from trainreel.engine.settings.tasks import TASKS
from trainreel.engine.settings.tuned.pacing import planned_steps
from trainreel.engine.settings.tuned.shape import Choices, Outline, Shape, steps_per_epoch

WARM_UP = 0.2

_STEPS_PER_ROOT_OF_SIGNALS, _LEAST_STEPS, _MOST_STEPS = 40, 1000, 20_000
_LEAST_LENGTH = 16
"""Fewer values of one channel are left as a table's columns, unless `data.axes` says otherwise."""
_SEEN_WHOLE = 32
"""Up to this length the convolutions see a signal's ends from anywhere, so its positions are no secret."""
_DISTINCT_WINDOWS = 4
"""Of the windows that start within one history, this many count as signals. The others are nearly the same."""
_LEAST_CHOOSING_SIGNALS = 500
"""Fewer validation signals would choose weights by luck, so the last are taken, with which the cycle ends."""
_LEAST_VALIDATIONS, _MOST_VALIDATIONS = 4, 40
_LEAST_SCORING_SIGNALS = 30


@dataclass(frozen=True, kw_only=True)
class _Size:
    """The choices that depend on the training signals. With few, a network that sees far learns them by heart."""

    signals_below: float
    hidden: tuple[int, ...]
    batch_size: int
    weight_decay: float


_SIZES = (
    _Size(signals_below=1000, hidden=(48,) * 4, batch_size=16, weight_decay=0.3),
    _Size(signals_below=10_000, hidden=(48,) * 6, batch_size=32, weight_decay=0.1),
    _Size(signals_below=math.inf, hidden=(64,) * 6, batch_size=64, weight_decay=0.1),
)


def axes_of_one_channel(outline: Outline, recipe: Recipe) -> str | None:
    """Return `data.axes` for samples stored as (1, length) or (length, 1), which would otherwise be read as columns."""
    stored, kind = outline.stored_shape, recipe.model.kind
    has_one_channel = len(stored) == 2 and min(stored) == 1 and max(stored) >= _LEAST_LENGTH
    is_open = recipe.data.axes is None and recipe.data.shape is None and not outline.has_named_columns
    has_other_network = recipe.is_set("model.kind") and kind != "dilated_cnn"
    if not has_one_channel or not is_open or has_other_network:
        return None
    return "cl" if stored[0] == 1 else "lc"


def reading(outline: Outline, recipe: Recipe) -> Choices:
    axes = axes_of_one_channel(outline, recipe)
    return {"data.axes": axes} if axes else {}


def network(shape: Shape, recipe: Recipe) -> Choices:
    size, has_numbers = _size_for(shape, recipe), TASKS[shape.task].target == "numbers"
    return {
        "model.kind": "dilated_cnn",
        "model.hidden": size.hidden,
        # By the positions of their features, a network would learn the classes of a few signals by heart.
        "model.position": has_numbers or size is not _SIZES[0] or shape.input_shape[1] <= _SEEN_WHOLE,
        # A batch's own mean and spread would be noise on any number that depends on a signal's level or size.
        "model.batch_norm": not has_numbers,
    }


def stepping(shape: Shape, recipe: Recipe) -> Choices:
    size = _size_for(shape, recipe)
    choices: Choices = {
        "optimizer.kind": "adamw",
        "optimizer.learning_rate": 0.005,
        "optimizer.rho": 0.99,
        "optimizer.weight_decay": size.weight_decay,
        "training.batch_size": size.batch_size,
        "training.last_batch": "drop",  # a few rows would upset batch norm's statistics
    }
    has_few_with_classes = size is _SIZES[0] and TASKS[shape.task].target == "classes"
    return choices | {"training.label_smoothing": 0.1} if has_few_with_classes else choices


def length(shape: Shape, recipe: Recipe) -> Choices:
    """Choose the length in steps, since an epoch may be one step or a hundred thousand."""
    signals = _distinct(shape.rows, shape, recipe)
    steps = min(max(round(_STEPS_PER_ROOT_OF_SIGNALS * math.sqrt(signals)), _LEAST_STEPS), _MOST_STEPS)
    epochs = steps / steps_per_epoch(shape, recipe)
    if any(map(recipe.is_set, LIMIT_KEYS)):
        steps = planned_steps(shape, recipe) or steps
    return {
        "stop.max_epochs": math.ceil(epochs) if epochs >= 10 else float(f"{epochs:.2g}"),
        "stop.restore_best": _distinct(shape.validation_rows, shape, recipe) >= _LEAST_CHOOSING_SIGNALS,
        "training.validation_period": _validation_period(steps, shape, recipe),
    }


def has_rough_score(shape: Shape) -> bool:
    """Say whether the validation signals are so few that luck rules their score."""
    return shape.kind == "signals" and not shape.has_windows and 0 < shape.validation_rows < _LEAST_SCORING_SIGNALS


def _validation_period(steps: int, shape: Shape, recipe: Recipe) -> int:
    """Return the steps between validations, such that together they score about half as many rows as are trained on."""
    size = recipe.training.batch_size
    trained = steps * (shape.rows if size == "auto" else size * recipe.training.accumulate)
    affordable = trained // (2 * max(shape.validation_rows, 1))
    return math.ceil(steps / min(max(affordable, _LEAST_VALIDATIONS), _MOST_VALIDATIONS))


def _distinct(rows: int, shape: Shape, recipe: Recipe) -> float:
    """Return how many signals these rows count as, which is fewer if they are windows that overlap."""
    if not shape.has_windows:
        return rows
    return rows * min(_DISTINCT_WINDOWS * recipe.data.stride / shape.input_shape[1], 1)


def _size_for(shape: Shape, recipe: Recipe) -> _Size:
    return next(size for size in _SIZES if _distinct(shape.rows, shape, recipe) < size.signals_below)

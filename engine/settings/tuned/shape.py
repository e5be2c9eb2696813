"""What the rules may know of the data, and the arithmetic on steps that they share."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from trainreel.engine.settings.recipe import Recipe

Choices = dict[str, Any]
"""Values of settings, by dotted key."""
DataKind = Literal["table", "images", "signals", "series", "other"]
"""Signals each get a class, labels or numbers. A series is forecast."""


@dataclass(frozen=True, kw_only=True)
class Outline:
    """What is known of the data before its rows have been read."""

    kind: DataKind
    rows: int
    """The rows that the training split is drawn from, with those that will be held out."""
    input_shape: tuple[int, ...]
    """One sample as the model reads it, channels first. Categories are one-hot."""
    has_named_columns: bool = False
    """Whether it comes from a spreadsheet or the like, rather than from an array."""
    stored_shape: tuple[int, ...] = ()
    """One sample as the user has it, with any axes of size 1."""


@dataclass(frozen=True, kw_only=True)
class Shape:
    """What is known of the data once it has been scanned and split."""

    kind: DataKind
    rows: int
    """The training samples."""
    validation_rows: int
    input_shape: tuple[int, ...]
    has_named_columns: bool = False
    categories: tuple[int, ...] = ()
    """How many values each column of categories has."""
    task: str
    outputs: int
    has_windows: bool = False
    """Whether the samples are windows of a series, which overlap unless the stride is as long as they are."""
    horizon: int = 0
    """The rows ahead that a forecast gives, each with `outputs ÷ horizon` targets."""


def steps_per_epoch(shape: Shape, recipe: Recipe) -> int:
    """Return the steps in an epoch. A batch size of auto counts as all rows, which is the most that it can be."""
    size = recipe.training.batch_size
    if size == "auto" or recipe.method.full_batch:
        return 1
    whole = math.floor if recipe.training.last_batch == "drop" else math.ceil
    return max(whole(shape.rows / (size * recipe.training.accumulate)), 1)


def epochs_for(steps: float, shape: Shape, recipe: Recipe) -> int:
    """Return the whole epochs that hold at least this many steps."""
    return math.ceil(steps / steps_per_epoch(shape, recipe))

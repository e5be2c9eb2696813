"""The tuned preset's rules for images that each get a class, labels or numbers."""

import math

from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.tasks import TASKS
from trainreel.engine.settings.tuned.shape import Choices, Outline, Shape

WARM_UP = 0.2
BACKBONE, BACKBONE_MEGABYTES = "resnet18.a1_in1k", 47
"""The timm model that is offered for few images, and the size of its weights."""

_FEW_IMAGES = 5000
"""Below this many training images a network learns them by heart, unless they are varied."""
_FINAL_POSITIONS = 64
_LEAST_CROPPED_SIDE = 16
_BATCH_PIXELS = 2**20
_LEAST_CHOOSING_ROWS = 500
"""Fewer validation images would choose weights by luck, so the last are taken, with which the cycle ends."""
_BACKBONE_SIDE = 128


def reading(outline: Outline, recipe: Recipe) -> Choices:
    return {}


def network(shape: Shape, recipe: Recipe) -> Choices:
    if recipe.model.is_pretrained:
        return {"model.enlarge": _BACKBONE_SIDE}
    # Each block quarters the positions. A large image starts narrow, since its first blocks are the most work.
    blocks = max(math.ceil(math.log2(_pixels(shape) / _FINAL_POSITIONS) / 2), 2)
    first = 32 if blocks <= 3 else 16
    return {
        "model.kind": "deep_cnn",
        "model.hidden": tuple(min(first << block, 128) for block in range(blocks)),
        "model.batch_norm": True,
        "model.dropout": 0.3 if _has_classes(shape) else 0.0,
    }


def stepping(shape: Shape, recipe: Recipe) -> Choices:
    size = 32 if shape.rows < _FEW_IMAGES else 128
    choices: Choices = {
        "optimizer.kind": "adamw",
        "optimizer.learning_rate": 0.005,
        "optimizer.rho": 0.99,
        "optimizer.weight_decay": 0.1,
        "training.batch_size": min(size, max(_BATCH_PIXELS // _pixels(shape), 8)),
        "training.last_batch": "drop",  # a few rows would upset batch norm's statistics
    }
    if _has_classes(shape):
        choices["training.label_smoothing"] = 0.1
    # A mirror image or a turn may be another class, and any move may change a number.
    if _has_classes(shape) and shape.rows < _FEW_IMAGES and min(shape.input_shape[1:]) >= _LEAST_CROPPED_SIDE:
        choices["data.augment"] = ("crop",)
    return choices


def length(shape: Shape, recipe: Recipe) -> Choices:
    epochs = min(max(round(1400 / math.sqrt(shape.rows)), 6), 100)
    return {"stop.max_epochs": epochs, "stop.restore_best": shape.validation_rows >= _LEAST_CHOOSING_ROWS}


def wants_backbone(shape: Shape) -> bool:
    """Say whether the images are few enough, and large enough, for a pretrained network to be worth offering."""
    return shape.kind == "images" and shape.rows <= 1000 and min(shape.input_shape[1:]) >= _LEAST_CROPPED_SIDE


def _pixels(shape: Shape) -> int:
    return math.prod(shape.input_shape[1:])


def _has_classes(shape: Shape) -> bool:
    return TASKS[shape.task].target == "classes"

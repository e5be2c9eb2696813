"""The tuned preset's rules for images that each get a class, labels or numbers."""

import math

from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.tasks import TASKS
from trainreel.engine.settings.tuned.shape import Choices, Outline, Shape

WARM_UP = 0.2
BACKBONE, BACKBONE_MEGABYTES = "resnet50.a1_in1k", 102
"""The timm model that is offered for few images, and the size of its weights."""

_FEW_ROWS = 1000
"""Up to this many training images, a pretrained network is offered, and only its classifier is trained."""
_MANY_ROWS = 5000
"""From this many on, batches are large and nothing is augmented."""
_BACKBONE_SIDE, _LEAST_OFFERED_SIDE = 128, 16
_FINAL_POSITIONS = 64
_LARGEST_UNCROPPED = 32 * 32
"""In images this small the subject fills the frame, and crops of it measured worse."""
_BATCH_PIXELS, _LEAST_BATCH = 2**20, 8
_LEAST_CHOOSING_ROWS = 500
"""Fewer validation images would choose weights by luck, so the last are taken, with which the cycle ends."""


def reading(outline: Outline, recipe: Recipe) -> Choices:
    return {}


def network(shape: Shape, recipe: Recipe) -> Choices:
    if recipe.model.is_pretrained:
        frozen = {"model.freeze": ("backbone",)} if shape.rows <= _FEW_ROWS else {}
        return {"model.enlarge": _BACKBONE_SIDE, **frozen}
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
    is_frozen = recipe.model.is_pretrained and "backbone" in (recipe.model.freeze or ())
    if is_frozen:
        rate, size = 0.003, _LEAST_BATCH
    elif recipe.model.is_pretrained:
        rate, size = 0.0002, 32
    else:
        rate, size = 0.005, 32 if shape.rows < _MANY_ROWS else 128
    choices: Choices = {
        "optimizer.kind": "adamw",
        "optimizer.learning_rate": rate,
        "optimizer.rho": 0.99,
        "optimizer.weight_decay": 0.1,
        "training.batch_size": min(size, max(_BATCH_PIXELS // _pixels(shape), _LEAST_BATCH)),
        "training.last_batch": "drop",  # a few rows would upset batch norm's statistics
    }
    if _has_classes(shape):
        choices["training.label_smoothing"] = 0.1
        # Only crops, and only for classes: a mirror image or a turn may be another class, and any move another number.
        if shape.rows < _MANY_ROWS and _pixels(shape) > _LARGEST_UNCROPPED and not is_frozen:
            choices["data.augment"] = ("crop",)
    return choices


def length(shape: Shape, recipe: Recipe) -> Choices:
    """Choose epochs that fall with the root of the rows, so that four times the images take twice the time."""
    scale, least, most = (100, 5, 30) if recipe.model.is_pretrained else (1400, 6, 100)
    return {
        "stop.max_epochs": min(max(round(scale / math.sqrt(shape.rows)), least), most),
        "stop.restore_best": shape.validation_rows >= _LEAST_CHOOSING_ROWS,
    }


def wants_backbone(shape: Shape) -> bool:
    """Say whether the images are few enough, and large enough, for a pretrained network to be worth offering."""
    return shape.kind == "images" and shape.rows <= _FEW_ROWS and min(shape.input_shape[1:]) >= _LEAST_OFFERED_SIDE


def _pixels(shape: Shape) -> int:
    return math.prod(shape.input_shape[1:])


def _has_classes(shape: Shape) -> bool:
    return TASKS[shape.task].target == "classes"

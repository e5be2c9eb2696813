"""The tuned preset's rules for tables."""

from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.tuned.shape import Choices, Outline, Shape, epochs_for

WARM_UP = 0.1


def reading(outline: Outline, recipe: Recipe) -> Choices:
    return {"data.scale": "standard"}


def network(shape: Shape, recipe: Recipe) -> Choices:
    return {"model.kind": "mlp", "model.hidden": (128, 128)}


def stepping(shape: Shape, recipe: Recipe) -> Choices:
    size = 64 if shape.rows < 5000 else 256
    return {"optimizer.kind": "adamw", "optimizer.learning_rate": 0.003, "training.batch_size": size}


def length(shape: Shape, recipe: Recipe) -> Choices:
    return {"stop.max_epochs": min(max(epochs_for(1000, shape, recipe), 10), 200)}

"""The tuned preset's rules for images that each get a class, labels or numbers."""

from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.tuned.shape import Choices, Outline, Shape, epochs_for

WARM_UP = 0.2


def reading(outline: Outline, recipe: Recipe) -> Choices:
    return {}


def network(shape: Shape, recipe: Recipe) -> Choices:
    return {} if recipe.model.is_pretrained else {"model.kind": "cnn", "model.batch_norm": True}


def stepping(shape: Shape, recipe: Recipe) -> Choices:
    rate = 1e-4 if recipe.model.is_pretrained else 0.003
    return {"optimizer.kind": "adamw", "optimizer.learning_rate": rate, "training.batch_size": 64}


def length(shape: Shape, recipe: Recipe) -> Choices:
    return {"stop.max_epochs": min(max(epochs_for(600, shape, recipe), 10), 100)}

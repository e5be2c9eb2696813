"""The tuned preset's rules for data that has none of its own, and for a network that the user brings."""

from trainreel.engine.settings.recipe import DEFAULT_EPOCHS, Recipe
from trainreel.engine.settings.tuned.shape import Choices, Outline, Shape, epochs_for

WARM_UP = 0.1
_LEAST_STEPS, _MOST_EPOCHS = 1000, 200


def reading(outline: Outline, recipe: Recipe) -> Choices:
    return {}


def network(shape: Shape, recipe: Recipe) -> Choices:
    return {}


def stepping(shape: Shape, recipe: Recipe) -> Choices:
    return {"optimizer.kind": "adamw", "optimizer.learning_rate": 1e-4 if recipe.model.is_pretrained else 2e-3}


def length(shape: Shape, recipe: Recipe) -> Choices:
    """Train as long as the classic preset does, or longer if that would be only a few steps."""
    return {"stop.max_epochs": min(max(epochs_for(_LEAST_STEPS, shape, recipe), DEFAULT_EPOCHS), _MOST_EPOCHS)}

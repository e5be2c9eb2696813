"""Which settings have no effect, given the others and the data."""

from trainreel.engine.settings.recipe import Recipe
from trainreel.gui.jobs import Preview

_TEXT_ONLY = {"data.tokens", "data.window"}
_NOT_FOR_TEXT = {
    "data.inputs",
    "data.target",
    "data.split",
    "data.scale",
    "data.shape",
    "data.axes",
    "model.activation",
    "model.batch_norm",
    "training.shuffle",
}
_BATCHES_ONLY = {"training.shuffle", "training.batch_size", "training.last_batch"}


def why_idle(key: str, recipe: Recipe, preview: Preview) -> str:
    """A few words that fit in the field; empty if the setting has an effect."""
    if recipe.why_unused(key) or (recipe.method.full_batch and key in _BATCHES_ONLY):
        return f"Not used by {recipe.method.title}"
    if key == "model.hidden" and recipe.model.kind == "lenet":
        return "Fixed in LeNet"
    if preview.data is None:
        return ""
    if preview.data.preprocessing.task == "language":
        return "Not used for text" if key in _NOT_FOR_TEXT else ""
    return "Only for text" if key in _TEXT_ONLY else ""

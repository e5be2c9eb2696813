"""Which settings have no effect, given the others and the data."""

from trainreel.engine.data.wording import why_unused_for
from trainreel.engine.settings.recipe import Recipe
from trainreel.gui.worker.previews import Preview

_PRESETS_ONLY = {"model.hidden", "model.activation", "model.dropout", "model.batch_norm"}
_BATCHES_ONLY = {"training.shuffle", "training.batch_size", "training.last_batch"}


def why_unused(key: str, recipe: Recipe, preview: Preview) -> str:
    """Return a few words, to fit in the field, on why a setting has no effect, or nothing if it has one."""
    if recipe.why_unused(key) or (recipe.method.full_batch and key in _BATCHES_ONLY):
        return "Not used by this method" if recipe.method.full_batch else f"Not used by {recipe.method.title}"
    if key in _PRESETS_ONLY and recipe.model.source is not None:
        return "Only for presets"
    if key == "model.hidden" and recipe.model.kind == "lenet":
        return "Fixed in LeNet"
    return why_unused_for(key, preview.data.preprocessing) if preview.data else ""

"""Which settings have no effect, given the others and the data."""

from collections.abc import Callable

from trainreel.engine.data.description import Preprocessing
from trainreel.engine.settings.recipe import Recipe
from trainreel.gui.jobs import Preview

_PRESETS_ONLY = {"model.hidden", "model.activation", "model.dropout", "model.batch_norm"}
_BATCHES_ONLY = {"training.shuffle", "training.batch_size", "training.last_batch"}
_TEXT_USES = {"path", "validation_path", "test_path", "format", "task", "validation_fraction", "tokens", "window"}
_NOT_FOR_TEXT = {"model.activation", "model.batch_norm", "training.shuffle"}
_ONLY_FOR: dict[str, tuple[set[str], Callable[[Preprocessing], object]]] = {
    "text": ({"data.tokens", "data.window"}, lambda data: data.tokens),
    "tables": ({"data.sheet", "data.separator", "data.decimal", "data.header_row"}, lambda data: data.is_table),
    "image files": ({"data.image_size", "data.resize"}, lambda data: data.image),
    "images": ({"data.augment"}, lambda data: len(data.input_shape) == 3),
    "classes": ({"data.unseen_labels", "training.class_weights"}, lambda data: data.classes),
}


def why_idle(key: str, recipe: Recipe, preview: Preview) -> str:
    """A few words that fit in the field; empty if the setting has an effect."""
    if recipe.why_unused(key) or (recipe.method.full_batch and key in _BATCHES_ONLY):
        return "Not used by this method" if recipe.method.full_batch else f"Not used by {recipe.method.title}"
    if key in _PRESETS_ONLY and recipe.model.source is not None:
        return "Only for presets"
    if key == "model.hidden" and recipe.model.kind == "lenet":
        return "Fixed in LeNet"
    if preview.data is None:
        return ""
    data, (section, _, name) = preview.data.preprocessing, key.partition(".")
    if data.tokens and (key in _NOT_FOR_TEXT or (section == "data" and name not in _TEXT_USES)):
        return "Not used for text"
    return next(
        (f"Only for {kind}" for kind, (keys, is_kind) in _ONLY_FOR.items() if key in keys and not is_kind(data)), ""
    )

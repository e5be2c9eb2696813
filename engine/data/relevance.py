"""Which settings have no effect on some data."""

from collections.abc import Callable

from trainreel.engine.data.description import Preprocessing

_TEXT_USES = {"path", "validation_path", "test_path", "format", "task", "validation_fraction", "tokens", "window"}
_NOT_FOR_TEXT = {"model.activation", "model.batch_norm", "training.shuffle"}
_ONLY_FOR: dict[str, tuple[set[str], Callable[[Preprocessing], object]]] = {
    "text": ({"data.tokens", "data.window"}, lambda data: data.tokens),
    "tables": ({"data.sheet", "data.separator", "data.decimal", "data.header_row"}, lambda data: data.is_table),
    "image files": ({"data.image_size", "data.resize"}, lambda data: data.image),
    "images": ({"data.augment"}, lambda data: len(data.input_shape) == 3),
    "classes": ({"data.unseen_labels", "training.class_weights"}, lambda data: data.classes),
}


def why_unused_for(key: str, data: Preprocessing) -> str:
    """Return a few words on why this data leaves a setting unused, or nothing if it has an effect."""
    section, _, name = key.partition(".")
    if data.tokens and (key in _NOT_FOR_TEXT or (section == "data" and name not in _TEXT_USES)):
        return "Not used for text"
    return next(
        (f"Only for {kind}" for kind, (keys, is_kind) in _ONLY_FOR.items() if key in keys and not is_kind(data)), ""
    )

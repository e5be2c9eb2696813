"""Which settings have no effect on some kind of data, so that the form can say so."""

from collections.abc import Callable

from trainreel.engine.data.description import Preprocessing

_TEXT_USES = {
    *("path", "validation_path", "test_path", "format", "encoding"),
    *("task", "validation_fraction", "test_fraction", "tokens", "window"),
}
_TABLE_USES = {"data.not_missing", "data.sheet", "data.separator", "data.decimal", "data.header_row"}
_NOT_FOR_TEXT = {"model.activation", "model.batch_norm", "training.shuffle"}
_NOT_FOR_WINDOWS = {"data.shape", "data.axes", "data.repeats", "data.unseen_labels"}
_ONLY_FOR: dict[str, tuple[set[str], Callable[[Preprocessing], object]]] = {
    "text": ({"data.tokens", "data.window"}, lambda data: data.tokens),
    "tables": (_TABLE_USES, lambda data: data.is_table or data.recording),
    "tables and text": ({"data.encoding"}, lambda data: data.is_table or data.recording or data.tokens),
    "image files": ({"data.image_size", "data.background"}, lambda data: data.image),
    "image files and recordings": ({"data.resize"}, lambda data: data.file_rule),
    "series": ({"data.gaps"}, lambda data: data.windows or data.recording),
    "images": ({"data.augment"}, lambda data: len(data.input_shape) == 3),
    "classes": ({"data.unseen_labels", "training.class_weights"}, lambda data: data.classes),
}


def why_unused_for(key: str, data: Preprocessing) -> str:
    """Return a few words on why this data leaves a setting unused, or nothing if it has an effect."""
    section, _, name = key.partition(".")
    if data.tokens and (key in _NOT_FOR_TEXT or (section == "data" and name not in _TEXT_USES)):
        return "Not used for text"
    if data.windows and key in _NOT_FOR_WINDOWS:
        return "Not used for a series"
    if key == "data.horizon" and data.windows and not data.windows.horizon:
        return "Only for a forecast"
    unmet = [kind for kind, (keys, is_kind) in _ONLY_FOR.items() if key in keys and not is_kind(data)]
    return f"Only for {unmet[0]}" if unmet else ""

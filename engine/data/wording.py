"""Prepared data in words, which are the same in the window, the report and the terminal."""

from trainreel.engine.data.description import DataDescription, Preprocessing, SplitName
from trainreel.engine.errors import listing, shape_text
from trainreel.engine.settings.sections import DataSettings


def split_title(split: SplitName, settings: DataSettings) -> str:
    """Return what a split is called. A fold run's test split is called by its fold, such as "fold 2"."""
    return f"fold {settings.fold}" if split == "test" and settings.folds != "off" else split


def data_facts(data: DataDescription, streamed: bool) -> list[tuple[str, str]]:
    """Return pairs of a title and a text. The text is empty where the fact does not apply."""
    preprocessing = data.preprocessing
    notes = [("Note", finding.in_terminal()) for finding in data.findings if not finding.is_warning]
    counts = ", ".join(f"{count:,} {split}" for split, count in data.rows.items())
    if (vocabulary := preprocessing.vocabulary) is not None:
        return [
            ("Task", f"{preprocessing.task}: predict the next of {len(vocabulary):,} different {preprocessing.tokens}"),
            ("Tokens", counts),
            ("Window", f"{preprocessing.input_shape[0]:,} {preprocessing.tokens}"),
            *notes,
        ]
    if _is_for_users_step(preprocessing):
        return [("Task", "whatever your own step does"), ("Samples", counts), *notes]
    classes = preprocessing.classes
    return [
        ("Task", preprocessing.task),
        ("Inputs", listing(preprocessing.inputs)),
        ("Channels", listing(preprocessing.recording.channels) if preprocessing.recording else ""),
        ("Input shape", shape_text(preprocessing.input_shape)),
        ("Categories", listing(f"{name} ({len(known):,})" for name, known in preprocessing.categories.items())),
        ("Target", listing(preprocessing.target)),
        ("Classes", f"{len(classes):,}: {listing(classes)}" if classes else ""),
        *_target_facts(preprocessing),
        *_window_facts(preprocessing),
        (f"{sample_name(preprocessing).capitalize()}s", counts),
        *((split.capitalize(), _class_counts_text(rows)) for split, rows in data.class_counts().items()),
        ("Memory", "streamed, since it is larger than data.memory_mb" if streamed else ""),
        *notes,
    ]


def _is_for_users_step(data: Preprocessing) -> bool:
    """Say whether only the user's step knows what a sample is. Its inputs and shape are then mere placeholders."""
    return data.traits.target == "as stored" and not data.target


def _target_facts(data: Preprocessing) -> list[tuple[str, str]]:
    layout, kind = data.target_layout, data.traits.target
    if kind == "labels":
        return [("Labels", f"{len(data.target_columns):,}: {listing(data.target_columns)}")]
    if layout is not None and kind == "class maps":
        return [("Target shape", f"{shape_text(layout.shape)}, each one of {layout.classes:,} classes")]
    return [("Target shape", shape_text(layout.shape))] if layout is not None and len(layout.shape) > 1 else []


def sample_name(data: Preprocessing) -> str:
    """Return what one sample is called where they are counted."""
    return "window" if data.windows else "recording" if data.recording else "row"


def _window_facts(data: Preprocessing) -> list[tuple[str, str]]:
    if (windows := data.windows) is None:
        return []
    return [
        ("History", windows.rows_in_words(windows.history)),
        ("Horizon", windows.rows_in_words(windows.horizon) if windows.horizon else ""),
        ("Stride", windows.rows_in_words(windows.stride) if windows.stride > 1 else ""),
        ("Split", "by time" if windows.is_split_by_time else f"in whole series of {windows.group}"),
    ]


def _class_counts_text(rows: dict[str, int]) -> str:
    return listing((f"{name} ({count:,})" for name, count in rows.items()), most=30) if any(rows.values()) else ""


def data_headline(data: DataDescription, streamed: bool) -> str:
    """Return a line that gives the size of each split, and what a sample is."""
    preprocessing = data.preprocessing
    sizes = {"training" if split == "train" else split: count for split, count in data.rows.items() if count}
    counts = listing(f"{count:,} {split}" for split, count in sizes.items())
    if preprocessing.vocabulary is not None:
        return f"A text of {counts} {preprocessing.tokens}, {len(preprocessing.vocabulary):,} of them different"
    if _is_for_users_step(preprocessing):
        return f"{counts} samples, which your own step gets as they are"
    if windows := preprocessing.windows:
        ahead = f", to forecast the next {windows.rows_in_words(windows.horizon)}" if windows.horizon else ""
        noun = "window" if [count for count in data.rows.values() if count][-1:] == [1] else "windows"
        return f"{counts} {noun} of {windows.rows_in_words(windows.history)}{ahead.replace('next 1 row', 'next row')}"
    shape = preprocessing.input_shape
    sample = shape_text(shape) + ("" if len(shape) > 1 else " value" if shape == (1,) else " values")
    return f"{counts} {sample_name(preprocessing)}s of {sample}{', streamed' if streamed else ''}"


def data_in_brief(data: DataDescription) -> str:
    """Return a few words, such as "150 rows, 3 classes"."""
    preprocessing, rows = data.preprocessing, sum(data.rows.values())
    if preprocessing.tokens:
        return f"{rows:,} {preprocessing.tokens}"
    if _is_for_users_step(preprocessing):
        return f"{rows:,} samples"
    kind = f"{len(preprocessing.classes):,} classes" if preprocessing.classes else preprocessing.task
    return f"{rows:,} {sample_name(preprocessing)}s, {kind}"

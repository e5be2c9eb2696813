"""The settings for the data."""

from typing import Annotated, Literal

from pydantic import Field, StrictStr, WithJsonSchema

from trainreel.engine.settings.declare import (
    Auto,
    Count,
    Flag,
    Location,
    Names,
    Number,
    Off,
    Positive,
    Section,
    Share,
    Sizes,
    Whole,
    setting,
)
from trainreel.engine.settings.tasks import TaskChoice

Resize = Literal["pad", "crop", "stretch"]
Axes = Annotated[
    StrictStr,
    Field(pattern=r"^n?(chw|hwc|hw|cl|lc|l)$"),
    WithJsonSchema({"phrase": "chw, hwc or hw for images; cl, lc or l for signals"}),
]
Name = Annotated[StrictStr, Field(min_length=1), WithJsonSchema({"phrase": "a name"})]
Separator = Annotated[
    StrictStr,
    Field(pattern=r'^(auto|tab|space|[^\w\n\r"])$'),
    WithJsonSchema({"phrase": "auto, tab, space or one sign"}),
]
Markers = Annotated[tuple[Number | StrictStr, ...], WithJsonSchema({"phrase": "a list of numbers or texts"})]
ImageSize = Annotated[
    tuple[Annotated[Count, Field(le=4096)], ...],
    Field(min_length=1, max_length=2),
    WithJsonSchema({"phrase": "a side, or [height, width], up to 4,096"}),
]

TABLE_SETTINGS = ("missing", "sheet", "separator", "decimal", "header_row")
READING_KEYS = tuple(f"data.{name}" for name in ("format", "inputs", *TABLE_SETTINGS))
"""The settings that say how to read a file, and so apply to new data as well."""


class DataSettings(Section):
    """The `data` section: where the data is, and how it is read, split and scaled."""

    path: Location | None = setting(None, "Source", "The data file or folder, or example:NAME.", common=True)
    validation_path: Location | None = setting(
        None, "Validation data", "Validation rows that are kept in a file of their own.", unset="none"
    )
    test_path: Location | None = setting(
        None, "Test data", "Test rows that are kept in a file of their own.", unset="none"
    )
    companions: Flag = setting(
        True, "Find splits", "Takes test and validation files that lie beside a file named like train.csv or x.tra."
    )
    format: Literal["auto", "hdf5", "hdf5_list", "npz", "npy", "matlab", "idx", "table", "images", "text"] = setting(
        "auto", "Format", "How to read the file; auto goes by its content."
    )
    inputs: Names | None = setting(None, "Inputs", "The columns or arrays that the model reads.", unset="guessed")
    target: Names | None = setting(
        None, "Target", "The columns or arrays that the model predicts. Classification takes one.", unset="guessed"
    )
    task: TaskChoice = setting("auto", "Task", "What to predict; auto goes by the target's values.")
    validation_fraction: Share = setting(
        0.1, "Validation share", "The share of rows held out to choose the best weights; 0 trains on all."
    )
    split: Literal["auto", "random", "ordered", "group"] = setting(
        "auto", "Split", "Auto holds out each class's share, ordered the last rows, and group whole groups."
    )
    group: Name | None = setting(
        None,
        "Group",
        "Rows that stay on one side of the split: a column or array, file, subfolder, or a pattern on file names.",
        unset="none",
    )
    repeats: Literal["keep", "drop"] = setting(
        "keep", "Repeated rows", "Drop leaves out validation and test rows whose inputs are also in training."
    )
    unseen_labels: Literal["keep", "drop"] = setting(
        "keep", "Unseen labels", "Drop leaves out validation and test rows whose label no training row has."
    )
    missing: Markers | None = setting(
        None, "Missing values", "More markers of a missing value, such as -999, matched by value.", unset="the usual"
    )
    sheet: Name | None = setting(None, "Sheet", "A workbook's sheet, by name or number.", unset="the first with data")
    separator: Separator = setting("auto", "Separator", "What separates a text table's columns.")
    decimal: Literal["auto", ".", ","] = setting("auto", "Decimal sign", "What comes before a number's fraction.")
    header_row: Whole | Auto | Off = setting(
        "auto", "Header row", "The line, from 1, that names a table's columns. With off they are c1, c2, …"
    )
    scale: Literal["auto", "none", "standard", "unit"] = setting(
        "auto",
        "Scaling",
        "Standard gives each column or channel mean 0 and deviation 1 on the training rows, and unit gives 0 to 1. "
        "Auto is unit for 8-bit images, else standard.",
    )
    shape: Sizes | None = setting(
        None, "Sample shape", "One sample's shape, for flattened images: [28, 28].", unset="as stored"
    )
    axes: Axes | None = setting(
        None, "Axes", "The stored order of a sample's channels, height, width or length.", unset="guessed"
    )
    image_size: ImageSize | Auto = setting(
        "auto", "Image size", "The size to which image files are brought. Auto is the commonest, at most 128 a side."
    )
    resize: Resize = setting("pad", "Resize by", "How an image of other proportions is made to fit.")
    augment: tuple[Literal["flip", "rotate", "crop"], ...] | None = setting(
        None, "Augment", "Seeded changes to training images: flip, rotate, crop.", unset="none"
    )
    tokens: Literal["characters", "words"] = setting("characters", "Tokens", "What a text is cut into.")
    window: Count = setting(32, "Window", "The tokens of a text that one step reads from each stream.")
    memory_mb: Positive | Auto = setting(
        "auto", "Memory (MB)", "Data larger than this is streamed. Auto is a third of the machine's memory."
    )

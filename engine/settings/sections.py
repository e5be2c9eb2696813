"""The settings for the data, its samples, the model, training and stopping."""

import re
import unicodedata
from functools import cache, partial
from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field, JsonValue, StrictInt, StrictStr

from trainreel.engine.settings.declare import (
    AnyPeriod,
    Auto,
    Count,
    ExactPeriod,
    Flag,
    Location,
    Names,
    NotNegative,
    Number,
    Off,
    Positive,
    Section,
    Share,
    Sizes,
    TimedPeriod,
    Whole,
    phrase,
    setting,
)
from trainreel.engine.settings.fixes import MAX_FIXES, read_exclude, read_relabel
from trainreel.engine.settings.tasks import TASKS, TaskChoice

Format = Literal[
    "auto", "hdf5", "hdf5_list", "npz", "npy", "matlab", "idx", "torch", "table", "images", "recordings", "text"
]
Resize = Literal["pad", "crop", "stretch"]
GapHandling = Literal["auto", "cut", "ignore"]
Axes = Annotated[
    StrictStr, Field(pattern=r"^n?(chw|hwc|hw|cl|lc|l)$"), phrase("chw, hwc or hw for images; cl, lc or l for signals")
]
Name = Annotated[StrictStr, Field(min_length=1), phrase("a name")]
Separator = Annotated[
    StrictStr, Field(pattern=r'^(auto|tab|space|[^\w\n\r"])$'), phrase("auto, tab, space or one sign")
]
Markers = Annotated[tuple[Number | StrictStr, ...], phrase("a list of numbers or texts")]
MarkersByColumn = Annotated[dict[StrictStr, Markers], phrase("a table of such lists by column, as in {glucose = [0]}")]
Texts = Annotated[tuple[StrictStr, ...], phrase("a list of texts")]


def _known_encoding(name: str) -> str:
    try:
        if name.lower() != "auto":
            "a".encode(name)
    except LookupError:
        raise ValueError("Python knows no text encoding of that name") from None
    return name.lower()


Encoding = Annotated[StrictStr, AfterValidator(_known_encoding), phrase("auto, or a name such as utf-8 or cp1251")]


@cache
def _known_zone(name: str) -> str:
    """Return a zone's name in its own letter case, which matters on some systems only."""
    names = {known.lower(): known for known in available_timezones()}
    if (found := names.get(name.strip().lower().replace(" ", "_"))) is None:
        raise ValueError("there is no time zone of that name")
    return found


TimeZone = Annotated[StrictStr, AfterValidator(_known_zone), phrase("a name such as Europe/Berlin or UTC")]
ImageSize = Annotated[
    tuple[Annotated[Count, Field(le=4096)], ...],
    Field(min_length=1, max_length=2),
    phrase("a side, or [height, width], up to 4,096"),
]
LastBatch = Literal["keep", "wrap", "drop"]
Device = Annotated[
    StrictStr, Field(pattern=r"^(auto|cpu|mps|cuda(:\d{1,3})?)$"), phrase("auto, cpu, cuda, cuda:N or mps")
]
Arguments = Annotated[dict[str, JsonValue], phrase("a table such as {width = 64}")]
Seed = Annotated[Whole, Field(le=2**32 - 1)]
MAX_WINDOW_ROWS = 100_000
WindowRows = Annotated[Count, Field(le=MAX_WINDOW_ROWS), phrase(f"a number of rows, from 1 to {MAX_WINDOW_ROWS:,}")]
FoldCount = Annotated[int, Field(strict=True, ge=2, le=100)]
MetricName = Annotated[StrictStr, Field(min_length=1), phrase("a metric's name")]
Ids = Annotated[list[Count | StrictStr], phrase(f"a list of up to {MAX_FIXES:,} ids, such as [12, 40]")]
LabelsById = Annotated[
    dict[StrictStr, StrictStr | StrictInt | Number], phrase('a table from id to label, such as {12 = "cat"}')
]

EVERY_COLUMN = "*"
"""In `data.missing`, the name that stands for all columns."""

TABLE_SETTINGS = ("missing", "not_missing", "sheet", "encoding", "separator", "decimal", "header_row")
READING_KEYS = tuple(f"data.{name}" for name in ("format", "inputs", *TABLE_SETTINGS))
"""The settings that say how to read a file, and so apply to new data as well."""
WINDOW_KEYS = ("data.time", "data.history", "data.horizon", "data.stride")
"""The settings that each ask for a table to be cut into windows."""
TIME_KEYS = ("data.gaps", "data.date_order", "data.time_zone")
"""Those that say how a series' times are read. New data is read by a run's own, unless others are given for it."""

_live = partial(setting, live=True)
_common = partial(setting, common=True)
_live_and_common = partial(setting, live=True, common=True)


class DataSettings(Section):
    """The `data` section: where the data is, and how it is read, split and scaled."""

    path: Location | None = _common(None, "Source", "The data file or folder, or example:NAME.")
    validation_path: Location | None = setting(
        None, "Validation data", "Validation rows that are kept in a file of their own.", unset="none"
    )
    test_path: Location | None = setting(
        None, "Test data", "Test rows that are kept in a file of their own.", unset="none"
    )
    companions: Flag = setting(
        True, "Find splits", "Takes test and validation files that lie beside a file named like train.csv or x.tra."
    )
    format: Format = setting("auto", "Format", "How to read the file; auto goes by its content.")
    inputs: Names | None = setting(None, "Inputs", "The columns or arrays that the model reads.", unset="guessed")
    target: Names | None = setting(
        None, "Target", "The columns or arrays that the model predicts. Classification takes one.", unset="guessed"
    )
    task: TaskChoice = setting("auto", "Task", "What to predict; auto goes by the target's values.")
    time: Names | None = setting(
        None, "Time", "The column that orders a series' rows, or its parts, as in year, month, day.", unset="guessed"
    )
    date_order: Literal["auto", "dmy", "mdy", "ymd"] = setting(
        "auto", "Date order", "Whether the day, the month or the year comes first in a series' dates such as 01/02/03."
    )
    time_zone: TimeZone | None = setting(
        None,
        "Time zone",
        "The time zone of a series whose clock follows summer time, such as Europe/Berlin.",
        unset="none",
    )
    history: WindowRows | None = setting(
        None,
        "History (rows)",
        "The rows of a series in each window that the model reads, or the length of each recording.",
        unset="suggested",
    )
    horizon: WindowRows | None = setting(None, "Horizon (rows)", "The rows ahead to forecast.", unset="1")
    stride: WindowRows = setting(1, "Stride", "The rows from the start of one window to the start of the next.")
    gaps: GapHandling = setting(
        "auto",
        "Gaps in time",
        "Auto takes a short gap as rows of missing values, and lets no window span a long one. "
        "Cut lets none span any. Ignore takes the rows as evenly spaced.",
    )
    validation_fraction: Share = _common(
        0.1,
        "Validation share",
        "The share of the rows that is held out to choose the best weights, such as 0.1. With 0, all are trained on.",
    )
    test_fraction: Share = _common(
        0.0,
        "Test share",
        "The share of the rows that is set aside for a final score, such as 0.2. Nothing is trained or chosen on them.",
    )
    folds: FoldCount | Off = setting(
        "off", "Folds", "Cuts the rows into this many folds, one of which the run is tested on. A sweep sets it."
    )
    fold: Count = setting(1, "Fold", "The fold, from 1, that the run is tested on.")
    split_seed: Seed | None = setting(
        None, "Split seed", "Fixes which rows are held out, whatever the run's seed.", unset="the run's seed"
    )
    split: Literal["auto", "random", "ordered", "group"] = _common(
        "auto",
        "Split",
        "Which rows are held out. Auto takes each class's share, ordered the last rows, and group whole groups.",
    )
    group: Name | None = setting(
        None,
        "Group",
        "Rows that stay on one side of the split: a column or array, file, subfolder, or a pattern on file names. "
        "For windows, the column that tells a file's series apart.",
        unset="none",
    )
    repeats: Literal["keep", "drop"] = setting(
        "keep", "Repeated rows", "Drop leaves out validation and test rows whose inputs are also in training."
    )
    unseen_labels: Literal["keep", "drop"] = setting(
        "keep", "Unseen labels", "Drop leaves out validation and test rows whose label no training row has."
    )
    missing: Markers | MarkersByColumn | None = setting(
        None, "Missing values", "More markers of a missing value, such as -999, matched by value.", unset="the usual"
    )
    not_missing: Texts | None = setting(
        None, "Not missing", "Texts such as NA that are real values in a table's columns of text.", unset="none"
    )
    encoding: Encoding = setting("auto", "Encoding", "How a table or a text stores its letters.")
    sheet: Name | None = setting(None, "Sheet", "A workbook's sheet, by name or number.", unset="the first with data")
    separator: Separator = setting("auto", "Separator", "What separates a text table's columns.")
    decimal: Literal["auto", ".", ","] = setting("auto", "Decimal sign", "What comes before a number's fraction.")
    header_row: Whole | Auto | Off = setting(
        "auto", "Header row", "The line, from 1, that names a table's columns. With off they are c1, c2, …"
    )
    scale: Literal["auto", "none", "standard", "robust", "unit", "pretrained"] = setting(
        "auto",
        "Scaling",
        "Standard gives each column or channel mean 0 and deviation 1 on the training rows, and unit gives 0 to 1. "
        "Robust goes by each input's median and quartiles, which far values do not move. "
        "Pretrained is a timm model's own. Auto is unit for 8-bit images without such a model, else standard.",
    )
    shape: Sizes | None = setting(
        None, "Sample shape", "One sample's shape, for flattened images, such as 28, 28.", unset="as stored"
    )
    axes: Axes | None = setting(
        None, "Axes", "The stored order of a sample's channels, height, width or length.", unset="guessed"
    )
    image_size: ImageSize | Auto = setting(
        "auto",
        "Image size",
        "The size to which image files are brought. Auto is the commonest, at most 128 a side, "
        "or the size that a timm model needs.",
    )
    resize: Resize = setting(
        "pad", "Resize by", "How an image of other proportions, or a recording of another length, is made to fit."
    )
    background: Literal["auto", "black", "white"] = setting(
        "auto",
        "Background",
        "What transparent images are laid on. Auto takes the one that their drawing shows against.",
    )
    augment: tuple[Literal["flip", "rotate", "crop"], ...] | None = setting(
        None, "Augment", "Seeded changes to training images: flip, rotate, crop.", unset="none"
    )
    tokens: Literal["characters", "words"] = setting("characters", "Tokens", "What a text is cut into.")
    window: Count = setting(32, "Window", "The tokens of a text that one step reads from each stream.")
    memory_mb: Positive | Auto = setting(
        "auto", "Memory (MB)", "Data larger than this is streamed. Auto is a third of the machine's memory."
    )

    @property
    def asks_for_windows(self) -> bool:
        """Whether a table is to be cut into windows. One of only times and values is, even unasked."""
        is_by_task = self.task in TASKS and TASKS[self.task].needs_windows
        return is_by_task or any((self.time, self.history, self.horizon, self.stride > 1))

    def missing_in(self, column: str) -> tuple[float | str, ...]:
        """Return the markers that `missing` gives for a column or an array."""
        if not isinstance(self.missing, dict):
            return self.missing or ()
        names = (EVERY_COLUMN, plain_name(column))
        return tuple(
            marker for name, markers in self.missing.items() if plain_name(name) in names for marker in markers
        )


def plain_name(name: str) -> str:
    """Return a column's name without what may differ between two files: letter case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFC", name)).casefold()


class SampleSettings(Section):
    """The `samples` section: fixes to single samples. An edit gives the whole new list or table."""

    exclude: Ids | None = _live(
        None,
        "Excluded",
        "Samples that are left out: by a table's line, a file's path or an array's row from 1.",
        unset="none",
        reader=read_exclude,
    )
    relabel: LabelsById | None = _live(
        None,
        "Relabelled",
        "New labels by sample: a class's name, or a number in the target's units. The files stay as they are.",
        unset="none",
        reader=read_relabel,
    )


class ModelSettings(Section):
    """The `model` section: a built-in network and its sizes, or the user's own code, or a timm model."""

    kind: Literal[
        "auto",
        "mlp",
        "ensemble",
        "cnn",
        "deep_cnn",
        "dilated_cnn",
        "lenet",
        "forecaster",
        "lstm",
        "pretrained",
        "python",
    ] = _common(
        "auto",
        "Network",
        "Auto is the model file, if any, or an MLP for columns, a CNN for images and signals, an LSTM for text, "
        "and for a forecast the forecaster: a linear map of the target's past, with an MLP of all inputs. "
        "An ensemble is many small MLPs with embeddings of the columns, made for tables. "
        "A dilated CNN is made for signals.",
    )
    hidden: Sizes | None = _common(
        None,
        "Hidden sizes",
        "An MLP's or LSTM's units in each layer, or a CNN's channels in each block, such as 64, 64.",
        unset="by network",
    )
    members: Annotated[Count, Field(le=256)] | None = setting(
        None, "Members", "The MLPs in an ensemble. Each learns by itself, and their answers are averaged.", unset="16"
    )
    embedding: Annotated[Whole, Field(le=64)] | None = setting(
        None,
        "Embedding size",
        "The curves that each member of an ensemble learns for each numeric column. With 0 it reads only the number.",
        unset="2",
    )
    position: Flag = setting(
        False, "Knows position", "Tells a dilated CNN where in a signal it is, for answers that depend on when."
    )
    activation: Literal["relu", "tanh", "sigmoid", "gelu", "silu", "elu", "leaky_relu"] = setting(
        "relu", "Activation", "The function between layers."
    )
    dropout: Share = setting(0.0, "Dropout", "The share of units switched off at random in each step.")
    batch_norm: Flag = setting(False, "Batch norm", "Normalises each hidden layer's output over the batch.")
    source: Location | None = setting(
        None, "Model file", "An nn.Module class or factory as file.py:name, or a timm model's name.", unset="none"
    )
    args: Arguments | None = setting(
        None, "Arguments", "Keyword arguments for the model file's class or factory, such as width = 64.", unset="none"
    )
    enlarge: Annotated[Count, Field(le=4096)] | Off = setting(
        "off",
        "Enlarge to",
        "A timm model enlarges smaller images until their longer side is this. One that is built for one size "
        "brings them to that.",
    )
    output: Literal["auto", "logits", "probabilities", "log_probabilities", "raw"] = setting(
        "auto",
        "Output is",
        "What your model's last layer gives. Auto looks at that layer. Raw is passed on as it is, and not read.",
    )
    weights: Location | None = setting(
        None, "First weights", "A .safetensors file, a state dict or an exported .h5 to start from.", unset="random"
    )
    freeze: Names | None = setting(
        None,
        "Freeze",
        "Layers or patterns such as conv* whose parameters do not train. For timm, backbone is all but the classifier.",
        unset="none",
    )

    @property
    def is_code(self) -> bool:
        return self.source is not None and re.search(r"(?i)\.py(:[\w.]*)?$", self.source) is not None

    @property
    def is_pretrained(self) -> bool:
        return self.source is not None and not self.is_code


class TrainingSettings(Section):
    """The `training` section: batches, periods, the seed and the device."""

    preset: Literal["classic", "tuned"] = _common(
        "classic",
        "Preset",
        "Fills in the settings that you have not set. Tuned goes by the data's shape, and classic never changes.",
    )
    shuffle: Flag = _live_and_common(
        True, "Shuffle", "Visits the rows in a new order each epoch. A change takes hold with the next epoch."
    )
    display_period: TimedPeriod = _live_and_common(
        100, "Display period", "The steps averaged into one log row and one point of the bold curve."
    )
    max_steps_per_second: Positive | Off = _live_and_common(
        "off", "Pace (steps/s)", "Slows the run down for watching; off is full speed."
    )
    batch_size: Count | Auto = _common(
        64, "Batch size", "The rows in each step, or streams for text. Auto is the most that fit in memory."
    )
    accumulate: Annotated[Count, Field(le=65_536)] = setting(
        1, "Accumulate", "The batches whose gradients make one step, for a larger batch than memory holds."
    )
    ema: Annotated[Share, Field(gt=0)] | Off = setting(
        "off",
        "Average weights",
        "The decay of a moving average of the weights, such as 0.99. The average is then scored and exported.",
    )
    validation_period: ExactPeriod = _live("1 epoch", "Validate every", "How often the validation rows are scored.")
    snapshot_period: AnyPeriod = _live(
        "30 s", "Snapshot every", "How often the run's whole state is saved. A crash loses no more than this."
    )
    snapshot_budget_mb: Positive = setting(
        256.0,
        "Snapshots (MB)",
        "The disk space for a run's snapshots. The first, the best and the last two always stay.",
    )
    last_batch: LastBatch = setting(
        "keep", "Last batch", "An epoch's short last batch is kept, filled from the next epoch, or dropped."
    )
    class_weights: Literal["none", "balanced"] = setting(
        "none", "Class weights", "Balanced makes each class count equally in the loss, however rare it is."
    )
    label_smoothing: Share = setting(
        0.0,
        "Label smoothing",
        "The share of each label that training spreads over all classes. Losses are shown and scored without it.",
    )
    seed: Seed = setting(0, "Seed", "Fixes the split, the first weights, the batch order and dropout.")
    device: Device = setting(
        "auto",
        "Device",
        "Where to train: cpu, cuda, cuda:1 or mps. Auto takes a GPU that works and is worthwhile, else the CPU.",
    )
    threads: Annotated[Count, Field(le=1024)] | Auto = setting(
        "auto", "Threads", "CPU threads for the arithmetic. Small models are fastest on one."
    )
    compile: Auto | Flag = setting(
        "auto",
        "Compile",
        "Compiles the whole step, or on CUDA makes it a graph. Auto does so for built-in networks, in long runs.",
    )
    precision: Literal["float32", "bfloat16"] = setting(
        "float32", "Precision", "The precision of the arithmetic in training. Weights, scores and exports stay float32."
    )
    deterministic: Flag = setting(
        True, "Deterministic", "Uses only kernels that repeat exactly. Off may be faster on a GPU, but replays drift."
    )
    workers: Annotated[Whole, Field(le=64)] | Auto = setting(
        "auto",
        "Workers",
        "Threads that read streamed data ahead, or processes that read a Dataset. The result does not depend on it.",
    )


class StopSettings(Section):
    """The `stop` section: when a run ends, and which of its weights count as the best."""

    max_epochs: Positive | Off | None = _live_and_common(
        None,
        "Epochs",
        "Stops after this many passes over the training rows, in all.",
        unset="20, unless steps or seconds are given",
    )
    max_steps: Count | Off | None = _live(None, "Steps", "Stops after this many steps, in all.", unset="off")
    max_seconds: Positive | Off | None = _live(
        None, "Seconds", "Stops after training this long, in all. Pauses do not count.", unset="off"
    )
    loss_goal: Number | Off = _live("off", "Loss goal", "Stops when an epoch's mean training loss is below this.")
    min_loss_decrease: NotNegative | Off = _live(
        "off", "Least decrease", "Stops when the mean training loss falls by less than this in an epoch."
    )
    patience: Count | Off = _live("off", "Patience", "Stops after this many validations in a row without a new best.")
    monitor: MetricName = setting("loss", "Best by", "The validation metric that defines the best weights.")
    direction: Literal["auto", "min", "max"] = setting(
        "auto",
        "Best is",
        "Whether the lowest or the highest value is best. Auto knows the built-in metrics, "
        "and names that end in accuracy, loss or error.",
    )
    restore_best: Flag = setting(True, "Use best weights", "Scores and exports the best weights, not the last.")

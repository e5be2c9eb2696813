"""The settings for the data, the model, training and stopping."""

from typing import Annotated, Literal

from pydantic import Field, StrictStr, WithJsonSchema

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
    setting,
)

Task = Literal["classification", "regression", "language"]
LastBatch = Literal["keep", "wrap", "drop"]
Axes = Annotated[
    StrictStr,
    Field(pattern=r"^n?(chw|hwc|hw|cl|lc|l)$"),
    WithJsonSchema({"phrase": "chw, hwc or hw for images; cl, lc or l for signals"}),
]
Device = Annotated[
    StrictStr,
    Field(pattern=r"^(auto|cpu|mps|cuda(:\d{1,3})?)$"),
    WithJsonSchema({"phrase": "auto, cpu, cuda, cuda:N or mps"}),
]
MetricName = Annotated[StrictStr, Field(min_length=1), WithJsonSchema({"phrase": "a metric's name"})]


class DataSettings(Section):
    path: Location | None = setting(None, "Source", "The data file or folder, or example:NAME.", common=True)
    validation_path: Location | None = setting(
        None, "Validation data", "Validation rows that are kept in a file of their own.", unset="none"
    )
    test_path: Location | None = setting(
        None, "Test data", "Test rows that are kept in a file of their own.", unset="none"
    )
    format: Literal["auto", "hdf5", "hdf5_list", "npz", "idx", "text"] = setting(
        "auto", "Format", "How to read the file; auto goes by its content."
    )
    inputs: Names | None = setting(None, "Inputs", "The arrays that the model reads.", unset="guessed")
    target: Names | None = setting(
        None, "Target", "The arrays that the model predicts. Classification takes one.", unset="guessed"
    )
    task: Literal["auto", Task] = setting("auto", "Task", "What to predict; auto goes by the target's values.")
    validation_fraction: Share = setting(
        0.1, "Validation share", "The share of rows held out to choose the best weights; 0 trains on all."
    )
    split: Literal["auto", "random", "ordered"] = setting(
        "auto", "Split", "Which rows are held out: auto keeps each class's share; ordered takes the last rows."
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
    tokens: Literal["characters", "words"] = setting("characters", "Tokens", "What a text is cut into.")
    window: Count = setting(32, "Window", "The tokens of a text that one step reads from each stream.")
    memory_mb: Positive | Auto = setting(
        "auto", "Memory (MB)", "Data larger than this is streamed. Auto is a third of the machine's memory."
    )


class ModelSettings(Section):
    kind: Literal["auto", "mlp", "cnn", "lenet", "lstm"] = setting(
        "auto", "Network", "Auto is an MLP for columns, a CNN for images and signals, an LSTM for text.", common=True
    )
    hidden: Sizes | None = setting(
        None,
        "Hidden sizes",
        "An MLP's or LSTM's units in each layer, or a CNN's channels in each block.",
        common=True,
        unset="by network",
    )
    activation: Literal["relu", "tanh", "sigmoid", "gelu", "silu", "elu", "leaky_relu"] = setting(
        "relu", "Activation", "The function between layers."
    )
    dropout: Share = setting(0.0, "Dropout", "The share of units switched off at random in each step.")
    batch_norm: Flag = setting(False, "Batch norm", "Normalises each hidden layer's output over the batch.")


class TrainingSettings(Section):
    shuffle: Flag = setting(
        True,
        "Shuffle",
        "Visits the rows in a new order each epoch. A change takes hold with the next epoch.",
        live=True,
        common=True,
    )
    display_period: TimedPeriod = setting(
        100,
        "Display period",
        "The steps averaged into one log row and one point of the bold curve.",
        live=True,
        common=True,
    )
    max_steps_per_second: Positive | Off = setting(
        "off", "Pace (steps/s)", "Slows the run down for watching; off is full speed.", live=True, common=True
    )
    batch_size: Count | Auto = setting(
        64, "Batch size", "The rows in each step, or streams for text. Auto is the most that fit in memory."
    )
    validation_period: ExactPeriod = setting(
        "1 epoch", "Validate every", "How often the validation rows are scored.", live=True
    )
    snapshot_period: AnyPeriod = setting(
        "30 s", "Snapshot every", "How often all state is saved: the most that a crash can cost.", live=True
    )
    snapshot_budget_mb: Positive = setting(
        256.0, "Snapshots (MB)", "Disk for a run's snapshots. The first and the last two always stay."
    )
    last_batch: LastBatch = setting(
        "keep", "Last batch", "An epoch's short last batch is kept, filled from the next epoch, or dropped."
    )
    seed: Annotated[Whole, Field(le=2**32 - 1)] = setting(
        0, "Seed", "Fixes the split, the first weights, the batch order and dropout."
    )
    device: Device = setting("auto", "Device", "Auto takes CUDA or MPS when present, else the CPU.")
    threads: Annotated[Count, Field(le=1024)] | Auto = setting(
        "auto", "Threads", "CPU threads for the arithmetic. Small models are fastest on one."
    )
    workers: Annotated[Whole, Field(le=64)] | Auto = setting(
        "auto", "Workers", "Threads that read streamed data ahead. The result does not depend on it."
    )


class StopSettings(Section):
    max_epochs: Positive | Off | None = setting(
        None,
        "Epochs",
        "Stops after this many passes over the training rows, in all.",
        live=True,
        common=True,
        unset="20, unless steps or seconds are given",
    )
    max_steps: Count | Off | None = setting(
        None, "Steps", "Stops after this many steps, in all.", live=True, unset="off"
    )
    max_seconds: Positive | Off | None = setting(
        None, "Seconds", "Stops after training this long, in all. Pauses do not count.", live=True, unset="off"
    )
    loss_goal: Number | Off = setting(
        "off", "Loss goal", "Stops when an epoch's mean training loss is below this.", live=True
    )
    min_loss_decrease: NotNegative | Off = setting(
        "off", "Least decrease", "Stops when the mean training loss falls by less than this in an epoch.", live=True
    )
    patience: Count | Off = setting(
        "off", "Patience", "Stops after this many validations in a row without a new best.", live=True
    )
    monitor: MetricName = setting("loss", "Best by", "The validation metric that defines the best weights.")
    direction: Literal["auto", "min", "max"] = setting(
        "auto",
        "Best is",
        "Whether the lowest or the highest value is best. Auto knows the built-in metrics, "
        "and names that end in accuracy, loss or error.",
    )
    restore_best: Flag = setting(True, "Use best weights", "Scores and exports the best weights, not the last.")

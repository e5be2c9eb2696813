"""What preparing the data found out. It is stored with each run, so that exports do not need the data."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, model_validator

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.image_rule import ImageRule
from trainreel.engine.data.recording_rule import RecordingRule
from trainreel.engine.data.target_layout import TargetLayout
from trainreel.engine.data.windows import Windows
from trainreel.engine.settings.tasks import TASKS, TaskChoice, TaskTraits

SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test")
FloatType = Literal["float32", "float64"]
FileRule = ImageRule | RecordingRule
"""How a file that is one sample is brought to the model's input."""
_SKEWED_RATIO = 5


def rare_among(class_rows: Sequence[int]) -> tuple[int, ...]:
    """Return the classes with at most a fifth of the commonest one's rows, if that has at least a fifth of all."""
    most = max(class_rows, default=0)
    if most * _SKEWED_RATIO < sum(class_rows):
        return ()
    return tuple(number for number, rows in enumerate(class_rows) if 0 < rows * _SKEWED_RATIO <= most)


class Scaling(BaseModel, frozen=True):
    """A standardisation, (value − offset) ÷ scale, with one pair for each column or channel."""

    offset: tuple[float, ...] = (0.0,)
    scale: tuple[float, ...] = (1.0,)
    fill: tuple[float, ...] | None = None
    """What takes the place of a missing value, before scaling."""
    is_robust: bool = False
    """Whether the offset and the fill are medians, and the scale is an interquartile range."""
    knots: tuple[tuple[float, ...], ...] = ()
    """With robust scaling, some quantiles of each numeric column once it is scaled. An ensemble's bins end at them."""

    @property
    def fill_name(self) -> str:
        """What messages call the value that fills a missing one."""
        return "median" if self.is_robust else "mean"

    def of_columns(self, columns: Sequence[int]) -> "Scaling":
        """Return the scaling of these of its columns, in this order, with no fill."""
        offset, scale = (tuple(each[at % len(each)] for at in columns) for each in (self.offset, self.scale))
        return Scaling(offset=offset, scale=scale)


class ValueRange(NamedTuple):
    """What one numeric column or channel held in training, so that other data can be compared with it."""

    low: float
    high: float
    typical: float
    """The median magnitude of its values other than zero, or 0 if there were too few."""
    leeway: float
    """A factor that widens the range, where the values were too few to tell what else is ordinary."""


class Preprocessing(BaseModel, frozen=True):
    """How stored values become what the model reads, and how its output is read back."""

    task: TaskChoice
    inputs: tuple[str, ...]
    target: tuple[str, ...]
    is_table: bool = False
    stored_type: str = "float32"
    raw_shape: tuple[int, ...] = ()
    """A sample as the user has it: one array's row, or the numeric columns or arrays side by side."""
    categories: dict[str, tuple[str, ...]] = {}
    """These inputs follow the numeric ones, one-hot. An empty or unseen value is all zeros."""
    image: ImageRule | None = None
    recording: RecordingRule | None = None
    windows: Windows | None = None
    """If a sample is a window of a series. It is stored as (history, columns), and `raw_shape` counts the numeric."""
    stored_shape: tuple[int, ...]
    """A sample is reshaped to this, and then its axes are put in the order `transpose`."""
    transpose: tuple[int, ...] = (0,)
    input_scaling: Scaling = Scaling()
    classes: tuple[str, ...] | None = None
    target_columns: tuple[str, ...] = ()
    """A name for each value of a target that is not a class. An image has one name for all its pixels."""
    target_scaling: Scaling = Scaling()
    target_layout: TargetLayout | None = None
    """For a target that is one array of several values. The first rules had none."""
    float_type: FloatType = "float32"
    """The type of the inputs and the target in a batch, unless they are integers."""
    vocabulary: tuple[str, ...] | None = None
    tokens: Literal["characters", "words"] | None = None
    verbatim: bool = False
    """Whether values are passed on unscaled and in their own shape, as a module given in Python expects."""

    @property
    def traits(self) -> TaskTraits:
        """What the task can do."""
        return TASKS[self.task]

    @property
    def file_rule(self) -> FileRule | None:
        """The rule by which each file is read, if each is one sample."""
        return self.image or self.recording

    @property
    def numeric_inputs(self) -> list[str]:
        """The inputs that are not categories."""
        return [name for name in self.inputs if name not in self.categories]

    @property
    def class_numbers(self) -> dict[str, int]:
        """The number of each class, by its name. It is empty if the target has no classes."""
        return {name: number for number, name in enumerate(self.classes or ())}

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one sample as the model reads it, channels first."""
        return tuple(self.stored_shape[axis] for axis in self.transpose)

    @property
    def horizon(self) -> int:
        """The rows that are forecast after each sample, or 0 if none are."""
        return self.windows.horizon if self.windows else 0

    @property
    def takes_integers(self) -> bool:
        """Whether the model reads integers, such as tokens, which are passed on unscaled."""
        return self.vocabulary is not None or (self.verbatim and self.stored_type.startswith("int"))

    @property
    def outputs(self) -> int:
        """The values that the model gives for a sample or, for class maps and tokens, for each position."""
        if self.target_layout is not None:
            return self.target_layout.classes if self.traits.target == "class maps" else self.target_layout.size
        return len(self.classes or self.vocabulary or self.target_columns)

    @property
    def window_settings(self) -> dict[str, Any]:
        """The settings that give the same windows again, though other rows or a later release may suggest others."""
        if self.windows is None:
            return {}
        return {
            "data.task": self.task,
            "data.time": self.windows.timing.columns or None,
            "data.history": self.windows.history,
        }

    def in_windows(self, windows: Windows) -> Self:
        """Return this preprocessing of a table's rows as that of their windows.

        A forecast's targets are its first inputs, and are scaled as those. Its values go step by step.
        """
        shapes = {name: (windows.history, *getattr(self, name)) for name in ("raw_shape", "stored_shape")}
        changes: dict[str, Any] = {"windows": windows, "transpose": (1, 0), **shapes}
        if windows.horizon:
            steps = range(1, windows.horizon + 1)
            names = (f"{name} +{step}" for step in steps for name in self.target)
            changes["target_columns"] = tuple(names) if windows.horizon > 1 else self.target
            changes["target_scaling"] = self.input_scaling.of_columns([*range(len(self.target))] * windows.horizon)
        return self.model_copy(update=changes)

    @property
    def by_row(self) -> Self:
        """The preprocessing of the table's rows that windows are cut from. Without windows it is itself."""
        if self.windows is None:
            return self
        shapes = {"raw_shape": self.raw_shape[1:], "stored_shape": self.stored_shape[1:], "transpose": (0,)}
        changes: dict[str, Any] = {"windows": None, **shapes}
        if self.windows.horizon:
            scaling = self.target_scaling.of_columns(range(len(self.target)))
            changes |= {"target_columns": self.target, "target_scaling": scaling}
        return self.model_copy(update=changes)

    def arranged(self, stored: Values) -> Values:
        """Return stored rows reshaped and transposed to (rows, *input_shape). They are not yet scaled."""
        return stored.reshape(-1, *self.stored_shape).transpose(0, *(axis + 1 for axis in self.transpose))


class DataDescription(BaseModel, frozen=True):
    """What preparing the data found: its preprocessing, each split's size, findings, and a hash of the values."""

    preprocessing: Preprocessing
    rows: dict[SplitName, int]
    """The size of each split. A text is counted in tokens."""
    class_rows: dict[SplitName, tuple[int, ...]] = {}
    input_ranges: tuple[ValueRange | None, ...] | None = None
    """One for each numeric column or channel, or None for one with too few values. Format 1 stored none."""
    units: dict[str, str] = {}
    """By column, the unit that all its cells were written with."""
    findings: tuple[Finding, ...] = ()
    companions: bool = False
    """Whether splits were found beside the data."""
    has_ids: bool = True
    """False if a stream, a sampler or a DataLoader's own batches keep the training samples from being numbered."""
    has_own_collate: bool = False
    """Whether a collate function of the user's makes the batches of their Datasets."""
    fingerprint: str

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        """Turn the warnings of a format 1 file, which are plain texts, into findings."""
        if "warnings" not in stored:
            return stored
        return {**stored, "findings": [{"kind": "other", "text": text} for text in stored["warnings"]]}

    @property
    def by_row(self) -> Self:
        """This description with `Preprocessing.by_row`, for checking the rows that windows are cut from."""
        return self.model_copy(update={"preprocessing": self.preprocessing.by_row})

    @property
    def warnings(self) -> list[str]:
        """The findings that deserve attention, as the terminal words them."""
        return [finding.in_terminal() for finding in self.findings if finding.is_warning]

    @property
    def offers(self) -> list[Finding]:
        """The findings that are no faults, but offer a way to a better model."""
        return [finding for finding in self.findings if finding.is_offer]

    @property
    def flattering(self) -> list[Finding]:
        """The warnings that the held-out scores may be too good, which belong beside any such score."""
        return [finding for finding in self.findings if finding.flatters]

    @property
    def why_not_excluded(self) -> str:
        """The reason that no sample can be excluded, or "" if they can."""
        if self.preprocessing.tokens:
            return "A language model reads its text as one stream, which has no samples to fix. Edit the text instead."
        if not self.has_ids:
            return (
                "An IterableDataset, a sampler or your own batching decides which sample comes where, so they have "
                "no ids. Give a Dataset with a length, in the usual order."
            )
        return ""

    @property
    def why_not_relabelled(self) -> str:
        """The reason that no sample can be relabelled, or "" if they can."""
        kind = self.preprocessing.traits.target
        if self.why_not_excluded:
            return self.why_not_excluded
        if self.preprocessing.windows and self.preprocessing.windows.horizon:
            cause = "A value that is forecast is also an input of the windows that follow"
        elif kind == "as stored":
            cause = "Only your own code knows what this target means"
        elif kind != "classes" and (kind != "numbers" or self.preprocessing.outputs > 1):
            cause = "This target has several values, and only a class or a single number can be relabelled"
        elif self.has_own_collate:
            cause = "Your collate_fn may move or mix the labels, so a new one could reach the wrong sample"
        else:
            return ""
        return f"{cause}. Exclude the sample instead, or correct it in the data."

    @property
    def label_choices(self) -> tuple[str, ...] | None:
        """The classes that a sample can be relabelled to, or None if a label is a number."""
        return self.preprocessing.classes

    @property
    def rare_classes(self) -> tuple[int, ...]:
        """The numbers of the rare classes. All splits count, so that every fold and seed of a sweep has the same."""
        return rare_among([sum(rows) for rows in zip(*self.class_rows.values(), strict=True)])

    def rows_by_class(self) -> dict[str, dict[SplitName, int]]:
        """Return each class's rows in each split. It is empty if the target has no classes."""
        return {
            name: {split: counts[number] for split, counts in self.class_rows.items()}
            for number, name in enumerate(self.preprocessing.classes or ())
        }

    def row_counts(self, split: SplitName) -> tuple[int, ...]:
        """Return a split's rows of each class or, without classes, just their number."""
        return self.class_rows.get(split) or (self.rows[split],)

    def class_counts(self) -> dict[SplitName, dict[str, int]]:
        """Return each split's rows of each class. It is empty if the target has no classes."""
        classes = self.preprocessing.classes or ()
        return {split: dict(zip(classes, counts, strict=True)) for split, counts in self.class_rows.items()}

    @property
    def training_samples(self) -> int:
        """The number of samples that batches are made of. A text's sample is `data.window` tokens long."""
        length = self.preprocessing.input_shape[0] if self.preprocessing.tokens else 1
        return self.rows["train"] // length

    def as_json(self) -> dict[str, object]:
        """Return the object that `trainreel inspect --json` prints."""
        preprocessing = self.preprocessing
        return {
            "task": preprocessing.task,
            "rows": self.rows,
            "input_shape": preprocessing.input_shape,
            "inputs": preprocessing.inputs,
            "target": preprocessing.target,
            "categories": preprocessing.categories,
            "classes": preprocessing.classes,
            "class_counts": self.class_counts(),
            "windows": preprocessing.windows and preprocessing.windows.as_json(),
            "vocabulary_size": len(preprocessing.vocabulary) if preprocessing.vocabulary else None,
            "warnings": self.warnings,
            "findings": [finding.model_dump() for finding in self.findings],
        }

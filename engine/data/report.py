"""What was understood of the data. It is stored with each run, and is all that exports need."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from trainreel.engine.data.source import Values
from trainreel.engine.settings.sections import Task

SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test")


class Scaling(BaseModel):
    """(value − offset) ÷ scale, with one pair for each column or channel."""

    model_config = ConfigDict(frozen=True)

    offset: tuple[float, ...] = (0.0,)
    scale: tuple[float, ...] = (1.0,)
    fill: tuple[float, ...] | None = None
    """What takes the place of a missing value, before scaling."""


class Preprocessing(BaseModel):
    """How stored values become what the model reads, and how its output is read back."""

    model_config = ConfigDict(frozen=True)

    task: Task
    inputs: tuple[str, ...]
    target: tuple[str, ...]
    stored_shape: tuple[int, ...]
    """A sample is reshaped to this, and then its axes are put in the order `transpose`."""
    transpose: tuple[int, ...] = (0,)
    input_scaling: Scaling = Scaling()
    classes: tuple[str, ...] | None = None
    target_columns: tuple[str, ...] = ()
    target_scaling: Scaling = Scaling()
    vocabulary: tuple[str, ...] | None = None
    tokens: Literal["characters", "words"] | None = None
    verbatim: bool = False
    """For a user's own module, which gets whole-number inputs and the target's shape as they are."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        """Channels first."""
        return tuple(self.stored_shape[axis] for axis in self.transpose)

    @property
    def outputs(self) -> int:
        return len(self.classes or self.vocabulary or self.target_columns)

    def arranged(self, stored: Values) -> Values:
        return stored.reshape(-1, *self.stored_shape).transpose(0, *(axis + 1 for axis in self.transpose))


class DataReport(BaseModel):
    model_config = ConfigDict(frozen=True)

    preprocessing: Preprocessing
    rows: dict[SplitName, int]
    """Tokens, for text."""
    class_rows: dict[SplitName, tuple[int, ...]] = {}
    warnings: tuple[str, ...] = ()
    fingerprint: str

    def as_json(self) -> dict[str, object]:
        """The object that `trainreel inspect --json` prints."""
        steps = self.preprocessing
        return {
            "task": steps.task,
            "rows": self.rows,
            "input_shape": steps.input_shape,
            "inputs": steps.inputs,
            "target": steps.target,
            "classes": steps.classes,
            "vocabulary_size": len(steps.vocabulary) if steps.vocabulary else None,
            "warnings": self.warnings,
        }

"""What an experiment records about a run, apart from its steps and weights."""

import hashlib
import json
import math
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, computed_field

from trainreel.engine.data.report import SPLITS, DataReport, SplitName
from trainreel.engine.settings.recipe import Edit, Recipe

StopReason = Literal[
    "diverged",
    "loss_goal",
    "min_loss_decrease",
    "patience",
    "max_seconds",
    "max_steps",
    "max_epochs",
    "stopped",
    "failed",
    "interrupted",
]
Scores = dict[str, float | dict[str, float]]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class Plan(Record):
    """What `auto` chose, and whatever else the exact weights depend on."""

    step: int = 0
    """From which it holds."""
    device: str
    threads: int
    batch_size: int
    window_rows: int | None = None
    """The rows in a streamed window; None when the data is resident."""
    compiled: bool = False
    ranks: int = 1
    torch: str
    trainreel: str


class ModelReport(Record):
    name: str
    parameters: int
    code: str = ""
    """Plain PyTorch that builds a preset as `model`. It is shown to users, and never run."""


class Code(Record):
    """A user's model file, and the neighbours that it imports, by their paths from its folder."""

    entry: str
    name: str
    files: dict[str, str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def sha256(self) -> str:
        """Always worked out afresh, so a file cannot claim the hash of code that is trusted."""
        return hashlib.sha256(json.dumps([self.entry, self.name, sorted(self.files.items())]).encode()).hexdigest()


class Header(Record):
    """What is known before step 1."""

    recipe: Recipe
    relative_paths: dict[str, str] = {}
    data: DataReport
    model: ModelReport
    code: Code | None = None
    plans: tuple[Plan, ...]
    given: tuple[str, ...] = ()
    """The arguments of the Python API whose objects a resume needs again."""
    started: str


class Measurement(Record):
    """Values taken between steps, on the validation rows or by an extension."""

    step: int
    epoch: float
    seconds: float
    source: Literal["validation", "extension"]
    values: dict[str, float]
    text: str = ""
    """What a language model wrote."""


class Note(Record):
    step: int
    text: str


class Outcome(Record):
    """Where a run stands. It is rewritten with each snapshot, and when the run ends."""

    steps: int = 0
    epochs: float = 0.0
    saved_step: int = 0
    weights_sha256: str | None = None
    best_step: int | None = None
    scored_step: int = 0
    samples_per_second: float | None = None
    stop_reason: StopReason | None = None
    message: str = ""
    closing: Measurement | None = None
    """The validation after the last step, if it fell off the period. Resuming discards it."""
    scores: dict[SplitName, Scores] = {}

    @property
    def went_wrong(self) -> bool:
        return self.stop_reason in ("diverged", "failed")


@dataclass(frozen=True)
class Run:
    id: int
    header: Header
    outcome: Outcome
    edits: tuple[Edit, ...] = ()
    """In the order in which they apply, scripted ones included."""
    measurements: tuple[Measurement, ...] = ()
    notes: tuple[Note, ...] = ()

    def settings_at(self, step: int) -> Recipe:
        """The recipe with the values as last typed, once the edits up to `step` have applied."""
        return self.header.recipe.changed({edit.setting: edit.value for edit in self.edits if edit.step <= step})

    def as_json(self) -> dict[str, Any]:
        """The object that `trainreel show --json` prints."""
        summary: dict[Any, Any] = {
            "run": self.id,
            **self.outcome.model_dump(exclude={"closing", "scores"}),
            **{split: self.outcome.scores.get(split) for split in SPLITS},
            "edits": [edit.model_dump() for edit in self.edits],
            "notes": [note.model_dump() for note in self.notes],
            "plan": self.header.plans[-1].model_dump(),
            "recipe": self.header.recipe.model_dump(mode="json", exclude_none=True, exclude={"edits"}),
        }
        return {name: _finite(value) for name, value in summary.items()}


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value

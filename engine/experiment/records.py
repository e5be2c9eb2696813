"""What an experiment records about a run, apart from its steps and weights."""

import hashlib
import json
import math
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, computed_field, model_validator

from trainreel.engine.data.description import SPLITS, DataDescription, SplitName
from trainreel.engine.errors import InputError
from trainreel.engine.settings.catalog import SETTINGS
from trainreel.engine.settings.plan import Plan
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


class ModelDescription(Record):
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


class Origin(Record):
    """Where a branch left its parent. If that is deleted, this names the nearest ancestor that is left."""

    run: int
    step: int


class Label(Record):
    """What the user has written about a run, and whether it is left out of the plots."""

    name: str = ""
    notes: str = ""
    hidden: bool = False


class Header(Record):
    """What is known before step 1."""

    recipe: Recipe
    relative_paths: dict[str, str] = {}
    data: DataDescription
    model: ModelDescription
    code: Code | None = None
    plans: tuple[Plan, ...]
    given: tuple[str, ...] = ()
    """The arguments of the Python API whose objects a resume needs again."""
    extensions: tuple[str, ...] = ()
    """The class names of the user's extensions, which a resume needs again too."""
    started: str
    origin: Origin | None = None
    until: int | None = None
    """A step that the run is first taken to, whatever its limits say."""
    group: str | None = None
    """Equal for the runs of one recipe over several seeds."""

    @model_validator(mode="before")
    @classmethod
    def _extensions_apart(cls, stored: Any) -> Any:
        """Format 1 lists extensions among `given`, as phrases."""
        if "extensions" in stored:
            return stored
        given, prefix = stored.get("given", ()), "the extension "
        return stored | {
            "group": stored.get("repeat"),
            "given": [name for name in given if not name.startswith(prefix)],
            "extensions": [name.removeprefix(prefix) for name in given if name.startswith(prefix)],
        }

    @property
    def needs_objects(self) -> bool:
        """Whether the run was handed objects in Python, which its file does not hold."""
        return bool(self.given or self.extensions)

    def plan_at(self, step: int) -> Plan:
        """The one under which the run goes on from this step."""
        return [plan for plan in self.plans if plan.step <= step][-1]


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
    refused: str = ""
    """The setting, if this is the answer to an edit from another process."""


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
    paused: bool = False
    tally: tuple[int, ...] = ()
    """Of the run's other rows, by which a lost one is noticed."""

    @property
    def went_wrong(self) -> bool:
        return self.stop_reason in ("diverged", "failed")


@dataclass(frozen=True)
class Run:
    id: int
    metadata: Header
    outcome: Outcome
    edits: tuple[Edit, ...] = ()
    """In the order in which they apply, scripted ones included."""
    measurements: tuple[Measurement, ...] = ()
    notes: tuple[Note, ...] = ()
    label: Label = field(default_factory=Label)

    @property
    def header(self) -> Header:
        return self.metadata

    @property
    def title(self) -> str:
        return f"Run {self.id}, {self.label.name}" if self.label.name else f"Run {self.id}"

    def settings_at(self, step: int) -> Recipe:
        """The recipe with the values as last typed, once the edits up to `step` have applied."""
        return self.header.recipe.edited(edit for edit in self.edits if edit.step <= step)

    def as_recipe(self, steps: int) -> Recipe:
        """The recipe that trains this run's first steps again, at full speed."""
        if not steps:
            raise InputError(f"Run {self.id} has no saved steps, so there is nothing to train again. Resume it first.")
        if self.header.needs_objects:
            raise InputError(
                f"Run {self.id} was handed objects in Python, which a recipe cannot hold. Keep its script."
            )
        recipe = self.header.recipe
        limits = {key: "off" for key, setting in SETTINGS.items() if key.startswith("stop.") and setting.live}
        ends = limits | {"stop.max_steps": steps, "training.max_steps_per_second": "off"}
        edits = tuple(edit for edit in self.edits if edit.step < steps and edit.setting not in ends)
        return recipe.changed(ends).model_copy(update={"edits": edits, "plan": self.header.plans[0]})

    def as_json(self) -> dict[str, Any]:
        """The object that `trainreel show --json` prints."""
        summary: dict[Any, Any] = {
            "run": self.id,
            **self.outcome.model_dump(exclude={"closing", "scores", "paused", "tally"}),
            "name": self.label.name,
            "remarks": self.label.notes,
            "parent": self.header.origin and self.header.origin.run,
            "branch_step": self.header.origin and self.header.origin.step,
            **{split: self.outcome.scores.get(split) for split in SPLITS},
            "edits": [edit.model_dump() for edit in self.edits],
            "notes": [note.model_dump(exclude={"refused"}) for note in self.notes],
            "plan": self.header.plans[-1].model_dump(),
            "recipe": self.header.recipe.model_dump(mode="json", exclude_none=True, exclude={"edits", "plan"}),
        }
        return {name: _finite(value) for name, value in summary.items()}


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value

"""What an experiment records about a run, apart from its steps and weights."""

import hashlib
import json
import math
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, TypeAdapter, computed_field

from trainreel.engine.data.description import SPLITS, DataDescription, SplitName
from trainreel.engine.errors import InputError, as_input_error
from trainreel.engine.experiment.abilities import Ability, why_external_run_cannot
from trainreel.engine.settings.fixes import FIX_KEYS
from trainreel.engine.settings.optimizer import OWN
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Edit, Recipe
from trainreel.engine.settings.sweeps import Place

_Limit = Literal["loss_goal", "min_loss_decrease", "patience", "max_seconds", "max_steps", "max_epochs"]
StopReason = Literal[_Limit, "diverged", "stopped", "failed", "interrupted", "finished", "pruned"]
Scores = dict[str, float | dict[str, float]]
HOW_TO_TUNE = " To use that, set training.preset to tuned."
"""How the verdict on a run that was still improving ends. The window has a button in its place."""


class Record(BaseModel):
    """A frozen value that is stored as JSON."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class TensorForm(Record):
    """A tensor without its values: enough to make up one like it."""

    shape: tuple[int, ...]
    dtype: str
    low: float
    mean: float
    high: float


class ModelCall(Record):
    """The arguments with which a user's step called the model, or its child `layer`.

    In them, `{"tensor": N}` stands for one of `tensors`, and `{"dict": …}`, `{"tuple": …}` and `{"list": …}` for those.
    """

    layer: str = ""
    args: list[JsonValue]
    kwargs: dict[str, JsonValue]
    tensors: tuple[TensorForm, ...]


class ModelDescription(Record):
    """A model as users are shown it."""

    name: str
    parameters: int
    code: str = ""
    """Plain PyTorch that builds a built-in network as `model`. It is shown to users, and never run."""
    calls: tuple[ModelCall, ...] = ()
    """How it was called on a few batches of different sizes, if those came from a user's Datasets."""
    warning: str = ""
    """What an export or a prediction must say, since it gives the model its inputs otherwise than training did."""


class Code(Record):
    """A user's model file, and the neighbours that it imports, by their paths from its folder."""

    entry: str
    name: str
    files: dict[str, str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def sha256(self) -> str:
        """The hash of the source. It is worked out afresh, so that a file cannot claim the hash of trusted code."""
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


def check_run_name(name: object) -> None:
    if not isinstance(name, str):
        raise InputError(f"A run's name is text, not {type(name).__name__}. Pass it through str().")
    with as_input_error("The run's name cannot be stored", "Choose another.", UnicodeError):
        name.encode()


class Group(Record):
    """Runs that belong together, and what defines them, such as a sweep's ranges."""

    kind: Literal["seeds", "folds", "sweep"]
    definition: dict[str, JsonValue] = {}


def now() -> str:
    """Return the time as a header's `started` holds it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


class BaseHeader(Record):
    """What is known before step 1 of any run."""

    started: str
    origin: Origin | None = None
    group: str | None = None
    place: dict[str, int] = {}
    """Which member of its group it is, such as its `seed` and its `fold`."""


class ExternalHeader(BaseHeader):
    """The header of a run that Trainreel only records: a user's own loop, or another tool's log."""

    kind: Literal["watched", "imported"]
    source: str
    """The script, or the log's folder."""
    abilities: tuple[Ability, ...] = ()
    settings: dict[str, JsonValue] = {}
    """The settings that can be steered, with their values at the start."""
    fixed: dict[str, JsonValue] = {}
    """Any other settings that apply to it, such as `stop.monitor`."""
    model: ModelDescription | None = None
    model_names: tuple[str, ...] = ()
    """If it has several models, the names that their weights are kept under."""
    optimizer: str = ""
    """The class names of its optimizers."""
    device: str = ""
    ranks: int = 1
    expected_steps: int | None = None
    """The step at which its loop means to end, if that is known."""
    abandoned: tuple[tuple[int, int], ...] = ()
    """For an imported log, the rows that remain of each stretch that a restart dropped: a start and a stop from 0."""

    @property
    def recipe(self) -> Recipe:
        """Its first settings, in the form that viewers know. It names no data and no model, so it trains nothing."""
        own = {"optimizer.kind": OWN, "optimizer.clip_norm": "off", "stop.max_steps": self.expected_steps or "off"}
        return Recipe().changed(own | self.fixed | self.settings).completed(None)


class Header(BaseHeader):
    """What is known before step 1 of a run that Trainreel trains."""

    kind: Literal["trained"] = "trained"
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
    taken: tuple[str, ...] = ()
    """The names that the run takes from its model file, besides the model, `loss`, `metrics` and `datasets`."""
    left_to_code: tuple[str, ...] = ()
    """The settings that were not set, and that the user's code gave or could have."""
    set_by_user: tuple[str, ...] | None = None
    """The settings that were set, of all that `recipe` has. A run from before the presets did not record them."""
    set_by_preset: tuple[str, ...] = ()
    """The settings that the tuned preset filled in. Either list may hold `schedules`."""
    digests: dict[str, str] = {}
    """A hash of the code of each object in `given`, by which a resume notices that it has been handed another."""
    until: int | None = None
    """A step that the run is first taken to, whatever its limits say."""

    @property
    def planned_recipe(self) -> Recipe:
        """The recipe with the run's first plan, which says by what rules its data is read."""
        return self.recipe.model_copy(update={"plan": self.plans[0]})

    @property
    def data_warnings(self) -> list[str]:
        """The warnings about the data that the run's settings have not dealt with, as the terminal words them."""
        return [finding.in_terminal() for finding in self.data.findings if finding.is_open(self.recipe)]

    @property
    def needs_objects(self) -> bool:
        """Whether the run was handed objects in Python, which its file does not hold."""
        return bool(self.given or self.extensions)

    def plan_at(self, step: int) -> Plan:
        """Return the plan under which the run goes on from this step."""
        return [plan for plan in self.plans if plan.step <= step][-1]


AnyHeader = Annotated[Header | ExternalHeader, Field(discriminator="kind")]
_ANY_HEADER: TypeAdapter[AnyHeader] = TypeAdapter(AnyHeader)


def parse_header(body: bytes) -> AnyHeader:
    """Return the header of a run of any kind, from its stored JSON."""
    return _ANY_HEADER.validate_json(body)


class Measurement(Record):
    """Values taken between steps: on the validation rows, by an extension, or of the machine's load."""

    step: int
    epoch: float
    seconds: float
    source: Literal["validation", "extension", "machine"]
    values: dict[str, float]
    text: str = ""
    """What a language model wrote."""


class FixedRows(Record):
    """How many of a split's rows the fixes leave out, and how many of the rest they give another label."""

    excluded: int = 0
    relabelled: int = 0
    digest: str = ""
    """Equal for fixes that do the same to the split, and "" for none."""

    def text(self, split: str) -> str:
        """Return a phrase such as "3 test rows excluded and 1 relabelled"."""
        rows = f"{'training' if split == 'train' else split} row"
        if not (self.excluded or self.relabelled):
            return f"the {rows}s as the data has them"
        count, action = (self.excluded, "excluded") if self.excluded else (self.relabelled, "relabelled")
        more = f" and {self.relabelled:,} relabelled" if self.excluded and self.relabelled else ""
        return f"{count:,} {rows}{'' if count == 1 else 's'} {action}{more}"

    def caveat(self, split: str) -> str:
        """Return the sentence that goes beside a score on these held-out rows. `split` is a word for them."""
        return f"The {split} score is with {self.text(split)}, so it cannot be compared with one on the data as given."


class Note(Record):
    """Something that the user was told about a run."""

    step: int
    text: str
    refused: str = ""
    """The setting or the command that was refused, if this answers a request from another process."""
    command: str = ""
    """The command that this logs, such as `pause`. It belongs in the log, and is no news to whoever sent it."""
    is_warning: bool = False
    """Whether a Python program that trains is told of it too, through `logging`."""
    fixed: dict[SplitName, FixedRows] = {}
    """If it says that fixes have changed the validation or the test rows: those splits, as they now stand."""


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
    fixed: dict[SplitName, FixedRows] = {}
    """The splits whose rows were not as the data has them when they were scored."""
    verdict: str = ""
    """A warning about the scores, which is read as the run's last note. Resuming discards it."""
    was_improving: bool = False
    """Whether the verdict says that a limit cut the run short, and names the tuned preset."""
    paused: bool = False
    tally: tuple[int, ...] = ()
    """A summary of the run's other rows, by which a lost one is noticed."""
    artifacts: tuple[str, ...] = ()
    resumes: int = 0

    @property
    def test_caveat(self) -> str:
        """What must be said beside the test score if fixes have changed its rows, or else ""."""
        return self.fixed["test"].caveat("test") if "test" in self.fixed and "test" in self.scores else ""

    @property
    def went_wrong(self) -> bool:
        return self.stop_reason in ("diverged", "failed")


@dataclass(frozen=True)
class Run:
    """A stored run of any kind, without its steps and snapshots."""

    id: int
    metadata: AnyHeader
    outcome: Outcome
    _: KW_ONLY
    edits: tuple[Edit, ...] = ()
    """In the order in which they apply, scripted ones included."""
    measurements: tuple[Measurement, ...] = ()
    notes: tuple[Note, ...] = ()
    label: Label = field(default_factory=Label)

    @property
    def header(self) -> Header:
        """The header of a run that Trainreel trained. For any other run, this raises an InputError that says why."""
        if isinstance(self.metadata, ExternalHeader):
            raise InputError(f"Run {self.id} was {self.metadata.kind}, not trained by Trainreel, so it has no recipe.")
        return self.metadata

    @property
    def title(self) -> str:
        return f"Run {self.id}, {self.label.name}" if self.label.name else f"Run {self.id}"

    @property
    def place(self) -> Place | None:
        """Which run of its sweep this is, if it belongs to one."""
        return Place.from_header(self.metadata.place) if self.metadata.group else None

    @property
    def live_settings(self) -> list[str]:
        """The settings that can be edited while the run trains."""
        if isinstance(self.metadata, ExternalHeader):
            return list(self.metadata.settings)
        return [key for key, setting in self.header.recipe.settings.items() if setting.live]

    def why_not(self, ability: Ability) -> str:
        """Return the reason that the run cannot do this, or "" if it can."""
        if isinstance(self.metadata, ExternalHeader):
            is_able = ability in self.metadata.abilities
            return "" if is_able else why_external_run_cannot(ability, self.id, self.metadata.kind)
        if ability == "roll_back":
            return f"Run {self.id} needs no rolling back, since it can be rewound exactly. Branch it instead."
        if ability == "resume" and self.outcome.stop_reason == "diverged":
            return f"Run {self.id} cannot go on. {self.outcome.message}"
        return ""

    def require(self, ability: Ability) -> None:
        """Raise `InputError` if the run cannot do this."""
        if reason := self.why_not(ability):
            raise InputError(reason)

    def settings_at(self, step: int) -> Recipe:
        """Return the recipe with the values as last typed, once the edits up to `step` have applied."""
        return self.metadata.recipe.edited(edit for edit in self.edits if edit.step <= step)

    def as_recipe(self, steps: int) -> Recipe:
        """Return the recipe that trains this run's first steps again, at full speed."""
        if not steps:
            raise InputError(f"Run {self.id} has no saved steps, so there is nothing to train again. Resume it first.")
        if self.header.needs_objects:
            raise InputError(
                f"Run {self.id} was handed objects in Python, which a recipe cannot hold. Keep its script."
            )
        recipe = self.header.recipe
        limits = {key: "off" for key in self.live_settings if key.startswith("stop.")}
        ends = limits | {"stop.max_steps": steps, "training.max_steps_per_second": "off"}
        # A fix at the last step changes no weights, but it does change the scores.
        applied = [
            edit for edit in self.edits if edit.step < steps or (edit.step == steps and edit.setting in FIX_KEYS)
        ]
        edits = tuple(edit for edit in applied if edit.setting not in ends)
        return recipe.changed(ends).model_copy(update={"edits": edits, "plan": self.header.plans[0]})

    def as_json(self) -> dict[str, Any]:
        """Return the object that `trainreel show --json` prints."""
        origin = self.metadata.origin
        inner = {"closing", "scores", "fixed", "verdict", "was_improving", "paused", "tally", "artifacts", "resumes"}
        summary: dict[Any, Any] = {
            "run": self.id,
            "kind": self.metadata.kind,
            **self.outcome.model_dump(exclude=inner),
            "name": self.label.name,
            "remarks": self.label.notes,
            "parent": origin and origin.run,
            "branch_step": origin and origin.step,
            "sweep": self.metadata.group,
            "place": self.place._asdict() | {"fold": self.place.fold or None} if self.place else None,
            **{split: self.outcome.scores.get(split) for split in SPLITS},
            "fixed": {split: rows.model_dump(exclude={"digest"}) for split, rows in self.outcome.fixed.items()},
            "edits": [edit.model_dump() for edit in self.edits],
            "notes": [note.model_dump(include={"step", "text"}) for note in self.notes],
            "plan": None,
            "recipe": None,
        }
        if isinstance(self.metadata, Header):
            summary["plan"] = self.header.plans[-1].model_dump()
            summary["recipe"] = self.header.recipe.model_dump(mode="json", exclude_none=True, exclude={"edits", "plan"})
        return {name: finite_or_none(value) for name, value in summary.items()}


def finite_or_none(value: Any) -> Any:
    """Return a value for JSON, in which a number that is not finite is None, also within dicts and lists."""
    if isinstance(value, list):
        return list(map(finite_or_none, value))
    if isinstance(value, dict):
        return {name: finite_or_none(item) for name, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value

"""The keys of the dicts that the Python API returns. They are plain dicts, the same as `--json` prints."""

from typing import Any, Literal, TypedDict


class EditSummary(TypedDict):
    """A change of a live setting, applied once `step` steps were done."""

    step: int
    setting: str
    value: Any


class NoteSummary(TypedDict):
    """A notice in a run's log."""

    step: int
    text: str


class FixedSummary(TypedDict):
    """How many of a split's rows were left out, and how many of the rest had another label."""

    excluded: int
    relabelled: int


class PlaceSummary(TypedDict):
    """Which run of a sweep this is. `final` is the model on all rows that follows a cross-validation."""

    candidate: int
    seed: int
    fold: int | None
    final: bool


class RunSummary(TypedDict):
    """A run: where it stands, why it ended, its scores and its settings. A number that is not finite is None."""

    run: int
    kind: Literal["trained", "watched", "imported"]
    steps: int
    epochs: float
    saved_step: int
    weights_sha256: str | None
    best_step: int | None
    scored_step: int
    samples_per_second: float | None
    stop_reason: str | None
    message: str
    name: str
    remarks: str
    parent: int | None
    branch_step: int | None
    sweep: str | None
    place: PlaceSummary | None
    train: dict[str, Any] | None
    """Each metric of the scored weights, by name; likewise `validation` and `test`."""
    validation: dict[str, Any] | None
    test: dict[str, Any] | None
    fixed: dict[str, FixedSummary]
    """The splits whose rows were not as the data has them when they were scored."""
    edits: list[EditSummary]
    notes: list[NoteSummary]
    plan: dict[str, Any] | None
    recipe: dict[str, Any] | None


class SpreadSummary(TypedDict):
    """Each metric's mean and standard deviation on held-out rows, over folds and seeds."""

    mean: dict[str, float]
    sd: dict[str, float]


class CandidateSummary(SpreadSummary):
    """One set of values for the settings that a sweep varies, with the numbers of its runs and their scores."""

    candidate: int
    settings: dict[str, Any]
    state: Literal["waiting", "running", "stopped", "done", "pruned", "failed"]
    runs: list[int]
    remark: str


class SweepSummary(TypedDict):
    """A sweep: its candidates as `groups`, the best of them by `metric`, and the run to export as `model`."""

    sweep: str
    kind: Literal["seeds", "folds", "sweep"]
    finished: bool
    metric: str
    groups: list[CandidateSummary]
    best: CandidateSummary | None
    final: int | None
    model: int | None
    test: dict[str, float] | None
    baselines: dict[str, SpreadSummary]
    caution: str
    problem: str


class VerifySummary(TypedDict):
    """Whether a replay gave the stored weights and, if not, the first step whose loss differed."""

    verified: bool
    message: str
    run: int | None
    steps: int | None
    weights_sha256: str | None
    replayed_sha256: str | None
    first_difference: int | None


class PredictSummary(TypedDict):
    """Which weights gave a file of predictions, for how many rows, and what to know about those rows."""

    run: int
    weights: Literal["best", "last"]
    step: int
    rows: int
    warnings: list[str]


class CalibrateSummary(TypedDict):
    """How a run's outputs now become answers. `step`, `split` and `rows` say what that was fitted to, if anything."""

    run: int
    step: int | None
    split: Literal["validation", "out-of-fold"] | None
    rows: int | None
    positive: str | None
    threshold: float | None
    sensitivity: float | None
    """As reached on the validation or out-of-fold rows; likewise `specificity`."""
    specificity: float | None
    probabilities: bool
    coverage: float | None
    margins: dict[str, float] | None
    """By target, how far its interval reaches on either side of the prediction."""
    floors: dict[str, float] | None
    """By target, if several series are forecast. `margins` then multiply a window's mean change plus this."""
    warnings: list[str]


class ExportSummary(TypedDict):
    """What an export wrote, and how far the file's answers were from the app's."""

    run: int
    weights: Literal["best", "last"]
    step: int
    files: list[str]
    weights_sha256: str
    largest_difference: float | None
    warnings: list[str]


class FixesSummary(TypedDict):
    """The table of a run's fixes that was written."""

    run: int
    files: list[str]
    warnings: list[str]


class ImportSummary(TypedDict):
    """The runs of the logs that were imported, the numbers of those that are new or have grown, and what was amiss."""

    runs: list[RunSummary]
    changed: list[int]
    warnings: list[str]

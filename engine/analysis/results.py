"""A model's results on a split: its scores, each row's answer and loss, and the worst samples."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from trainreel.engine.analysis.batch_samples import dataset_samples, judged
from trainreel.engine.analysis.calibrating import calibrated
from trainreel.engine.analysis.decisions import DecisionCurves, decision_curves
from trainreel.engine.analysis.judging import WORST, judge_rows
from trainreel.engine.analysis.samples import Sample, read_samples, spaced_out, worst_first
from trainreel.engine.analysis.surface import Surface, surface_of
from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.fixes import NO_FIXES, SplitFixes
from trainreel.engine.data.prepare.datasets import DatasetData
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.data.prepare.series.lines import SeriesLines, WindowPlaces
from trainreel.engine.experiment.calibration import UNCALIBRATED, Calibration
from trainreel.engine.monitoring.headline import HeadlineRule
from trainreel.engine.monitoring.sweeps import Spread
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.building import BuiltRun
from trainreel.engine.tasks.answers import Answers, PooledFit
from trainreel.engine.training.fix_notes import count_fixes


@dataclass(frozen=True, kw_only=True)
class Pooled:
    """The folds that some results are pooled from."""

    runs: tuple[int, ...]
    count: int
    """The number of folds, whether or not their runs are done."""
    rows: Values
    """The number that each row of the results has in the training data."""
    sizes: tuple[int, ...]
    """How many of those rows, which come run by run, each of `runs` answered."""
    baselines: dict[str, Spread]
    flattery: str
    """Why their score may be too good, or "" if nothing suggests so."""
    caveat: str
    """A warning that fixes have changed the folds' rows, or "" if none have."""
    unlike: str
    """Why the folds no longer stand for the final model whose results these are, or "" if they do."""
    has_rivals: bool
    """Whether other settings were scored on the same folds, for the best to be picked."""


@dataclass(frozen=True, kw_only=True)
class Results:
    """How the weights of one step do on each row of a split or, if they are `pooled`, each fold's on its own rows."""

    step: int
    split: SplitName
    scores: Spread
    losses: Values
    uncalibrated: Answers
    worst: tuple[Sample, ...] = ()
    surface: Surface | None = None
    windows: WindowPlaces | None = None
    """Where in time the rows lie, if they are a series' windows and their answers can be drawn along it."""
    pooled: Pooled | None = None
    headline: HeadlineRule = field(default_factory=HeadlineRule)
    calibration: Calibration = UNCALIBRATED
    """The run's calibration, which may have been fitted to other weights. `scores` and `losses` never follow it."""
    are_weights_chosen: bool = True
    """Whether the validation rows pick the weights, which are otherwise just the last."""
    fixes: SplitFixes = NO_FIXES
    """The split's fixes when it was judged. Its excluded samples have no row here."""

    @property
    def caveat(self) -> str:
        """What must be said beside a held-out score if its rows are not what they seem, or else ""."""
        if self.pooled:
            return f"{self.pooled.caveat} {self.pooled.unlike}".strip()
        return count_fixes(self.fixes).caveat(self.split) if self.fixes and self.split != "train" else ""

    @property
    def applied(self) -> Calibration:
        """The calibration that the answers follow. Of one for other weights, only the positive class is left."""
        calibration = self.calibration
        return calibration if calibration.holds_for(self.step) else Calibration(positive=calibration.positive)

    @property
    def worst_rows(self) -> Values:
        """The rows of the `worst` samples."""
        return spaced_out(worst_first(self.losses), self.windows, WORST)

    @cached_property
    def answers(self) -> Answers:
        return calibrated(self.uncalibrated, self.applied)

    @cached_property
    def curves(self) -> DecisionCurves | None:
        """The ROC and precision-recall curves, if the model decides between two classes."""
        return decision_curves(confusion) if (confusion := self.answers.confusion) else None

    def with_calibration(self, calibration: Calibration) -> "Results":
        found = replace(self, calibration=calibration)
        if found.applied.threshold == self.applied.threshold is None:
            return found
        pairs = zip(self.worst, self.worst_rows.tolist(), strict=False)
        return replace(
            found, worst=tuple(replace(each, predicted=found.answers.in_words(row)[1]) for each, row in pairs)
        )


def results(built: BuiltRun, split: SplitName, step: int, on_progress: ProgressCallback) -> Results:
    """Evaluate the weights that the model has now, which are those of `step`."""
    data = built.data
    scores, losses, columns, maps, seen = judge_rows(built, split, on_progress)
    answers = built.trainer.task.answers(*columns) if columns else Answers()
    windows = windows_in_time(data, split, answers)
    rows = spaced_out(worst_first(losses), windows, WORST)
    if split not in data.splits:
        worst = tuple(judged(seen[row], row, losses, answers) for row in rows.tolist())
    else:
        worst = read_samples(data.splits[split], rows, losses, answers, maps=maps)
        if not columns and seen[rows[0]].pictures:
            pairs = zip(worst, rows.tolist(), strict=True)
            worst = tuple(replace(each, pictures=seen[row].pictures, columns=()) for each, row in pairs)
    has_plane = answers.confusion or (answers.fit and not isinstance(answers.fit, PooledFit))
    surface = surface_of(built, split) if has_plane and split in data.splits else None
    return Results(
        step=step,
        split=split,
        scores=Spread.of([scores]),
        losses=losses,
        uncalibrated=answers,
        worst=worst,
        surface=surface,
        windows=windows,
        headline=HeadlineRule.of(built.header),
        are_weights_chosen=built.header.recipe.stop.restore_best,
        fixes=data.fixes_of(split),
    )


def windows_in_time(
    data: PreparedData, split: SplitName, answers: Answers, rows: Values | None = None
) -> WindowPlaces | None:
    """Return `Results.windows` for the answers on a split or, instead, on these rows of its arrays."""
    lines = SeriesLines.of(data)
    if lines is None or not (answers.confusion or (answers.fit and set(answers.fit.targets) <= set(lines.columns))):
        return None
    return lines.places_of(split, rows)


def samples_of(data: PreparedData, found: Results, rows: Values) -> tuple[Sample, ...]:
    """Read these rows of some results from their data, as a person can judge them. Later fixes do not move them."""
    data = data.fixed({found.split: found.fixes})
    ids = found.pooled.rows if found.pooled else None
    if isinstance(data, DatasetData):
        if ids is not None:
            data = replace(data, datasets={**data.datasets, found.split: replace(data.datasets["train"], chosen=ids)})
        return dataset_samples(data, found.split, rows, found.losses, found.answers)
    if ids is None:
        return read_samples(data.splits[found.split], rows, found.losses, found.answers)
    return read_samples(data.splits["train"].with_every_row(), rows, found.losses, found.answers, ids)

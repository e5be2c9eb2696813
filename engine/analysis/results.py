"""A model's answer and loss for each row of a split and, with two inputs, for the whole plane."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from trainreel.engine.analysis.batch_samples import dataset_samples, judged, sample_in_batch
from trainreel.engine.analysis.calibrating import calibrated
from trainreel.engine.analysis.decisions import DecisionCurves, decision_curves
from trainreel.engine.analysis.samples import Sample, input_titles, read_samples, spaced_out, worst_first
from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.fixes import NO_FIXES, SplitFixes
from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.data.prepare.datasets import DatasetData
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.data.prepare.series.lines import SeriesLines, WindowPlaces
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.calibration import UNCALIBRATED, Calibration
from trainreel.engine.experiment.records import Scores
from trainreel.engine.monitoring.headline import HeadlineRule
from trainreel.engine.monitoring.sweeps import Spread
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.building import BuiltRun
from trainreel.engine.tasks.answers import Answers, GivesMaps, Maps, PooledFit
from trainreel.engine.tasks.base import StepResult, Task
from trainreel.engine.training.fix_notes import counted
from trainreel.engine.training.torch_state import preserve_rng_and_modes

WORST = 30
_GRID = 80
_MARGIN = 0.08
_ROWS_AT_ONCE = 1600
_Kept = TypeVar("_Kept")


@dataclass(frozen=True)
class Surface:
    """What a model of two inputs answers all over their plane."""

    names: list[str]
    inputs: Values
    """Each row's two inputs, in their own units."""
    corners: Values
    """The lowest pair and the highest."""
    answers: Answers
    """At each point of a square grid, the first input changing fastest. Only the predictions mean anything."""


@dataclass(frozen=True, kw_only=True)
class Pooled:
    """The folds that some results are pooled from."""

    runs: tuple[int, ...]
    count: int
    """Of all the folds, whether or not their runs are done."""
    rows: Values
    """The number that each row of the results has in the training data."""
    sizes: tuple[int, ...]
    """How many of those rows, which come run by run, each of `runs` answered."""
    baselines: dict[str, Spread]
    flattery: str
    """Why their score may be too good, or "" if nothing suggests so."""
    caveat: str
    """That fixes have changed the folds' rows, or "" if none have."""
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
    """The run's, which may have been fitted to other weights. `scores` and `losses` never follow it."""
    are_weights_chosen: bool = True
    """Whether the validation rows pick the weights, which are otherwise just the last."""
    fixes: SplitFixes = NO_FIXES
    """Those of the split when it was judged. Its excluded samples have no row here."""

    @property
    def caveat(self) -> str:
        """What must be said beside a held-out score if its rows are not what they seem, or else ""."""
        if self.pooled:
            return f"{self.pooled.caveat} {self.pooled.unlike}".strip()
        return counted(self.fixes).caveat(self.split) if self.fixes and self.split != "train" else ""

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
        """Those of a decision between two classes."""
        return decision_curves(confusion) if (confusion := self.answers.confusion) else None

    def with_calibration(self, calibration: Calibration) -> "Results":
        found = replace(self, calibration=calibration)
        if found.applied.threshold == self.applied.threshold is None:
            return found
        pairs = zip(self.worst, self.worst_rows.tolist(), strict=False)
        return replace(
            found, worst=tuple(replace(each, predicted=found.answers.in_words(row)[1]) for each, row in pairs)
        )


class Judged(NamedTuple):
    """One pass over a split: its scores, each row's loss, the task's `answer_columns`, and more of the worst rows."""

    scores: Scores
    losses: Values
    columns: list[Values]
    maps: dict[int, Maps]
    seen: dict[int, Sample]
    """Samples as they were in their batches, where the data or the answers cannot show them."""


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
    surface = _surface(built, split) if has_plane and split in data.splits else None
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


def judge_rows(built: BuiltRun, split: SplitName, on_progress: ProgressCallback) -> Judged:
    """Take the model over a split, with the weights that it has now."""
    task, data = built.trainer.task, built.data
    if not task.traits.judges_rows:
        raise InputError("A language model has no rows to judge one by one. See Generated text, beside the log.")
    maps, seen = _Worst[Maps](), _Worst[Sample]()
    latest: deque[Batch] = deque(maxlen=1)
    tally = task.tally(data, split, on_progress, keeps_answers=True)

    def see(batch: Batch) -> None:
        latest.append(batch)
        if tally is not None:
            tally.see(batch)

    def keep(result: StepResult) -> list[Tensor | Values]:
        losses = task.sample_losses(result)[0].cpu().double().numpy()
        read = _read_if_possible(task, result)
        if read is None or split not in data.splits:
            seen.add(losses, partial(sample_in_batch, data, split, latest[0], result))
        if read is None:
            return [losses]
        if tally is not None:
            return [losses, *tally.add(result)]
        predicted, target = read
        if isinstance(task, GivesMaps) and (found := task.maps(predicted, target)):
            maps.add(losses, lambda row: Maps(found.actual[[row]], found.predicted[[row]], found.are_classes))
        return [losses, *task.answer_columns(predicted, target)]

    found = built.trainer.evaluator.evaluate(split, on_progress, keep=keep, on_batch=see)
    losses, *columns = found.kept
    return Judged(found.scores, losses, tally.columns() if tally else columns, maps.by_row, seen.by_row)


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


class _Worst(Generic[_Kept]):
    """Keeps something large of the worst rows so far, since that of a whole split would not fit in memory."""

    def __init__(self) -> None:
        self.by_row: dict[int, _Kept] = {}
        self._rows = self._losses = np.zeros(0, np.int64)
        self._rows_seen = 0

    def add(self, losses: Values, make: Callable[[int], _Kept]) -> None:
        """Take in the next batch. `make` gives what to keep of its row of this number."""
        first, self._rows_seen = self._rows_seen, self._rows_seen + len(losses)
        rows, losses = np.append(self._rows, np.arange(first, self._rows_seen)), np.append(self._losses, losses)
        kept = np.sort(worst_first(losses)[:WORST])
        self._rows, self._losses = rows[kept], losses[kept]
        self.by_row = {row: self.by_row[row] if row < first else make(row - first) for row in self._rows.tolist()}


def answer_columns(task: Task, output: object, target: Tensor) -> tuple[Values, ...]:
    """Return the task's `answer_columns` for a model's output, or refuse one that cannot be read."""
    return task.answer_columns(*_read(task, output, target))


def _read_if_possible(task: Task, result: StepResult) -> tuple[Values, Values] | None:
    """Return None for an output that only the user's own loss or step understands."""
    if not task.traits.answers_rows or task.output_kind == "raw":
        return None
    try:
        return _read(task, result.output, result.target)
    except InputError:
        return None


def _read(task: Task, output: object, target: Tensor) -> tuple[Values, Values]:
    if not isinstance(output, Tensor) or not isinstance(target, Tensor):
        kind = type(output).__name__
        raise InputError(f"The model gives a {kind}, which cannot be read as answers. Return a tensor.")
    target = target.detach().cpu()
    target = target.float() if target.dtype == torch.bfloat16 else target  # NumPy has no such type
    return task.read_output(output.detach().cpu(), torch.float64).numpy(), target.numpy()


def _surface(built: BuiltRun, split: SplitName) -> Surface | None:
    trainer = built.trainer
    preprocessing = trainer.task.preprocessing
    if preprocessing.input_shape != (2,) or preprocessing.categories or preprocessing.takes_integers:
        return None
    inputs, targets = zip(*(batch.tensors for batch in trainer.loader.batches(split, _ROWS_AT_ONCE)), strict=True)
    scaled = torch.cat(inputs).cpu().numpy()
    span = np.ptp(scaled, axis=0)
    margin = _MARGIN * np.where(span > 0, span, 1)
    corners = np.stack([scaled.min(0) - margin, scaled.max(0) + margin])
    centres = corners[0] + (np.arange(_GRID)[:, None] + 0.5) / _GRID * (corners[1] - corners[0])
    grid = torch.tensor(np.stack(np.meshgrid(*centres.T), axis=2).reshape(-1, 2), dtype=inputs[0].dtype)
    with preserve_rng_and_modes(trainer.model, trainer.device), torch.no_grad():
        output = torch.cat([trainer.model.eval()(points.to(trainer.device)) for points in grid.split(_ROWS_AT_ONCE)])
    blank = targets[0].new_zeros(len(grid), *targets[0].shape[1:])
    names = [title for titles in input_titles(built.data.splits[split]).values() for title in titles]
    scaling = preprocessing.input_scaling
    in_units, corners = (values.astype(np.float64) * scaling.scale + scaling.offset for values in (scaled, corners))
    return Surface(names, in_units, corners, trainer.task.answers(*answer_columns(trainer.task, output, blank)))

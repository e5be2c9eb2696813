"""Predicting with a stored run, for new data or for one of its splits, and writing the answers as CSV."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from trainreel.engine.analysis.evaluating import OUT_OF_FOLD, chosen_split, refuse_settings_without_data
from trainreel.engine.analysis.examining import Which, rebuilt, stored_weights
from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import ConcatArrays, memory_budget
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.prepare.case_fields import case_fields
from trainreel.engine.data.prepare.checks.outside import OutsideRange
from trainreel.engine.data.prepare.datasets import DatasetData
from trainreel.engine.data.prepare.new_data import NewData, best_reading, new_reading
from trainreel.engine.data.prepare.series.cutting import WindowArrays
from trainreel.engine.errors import InputError, shape_text
from trainreel.engine.experiment.calibration import UNCALIBRATED, Calibration, calibration_for, warning_on_branch
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.answering import (
    answer_table,
    changes_for,
    doubts_of,
    examine_stored,
    predict_rows,
    stored_task,
)
from trainreel.engine.export.destination import refuse_replacing_inputs
from trainreel.engine.export.predictions import Columns, Predictions, refuse_other_suffix, write_predictions
from trainreel.engine.export.row_sources import DatasetRows, NewRows, Piece, RowSource, SplitRows
from trainreel.engine.export.window_rows import LogRows, RowsAhead, WindowRows
from trainreel.engine.monitoring.folds import finished_folds, is_final_model
from trainreel.engine.runs.building import Builder
from trainreel.engine.settings.plan import Plan
from trainreel.engine.summaries import PredictSummary
from trainreel.engine.tasks.base import Task

_ROWS_AT_ONCE = 256
_SHAPE_THE_DATA = ("data", "model", "training_step", "collate_fn")
"""The user's objects on which the rows of a split depend."""


@dataclass(frozen=True)
class Predicted:
    """Which weights gave a file of predictions, and for how many rows."""

    run: int
    weights: Which
    step: int
    rows: int
    warnings: tuple[str, ...]
    _: KW_ONLY
    is_out_of_fold: bool = False

    def as_json(self) -> PredictSummary:
        return PredictSummary(
            run=self.run, weights=self.weights, step=self.step, rows=self.rows, warnings=list(self.warnings)
        )

    def verdict(self, out: Path) -> str:
        origin = f"with the {self.weights} weights of run {self.run}, from step {self.step:,}"
        origin = "each by the fold that did not learn from its row" if self.is_out_of_fold else origin
        return " ".join([f"Wrote predictions to {out}, {self.rows:,} in all, {origin}.", *self.warnings])


class Predictor:
    """Answers for rows with a stored run's weights, following its calibration."""

    def __init__(
        self,
        builder: Builder,
        reel: Reel,
        number: int | None,
        *,
        which: Which | None = None,
        model: nn.Module | None = None,
        calibration: Calibration | None = None,
    ) -> None:
        """`model` is the one that the run was handed in Python, if it was. `calibration` replaces the run's own."""
        self.builder, self.reel, self.run = builder, reel, reel.run(number)
        self._which, self._model = which, model
        self.run.require("run_model")
        self.task, header = stored_task(self.run), self.run.header
        if self.task.leaves_inputs_to_step(header.recipe, header.model.calls):
            raise InputError(
                f"Only run {self.run.id}'s own code knows how data reaches its model, so no file can be predicted "
                "from. Export it as .onnx or .pt2, and run that."
            )
        self.weights = stored_weights(reel, self.run, which)
        self.calibration = calibration or calibration_for(reel, self.run, self.weights.step)
        self.findings: list[Finding] = []
        """What was found in the rows that have been predicted so far."""

    @property
    def warnings(self) -> list[str]:
        """The warnings about the model itself, which hold for any rows."""
        found = self.weights.warning, self.run.header.model.warning, warning_on_branch(self.reel, self.run)
        return list(filter(None, found))

    def read(self, location: str, changes: Mapping[str, Any]) -> NewData:
        """Open new data. `changes` say how to read it."""
        header = self.run.header
        settings = new_reading(header.recipe, changes)
        self.builder.on_progress("Reading the data", 0)
        return best_reading(location, self.task.preprocessing, settings, header.plans[0].data_rules)

    def rows_in(self, new: NewData, with_target: ConcatArrays | None = None) -> RowSource:
        """Return what is predicted of new data. `with_target` is its samples, if their target has been found."""
        trained = self.run.header.data
        if new.grid is None:
            return NewRows(new, trained, with_target)
        assert with_target is None or isinstance(with_target, WindowArrays)
        return RowsAhead(new, trained) if trained.preprocessing.horizon else LogRows(new, trained, with_target)

    def of_rows(self, source: RowSource) -> Generator[Predictions, None, None]:
        """Yield the answers for all these rows, a piece at a time."""
        run, task, done = self.run, self.task, 0
        at_once = max(min(_ROWS_AT_ONCE, 4 * run.header.plans[-1].batch_size), 1)
        samples = source.count // source.rows_per_sample
        names = [] if source.table else [each.name for each in case_fields(run.header.data)]
        with (
            rebuilt(run, self.weights.weights, trust_code=self.builder.trust_code, given=self._model) as model,
            _threads_of(run.header.plans[-1]),
        ):
            for piece in source.pieces(at_once):
                if not done:
                    examine_stored(model, task, piece.stored[:at_once])
                batches = []
                for start in range(0, len(piece.stored), at_once):
                    self.builder.on_progress("Predicting", min((done + start) / samples, 1))
                    batches.append(predict_rows(model, task, piece.stored[start : start + at_once]))
                done += len(piece.stored)
                changes = changes_for(model, task, piece.stored, self.calibration)
                yield _predictions(source, piece, batches, task, self.calibration, changes=changes, input_names=names)
        self.findings += source.findings(self.builder.on_progress)

    def of_split(self, split: str) -> Generator[Predictions, None, None]:
        """Yield the answers for a split's rows. Out-of-fold rows come fold by fold, each from that fold's run."""
        if split != OUT_OF_FOLD:
            yield from self.of_rows(self._rows_of(chosen_split(self.run, split)))
            return
        if not is_final_model(self.run):  # a fold's own calibration says nothing of the other folds
            self.calibration = UNCALIBRATED
        for fold in finished_folds(self.reel, self.run):
            predictor = Predictor(
                self.builder, self.reel, fold.id, which=self._which, model=self._model, calibration=self.calibration
            )
            for piece in predictor.of_split("test"):
                number = np.full(len(piece.rows), fold.header.recipe.data.fold)
                yield replace(piece, known=[*piece.known, ("fold", number)])
            of_fold = f"In fold {fold.header.recipe.data.fold}: "
            self.findings += [each.model_copy(update={"text": of_fold + each.text}) for each in predictor.findings]

    def _rows_of(self, split: SplitName) -> RowSource:
        header = self.run.header
        needed = {"given": tuple(name for name in header.given if name in _SHAPE_THE_DATA), "extensions": ()}
        data = self.builder.stored_data(replace(self.run, metadata=header.model_copy(update=needed)))
        if isinstance(data, DatasetData):
            return DatasetRows(data, split)
        rows, budget = data.splits[split], memory_budget(header.recipe.data)
        if isinstance(rows.concat, WindowArrays):
            return WindowRows(rows, header.data, budget)
        return SplitRows(rows, OutsideRange(rows.concat, header.data), budget)


def predict(
    predictor: Predictor,
    location: str | None,
    out: Path,
    *,
    split: str | None,
    changes: Mapping[str, Any],
    keep_columns: bool = False,
    flag_outside: bool = False,
) -> Predicted:
    """Write to `out` the answers for the new data at `location`, which `changes` say how to read, or for a split.

    With `keep_columns`, a table's line numbers and its own columns follow the answers. With `flag_outside`, a column
    says which inputs are outside the training range.
    """
    if (location is None) == (split is None):
        problem = "Nothing is named to predict" if split is None else "Either new data or a split is predicted"
        raise InputError(f"{problem}. Give one of them: a file or folder, or one of the run's splits.")
    refuse_settings_without_data(location, changes)
    refuse_other_suffix(out)
    refuse_replacing_inputs(out, predictor.reel, new_data=location)
    if location is None:
        pieces = predictor.of_split(str(split))
    else:
        pieces = predictor.of_rows(predictor.rows_in(predictor.read(location, changes)))
    with closing(pieces):
        rows = write_predictions(pieces, out, keep_columns=keep_columns, flag_outside=flag_outside)
    warnings = (*predictor.warnings, *(finding.in_terminal() for finding in predictor.findings))
    stored = predictor.weights
    return Predicted(predictor.run.id, stored.which, stored.step, rows, warnings, is_out_of_fold=split == OUT_OF_FOLD)


@contextmanager
def _threads_of(plan: Plan) -> Iterator[None]:
    """Take no more threads than the run trained with, since more can slow a small model tenfold on a busy machine."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(plan.threads, before) if plan.device == "cpu" else before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _predictions(
    source: RowSource,
    piece: Piece,
    batches: list[Values],
    task: Task,
    calibration: Calibration,
    *,
    changes: Values | None,
    input_names: list[str],
) -> Predictions:
    count, doubts = len(piece.rows), None
    if task.output_kind == "raw":
        answers = _raw_columns(batches, count)
    else:
        predicted = np.concatenate(batches)
        answers, doubts = answer_table(task, predicted, calibration, changes), doubts_of(task, predicted, calibration)
    return Predictions(
        source=source,
        rows=piece.rows,
        answers=answers,
        known=[] if piece.actual is None else _actual_columns(piece.actual, answers),
        outside=piece.flags.texts,
        says_doubt=doubts is not None,
        doubts=piece.flags.reach if doubts is None else doubts,
        inputs=list(zip(input_names, piece.stored.reshape(len(piece.stored), -1).T, strict=False)),
    )


def _actual_columns(actual: Values, answers: Columns) -> Columns:
    """Return a column for each value of the target, named after that of its prediction."""
    headings = [head.replace("prediction", "actual", 1) for head, _ in answers if head.startswith("prediction")]
    if len(headings) != (width := actual.shape[1]):
        headings = [f"actual_{number}" for number in range(width)] if width > 1 else ["actual"]
    return list(zip(headings, actual.T, strict=True))


def _raw_columns(batches: list[Values], rows: int) -> Columns:
    """Return a column for each value of an output that is not read."""
    if sum(size > 1 for size in batches[0].shape[1:]) > 1 or sum(len(np.atleast_1d(each)) for each in batches) != rows:
        raise InputError(
            f"The model gives {shape_text(batches[0].shape)} values for a batch, which is not one row of a table for "
            "each sample. Export it as .onnx or .pt2, and run that."
        )
    columns = np.concatenate([np.atleast_1d(each) for each in batches]).reshape(rows, -1).T
    return [(f"output_{number}" if len(columns) > 1 else "output", column) for number, column in enumerate(columns)]

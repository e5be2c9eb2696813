"""A cross-validation's results: each row as it was answered by the one fold run that was scored on it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trainreel.engine.analysis.examining import Which, examined, examined_with, stored_weights
from trainreel.engine.analysis.judging import judge_rows
from trainreel.engine.analysis.results import Pooled, Results, samples_of, windows_in_time
from trainreel.engine.arrays import Values
from trainreel.engine.data.prepare.datasets import DatasetData
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.calibration import stored_calibration
from trainreel.engine.experiment.metrics import Artifact
from trainreel.engine.experiment.records import FixedRows, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.baselines import baselines_of
from trainreel.engine.monitoring.fixes import changed_test_text
from trainreel.engine.monitoring.folds import is_final_model, why_unlike_its_folds
from trainreel.engine.monitoring.headline import HeadlineRule
from trainreel.engine.monitoring.sweep_notes import folds_flattery_text
from trainreel.engine.monitoring.sweeps import Spread, read_sweep
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.building import Builder, BuiltRun
from trainreel.engine.tasks.answers import Answers

FOLD_ANSWERS = "fold answers"


def fold_answers(built: BuiltRun, step: int, on_progress: ProgressCallback) -> Artifact | None:
    """Return the number, the loss and the answer of each row of a run's fold, by the weights of `step`, which it has.

    It is None if the user's code has no loss for a single row.
    """
    try:
        judged = judge_rows(built, "test", on_progress)
    except InputError:
        return None
    rows = _fold_rows(built.data)
    if len(rows) != len(judged.losses):  # a DataLoader has cut its own batches
        return None
    columns = {f"column {number}": column for number, column in enumerate(judged.columns)}
    values = {"step": step, "columns": len(columns), "fixes": built.data.fixes_of("test").digest}
    return Artifact(values, {"rows": rows, "losses": judged.losses, **columns})


def pooled_results(builder: Builder, reel: Reel, run: Run, folds: Sequence[Run], step: int) -> Results:
    """Return the results on the rows of all these folds together.

    `run` is one of them, or their final model, for whose weights of `step` they then stand.
    """
    if not folds:
        raise InputError("No fold of this cross-validation has finished yet.")
    if changed := [fold.id for fold in folds if fold.header.data.fingerprint != run.header.data.fingerprint]:
        raise InputError(f"Run {changed[0]} had other data than run {run.id}, so their rows cannot be pooled.")
    each = [_stored_answers(builder, reel, fold) for fold in folds]
    names = ["rows", "losses", *(f"column {number}" for number in range(each[0].values["columns"]))]
    rows, losses, *columns = (np.concatenate([fold.arrays[name] for fold in each]) for name in names)
    numbers = tuple(fold.id for fold in folds)
    sweep = read_sweep(reel, run.header.group)
    pooled = Pooled(
        runs=numbers,
        count=int(folds[0].header.recipe.data.folds),
        rows=rows,
        sizes=tuple(len(fold.arrays["rows"]) for fold in each),
        baselines=baselines_of(reel, numbers, "test"),
        flattery=folds_flattery_text(sweep),
        caveat=changed_test_text(folds),
        unlike=why_unlike_its_folds(run),
        has_rivals=sweep.has_rivals,
    )
    with examined(builder, run) as built:
        answers = built.trainer.task.answers(*columns) if columns else Answers()
        found = Results(
            step=step,
            split="test",
            scores=Spread.of([fold.outcome.scores.get("test", {}) for fold in folds]),
            losses=losses,
            uncalibrated=answers,
            windows=windows_in_time(built.data, "train", answers, rows),
            pooled=pooled,
            headline=HeadlineRule.of(run.header),
        )
        found = replace(found, worst=samples_of(built.data, found, found.worst_rows))
    return found.with_calibration(stored_calibration(reel, run.id)) if is_final_model(run) else found


def scored_weights(fold: Run) -> Which:
    """Return the weights that a fold's rows were answered by."""
    return "best" if fold.outcome.scored_step == fold.outcome.best_step else "last"


def _fold_rows(data: PreparedData) -> Values:
    """Return the numbers that the fold's rows have in the training data."""
    if isinstance(data, DatasetData):
        return np.asarray(data.datasets["test"].chosen)
    return np.flatnonzero(data.splits["test"].is_member)


def _stored_answers(builder: Builder, reel: Reel, fold: Run) -> Artifact:
    """Return the answers that were kept with a fold run or, if it has changed since, work them out again."""
    answers = reel.artifact(fold.id, FOLD_ANSWERS)
    scored = fold.outcome.scored_step, fold.outcome.fixed.get("test", FixedRows()).digest
    if answers is None or (answers.values.get("step"), answers.values.get("fixes")) != scored:
        stored = stored_weights(reel, fold, scored_weights(fold))
        with examined_with(builder, fold, stored) as built:
            answers = fold_answers(built, stored.step, builder.on_progress)
    if answers is None:
        raise InputError("These runs have no loss for a single row, so their folds cannot be pooled. Look at one fold.")
    return answers

"""What a model has to beat: always the commonest class or the mean, and a linear model."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk
from trainreel.engine.data.prepare.prepared import PreparedData, Split
from trainreel.engine.experiment.records import Header
from trainreel.engine.progress import ProgressCallback

_MOST_VALUES = 10_000_000
_MOST_PRODUCTS = 100_000_000
"""Rows × inputs × outputs. Past either limit, the linear model is fitted to a share of the rows."""
_MOST_READ = 100_000_000
_LEAST_ROWS = 200
_ITERATIONS = 100

_Predict = Callable[[Values], Values]


@dataclass(frozen=True)
class Baseline:
    name: str
    scores: dict[str, float]
    """On the validation rows or, if there are none, on the training rows."""


def baselines(data: PreparedData, header: Header, on_progress: ProgressCallback) -> tuple[Baseline, ...]:
    """A loss is given only if it means the same as the run's."""
    if not data.splits:
        return ()
    steps, rows = data.description.preprocessing, data.description.rows["train"]
    width = math.prod(steps.input_shape)
    room = min(_MOST_VALUES // width, _MOST_PRODUCTS // (width * steps.outputs))
    inputs, target, mean = _training_rows(data.splits["train"], room, on_progress)
    constant = np.array(data.description.class_rows["train"]) / rows if steps.classes else mean
    models: dict[str, _Predict] = {
        "majority" if steps.classes else "mean": lambda own: np.tile(constant, (len(own), 1))
    }
    if room >= min(rows, _LEAST_ROWS) and (not steps.classes or np.ptp(target)) and not steps.takes_integers:
        on_progress("Fitting a linear model", 0)
        name = "linear" if room >= rows else f"linear, from {len(inputs):,} rows"
        models[name] = _linear(inputs, target, len(steps.classes or ()))
    is_same_loss = header.code is None and header.recipe.training.class_weights == "none"
    scored = _scores(
        models, data.splits.get("validation", data.splits["train"]), on_progress, whole="validation" in data.splits
    )
    return tuple(
        Baseline(name, {metric: value for metric, value in scores.items() if metric != "loss" or is_same_loss})
        for name, scores in scored.items()
    )


def _chunks(split: Split, *, whole: bool) -> list[Chunk]:
    """Of very large data only every so many, since a run may be waiting."""
    stride = 1 if whole else math.ceil(split.stack.rows * split.stack.width / _MOST_READ)
    return split.chunks(at_most=split.stack.rows)[::stride]


def _training_rows(split: Split, wanted: int, on_progress: ProgressCallback) -> tuple[Values, Values, Values]:
    """Some from all over, and the mean target of all that were read."""
    rows = sum(map(split.count, chunks := _chunks(split, whole=False)))
    chosen = np.zeros(rows, bool)
    chosen[np.random.default_rng(0).choice(rows, min(max(wanted, 1), rows), replace=False)] = True
    pieces, total, done = [], np.zeros(1), 0
    for stored, target in split.read(chunks):
        on_progress("Reading the rows for a baseline", done / rows)
        own, done, target = chosen[done : done + len(stored)], done + len(stored), target.reshape(len(stored), -1)
        total = total + target.sum(0, np.float64)
        if own.any():
            pieces.append((split.model_inputs(stored[own]).reshape(own.sum(), -1), target[own]))
    inputs, targets = map(np.concatenate, zip(*pieces, strict=True))
    return inputs, targets, total / rows


def _linear(inputs: Values, target: Values, classes: int) -> _Predict:
    from sklearn.linear_model import LogisticRegression, Ridge
    from threadpoolctl import threadpool_limits

    # It may stop short of convergence. Its libraries' thread pools would compete, and spin on afterwards.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        fitted = (
            LogisticRegression(max_iter=_ITERATIONS).fit(inputs, target[:, 0])
            if classes
            else Ridge(1e-3).fit(inputs, target)
        )

    def probabilities(rows: Values) -> Values:
        each = np.zeros((len(rows), classes))
        each[:, fitted.classes_] = fitted.predict_proba(rows)
        return each

    return probabilities if classes else fitted.predict


def _scores(
    models: dict[str, _Predict], split: Split, on_progress: ProgressCallback, *, whole: bool
) -> dict[str, dict[str, float]]:
    steps, sums, rows = split.preprocessing, dict.fromkeys(models, np.zeros(2)), 0
    for stored, target in split.read(_chunks(split, whole=whole)):
        on_progress("Scoring the baselines", 0)
        inputs, rows = split.model_inputs(stored).reshape(len(stored), -1), rows + len(stored)
        for name, predict in models.items():
            said = predict(inputs).reshape(len(stored), -1)
            if steps.classes:
                chances = np.maximum(said[np.arange(len(said)), target], 1e-12)
                sums[name] = sums[name] + [-np.log(chances).sum(), (said.argmax(1) == target).sum()]
            else:
                errors = said - target.reshape(said.shape)
                sums[name] = sums[name] + [
                    np.square(own).mean(1).sum() for own in (errors, errors * steps.target_scaling.scale)
                ]
    return {
        name: {"loss": loss, "accuracy": other} if steps.classes else {"loss": loss, "rmse": math.sqrt(other)}
        for name, total in sums.items()
        for loss, other in [(total / rows).tolist()]
    }

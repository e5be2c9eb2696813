"""What a model has to beat: one that ignores its inputs, and a linear one. The task's own step scores them."""

import math
import warnings

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.prepare.prepared import PreparedData, Split
from trainreel.engine.experiment.records import Header
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.tasks.answers import Baseline
from trainreel.engine.tasks.base import Predictor, StepContext, Task, make_task
from trainreel.engine.tasks.metrics import Metrics

_MOST_VALUES = 10_000_000
_MOST_PRODUCTS = 100_000_000
"""Rows × inputs × outputs. Past either limit, the linear model is fitted to a share of the rows."""
_MOST_READ = 100_000_000
_LEAST_ROWS = 200
_Models = dict[str, Predictor]


def baselines(data: PreparedData, header: Header, on_progress: ProgressCallback) -> tuple[Baseline, ...]:
    """Fit and score the task's baselines. A loss is given only if it means the same as the run's."""
    task = make_task(data.description, header.recipe)
    if not task.traits.answers_rows or not data.splits:  # a Dataset is not read through for them
        return ()
    rows = data.description.rows["train"]
    width = math.prod(task.preprocessing.input_shape)
    room = min(_MOST_VALUES // width, _MOST_PRODUCTS // (width * task.preprocessing.outputs))
    inputs, target, mean_target = _training_rows(data.splits["train"], room, on_progress)
    models: _Models = {}
    if constant := task.constant_baseline(mean_target):
        name, output = constant
        models[name] = lambda given: np.tile(output, (len(given), 1))
    if room >= min(rows, _LEAST_ROWS) and not task.preprocessing.takes_integers:
        on_progress("Fitting a linear model", 0)
        import sklearn.linear_model  # noqa: F401 - only thread pools that are loaded can be limited

        # It may stop short of convergence. Its libraries' thread pools would compete, and spin on afterwards.
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            if linear := task.linear_baseline(inputs, target):
                models["linear" if room >= rows else f"linear, from {len(inputs):,} rows"] = linear
    if not models:
        return ()
    is_same_loss = header.code is None and header.recipe.training.class_weights == "none"
    shown = (*(["loss"] if is_same_loss else []), *task.traits.metrics, *task.traits.held_out_metrics)
    return tuple(
        Baseline(name, {metric: value for metric, value in metrics.means().items() if metric in shown})
        for name, metrics in _score(models, task, data, on_progress).items()
    )


def _chunks(split: Split, *, whole: bool) -> list[Chunk]:
    """Return the chunks to read. Of very large data that is only every so many, since a run may be waiting."""
    stride = 1 if whole else math.ceil(split.concat.rows * split.concat.width / _MOST_READ)
    return split.chunks(at_most=split.concat.rows)[::stride]


def _training_rows(split: Split, wanted: int, on_progress: ProgressCallback) -> tuple[Values, Values, Values]:
    """Return the flattened inputs and the targets of rows from all over, and the mean of all targets read."""
    chunks = _chunks(split, whole=False)
    rows = sum(map(split.count, chunks))
    chosen = np.zeros(rows, bool)
    chosen[np.random.default_rng(0).choice(rows, min(max(wanted, 1), rows), replace=False)] = True
    pieces, target_sums = [], []
    done = 0
    for stored, target in split.read(chunks):
        on_progress("Reading the rows for a baseline", done / rows)
        here = chosen[done : done + len(stored)]
        done += len(stored)
        target = target.reshape(len(stored), -1)
        target_sums.append(target.sum(0, np.float64))
        if here.any():
            pieces.append((split.model_inputs(stored[here]).reshape(here.sum(), -1), target[here]))
    inputs, targets = map(np.concatenate, zip(*pieces, strict=True))
    return inputs, targets, np.sum(target_sums, 0) / rows


def _score(models: _Models, task: Task, data: PreparedData, on_progress: ProgressCallback) -> dict[str, Metrics]:
    name: SplitName = "validation" if "validation" in data.splits else "train"
    split = data.splits[name]
    metrics = {model: Metrics() for model in models}
    for stored, target in split.read(_chunks(split, whole=name == "validation")):
        on_progress("Scoring the baselines", 0)
        inputs = split.model_inputs(stored).reshape(len(stored), -1)
        for model, predict in models.items():
            output = torch.tensor(predict(inputs).reshape(len(stored), -1), dtype=torch.float64)
            task.score(output, torch.tensor(target), metrics[model], StepContext("validate", name))
            metrics[model].end_step()
    return metrics

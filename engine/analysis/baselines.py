"""What a model has to beat: one that ignores its inputs, a linear one and, on a table, gradient boosting.

The task's own step scores them. They touch no trainer, so any thread may fit them while a run trains.
"""

import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.prepare.prepared import PreparedData, Split
from trainreel.engine.experiment.records import Header
from trainreel.engine.monitoring.baselines import BaselineScores, has_same_loss
from trainreel.engine.monitoring.wording import FAIR_TO_RARE_CLASSES
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.tasks.base import Predictor, StepContext, Task, make_task
from trainreel.engine.tasks.metrics import Metrics

_MOST_VALUES = 10_000_000
_MOST_PRODUCTS = 100_000_000
"""Rows × inputs × outputs. Past either limit, the linear model is fitted to a share of the rows."""
_MOST_BOOSTED_PRODUCTS = 20_000_000
_MOST_BOOSTED_OUTPUTS = 32  # each has a hundred trees of its own
_FEWEST_BOOSTED_ROWS = 100  # a leaf has at least 20
_MOST_COLUMNS = 100
"""An array with no more values in a row is taken for a table. A wider one is more likely an image or a spectrum."""
_MOST_READ = 100_000_000
_LEAST_ROWS = 200
_Models = dict[str, Predictor]


def baselines(data: PreparedData, header: Header, on_progress: ProgressCallback) -> BaselineScores:
    """Fit the task's baselines to the training rows, and score them on the rows that the run is scored on.

    A loss is given only if it means the same as the run's.
    """
    task = make_task(data.as_given.description, header.recipe)  # as the run's was, so that it has the same metrics
    task.follow(data.description)
    if not task.traits.answers_rows or not data.splits:  # a Dataset is not read through for them
        return {}
    shown = {*task.traits.metrics, *task.traits.held_out_metrics, *FAIR_TO_RARE_CLASSES}
    if has_same_loss(header):
        shown.add("loss")
    scored: tuple[SplitName, ...] = ("validation" if "validation" in data.splits else "train", "test")
    with _on_one_thread():
        models = _fit(task, data, on_progress)
        return {
            split: {
                name: {metric: value for metric, value in metrics.means().items() if metric in shown}
                for name, metrics in _score(models, task, data.splits[split], split, on_progress).items()
            }
            for split in scored
            if models and split in data.splits
        }


@contextmanager
def _on_one_thread() -> Iterator[None]:
    """Keep scikit-learn's thread pools from competing with a run. Those of torch decide its weights, and are spared."""
    import sklearn.ensemble  # noqa: F401 - only thread pools that are loaded can be limited

    pools = ThreadpoolController()
    # OpenMP's limit holds for the calling thread alone.
    paths = [
        pool["filepath"] for pool in pools.info() if pool["user_api"] == "openmp" or not _is_torchs(pool["filepath"])
    ]
    # On another thread, putting the filters back would undo what a run has done to them meanwhile.
    filters = warnings.catch_warnings() if threading.current_thread() is threading.main_thread() else nullcontext()
    with pools.select(filepath=paths).limit(limits=1), filters:
        warnings.filterwarnings("ignore", module=r"sklearn\.")  # a fit may stop short, or be ill-conditioned
        yield


def _is_torchs(library: str) -> bool:
    return library.startswith(torch.__path__[0])


def _fit(task: Task, data: PreparedData, on_progress: ProgressCallback) -> _Models:
    preprocessing, rows = task.preprocessing, data.description.rows["train"]
    width = math.prod(preprocessing.input_shape)
    room = min(_MOST_VALUES // width, _MOST_PRODUCTS // (width * preprocessing.outputs))
    inputs, target, mean_target = _training_rows(data.splits["train"], room, on_progress)
    models: _Models = {}
    if constant := task.constant_baseline(mean_target):
        name, output = constant
        models[name] = lambda given: np.tile(output, (len(given), 1))
    if room < min(rows, _LEAST_ROWS) or preprocessing.takes_integers:
        return models
    on_progress("Fitting a linear model", 0)
    if linear := task.linear_baseline(inputs, target):
        models[_named("linear", room, rows)] = linear
    is_table = len(preprocessing.input_shape) == 1 and (preprocessing.is_table or width <= _MOST_COLUMNS)
    room = min(room, _MOST_BOOSTED_PRODUCTS // (width * preprocessing.outputs))
    if is_table and min(rows, room) >= _FEWEST_BOOSTED_ROWS and preprocessing.outputs <= _MOST_BOOSTED_OUTPUTS:
        some = _some_of(len(inputs), room)
        if boosted := task.boosting_baseline(inputs[some], target[some], lambda: on_progress("Fitting boosting", 0)):
            models[_named("boosting", room, rows)] = boosted
    return models


def _named(model: str, room: int, rows: int) -> str:
    return model if room >= rows else f"{model}, from {room:,} rows"


def _some_of(rows: int, wanted: int) -> Values:
    """Return a seeded mask of `wanted` rows, or of all."""
    chosen = np.zeros(rows, bool)
    chosen[np.random.default_rng(0).choice(rows, min(max(wanted, 1), rows), replace=False)] = True
    return chosen


def _chunks(split: Split, *, whole: bool) -> list[Chunk]:
    """Return the chunks to read. Of very large data that is only every so many."""
    stride = 1 if whole else math.ceil(split.concat.rows * split.concat.width / _MOST_READ)
    return split.chunks(at_most=split.concat.rows)[::stride]


def _training_rows(split: Split, wanted: int, on_progress: ProgressCallback) -> tuple[Values, Values, Values]:
    """Return the flattened inputs and the targets of rows from all over, and the mean of all targets read."""
    chunks = _chunks(split, whole=False)
    rows = sum(map(split.count, chunks))
    chosen = _some_of(rows, wanted)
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


def _score(
    models: _Models, task: Task, split: Split, name: SplitName, on_progress: ProgressCallback
) -> dict[str, Metrics]:
    metrics = {model: Metrics() for model in models}
    for stored, target in split.read(_chunks(split, whole=name != "train")):
        on_progress("Scoring the baselines", 0)
        inputs = split.model_inputs(stored).reshape(len(stored), -1)
        for model, predict in models.items():
            output = torch.tensor(predict(inputs).reshape(len(stored), -1), dtype=torch.float64)
            task.score(output, torch.tensor(target), metrics[model], StepContext("score", name))
            metrics[model].end_step()
    return metrics

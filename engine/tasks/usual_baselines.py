"""The baselines of most tasks: one that ignores its inputs, a linear one and, on a table, gradient boosting."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk
from trainreel.engine.data.prepare.prepared import Split
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.tasks.boosting import OnRound

BaselineModel = Callable[[Values], Values]
"""A baseline: it maps flattened inputs to what a model would output."""

_MOST_VALUES = 10_000_000
_MOST_PRODUCTS = 100_000_000
"""The most rows × inputs × outputs. Past this or `_MOST_VALUES`, the linear model gets only some of the rows."""
_MOST_BOOSTED_PRODUCTS = 20_000_000
_MOST_BOOSTED_OUTPUTS = 32  # each has a hundred trees of its own
_FEWEST_BOOSTED_ROWS = 100  # a leaf has at least 20
_MOST_COLUMNS = 100
"""An array with no more values in a row is taken for a table. A wider one is more likely an image or a spectrum."""
_MOST_READ = 100_000_000
_LEAST_ROWS = 200


class FitsUsualBaselines(Protocol):
    """The methods of a `Task` that fit each kind of baseline to its targets."""

    def constant_baseline(self, mean_target: Values) -> tuple[str, Values] | None: ...

    def linear_baseline(self, inputs: Values, target: Values) -> BaselineModel | None: ...

    def boosting_baseline(self, inputs: Values, target: Values, on_round: OnRound) -> BaselineModel | None: ...


def usual_baselines(
    task: FitsUsualBaselines, train: Split, rows: int, on_progress: ProgressCallback
) -> dict[str, BaselineModel]:
    """Return the baselines that the task and the data's size allow, by name. `rows` counts the rows of `train`."""
    preprocessing = train.preprocessing
    width = math.prod(preprocessing.input_shape)
    room = min(_MOST_VALUES // width, _MOST_PRODUCTS // (width * preprocessing.outputs))
    inputs, target, mean_target = _training_rows(train, room, on_progress)
    models: dict[str, BaselineModel] = {}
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


def chunks_to_read(split: Split, *, whole: bool) -> list[Chunk]:
    """Return a split's chunks. Of very large data, return evenly spaced ones, unless the `whole` is asked for."""
    stride = 1 if whole else math.ceil(split.concat.rows * split.concat.width / _MOST_READ)
    return split.chunks(at_most=split.concat.rows)[::stride]


def _training_rows(split: Split, wanted: int, on_progress: ProgressCallback) -> tuple[Values, Values, Values]:
    """Return the flattened inputs and the targets of rows from all over, and the mean of all targets read."""
    chunks = chunks_to_read(split, whole=False)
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

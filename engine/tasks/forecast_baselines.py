"""What a forecast has to beat: the last value, the same time last period, and a linear model."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.prepare.prepared import CHUNK_VALUES, Split
from trainreel.engine.monitoring.baseline_names import repeating_lags
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.tasks.thread_pools import on_one_thread
from trainreel.engine.tasks.usual_baselines import BaselineModel

_MOST_OWN_ROWS = 720
_MOST_OTHER_VALUES = 256
_MOST_READ = 50_000_000
_MOST_PRODUCTS = 15_000_000_000
"""Past this or `_MOST_READ`, the linear model is fitted to runs of windows from all over the training rows."""
_MOST_SUMS = 2_000_000
"""If separate models would need more sums than this, all the targets share one linear model."""
_RUNS = 200
_PENALTIES = (1e-6, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 100.0)
"""The ridge penalties that are tried, as shares of the features' mean square."""
_TRIED_ON = 0.2


def repeating_baselines(preprocessing: Preprocessing) -> dict[str, BaselineModel]:
    """Return the baselines that repeat a row of the window for each step ahead, by name."""
    assert preprocessing.windows is not None
    shape, targets = preprocessing.input_shape, len(preprocessing.target)

    def repeat(rows: Values, inputs: Values) -> Values:
        return inputs.reshape(-1, *shape)[:, :targets, rows].swapaxes(1, 2).reshape(len(inputs), -1)

    steps = np.arange(preprocessing.windows.horizon)
    return {name: partial(repeat, steps - lags) for name, lags in repeating_lags(preprocessing.windows).items()}


@dataclass(frozen=True)
class _Features:
    """What the linear model reads for a target: its own past less its last value, and the other inputs' last rows."""

    columns: int
    history: int
    targets: int

    @property
    def _own_rows(self) -> int:
        return min(self.history, _MOST_OWN_ROWS)

    @property
    def _others(self) -> int:
        return min(self.columns - self.targets, _MOST_OTHER_VALUES)

    @property
    def _other_rows(self) -> int:
        return min(self.history, _MOST_OTHER_VALUES // max(self._others, 1))

    @property
    def count(self) -> int:
        return self._own_rows + self._others * self._other_rows + 1

    def of(self, inputs: Values) -> tuple[Values, Values]:
        """Return (targets, windows, features), and each last value as (targets, windows, 1)."""
        inputs = inputs.reshape(-1, self.columns, self.history)
        own = inputs[:, : self.targets, -self._own_rows :].swapaxes(0, 1)
        others = inputs[:, self.targets : self.targets + self._others, -self._other_rows :]
        last = own[..., -1:].copy()
        features = np.ones((self.targets, len(inputs), self.count), inputs.dtype)
        features[..., : self._own_rows] = own - last
        features[..., self._own_rows - 1] = last[..., 0]  # so that it can learn a return to the mean
        features[..., self._own_rows : -1] = others.reshape(len(inputs), self._others * self._other_rows)
        return features, last


@on_one_thread(with_openmp=False)
def fit_linear(train: Split, on_progress: ProgressCallback) -> BaselineModel:
    """Fit ridge regression of each target's change from its last value.

    The last fifth of the training windows chooses the penalty, and whether the targets share their weights.
    """
    preprocessing = train.preprocessing
    targets = len(preprocessing.target)
    columns, history = preprocessing.input_shape
    features = _Features(columns, history, targets)
    sums = _sums_of_products(train, features, on_progress)
    earlier, later = sums
    squares, products = later[..., : features.count], later[..., features.count :]
    errors = {}
    for penalty in _PENALTIES:
        on_progress("Fitting a linear model", 1)
        for way, weights in enumerate(_fits(earlier, penalty)):
            errors[penalty, way] = np.sum(weights * (squares @ weights - 2 * products))  # less a constant
    penalty, way = min(errors, key=errors.__getitem__)
    # Torch multiplies them, since NumPy's threads would compete with its own between the model's batches.
    chosen = torch.from_numpy(_fits(np.add(earlier, later, out=earlier), penalty)[way])

    def predict(inputs: Values) -> Values:
        given, last = map(torch.from_numpy, features.of(inputs))
        return (given @ chosen.to(given.dtype) + last).permute(1, 2, 0).reshape(len(inputs), -1).numpy()

    return predict


def _sums_of_products(train: Split, features: _Features, on_progress: ProgressCallback) -> Values:
    """Return the products of the features with themselves and the changes, for the earlier windows and the later.

    The shape is (2, targets or 1, features, features + horizon).
    """
    targets, count = features.targets, features.count
    width = count + train.preprocessing.outputs // targets
    are_apart = targets * count * width <= _MOST_SUMS
    chunks = _runs_of_windows(train, min(_MOST_READ // train.concat.width, _MOST_PRODUCTS // (targets * count * width)))
    sums = np.zeros((2, targets if are_apart else 1, count, width))
    for number, (stored, target) in enumerate(train.read(chunks)):
        on_progress("Fitting a linear model", number / len(chunks))
        given, last = features.of(train.model_inputs(stored).astype(np.float64))
        changes = target.reshape(len(stored), -1, targets).transpose(2, 0, 1) - last
        both = np.concatenate([given, changes], 2).reshape(sums.shape[1], -1, width)
        sums[int(number >= (1 - _TRIED_ON) * len(chunks))] += both[..., :count].swapaxes(1, 2) @ both
    return sums


def _runs_of_windows(train: Split, wanted: int) -> list[Chunk]:
    """Return chunks with all the training windows or, if that is too many, about `wanted` from all over them."""
    rows = np.flatnonzero(train.is_member)
    wanted = max(min(wanted, len(rows)), 1)
    runs = _RUNS if wanted < len(rows) else round(2 / _TRIED_ON)
    size = max(min(wanted // runs, CHUNK_VALUES // train.concat.width), 1)
    firsts = np.arange(0, len(rows), math.floor(size * len(rows) / wanted))
    bounds = np.column_stack([rows[firsts], rows[np.minimum(firsts + size, len(rows)) - 1] + 1])
    # A run ends early at another split's windows, which would be read for nothing.
    spans = [slice(first, min(stop, first + 2 * size)) for first, stop in bounds.tolist()]
    return [Chunk(0, span, span) for span in spans]


def _fits(sums: Values, penalty: float) -> list[Values]:
    """Return one set of weights for all targets and, if they have sums of their own, also a set for each."""
    apart = _ridge(sums, penalty)
    return [_ridge(sums.sum(0, keepdims=True), penalty), apart] if len(sums) > 1 else [apart]


def _ridge(sums: Values, penalty: float) -> Values:
    count = sums.shape[1]
    squares, products, diagonal = sums[..., :count].copy(), sums[..., count:], np.arange(count)
    squares[:, diagonal, diagonal] += penalty * np.trace(squares, axis1=1, axis2=2)[:, None] / count
    return np.linalg.solve(squares, products)

"""Summing a forecast's errors and its baselines' over one pass, in memory that does not grow with the horizon."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.data.prepare.prepared import PreparedData, Split
from trainreel.engine.data.prepare.series.cutting import WindowArrays
from trainreel.engine.monitoring.baseline_names import LAST_VALUE, LINEAR, NOTABLE_GAIN, baseline_title, is_repeating
from trainreel.engine.tasks.forecast_answers import ForecastErrors, SeriesSums
from trainreel.engine.tasks.mean_changes import mean_changes
from trainreel.engine.tasks.step import StepResult
from trainreel.engine.tasks.tally import split_rows_text
from trainreel.engine.tasks.usual_baselines import BaselineModel

MOST_HELD_VALUES = 6_000_000
"""The most values (windows × horizon × targets) that answers hold. A larger split keeps evenly spaced windows."""

_FEWEST_BLOCKS, _MOST_BLOCKS = 5, 20
_TRAIN_ON = "Train for longer, or at another learning rate."
_ADVICE = "The series may have no more pattern than that. If it has, try a longer history, or train for longer."


class ForecastTally:
    """A forecast's `Tally`. It also keeps the answers of evenly spread windows, up to `room` values in all."""

    def __init__(self, data: PreparedData, split: SplitName, baselines: Mapping[str, BaselineModel], room: int) -> None:
        preprocessing, count = data.description.preprocessing, data.description.rows[split]
        windows, values = preprocessing.windows, preprocessing.outputs
        assert windows is not None
        self._split, self._baselines, self._count = split, baselines, count
        self._scale, self._offset = map(
            np.array, (preprocessing.target_scaling.scale, preprocessing.target_scaling.offset)
        )
        self._shape = windows.horizon, len(preprocessing.target)
        self._is_held = np.zeros(count, bool)
        if room:
            self._is_held[:: math.ceil(count / max(room // values, 1))] = True
        self._actual, self._predicted = np.zeros((2, np.count_nonzero(self._is_held), values))
        self._worst = np.zeros((count if room else 0, 2))
        self._squares, self._absolute = np.zeros((1 + len(baselines), values)), np.zeros(values)
        self._preprocessing, targets = preprocessing, len(preprocessing.target)
        self._changes, self._batch_changes = np.zeros((len(self._actual), targets)), np.zeros((0, targets))
        self._series, self._series_places = np.unique(_series_numbers(data.splits[split]), return_inverse=True)
        self._by_series = np.zeros((len(self._series), len(SeriesSums._fields), targets))
        overlapping = math.ceil(windows.horizon / windows.stride)
        blocks = min(max(count // overlapping, _FEWEST_BLOCKS), _MOST_BLOCKS, count)
        self._block_squares, self._block_sizes = np.zeros((blocks, 1 + len(baselines))), np.zeros(blocks)
        self._seen = self._held = 0
        self._target = np.zeros((0, values))
        self._outputs: list[Values] = []

    def see(self, batch: Batch) -> None:
        inputs, target = (tensor.cpu().numpy() for tensor in batch.tensors)
        self._target = target.astype(np.float64)
        self._batch_changes = mean_changes(
            batch.tensors[0][:, : self._shape[1]].cpu().double(), self._preprocessing
        ).numpy()
        self._outputs = [predict(inputs.reshape(len(inputs), -1)) for predict in self._baselines.values()]

    def add(self, result: StepResult) -> Sequence[Tensor]:
        target = self._target
        if not isinstance(result.output, Tensor) or result.output.numel() != target.size:
            return ()
        own = result.output.detach().cpu().double().numpy().reshape(target.shape)
        rows = np.arange(self._seen, self._seen + len(target))
        blocks = rows * len(self._block_sizes) // self._count
        self._seen += len(target)
        np.add.at(self._block_sizes, blocks, 1)
        with np.errstate(all="ignore"):
            for model, output in enumerate([own, *self._outputs]):
                squares = np.square((output - target) * self._scale)
                self._squares[model] += squares.sum(0)
                np.add.at(self._block_squares[:, model], blocks, squares.mean(1))
            if len(self._actual):
                self._keep_answers(rows, target, own)
        return ()

    def _keep_answers(self, rows: Values, target: Values, own: Values) -> None:
        errors, centred = np.abs(own - target), target * self._scale
        self._absolute += errors.sum(0) * self._scale
        last_value = self._outputs[list(self._baselines).index(LAST_VALUE)]
        squares = (np.square((output - target) * self._scale) for output in (own, last_value))
        parts = SeriesSums(np.ones_like(centred), centred, np.square(centred), *squares)
        sums = np.stack([part.reshape(-1, *self._shape).sum(1) for part in parts], 1)
        np.add.at(self._by_series, self._series_places[rows], sums)
        actual, predicted = centred + self._offset, own * self._scale + self._offset
        furthest = np.arange(len(rows)), errors.argmax(1)
        self._worst[rows] = np.column_stack([actual[furthest], predicted[furthest]])
        is_held = self._is_held[rows]
        places = slice(self._held, self._held + int(is_held.sum()))
        self._actual[places], self._predicted[places] = actual[is_held], predicted[is_held]
        self._changes[places] = self._batch_changes[is_held]
        self._held = places.stop

    def columns(self) -> list[Values]:
        if self._seen < self._count:
            return []
        squares, absolute = self._squares.reshape(1, -1, *self._shape), self._absolute.reshape(1, *self._shape)
        by_block = self._block_squares / self._block_sizes[:, None]
        answers = self._actual, self._predicted, self._is_held, self._worst
        return [*answers, squares, absolute, by_block, self._changes, self._series, self._by_series]

    def verdict(self) -> str:
        if not (columns := self.columns()):
            return ""
        errors = ForecastErrors.of(tuple(self._baselines), *columns[2:])
        rival, lead = errors.rival()
        if lead > 0:
            return ""
        own, scores = errors.rmse[0], errors.of_baselines
        comparison = f"its RMSE is {own:.4g}, against {scores[rival]:.4g} for {baseline_title(rival)}"
        comparison += ", a gain that could be chance" if own < scores[rival] else ""
        if errors.is_undecided(rival):
            advice = "Hold out more rows, or cross-validate, to tell."
        elif is_repeating(rival) and scores.get(LINEAR, math.inf) < (1 - NOTABLE_GAIN) * scores[rival]:
            advice = f"A linear model gets {scores[LINEAR]:.4g}, so there is more to learn. {_TRAIN_ON}"
        elif is_repeating(rival):
            advice = _ADVICE
        else:
            beaten = min(filter(is_repeating, scores), key=scores.__getitem__)
            advice = f"It is ahead of the {scores[beaten]:.4g} of {baseline_title(beaten)}."
        how = "not clearly" if own < scores[rival] else "no"
        kind = "trivial" if is_repeating(rival) else "linear"
        rows = split_rows_text(self._split)
        return f"The model is {how} better than the {kind} baseline on {rows}: {comparison}. {advice}"


def _series_numbers(split: Split) -> Values:
    """Return the number of the series that each of a split's windows is from."""
    arrays = split.concat
    assert isinstance(arrays, WindowArrays)
    return arrays.series.grid.series_at(arrays.starts[split.is_member])

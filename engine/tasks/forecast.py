"""Forecasting: a regression of the next rows of a series on a window of its past."""

import torch
from torch import Tensor

from trainreel.engine.data.description import DataDescription
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.base import StepContext
from trainreel.engine.tasks.metrics import BY_TARGET, Metrics
from trainreel.engine.tasks.regression import Regression
from trainreel.engine.tasks.user_functions import UserFunctions


class Forecast(Regression):
    """Predicts each target for each step ahead. The model reads (samples, columns, history), with the targets first.

    It gives (samples, horizon, targets), or the same values in one row.
    """

    def __init__(self, data: DataDescription, recipe: Recipe, functions: UserFunctions, device: torch.device) -> None:
        super().__init__(data, recipe, functions, device)
        assert self.preprocessing.windows is not None
        self.windows = self.preprocessing.windows
        self._may_be_corrected = False

    def measure(self, output: Tensor, target: Tensor, metrics: Metrics, context: StepContext) -> None:
        rows, names = target.shape[0], self.preprocessing.target
        errors = (output.reshape(rows, -1) - target) * self.units
        squares = errors.square().reshape(-1, len(names)).mean(0)
        metrics.record("rmse", squares.mean().sqrt(), rows, mean="quadratic")
        if context.purpose == "score" and len(names) > 1:
            for name, value in zip(names, squares.sqrt().tolist(), strict=True):
                metrics.record(BY_TARGET + name, value, rows, mean="quadratic")

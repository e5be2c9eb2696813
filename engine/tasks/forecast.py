"""Forecasting: a regression of the next rows of a series on a window of its past."""

import torch
from torch import Tensor

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import DataDescription
from trainreel.engine.errors import listing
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

    def prediction_table(self, predicted: Values) -> list[tuple[str, Values]]:
        """Give a column for each target, with a row for each window and step ahead."""
        names = self.preprocessing.target
        headings = [f"prediction_{name}" for name in names] if len(names) > 1 else ["prediction"]
        return list(zip(headings, predicted.reshape(-1, len(names)).T, strict=True))

    @property
    def exported_shape(self) -> tuple[int, ...]:
        return self.windows.horizon, len(self.preprocessing.target)

    def describe_output(self) -> str:
        names = listing(map(repr, self.preprocessing.target), most=40)
        rows = f"the {self.windows.horizon:,} rows" if self.windows.horizon > 1 else "the row"
        return f"(batch, horizon, targets): {names} in {rows} after the window"

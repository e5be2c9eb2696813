"""Regression: one output for each target, and the mean squared error."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import DataDescription, SplitName
from trainreel.engine.errors import listing
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.answers import Answers, Fit
from trainreel.engine.tasks.base import Predictor, StepContext, StepResult, Task, Totals
from trainreel.engine.tasks.metrics import BY_TARGET, Metrics
from trainreel.engine.tasks.user_functions import UserFunctions

_NO_BETTER = 0.01  # a gain this small comes by chance, from choosing the best weights


class Regression(Task):
    """Predicts numbers. The loss is on the scaled target, and the metrics and answers are in the target's units."""

    def __init__(self, data: DataDescription, recipe: Recipe, functions: UserFunctions, device: torch.device) -> None:
        super().__init__(data, recipe, functions, device)
        self.scaling = self.preprocessing.target_scaling
        self.units = torch.tensor(self.scaling.scale, device=device)
        """The size of one scaled unit of each target."""
        self.is_least_squares = not functions.has_loss and type(self).loss is Regression.loss

    def fits(self, output: Tensor, target: Tensor) -> bool:
        return output.shape[:1] == target.shape[:1] and output.numel() == target.numel()

    def loss(self, output: Tensor, target: Tensor, *, each: bool = False) -> Tensor:
        squares = mse_loss(output.reshape(target.shape), target, reduction="none" if each else "mean")
        return squares.reshape(len(target), -1).mean(1) if each else squares

    def measure(self, output: Tensor, target: Tensor, metrics: Metrics, context: StepContext) -> None:
        rows = target.shape[0]
        errors = (output.reshape(rows, -1) - target.reshape(rows, -1)) * self.units
        squares = errors.square().mean(0)
        metrics.record("rmse", squares.mean().sqrt(), rows, mean="quadratic")
        if context.purpose == "score" and len(squares) > 1:
            for name, value in zip(self.target_names, squares.sqrt().tolist(), strict=True):
                metrics.record(BY_TARGET + name, value, rows, mean="quadratic")

    def residuals(self, output: Tensor, target: Tensor) -> Tensor:
        return output.reshape(-1) - target.reshape(-1)

    def read_output(self, output: Tensor, dtype: torch.dtype) -> Tensor:
        """Return values in the targets' units."""
        scaled = self._one_row_each(output, lambda width: width == len(self.target_names)).to(dtype)
        return scaled * torch.tensor(self.scaling.scale, dtype=dtype) + torch.tensor(self.scaling.offset, dtype=dtype)

    def answer_columns(self, predicted: Values, target: Values) -> tuple[Values, ...]:
        scaled = target.reshape(predicted.shape).astype(np.float64)
        return scaled * self.scaling.scale + self.scaling.offset, predicted

    def answers(self, *columns: Values) -> Answers:
        return Answers(fit=Fit(self.target_names, *columns))

    def prediction_table(self, predicted: Values) -> list[tuple[str, Values]]:
        names = self.target_names
        headings = [f"prediction_{name}" for name in names] if len(names) > 1 else ["prediction"]
        return list(zip(headings, predicted.T, strict=True))

    def describe_output(self) -> str:
        return listing(map(repr, self.target_names))

    def error_scale(self, expected: Values) -> Values | float:
        """Measure against the target's spread or, for an answer further than that from the usual, its distance."""
        scale: Values = np.maximum(np.abs(expected - self.scaling.offset), self.scaling.scale)
        return scale

    def constant_baseline(self, mean_target: Values) -> tuple[str, Values] | None:
        return "mean", mean_target

    def target_totals(self, result: StepResult) -> Sequence[Tensor]:
        target = result.target.reshape(len(result.target), -1).cpu().double()
        return [powers.sum(0, keepdim=True) for powers in (torch.ones_like(target), target, target.square())]

    def unbeaten_baseline(self, split: SplitName, scores: Mapping[str, Any], totals: Totals) -> str:
        """One target that is learnt is enough to beat it."""
        if "rmse" not in scores:
            return ""
        rows, sums, squares = totals[split]
        mean = totals["train"][1] / totals["train"][0]
        errors = np.sqrt(np.maximum(squares / rows - 2 * mean * sums / rows + mean**2, 0)) * self.scaling.scale
        own = [*scores["rmse_by_target"].values()] if "rmse_by_target" in scores else [scores["rmse"]]
        if len(own) != len(errors) or (own < (1 - _NO_BETTER) * errors).any():
            return ""
        return f"its RMSE is {scores['rmse']:.4g}, and the training mean gives {np.sqrt(np.mean(errors**2)):.4g}"

    def linear_baseline(self, inputs: Values, target: Values) -> Predictor | None:
        from sklearn.linear_model import Ridge

        predict: Predictor = Ridge(1e-3).fit(inputs, target).predict
        return predict

"""Regression: one output for each target, and the mean squared error."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import DataDescription, SplitName
from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.data.target_layout import squeezed
from trainreel.engine.errors import listing, shape_text
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.answers import Answers, Fit, Maps, PooledFit
from trainreel.engine.tasks.base import Task
from trainreel.engine.tasks.boosting import OnRound, fit_boosting
from trainreel.engine.tasks.metrics import BY_TARGET, Metrics
from trainreel.engine.tasks.other_task import may_be_corrected, refuse_class_scores
from trainreel.engine.tasks.step import Model, StepContext, StepResult
from trainreel.engine.tasks.tally import Totals
from trainreel.engine.tasks.user_functions import UserFunctions
from trainreel.engine.tasks.usual_baselines import BaselineModel

_NO_BETTER = 0.01  # a gain this small comes by chance, from choosing the best weights
_MOST_LISTED = 1000
_POINTS_OF_A_ROW = 16


class Regression(Task):
    """Predicts numbers. The loss is on the scaled target, and the metrics and answers are in the target's units."""

    def __init__(self, data: DataDescription, recipe: Recipe, functions: UserFunctions, device: torch.device) -> None:
        super().__init__(data, recipe, functions, device)
        self.scaling = self.preprocessing.target_scaling
        self.units = torch.tensor(self.scaling.scale, device=device)
        """The size of one scaled unit of each target."""
        self.is_least_squares = not functions.has_loss and type(self).loss is Regression.loss
        self._may_be_corrected = may_be_corrected(recipe)
        layout = self.preprocessing.target_layout
        self._layout = layout if layout is not None and len(squeezed(layout.shape)) > 1 else None
        """The target's layout if it has several axes, as an image does, and otherwise None."""
        self._is_pooled = bool(layout and layout.is_image) or len(self.target_names) > _MOST_LISTED
        """Whether the target's values are scored together, and not each by its name."""
        self._scored_names = self.target_names
        """The targets that get an RMSE each."""

    def examine(self, model: nn.Module, batch: Batch) -> None:
        if self._may_be_corrected:
            refuse_class_scores(self, model, batch)
        super().examine(model, batch)
        if self.functions.has_loss and (any(self.scaling.offset) or set(self.scaling.scale) != {1}):
            offset, scale = self.scaling.offset[0], self.scaling.scale[0]
            how = f"as (value − {offset:.4g}) ÷ {scale:.4g}" if len(self.scaling.scale) == 1 else "column by column"
            self.notes.append(
                f"Your loss gets {listing(self.preprocessing.target)} scaled {how}. "
                "To give it the values as they are stored, set data.scale to none."
            )

    def forward(self, model: Model, batch: Batch, context: StepContext) -> tuple[Any, Tensor]:
        """Return the output, and the target in the output's shape.

        A flat output gets the values in the file's order.
        """
        output, target = super().forward(model, batch, context)
        if self._layout is None or self.preprocessing.verbatim:
            return output, target
        if not (isinstance(output, Tensor) and self.fits(output, target)):
            return output, target
        if not self._is_arranged(output.shape):
            target = target.permute(self._layout.stored_order)
        return output, target.reshape(output.shape)

    def _is_arranged(self, shape: tuple[int, ...]) -> bool:
        """Say whether a batch of this shape has the target's axes as they are arranged for the model."""
        return self._layout is not None and squeezed(shape[1:]) == squeezed(self._layout.shape)

    def fits(self, output: Tensor, target: Tensor) -> bool:
        return output.shape[:1] == target.shape[:1] and output.numel() == target.numel()

    def loss(self, output: Tensor, target: Tensor, *, each: bool = False) -> Tensor:
        squares = mse_loss(output.reshape(target.shape), target, reduction="none" if each else "mean")
        return squares.reshape(len(target), -1).mean(1) if each else squares

    def measure(self, output: Tensor, target: Tensor, metrics: Metrics, context: StepContext) -> None:
        rows = target.shape[0]
        errors = (output.reshape(rows, -1) - target.reshape(rows, -1)) * self.units
        squares = self._mean_squares(errors)
        metrics.record("rmse", squares.mean().sqrt(), rows, mean="quadratic")
        if context.purpose == "score" and len(squares) > 1 and not self._is_pooled:
            for name, value in zip(self._scored_names, squares.sqrt().tolist(), strict=True):
                metrics.record(BY_TARGET + name, value, rows, mean="quadratic")

    def _mean_squares(self, errors: Tensor) -> Tensor:
        """Return the mean squared error of each of `_scored_names`, from errors shaped (rows, values)."""
        return errors.square().mean(0)

    def residuals(self, output: Tensor, target: Tensor) -> Tensor:
        return output.reshape(-1) - target.reshape(-1)

    def read_output(self, output: Tensor, dtype: torch.dtype) -> Tensor:
        """Return values in the targets' units: a row for each sample, unless they are an image or a sequence."""
        scaled = self._one_row_each(output, lambda width: width == self.preprocessing.outputs).to(dtype)
        values = scaled * torch.tensor(self.scaling.scale, dtype=dtype) + torch.tensor(self.scaling.offset, dtype=dtype)
        return values if self._layout is None else values.reshape(-1, *output.shape[1:])

    def _in_units(self, target: Values) -> Values:
        values: Values = target.reshape(len(target), -1).astype(np.float64) * self.scaling.scale + self.scaling.offset
        return values

    def answer_columns(self, predicted: Values, target: Values) -> tuple[Values, ...]:
        actual, predicted = self._in_units(target), predicted.reshape(len(target), -1)
        if not self._is_pooled:
            return actual, predicted
        with np.errstate(all="ignore"):
            errors = np.abs(actual - predicted)
            means = np.column_stack([np.mean(errors**2, 1), errors.mean(1), actual.mean(1), actual.var(1)])
        # Each row's worst value, and others from all over it.
        places = np.random.default_rng(0).integers(actual.shape[1], size=(len(actual), _POINTS_OF_A_ROW))
        places[:, 0] = errors.argmax(1)
        return *(np.take_along_axis(values, places, 1).reshape(-1, 1) for values in (actual, predicted)), means

    def answers(self, *columns: Values) -> Answers:
        if self._is_pooled:
            return Answers(fit=PooledFit((listing(self.preprocessing.target, most=2),), *columns))
        return Answers(fit=Fit(self.target_names, *columns))

    def maps(self, predicted: Values, target: Values) -> Maps | None:
        if self._layout is None or not self._layout.is_image:
            return None
        layout = self._layout
        actual, answered = (
            values.reshape(-1, *layout.shape) if self._is_arranged(values.shape) else layout.arranged(values)
            for values in (self._in_units(target).reshape(target.shape), predicted)
        )
        return Maps(actual, answered, are_classes=False)

    def prediction_table(self, predicted: Values) -> list[tuple[str, Values]]:
        """Give a column for each of the target's values, in the order in which they are stored."""
        names = self.target_names
        if (layout := self._layout) is not None and layout.is_image:
            names = tuple(f"{names[0]}_{place}" for place in range(layout.size))
            if self._is_arranged(predicted.shape):
                predicted = predicted.reshape(-1, *layout.shape).transpose(layout.stored_order)
        return prediction_columns(names, predicted.reshape(len(predicted), -1))

    def describe_output(self) -> str:
        if self._layout is not None:
            size = shape_text(self._layout.shape)
            return f"the {size} values of {self.preprocessing.target[0]!r}, in the model's own shape"
        return listing(map(repr, self.target_names))

    def error_scale(self, expected: Values) -> Values | float:
        """Return the target's spread or, for an answer further than that from the target's centre, that distance."""
        rows = expected.reshape(len(expected), -1)
        scale: Values = np.maximum(np.abs(rows - self.scaling.offset), self.scaling.scale)
        return scale.reshape(expected.shape)

    def constant_baseline(self, mean_target: Values) -> tuple[str, Values] | None:
        return "mean", mean_target

    def target_totals(self, result: StepResult) -> Sequence[Tensor]:
        target = result.target.reshape(len(result.target), -1).cpu().double()
        if self._is_pooled:
            target = (target * self.units.cpu()).reshape(-1, 1)
        return [powers.sum(0, keepdim=True) for powers in (torch.ones_like(target), target, target.square())]

    def unbeaten_baseline(self, split: SplitName, scores: Mapping[str, Any], totals: Totals) -> str:
        """Compare the RMSE with that of the training mean. Beating it on any one target is enough."""
        if "rmse" not in scores:
            return ""
        rows, sums, squares = totals[split]
        mean = totals["train"][1] / totals["train"][0]
        errors = np.sqrt(np.maximum(squares / rows - 2 * mean * sums / rows + mean**2, 0))
        errors *= 1 if self._is_pooled else self.scaling.scale
        own = [*scores["rmse_by_target"].values()] if "rmse_by_target" in scores else [scores["rmse"]]
        if len(own) != len(errors) or (own < (1 - _NO_BETTER) * errors).any():
            return ""
        return f"its RMSE is {scores['rmse']:.4g}, and the training mean gives {np.sqrt(np.mean(errors**2)):.4g}"

    def linear_baseline(self, inputs: Values, target: Values) -> BaselineModel | None:
        from sklearn.linear_model import Ridge

        predict: BaselineModel = Ridge(1e-3).fit(inputs, target).predict
        return predict

    def boosting_baseline(self, inputs: Values, target: Values, on_round: OnRound) -> BaselineModel | None:
        fitted = [fit_boosting(inputs, column, on_round, has_classes=False) for column in target.T]
        return lambda rows: np.column_stack([each.predict(rows) for each in fitted])


def prediction_columns(names: Sequence[str], predicted: Values) -> list[tuple[str, Values]]:
    """Return each target's heading and values for a file of predictions, from an array of (rows, targets)."""
    headings = [f"prediction_{name}" for name in names] if len(names) > 1 else ["prediction"]
    return list(zip(headings, predicted.T, strict=True))

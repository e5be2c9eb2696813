"""Multi-label classification: one logit for each label, and binary cross-entropy."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import DataDescription, SplitName
from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.errors import listing
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.answers import Answers, Labelling
from trainreel.engine.tasks.base import Task
from trainreel.engine.tasks.boosting import OnRound, fit_boosting
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.other_task import OtherTask, may_be_corrected, refuse_class_scores
from trainreel.engine.tasks.probabilities import as_probabilities, says_yes, yes_or_no_losses
from trainreel.engine.tasks.step import Model, StepContext, StepResult
from trainreel.engine.tasks.tally import Totals
from trainreel.engine.tasks.user_functions import UserFunctions
from trainreel.engine.tasks.usual_baselines import BaselineModel

_ITERATIONS = 100
_MOST_LINEAR_MODELS = 100
_ROUNDING = 1e-6


class Multilabel(Task):
    """Predicts which of several labels apply. The target is a float, 0 or 1, for each label."""

    gives_probabilities = True

    def __init__(self, data: DataDescription, recipe: Recipe, functions: UserFunctions, device: torch.device) -> None:
        super().__init__(data, recipe, functions, device)
        self._may_be_corrected = may_be_corrected(recipe)
        self._asks_for_squares = recipe.stop.monitor == "rmse" or recipe.optimizer.kind == "levenberg_marquardt"

    def examine(self, model: nn.Module, batch: Batch) -> None:
        if self._may_be_corrected and self._asks_for_squares:
            raise OtherTask("regression", "the settings ask for a squared error")
        if self._may_be_corrected:
            refuse_class_scores(self, model, batch)
        super().examine(model, batch)
        if self._may_be_corrected and self.output_kind == "logits" and self._loss_wants_the_values(batch):
            raise OtherTask("regression", "your loss trains the model to give the zeros and ones, and not their logits")

    def _loss_wants_the_values(self, batch: Batch) -> bool:
        """Say whether the user's loss is 0 for an output equal to the target, as a squared error is."""
        if (loss := self.functions.loss) is None:
            return False
        target = self._as_floats(batch.tensors[1])
        try:
            with torch.no_grad():
                return float(loss(target.clone(), target.clone())) < _ROUNDING * float(loss(1 - target, target.clone()))
        except Exception:
            return False

    def _as_floats(self, target: Tensor) -> Tensor:
        return target if target.is_floating_point() else target.to(getattr(torch, self.preprocessing.float_type))

    def forward(self, model: Model, batch: Batch, context: StepContext) -> tuple[Any, Tensor]:
        output, target = super().forward(model, batch, context)
        return output, self._as_floats(target)

    def fits(self, output: Tensor, target: Tensor) -> bool:
        return output.shape[:1] == target.shape[:1] and output.numel() == target.numel()

    def loss(self, output: Tensor, target: Tensor, *, each: bool = False) -> Tensor:
        losses = yes_or_no_losses(output.reshape(target.shape), target, self.scored_kind)
        return losses.reshape(len(target), -1).mean(1) if each else losses.mean()

    def measure(self, output: Tensor, target: Tensor, metrics: Metrics, context: StepContext) -> None:
        """Record the accuracy over all labels of all rows, and F1, which shows up a model that always says no."""
        output, rows = output.reshape(target.shape), target.shape[0]
        chosen, actual = says_yes(output, self.scored_kind), target > 0.5
        metrics.record("accuracy", (chosen == actual).sum() / target.numel(), rows)
        if context.purpose != "train" and "micro_f1" not in self._user_metrics:
            # Weighted by its denominator, its mean over the batches is that of the whole split.
            yeses = int(chosen.sum() + actual.sum())
            metrics.record("micro_f1", 2 * int((chosen & actual).sum()) / max(yeses, 1), yeses or _ROUNDING)
        if context.purpose == "score" and self.preprocessing.verbatim:  # programs read it of any row of numbers
            errors = as_probabilities(output, self.scored_kind, None) - target
            metrics.record("rmse", errors.square().mean().sqrt(), rows, mean="quadratic")

    def read_output(self, output: Tensor, dtype: torch.dtype) -> Tensor:
        """Return each label's probability."""
        self._refuse_raw_output("labels")
        values = self._one_row_each(output, lambda width: width == len(self.target_names)).to(dtype)
        return as_probabilities(values, self.output_kind, None)

    def answer_columns(self, predicted: Values, target: Values) -> tuple[Values, ...]:
        return target.reshape(predicted.shape) > 0.5, predicted > 0.5

    def answers(self, *columns: Values) -> Answers:
        return Answers(labelling=Labelling(self.target_names, *columns))

    def prediction_table(self, predicted: Values) -> list[tuple[str, Values]]:
        chosen = np.where(np.isnan(predicted), "", np.where(predicted > 0.5, "1", "0")).astype(object)
        return [
            (f"{kind}_{name}", column)
            for kind, values in (("prediction", chosen), ("probability", predicted))
            for name, column in zip(self.target_names, values.T, strict=True)
        ]

    def doubts(self, predicted: Values) -> Values:
        """Return each row's doubt, which is that of its least sure label."""
        doubts: Values = np.minimum(predicted, 1 - predicted).max(1)
        return doubts

    def describe_output(self) -> str:
        return f"the probability of each of {listing(map(repr, self.target_names))}"

    def constant_baseline(self, mean_target: Values) -> tuple[str, Values] | None:
        return "majority", _logits(mean_target)

    def target_totals(self, result: StepResult) -> Sequence[Tensor]:
        target = result.target.reshape(len(result.target), -1).cpu().double()
        return [values.sum(0, keepdim=True) for values in (torch.ones_like(target), target)]

    def unbeaten_baseline(self, split: SplitName, scores: Mapping[str, Any], totals: Totals) -> str:
        if "accuracy" not in scores:
            return ""
        shares, trained = (yeses / rows for rows, yeses in (totals[split], totals["train"]))
        trivial = float(np.where(trained > 0.5, shares, 1 - shares).mean())
        words = f"its accuracy is {scores['accuracy']:.2%}, and each label's commoner answer gives {trivial:.2%}"
        return words if scores["accuracy"] <= trivial + _ROUNDING and trivial < 1 else ""

    def linear_baseline(self, inputs: Values, target: Values) -> BaselineModel | None:
        from sklearn.linear_model import LogisticRegression

        if target.shape[1] > _MOST_LINEAR_MODELS:
            return None
        weights, biases = np.zeros((inputs.shape[1], target.shape[1])), _logits(target.mean(0, np.float64))
        for label in np.flatnonzero(np.ptp(target, axis=0)):
            fitted = LogisticRegression(max_iter=_ITERATIONS).fit(inputs, target[:, label])
            weights[:, label], biases[label] = fitted.coef_[0], fitted.intercept_[0]
        return lambda rows: rows @ weights + biases

    def boosting_baseline(self, inputs: Values, target: Values, on_round: OnRound) -> BaselineModel | None:
        varied = np.flatnonzero(np.ptp(target, axis=0))
        fitted = {label: fit_boosting(inputs, target[:, label], on_round, has_classes=True) for label in varied}

        def predict(rows: Values) -> Values:
            logits = np.tile(_logits(target.mean(0, np.float64)), (len(rows), 1))
            for label, model in fitted.items():
                logits[:, label] = model.decision_function(rows)
            return logits

        return predict


def _logits(probabilities: Values) -> Values:
    within = np.clip(probabilities, _ROUNDING, 1 - _ROUNDING)
    logits: Values = np.log(within / (1 - within))
    return logits

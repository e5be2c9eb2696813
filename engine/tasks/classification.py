"""Classification: one output for each class, or a single one for two classes, and cross-entropy."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import DataDescription, SplitName
from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.errors import InputError, listing, shape_text
from trainreel.engine.monitoring.headline import HeadlineRule
from trainreel.engine.monitoring.overlap import overlap_of
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.answers import MOST_CALIBRATED_CLASSES, Answers, Confusion
from trainreel.engine.tasks.base import Task
from trainreel.engine.tasks.boosting import OnRound, fit_boosting
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.outputs import add_up_to_one
from trainreel.engine.tasks.positive_class import likely_positive
from trainreel.engine.tasks.probabilities import as_probabilities, class_loss, says_yes, yes_or_no_losses
from trainreel.engine.tasks.step import StepContext
from trainreel.engine.tasks.tally import Totals
from trainreel.engine.tasks.user_functions import UserFunctions
from trainreel.engine.tasks.usual_baselines import BaselineModel

_ITERATIONS = 100
_ROUNDING = 1e-6
_TRIAL_ROWS = 12
_LEAST_PROBABILITY = 1e-12


class Classification(Task):
    """Predicts one of several classes. The target is each sample's class number."""

    gives_probabilities = True

    def __init__(self, data: DataDescription, recipe: Recipe, functions: UserFunctions, device: torch.device) -> None:
        super().__init__(data, recipe, functions, device)
        self._is_weighted = recipe.training.class_weights == "balanced"
        self._measures_brier = recipe.stop.monitor == "brier_score"
        self._smoothing = recipe.training.label_smoothing
        balances = recipe.balances_classes
        self._weights = {split: _balanced(rows).to(device) for split, rows in data.class_rows.items() if balances}
        self._rare = data.rare_classes
        self._is_classic = recipe.training.preset == "classic"
        self._headline = HeadlineRule(recipe.stop.monitor, bool(self._rare))
        self._given_class_rows = data.class_rows
        """The class counts before any fixes. The positive class is guessed from these, so no fix changes it."""
        self._has_sigmoid_for_each_class = False
        self._spare_outputs = 0
        """How many more outputs the model has than there are classes."""
        self._had_no_accuracy = False

    def follow(self, data: DataDescription) -> None:
        super().follow(data)
        for split, weights in self._weights.items():
            weights.copy_(_balanced(data.class_rows[split]))  # in place, where a compiled step reads them

    def examine(self, model: nn.Module, batch: Batch) -> None:
        """Examine the model.

        Spare outputs are an embedding, and so raw, unless the user's loss treats them as classes.
        """
        super().examine(model, batch)
        if self.code_rules == 1 or self._spare_outputs <= 0 or self.output_kind != "logits":
            return
        if self._declared_kind == "auto" and self.functions.loss and not self._loss_favours_the_true_class():
            self.output_kind = "raw"
            self.notes.append(
                "The loss does not take the model's outputs for classes, so there is no accuracy, and they are "
                "exported as they are. If that is wrong, set model.output."
            )

    def recall_metrics(self, recorded: Collection[str]) -> None:
        self._had_no_accuracy = bool(recorded) and not any("acc" in name for name in recorded)

    def _loss_favours_the_true_class(self) -> bool:
        """Say whether, where all outputs are alike, the user's loss pulls each sample's own class up the most."""
        shape = (_TRIAL_ROWS, len(self.labels) + self._spare_outputs)
        noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        output = (noise / 100).to(self.device).requires_grad_()
        target = (torch.arange(_TRIAL_ROWS) % len(self.labels)).to(self.device)
        try:
            with torch.enable_grad():
                [gradient] = torch.autograd.grad(self.users_loss(output, target), output)
        except Exception:  # it may need the model's own tensors; the dry run reports a real fault
            return True
        has_gradient = gradient.abs().amax(1) > 0  # a class may be ignored
        return bool(has_gradient.any() and (gradient.argmin(1) == target)[has_gradient].all())

    def look_at_output(self, output: Any) -> None:
        super().look_at_output(output)
        self._spare_outputs = (
            output.shape[1] - len(self.labels) if isinstance(output, Tensor) and output.ndim == 2 else 0
        )
        if self._spare_outputs > 0 and self._had_no_accuracy and self._declared_kind == "auto":
            self.output_kind = "raw"
        if self.output_kind in ("probabilities", "log_probabilities"):
            probabilities = as_probabilities(output.detach().float(), self.output_kind, 1)
            self._has_sigmoid_for_each_class = not add_up_to_one(probabilities)

    def takes_width(self, logits: int) -> bool:
        """Say whether an output of this many logits can be read."""
        return logits == self.preprocessing.outputs

    def fits(self, output: Tensor, target: Tensor) -> bool:
        if self._is_single(output, target):
            return self.code_rules > 1
        return output.ndim == 2 and output.shape[0] == target.shape[0] and self.takes_width(output.shape[1])

    def _is_single(self, output: Tensor, target: Tensor) -> bool:
        """Say whether there are two classes and one output for each sample, which stands for the second."""
        rows = target.shape[0]
        return len(self.labels) == 2 and output.numel() == rows and output.shape in ((rows,), (rows, 1), ())

    def loss(self, output: Tensor, target: Tensor, *, each: bool = False) -> Tensor:
        kind = self.scored_kind
        if self._is_single(output, target):
            losses = yes_or_no_losses(output.reshape(-1), target, kind)
        elif self._has_sigmoid_for_each_class and kind != "logits":  # cross-entropy would raise them all to 1
            is_true = target[:, None] == torch.arange(output.shape[1], device=target.device)
            losses = yes_or_no_losses(output, is_true, kind).mean(1)
        elif self._is_weighted:
            losses = class_loss(output, target, kind, each=True)
        else:
            return class_loss(output, target, kind, each=each)
        if self._is_weighted:
            losses = losses * self._weights["train"][target]
        return losses if each else losses.mean()

    def regularised(self, loss: Tensor, output: Tensor, target: Tensor) -> Tensor:
        """Smooth the labels, by mixing in the cross-entropy against all classes alike."""
        if not self._smoothing:
            return loss
        if self._is_single(output, target) or self.scored_kind not in ("logits", "raw"):
            raise InputError("training.label_smoothing needs a model that gives a logit for each class. Set it to 0.")
        against_all = -output.log_softmax(1, dtype=loss.dtype).mean(1)
        if self._is_weighted:
            against_all = against_all * self._weights["train"][target]
        return loss.lerp(against_all.mean(), self._smoothing)

    def measure(self, output: Tensor, target: Tensor, metrics: Metrics, context: StepContext) -> None:
        is_single = self._is_single(output, target)
        hits = (says_yes(output.reshape(-1), self.scored_kind) if is_single else output.argmax(1)) == target
        metrics.record("accuracy", hits.sum(), target.shape[0], summed=True)
        if self._weights and context.purpose != "train":
            weighted = hits * self._weights[context.split][target]
            metrics.record("balanced_accuracy", weighted.sum(), target.shape[0], summed=True)
        elif self._rare and context.purpose != "train" and (context.purpose == "score" or not self._is_classic):
            # The validations of a classic run keep their released columns.
            metrics.record_by_class("balanced_accuracy", target[hits], target)
        if self._measures_brier and context.purpose != "train":
            probabilities = self.read_output(output, torch.float32)
            is_true = target[:, None] == torch.arange(probabilities.shape[1], device=target.device)
            metrics.record(
                "brier_score", (probabilities - is_true.float()).square().sum(), target.shape[0], summed=True
            )

    def read_output(self, output: Tensor, dtype: torch.dtype) -> Tensor:
        """Return each class's probability, also where the model has a single output for two."""
        count, kind = len(self.labels), self.output_kind
        output = torch.atleast_1d(output)
        if sum(size > 1 for size in output.shape[1:]) > 1:
            raise InputError(
                f"The model gives {shape_text(output.shape[1:])} values for a row, not one for each class."
            )
        self._refuse_raw_output("classes")
        values = self._one_row_each(output, lambda width: self.takes_width(width) or (width, count) == (1, 2)).to(dtype)
        if values.shape[1] > 1:
            return as_probabilities(values, kind, 1)[:, :count]
        if kind in ("logits", "raw"):  # unlike 1 - sigmoid, this keeps the digits of a small first probability
            return torch.cat([torch.zeros_like(values), values], dim=1).softmax(1)[:, :count]
        second = as_probabilities(values, kind, None)
        return torch.cat([1 - second, second], dim=1) if count == 2 else second

    def answer_columns(self, predicted: Values, target: Values) -> tuple[Values, ...]:
        columns = target.reshape(-1).astype(np.int64), predicted.argmax(1), predicted.max(1)
        if len(self.labels) > MOST_CALIBRATED_CLASSES:
            return columns
        return *columns, predicted if len(self.labels) == 2 else predicted.astype(np.float32)

    def answers(self, *columns: Values) -> Answers:
        positive = likely_positive(self.labels, self._given_class_rows["train"])
        measured = ("accuracy", "balanced_accuracy") if self._weights or self._rare else ("accuracy",)
        is_balanced = self._headline.metric(measured) == "balanced_accuracy"
        confusion = Confusion(self.labels, *columns, positive=positive, rare=self._rare, is_balanced=is_balanced)
        return Answers(confusion=replace(confusion, overlap=overlap_of(self.preprocessing.windows)))

    def prediction_table(self, predicted: Values) -> list[tuple[str, Values]]:
        chosen = np.where(np.isnan(predicted).any(1), "", np.array(self.labels, object)[predicted.argmax(1)])
        headings = [f"probability_{name}" for name in self.labels]
        return [("prediction", chosen), *zip(headings, predicted.T, strict=True)]

    def doubts(self, predicted: Values) -> Values:
        doubts: Values = 1 - predicted.max(1)
        return doubts

    def describe_output(self) -> str:
        return f"probabilities of {listing(map(repr, self.labels))}"

    def constant_baseline(self, mean_target: Values) -> tuple[str, Values] | None:
        return "majority", _logits(np.array(self.data.class_rows["train"]) / self.data.rows["train"])

    def unbeaten_baseline(self, split: SplitName, scores: Mapping[str, Any], totals: Totals) -> str:
        rows = self.data.class_rows.get(split, ())
        if "accuracy" not in scores or (classes := np.count_nonzero(rows)) < 2:
            return ""
        commonest = int(np.argmax(self.data.class_rows["train"]))
        is_balanced = "balanced_accuracy" in scores
        metric = "balanced_accuracy" if is_balanced else "accuracy"
        trivial = 1 / classes if is_balanced else rows[commonest] / sum(rows)
        words = f"its {metric.replace('_', ' ')} is {scores[metric]:.2%}"
        words += f", and the commonest class, {self.labels[commonest]!r}, gives {trivial:.2%}"
        return words if scores[metric] <= trivial + _ROUNDING else ""

    def advice(self) -> str:
        if not self._rare or self._is_weighted:
            return ""
        ways = [] if self.functions.has_loss else ["train with balanced class weights"]
        if len(self.labels) == 2:
            ways.append("lower the threshold, under Decisions in Results or with calibrate")
        return f"To miss fewer rows of a rare class, {', or '.join(ways)}." if ways else ""

    def linear_baseline(self, inputs: Values, target: Values) -> BaselineModel | None:
        from sklearn.linear_model import LogisticRegression

        if not np.ptp(target):
            return None
        return self._as_predictor(
            LogisticRegression(max_iter=_ITERATIONS).fit(inputs, target[:, 0], self._row_weights(target))
        )

    def boosting_baseline(self, inputs: Values, target: Values, on_round: OnRound) -> BaselineModel | None:
        if not np.ptp(target):
            return None
        weights = self._row_weights(target)
        return self._as_predictor(fit_boosting(inputs, target[:, 0], on_round, has_classes=True, weights=weights))

    def _row_weights(self, target: Values) -> Values | None:
        """Return a baseline's weight for each row. Unweighted, it would be too easy to beat by balanced accuracy."""
        return self._weights["train"].cpu().numpy()[target[:, 0].astype(np.int64)] if self._weights else None

    def _as_predictor(self, fitted: Any) -> BaselineModel:
        def predict(rows: Values) -> Values:
            probabilities = np.zeros((len(rows), len(self.labels)))
            probabilities[:, fitted.classes_] = fitted.predict_proba(rows)
            return _logits(probabilities)

        return predict


def _logits(probabilities: Values) -> Values:
    logits: Values = np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
    return logits


def _balanced(class_rows: tuple[int, ...]) -> Tensor:
    """Return weights with mean 1 over the rows, under which each class that has rows counts the same."""
    rows = torch.tensor(class_rows, dtype=torch.float32)
    return torch.where(rows > 0, rows.sum() / (rows.count_nonzero() * rows), 1)

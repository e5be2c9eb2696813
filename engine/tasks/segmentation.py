"""Segmentation: a class for each pixel of an image or each position of a sequence, and cross-entropy."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import DataDescription, SplitName
from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.data.prepare.targets import VOID
from trainreel.engine.data.target_layout import squeezed
from trainreel.engine.errors import InputError, listing, shape_text
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.answers import Answers, Maps, Overlap
from trainreel.engine.tasks.base import Task
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.other_task import class_axis, classes_to_score, ignored_class
from trainreel.engine.tasks.outputs import add_up_to_one, looking_at
from trainreel.engine.tasks.probabilities import as_probabilities, class_loss, says_yes, yes_or_no_losses
from trainreel.engine.tasks.step import StepContext, StepResult
from trainreel.engine.tasks.tally import Totals
from trainreel.engine.tasks.user_functions import UserFunctions

_ROUNDING = 1e-6
_MOST_COUNTED = 1000


class Segmentation(Task):
    """Predicts a class at each position. The target is int64, and a number that is no class is skipped.

    The model gives a score for each class, on its second axis or its last. For two classes, one value will do.
    """

    gives_probabilities = True

    def __init__(self, data: DataDescription, recipe: Recipe, functions: UserFunctions, device: torch.device) -> None:
        super().__init__(data, recipe, functions, device)
        assert self.preprocessing.target_layout is not None, "class maps always have one"
        self._layout = self.preprocessing.target_layout
        self._positions = squeezed(self._layout.shape)
        self._classes = classes_to_score(self)
        """The number of classes that were seen. Only part of a Dataset is scanned, so it may hold higher numbers."""
        marks = ignored_class(self), VOID if self._classes <= VOID else None
        self._no_class = [number for number in marks if number is not None]
        self._has_sigmoid_for_each_class = False

    def examine(self, model: nn.Module, batch: Batch) -> None:
        super().examine(model, batch)
        if self.functions.has_loss:
            return
        with looking_at(model), torch.no_grad():
            output, target = self.forward(model, batch.clone(), StepContext("validate"))
        if isinstance(output, Tensor) and not self.fits(output, target):
            raise self._unreadable(output, "Give a model of your own that does, or your own loss.")

    def look_at_output(self, output: Any) -> None:
        super().look_at_output(output)
        if self.output_kind in ("probabilities", "log_probabilities"):
            probabilities = as_probabilities(output.detach().cpu().double(), self.output_kind, 1)
            self._has_sigmoid_for_each_class = not add_up_to_one(probabilities)
        if isinstance(output, Tensor) and output.ndim > 2 and output.shape[1:] == (*self._positions, output.shape[1]):
            self.notes.append(
                f"The model gives {shape_text(output.shape[1:])} for a sample, and the classes are taken to lie along "
                "the first of these axes. If they lie along the last, have the model move them."
            )

    def _is_single(self, output: Tensor) -> bool:
        """Say whether there are two classes and one value for each position, which stands for the second."""
        return self._classes == 2 and squeezed(output.shape[1:]) == self._positions

    def _is_readable(self, output: Tensor) -> bool:
        axis = class_axis(output.shape[1:], self._positions)
        return self._is_single(output) or (axis is not None and output.shape[axis] >= self._classes)

    def _unreadable(self, output: Tensor, advice: str) -> InputError:
        return InputError(
            f"The model gives {shape_text(output.shape[1:] or (1,))} values for a sample, but the class numbers in "
            f"{listing(self.preprocessing.target)} go up to {self._classes - 1:,}, so segmentation needs "
            f"{shape_text((self._classes, *self._positions))}. {advice}"
        )

    def _by_class(self, output: Tensor) -> Tensor:
        """Return an output as (samples, classes, positions), or a single value's as (samples, 1, positions)."""
        axis = 1 if self._is_single(output) else class_axis(output.shape[1:], self._positions) or 1
        return output.movedim(axis, 1).reshape(output.shape[0], -1, self._layout.size)

    def _known(self, target: Tensor) -> tuple[Tensor, Tensor]:
        """Return the class numbers as (samples, positions), with 0 for no class, and a mask of those that have one."""
        numbers = target.reshape(target.shape[0], -1).long()
        has_class = numbers >= 0
        for number in self._no_class:
            has_class = has_class & (numbers != number)
        return numbers * has_class, has_class

    def _refuse_unscored(self, numbers: Tensor, scores: Tensor) -> None:
        if (highest := int(numbers.max())) >= (count := max(scores.shape[1], 2)):
            raise InputError(
                f"A target has the class number {highest:,}, but the model scores only {count:,} classes. "
                "Give the model more, or mark what has no class with a negative number."
            )

    def fits(self, output: Tensor, target: Tensor) -> bool:
        return output.shape[:1] == target.shape[:1] and self._is_readable(output)

    def loss(self, output: Tensor, target: Tensor, *, each: bool = False) -> Tensor:
        scores, kind = self._by_class(output), self.scored_kind
        numbers, has_class = self._known(target)
        numbers = numbers.clamp_max(max(scores.shape[1] - 1, 1))  # a GPU would abort; `measure` refuses them
        if self._is_single(output):
            losses = yes_or_no_losses(scores[:, 0], numbers, kind)
        elif self._has_sigmoid_for_each_class and kind != "logits":  # cross-entropy would raise them all to 1
            is_true = numbers[:, None] == torch.arange(scores.shape[1], device=numbers.device)[:, None]
            losses = yes_or_no_losses(scores, is_true, kind).mean(1)
        else:
            losses = class_loss(scores, numbers, kind, each=True)
        axes = 1 if each else (0, 1)
        return torch.where(has_class, losses, 0).sum(axes) / has_class.sum(axes).clamp_min(1)

    def measure(self, output: Tensor, target: Tensor, metrics: Metrics, context: StepContext) -> None:
        scores = self._by_class(output)
        numbers, has_class = self._known(target)
        chosen = says_yes(scores[:, 0], self.scored_kind) if self._is_single(output) else scores.argmax(1)
        if context.purpose != "train" and not self.functions.has_loss:  # a check in training would wait for a GPU
            self._refuse_unscored(numbers, scores)
        counted = has_class.sum().clamp_min(1)
        # Reading the count waits for a GPU, which a training step must not.
        weight = target.shape[0] if context.purpose == "train" else int(counted)
        is_right = (chosen == numbers) & has_class
        metrics.record("accuracy", is_right.sum() / counted, weight)
        if context.purpose == "score":  # a mistake is in the union of two classes
            unions = torch.cat([numbers[has_class], chosen[has_class & ~is_right].to(numbers.dtype)])
            metrics.record_by_class("mean_iou", numbers[is_right], unions)

    def read_output(self, output: Tensor, dtype: torch.dtype) -> Tensor:
        """Return probabilities, in the output's own shape."""
        self._refuse_raw_output("classes")
        if not self._is_readable(output):
            raise self._unreadable(output, "Export the model, and read its output yourself.")
        axis = None if self._is_single(output) else class_axis(output.shape[1:], self._positions)
        return as_probabilities(output.to(dtype), self.output_kind, axis)

    def _chosen(self, predicted: Values) -> Values:
        """Return the likeliest class at each position, as (samples, positions)."""
        probabilities = self._by_class(torch.from_numpy(predicted)).numpy()
        chosen: Values = probabilities.argmax(1) if probabilities.shape[1] > 1 else probabilities[:, 0] > 0.5
        return chosen.astype(np.int64)

    def answer_columns(self, predicted: Values, target: Values) -> tuple[Values, ...]:
        """Count each pair of an actual and a predicted class, since a split's pixels would not fit in memory."""
        numbers, has_class = (values.numpy() for values in self._known(torch.from_numpy(target)))
        chosen = self._chosen(predicted)
        width = int(chosen.max()) + 1
        pairs, counts = np.unique((numbers * width + chosen)[has_class], return_counts=True)
        return *np.divmod(pairs, width), counts

    def answers(self, *columns: Values) -> Answers:
        actual, predicted, counts = columns
        names = tuple(map(str, range(max(self._classes - 1, actual.max(initial=0), predicted.max(initial=0)) + 1)))
        unit = "pixels" if self._layout.is_image else "positions"
        return Answers(overlap=Overlap(names, actual, predicted, counts, unit))

    def maps(self, predicted: Values, target: Values) -> Maps | None:
        if not self._layout.is_image:
            return None
        numbers, has_class = (values.numpy() for values in self._known(torch.from_numpy(target)))
        shape = (-1, *self._positions)
        return Maps(
            np.where(has_class, numbers, -1).reshape(shape), self._chosen(predicted).reshape(shape), are_classes=True
        )

    def prediction_table(self, predicted: Values) -> list[tuple[str, Values]]:
        """Give each position's class, in the order in which the target is stored."""
        [name] = self.preprocessing.target
        is_unknown = np.isnan(predicted).reshape(len(predicted), -1).any(1, keepdims=True)
        chosen = np.where(is_unknown, np.nan, self._chosen(predicted))
        return [(f"prediction_{name}_{place}", column) for place, column in enumerate(chosen.T)]

    def describe_output(self) -> str:
        return f"class probabilities at each of {shape_text(self._positions)} positions, in the model's own shape"

    def target_totals(self, result: StepResult) -> Sequence[Tensor]:
        if self._classes > _MOST_COUNTED:
            return ()
        numbers, has_class = self._known(result.target.cpu())
        return [numbers[has_class].bincount(minlength=_MOST_COUNTED)[None, :_MOST_COUNTED]]

    def unbeaten_baseline(self, split: SplitName, scores: Mapping[str, Any], totals: Totals) -> str:
        if "accuracy" not in scores or not totals[split] or np.count_nonzero(counts := totals[split][0]) < 2:
            return ""
        commonest = int(totals["train"][0].argmax())
        trivial = counts[commonest] / counts.sum()
        words = f"its accuracy is {scores['accuracy']:.2%}, and the commonest class, {commonest}, gives {trivial:.2%}"
        return words if scores["accuracy"] <= trivial + _ROUNDING else ""

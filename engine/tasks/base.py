"""One batch through the model, for training or for testing: the loss, and the metrics of each task."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

from trainreel.engine.data.description import DataDescription, SplitName
from trainreel.engine.data.loaders.memory import PADDING, Batch
from trainreel.engine.errors import InputError, shape_text
from trainreel.engine.models.language import Memory
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.metrics import Metrics

Purpose = Literal["train", "validate", "score"]
Model = Callable[..., Any]
LossFunction = Callable[[Tensor, Tensor], Tensor]
MetricsFunction = Callable[[Tensor, Tensor], Mapping[str, Any]]

BY_TARGET = "rmse_by_target/"
RESERVED = {
    "step",
    "epoch",
    "seconds",
    "loss",
    "accuracy",
    "balanced_accuracy",
    "rmse",
    "perplexity",
    "gradient_norm",
    "lambda",
}
RESERVED |= {"learning_rate", "rho", "epsilon", "momentum", "weight_decay", "clip_norm"}
MAX_METRICS = 64


@dataclass(frozen=True)
class UserFunctions:
    loss: LossFunction | None = None
    metrics: MetricsFunction | None = None
    test_metrics: MetricsFunction | None = None


class Objective:
    def __init__(self, report: DataDescription, recipe: Recipe, device: torch.device, own: UserFunctions) -> None:
        self._data = data = report.preprocessing
        self._own = own
        self._is_bfloat16 = recipe.training.precision == "bfloat16"
        self._units = torch.tensor(data.target_scaling.scale, device=device)
        self._names: set[str] = set()
        self._weighted = recipe.training.class_weights == "balanced"
        if self._weighted and (data.classes is None or own.loss):
            raise InputError("training.class_weights is for classification with the built-in loss. Set it to none.")
        if isinstance(own.loss, type):
            raise InputError(f"The loss is the class {own.loss.__name__}. Give an instance of it, or a function.")
        balancing = self._weighted or recipe.stop.monitor == "balanced_accuracy"
        self._balance = {split: _balance(rows).to(device) for split, rows in report.class_rows.items() if balancing}

    def training_step(self, model: Model, batch: Batch, memory: Memory, metrics: Metrics) -> tuple[Tensor, Memory]:
        """Only this is ever in bfloat16. Scores are in float32, as exports are."""
        if not self._is_bfloat16:
            return self.step(model, batch, memory, metrics, "train")
        with torch.autocast(batch.inputs.device.type, torch.bfloat16, cache_enabled=False):
            return self.step(model, batch, memory, metrics, "train")

    def step(
        self,
        model: Model,
        batch: Batch,
        memory: Memory,
        metrics: Metrics,
        purpose: Purpose,
        split: SplitName = "train",
    ) -> tuple[Tensor, Memory]:
        """The loss, and what to carry to the next batch with its gradient cut."""
        target = batch.target
        if self._data.task == "language":
            output, carried = model(batch.inputs, memory)
            memory = None if carried is None else tuple(part.detach() for part in carried)
            output, target = output.flatten(0, 1), target.flatten().long()
            if purpose != "train":
                output, target = output[target != PADDING], target[target != PADDING]
        else:
            output = model(batch.inputs)
        rows = len(target)
        fits = self._fits(output, target)
        loss = self._own.loss(output, target) if self._own.loss else self._loss(output, target)
        metrics.record("loss", loss, rows)
        with torch.no_grad():
            if fits:
                self._measure(output, target, metrics, purpose)
            if fits and self._balance and purpose != "train":
                hits = (output.argmax(1) == target) * self._balance[split][target]
                metrics.record("balanced_accuracy", hits.sum(), rows, summed=True)
            if self._data.task == "language":
                metrics.record("perplexity", loss.exp(), rows, mean="geometric")
            for function in (self._own.metrics, None if purpose == "train" else self._own.test_metrics):
                if function is not None:
                    self._record_own(
                        function(output.detach() if isinstance(output, Tensor) else output, target), rows, metrics
                    )
        return loss, memory

    def row_losses(self, output: Any, target: Tensor) -> Tensor:
        """Each row's part in the batch's loss, which is their mean. A user's loss is given one row at a time."""
        if (own := self._own.loss) is not None:
            parts = zip(*(part.split(1) for part in ([output] if isinstance(output, Tensor) else output)), strict=True)
            rows: list[Any] = [row[0] if isinstance(output, Tensor) else row for row in parts]
            return torch.stack(
                [own(row, wanted).reshape(()) for row, wanted in zip(rows, target.split(1), strict=True)]
            )
        if self._data.task == "regression":
            return mse_loss(output.reshape(target.shape), target, reduction="none").reshape(len(target), -1).mean(1)
        losses = cross_entropy(output, target, reduction="none")
        return losses * self._balance["train"][target] if self._weighted else losses

    def _fits(self, output: Any, target: Tensor) -> bool:
        """Whether the task's own loss and metrics apply. Broadcasting must never decide that."""
        is_tensor, wanted = isinstance(output, Tensor), self._data.outputs
        if self._data.task == "regression":
            fits = is_tensor and output.shape[:1] == target.shape[:1] and output.numel() == target.numel()
        else:
            fits = is_tensor and output.ndim == 2 and len(output) == len(target)
            # Class numbers taken as they are may stop short of the model's last output.
            fits = fits and (output.shape[1] >= wanted if self._data.verbatim else output.shape[1] == wanted)
        if not fits and self._own.loss is None:
            got = f"the shape {shape_text(output.shape)}" if is_tensor else f"a {type(output).__name__}"
            raise InputError(
                f"For {len(target)} rows the model gives {got}, but this {self._data.task} needs "
                f"{len(target)}×{wanted}. Change its last layer, or give your own loss."
            )
        return fits

    def _loss(self, output: Tensor, target: Tensor) -> Tensor:
        if self._data.task == "regression":
            return mse_loss(output.reshape(target.shape), target)
        if self._weighted:
            return (cross_entropy(output, target, reduction="none") * self._balance["train"][target]).mean()
        return cross_entropy(output, target)

    def _measure(self, output: Tensor, target: Tensor, metrics: Metrics, purpose: Purpose) -> None:
        rows = len(target)
        if self._data.task != "regression":
            metrics.record("accuracy", (output.argmax(1) == target).sum(), rows, summed=True)
            return
        errors = (output.reshape(rows, -1) - target.reshape(rows, -1)) * self._units
        squares = errors.square().mean(0)
        metrics.record("rmse", squares.mean().sqrt(), rows, mean="quadratic")
        if purpose == "score" and len(squares) > 1:
            for name, value in zip(self._data.target_columns, squares.sqrt().tolist(), strict=True):
                metrics.record(BY_TARGET + name, value, rows, mean="quadratic")

    def _record_own(self, values: Mapping[str, Any], rows: int, metrics: Metrics) -> None:
        if not isinstance(values, Mapping):
            raise InputError(f"A metrics function gave a {type(values).__name__}. Return a dict of names and numbers.")
        for name, given in values.items():
            value, weight = given if isinstance(given, tuple) else (given, rows)
            note_metric_name(name, self._names)
            if isinstance(value, Tensor) and value.numel() != 1:
                raise InputError(f"The metric {name} has the shape {shape_text(value.shape)}. Return its mean.")
            metrics.record(name, value if isinstance(value, Tensor) else float(value), float(weight))


def _balance(class_rows: tuple[int, ...]) -> Tensor:
    """Weights with mean 1 over the rows, under which each class that has rows counts the same."""
    rows = torch.tensor(class_rows, dtype=torch.float32)
    return torch.where(rows > 0, rows.sum() / (rows.count_nonzero() * rows), 1)


def note_metric_name(name: object, known: set[str]) -> None:
    """Adds a user's name to `known`, if it is free and there is room."""
    if not isinstance(name, str) or not name or name in RESERVED or name.startswith(BY_TARGET):
        raise InputError(f"A metric cannot be called {name!r}, which is taken or not text. Give it another name.")
    known.add(name)
    if len(known) > MAX_METRICS:
        raise InputError(f"There are over {MAX_METRICS} metric names. Record fewer.")

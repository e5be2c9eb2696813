"""Taking a user's `training_step` or `validation_step`, and making sense of what it gives."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.errors import InputError, Unfit, shape_text
from trainreel.engine.models.calls import Call, main_call, watching_calls
from trainreel.engine.models.code import user_errors
from trainreel.engine.models.modes import in_mode
from trainreel.engine.tasks.metrics import TASK_METRICS, Metrics, claim_metric_name
from trainreel.engine.tasks.user_functions import StepFunction, UserFunctions, record_user_metrics

TARGET_KEYS = ("target", "targets", "label", "labels", "y", "mask")
_NOT_METRICS = ("loss", "output", "target")


class UserSteps:
    """Calls a user's steps on batches as the data gave them, and records their metrics."""

    def __init__(self, functions: UserFunctions, claimed: set[str]) -> None:
        self.target_name = ""
        """The part of the last batch that was taken for its target, such as `batch[0]`, if that was a guess."""
        self._needs_gradients = False
        self._functions = functions
        self._claimed = claimed
        steps = [step for step in (functions.training_step, functions.validation_step) if step is not None]
        self._keywords = {step: {"knobs": functions.knobs or {}} if takes_knobs(step) else {} for step in steps}

    def take(
        self, step: StepFunction, model: Any, batch: Batch, metrics: Metrics, purpose: str
    ) -> tuple[Tensor, Any, Any, Callable[[], Tensor]]:
        """Take a step, and return a `StepResult`'s fields. In training, output and target are None unless needed."""
        functions, is_training = self._functions, purpose == "train"
        if is_training and functions.metrics is None:  # nothing needs the output, and watching for it takes time
            values = self._values(step, model, batch.tensors)
            loss = self._record_all(values, batch.size, metrics)
            return loss, None, None, partial(self._each_loss, model, batch, loss)
        measuring = [functions.metrics] if is_training else [functions.metrics, functions.test_metrics]
        with watching_calls(model) as calls:
            values = self._values(step, model, batch.tensors)
        loss = self._record_all(values, batch.size, metrics)
        call = main_call(model, calls)
        output = values.get("output", call.output if call else None)
        if self._needs_gradients and not torch.is_grad_enabled():
            output = tree_map_only(Tensor, Tensor.detach, output)
        place = None if "target" in values else _target_place(batch.tensors, call)
        target: Any = values.get("target") if place is None else batch.tensors[place]
        self.target_name = "" if place is None else f"batch[{place!r}]"
        for function in filter(None, measuring):
            require_output_and_target("metrics", output, target)
            with torch.no_grad():
                record_user_metrics(function, output, target, metrics, self._claimed)
        return loss, output, target, partial(self._each_loss, model, batch, loss)

    def _values(self, step: StepFunction, model: nn.Module, tensors: Any) -> Mapping[str, Any]:
        name = "training_step" if step is self._functions.training_step else "validation_step"
        call = partial(step, model, tensors, **self._keywords[step])
        given = call() if torch.is_grad_enabled() else self._without_gradients(call, name)
        values = {"loss": given} if isinstance(given, Tensor) or not isinstance(given, Mapping) else given
        loss = values.get("loss")
        if isinstance(loss, Tensor) and loss.numel() == 1:
            return values
        if name == "validation_step" and isinstance(loss, Real):
            return {**values, "loss": torch.tensor(float(loss))}
        what = "a dict with no loss" if "loss" not in values else f"a {type(loss).__name__}"
        what = f"a loss of the shape {shape_text(loss.shape)}" if isinstance(loss, Tensor) else what
        raise Unfit(name, f"it gives {what}", "Return the mean loss as a tensor, or a dict with that as loss.")

    def _without_gradients(self, call: Callable[[], Any], name: str) -> Any:
        """Take a step that only scores. One that differentiates, as a gradient penalty does, is given autograd."""
        if not self._needs_gradients:
            try:
                return call()
            except RuntimeError as error:
                if "does not require grad" not in str(error):
                    raise
            self._needs_gradients = True
        with torch.enable_grad(), _RefusingBackward(name):
            return tree_map_only(Tensor, Tensor.detach, call())

    def _record_all(self, values: Mapping[str, Any], rows: int, metrics: Metrics) -> Tensor:
        """Record the loss and the other values, and return the loss."""
        loss: Tensor = values["loss"]
        metrics.record("loss", loss, rows)
        for name, value in values.items():
            if name not in _NOT_METRICS:
                self._record(name, value, rows, metrics)
        return loss

    def _record(self, name: str, given: Any, rows: int, metrics: Metrics) -> None:
        value, weight = given if isinstance(given, tuple) and len(given) == 2 else (given, rows)
        if name not in self._claimed:
            claim_metric_name(name, self._claimed, free=TASK_METRICS)
        if not (value.numel() == 1 if isinstance(value, Tensor) else isinstance(value, Real)):
            what = f"has the shape {shape_text(value.shape)}" if isinstance(value, Tensor) else "is not a number"
            raise InputError(f"The step's metric {name} {what}. Return its mean, or leave it out.")
        metrics.record(name, value, float(weight), mean=TASK_METRICS.get(name, "plain"))

    @torch.no_grad()
    def _each_loss(self, model: nn.Module, batch: Batch, whole: Tensor) -> Tensor:
        """Give the step one sample at a time, in eval mode, since batch norm cannot train on one."""
        step = self._functions.step_for(is_training=False)
        assert step is not None
        with in_mode(model, training=False), user_errors("This gives the step one sample at a time, and that failed"):
            losses = [self._values(step, model, one_sample(batch, row))["loss"] for row in range(batch.size)]
        each = torch.stack([loss.reshape(()) for loss in losses])
        says_nothing = each.isnan().all() or ((each == 0).all() and whole != 0)
        if batch.size > 1 and whole.isfinite() and says_nothing:
            raise InputError("Samples cannot be judged one by one, since the step's loss compares those of a batch.")
        return each


def takes_knobs(step: StepFunction) -> bool:
    return "knobs" in inspect.signature(step.forward if isinstance(step, nn.Module) else step).parameters


class _RefusingBackward(TorchFunctionMode):
    """Stops a step at a backward pass of its own, before its optimizer can change the weights."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (Tensor.backward, torch.autograd.backward):
            advice = "Return the loss, and leave backward and the optimizer's step to Trainreel. "
            advice += "For several losses, as in a GAN, use a LightningModule with manual optimization."
            raise Unfit(self._name, "it calls backward itself", advice)
        return function(*args, **(kwargs or {}))


def _target_place(tensors: Any, call: Call | None) -> str | int | None:
    """Return where a batch has its target: under a target's name, or last among what the model was not given."""
    if isinstance(tensors, Mapping):
        return next((key for key in TARGET_KEYS if key in tensors), None)
    if not isinstance(tensors, tuple | list) or len(tensors) < 2:
        return None
    given = set(map(id, tree_leaves((call.args, call.kwargs)))) if call else set()
    others = [place for place, part in enumerate(tensors) if isinstance(part, Tensor) and id(part) not in given]
    return others[-1] if others else len(tensors) - 1


def require_output_and_target(function: str, output: Any, target: Any) -> None:
    if output is None or target is None:
        raise InputError(
            f"{function} needs the {'output' if output is None else 'target'}, which the step does not show. "
            'Have the step return a dict with the keys "loss", "output" and "target".'
        )


def one_sample(batch: Batch, row: int) -> Any:
    """Return a batch's tensors with one sample left in them, or refuse a batch that cannot be cut so."""

    def is_whole(part: Any) -> bool:  # a collate function gives texts and other objects as a list
        is_list = isinstance(part, list | tuple) and len(part) == batch.size and part is not batch.tensors
        return is_list and not any(isinstance(item, Tensor | Mapping | list | tuple) for item in part)

    def cut(part: Any) -> Any:
        if is_whole(part) or (isinstance(part, Tensor) and part.shape[:1] == (batch.size,)):
            return part[row : row + 1]
        if part is None or isinstance(part, str | Real):
            return part
        what = f"a tensor of {shape_text(part.shape)}" if isinstance(part, Tensor) else f"a {type(part).__name__}"
        raise InputError(
            f"Samples cannot be judged one by one, since a batch of {batch.size:,} holds {what}, "
            "which does not have them on its first axis."
        )

    return tree_map(cut, batch.tensors, is_leaf=is_whole)

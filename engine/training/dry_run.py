"""One batch tried before training: does the model fit the data, and what does a row cost?"""

import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.data.loaders.building import example_batch
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.devices.choosing import kind_of
from trainreel.engine.errors import InputError, explain, first_line, shape_text, user_line
from trainreel.engine.tasks.base import StepContext, Task
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.training.determinism import is_refusal, operations_named, strictly_deterministic
from trainreel.engine.training.torch_state import preserve_rng_and_modes

_ROWS = 3  # more than one, for batch norm


class FirstBatchFailed(InputError):
    """The model or the loss raised an error in the dry run."""

    def __init__(self, shape: str, failure: str) -> None:
        super().__init__(f"A first batch of {shape} failed{failure}. Make the model and the loss fit the data.")
        self.failure = failure
        """Where and why, as words to follow "failed"."""


@dataclass(frozen=True, kw_only=True)
class DryRun:
    """What the dry run found. Costs are for one unit of `training.batch_size`."""

    metrics: list[str]
    parameters: int
    """Counted after the batch, which lazy layers need."""
    products: float
    activation_bytes: float
    is_random: bool
    has_batch_norm: bool
    convolves: bool
    nondeterministic: tuple[str, ...]
    """The operations that have no deterministic kernel."""


def dry_run(model: nn.Module, task: Task, data: PreparedData) -> DryRun:
    """Try a forward and a backward pass. Nothing changes, except that lazy layers get their weights."""
    batch = example_batch(data, _ROWS, task.device)
    tracker, metrics = _LayerTracker(model), Metrics()
    try:
        with tracker, preserve_rng_and_modes(model, task.device):
            task.examine(model, batch)
        with _LayerTracker(model) as tracker, torch.no_grad():
            task.step(model.eval(), batch.clone(), metrics, StepContext("validate"))
        metrics.end_step()
        try:
            with strictly_deterministic(task.device.type != "cpu"):
                activations, operations = _training_pass(model, task, batch.clone())
        except RuntimeError as error:
            if not is_refusal(error):
                raise
            activations, operations = _training_pass(model, task, batch)
    except InputError:
        raise
    except SystemExit as error:
        raise InputError(f"A first batch failed. {explain(error)}. Take that call out.") from error
    except Exception as error:
        failure = f"{tracker.place}: {first_line(error)}{user_line(error)}"
        raise FirstBatchFailed(shape_text(tree_leaves(batch)[0].shape), failure) from error
    operations += filter(None, map(kind_of(task.device).inexact_layer, model.modules()))
    return DryRun(
        metrics=list(metrics.collect()),
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        has_batch_norm=has_batch_norm(model),
        products=tracker.products / _ROWS,
        activation_bytes=activations / _ROWS,
        is_random=any(isinstance(layer, nn.modules.dropout._DropoutNd) and layer.p > 0 for layer in model.modules()),
        convolves=any(isinstance(layer, nn.modules.conv._ConvNd) for layer in model.modules()),
        nondeterministic=tuple(dict.fromkeys(operations)),
    )


def _training_pass(model: nn.Module, task: Task, batch: Batch) -> tuple[int, list[str]]:
    """Return the bytes that are kept for the backward pass, and the operations that torch calls non-deterministic."""
    buffers = [buffer.clone() for buffer in model.buffers()]
    weights = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}
    saved: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    try:
        with (
            preserve_rng_and_modes(model.train(), task.device),
            warnings.catch_warnings(record=True, action="always") as warned,
        ):
            with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
                loss = task.training_step(model, batch, Metrics(), StepContext()).loss
            if loss.numel() != 1 or not loss.requires_grad:
                raise InputError("The loss does not depend on any trainable parameter. Check the model and the loss.")
            torch.autograd.grad(loss, [p for p in model.parameters() if p.requires_grad], allow_unused=True)
    finally:
        for buffer, before in zip(model.buffers(), buffers, strict=True):
            buffer.copy_(before)
    return sum(size for address, size in saved.items() if address not in weights), operations_named(warned)


def has_batch_norm(model: nn.Module) -> bool:
    return any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in model.modules())


class _LayerTracker(ExitStack):
    """Counts multiplications, roughly, and remembers which layers have been entered and not left."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.products = 0
        self._inside: list[str] = []
        self._names = {layer: name for name, layer in model.named_modules() if name}
        for layer in model.modules():
            self.enter_context(layer.register_forward_pre_hook(self._entered))
            self.enter_context(layer.register_forward_hook(self._left))

    @property
    def place(self) -> str:
        return self._inside[-1] if self._inside else ""

    def _entered(self, layer: nn.Module, inputs: tuple[Any, ...]) -> None:
        given = f", given {shape_text(inputs[0].shape)}" if inputs and isinstance(inputs[0], Tensor) else ""
        name = f"layer {self._names[layer]}" if layer in self._names else "the model"
        self._inside.append(f" in {name}, {type(layer).__name__}({layer.extra_repr()}){given}")

    def _left(self, layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        self._inside.pop()
        first = output[0] if isinstance(output, tuple) else output
        weights = [weight for weight in layer.parameters(recurse=False) if weight.ndim > 1]
        if weights and isinstance(first, Tensor) and first.ndim > 1 and not isinstance(layer, nn.Embedding):
            uses = first.numel() // max(first.shape[1 if weights[0].ndim > 2 else -1], 1)
            self.products += uses * sum(weight.numel() for weight in weights)

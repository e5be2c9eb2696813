"""One batch tried before training: does the model fit the data, and what does a row cost?"""

import re
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from trainreel.engine.data.loaders.building import example_batch
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.errors import InputError, explain, shape_text, user_line
from trainreel.engine.tasks.base import StepContext, Task
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.training.devices import NOT_DETERMINISTIC, preserve_rng_and_modes

_ROWS = 3  # more than one, for batch norm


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
        with tracker, torch.no_grad():
            task.step(model.eval(), batch.clone(), metrics, StepContext("validate"))
        metrics.end_step()
        buffers = [buffer.clone() for buffer in model.buffers()]
        weights = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}
        saved: dict[int, int] = {}

        def note(tensor: Tensor) -> Tensor:
            saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        with (
            preserve_rng_and_modes(model.train(), task.device),
            warnings.catch_warnings(record=True, action="always") as warned,
        ):
            with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
                loss = task.training_step(model, batch, Metrics(), StepContext()).loss
            if loss.numel() != 1 or not loss.requires_grad:
                raise InputError("The loss does not depend on any trainable parameter. Check the model and the loss.")
            torch.autograd.grad(loss, [p for p in model.parameters() if p.requires_grad], allow_unused=True)
    except InputError:
        raise
    except SystemExit as error:
        raise InputError(f"A first batch failed. {explain(error)}. Take that call out.") from error
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"A first batch of {shape_text(tree_leaves(batch)[0].shape)} failed{tracker.place}: "
            f"{reason.rstrip('.')}{user_line(error)}. Make the model and the loss fit the data."
        ) from error
    for buffer, before in zip(model.buffers(), buffers, strict=True):
        buffer.copy_(before)
    activations = sum(size for address, size in saved.items() if address not in weights)
    operations = [found[1] for warning in warned if (found := re.match(NOT_DETERMINISTIC, str(warning.message)))]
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

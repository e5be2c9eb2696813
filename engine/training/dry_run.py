"""One trial batch before training: does the model fit the data, and what does a row cost?"""

import re
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from trainreel.engine.data.loaders.memory import Batch
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.errors import InputError, shape_text, users_line
from trainreel.engine.tasks.base import Objective
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.training.devices import NOT_DETERMINISTIC, preserve_rng_and_modes

_ROWS = 3  # more than one, for batch norm


@dataclass(frozen=True)
class DryRun:
    """Costs are for one row, or for one stream's window of text."""

    metrics: list[str]
    products: float
    activation_bytes: float
    is_random: bool
    convolves: bool
    drifting: tuple[str, ...]
    """The operations that have no deterministic kernel."""


def dry_run(model: nn.Module, objective: Objective, data: PreparedData, device: torch.device) -> DryRun:
    """Leaves the model and the generators as they were, except that lazy layers get their weights."""
    batch = Batch(*(part.to(device) for part in _sample(data)))
    watcher, metrics = _LayerWatcher(model), Metrics()
    try:
        with watcher, torch.no_grad():
            objective.step(model.eval(), Batch(batch.inputs.clone(), batch.target), None, metrics, "validate")
        metrics.end_step()
        buffers = [buffer.clone() for buffer in model.buffers()]
        own = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}
        saved: dict[int, int] = {}

        def note(tensor: Tensor) -> Tensor:
            saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        with (
            preserve_rng_and_modes(model.train(), device),
            warnings.catch_warnings(record=True, action="always") as warned,
        ):
            with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
                loss, _ = objective.training_step(model, batch, None, Metrics())
            if loss.numel() != 1 or not loss.requires_grad:
                raise InputError("The loss does not depend on any trainable parameter. Check the model and the loss.")
            torch.autograd.grad(loss, [own for own in model.parameters() if own.requires_grad], allow_unused=True)
    except InputError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"A trial batch of {shape_text(batch.inputs.shape)} failed{watcher.place}: "
            f"{reason.rstrip('.')}{users_line(error)}. Make the model and the loss fit the data."
        ) from error
    for buffer, before in zip(model.buffers(), buffers, strict=True):
        buffer.copy_(before)
    activations = sum(size for address, size in saved.items() if address not in own)
    drifting = [found[1] for one in warned if (found := re.match(NOT_DETERMINISTIC, str(one.message)))]
    return DryRun(
        list(metrics.collect()),
        watcher.products / _ROWS,
        activations / _ROWS,
        _is_random(model),
        any(isinstance(layer, nn.modules.conv._ConvNd) for layer in model.modules()),
        tuple(dict.fromkeys(drifting)),
    )


def has_batch_norm(model: nn.Module) -> bool:
    return any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in model.modules())


def _is_random(model: nn.Module) -> bool:
    return any(isinstance(layer, nn.modules.dropout._DropoutNd) and layer.p > 0 for layer in model.modules())


def _sample(data: PreparedData) -> Batch:
    if bool(data.tokens):
        tokens = torch.from_numpy(data.tokens["train"][: data.description.preprocessing.input_shape[0] + 1].copy())
        return Batch(tokens[:-1, None].repeat(1, _ROWS), tokens[1:, None].repeat(1, _ROWS))
    train = data.splits["train"]
    [(stored, target)] = train.read(train.chunks(at_most=train.stack.rows)[:1])
    rows = [row % len(target) for row in range(_ROWS)]
    return Batch(torch.from_numpy(train.model_inputs(stored[rows])), torch.from_numpy(target[rows]))


class _LayerWatcher(ExitStack):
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

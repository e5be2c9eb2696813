"""One batch tried before training: does the model fit the data, and what does a row cost?"""

import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from trainreel.engine.data.datasets.workers import reading_errors
from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.data.loaders.building import example_batch
from trainreel.engine.data.prepare.datasets import DatasetData, batch_in_words
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.devices.choosing import kind_of
from trainreel.engine.errors import InputError, explain, first_line, shape_text, user_line
from trainreel.engine.tasks.base import Task
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.step import StepContext
from trainreel.engine.training.determinism import is_refusal, operations_named, strictly_deterministic
from trainreel.engine.training.torch_state import preserve_buffers, preserve_rng_and_modes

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
    """The number of parameters, counted after the batch, since lazy layers make theirs only then."""
    products: float
    activation_bytes: float
    is_random: bool
    has_batch_norm: bool
    convolves: bool
    nondeterministic: tuple[str, ...]
    """The operations that have no deterministic kernel."""
    leaves: list[Tensor]
    """The parameters that the loss depends on, whoever holds them."""


def dry_run(model: nn.Module, task: Task, data: PreparedData) -> DryRun:
    """Try a forward and a backward pass, with the model in its modes for training. Only lazy layers change."""
    with reading_errors():
        batch = example_batch(data, _ROWS, task.device)
    rows = (1 if data.batch_size == 1 else batch.size) if isinstance(data, DatasetData) else _ROWS
    tracker, metrics = _LayerTracker(model), Metrics()
    modules = nn.ModuleList([model, *task.functions.modules])
    try:
        with tracker, preserve_rng_and_modes(model, task.device):
            task.examine(model, batch)
        with _LayerTracker(model) as tracker, torch.no_grad(), preserve_rng_and_modes(modules, task.device):
            modules.eval()
            task.step(model, batch.clone(), metrics, StepContext("validate"))
        metrics.end_step()
        try:
            with strictly_deterministic(task.device.type != "cpu"):
                activations, operations, leaves = _training_pass(modules, task, batch.clone())
        except RuntimeError as error:
            if not is_refusal(error):
                raise
            activations, operations, leaves = _training_pass(modules, task, batch)
    except InputError:
        raise
    except SystemExit as error:
        raise InputError(f"A first batch failed. {explain(error)}. Take that call out.") from error
    except Exception as error:
        failure = f"{tracker.place}: {first_line(error)}{user_line(error)}"
        raise FirstBatchFailed(_in_words(batch, task), failure) from error
    operations += filter(None, map(kind_of(task.device).inexact_layer, model.modules()))
    return DryRun(
        metrics=list(metrics.collect()),
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        has_batch_norm=has_batch_norm(model),
        products=tracker.products / rows,
        activation_bytes=activations / rows,
        leaves=leaves,
        is_random=any(isinstance(layer, nn.modules.dropout._DropoutNd) and layer.p > 0 for layer in model.modules()),
        convolves=any(isinstance(layer, nn.modules.conv._ConvNd) for layer in model.modules()),
        nondeterministic=tuple(dict.fromkeys(operations)),
    )


def _in_words(batch: Batch, task: Task) -> str:
    return batch_in_words(batch.tensors) if task.functions.training_step else shape_text(tree_leaves(batch)[0].shape)


def _training_pass(modules: nn.ModuleList, task: Task, batch: Batch) -> tuple[int, list[str], list[Tensor]]:
    """Return the bytes kept for the backward pass, the operations that torch calls non-deterministic, and `leaves`."""
    model = modules[0]
    weights = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}
    saved: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with (
        preserve_buffers(modules),
        preserve_rng_and_modes(model, task.device),
        warnings.catch_warnings(record=True, action="always") as warned,
    ):
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            loss = task.training_step(model, batch, Metrics(), StepContext()).loss
        if loss.numel() != 1 or not loss.requires_grad:
            raise InputError("The loss does not depend on any trainable parameter. Check the model and the loss.")
        leaves = _leaves_of(loss)
        _backward_unseen(loss, list({*leaves, *model.parameters()}))
    return sum(size for address, size in saved.items() if address not in weights), operations_named(warned), leaves


def _leaves_of(loss: Tensor) -> list[Tensor]:
    waiting, seen = [loss.grad_fn], set[Any]()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return [node.variable for node in seen if isinstance(getattr(node, "variable", None), nn.Parameter)]


def _backward_unseen(loss: Tensor, tensors: list[Tensor]) -> None:
    """Take a plain backward pass, which is the only kind that reentrant checkpoints allow, and leave no gradient."""
    gradients = [tensor.grad for tensor in tensors]
    try:
        for tensor in tensors:
            tensor.grad = None
        loss.backward()
    finally:
        for tensor, gradient in zip(tensors, gradients, strict=True):
            tensor.grad = gradient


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

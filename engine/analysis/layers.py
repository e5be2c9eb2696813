"""Each layer's size and health. All is measured on a copy of the run, which takes the run's next step."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from trainreel.engine.analysis.examining import some_batches
from trainreel.engine.arrays import Values
from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.building import BuiltRun
from trainreel.engine.runs.replay import nearest_snapshot, replay
from trainreel.engine.tasks.base import StepContext
from trainreel.engine.training.clock import Clock
from trainreel.engine.training.devices import preserve_rng_and_modes
from trainreel.engine.training.updaters.base import Updater
from trainreel.engine.training.updaters.eager import eager_copy

_BINS, _BINNED_VALUES = 40, 20_000
_DEAD_ROWS = 512
_POINTS = 40
_REPLAY_SECONDS, _READING_SECONDS = 10, 3
_RECTIFIERS, _SQUASHERS = {"relu", "relu6"}, {"tanh", "sigmoid"}
_FLAT = 1e-3


@dataclass(frozen=True)
class Histogram:
    """The share of some values in each bin."""

    edges: Values
    shares: Values


@dataclass(frozen=True, kw_only=True)
class Layer:
    """One layer's size, and how it is learning."""

    name: str
    kind: str
    output: tuple[int, ...] | None
    """Its output's shape for one sample. None if the layer was not called."""
    parameters: int
    measures: dict[str, float]
    """Of `weight_norm`, `gradient_norm`, `update_ratio` and `dead`, those that apply."""
    weights: Histogram | None
    gradients: Histogram | None


@dataclass(frozen=True)
class Reading:
    """All layers at one step."""

    step: int
    layers: tuple[Layer, ...]
    advice: str
    """The next thing to try."""


def layer_history(built: BuiltRun, reel: Reel, run: Run, on_progress: ProgressCallback) -> list[Reading]:
    """Read the layers all over a stored run. A short run is replayed, and a long one is read at its snapshots."""
    recorded = reel.history(run.id).steps
    last = run.outcome.saved_step
    is_short = (
        last
        and recorded.seconds[last - 1] <= _REPLAY_SECONDS
        and not any(plan.compiled or plan.step for plan in run.header.plans)
    )
    steps = range(last + 1) if is_short else [step for step in reel.snapshot_steps(run.id) if step <= last]
    readings: list[Reading] = []
    place = 0
    while True:
        on_progress("Reading the layers", place / len(steps))
        if not (is_short and readings):
            built.trainer.load_state_dict(nearest_snapshot(reel, run, steps[place])[0], run.edits)
        if is_short:
            replay(
                built.trainer,
                recorded,
                steps[place],
                lambda *_, done=place: on_progress("Reading the layers", done / len(steps)),
            )
        built.trainer.apply_edits()
        began = perf_counter()
        readings.append(read_layers(built))
        if place == len(steps) - 1:
            return readings
        stride = math.ceil(len(steps) / min(max(_READING_SECONDS / (perf_counter() - began), 3), _POINTS))
        place = min(place + stride, len(steps) - 1)


def read_layers(built: BuiltRun) -> Reading:
    """Measure the layers at the trainer's present step, and leave the trainer as it was."""
    trainer, settings = built.trainer, built.trainer.settings.now
    with preserve_rng_and_modes(trainer.model, trainer.device):
        copy = eager_copy(trainer.updater, settings.recipe)
        copy.configure(settings.optimizer(trainer.step))
        at_once = trainer.evaluator.batch_size
        batches = some_batches(built, min(_DEAD_ROWS, 4 * at_once), at_once)
        layers = _measure(copy, batches, settings.recipe.training.shuffle)
    return Reading(trainer.step, tuple(layers), _advice(layers))


def _measure(copy: Updater, batches: Iterable[Batch], shuffle: bool) -> list[Layer]:
    """Find the dead units on these batches, and then the gradients and updates by taking a step."""
    model = copy.model.train()
    layers = {name: layer for name, layer in model.named_modules() if not any(layer.children()) or _direct(layer)}
    before = {name: _joined(_direct(layer)) for name, layer in layers.items() if _direct(layer)}
    with preserve_rng_and_modes(model, copy.task.device), torch.no_grad(), _Activations(layers) as activations:
        model.eval()
        for batch in batches:
            copy.task.forward(model, batch, StepContext())
    gradients: dict[Tensor, Tensor] = {}

    def keep(parameter: Tensor, gradient: Tensor) -> None:
        gradients.setdefault(parameter, gradient.clone())  # the first, since a line search makes more

    for parameter in copy.parameters.tensors:
        parameter.register_hook(partial(keep, parameter))
    copy.advance(1, shuffle, Clock(), {})
    found = []
    for name in dict.fromkeys([*activations.shapes, *layers]):
        parameters, weights, shape = _direct(layers[name]), before.get(name), activations.shapes.get(name)
        reached = [gradients[parameter] for parameter in parameters if parameter in gradients]
        gradient = _joined(reached) if reached else None
        measures = {
            "dead": activations.dead(name),
            "gradient_norm": None if gradient is None else float(gradient.norm()),
        }
        if weights is not None:
            measures["weight_norm"] = norm = float(weights.norm())
            if norm and any(parameter.requires_grad for parameter in parameters):
                measures["update_ratio"] = float((_joined(parameters) - weights).norm()) / norm
        found.append(
            Layer(
                name=name or "model",
                kind=type(layers[name]).__name__,
                output=None if shape is None else shape[copy.task.sample_axes :],
                parameters=0 if weights is None else len(weights),
                measures={key: value for key, value in measures.items() if value is not None},
                weights=_histogram(weights),
                gradients=_histogram(gradient),
            )
        )
    return found


def _direct(layer: nn.Module) -> list[nn.Parameter]:
    """Return a layer's parameters, without its children's."""
    return list(layer.parameters(recurse=False))


def _joined(tensors: list[Tensor] | list[nn.Parameter]) -> Tensor:
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors])


def _histogram(values: Tensor | None) -> Histogram | None:
    """Bin the values over their whole range. Of very many, only evenly spaced ones are counted."""
    if values is None or not math.isfinite(reach := float(values.abs().max())):
        return None
    some = values[:: len(values) // _BINNED_VALUES | 1].cpu().double().numpy()
    counts, edges = np.histogram(some, _BINS, (-(reach or 1), reach or 1))
    return Histogram(edges, counts / len(some))


class _Activations(TorchFunctionMode):
    """Notes each layer's output shape, and the range of each unit after an activation, be that a layer or a call."""

    def __init__(self, layers: dict[str, nn.Module]) -> None:
        super().__init__()
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._layers = layers
        self._hooks = ExitStack()
        self._source: str | None = None
        """The layer with weights that ran last."""
        self._ranges: dict[str, tuple[Tensor, Tensor, bool]] = {}

    def __enter__(self) -> "_Activations":
        for name, layer in self._layers.items():
            self._hooks.enter_context(layer.register_forward_hook(partial(self._ran, name)))
        super().__enter__()  # type: ignore[no-untyped-call]
        return self

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)  # type: ignore[no-untyped-call]
        self._hooks.close()

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, kind = function(*args, **(kwargs or {})), getattr(function, "__name__", "").rstrip("_")
        if (
            kind in _RECTIFIERS | _SQUASHERS
            and (name := self._source) is not None
            and result.shape[1:] == self.shapes[name][1:]
        ):
            axis = -1 if isinstance(self._layers[name], nn.Linear) else 1
            low, high = result.movedim(axis, 0).flatten(1).aminmax(dim=1)
            if name in self._ranges:
                low, high = low.minimum(self._ranges[name][0]), high.maximum(self._ranges[name][1])
            self._ranges[name], self._source = (low, high, kind in _RECTIFIERS), None
        return result

    def dead(self, name: str) -> float | None:
        """Return the share of units that were never on or, for tanh and sigmoid, that hardly moved."""
        if name not in self._ranges:
            return None
        low, high, rectified = self._ranges[name]
        return float((high <= 0 if rectified else high - low < _FLAT).float().mean())

    def _ran(self, name: str, layer: nn.Module, inputs: object, output: Any) -> None:
        first = output[0] if isinstance(output, tuple) else output
        if isinstance(first, Tensor):
            self.shapes[name] = tuple(first.shape)
            self._source = name if any(weight.ndim > 1 for weight in _direct(layer)) else self._source


def _advice(layers: list[Layer]) -> str:
    def each(measure: str) -> dict[str, float]:
        return {layer.name: layer.measures[measure] for layer in layers if measure in layer.measures}

    dead, ratios = each("dead"), each("update_ratio")
    if dead and dead[name := max(dead, key=dead.__getitem__)] > 0.5:
        return (
            f"{dead[name]:.0%} of layer {name}'s units are dead. Rewind with a lower learning rate, or try leaky_relu."
        )
    if not ratios:
        return ""
    if not (middle := float(np.median(list(ratios.values())))) < 0.1:
        return f"A step moves the weights by {middle:.0%} of their size. Lower the learning rate."
    if middle < 1e-5:
        return "A step hardly moves the weights. Unless the run has converged, raise the learning rate."
    return "Nothing stands out: steps move the weights by between 0.001% and 10%, and most units are alive."

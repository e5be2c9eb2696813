"""Each layer's size and health. All is measured on a copy of the run, which takes the run's next step."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from trainreel.engine.analysis.examining import some_batches, watching_outputs
from trainreel.engine.arrays import Values
from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.building import BuiltRun
from trainreel.engine.runs.replay import nearest_snapshot, replay
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.step import StepContext
from trainreel.engine.training.clock import Clock
from trainreel.engine.training.torch_state import preserve_rng_and_modes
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
    """Those of `weight_norm`, `gradient_norm`, `update_ratio` and `dead` that apply to the layer, by name."""
    weights: Histogram | None
    gradients: Histogram | None


@dataclass(frozen=True)
class Reading:
    """The measurements of all layers at one step."""

    step: int
    layers: tuple[Layer, ...]
    advice: str
    """The next thing to try."""


def layer_history(built: BuiltRun, reel: Reel, run: Run, on_progress: ProgressCallback) -> list[Reading]:
    """Read the layers all over a stored run. A short run is replayed, and a long one is read at its snapshots."""
    recorded = reel.history(run.id).steps
    last = run.outcome.saved_step
    has_one_eager_plan = not any(plan.compiled or plan.step for plan in run.header.plans)
    is_replayed = has_one_eager_plan and last > 0 and recorded.seconds[last - 1] <= _REPLAY_SECONDS
    steps = range(last + 1) if is_replayed else [step for step in reel.snapshot_steps(run.id) if step <= last]
    readings: list[Reading] = []
    place = 0

    def show_progress(*_: object) -> None:
        on_progress("Reading the layers", place / len(steps))

    while True:
        show_progress()
        if not (is_replayed and readings):
            built.trainer.load_state_dict(nearest_snapshot(reel, run, steps[place])[0], run.edits)
        if is_replayed:
            replay(built.trainer, recorded, steps[place], show_progress)
        built.trainer.apply_edits()
        began = perf_counter()
        readings.append(read_layers(built))
        if place == len(steps) - 1:
            return readings
        stride = math.ceil(len(steps) / min(max(_READING_SECONDS / (perf_counter() - began), 3), _POINTS))
        place = min(place + stride, len(steps) - 1)


def read_layers(built: BuiltRun) -> Reading:
    """Measure the layers at the trainer's present step, and leave the trainer as it was."""
    trainer = built.trainer
    settings = trainer.settings.now
    with preserve_rng_and_modes(trainer.model, trainer.device):
        copy = eager_copy(trainer.updater, settings.recipe)
        copy.configure(settings.optimizer(trainer.step))
        at_once = trainer.evaluator.batch_size
        batches = some_batches(built, min(_DEAD_ROWS, 4 * at_once), at_once)
        layers = tuple(_measure(copy, batches, settings.recipe.training.shuffle))
    return Reading(trainer.step, layers, _advice(layers))


def _measure(copy: Updater, batches: Iterable[Batch], shuffle: bool) -> Iterator[Layer]:
    """Find the dead units on these batches, and then the gradients and updates by taking a step."""
    model = copy.model
    layers = {name: layer for name, layer in model.named_modules() if not any(layer.children()) or _direct(layer)}
    before = {name: joined(_direct(layer)) for name, layer in layers.items() if _direct(layer)}
    activations = _Activations(layers)
    watching = watching_outputs(layers, activations.note_output)
    with preserve_rng_and_modes(model, copy.task.device), torch.no_grad(), watching, activations:
        model.eval()
        for batch in batches:
            copy.task.step(model, batch, Metrics(), StepContext())
    gradients: dict[Tensor, Tensor] = {}

    def keep(parameter: Tensor, gradient: Tensor) -> None:
        gradients.setdefault(parameter, gradient.clone())  # the first, since a line search makes more

    for parameter in copy.parameters.tensors:
        parameter.register_hook(partial(keep, parameter))
    copy.advance(1, shuffle, Clock(), {})
    for name in dict.fromkeys([*activations.shapes, *layers]):
        parameters = _direct(layers[name])
        weights = before.get(name)
        reached = [gradients[parameter] for parameter in parameters if parameter in gradients]
        gradient = joined(reached) if reached else None
        measures = activations.measures(name)
        if gradient is not None:
            measures["gradient_norm"] = float(gradient.norm())
        if weights is not None:
            measures["weight_norm"] = norm = float(weights.norm())
            if norm and any(parameter.requires_grad for parameter in parameters):
                measures["update_ratio"] = float((joined(parameters) - weights).norm()) / norm
        yield Layer(
            name=name or "model",
            kind=type(layers[name]).__name__,
            output=activations.shapes[name][copy.task.sample_axes :] if name in activations.shapes else None,
            parameters=0 if weights is None else len(weights),
            measures=measures,
            weights=histogram(weights),
            gradients=histogram(gradient),
        )


def _direct(layer: nn.Module) -> list[nn.Parameter]:
    """Return a layer's parameters, without its children's."""
    return list(layer.parameters(recurse=False))


def joined(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors])


def histogram(values: Tensor | None) -> Histogram | None:
    """Bin the values over their whole range. Of very many, only evenly spaced ones are counted."""
    if values is None or not values.isfinite().all():
        return None
    reach = float(values.abs().max()) or 1
    some = values[:: len(values) // _BINNED_VALUES | 1].cpu().double().numpy()  # an even stride could miss columns
    counts, edges = np.histogram(some, _BINS, (-reach, reach))
    return Histogram(edges, counts / len(some))


class _Activations(TorchFunctionMode):
    """Notes each layer's output shape, and the range of each unit after an activation, be that a layer or a call."""

    def __init__(self, layers: dict[str, nn.Module]) -> None:
        super().__init__()
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._layers = layers
        self._source: str | None = None
        """The layer with weights that ran last."""
        self._ranges: dict[str, tuple[Tensor, Tensor, bool]] = {}
        """The lowest and highest value of each unit, and whether it is rectified."""

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        kind = getattr(function, "__name__", "").rstrip("_")
        name = self._source
        if name is not None and kind in _RECTIFIERS | _SQUASHERS and result.shape[1:] == self.shapes[name][1:]:
            axis = -1 if isinstance(self._layers[name], nn.Linear) else 1
            low, high = result.movedim(axis, 0).flatten(1).aminmax(dim=1)
            if name in self._ranges:
                low, high = low.minimum(self._ranges[name][0]), high.maximum(self._ranges[name][1])
            self._ranges[name] = (low, high, kind in _RECTIFIERS)
            self._source = None
        return result

    def note_output(self, name: str, output: Tensor) -> None:
        self.shapes[name] = tuple(output.shape)
        if any(weight.ndim > 1 for weight in _direct(self._layers[name])):
            self._source = name

    def measures(self, name: str) -> dict[str, float]:
        """Return as `dead` the share of units that were never on or, for tanh and sigmoid, that hardly moved."""
        if name not in self._ranges:
            return {}
        low, high, rectified = self._ranges[name]
        return {"dead": float((high <= 0 if rectified else high - low < _FLAT).float().mean())}


def _advice(layers: Sequence[Layer]) -> str:
    dead = {layer.name: layer.measures["dead"] for layer in layers if "dead" in layer.measures}
    name, share = max(dead.items(), key=itemgetter(1), default=("", 0))
    if share > 0.5:
        return f"{share:.0%} of layer {name}'s units are dead. Rewind with a lower learning rate, or try leaky ReLU."
    ratios = [layer.measures["update_ratio"] for layer in layers if "update_ratio" in layer.measures]
    if not ratios:
        return ""
    middle = float(np.median(ratios))
    if not math.isfinite(middle):
        return "After a step the weights are no longer finite. Rewind with a lower learning rate."
    if middle >= 0.1:
        return f"A step moves the weights by {middle:.0%} of their size. Lower the learning rate."
    if middle < 1e-5:
        return "A step hardly moves the weights. Unless the run has converged, raise the learning rate."
    return "Nothing stands out: steps move the weights by between 0.001% and 10%, and most units are alive."

"""Each layer's size and health. All is measured on a copy of the run, which takes the run's next step."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from trainreel.engine.analysis.examining import some_rows
from trainreel.engine.arrays import Values
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.replay import nearest_state, replay
from trainreel.engine.runs.rig import Rig
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.training.clock import Clock
from trainreel.engine.training.devices import preserve_rng_and_modes
from trainreel.engine.training.updaters.eager import Updater

_BINS, _BINNED_VALUES = 40, 20_000
_DEAD_ROWS = 512
_POINTS = 40
_REPLAY_SECONDS, _READING_SECONDS = 10, 3
_RECTIFIERS, _SQUASHERS = {"relu", "relu6"}, {"tanh", "sigmoid"}
_FLAT = 1e-3


@dataclass(frozen=True)
class Histogram:
    edges: Values
    shares: Values


@dataclass(frozen=True)
class Layer:
    name: str
    kind: str
    output: tuple[int, ...] | None
    """For one row. None if the layer was not called."""
    parameters: int
    measures: dict[str, float]
    """Of `weight_norm`, `gradient_norm`, `update_ratio` and `dead`, those that apply."""
    weights: Histogram | None
    gradients: Histogram | None


@dataclass(frozen=True)
class Reading:
    step: int
    layers: tuple[Layer, ...]
    advice: str
    """The next thing to try."""


def read_layers(rig: Rig) -> Reading:
    updater, settings = rig.trainer.updater, rig.trainer.steering.now
    with preserve_rng_and_modes(updater.model, rig.device):
        twin = updater.copy(settings.recipe)
        twin.configure(settings.optimizer(updater.step))
        return _measured(twin, settings.recipe, rig.parts.evaluator.batch_size)


def layer_history(rig: Rig, reel: Reel, run: Run, on_progress: ProgressCallback) -> list[Reading]:
    """Over a stored run, whose rig this is. A short run is replayed, and a long one is read at its snapshots."""
    recorded, last = reel.history(run.id).steps, run.outcome.saved_step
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
            rig.restore(nearest_state(reel, run, steps[place])[0], run.edits)
        if is_short:
            replay(
                rig, recorded, steps[place], lambda *_, done=place: on_progress("Reading the layers", done / len(steps))
            )
        rig.trainer.apply_edits()
        began = perf_counter()
        readings.append(read_layers(rig))
        if place == len(steps) - 1:
            return readings
        stride = math.ceil(len(steps) / min(max(_READING_SECONDS / (perf_counter() - began), 3), _POINTS))
        place = min(place + stride, len(steps) - 1)


def _measured(twin: Updater, recipe: Recipe, rows_at_once: int) -> Reading:
    model, step = twin.model.train(), twin.step
    layers = {name: layer for name, layer in model.named_modules() if not any(layer.children()) or _own(layer)}
    before = {name: _joined(_own(layer)) for name, layer in layers.items() if _own(layer)}
    with preserve_rng_and_modes(model, twin.flat.values.device), torch.no_grad(), _Activity(layers) as activity:
        model.eval()
        for batch in some_rows(twin, min(_DEAD_ROWS, 4 * rows_at_once), rows_at_once):
            model(batch.inputs)
    gradients: dict[Tensor, Tensor] = {}

    def keep(parameter: Tensor, gradient: Tensor) -> None:
        gradients.setdefault(parameter, gradient.clone())  # the first, since a line search makes more

    for parameter in twin.flat.parameters:
        parameter.register_hook(partial(keep, parameter))
    twin.advance(1, recipe.training.shuffle, Clock(), {})
    found, skipped = [], 2 if twin.stages.data.task == "language" else 1
    for name in dict.fromkeys([*activity.shapes, *layers]):
        own, weights = _own(layers[name]), before.get(name)
        gradient = _joined(reached) if (reached := [gradients[one] for one in own if one in gradients]) else None
        measures = {"dead": activity.dead(name), "gradient_norm": None if gradient is None else float(gradient.norm())}
        if weights is not None:
            measures["weight_norm"] = norm = float(weights.norm())
            if norm and any(one.requires_grad for one in own):
                measures["update_ratio"] = float((_joined(own) - weights).norm()) / norm
        shape = activity.shapes.get(name)
        found.append(
            Layer(
                name or "model",
                type(layers[name]).__name__,
                None if shape is None else shape[skipped:],
                0 if weights is None else len(weights),
                {key: value for key, value in measures.items() if value is not None},
                _histogram(weights),
                _histogram(gradient),
            )
        )
    return Reading(step, tuple(found), _advice(found))


def _own(layer: nn.Module) -> list[nn.Parameter]:
    return list(layer.parameters(recurse=False))


def _joined(tensors: list[Tensor] | list[nn.Parameter]) -> Tensor:
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors])


def _histogram(values: Tensor | None) -> Histogram | None:
    """Of evenly spaced values if there are many, over the range of them all."""
    if values is None or not math.isfinite(reach := float(values.abs().max())):
        return None
    some = values[:: len(values) // _BINNED_VALUES | 1].cpu().double().numpy()
    counts, edges = np.histogram(some, _BINS, (-(reach or 1), reach or 1))
    return Histogram(edges, counts / len(some))


class _Activity(TorchFunctionMode):
    """Notes each layer's output shape, and the range of each unit after an activation, be that a layer or a call."""

    def __init__(self, layers: dict[str, nn.Module]) -> None:
        super().__init__()
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._layers = layers
        self._hooks = ExitStack()
        self._source: str | None = None
        """The layer with weights that ran last."""
        self._ranges: dict[str, tuple[Tensor, Tensor, bool]] = {}

    def __enter__(self) -> "_Activity":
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
        """The share of units that were never on or, for tanh and sigmoid, that hardly moved."""
        if name not in self._ranges:
            return None
        low, high, rectified = self._ranges[name]
        return float((high <= 0 if rectified else high - low < _FLAT).float().mean())

    def _ran(self, name: str, layer: nn.Module, inputs: object, output: Any) -> None:
        first = output[0] if isinstance(output, tuple) else output
        if isinstance(first, Tensor):
            self.shapes[name] = tuple(first.shape)
            self._source = name if any(own.ndim > 1 for own in _own(layer)) else self._source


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

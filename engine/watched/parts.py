"""A watched loop's model and optimizers: checking what was given, copying their state, and putting it back."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from trainreel.engine.errors import InputError, byte_size, listing
from trainreel.engine.experiment.records import ModelDescription
from trainreel.engine.settings.sections import TrainingSettings
from trainreel.engine.training.serialization import Packed, pack
from trainreel.engine.watched.snapshot import LayerState, LoopSnapshot

_USUAL_LARGEST_SNAPSHOT = 2 * 2**30
_SHARDED = ("torch.distributed.fsdp", "torch.distributed.tensor", "torch.distributed.optim", "deepspeed")
"""The packages whose models and optimizers give their state only when all ranks ask for it together."""


class LoopParts:
    """The model and the optimizers that `watch` was given, without their wrappers. Either may be missing."""

    def __init__(self, model: Any, optimizer: Any) -> None:
        self.model = None if model is None else _one_model(model)
        self.model_names = () if model is None or isinstance(model, nn.Module) else tuple(_members(model))
        self._model_title = "" if self.model is None else _title(model, _inner_model)
        given = [] if optimizer is None else _members(optimizer).values()
        self.optimizers = list({id(inner): inner for inner in map(_inner_optimizer, given)}.values())
        self.optimizer_title = "" if optimizer is None else _title(optimizer, _inner_optimizer)
        inner = [] if self.model is None else [*self.model.modules(), *self.model.parameters()]
        self._is_sharded = any(type(part).__module__.startswith(_SHARDED) for part in [*inner, *given])

    @property
    def is_lazy(self) -> bool:
        """Whether the model has layers that get their weights only when they are first called."""
        return any(map(nn.parameter.is_lazy, self._parameters()))

    @property
    def device(self) -> str:
        return next((str(tensor.device) for tensor in [*self._parameters(), *self._trained()]), "")

    @property
    def is_mismatched(self) -> bool:
        """Whether the optimizers train none of the model's parameters, so that its snapshots would never change."""
        own, trained = set(map(id, self._parameters())), set(map(id, self._trained()))
        return bool(own and trained) and not (own & trained or self._is_sharded)

    def description(self) -> ModelDescription | None:
        if self.model is None:
            return None
        count = sum(tensor.numel() for tensor in self._parameters() if not nn.parameter.is_lazy(tensor))
        return ModelDescription(name=self._model_title, parameters=count)

    def why_no_snapshots(self, settings: TrainingSettings) -> str:
        """Return why the run can have no snapshots, as a sentence or two, or "" if it can."""
        if self.model is None:
            return "watch was given no model."
        if settings.snapshot_period == "off":
            return "training.snapshot_period is off."
        if self._is_sharded:
            return "its model or optimizer is sharded among the ranks."
        made = [tensor for tensor in self._parameters() if not nn.parameter.is_lazy(tensor)]
        size = sum(tensor.nbytes * (3 if tensor.requires_grad else 1) for tensor in made)  # with Adam's two moments
        if size > max(_USUAL_LARGEST_SNAPSHOT, settings.snapshot_budget_mb * 2**20):
            return f"each would take about {byte_size(size)}. To have them, set training.snapshot_budget_mb above that."
        return ""

    def packed(self, steering: dict[str, Any], settings: dict[str, Any]) -> Packed:
        """Return a copy of the present state, as a `LoopSnapshot`."""
        assert self.model is not None, "a run with no model takes no snapshots"
        weights = {name: value for name, value in self.model.state_dict().items() if isinstance(value, Tensor)}
        state = {"weights": weights, "layers": _layers(self.model), "steering": steering, "settings": settings}
        with suppress(InputError):  # the weights are worth having without them
            optimizers = [{"state": each.state_dict()["state"], "sizes": _sizes(each)} for each in self.optimizers]
            return pack(state | {"optimizers": optimizers})
        return pack(state | {"optimizers": None})

    def why_not_loadable(self, snapshot: LoopSnapshot) -> str:
        """Return why the snapshot cannot be put back whole, or "" if it can."""
        assert self.model is not None, "a run with no model takes no snapshots"
        if snapshot.optimizers is None:
            return "The optimizer keeps objects that a snapshot cannot hold."
        if [saved["sizes"] for saved in snapshot.optimizers] != list(map(_sizes, self.optimizers)):
            return "The optimizer has been given other parameters since then."
        shapes = {name: value.shape for name, value in self.model.state_dict().items() if isinstance(value, Tensor)}
        if shapes != {name: tensor.shape for name, tensor in snapshot.weights.items()}:
            return "The model has had layers added, removed or resized since then."
        return ""

    def load(self, snapshot: LoopSnapshot) -> None:
        """Put back the weights and what the optimizers have learnt. Their settings stay as they are."""
        assert self.model is not None, "a run with no model takes no snapshots"
        self.model.load_state_dict(self.model.state_dict() | snapshot.weights)
        for optimizer, saved in zip(self.optimizers, snapshot.optimizers or (), strict=True):
            groups = optimizer.param_groups
            optimizer.load_state_dict(optimizer.state_dict() | {"state": saved["state"]})
            optimizer.param_groups = groups  # loading copies them, and the user's code may hold the old ones

    def _trained(self) -> list[Tensor]:
        return [tensor for each in self.optimizers for group in each.param_groups for tensor in group["params"]]

    def _parameters(self) -> list[nn.Parameter]:
        return [] if self.model is None else list(self.model.parameters())


def _members(given: Any) -> dict[str, Any]:
    """Return the items of a dict, a list or a tuple by name, or else the one object."""
    if isinstance(given, Mapping):
        return {str(name): item for name, item in given.items()}
    return {str(index): item for index, item in enumerate(given if isinstance(given, list | tuple) else [given])}


def _title(given: Any, inner: Callable[[Any], Any]) -> str:
    """Return the class names of one or several objects, with the names that a dict gives them."""
    kinds = {name: type(inner(item)).__name__ for name, item in _members(given).items()}
    return listing(
        [f"{kind} ({name})" for name, kind in kinds.items()] if isinstance(given, Mapping) else kinds.values()
    )


def _one_model(given: Any) -> nn.Module:
    """Return the model, or several as the children of one."""
    if isinstance(given, nn.Module):
        return _inner_model(given)
    members = _members(given)
    if wrong := [type(item).__name__ for item in members.values() if not isinstance(item, nn.Module)]:
        raise InputError(f"watch got a {wrong[0]} as its model. Give an nn.Module, a list or dict of them, or None.")
    try:
        return nn.ModuleDict({name: _inner_model(model) for name, model in members.items()})
    except KeyError as error:
        raise InputError(f"watch cannot take the names of its models: {error.args[0]}. Rename them.") from error


def _inner_model(model: nn.Module) -> nn.Module:
    """Return the model inside DDP and `torch.compile`, so that exported weights load into the plain class."""
    if isinstance(model, nn.parallel.DistributedDataParallel | nn.DataParallel):
        return _inner_model(model.module)
    compiled = model._modules.get("_orig_mod")
    return model if compiled is None else _inner_model(compiled)


def _inner_optimizer(given: Any) -> Optimizer:
    """Return the optimizer inside a wrapper, such as those of Lightning and Accelerate."""
    inner = getattr(given, "optimizer", None)
    if inner is not None and hasattr(given, "param_groups"):
        return _inner_optimizer(inner)
    if not isinstance(given, Optimizer):
        raise InputError(
            f"watch got a {type(given).__name__} as its optimizer. Give a torch.optim optimizer, a list of them, or "
            "None. Schedulers are found by themselves."
        )
    return given


def _sizes(optimizer: Optimizer) -> list[int]:
    return [len(group["params"]) for group in optimizer.param_groups]


def _layers(model: nn.Module) -> dict[str, LayerState]:
    layers: dict[str, LayerState] = {}
    for name, layer in model.named_modules():
        if own := dict(layer.named_parameters(name, recurse=False)):
            gradients = [
                tensor.grad for tensor in own.values() if tensor.grad is not None and not tensor.grad.is_sparse
            ]
            norm = float(torch.nn.utils.get_total_norm(gradients)) if gradients else 0.0
            layers[name] = {"kind": type(layer).__name__, "parameters": list(own), "gradient_norm": norm or None}
    return layers

"""The objects that a program gave for a whole experiment, which its runs and views use in turn."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor, nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.parameter import is_lazy
from torch.utils.data import DataLoader

from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment.records import Code, Header, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.models.declarations import Declared, knobs_by_key
from trainreel.engine.optim.trained import model_weights
from trainreel.engine.runs.building import Builder, BuiltRun
from trainreel.engine.runs.lightning.hooks import gives_loaders, has_written, trains_itself
from trainreel.engine.runs.user_objects import UserObjects, require_module
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.training.extension import Extension
from trainreel.engine.training.snapshot import Snapshot

_NETWORK_SETTINGS = ("source", "kind", "hidden", "activation", "dropout", "batch_norm")


class HandedObjects:
    """Gives each run the objects that it needs, in the state in which they were handed over.

    They are never copied, since the user's functions may refer to them. Their state is swapped instead.
    """

    def __init__(self, user: UserObjects) -> None:
        _check_types(user)
        self.user = replace(user, are_left_alone=True)
        self._modules = [each for each in user.named.values() if isinstance(each, nn.Module)]
        self._knobs = knobs_by_key(user.functions.knobs or getattr(user.model, "__dict__", {}).get("knobs"))
        self._first = _State(self._modules, user)

    def for_stored(self, header: Header) -> UserObjects:
        """Return the objects that a stored run was trained with, as far as they were handed over."""
        user = self.user.having({name: None for name in self.user.given if name not in header.given})
        left, extensions = list(user.extensions), []
        for name in header.extensions:
            if (found := next((each for each in left if type(each).__name__ == name), None)) is not None:
                left.remove(found)
                extensions.append(found)
        return replace(user, extensions=tuple(extensions))

    def for_new(self, recipe: Recipe) -> UserObjects:
        """Return the objects for a new run. Data or a network that the settings name replaces what was handed over."""
        user, plain = self.user, Recipe()
        if user.model is not None and any(recipe[f"model.{n}"] != plain[f"model.{n}"] for n in _NETWORK_SETTINGS):
            user = user.having(dict.fromkeys(set(user.given) - {"data", "collate_fn"}))  # they were written for it
        return user if recipe.data.path is None else user.having({"data": None, "collate_fn": None})

    def declared(self, recipe: Recipe) -> Declared:
        user = self.for_new(recipe)
        kind, data = type(user.model), user.data.get("train") if isinstance(user.data, dict) else user.model
        is_lightning = trains_itself(kind) and not user.functions.has_loss
        return Declared(
            knobs=self._knobs if user.functions.knobs or is_lightning else {},
            has_optimizer=bool(user.configure_optimizers)
            or (is_lightning and has_written(kind, "configure_optimizers")),
            has_data=user.data is not None or gives_loaders(data),
            has_loader=isinstance(data, DataLoader) or gives_loaders(data),
        )

    def check_fits(self, reel: Reel) -> None:
        """Refuse a model that fits none of the runs that were handed one."""
        runs = [run for run in map(reel.run, reel.run_ids()) if "model" in run.header.given]
        if self.user.model is None or not runs:
            return
        for run in runs:
            stored = model_weights(Snapshot.from_bytes(reel.snapshot(run.id, run.outcome.saved_step)).weights)
            if not (unfit := _differing(stored, self.user.model.state_dict())):
                return
        raise InputError(
            f"The model fits no run of {reel.path.name}: its weights differ from run {runs[-1].id}'s in "
            f"{listing(unfit, most=4)}. Give a model that is built as that one was."
        )

    @contextmanager
    def as_handed(self) -> Iterator[None]:
        """Put the objects in the state that they were handed over in, and after the block restore their present one."""
        present = _State(self._modules, self.user)
        try:
            present.put(as_copy=True)  # for what a lazy layer has made since
            self._first.put(as_copy=True)
            yield
        finally:
            present.put(as_copy=False)


@dataclass(frozen=True, kw_only=True)
class HandedBuilder(Builder):
    """A builder that takes each run's objects from those that were handed over."""

    handed: HandedObjects

    def build_new(self, recipe: Recipe, cleanup: ExitStack, *, code: Code | None = None) -> BuiltRun:
        cleanup.enter_context(self.handed.as_handed())
        return Builder.build_new(replace(self, user=self.handed.for_new(recipe)), recipe, cleanup, code=code)

    def build_stored(self, run: Run, plan: Plan, cleanup: ExitStack) -> BuiltRun:
        cleanup.enter_context(self.handed.as_handed())
        return Builder.build_stored(replace(self, user=self.handed.for_stored(run.header)), run, plan, cleanup)

    def stored_data(self, run: Run) -> PreparedData:
        return Builder.stored_data(replace(self, user=self.handed.for_stored(run.header)), run)


class _State:
    """The state of the user's modules and extensions. It refers to their tensors, and does not copy them."""

    def __init__(self, modules: list[nn.Module], user: UserObjects) -> None:
        layers = [layer for module in modules for layer in module.modules() if not isinstance(layer, LazyModuleMixin)]
        parameters = {each for module in modules for each in module.parameters() if not is_lazy(each)}
        self._layers = [(layer, dict(vars(layer))) for layer in layers]
        self._parameters = [(each, each.data, each.grad, each.requires_grad) for each in parameters]
        self._extensions = [(each, deepcopy(each.state())) for each in user.extensions]

    def put(self, *, as_copy: bool) -> None:
        copies: dict[int, Any] = {}  # so that a buffer which layers share stays shared
        for layer, attributes in self._layers:
            vars(layer).clear()
            vars(layer).update(attributes)
            if as_copy:
                layer._buffers = {
                    name: buffer if buffer is None else copies.setdefault(id(buffer), buffer.detach().clone())
                    for name, buffer in layer._buffers.items()
                }
        for parameter, values, gradient, requires_grad in self._parameters:
            parameter.grad = None
            parameter.data = values.clone() if as_copy else values
            parameter.requires_grad = requires_grad
            parameter.grad = None if as_copy else gradient
        for extension, state in self._extensions:
            if state is not None:
                extension.restore(deepcopy(state))


def _differing(stored: Mapping[str, Any], present: Mapping[str, Any]) -> list[str]:
    """Return the names of the weights that only one side has, or that have another shape."""
    sized = [name for name, each in present.items() if isinstance(each, Tensor) and not is_lazy(each)]
    reshaped = [name for name in sized if name in stored and stored[name].shape != present[name].shape]
    return [*sorted(stored.keys() ^ present.keys()), *reshaped]


def _check_types(user: UserObjects) -> None:
    if user.model is not None:
        require_module(user.model)
    for name in ("loss", "metrics", "test_metrics"):
        if name in user.named and not callable(user.named[name]):
            raise InputError(f"{name} is a {type(user.named[name]).__name__}. Give a function of (output, target).")
    for each in user.extensions:
        if not isinstance(each, Extension):
            raise InputError(f"An extension is a {type(each).__name__}. Give instances of trainreel.Extension.")

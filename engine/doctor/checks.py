"""The checks of one device. Each trains tiny networks on made-up data, through the same code as a user's run."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any, Literal, NamedTuple
from uuid import uuid4

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from trainreel.engine.arrays import Values
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.devices.kind import CPU
from trainreel.engine.errors import Cancelled, listing
from trainreel.engine.experiment.events import TRAINING, Activity, Event
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.runs.building import Builder
from trainreel.engine.runs.launch import Launcher
from trainreel.engine.runs.live import LiveRun
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import recipe_for
from trainreel.engine.tasks.base import make_task
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.step import StepContext
from trainreel.engine.training.clock import Clock
from trainreel.engine.training.commands import CommandQueue
from trainreel.engine.training.updaters.compiling import why_not_compilable

_STEPS = 6
_TOLERANCE = 0.02
"""The largest relative difference that passes.

A GPU's convolutions keep three digits, and a wrong kernel is off by far more.
"""
_MODELS: dict[str, dict[str, Any]] = {
    "MLP": {"model.kind": "mlp", "model.hidden": [256], "training.batch_size": 32},
    "CNN": {"model.kind": "cnn", "model.hidden": [8, 8], "model.batch_norm": True, "training.batch_size": 16},
    "LSTM": {"model.hidden": [16, 16], "data.window": 4, "training.batch_size": 4},
}


class CheckResult(NamedTuple):
    """How a check came out, and what was measured or stood in the way."""

    status: Literal["passed", "failed", "skipped"]
    detail: str


@dataclass(frozen=True)
class DeviceChecks:
    """The checks of one device. They write into `folder`, and raise `Cancelled` past `deadline`, a monotonic time."""

    device: torch.device
    folder: Path
    deadline: float

    def step(self) -> CheckResult:
        """Compare one step's change of the weights with what autograd gives on the CPU in float64."""
        return _by_difference({model: self._step_difference(model) for model in _MODELS})

    def resume(self) -> CheckResult:
        """Compare a run that is stopped halfway and resumed with one that is not. Both use dropout."""
        is_same = {}
        for model in _MODELS:
            whole, _ = self._train(model, {"model.dropout": 0.2})
            if whole.header.plans[0].exact:
                _, path = self._train(model, {"model.dropout": 0.2, "stop.max_steps": _STEPS // 2})
                resumed = _finished(Launcher(self._builder()).resume(path, None, {"stop.max_steps": _STEPS}))
                is_same[model] = resumed.outcome.weights_sha256 == whole.outcome.weights_sha256
        if different := listing(model for model, same in is_same.items() if not same):
            return CheckResult("failed", f"the weights differ for the {different}")
        phrases = [f"the same weights for the {listing(is_same)}"] if is_same else []
        if inexact := listing(model for model in _MODELS if model not in is_same):
            phrases.append(f"runs of the {inexact} are marked as not exact here")
        return CheckResult("passed" if is_same else "skipped", "; ".join(phrases))

    def compiled_step(self) -> CheckResult:
        """Compare each step's loss and gradient in a compiled run with those in an eager one."""
        if reason := why_not_compilable(self.device):
            return CheckResult("skipped", reason)
        differences = {}
        for model in ("MLP",) if self.device == CPU else ("MLP", "CNN"):  # a CPU compiles slowly
            (run, compiled), (_, eager) = (self._train(model, {"training.compile": flag}) for flag in (True, False))
            if not run.header.plans[0].compiled:
                return CheckResult("failed", " ".join(note.text for note in run.notes if "not compiled" in note.text))
            differences[model] = float(np.abs(_curves(compiled) / _curves(eager) - 1).max())
        return _by_difference(differences)

    def _step_difference(self, model: str) -> float:
        recipe = self._recipe(model, {"optimizer.kind": "sgd", "optimizer.learning_rate": 1.0})
        with ExitStack() as cleanup:
            built = self._builder().build_new(recipe, cleanup)
            updater, recipe = built.trainer.updater, built.header.recipe
            reference = deepcopy(updater.model.train()).to(CPU).double()
            batch = tree_map(_float64_copy, updater.loader.get_batch(Span(0, False, 0, updater.sampler.batch_size)))
            loss = make_task(built.data.description, recipe).step(reference, batch, Metrics(), StepContext()).loss
            expected = _joined(torch.autograd.grad(loss, list(reference.parameters())))
            updater.configure(recipe.optimizer)
            updater.advance(1, False, Clock(), {})
            moved = _joined(reference.parameters()) - _joined(updater.model.parameters())
        return float((moved - expected).norm() / expected.norm())

    def _train(self, model: str, settings: Mapping[str, Any]) -> tuple[Run, Path]:
        path = self.folder / f"{uuid4()}.reel"
        return _finished(Launcher(self._builder()).start(self._recipe(model, settings), path)), path

    def _recipe(self, model: str, settings: Mapping[str, Any]) -> Recipe:
        usual = {"training.device": str(self.device), "training.compile": False, "stop.max_steps": _STEPS}
        return recipe_for(str(_data(model, self.folder)), _MODELS[model] | usual | dict(settings))

    def _builder(self) -> Builder:
        return Builder(CommandQueue(), self._on_event)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Activity) and event != TRAINING and monotonic() > self.deadline:
            raise Cancelled


CHECKS: dict[str, Callable[[DeviceChecks], CheckResult]] = {
    "A step agrees with the CPU's in float64": DeviceChecks.step,
    "Resume is exact": DeviceChecks.resume,
    "The compiled step agrees with the eager one": DeviceChecks.compiled_step,
}


def _finished(launching: AbstractContextManager[LiveRun]) -> Run:
    with launching as live:
        run = live.train()
    if live.error is not None:
        raise live.error
    return run


def _data(model: str, folder: Path) -> Path:
    if model == "LSTM":
        (path := folder / "text.txt").write_text("a stitch in time saves nine\n" * 20, encoding="utf-8")
        return path
    inputs = np.random.default_rng(0).random((120, 3, 12, 12) if model == "CNN" else (120, 300), np.float32)
    np.savez(path := folder / f"{model}.npz", x=inputs, y=np.arange(len(inputs)) % 3)
    return path


def _by_difference(differences: Mapping[str, float]) -> CheckResult:
    agree = all(difference <= _TOLERANCE for difference in differences.values())
    figures = listing(f"{difference:.0e} for the {model}" for model, difference in differences.items())
    return CheckResult("passed" if agree else "failed", f"the relative difference is {figures}")


def _curves(path: Path) -> Values:
    metrics = Reel(path).history(1).steps.metrics
    return np.concatenate([metrics[name].values for name in ("loss", "gradient_norm")])


def _float64_copy(tensor: Tensor) -> Tensor:
    copy = tensor.detach().cpu()
    return copy.double() if copy.is_floating_point() else copy


def _joined(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([_float64_copy(tensor).flatten() for tensor in tensors])

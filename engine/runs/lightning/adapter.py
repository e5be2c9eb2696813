"""A LightningModule's methods as the functions that a run calls."""

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from trainreel.engine.errors import InputError, listing
from trainreel.engine.optim.configured import Configured, read_configured
from trainreel.engine.optim.torch_optimizer import TorchOptimizer
from trainreel.engine.runs.lightning.hooks import has_written
from trainreel.engine.runs.lightning.manual import Intercepted, ManualOptimizer
from trainreel.engine.runs.lightning.stand_in import StandInTrainer
from trainreel.engine.tasks.metrics import is_reserved
from trainreel.engine.training.updaters.base import BatchPlace, Updater

_IS_LOSS = re.compile(r"(?i)((val|valid|validation|eval|logged)[\W_])?(total[\W_])?loss([\W_](val|valid|validation))?")


class LightningAdapter:
    """Calls a module's steps with a stand-in for its Trainer, and gathers what they log."""

    def __init__(self, model: Any, trainer: StandInTrainer) -> None:
        self.is_manual = not model.automatic_optimization
        self.odd_reductions: set[str] = set()
        """The names that were logged with a `reduce_fx` other than the mean."""
        self._model = model
        self._trainer = trainer
        self._validates = has_written(type(model), "validation_step")
        names = ("training_step", "validation_step")
        self._takes_index = {name: len(inspect.signature(getattr(model, name)).parameters) > 1 for name in names}
        self._updater: Updater | None = None
        self._logged: dict[str, Any] = {}
        self._whole: dict[str, Any] = {}
        """The torchmetrics objects that have been logged in this pass over a split."""
        self._losses: list[Tensor] = []
        self._configured: Configured | None = None
        self._manual: ManualOptimizer | None = None

    def follow(self, updater: Updater) -> None:
        """Take the run's place from its updater from now on, and have the module forget the trial batches."""
        self._updater = updater
        if self._validates:
            with suppress(Exception), torch.no_grad(), self._attached(self._model, training=False):
                self._model.on_validation_epoch_end()

    def configure_optimizers(self, model: nn.Module) -> Configured:
        if self._configured is None:  # a manual step asks for them before the run does
            with self._attached(model, training=True):
                found = read_configured({"optimizer": self._model.configure_optimizers(), "interval": "epoch"})
            schedulers = [replace(each, interval="manual") for each in found.schedulers]
            self._configured = replace(found, schedulers=schedulers) if self.is_manual else found
        return self._configured

    def adapt_optimizers(self, configured: Configured, trained: Sequence[Tensor]) -> TorchOptimizer:
        if not self.is_manual:
            return TorchOptimizer(configured, trained)
        self._manual = ManualOptimizer(configured, trained)
        return self._manual

    def training_step(self, model: Any, batch: Any) -> Any:
        given, logged = self._call(model, "training_step", batch)
        loss = given.get("loss") if isinstance(given, Mapping) else given
        if self._losses:  # of a manual step, whose own return value Lightning does not use
            loss = torch.stack([each.reshape(()) for each in self._losses]).sum()
        return logged | {"loss": loss}

    def validation_step(self, model: Any, batch: Any) -> Any:
        """Take a validation step. Its loss is the logged `val_loss`, what it returns, or else `training_step`'s."""
        if not self._validates:
            return self.training_step(model, batch)
        given, logged = self._call(model, "validation_step", batch)
        loss = given.get("loss") if isinstance(given, Mapping) else given
        if names := [name for name in logged if _IS_LOSS.fullmatch(name)]:
            loss = logged[names[0]]
        elif not (isinstance(loss, Tensor) and loss.numel() == 1 and not _is_logged_as_other(loss, logged)):
            loss = self.training_step(model, batch)["loss"]
        return logged | {"loss": loss[0] if isinstance(loss, tuple) else loss}

    @contextmanager
    def around_split(self, model: Any) -> Iterator[dict[str, float]]:
        """Call the hooks around a pass over a split. Afterwards the dict has what is known only then."""
        found: dict[str, float] = {}
        for metric in filter(_is_torchmetric, model.modules()):
            metric.reset()
        self._whole = {}
        with self._attached(model, training=False):
            model.on_validation_epoch_start()
        yield found
        with self._attached(model, training=False):
            self._logged = {}
            if self._validates:
                model.on_validation_epoch_end()
        values = {name: metric.compute() for name, metric in self._whole.items()} | self._logged
        found |= {name: float(value[0] if isinstance(value, tuple) else value) for name, value in values.items()}
        for metric in self._whole.values():
            metric.reset()

    def _call(self, model: Any, name: str, batch: Any) -> tuple[Any, dict[str, Any]]:
        self._logged, self._losses = {}, []
        with self._attached(model, training=model.training):
            index = [self._trainer.place.batch] if self._takes_index[name] else []
            return getattr(model, name)(batch, *index), self._logged

    @contextmanager
    def _attached(self, model: Any, *, training: bool) -> Iterator[None]:
        """Give the module its trainer, and the methods that need one, for one call. It is otherwise untouched."""
        self._trainer.place = self._updater.place if self._updater else BatchPlace()
        self._trainer.training = training
        members = vars(model)
        given = {"_trainer": self._trainer, "log": self._log, "print": print, "optimizers": self._optimizers}
        given |= {"lr_schedulers": self._schedulers, "manual_backward": self._backward, "clip_gradients": _clip}
        before = {name: members[name] for name in given if name in members}
        members.update(given)
        try:
            yield
        finally:
            for name in given:
                del members[name]
            members.update(before)

    def _log(self, name: str, value: Any, *options: Any, batch_size: int | None = None, **named: Any) -> None:
        name = f"logged_{name}" if is_reserved(name) else name
        if named.get("reduce_fx", "mean") not in ("mean", torch.mean):
            self.odd_reductions.add(name)
        if _is_torchmetric(value):
            if not self._trainer.training:
                self._whole[name] = value
                return
            metric, value = value, value.compute()
            metric.reset()  # so that each step has its own batch's value, and no snapshot needs its state
        self._logged[name] = value if batch_size is None else (value, batch_size)

    def _optimizers(self, use_pl_optimizer: bool = True) -> Any:
        optimizers: list[Any] = self.configure_optimizers(self._model).optimizers
        if self.is_manual:
            steps = [partial(self._step_optimizer, number) for number in range(len(optimizers))]
            optimizers = self._trainer.optimizers = self._trainer.optimizers or [*map(Intercepted, optimizers, steps)]
        return optimizers[0] if len(optimizers) == 1 else optimizers

    def _schedulers(self) -> Any:
        found = self.configure_optimizers(self._model).schedulers
        schedulers = [Intercepted(each.scheduler, partial(self._step_scheduler, each)) for each in found]
        return schedulers[0] if len(schedulers) == 1 else schedulers or None

    def _step_optimizer(self, number: int, *args: Any, **kwargs: Any) -> Any:
        return self._manual.step_optimizer(number, *args, **kwargs) if self._manual else None

    def _step_scheduler(self, each: Any, *metric: float) -> None:
        if self._manual is not None and self._manual.is_stepping:
            self._manual.step_scheduler(each, *metric)

    def _backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        self._losses.append(loss)
        if self._manual is not None and self._manual.is_stepping:
            loss.backward(*args, **kwargs)


def _is_logged_as_other(value: Tensor, logged: Mapping[str, Any]) -> bool:
    """Say whether what a step returns is a metric that it has logged under a name that is no loss's, as an accuracy."""
    return any(each is value and "loss" not in name.lower() for name, each in logged.items())


def _clip(optimizer: Any, gradient_clip_val: float, gradient_clip_algorithm: str | None = None) -> None:
    tensors = [tensor for group in optimizer.param_groups for tensor in group["params"] if tensor.grad is not None]
    by_algorithm: dict[str, Any] = {"norm": nn.utils.clip_grad_norm_, "value": nn.utils.clip_grad_value_}
    if (clip := by_algorithm.get(gradient_clip_algorithm or "norm")) is None:
        raise InputError(
            f"There is no gradient_clip_algorithm {gradient_clip_algorithm}. Use {listing(by_algorithm, 'or')}."
        )
    if tensors:
        clip(tensors, gradient_clip_val)


def _is_torchmetric(value: Any) -> bool:
    return isinstance(value, nn.Module) and hasattr(value, "metric_state") and hasattr(value, "compute")

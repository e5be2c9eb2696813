"""What the updater asks of an optimizer, and the one that applies an update rule to each batch."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from trainreel.engine.data.loaders.memory import Batch
from trainreel.engine.optim.parameters import FlatParameters
from trainreel.engine.optim.rules import Hyperparameters, Rule, hyper_values
from trainreel.engine.settings.optimizer import OptimizerSettings
from trainreel.engine.tasks.metrics import Metrics

Forward = Callable[[Batch, Metrics], Tensor]
"""Gives a batch's loss at the present weights, and records its metrics."""


class Optimizer(Protocol):
    def configure(self, settings: OptimizerSettings) -> None:
        """Takes the values that hold from the next step on."""

    def step(self, forward: Forward, batch: Batch, metrics: Metrics) -> None: ...

    def state(self) -> Any: ...

    def restore(self, state: Any) -> None: ...


class RuleOptimizer:
    def __init__(self, flat: FlatParameters, rule: Rule) -> None:
        self._flat = flat
        self._rule = rule
        self._buffers = [torch.zeros_like(flat.values) for _ in range(rule.buffers)]
        self._updates = flat.values.new_zeros(len(flat.parameters))
        self._first_updates = self._updates[0]
        self.in_step = True
        """Whether all parameters have had the same number of updates."""
        self.numbers = flat.values.new_zeros(len(Hyperparameters._fields))
        self._hyper: Hyperparameters[Tensor] = Hyperparameters(*self.numbers.unbind())
        self._clips = self._decays = False

    def configure(self, settings: OptimizerSettings) -> None:
        self.numbers.copy_(torch.tensor(hyper_values(settings), dtype=torch.float64).float())
        self._clips = isinstance(settings.clip_norm, float)
        self._decays = bool(settings.weight_decay) and not self._rule.decays_weights

    def step(self, forward: Forward, batch: Batch, metrics: Metrics) -> None:
        self.apply(self._flat.backward(forward(batch, metrics)), metrics)

    def apply(self, reached: Sequence[int] | None, metrics: Metrics) -> None:
        """Updates by the gradient that is there. `reached` is as `backward` gives it."""
        flat, hyper = self._flat, self._hyper
        norm = flat.gradient.dot(flat.gradient).sqrt_()
        metrics.record("gradient_norm", norm)
        if self._clips:
            flat.gradient.mul_((hyper.clip_norm / norm).clamp_(max=1))
        if self._decays:
            flat.gradient.addcmul_(flat.values, hyper.weight_decay)
        if reached is None and self.in_step:
            self._updates += 1
            self._rule.update(flat.values, flat.gradient, hyper, self._first_updates, *self._buffers)
            return
        # Parameters that got no gradient are left alone, state and all.
        views = list(zip(*map(flat.split, (flat.values, flat.gradient, *self._buffers)), strict=True))
        for index in range(len(views)) if reached is None else reached:
            values, gradient, *buffers = views[index]
            self._rule.update(values, gradient, hyper, self._updates[index].add_(1), *buffers)
        self._compare_updates()

    def update(self, values: Tensor, gradient: Tensor, numbers: Tensor, updates: Tensor, *buffers: Tensor) -> Tensor:
        """The same update for a whole step, which cannot skip what is off. Returns the gradient's norm."""
        hyper, norm = Hyperparameters(*numbers.unbind()), gradient.square().sum().sqrt()
        gradient = gradient * torch.where(norm > hyper.clip_norm, hyper.clip_norm / norm, 1)
        if not self._rule.decays_weights:
            gradient.addcmul_(values, hyper.weight_decay)
        self._rule.update(values, gradient, hyper, updates.add_(1)[0], *buffers)
        return norm

    def reset(self) -> None:
        self.restore([torch.zeros_like(tensor) for tensor in self.state()])

    def state(self) -> Any:
        return [self._updates, *self._buffers]

    def restore(self, state: Any) -> None:
        for tensor, saved in zip(self.state(), state, strict=True):
            tensor.copy_(saved)
        self._compare_updates()

    def _compare_updates(self) -> None:
        self.in_step = bool((self._updates == self._first_updates).all())

"""What an updater asks of an optimizer, and the optimizer that applies an update rule after each batch."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Protocol

import torch
from torch import Tensor

from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.optim.parameters import Parameters
from trainreel.engine.optim.rules import Hyperparameters, Rule, hyperparameter_vector
from trainreel.engine.settings.optimizer import OptimizerSettings
from trainreel.engine.tasks.metrics import Metrics

Forward = Callable[[Batch, Metrics], Tensor]
"""A function that gives a batch's loss at the present weights, and records its metrics."""


class Optimizer(Protocol):
    """Turns a step's batches into a change of the weights."""

    def configure(self, settings: OptimizerSettings) -> None:
        """Take the values that hold from the next step on."""

    def step(self, forward: Forward, batches: Sequence[Batch], metrics: Metrics) -> None: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


def shares(batches: Sequence[Batch]) -> list[tuple[Batch, float]]:
    """Pair each of a step's batches with its share of the rows. Weighted so, their losses add up to one batch's."""
    rows = sum(batch.size for batch in batches)
    return [(batch, batch.size / rows) for batch in batches]


class RuleOptimizer:
    """Clips the gradient, adds the weight decay, and applies one of `RULES`."""

    def __init__(self, parameters: Parameters, rule: Rule) -> None:
        self._parameters = parameters
        self._rule = rule
        self._state = {name: [torch.zeros_like(segment) for segment in parameters.segments] for name in rule.state}
        self._lists = [parameters.segments, parameters.gradient_segments, *self._state.values()]
        self._segments = list(zip(*self._lists, strict=True))
        device = parameters.segments[0].device
        self._updates = torch.zeros(len(parameters.tensors), dtype=torch.float32, device=device)
        self._first_updates = self._updates[0]
        self.updates_agree = True
        """Whether all parameters have had the same number of updates."""
        self.hyperparameters = hyperparameter_vector(OptimizerSettings()).to(device)
        self._named = Hyperparameters.views_of(self.hyperparameters)
        self._clips = self._decays = False

    @property
    def tensors(self) -> list[Tensor]:
        """The tensors that an update changes besides the weights. They keep their memory while the optimizer lives."""
        return [self._updates, *(tensor for segments in self._state.values() for tensor in segments)]

    def configure(self, settings: OptimizerSettings) -> None:
        self.hyperparameters.copy_(hyperparameter_vector(settings))
        self._clips = isinstance(settings.clip_norm, float)
        self._decays = bool(settings.weight_decay) and not self._rule.decays_weights

    def step(self, forward: Forward, batches: Sequence[Batch], metrics: Metrics) -> None:
        if len(batches) == 1:
            reached = self._parameters.backward(forward(batches[0], metrics))
        else:
            reached = self._parameters.accumulate(forward(batch, metrics) * share for batch, share in shares(batches))
        self.apply(reached, metrics)

    def apply(self, reached: Sequence[int] | None, metrics: Metrics) -> None:
        """Update the weights by the gradients that are there. `reached` is as `backward` gives it."""
        parameters, named = self._parameters, self._named
        norm = parameters.gradient_norm()
        metrics.record("gradient_norm", norm)
        for values, gradient, *_ in self._segments:
            if self._clips:
                gradient.mul_((named.clip_norm / norm).clamp_(max=1))
            if self._decays:
                gradient.addcmul_(values, named.weight_decay)
        if reached is None and self.updates_agree:
            self._updates += 1
            for values, gradient, *state in self._segments:
                self._rule.update(values, gradient, named, self._first_updates, state)
            return
        # Parameters that got no gradient are left alone, state and all.
        views = list(zip(*map(parameters.by_parameter, self._lists), strict=True))
        for index in range(len(views)) if reached is None else reached:
            values, gradient, *state = views[index]
            self._rule.update(values, gradient, named, self._updates[index].add_(1), state)
        self._compare_updates()

    def fused_update(
        self, values: Sequence[Tensor], gradients: Sequence[Tensor], numbers: Tensor, state: Sequence[Tensor]
    ) -> Tensor:
        """Do what `apply` does, with no branch, on stand-ins for its tensors. Return the gradient's norm.

        The weights come in any number of pieces. `state` is like `tensors`, with the rule's in the same pieces.
        """
        named = Hyperparameters.views_of(numbers)
        norm = reduce(torch.add, [gradient.square().sum() for gradient in gradients]).sqrt()
        scale = torch.where(norm > named.clip_norm, named.clip_norm / norm, 1)
        updates, *rest = state
        count = updates.add_(1)[0]
        for index, (piece, gradient) in enumerate(zip(values, gradients, strict=True)):
            gradient = gradient * scale
            if not self._rule.decays_weights:
                gradient.addcmul_(piece, named.weight_decay)
            self._rule.update(piece, gradient, named, count, rest[index :: len(values)])
        return norm

    def reset(self) -> None:
        torch._foreach_zero_(self.tensors)
        self.updates_agree = True

    def state_dict(self) -> dict[str, Any]:
        return {"updates": self._updates, **self._state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        saved = [state["updates"], *(tensor for name in self._state for tensor in state[name])]
        for tensor, value in zip(self.tensors, saved, strict=True):
            tensor.copy_(value)
        self._compare_updates()

    def _compare_updates(self) -> None:
        self.updates_agree = bool((self._updates == self._first_updates).all())

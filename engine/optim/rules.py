"""The update rules. Each changes the parameters `p` and its own state in place, and may overwrite `g`.

Hyperparameters come as tensors, so that a live edit is a write to memory and never a new graph.
State is kept up to date whatever their values are, so that any edit is valid at any step.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from trainreel.engine.settings.optimizer import OptimizerSettings


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """The numbers that the rules read. Some are derived, because 1 − ρ would lose most of its digits in float32."""

    minus_rate: Tensor
    epsilon: Tensor
    momentum: Tensor
    one_minus_momentum: Tensor
    log_momentum: Tensor
    one_minus_rho: Tensor
    log_rho: Tensor
    nesterov: Tensor
    weight_decay: Tensor
    shrink: Tensor
    clip_norm: Tensor

    @classmethod
    def views_of(cls, vector: Tensor) -> Self:
        return cls(**dict(zip(cls.__annotations__, vector.unbind(), strict=True)))


def hyperparameter_vector(settings: OptimizerSettings) -> Tensor:
    """Return the settings as one tensor, in the order of `Hyperparameters`."""
    rate, decay = settings.learning_rate or 0.0, settings.weight_decay or 0.0
    momentum, rho = settings.momentum or 0.0, settings.rho or 0.0
    values = {
        "minus_rate": -rate,
        "epsilon": max(settings.epsilon or 0.0, torch.finfo(torch.float32).tiny),
        "momentum": momentum,
        "one_minus_momentum": 1 - momentum,
        "log_momentum": math.log(momentum) if momentum else -math.inf,
        "one_minus_rho": 1 - rho,
        "log_rho": math.log(rho) if rho else -math.inf,
        "nesterov": float(bool(settings.nesterov)),
        "weight_decay": decay,
        "shrink": 1 - rate * decay,
        "clip_norm": settings.clip_norm if isinstance(settings.clip_norm, float) else math.inf,
    }
    return torch.tensor([values[name] for name in Hyperparameters.__annotations__], dtype=torch.float64).float()


def sgd(p: Tensor, g: Tensor, h: Hyperparameters, t: Tensor, state: Sequence[Tensor]) -> None:
    p.addcmul_(g, h.minus_rate)


def momentum(p: Tensor, g: Tensor, h: Hyperparameters, t: Tensor, state: Sequence[Tensor]) -> None:
    [velocity] = state
    torch.addcmul(g, velocity, h.momentum, out=velocity)
    looking_ahead = g.addcmul_(velocity, h.momentum)
    p.addcmul_(velocity.lerp(looking_ahead, h.nesterov), h.minus_rate)


def adadelta(p: Tensor, g: Tensor, h: Hyperparameters, t: Tensor, state: Sequence[Tensor]) -> None:
    gradients, updates = state
    work = g * g
    gradients.lerp_(work, h.one_minus_rho)
    g.mul_((updates + h.epsilon).div_(torch.add(gradients, h.epsilon, out=work)).sqrt_())
    updates.lerp_(torch.mul(g, g, out=work), h.one_minus_rho)
    p.addcmul_(g, h.minus_rate)


def rmsprop(p: Tensor, g: Tensor, h: Hyperparameters, t: Tensor, state: Sequence[Tensor]) -> None:
    squares, velocity = state
    work = g * g
    squares.lerp_(work, h.one_minus_rho)
    velocity.mul_(h.momentum).addcdiv_(g, torch.sqrt(squares, out=work).add_(h.epsilon))
    p.addcmul_(velocity, h.minus_rate)


def adam(p: Tensor, g: Tensor, h: Hyperparameters, t: Tensor, state: Sequence[Tensor]) -> None:
    mean, squares = state
    mean.lerp_(g, h.one_minus_momentum)
    squares.lerp_(g.mul_(g), h.one_minus_rho)
    spread = torch.div(squares, -torch.expm1(t * h.log_rho), out=g).sqrt_().add_(h.epsilon)
    p.addcmul_(torch.div(mean, spread, out=g), h.minus_rate / -torch.expm1(t * h.log_momentum))


def adamw(p: Tensor, g: Tensor, h: Hyperparameters, t: Tensor, state: Sequence[Tensor]) -> None:
    adam(p.mul_(h.shrink), g, h, t, state)


@dataclass(frozen=True)
class Rule:
    """An update rule, and the state that it keeps."""

    update: Callable[[Tensor, Tensor, Hyperparameters, Tensor, Sequence[Tensor]], None]
    """Takes p, g, the hyperparameters, the count of updates including this one, and its state."""
    state: tuple[str, ...] = ()
    """The names of its tensors, each shaped like p. Snapshots store them by these names."""
    decays_weights: bool = False
    """Whether the rule applies the weight decay itself. If not, that is added to the gradient beforehand."""


RULES = {
    "sgd": Rule(sgd),
    "momentum": Rule(momentum, ("velocity",)),
    "adadelta": Rule(adadelta, ("gradient_squares", "update_squares")),
    "rmsprop": Rule(rmsprop, ("squares", "velocity")),
    "adam": Rule(adam, ("mean", "squares")),
    "adamw": Rule(adamw, ("mean", "squares"), decays_weights=True),
}

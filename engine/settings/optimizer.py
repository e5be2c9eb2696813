"""The optimizer's settings, and which of them each optimizer uses."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from trainreel.engine.settings.declare import Flag, NotNegative, Off, Positive, Section, Share, setting


@dataclass(frozen=True)
class OptimizerKind:
    """An optimizer that `optimizer.kind` can name. `defaults` has every setting that it uses."""

    title: str
    defaults: dict[str, Any]
    full_batch: bool = False
    is_users: bool = False
    """Whether the user's `configure_optimizers` makes it. Its settings are then known only once that has run."""


def _first_order(title: str, **defaults: Any) -> OptimizerKind:
    return OptimizerKind(title, {"weight_decay": 0.0, "clip_norm": "off", **defaults})


_ADAM = {"learning_rate": 0.001, "momentum": 0.9, "rho": 0.999, "epsilon": 1e-8}

OPTIMIZERS = {
    "adadelta": _first_order("Adadelta", learning_rate=1.0, rho=0.95, epsilon=1e-6),
    "sgd": _first_order("SGD", learning_rate=0.01),
    "momentum": _first_order("Momentum", learning_rate=0.01, momentum=0.9, nesterov=False),
    "rmsprop": _first_order("RMSprop", learning_rate=0.001, rho=0.99, epsilon=1e-8, momentum=0.0),
    "adam": _first_order("Adam", **_ADAM),
    "adamw": _first_order("AdamW", **_ADAM, weight_decay=0.01),
    "quasi_newton": OptimizerKind("Quasi-Newton", {}, full_batch=True),
    "levenberg_marquardt": OptimizerKind("Levenberg-Marquardt", {}, full_batch=True),
}
OWN = "own"
KINDS = OPTIMIZERS | {OWN: OptimizerKind("Your optimizer", {}, is_users=True)}
"""The built-in optimizers, and the user's."""

_live = partial(setting, None, live=True)
_always_in_view = partial(_live, common=True, unset="by optimizer")


class OptimizerSettings(Section):
    """The `optimizer` section. A setting that is None takes the default of the chosen optimizer."""

    kind: Literal[tuple(KINDS)] | None = setting(  # type: ignore[valid-type]
        None,
        "Method",
        "How gradients change the weights. Own is what your configure_optimizers gives. "
        "Changing it resets the numbers that are not given with it.",
        common=True,
        unset="own if your code has one; adam for text and timm; else adadelta",
    )
    learning_rate: NotNegative | None = _always_in_view(
        "Learning rate",
        "The size of each step. Too high and the loss jumps about or blows up; too low and it crawls.",
        slider=(1e-6, 10),
    )
    rho: Share | None = _always_in_view(
        "Rho", "How long the average of squared gradients remembers; Adam's β₂. Nearer 1 adapts more slowly."
    )
    epsilon: Positive | None = _always_in_view(
        "Epsilon",
        "Keeps the division by small gradients stable. In Adadelta, a larger value gives larger steps.",
        slider=(1e-12, 1e-1),
    )
    momentum: Share | None = _always_in_view(
        "Momentum", "The share of the last step that carries into the next; Adam's β₁."
    )
    nesterov: Flag | None = _live("Nesterov", "Looks ahead along the momentum before stepping.", unset="false")
    weight_decay: NotNegative | None = _live(
        "Weight decay", "Pulls the weights towards zero, against overfitting.", unset="0; 0.01 for adamw"
    )
    clip_norm: Positive | Off | None = _live(
        "Clip norm", "Scales the gradient down when its norm is above this.", unset="off"
    )

"""What a user's `configure_optimizers` gave, in any of the forms that Lightning allows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, OneCycleLR, ReduceLROnPlateau

from trainreel.engine.errors import Unfit

_NAME = "configure_optimizers"
_ADVICE = "Return a torch.optim optimizer, or that and a scheduler."


@dataclass(frozen=True, kw_only=True)
class UserScheduler:
    """A `torch.optim` scheduler, and when it is stepped."""

    scheduler: Any
    interval: Literal["step", "epoch", "manual"]
    """When it is stepped. A manual scheduler is stepped by the user's own code."""
    frequency: int = 1
    monitor: str | None = None
    """The validation metric that a `ReduceLROnPlateau` is given, if that is not `stop.monitor`."""
    is_guessed: bool = False
    """Whether the user has left the interval open."""

    @property
    def needs_metric(self) -> bool:
        return isinstance(self.scheduler, ReduceLROnPlateau)

    @property
    def scheduler_steps(self) -> int | None:
        """The number of steps after which the scheduler fails, or None if it has no end."""
        return self.scheduler.total_steps if isinstance(self.scheduler, OneCycleLR) else None

    def past_its_end(self) -> str:
        return (
            f"OneCycleLR ends after {self.scheduler_steps:,} steps, and the run would go on. "
            "Lower the run's limit, or start a new one with a larger total_steps."
        )


@dataclass(frozen=True)
class Configured:
    """A user's optimizers, which all step on each gradient, and their schedulers."""

    optimizers: list[Optimizer] = field(default_factory=list)
    schedulers: list[UserScheduler] = field(default_factory=list)

    @property
    def groups(self) -> list[dict[str, Any]]:
        """All parameter groups. Loading an optimizer's state replaces them, so do not keep this list."""
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for group in self.groups for tensor in group["params"]]

    @property
    def title(self) -> str:
        return " and ".join(type(optimizer).__name__ for optimizer in self.optimizers)

    def notes(self) -> list[str]:
        """Return a note on each scheduler that is stepped by epoch only because the user did not say."""
        return [
            f"{type(each.scheduler).__name__} is stepped after each epoch. To step it after each batch, have "
            'configure_optimizers return (optimizer, {"scheduler": scheduler, "interval": "step"}).'
            for each in self.schedulers
            if each.is_guessed and each.interval == "epoch" and not each.needs_metric
        ]


def read_configured(given: Any) -> Configured:
    """Return the optimizers and schedulers in what `configure_optimizers` gave, or raise `Unfit`."""
    if isinstance(given, Configured):
        return given
    found = Configured()
    _gather(given, found, {})
    if not found.optimizers:
        raise Unfit(_NAME, "it gives no optimizer", _ADVICE)
    for each in found.schedulers:
        if not any(each.scheduler.optimizer is optimizer for optimizer in found.optimizers):
            raise Unfit(_NAME, f"its {type(each.scheduler).__name__} belongs to another optimizer", _ADVICE)
    return found


def _gather(given: Any, found: Configured, options: Mapping[str, Any]) -> None:
    if isinstance(given, Optimizer):
        found.optimizers.append(given)
    elif isinstance(given, tuple | list):
        for item in given:
            _gather(item, found, options)
    elif isinstance(given, Mapping) and given.keys() & {"optimizer", "lr_scheduler", "scheduler"}:
        for key in ("optimizer", "lr_scheduler", "scheduler"):
            _gather(given.get(key), found, {**options, **given})
    elif all(hasattr(given, name) for name in ("optimizer", "step", "state_dict", "load_state_dict")):
        found.schedulers.append(_scheduler(given, options))
    elif given is not None:
        raise Unfit(_NAME, f"it gives a {type(given).__name__}", _ADVICE)


def _scheduler(scheduler: Any, options: Mapping[str, Any]) -> UserScheduler:
    usual = "step" if isinstance(scheduler, OneCycleLR | CyclicLR) else "epoch"  # as torch's manual has them
    interval, frequency = options.get("interval", usual), options.get("frequency", 1)
    if interval not in ("step", "epoch") or not isinstance(frequency, int) or frequency < 1:
        reason = f"its scheduler has the interval {interval!r} and the frequency {frequency!r}"
        raise Unfit(_NAME, reason, 'Give "step" or "epoch", and a whole number above 0.')
    monitor, is_guessed = options.get("monitor"), "interval" not in options
    return UserScheduler(
        scheduler=scheduler, interval=interval, frequency=frequency, monitor=monitor, is_guessed=is_guessed
    )

"""The base of everything that runs between steps. It is part of the public API."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args

if TYPE_CHECKING:
    from torch import nn

Stage = Literal["measure", "change", "report"]
STAGES: tuple[Stage, ...] = get_args(Stage)


@dataclass(frozen=True)
class Moment:
    """A run between two steps, as an extension sees it."""

    step: int
    epoch: float
    model: "nn.Module"
    validation: dict[str, float]
    """The latest validation's metrics."""
    setting: Callable[[str], Any]
    """Gives a setting's present value, with its schedules applied."""
    edit: Callable[[str, Any], None]
    """Changes a live setting from the next step on, as a logged edit."""
    record: Callable[[str, float], None]
    """Adds a point to a metric of this name, in the file, the log and a plot."""
    stop: Callable[[], None]


class Extension:
    """Subclass it, set `period`, and write `run`."""

    period: Any = "1 epoch"
    stage: Stage = "report"
    """Extensions that are due together run in the order of `STAGES`. Only `change` may alter the run."""

    def run(self, moment: Moment) -> None:
        raise NotImplementedError

    def state(self) -> Any:
        """What a snapshot should keep: dicts, lists, tensors, arrays, numbers and text."""

    def restore(self, state: Any) -> None:
        """Takes back what `state` gave, when a run resumes."""

    def finish(self) -> None:
        """Called once, however the run ends."""

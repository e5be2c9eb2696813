"""The base of everything that runs between steps. It is part of the public API."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args

if TYPE_CHECKING:
    from torch import nn

Stage = Literal["measure", "change", "report"]
STAGES: tuple[Stage, ...] = get_args(Stage)


@dataclass(frozen=True, kw_only=True)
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
    """Your own code that runs between training steps. Subclass it, set `period`, and write `run`."""

    period: Any = "1 epoch"
    """A number of steps, text such as "0.5 epoch" or "30 s", a list of points, or "best"."""
    stage: Stage = "report"
    """When it runs among the extensions that are due: measure, change, report. Only `change` may alter the run."""

    def run(self, moment: Moment) -> None:
        """Do the extension's work. It is called each time that `period` ends."""
        raise NotImplementedError

    def state(self) -> Any:
        """Return what a snapshot should keep: dicts, lists, tensors, arrays, numbers and text."""

    def restore(self, state: Any) -> None:
        """Load what `state` gave, when a run resumes."""

    def finish(self) -> None:
        """Clean up. It is called once, however the run ends."""

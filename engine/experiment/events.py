"""What a run tells whoever is watching. All are frozen and hold no tensors, so they can cross threads."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.records import Measurement, Note, Run
from trainreel.engine.settings.recipe import Edit


@dataclass(frozen=True)
class Started:
    """Training begins, or goes on from the `earlier` steps."""

    run: Run
    earlier: MetricBlock
    samples_per_epoch: int


@dataclass(frozen=True)
class EpochEnd:
    """An epoch has ended."""

    step: int
    epoch: int
    """Whole epochs done."""
    metrics: dict[str, float]
    """Weighted means over the epoch's steps."""


@dataclass(frozen=True)
class NewBest:
    """A validation has beaten all earlier ones."""

    step: int
    metric: str
    value: float


@dataclass(frozen=True)
class Activity:
    """What the engine is doing, and the share of that which is done if it is known."""

    name: str
    share: float | None = None


@dataclass(frozen=True)
class Refused:
    """An edit that was not applied."""

    setting: str
    message: str


@dataclass(frozen=True)
class Saved:
    """A snapshot has been taken."""

    step: int


@dataclass(frozen=True)
class Stalled:
    """The run is held because its file cannot be written. With no problem, it goes on."""

    problem: str | None
    is_gone: bool = False
    """Whether the file has been taken away, rather than being out of room."""


@dataclass(frozen=True)
class Moved:
    """The run's file had gone, so the experiment has been saved at `path`, and the run goes on there."""

    path: Path
    text: str


TRAINING = Activity("Training")
PAUSED = Activity("Paused")

Event = (
    Started
    | MetricBlock
    | EpochEnd
    | NewBest
    | Measurement
    | Edit
    | Refused
    | Note
    | Saved
    | Stalled
    | Moved
    | Activity
)
EventListener = Callable[[Event], None]

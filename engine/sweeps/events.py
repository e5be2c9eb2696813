"""What a sweep tells whoever is watching. All are frozen, so they can cross threads."""

from collections.abc import Callable
from dataclasses import dataclass

from trainreel.engine.experiment.following import Recorded
from trainreel.engine.experiment.records import Run


@dataclass(frozen=True)
class RunBegan:
    """A run is in the file, and is live."""

    run: Run


@dataclass(frozen=True)
class RunAdvanced:
    """A live run has new steps, or a new measurement, edit or note. The file has it within about a second."""

    number: int
    item: Recorded


@dataclass(frozen=True)
class RunEnded:
    """A run has ended, for whatever reason, and the file says so."""

    run: Run


@dataclass(frozen=True)
class Notice:
    """Something that the user should be told about the sweep as a whole."""

    text: str


SweepEvent = RunBegan | RunAdvanced | RunEnded | Notice
SweepListener = Callable[[SweepEvent], None]

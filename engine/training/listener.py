"""What a trainer tells whoever is driving it."""

from typing import Protocol

from trainreel.engine.experiment.events import Event
from trainreel.engine.settings.recipe import Edit


class TrainerListener(Protocol):
    """Receives a trainer's events. Each call is given one, since a branch is first replayed and then recorded."""

    def on_event(self, event: Event) -> None:
        """Take a block's metrics, a validation, an edit as it applies, and so on."""

    def on_new_edit(self, edit: Edit) -> None:
        """Take an edit that the run's log does not have yet."""

    def on_progress(self, job: str, share: float) -> None:
        """Take the progress of a validation. It may raise `Cancelled`."""


class Checkpointer(Protocol):
    """Keeps the trainer's state when the trainer asks it to."""

    def snapshot(self) -> None: ...

    def note_best(self) -> None:
        """Keep the present state as the best so far."""

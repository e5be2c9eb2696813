"""An extension as the trainer runs it."""

from abc import ABC, abstractmethod
from typing import Any

from trainreel.engine.training.extension import Moment, Stage
from trainreel.engine.training.listener import TrainerListener


class TrainerExtension(ABC):
    """Work between steps, with state that snapshots keep. A user's `Extension` is wrapped in one."""

    name: str
    """Its key in a snapshot, which must never change."""
    period: Any
    stage: Stage = "report"

    @abstractmethod
    def run(self, moment: Moment, listener: TrainerListener) -> None: ...

    @abstractmethod
    def state_dict(self) -> Any: ...

    @abstractmethod
    def load_state_dict(self, state: Any) -> None: ...

    def forget_scores(self) -> None:  # noqa: B027 - few remember any
        """Forget the validation scores so far, since fixes have changed what they measure."""

    def finish(self) -> None:  # noqa: B027 - only a user's extension has anything to finish
        """Clean up, however the run ended."""

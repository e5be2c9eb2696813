"""Holding a run while its disk is full, with all that is unwritten still in memory."""

import time
from contextlib import suppress
from dataclasses import dataclass

from trainreel.engine.experiment.events import EventListener, Stalled
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.store import CannotWrite
from trainreel.engine.training.clock import Clock
from trainreel.engine.training.commands import CommandQueue

_RETRY_SECONDS = 2.0
_NAP_SECONDS = 0.05


@dataclass
class DiskWaiter:
    """What a recorder calls when a commit is refused."""

    commands: CommandQueue
    viewer: EventListener
    clock: Clock
    is_waiting: bool = False

    def wait_for_room(self, recorder: Recorder, error: CannotWrite) -> None:
        """Return once the commit has gone through, here or after a Save as. Raise if nobody can help, or on a stop."""
        if self.is_waiting or not self.commands.attended:
            raise error
        self.is_waiting = True
        stops = self.commands.stops
        tried_at = time.monotonic()
        self.clock.set_running(False)
        self.viewer(Stalled(str(error)))
        while recorder.is_behind:
            if self.commands.stops > stops:
                raise error
            time.sleep(_NAP_SECONDS)
            self.commands.between_blocks()
            if time.monotonic() - tried_at >= _RETRY_SECONDS:
                with suppress(CannotWrite):
                    recorder.retry()
                tried_at = time.monotonic()
        self.is_waiting = False
        self.viewer(Stalled(None))

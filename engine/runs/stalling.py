"""Holding a run while its disk is full or its file has gone, with all that is unwritten still in memory."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from trainreel.engine.experiment.anchor import FileGone
from trainreel.engine.experiment.events import EventListener, Moved, Stalled
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.recovering import GRACE_SECONDS, recover
from trainreel.engine.experiment.store import CannotWrite
from trainreel.engine.training.commands import CommandQueue
from trainreel.engine.training.trainer import Trainer

RETRY_SECONDS = 1.0
_NAP_SECONDS = 0.05


@dataclass
class FileWaiter:
    """Holds a run while its file cannot be written. `move` has the run go on in a copy at the given place."""

    commands: CommandQueue
    viewer: EventListener
    trainer: Trainer
    move: Callable[[Recorder, Path], None]
    is_waiting: bool = False

    def wait_for_file(self, recorder: Recorder, error: CannotWrite) -> None:
        """Return once the commit has gone through, here or in a copy.

        On a stop, or if nobody can help, an experiment whose file has gone is saved under a new name, and a full
        disk raises.
        """
        if self.is_waiting:
            raise error
        self.is_waiting = True
        self.trainer.clock.set_running(False)
        problem = self._wait(recorder)
        if problem is not None and not isinstance(problem, FileGone):
            raise problem
        moved = problem and self.recover(recorder, problem)
        self.is_waiting = False
        self.viewer(Stalled(None))
        if moved:
            self.viewer(moved)

    def recover(self, recorder: Recorder, loss: FileGone) -> Moved:
        """Save the whole experiment under a new name, and go on there."""
        return recover(recorder, loss, self.move, self.trainer.step)

    def _wait(self, recorder: Recorder) -> CannotWrite | None:
        """Wait for as long as that may help, and return the problem if it is still there."""
        commands, stops = self.commands, self.commands.stops
        began_at = tried_at = time.monotonic()
        shown = None
        while (problem := recorder.problem) is not None and commands.stops == stops:
            is_gone = isinstance(problem, FileGone)
            if not commands.attended and (stops or not is_gone or time.monotonic() - began_at >= GRACE_SECONDS):
                break
            stalled = Stalled(problem.fact if isinstance(problem, FileGone) else str(problem), is_gone)
            if stalled != shown:
                self.viewer(shown := stalled)
            time.sleep(_NAP_SECONDS)
            commands.between_blocks()
            if time.monotonic() - tried_at >= RETRY_SECONDS:
                with suppress(CannotWrite):
                    recorder.retry()
                tried_at = time.monotonic()
        if isinstance(problem, FileGone):  # it may have been put back just now
            with suppress(CannotWrite):
                recorder.retry()
        return recorder.problem

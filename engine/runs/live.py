"""A run in progress: a trainer joined to its file, from the first snapshot to the final scores."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.anchor import FileGone
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.recovering import move
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import CannotWrite
from trainreel.engine.runs.building import Builder, BuiltRun
from trainreel.engine.runs.course import RunCourse
from trainreel.engine.runs.remote_commands import RemoteCommands
from trainreel.engine.runs.stalling import FileWaiter
from trainreel.engine.training.torch_state import preserve_rng_and_modes


class LiveRun(RunCourse):
    """Records a trainer as it trains. A `Launcher` makes it. Use it on the training thread, between blocks."""

    def __init__(
        self, built: BuiltRun, builder: Builder, path: Path, lock: ExitStack, *, number: int = 0, name: str = ""
    ) -> None:
        """`lock` holds the file. With no `number`, a run of this `name` is added to it."""
        self._lock = lock
        remote = RemoteCommands(builder.commands)
        self._viewer = builder.listener
        self._waiter = FileWaiter(builder.commands, builder.listener, built.trainer, partial(move, lock))
        self.recorder = Recorder(
            path, built.header, number, name, on_request=remote.obey, when_refused=self._waiter.wait_for_file
        )
        super().__init__(built, builder, self.recorder, remote)

    @property
    def path(self) -> Path:
        return self.recorder.path

    @property
    def number(self) -> int:
        """The run's number in its file. It is 0 until the first snapshot is there."""
        return self.recorder.run

    @property
    def is_stalled(self) -> bool:
        """Whether the run is waiting for room on its disk, or for its file to come back."""
        return self._waiter.is_waiting

    def file_loss(self) -> FileGone | None:
        """Return what has become of the run's file, if its path no longer leads to it. This does not read the file."""
        anchor = self.recorder.file.anchor
        return None if anchor is None or anchor.is_in_place else anchor.loss()

    def train(self) -> Run:
        """Train until the run ends, for whatever reason, and leave the model with the scored weights."""
        with self._begun(is_new=not self.number):
            try:
                self.recorder.end(self._close(self._fit()))
            except CannotWrite as error:
                return self._left_unsaved(error)
        return Reel(self.path).run(self.number)

    def save(self, destination: Path | None = None) -> None:
        """Put the present state on disk. With a destination, the run then goes on in a copy of its file."""
        if destination is not None:
            move(self._lock, self.recorder, destination)
        if self.is_stalled:  # it may be closing, when the model no longer has the last weights
            self.recorder.retry()
        else:
            self.checkpoints.snapshot()
            self.recorder.flush()

    @contextmanager
    def abandoned(self, line: str) -> Iterator[None]:
        """Save what is recorded and end the run, while the training thread is stuck at this line of the user's code.

        Any thread may call it. The block must see that the run trains no more, as by ending the process.
        """
        message = f"The run was stopped while your code had not returned{line}, and goes on from its last snapshot."
        ended = {"stop_reason": "stopped", "message": message}
        with self.recorder.taken_over(self.checkpoints.outcome.model_copy(update=ended)):
            with suppress(InputError):  # what cannot be written must not keep the user from quitting
                try:
                    if self.recorder.has_committed:
                        self.recorder.retry()
                except FileGone as loss:
                    self._viewer(self._waiter.recover(self.recorder, loss))
            self.recorder.release()
            self._lock.close()
            yield

    @contextmanager
    def held(self, *, on_the_clock: bool = False) -> Iterator[None]:
        """Let other work run between blocks, without taking any of the run's random numbers.

        It counts as a pause, unless it is part of watching the run, whose cost the run's speed should show.
        """
        if not on_the_clock:
            self.trainer.clock.set_running(False)
        with preserve_rng_and_modes(self.trainer.model, self.trainer.device):
            yield

    def _write_first_snapshot(self) -> tuple[Run, MetricBlock]:
        self.recorder.create()
        self.save()
        reel = Reel(self.path)
        return reel.run(self.number), reel.history(self.number).steps

    def _left_unsaved(self, error: CannotWrite) -> Run:
        if isinstance(error, FileGone):  # there is no record left to read
            raise error
        self.error = error
        run = Reel(self.path).run(self.number)
        message = f"{error} The run goes on from its snapshot at step {run.outcome.saved_step:,} when resumed."
        return replace(run, outcome=run.outcome.model_copy(update={"stop_reason": "failed", "message": message}))

"""A run in progress: a trainer joined to its file, from the first snapshot to the final scores."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from trainreel.engine.error_log import logged
from trainreel.engine.errors import Cancelled, InputError, explain, is_out_of_memory
from trainreel.engine.experiment.anchor import FileGone
from trainreel.engine.experiment.events import Started
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import Outcome, Run
from trainreel.engine.experiment.recovering import move
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import CannotWrite
from trainreel.engine.runs.building import Builder, BuiltRun
from trainreel.engine.runs.checkpoints import FileCheckpointer
from trainreel.engine.runs.relay import EventRelay, RemoteCommands
from trainreel.engine.runs.stalling import FileWaiter
from trainreel.engine.training.final_scores import FinalScores
from trainreel.engine.training.out_of_memory import batch_size_advice
from trainreel.engine.training.stopping import StopResult
from trainreel.engine.training.torch_state import preserve_rng_and_modes


class LiveRun:
    """Records a trainer as it trains. A `Launcher` makes it. Use it on the training thread, between blocks."""

    def __init__(
        self, built: BuiltRun, builder: Builder, path: Path, lock: ExitStack, *, number: int = 0, name: str = ""
    ) -> None:
        """`lock` holds the file. With no `number`, a run of this `name` is added to it."""
        self.built = built
        self.trainer, self.header = built.trainer, built.header
        self.error: BaseException | None = None
        """What made the run fail."""
        self._commands = builder.commands
        self._lock = lock
        remote = RemoteCommands(self._commands)
        self._viewer = builder.listener
        self._waiter = FileWaiter(self._commands, builder.listener, self.trainer, partial(move, lock))
        self.recorder = Recorder(
            path, self.header, number, name, on_request=remote.obey, when_refused=self._waiter.wait_for_file
        )
        self.relay = EventRelay(self.trainer, self.recorder, remote, builder)
        self.checkpoints = FileCheckpointer(built, self.recorder, self.relay.on_event)

    @property
    def path(self) -> Path:
        return self.recorder.path

    @property
    def number(self) -> int:
        """The run's number in its file. It is 0 until the first snapshot is there."""
        return self.recorder.run

    @property
    def step(self) -> int:
        return self.trainer.step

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
        with ExitStack() as finishing:
            for extension in self.trainer.extensions:
                finishing.callback(extension.finish)
            self._begin()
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

    def _begin(self) -> None:
        """Write the first snapshot. Nothing reaches the file before it, so a stored run can always resume."""
        trainer, relay = self.trainer, self.relay
        if not self.number and self.header.origin is None:
            trainer.validation.run(trainer.moment(relay), relay)
        self.recorder.create()
        self.save()
        trainer.apply_edits(relay)
        reel = Reel(self.path)
        samples_per_epoch = trainer.updater.sampler.usable * self.checkpoints.samples_per_row
        relay.start(Started(reel.run(self.number), reel.history(self.number).steps, samples_per_epoch))

    def _fit(self) -> StopResult:
        try:
            result = self.trainer.fit(self._commands, self.relay, self.checkpoints, self.built.until)
            self.trainer.clock.set_running(False)
            if result.reason != "diverged":
                self.checkpoints.snapshot()
                self.recorder.commit()
        except CannotWrite:
            raise
        except Cancelled:
            return StopResult("stopped", "The run was stopped during a validation, and goes on from its last snapshot.")
        except (Exception, SystemExit) as error:  # a user's code may call sys.exit()
            return self._failed(f"Training failed after step {self.step:,}.", error)
        return result

    def _close(self, result: StopResult) -> Outcome:
        self.trainer.clock.set_running(False)
        checkpoints, final = self.checkpoints, FinalScores()
        is_intact = self.step == checkpoints.outcome.saved_step and result.reason != "failed"
        fallback = None if is_intact else checkpoints.last_sound_state()
        try:
            final.measure(self.trainer, self.relay, fallback)
        except Cancelled:
            pass  # a second stop skips what is left of the scores
        except (Exception, SystemExit) as error:
            result = result if self.error else self._failed("Scoring failed.", error)
        if result.reason in ("stopped", "failed", "diverged"):  # it was not given the time to learn
            final.verdict = ""
        ended = {"stop_reason": result.reason, "message": result.message, **vars(final)}
        selection = checkpoints.selection(checkpoints.outcome.saved_step, self.trainer.best.step)
        return checkpoints.outcome.model_copy(update=ended | selection)

    def _failed(self, what: str, error: BaseException) -> StopResult:
        self.error = error
        more = batch_size_advice(self.trainer.updater, error) if is_out_of_memory(error) else logged(error)
        return StopResult("failed", f"{what} {explain(error)}{more}")

    def _left_unsaved(self, error: CannotWrite) -> Run:
        if isinstance(error, FileGone):  # there is no record left to read
            raise error
        self.error = error
        run = Reel(self.path).run(self.number)
        message = f"{error} The run goes on from its snapshot at step {run.outcome.saved_step:,} when resumed."
        return replace(run, outcome=run.outcome.model_copy(update={"stop_reason": "failed", "message": message}))

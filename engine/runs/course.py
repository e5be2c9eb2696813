"""The course of a run, from its first validation to its final scores, wherever it is recorded."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from trainreel.engine.error_log import logged
from trainreel.engine.errors import Cancelled, explain, is_out_of_memory
from trainreel.engine.experiment.events import Started
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.records import Outcome, Run
from trainreel.engine.experiment.store import CannotWrite
from trainreel.engine.runs.building import Builder, BuiltRun
from trainreel.engine.runs.checkpoints import FileCheckpointer
from trainreel.engine.runs.relay import EventRelay
from trainreel.engine.runs.remote_commands import RemoteCommands
from trainreel.engine.runs.run_recorder import RunRecorder
from trainreel.engine.training.final_scores import FinalScores, warning_on_fixes
from trainreel.engine.training.out_of_memory import batch_size_advice
from trainreel.engine.training.stopping import StopResult


class RunCourse:
    """Takes a trainer to its end, and gives a recorder all that happens. A subclass says how the record begins."""

    def __init__(self, built: BuiltRun, builder: Builder, recorder: RunRecorder, remote: RemoteCommands) -> None:
        self.built = built
        self.trainer, self.header = built.trainer, built.header
        self.error: BaseException | None = None
        """What made the run fail."""
        self.relay = EventRelay(self.trainer, recorder, remote, builder)
        self.checkpoints = FileCheckpointer(built, recorder, self.relay.on_event)
        self._commands = builder.commands
        self._recorder = recorder

    @property
    def step(self) -> int:
        return self.trainer.step

    def _write_first_snapshot(self) -> tuple[Run, MetricBlock]:
        """Record the present state, and return the run as it then stands, with its steps so far."""
        raise NotImplementedError

    @contextmanager
    def _begun(self, *, is_new: bool) -> Iterator[None]:
        """Begin the record. Nothing reaches the file before the first snapshot, so a stored run can always resume."""
        trainer, relay = self.trainer, self.relay
        with ExitStack() as finishing:
            for extension in trainer.extensions:
                finishing.callback(extension.finish)
            if is_new and self.header.origin is None:
                trainer.validation.run(trainer.moment(relay), relay)
            run, earlier = self._write_first_snapshot()
            trainer.apply_edits(relay)
            relay.start(Started(run, earlier, trainer.updater.sampler.usable * self.checkpoints.samples_per_row))
            yield

    def _fit(self) -> StopResult:
        try:
            result = self.trainer.fit(self._commands, self.relay, self.checkpoints, self.built.until)
            self.trainer.clock.set_running(False)
            if result.reason != "diverged":
                self.checkpoints.snapshot()
                self._recorder.commit()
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
        if final.scores and not self.error:
            final.verdict = f"{warning_on_fixes(self.trainer)} {final.verdict}".strip()
        ended = {"stop_reason": result.reason, "message": result.message, **vars(final)}
        selection = checkpoints.selection(checkpoints.outcome.saved_step, self.trainer.best.step)
        return checkpoints.outcome.model_copy(update=ended | selection)

    def _failed(self, what: str, error: BaseException) -> StopResult:
        self.error = error
        more = batch_size_advice(self.trainer.updater, error) if is_out_of_memory(error) else logged(error)
        return StopResult("failed", f"{what} {explain(error)}{more}")

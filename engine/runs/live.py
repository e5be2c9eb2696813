"""A run in progress: a trainer joined to its file, from the first snapshot to the closing scores."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from trainreel.engine.data.description import SPLITS
from trainreel.engine.error_log import logged
from trainreel.engine.errors import Cancelled, explain, is_out_of_memory
from trainreel.engine.experiment.events import PAUSED, Activity, Event, EventListener, Refused, Saved, Stalled, Started
from trainreel.engine.experiment.following import Request
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import Header, Measurement, Note, Outcome, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import CannotWrite
from trainreel.engine.runs.rig import Rig, State
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.training.commands import Change, CommandQueue
from trainreel.engine.training.devices import preserve_rng_and_modes
from trainreel.engine.training.out_of_memory import advice
from trainreel.engine.training.state import pack, unpack, weights_sha256
from trainreel.engine.training.stopping import StopResult
from trainreel.engine.training.trainer import Trainer

_RETRY_SECONDS = 2.0
_NAP_SECONDS = 0.05


class LiveRun:
    """Made by `launch`. All its methods belong to the training thread, between blocks."""

    def __init__(
        self,
        rig: Rig,
        recorder: Recorder,
        commands: CommandQueue,
        report: EventListener,
        lock: ExitStack,
        until: int | None,
    ) -> None:
        self.error: Exception | None = None
        """What made the run fail."""
        self.rig = rig
        self.recorder = recorder
        self._commands = commands
        self._listener = report
        self._lock = lock
        self._until = until
        self._saved = Outcome()
        self._best: tuple[int, bytes] | None = None
        """The state at a best step that is not in the file yet. Early on, most are soon beaten."""
        self.is_stalled = False
        self._asked: set[str] = set()
        """The settings that another process has edited."""
        recorder._on_request = self._obey
        recorder._when_full = self._wait_for_room if commands.attended else None
        rig.report, rig.log, rig.on_progress = self._report, recorder.add, self._on_progress

    @property
    def trainer(self) -> Trainer:
        return self.rig.trainer

    @property
    def path(self) -> Path:
        return self.recorder.path

    @property
    def number(self) -> int:
        return self.recorder.run

    @property
    def step(self) -> int:
        return self.trainer.updater.step

    @property
    def header(self) -> Header:
        return self.rig.header

    def train(self) -> Run:
        """Trains until the run ends, for whatever reason, and leaves the model with the scored weights."""
        with ExitStack() as finishing:
            for extension in self.trainer.extensions:
                finishing.callback(extension.finish)
            self._begin()
            try:
                self.recorder.end(self._closed(self._trained()))
            except CannotWrite as error:
                return self._left_unsaved(error)
        return Reel(self.recorder.path).run(self.recorder.run)

    def snapshot(self) -> None:
        state = self.rig.state()
        if self._best is not None and self._best[0] != self.trainer.updater.step:
            self.recorder.add_snapshot(*self._best)
        self._saved, self._best = self._standing(state), None
        self.recorder.snapshot(self._saved, pack(state))
        self._report(Saved(self._saved.saved_step))

    def note_best(self) -> None:
        self._best = self.trainer.updater.step, pack(self.rig.state())

    def save(self, destination: Path | None = None) -> None:
        """Puts the present state on disk. With a destination, the run then goes on in a copy of its file."""
        if destination is not None:
            with ExitStack() as lock:
                lock.enter_context(holding(destination))
                self.recorder.move_to(destination)
                self._lock.close()
                self._lock.enter_context(lock.pop_all())
        if self.is_stalled:  # it may be closing, when the model no longer has the last weights
            self.recorder.retry()
        else:
            self.snapshot()
            self.recorder.wait()

    def last_saved(self) -> State:
        self.recorder.wait()
        state: State = unpack(Reel(self.recorder.path).snapshot(self.recorder.run, self._saved.saved_step))
        return state

    @contextmanager
    def held(self, *, on_the_clock: bool = False) -> Iterator[None]:
        """For other work between blocks, which takes none of the run's random numbers.

        It counts as a pause, unless it is part of watching the run, whose cost the run's speed should show.
        """
        if not on_the_clock:
            self.trainer.clock.run(False)
        with preserve_rng_and_modes(self.trainer.updater.model, self.rig.device):
            yield

    def _begin(self) -> None:
        """Nothing reaches the file before the first snapshot, so a stored run can always resume."""
        trainer, listener = self.trainer, self._listener
        self._listener = lambda event: listener(event) if isinstance(event, Activity) else held.append(event)
        held: list[Event] = []
        if not self.recorder.run and self.rig.header.origin is None:
            trainer.validation.run(trainer.moment())
        self.recorder.create()
        self.save()
        trainer.apply_edits()
        self._listener = listener
        samples = trainer.updater.order.usable * self.rig.parts.samples_per_row
        reel, number = Reel(self.recorder.path), self.recorder.run
        listener(Started(reel.run(number), reel.history(number).steps, samples))
        for event in held:
            if not isinstance(event, Measurement | Edit):  # those came with the run
                listener(event)

    def _trained(self) -> StopResult:
        try:
            ending = self.trainer.run(self, self._until)
            self.trainer.clock.run(False)
            if ending.reason != "diverged":
                self.snapshot()
        except CannotWrite:
            raise
        except Cancelled:
            return StopResult("stopped", "The run was stopped during a validation, and goes on from its last snapshot.")
        except Exception as error:
            return self._failed(f"Training failed after step {self.trainer.updater.step:,}.", error)
        return ending

    def _closed(self, ending: StopResult) -> Outcome:
        updater, validation, best = self.trainer.updater, self.trainer.validation, self.rig.parts.best
        self.trainer.clock.run(False)
        closing, scores = None, {}
        intact = updater.step == self._saved.saved_step and ending.reason != "failed"
        last = self.rig.state() if intact else self._latest_whole_state()
        try:
            with suppress(Cancelled):
                if not intact:
                    best.restore(last["best"])
                    updater.model.load_state_dict(last["updater"]["weights"])
                elif not (validation.latest and validation.latest.step == updater.step):
                    closing = validation.measure(updater.step, float(updater.epoch))
                    if closing is not None:
                        validation.select(closing)
                if self.rig.header.recipe.stop.restore_best and best.weights is not None:
                    updater.model.load_state_dict(best.weights)
                for split in SPLITS:
                    if self.rig.header.data.rows[split]:
                        scores[split] = self.rig.parts.evaluator.score(split, self._on_progress)
        except Exception as error:
            ending = ending if self.error else self._failed("Scoring failed.", error)
        ended = {"stop_reason": ending.reason, "message": ending.message, "closing": closing, "scores": scores}
        return self._saved.model_copy(update=ended | self._selection(self._saved.saved_step, best.step))

    def _latest_whole_state(self) -> State:
        """For a run that was cut short. If it had a new best since its last snapshot, that becomes the last."""
        if self._best is None:
            return self.last_saved()
        self.recorder.add_snapshot(*self._best)
        state: State = unpack(self._best[1])
        self._saved, self._best = self._standing(state), None
        return state

    def _standing(self, state: State) -> Outcome:
        updater, seconds = self.trainer.updater, self.trainer.clock.training_seconds()
        samples, step = updater.rows_used * self.rig.parts.samples_per_row, state["updater"]["step"]
        return Outcome(
            steps=updater.step,
            epochs=float(updater.epoch),
            saved_step=step,
            weights_sha256=weights_sha256(state["updater"]["weights"]),
            samples_per_second=samples / seconds if samples and seconds else None,
        ).model_copy(update=self._selection(step, state["best"]["step"]))

    def _selection(self, last: int, best: int | None) -> dict[str, int | None]:
        uses_best = self.rig.header.recipe.stop.restore_best and best is not None
        return {"best_step": best, "scored_step": best if uses_best else last}

    def _failed(self, what: str, error: Exception) -> StopResult:
        self.error = error
        more = advice(self.trainer.updater, error) if is_out_of_memory(error) else logged(error)
        return StopResult("failed", f"{what} {explain(error)}{more}")

    def _wait_for_room(self, recorder: Recorder, error: CannotWrite) -> None:
        """Holds the run, with all that is unwritten, until the disk takes it or the user stops."""
        stops, tried_at = self._commands.stops, time.monotonic()
        if self.is_stalled:
            raise error
        self.is_stalled = True
        self.trainer.clock.run(False)
        self._listener(Stalled(str(error)))
        while self.recorder.is_behind:
            if self._commands.stops > stops:
                raise error
            time.sleep(_NAP_SECONDS)
            self._commands.between_blocks()
            if time.monotonic() - tried_at >= _RETRY_SECONDS:
                with suppress(CannotWrite):
                    self.recorder.retry()
                tried_at = time.monotonic()
        self.is_stalled = False
        self._listener(Stalled(None))

    def _left_unsaved(self, error: CannotWrite) -> Run:
        self.error = error
        run = Reel(self.recorder.path).run(self.recorder.run)
        message = f"{error} The run goes on from its snapshot at step {run.outcome.saved_step:,} when resumed."
        return replace(run, outcome=run.outcome.model_copy(update={"stop_reason": "failed", "message": message}))

    def _obey(self, request: Request) -> None:
        """On the writer's thread, so it only queues."""
        if request.command == "stop":
            self._commands.stop()
        elif request.command == "edit":
            self._asked.add(request.setting)
            self._commands.send(Change(request.setting, request.value))
        else:
            self._commands.send(request.command)

    def _report(self, event: Event) -> None:
        if isinstance(event, MetricBlock | Measurement | Note):
            self.recorder.add(event)
        elif isinstance(event, Activity):
            self.recorder.keep_in_touch(paused=event == PAUSED)
        elif isinstance(event, Refused) and event.setting in self._asked:
            self.recorder.add(Note(step=self.trainer.updater.step, text=event.message, refused=event.setting))
        self._listener(event)

    def _on_progress(self, job: str, share: float) -> None:
        """A first stop lets validation and scoring finish, since cutting them short would lose results."""
        if self._commands.stops > (1 if self.recorder.run else 0):
            raise Cancelled
        self._listener(Activity(job, share))

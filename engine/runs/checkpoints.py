"""Writing a live run's snapshots, and where the run stands with each."""

from trainreel.engine.experiment.events import EventListener, Saved
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import Outcome
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.runs.building import BuiltRun
from trainreel.engine.training.serialization import weights_sha256
from trainreel.engine.training.snapshot import Snapshot


class FileCheckpointer:
    """The `Checkpointer` that keeps a trainer's state in its experiment file."""

    def __init__(self, built: BuiltRun, recorder: Recorder, listener: EventListener) -> None:
        self.outcome = Outcome()
        """Where the run stood at its last snapshot."""
        self.samples_per_row = built.trainer.task.batch_shape(built.plan.batch_size)[1]
        self._trainer = built.trainer
        self._restores_best = built.header.recipe.stop.restore_best
        self._recorder = recorder
        self._listener = listener
        self._best: tuple[int, bytes] | None = None
        """The state at a best step that is not in the file yet. Early on, most are soon beaten."""

    def snapshot(self) -> None:
        state = self._trainer.state_dict()
        if self._best is not None and self._best[0] != state.step:
            self._recorder.add_snapshot(*self._best)
        self._stand_at(state)
        self._recorder.snapshot(self.outcome, state.to_bytes())
        self._listener(Saved(state.step))

    def note_best(self) -> None:
        self._best = self._trainer.step, self._trainer.state_dict().to_bytes()

    def last_sound_state(self) -> Snapshot:
        """Return the last snapshot. If there has been a new best since, that is saved, and becomes the last."""
        if self._best is None:
            self._recorder.wait()
            return Snapshot.from_bytes(Reel(self._recorder.path).snapshot(self._recorder.run, self.outcome.saved_step))
        self._recorder.add_snapshot(*self._best)
        state = Snapshot.from_bytes(self._best[1])
        self._stand_at(state)
        return state

    def selection(self, last: int, best: int | None) -> dict[str, int | None]:
        """Return the fields of an outcome that say which step is the best, and which one's weights are scored."""
        return {"best_step": best, "scored_step": best if self._restores_best and best is not None else last}

    def _stand_at(self, state: Snapshot) -> None:
        updater = self._trainer.updater
        samples, seconds = updater.rows_used * self.samples_per_row, self._trainer.clock.training_seconds()
        self._best = None
        self.outcome = Outcome(
            steps=updater.step,
            epochs=float(updater.epoch),
            saved_step=state.step,
            weights_sha256=weights_sha256(state.weights),
            samples_per_second=samples / seconds if samples and seconds else None,
        ).model_copy(update=self.selection(state.step, state.best["step"]))

"""Writing a live run's snapshots, and where the run stands with each."""

from trainreel.engine.experiment.events import EventListener, Saved
from trainreel.engine.experiment.records import Outcome
from trainreel.engine.runs.building import BuiltRun
from trainreel.engine.runs.run_recorder import RunRecorder
from trainreel.engine.training.snapshot import PackedSnapshot, Snapshot


class FileCheckpointer:
    """The `Checkpointer` that keeps a trainer's state in its experiment file. Training waits only for the copy."""

    def __init__(self, built: BuiltRun, recorder: RunRecorder, listener: EventListener) -> None:
        self.outcome = Outcome()
        """Where the run stood at its last snapshot. The recorder adds the hash of the weights."""
        self.samples_per_row = built.trainer.task.batch_shape(built.plan.batch_size)[1]
        self._trainer = built.trainer
        self._restores_best = built.header.recipe.stop.restore_best
        self._recorder = recorder
        self._listener = listener
        self._best: PackedSnapshot | None = None
        """The state at the best step, until the next snapshot writes it. Early in a run, most bests are soon beaten."""

    def snapshot(self) -> None:
        if self._best is not None and self._best.step != self._trainer.step:
            self._recorder.add_snapshot(self._best.step, self._best.content)
        self._best = None
        state = self._trainer.state_dict().packed()
        self._stand_at(state)
        self._recorder.snapshot(self.outcome, state.content, state.weights_sha256)
        self._listener(Saved(state.step))

    def note_best(self) -> None:
        self._best = self._trainer.state_dict().packed()

    def last_sound_state(self) -> Snapshot:
        """Return the last snapshot. If there has been a new best since, that is saved, and becomes the last."""
        best, self._best = self._best, None
        if best is None:
            return Snapshot.from_bytes(self._recorder.read_snapshot(self.outcome.saved_step))
        self._recorder.add_snapshot(best.step, best.content)
        self._stand_at(best)
        self.outcome = self.outcome.model_copy(update={"weights_sha256": best.weights_sha256()})
        return best.unpacked()

    def selection(self, last: int, best: int | None) -> dict[str, int | None]:
        """Return the fields of an outcome that say which step is the best, and which one's weights are scored."""
        return {"best_step": best, "scored_step": best if self._restores_best and best is not None else last}

    def _stand_at(self, state: PackedSnapshot) -> None:
        updater = self._trainer.updater
        samples, seconds = updater.rows_used * self.samples_per_row, self._trainer.clock.training_seconds()
        self.outcome = Outcome(
            steps=updater.step,
            epochs=float(updater.epoch),
            saved_step=state.step,
            samples_per_second=samples / seconds if samples and seconds else None,
        ).model_copy(update=self.selection(state.step, state.best_step))

"""Going back to a step: the nearest earlier snapshot, and then the logged edits, step by step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.events import Event
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import Damaged
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.training.snapshot import Snapshot
from trainreel.engine.training.trainer import Trainer


@dataclass
class Replay:
    """The `TrainerListener` of a replay. It compares each loss with the recorded one, and tells nobody else."""

    recorded: MetricBlock
    progress: Callable[[], None]
    first_difference: int | None = None
    """The first step whose loss was not the recorded one."""
    new_edits: list[Edit] = field(default_factory=list)
    """The edits that extensions made during the replay, and that the log lacks."""

    def on_event(self, event: Event) -> None:
        if isinstance(event, MetricBlock) and self.first_difference is None:
            losses = event.metrics["loss"].values
            expected = self.recorded.between(event.first - 1, event.last).metrics["loss"].values
            differs = (losses != expected) & ~(np.isnan(losses) & np.isnan(expected))
            if differs.any():
                self.first_difference = event.first + int(differs.argmax())

    def on_new_edit(self, edit: Edit) -> None:
        self.new_edits.append(edit)

    def on_progress(self, job: str, share: float) -> None:
        self.progress()


def nearest_snapshot(reel: Reel, run: Run, step: int) -> tuple[Snapshot, list[str]]:
    """Return the latest sound snapshot up to this step, and a note for each damaged one that was passed over."""
    notes: list[str] = []
    for saved, owner in sorted(_snapshots(reel, run), reverse=True):
        if saved <= step:
            try:
                return Snapshot.from_bytes(reel.snapshot(owner, saved)), notes
            except Damaged:
                notes.append(f"The snapshot at step {saved:,} is damaged, so the one before it is used.")
    raise Damaged(reel.path, f"run {run.id} has no sound snapshot up to step {step:,}")


def check_reachable(run: Run, step: int) -> None:
    """Refuse a step that the run has no state at. A diverged run's last step left nothing to go on from."""
    last = run.outcome.steps - 1 if run.outcome.stop_reason == "diverged" else run.outcome.steps
    if not 0 <= step <= last:
        raise InputError(f"Run {run.id} has no state at step {step:,}. Choose a step from 0 to {last:,}.")


def replay(
    trainer: Trainer, recorded: MetricBlock, step: int, on_progress: ProgressCallback, *, give_up: bool = False
) -> Replay:
    """Take a trainer on to `step`, before that step's edits. With `give_up`, stop at the first difference."""
    start = trainer.step
    job = f"Replaying to step {step:,}"
    listener = Replay(recorded, lambda: on_progress(job, (trainer.step - start) / (step - start)))
    while trainer.step < step and not trainer.updater.diverged and not (give_up and listener.first_difference):
        listener.progress()
        trainer.replay_block(step, listener)
    return listener


def _snapshots(reel: Reel, run: Run) -> Iterator[tuple[int, int]]:
    """Yield snapshots as (step, run). A branch also draws on its ancestors', for the steps that they share."""
    yield from ((step, run.id) for step in reel.snapshot_steps(run.id))
    known = reel.run_ids()
    ancestor, shared = run, run.outcome.steps
    while (origin := ancestor.header.origin) and origin.run in known and origin.run < ancestor.id:
        shared, ancestor = min(shared, origin.step), reel.run(origin.run)
        for step in reel.snapshot_steps(ancestor.id):
            # After a kill, the ancestor may have been steered otherwise through the steps that it took again.
            if step < shared and _past(ancestor, step) == _past(run, step):
                yield step, ancestor.id


def _past(run: Run, step: int) -> object:
    return [[item for item in log if item.step < step] for log in (run.edits, run.header.plans)]

"""Going back to a step: the nearest earlier snapshot, and then the logged edits, step by step."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.events import Event
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import Damaged
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.rig import Rig, State
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.training.state import unpack


@dataclass
class Replayed:
    first_difference: int | None = None
    """The first step whose loss was not the recorded one."""
    edits: list[Edit] = field(default_factory=list)
    """Those that extensions made, and the log lacks."""


def nearest_state(reel: Reel, run: Run, step: int) -> tuple[State, list[str]]:
    """The latest sound snapshot up to this step, and a note for each damaged one that was passed over."""
    notes: list[str] = []
    for saved, owner in sorted(_snapshots(reel, run), reverse=True):
        if saved <= step:
            try:
                return unpack(reel.snapshot(owner, saved)), notes
            except Damaged:
                notes.append(f"The snapshot at step {saved:,} is damaged, so the one before it is used.")
    raise Damaged(reel.path, f"run {run.id} has no sound snapshot up to step {step:,}")


def check_reachable(run: Run, step: int) -> None:
    """A diverged run's last step left nothing to go on from."""
    last = run.outcome.steps - (run.outcome.stop_reason == "diverged")
    if not 0 <= step <= last:
        raise InputError(f"Run {run.id} has no state at step {step:,}. Choose a step from 0 to {last:,}.")


def replay(
    rig: Rig, recorded: MetricBlock, step: int, on_progress: ProgressCallback, *, give_up: bool = False
) -> Replayed:
    """Takes a restored rig to `step`, before its edits. With `give_up`, it stops at the first difference."""
    trainer, result = rig.trainer, Replayed()
    start, job = trainer.updater.step, f"Replaying to step {step:,}"

    def progress(*_: object) -> None:
        on_progress(job, (trainer.updater.step - start) / (step - start))

    def compare(event: Event) -> None:
        if isinstance(event, MetricBlock) and result.first_difference is None:
            own, theirs = (one.metrics["loss"].values for one in (event, recorded.between(event.first - 1, event.last)))
            if (differs := (own != theirs) & ~(np.isnan(own) & np.isnan(theirs))).any():
                result.first_difference = event.first + int(differs.argmax())

    listeners = rig.report, rig.log, rig.on_progress
    rig.report, rig.log, rig.on_progress = compare, result.edits.append, progress
    while trainer.updater.step < step and not trainer.updater.diverged and not (give_up and result.first_difference):
        progress()
        trainer.replay_block(step)
    rig.report, rig.log, rig.on_progress = listeners
    return result


def _snapshots(reel: Reel, run: Run) -> Iterator[tuple[int, int]]:
    """As (step, run). A branch also draws on its ancestors', for the steps that it still shares with them."""
    yield from ((step, run.id) for step in reel.snapshot_steps(run.id))
    known, shared, ancestor = reel.run_ids(), run.outcome.steps, run
    while (origin := ancestor.header.origin) and origin.run in known and origin.run < ancestor.id:
        shared, ancestor = min(shared, origin.step), reel.run(origin.run)
        for step in reel.snapshot_steps(ancestor.id):
            # After a kill, the ancestor may have been steered otherwise through the steps that it took again.
            if step < shared and _past(ancestor, step) == _past(run, step):
                yield step, ancestor.id


def _past(run: Run, step: int) -> object:
    return [[item for item in log if item.step < step] for log in (run.edits, run.header.plans)]

"""A branch: a new run that shares its parent's first steps, and holds its own copy of them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from trainreel.engine.errors import CheckFailed
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import Measurement, Note, Origin, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import Damaged
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.branch_request import BranchRequest
from trainreel.engine.runs.building import now
from trainreel.engine.runs.replay import nearest_state, replay
from trainreel.engine.runs.rig import Rig
from trainreel.engine.settings.recipe import Edit

_BLOCK_STEPS = 50_000
_UNREPEATABLE_ENDS = ("stopped", "interrupted", "failed", "max_seconds", None)


def as_branch(parent: Run, request: BranchRequest) -> Run:
    """The branch's header and edits, in a run that is otherwise still its parent."""
    changes = [Edit.read(request.step, key, value, branching=True) for key, value in request.changes.items()]
    changes.sort(key=lambda edit: edit.setting != "optimizer.kind")  # first, since it resets the numbers
    kept = [edit for edit in parent.edits if request.keep_edits or edit.step < request.step]
    recipe = parent.header.recipe
    own = {
        "recipe": recipe.model_copy(update={"edits": tuple(edit for edit in recipe.edits if edit in kept)}),
        "origin": Origin(run=parent.id, step=request.step),
        "until": _last_step(parent, request, changes),
        "started": now(),
        "group": None,
    }
    edits = tuple(sorted([*kept, *changes], key=lambda edit: edit.step))
    return replace(parent, metadata=parent.header.model_copy(update=own), edits=edits)


def rewind(
    rig: Rig,
    reel: Reel,
    parent: Run,
    recorded: MetricBlock,
    edits: Sequence[Edit],
    step: int,
    on_progress: ProgressCallback,
) -> tuple[list[Edit], list[str]]:
    """Takes the rig to the branch's first state. Returns the branch's whole log, and what to tell the user."""
    # A user's extension may have made an edit at this step, and must be there to make it again.
    has_extensions = bool(parent.header.extensions)
    state, notes = nearest_state(reel, parent, max(step - has_extensions, 0))
    rig.restore(state, edits)
    replayed = replay(rig, recorded, step, on_progress)
    trainer = rig.trainer
    if trainer.updater.diverged:
        raise CheckFailed(f"The replay diverged at step {trainer.updater.step:,}. Branch from an earlier step.")
    if replayed.first_difference:
        notes.append(
            f"The replay left its parent's path at step {replayed.first_difference:,}, so the branch begins near "
            "its parent's weights, not at them."
        )
    trainer.clock.set(float(recorded.seconds[step - 1]) if step else 0.0)
    trainer.steering.check_ahead(trainer.progress())
    return sorted([*edits, *replayed.edits], key=lambda edit: edit.step), notes


def copy_past(
    reel: Reel, parent: Run, recorded: MetricBlock, edits: Sequence[Edit], rig: Rig, recorder: Recorder
) -> None:
    """All that the branch needs if its parent is deleted: the curves, and the snapshots that it must keep."""
    step = rig.trainer.updater.step
    for start in range(0, step, _BLOCK_STEPS):
        recorder.add(recorded.between(start, min(start + _BLOCK_STEPS, step)))
        recorder.end_block()
    measurements = [one for one in parent.measurements if one.step <= step and one is not parent.outcome.closing]
    items: list[Edit | Measurement | Note] = [*edits, *measurements, *(one for one in parent.notes if one.step < step)]
    for item in items:
        recorder.add(item)
    for kept in {rig.parts.best.step or 0, *(plan.step for plan in rig.header.plans)} - {step}:
        with suppress(Damaged):  # an earlier best may have been thinned out; the last snapshot has its weights
            recorder.add_snapshot(kept, reel.snapshot(parent.id, kept))


def _last_step(parent: Run, request: BranchRequest, changes: Sequence[Edit]) -> int | None:
    """Where the parent was stopped counts among its later edits, since no limit would end the branch there."""
    if request.steps is not None:
        return request.step + request.steps
    if not request.keep_edits or any(edit.setting.startswith("stop.") for edit in changes):
        return None
    outcome = parent.outcome
    if any(edit.steers for edit in changes) and outcome.stop_reason not in _UNREPEATABLE_ENDS:
        return None
    return max(outcome.steps if outcome.stop_reason == "diverged" else outcome.saved_step, request.step)

"""A branch: a new run that shares its parent's first steps, and holds its own copy of them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from trainreel.engine.errors import CheckFailed
from trainreel.engine.experiment.following import Recorded
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import Origin, Run, now
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import Damaged
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.branch_request import BranchRequest
from trainreel.engine.runs.building import BuiltRun
from trainreel.engine.runs.replay import nearest_snapshot, replay
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.training.trainer import Trainer

_UNREPEATABLE_ENDS = ("stopped", "interrupted", "failed", "max_seconds", None)


def as_branch(parent: Run, request: BranchRequest) -> Run:
    """Return the parent with the branch's header and edits."""
    changes = [Edit.read(request.step, key, value, branching=True) for key, value in request.changes.items()]
    changes.sort(key=lambda edit: edit.setting != "optimizer.kind")  # first, since it resets the numbers
    kept = [edit for edit in parent.edits if request.keep_edits or edit.step < request.step]
    recipe = parent.header.recipe
    changed: dict[str, object] = {
        "recipe": recipe.model_copy(update={"edits": tuple(edit for edit in recipe.edits if edit in kept)}),
        "origin": Origin(run=parent.id, step=request.step),
        "until": _last_step(parent, request, changes),
        "started": now(),
        "group": None,
        "place": {},
    }
    edits = tuple(sorted([*kept, *changes], key=lambda edit: edit.step))
    return replace(parent, metadata=parent.header.model_copy(update=changed), edits=edits)


@dataclass(frozen=True)
class ParentRun:
    """The stored run that a branch leaves, with its recorded steps."""

    reel: Reel
    run: Run
    recorded: MetricBlock

    def rewind(
        self, trainer: Trainer, edits: Sequence[Edit], step: int, on_progress: ProgressCallback
    ) -> tuple[list[Edit], list[str]]:
        """Take a trainer to the branch's first state. Return the branch's whole log, and what to tell the user."""
        # A user's extension may have made an edit at this step, and must be there to make it again.
        latest = max(step - 1, 0) if self.run.header.extensions else step
        state, notes = nearest_snapshot(self.reel, self.run, latest)
        edits = [trainer.updater.checked(edit) if edit.step >= step else edit for edit in edits]
        trainer.load_state_dict(state, edits)
        replayed = replay(trainer, self.recorded, step, on_progress)
        if trainer.updater.diverged:
            raise CheckFailed(f"The replay diverged at step {trainer.step:,}. Branch from an earlier step.")
        if replayed.first_difference:
            notes.append(
                f"The replay left its parent's path at step {replayed.first_difference:,}, so the branch begins near "
                "its parent's weights, not at them."
            )
        trainer.clock.set(float(self.recorded.seconds[step - 1]) if step else 0.0)
        trainer.settings.check_ahead(trainer.progress())
        return sorted([*edits, *replayed.new_edits], key=lambda edit: edit.step), notes

    def copy_past(self, branch: BuiltRun, edits: Sequence[Edit], recorder: Recorder) -> None:
        """Record all that the branch needs if its parent is deleted: the curves, and the snapshots to keep."""
        step, parent = branch.trainer.step, self.run
        recorder.add_past(self.recorded, step)
        measured = [m for m in parent.measurements if m.step <= step and m is not parent.outcome.closing]
        items: list[Recorded] = [*edits, *measured, *(note for note in parent.notes if note.step < step)]
        for item in items:
            recorder.add(item)
        for kept in {branch.trainer.best.step or 0, *(plan.step for plan in branch.header.plans)} - {step}:
            with suppress(Damaged):  # an earlier best may have been thinned out; the last snapshot has its weights
                recorder.add_snapshot(kept, self.reel.snapshot(parent.id, kept))


def _last_step(parent: Run, request: BranchRequest, changes: Sequence[Edit]) -> int | None:
    """Return the step at which the branch must end, if any. Where the parent was stopped counts as a kept edit."""
    if request.steps is not None:
        return request.step + request.steps
    if not request.keep_edits or any(edit.setting.startswith("stop.") for edit in changes):
        return None
    outcome = parent.outcome
    if any(edit.steers for edit in changes) and outcome.stop_reason not in _UNREPEATABLE_ENDS:
        return None
    return max(outcome.steps if outcome.stop_reason == "diverged" else outcome.saved_step, request.step)

"""Starting a run: a new one, a stored one, or a branch of one. Bad input is refused before the file is touched."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import Header, Note, Run
from trainreel.engine.experiment.reel import Reel, is_experiment
from trainreel.engine.experiment.store import SUFFIX
from trainreel.engine.models.code import has_changed
from trainreel.engine.runs.branch_request import BranchRequest
from trainreel.engine.runs.branching import as_branch, copy_past, rewind
from trainreel.engine.runs.building import Builder, relocated
from trainreel.engine.runs.live import LiveRun
from trainreel.engine.runs.planning import inexact, plan_here
from trainreel.engine.runs.replay import check_reachable, nearest_state
from trainreel.engine.runs.rig import Rig
from trainreel.engine.settings.recipe import Edit, Recipe
from trainreel.engine.settings.scheduling import steps_left
from trainreel.engine.settings.triggers import Progress


@dataclass(frozen=True)
class Launcher:
    """Gives runs as context managers, which hold the file's lock and this thread's torch state."""

    builder: Builder

    @contextmanager
    def start(self, recipe: Recipe, path: Path, repeat: str | None = None) -> Iterator[LiveRun]:
        if not is_experiment(path):
            raise InputError(f"An experiment's name ends in {SUFFIX}, which {path.name} does not. Change it.")
        with ExitStack() as cleanup:
            lock = _hold(path, cleanup)
            if path.exists():
                for number in Reel(path).run_ids():
                    Reel(path).run(number)
            rig = self.builder.new_rig(recipe, repeat, cleanup)
            rig.trainer.steering.check_ahead(rig.trainer.progress())
            recorder = Recorder(path, rig.header, name=f"seed {recipe.training.seed}" if repeat else "")
            for edit in rig.header.recipe.edits:
                recorder.add(edit)
            unlike = inexact(recipe.plan, rig.header.plans[0], "the recipe's own run") if recipe.plan else ""
            yield self._live(rig, recorder, [_late_edits(rig), unlike], None, lock, cleanup)

    @contextmanager
    def resume(self, path: Path, number: int | None, changes: Mapping[str, Any]) -> Iterator[LiveRun]:
        """`changes` are live settings, or the new place of data that has moved."""
        reel = Reel(path)
        reel.run_ids()
        with ExitStack() as cleanup:
            lock = _hold(path, cleanup)
            run, changes = relocated(reel.run(number), changes)
            if run.outcome.stop_reason == "diverged":
                raise InputError(f"Run {run.id} cannot go on. {run.outcome.message}")
            edits = [Edit.read(0, key, value) for key, value in changes.items()]
            reel.history(run.id)
            state, notes = nearest_state(reel, run, run.outcome.saved_step)
            step = state["updater"]["step"]
            rig, unlike = self._replanned_rig(run, step, "an unbroken run", cleanup)
            rig.restore(state, run.edits)
            recorder = Recorder(path, rig.header, run.id)
            recorder.rewind(step)
            until = run.header.until if step < (run.header.until or 0) and not run.outcome.scores else None
            _edit_and_check_limits(rig, recorder, run, edits)
            yield self._live(rig, recorder, [*notes, unlike, _code_change(run.header)], until, lock, cleanup)

    @contextmanager
    def branch(self, path: Path, number: int | None, request: BranchRequest) -> Iterator[LiveRun]:
        reel = Reel(path)
        reel.run_ids()
        with ExitStack() as cleanup:
            lock = _hold(path, cleanup)
            parent, changes = relocated(reel.run(number), request.changes)
            check_reachable(parent, request.step)
            run = as_branch(parent, replace(request, changes=changes))
            rig, unlike = self._replanned_rig(run, request.step, "its parent", cleanup)
            if unlike:
                self.builder.report(Note(step=request.step, text=unlike))
            recorder = Recorder(path, rig.header, name=request.name)
            recorded = reel.history(parent.id).steps
            edits, notes = rewind(rig, reel, parent, recorded, run.edits, request.step, self.builder.on_progress)
            copy_past(reel, parent, recorded, edits, rig, recorder)
            yield self._live(rig, recorder, [unlike, *notes, _code_change(run.header)], run.header.until, lock, cleanup)

    def _replanned_rig(self, run: Run, step: int, other: str, cleanup: ExitStack) -> tuple[Rig, str]:
        """To go on from this step on this machine, with a note if the weights may then differ from `other`'s."""
        plans = tuple(plan for plan in run.header.plans if plan.step <= step)
        rig = self.builder.stored_rig(run, plan_here(plans[-1]), cleanup)
        note = inexact(plans[-1], plan := rig.parts.plan, other)
        if plan != plans[-1]:
            plans = (*(old for old in plans if old.step < step), plan.model_copy(update={"step": step}))
        rig.header = run.header.model_copy(update={"plans": plans})
        return rig, note

    def _live(
        self,
        rig: Rig,
        recorder: Recorder,
        notes: Iterable[str],
        until: int | None,
        lock: ExitStack,
        cleanup: ExitStack,
    ) -> LiveRun:
        cleanup.callback(recorder.close)
        for text in filter(None, [*rig.parts.notes, *notes]):
            recorder.add(Note(step=rig.trainer.updater.step, text=text))
        return LiveRun(rig, recorder, self.builder.commands, self.builder.report, lock, until)


def _hold(path: Path, cleanup: ExitStack) -> ExitStack:
    lock = cleanup.enter_context(ExitStack())
    lock.enter_context(holding(path))
    return lock


def _late_edits(rig: Rig) -> str:
    recipe = rig.header.recipe
    end = steps_left(recipe, Progress(), rig.trainer.updater.order.epochs_per_step)
    late = [edit for edit in recipe.edits if edit.step > end]
    if not late or recipe.stages()[1:] or any(edit.setting.startswith("stop.") for edit in recipe.edits):
        return ""
    return f"The run ends at step {end:,}, so the edit at step {late[0].step:,} applies only if it is resumed."


def _code_change(header: Header) -> str:
    if header.code is None or not has_changed(header.code, str(header.recipe.model.source)):
        return ""
    return "The model's code on disk has changed. This run goes on with its stored source; a new run uses the file."


def _edit_and_check_limits(rig: Rig, recorder: Recorder, run: Run, edits: list[Edit]) -> None:
    trainer = rig.trainer
    steering, progress = trainer.steering, trainer.progress()
    trainer.apply_edits()
    # Limits go first, so that a schedule is checked against the run's new end.
    for edit in sorted(edits, key=lambda edit: not edit.setting.startswith("stop.")):
        if steering.now.value(edit.setting) != edit.value:
            recorder.add(steering.request(edit.setting, edit.value, progress))
            trainer.apply_edits()
    # A run that was killed while it closed has only its scores left to do.
    if run.outcome.scores and progress.step == run.outcome.saved_step and (ending := trainer.limit_met()):
        raise InputError(f"{ending.message} {ending.way_on}")

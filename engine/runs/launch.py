"""Starting a run: a new one, a stored one, or a branch of one. Bad input is refused before the file is touched."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.abilities import Ability
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.records import Header, Note, Run, check_run_name
from trainreel.engine.experiment.reel import Reel, check_experiment_name
from trainreel.engine.models.code import has_changed
from trainreel.engine.monitoring.earlier_search import warning_for_run
from trainreel.engine.runs.branch_request import BranchRequest
from trainreel.engine.runs.branching import ParentRun, as_branch
from trainreel.engine.runs.building import Builder, BuiltRun, relocated
from trainreel.engine.runs.live import LiveRun
from trainreel.engine.runs.planning import inexact, plan_here
from trainreel.engine.runs.replay import check_reachable, nearest_snapshot
from trainreel.engine.runs.taken_over import warning_on_taken_over
from trainreel.engine.settings.recipe import Edit, Recipe
from trainreel.engine.settings.scheduling import steps_left
from trainreel.engine.settings.triggers import RunProgress
from trainreel.engine.training.fix_notes import opening_note
from trainreel.engine.training.snapshot import Snapshot


@dataclass(frozen=True)
class Launcher:
    """Gives live runs as context managers, which hold the file's lock and this thread's torch state."""

    builder: Builder

    @contextmanager
    def start(self, recipe: Recipe, path: Path, *, name: str = "", fixes_from: Path | None = None) -> Iterator[LiveRun]:
        """Start a new run. `fixes_from` is the file that its fixes were read from, if they were."""
        check_experiment_name(path)
        check_run_name(name)
        with ExitStack() as cleanup:
            lock = _hold(path, cleanup)
            after_search = ""
            if path.exists() and Reel(path).run_ids():
                Reel(path).run()  # so that a damaged file is refused before training
                after_search = warning_for_run(recipe, Reel(path))
            built = self.builder.build_new(recipe, cleanup)
            sources = [source for source in (fixes_from, path) if source and source.exists()]
            of_other_data = next(filter(None, (warning_on_taken_over(built, source) for source in sources)), "")
            built = replace(built, warnings=[*built.warnings, after_search, of_other_data])
            opening = opening_of_new(built, recipe)
            live = LiveRun(built, self.builder, path, lock, name=name)
            cleanup.callback(live.recorder.close)
            for item in opening:
                live.recorder.add(item)
            yield live

    @contextmanager
    def resume(self, path: Path, number: int | None, changes: Mapping[str, Any]) -> Iterator[LiveRun]:
        """Go on with a stored run. `changes` are live settings, or the new place of data that has moved."""
        reel = Reel(path)
        _run_that_can(reel, number, "resume")  # so that a missing file or a live watched run is not blamed on the lock
        with ExitStack() as cleanup:
            lock = _hold(path, cleanup)
            run, changes = relocated(_run_that_can(reel, number, "resume"), changes)
            edits = [Edit.read(0, key, value) for key, value in changes.items()]
            reel.history(run.id)  # so that damaged curves are refused before training
            state, notes = nearest_snapshot(reel, run, run.outcome.saved_step)
            built, caution = self.restored(run, state, cleanup)
            live = LiveRun(built, self.builder, path, lock, number=run.id)
            cleanup.callback(live.recorder.close)
            live.recorder.rewind(state.step)
            live.relay.noted_before = [note for note in run.notes if note.fixed and note.step >= state.step]
            _edit_and_check_limits(live, run, edits)
            _add_notes(live, [*notes, caution, _code_change(run.header)])
            yield live

    @contextmanager
    def branch(self, path: Path, number: int | None, request: BranchRequest) -> Iterator[LiveRun]:
        """Start a new run from a stored run's state at some step."""
        reel = Reel(path)
        check_run_name(request.name)
        _run_that_can(reel, number, "branch")
        with ExitStack() as cleanup:
            lock = _hold(path, cleanup)
            stored, changes = relocated(_run_that_can(reel, number, "branch"), request.changes)
            check_reachable(stored, request.step)
            run = as_branch(stored, replace(request, changes=changes))
            built, caution = self._build_from(run, request.step, "its parent", cleanup)
            if caution:
                self.builder.listener(Note(step=request.step, text=caution))
            parent = ParentRun(reel, stored, reel.history(stored.id).steps)
            edits, notes = parent.rewind(built.trainer, run.edits, request.step, self.builder.on_progress)
            live = LiveRun(replace(built, until=run.header.until), self.builder, path, lock, name=request.name)
            cleanup.callback(live.recorder.close)
            parent.copy_past(built, edits, live.recorder)
            _add_notes(live, [caution, *notes, _code_change(run.header)])
            yield live

    def restored(self, run: Run, state: Snapshot, cleanup: ExitStack) -> tuple[BuiltRun, str]:
        """Build a stored run as it stood at a snapshot, with a caution if it may not go on exactly as it would have."""
        built, caution = self._build_from(run, state.step, "an unbroken run", cleanup)
        built.trainer.load_state_dict(state, run.edits)
        if state.step < (run.header.until or 0) and not run.outcome.scores:
            built = replace(built, until=run.header.until)
        return built, caution

    def _build_from(self, run: Run, step: int, other: str, cleanup: ExitStack) -> tuple[BuiltRun, str]:
        """Build a run to go on from this step here, with a caution if its weights may then differ from `other`'s."""
        plans = tuple(plan for plan in run.header.plans if plan.step <= step)
        other_code = self.builder.user.code_change(run)
        built = replace(self.builder.build_stored(run, plan_here(plans[-1]), cleanup), warnings=[other_code])
        caution = inexact(plans[-1], built.plan, other)
        if built.plan != plans[-1]:
            plans = (*(old for old in plans if old.step < step), built.plan.model_copy(update={"step": step}))
        return replace(built, header=run.header.model_copy(update={"plans": plans})), caution


Launch = Callable[[Launcher], AbstractContextManager[LiveRun]]
"""A function that starts a run by calling one of a launcher's methods."""


def _run_that_can(reel: Reel, number: int | None, ability: Ability) -> Run:
    run = reel.run(number)
    run.require(ability)
    return run


def _hold(path: Path, cleanup: ExitStack) -> ExitStack:
    """Lock the file, in a stack of its own, so that Save as can swap the lock."""
    lock = cleanup.enter_context(ExitStack())
    lock.enter_context(holding(path))
    return lock


def opening_of_new(built: BuiltRun, recipe: Recipe) -> list[Edit | Note]:
    """Return the edits and notes that a new run's record begins with, or refuse its schedules."""
    built.trainer.settings.check_ahead(built.trainer.progress())
    caution = inexact(recipe.plan, built.header.plans[0], "the recipe's own run") if recipe.plan else ""
    notes = [*opening_notes(built, [_late_edits(built), caution]), *filter(None, [opening_note(built.data)])]
    return [*built.header.recipe.edits, *notes]


def opening_notes(built: BuiltRun, more: Iterable[str]) -> list[Note]:
    """Return the notes on how a run was built, with the texts in `more` added."""
    step = built.trainer.step
    notes = [Note(step=step, text=text) for text in filter(None, [*built.notes, *more])]
    return notes + [Note(step=step, text=text, is_warning=True) for text in filter(None, built.warnings)]


def _add_notes(live: LiveRun, more: Iterable[str]) -> None:
    for note in opening_notes(live.built, more):
        live.recorder.add(note)


def _late_edits(built: BuiltRun) -> str:
    recipe = built.header.recipe
    end = steps_left(recipe, RunProgress(), built.trainer.updater.sampler.epochs_per_step)
    late = [edit for edit in recipe.edits if edit.step > end]
    end_may_move = len(recipe.variants()) > 1 or any(edit.setting.startswith("stop.") for edit in recipe.edits)
    if not late or end_may_move:
        return ""
    return f"The run ends at step {end:,}, so the edit at step {late[0].step:,} applies only if it is resumed."


def _code_change(header: Header) -> str:
    if header.code is None or not has_changed(header.code, str(header.recipe.model.source)):
        return ""
    return "The model's code on disk has changed. This run goes on with its stored source; a new run uses the file."


def _edit_and_check_limits(live: LiveRun, run: Run, edits: list[Edit]) -> None:
    """Apply a resume's edits, and refuse a run that would still be at its limit."""
    trainer = live.trainer
    trainer.apply_edits(live.relay)
    # Limits go first, so that a schedule is checked against the run's new end.
    for edit in sorted(map(trainer.updater.checked, edits), key=lambda edit: not edit.setting.startswith("stop.")):
        if trainer.settings.now.value(edit.setting) != edit.value:
            live.recorder.add(trainer.settings.request(edit.setting, edit.value, trainer.progress()))
            trainer.apply_edits(live.relay)
    # A run that was killed or failed while it closed has only its scores left to do.
    is_scored = bool(run.outcome.scores) and run.outcome.stop_reason != "failed"
    if is_scored and trainer.step == run.outcome.saved_step and (limit := trainer.limit_met()):
        raise InputError(f"{limit.message} {limit.how_to_go_on}")

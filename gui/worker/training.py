"""Jobs that train or replay a run, or begin a sweep."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any

from trainreel.engine.experiment.records import Run
from trainreel.engine.runs.branch_request import BranchRequest
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Recipe
from trainreel.gui.worker.files import new_unsaved_path
from trainreel.gui.worker.job import Ended, JobContext
from trainreel.gui.worker.sweeping import BackgroundSweep

if TYPE_CHECKING:
    from trainreel.engine.runs.launch import Launcher
    from trainreel.engine.runs.live import LiveRun
    from trainreel.engine.runs.trials import Trial
    from trainreel.engine.runs.verifying import Verdict


def start(recipe: Recipe, title: str, context: JobContext) -> Run:
    """Train a new run. An experiment with no file yet gets an unsaved one, named after `title`."""
    file = context.job.file
    file.path = file.path or new_unsaved_path(title)
    return _launch_and_train(context, _launcher(context).start(recipe, context.path))


def begin_sweep(sweep: BackgroundSweep, title: str, context: JobContext) -> None:
    """Set a sweep going on its own thread. An experiment with no file yet gets an unsaved one, named after `title`."""
    file = context.job.file
    file.refuse_if_remote()
    file.path = file.path or new_unsaved_path(title)
    if loss := file.loss():
        raise loss
    file.sweep = sweep
    sweep.begin(file)


def resume(changes: Mapping[str, Any], context: JobContext) -> Run:
    return _launch_and_train(context, _launcher(context).resume(context.path, context.job.run, changes))


def branch(request: BranchRequest, context: JobContext) -> Run:
    return _launch_and_train(context, _launcher(context).branch(context.path, context.job.run, request))


def try_edit(changes: Mapping[str, Any], steps: int, context: JobContext) -> "Trial":
    """Train a changed branch and its control, from the run's last saved step."""
    launcher = _launcher(context)
    from trainreel.engine.runs import trials

    request = BranchRequest(context.saved_reel().run(context.job.run).outcome.saved_step, changes, steps=steps)
    return trials.try_edit(launcher, context.path, context.job.run, request, partial(_train, context))


def verify(context: JobContext) -> "Verdict":
    builder = context.builder()
    from trainreel.engine.runs import verifying

    return verifying.verify(builder, context.path, context.job.run, {})


def why_inexact(plans: Sequence[Plan], context: JobContext) -> str:
    """Return why a replay on this machine may not be exact, or nothing if it will be."""
    from trainreel.engine.runs.planning import inexact, plan_here

    return next(filter(None, (inexact(plan, plan_here(plan), "this run") for plan in reversed(plans))), "")


def _launcher(context: JobContext) -> "Launcher":
    builder = context.builder()
    from trainreel.engine.runs.launch import Launcher

    return Launcher(builder)


def _launch_and_train(context: JobContext, launching: AbstractContextManager["LiveRun"]) -> Run:
    with launching as live:
        return _train(context, live)


def _train(context: JobContext, live: "LiveRun") -> Run:
    file = context.job.file
    if loss := file.loss():  # building the run may have taken minutes
        raise loss
    file.live = live
    try:
        run = live.train()
    finally:
        file.live = None
        file.anchor = live.recorder.file.anchor or file.anchor
        context.events.flush()
    context.events.add(Ended(run))
    return run

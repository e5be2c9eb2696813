"""Jobs that train, replay or follow a run."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any

from trainreel.engine.errors import Cancelled
from trainreel.engine.experiment.events import PAUSED, TRAINING, NewBest, Refused, Saved, Started
from trainreel.engine.experiment.following import Follower, Request
from trainreel.engine.experiment.records import Header, Note, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.runs.branch_request import BranchRequest
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.training.commands import Change, CommandQueue
from trainreel.gui.worker.files import new_unsaved_path
from trainreel.gui.worker.job import Ended, JobContext

if TYPE_CHECKING:
    from trainreel.engine.runs.launch import Launcher
    from trainreel.engine.runs.live import LiveRun
    from trainreel.engine.runs.trials import Trial
    from trainreel.engine.runs.verifying import Verdict

_POLL_SECONDS = 0.15


def start(recipe: Recipe, group: str | None, title: str, context: JobContext) -> Run:
    """Train a new run. An experiment with no file yet gets an unsaved one, named after `title`."""
    file = context.job.file
    file.path = file.path or new_unsaved_path(title)
    return _launch_and_train(context, _launcher(context).start(recipe, context.path, group))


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


def follow(commands: CommandQueue, context: JobContext) -> Run:
    """Pass the run's events on, and `commands` back, until it ends. Cancelling the job leaves it training."""
    reel, events = Reel(context.path), context.events
    follower = Follower(reel, context.job.run)
    best_step = follower.outcome.best_step
    stops_sent = 0
    header = follower.run.metadata
    events.add(Started(follower.run, follower.earlier, header.data.rows["train"] if isinstance(header, Header) else 0))
    while True:
        is_training = follower.is_training  # asked first, so that its last news is not missed
        for item in follower.news():
            events.add(Refused(item.refused, item.text) if isinstance(item, Note) and item.refused else item)
        outcome = follower.outcome
        if outcome.best_step is not None and outcome.best_step != best_step:
            best_step = outcome.best_step
            events.add(NewBest(best_step, header.recipe.stop.monitor, math.nan))
        events.add(Saved(outcome.saved_step))
        events.add(PAUSED if outcome.paused else TRAINING)
        if not is_training:
            run = reel.run(context.job.run)
            events.add(Ended(run))
            return run
        context.job.commands.between_blocks()
        for command in commands.received(_POLL_SECONDS):
            if isinstance(command, Change):
                follower.send(Request(command="edit", setting=command.setting, value=command.value))
            elif command in ("pause", "proceed", "step"):
                follower.send(Request(command=command))
        while stops_sent < commands.stops:
            follower.send(Request(command="stop"))
            stops_sent += 1
        if context.job.is_cancelled:
            raise Cancelled

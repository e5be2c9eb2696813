"""The job that follows a run which another process trains. It sends the same events as a trainer would."""

import math

from trainreel.engine.errors import Cancelled
from trainreel.engine.experiment.events import PAUSED, TRAINING, NewBest, Refused, Saved, Started
from trainreel.engine.experiment.following import Follower, Request
from trainreel.engine.experiment.records import Note, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.training.commands import Change, CommandQueue
from trainreel.gui.worker.events import Ended
from trainreel.gui.worker.job import JobContext

_POLL_SECONDS = 0.15


def follow(commands: CommandQueue, context: JobContext) -> Run:
    """Pass the run's events on, and `commands` back, until it ends. Cancelling the job leaves it training."""
    reel, events = Reel(context.path), context.events
    follower = Follower(reel, context.job.run)
    best_step = follower.outcome.best_step
    stops_sent = 0
    events.add(Started(follower.run, follower.earlier, follower.run.header.data.rows["train"]))
    while True:
        is_training = follower.is_training  # asked first, so that its last news is not missed
        for item in follower.news():
            events.add(Refused(item.refused, item.text) if isinstance(item, Note) and item.refused else item)
        outcome = follower.outcome
        if outcome.best_step is not None and outcome.best_step != best_step:
            best_step = outcome.best_step
            events.add(NewBest(best_step, follower.run.header.recipe.stop.monitor, math.nan))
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

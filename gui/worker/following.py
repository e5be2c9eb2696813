"""Following a run that another process trains. On the engine thread, it stands in for a trainer."""

import math
from pathlib import Path

from trainreel.engine.experiment.events import PAUSED, TRAINING, NewBest, Refused, Saved, Started
from trainreel.engine.experiment.following import Follower, Request
from trainreel.engine.experiment.records import Note, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.training.commands import Change, CommandQueue
from trainreel.gui.worker.thread import EngineThread

_POLL_SECONDS = 0.15


def follow(engine: EngineThread, path: Path, number: int, controls: CommandQueue) -> Run | None:
    """Until the run ends, or until the controls let go of it, which leaves it training."""
    follower, stops = Follower(Reel(path), number), 0
    best = follower.outcome.best_step
    engine.report(Started(follower.run, follower.earlier, follower.run.header.data.rows["train"]))
    while True:
        is_training = follower.is_training
        for item in follower.news():
            engine.report(Refused(item.refused, item.text) if isinstance(item, Note) and item.refused else item)
        outcome = follower.outcome
        if outcome.best_step not in (None, best):
            engine.report(NewBest(best := outcome.best_step or 0, follower.run.header.recipe.stop.monitor, math.nan))
        engine.report(Saved(outcome.saved_step))
        engine.report(PAUSED if outcome.paused else TRAINING)
        if not is_training:
            return engine.finish(Reel(path).run(number))
        controls.between_blocks()
        for command in controls.received(_POLL_SECONDS):
            if isinstance(command, Change):
                follower.send(Request(command="edit", setting=command.setting, value=command.value))
            elif command == "let go":
                return engine.finish(None)
            elif command != "wake":
                follower.send(Request(command=command))
        for _ in range(stops, stops := controls.stops):
            follower.send(Request(command="stop"))

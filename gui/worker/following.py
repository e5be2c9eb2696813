"""Jobs about runs that another process writes: following one, and looking for others."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from trainreel.engine.errors import Cancelled, InputError
from trainreel.engine.experiment.anchor import Anchor
from trainreel.engine.experiment.events import PAUSED, TRAINING, NewBest, Refused, Saved, Started
from trainreel.engine.experiment.following import Cursor, Follower, Request
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.records import Header, Note, Run
from trainreel.engine.experiment.reel import Reel, read_outcome
from trainreel.engine.training.commands import Change, Command, CommandQueue
from trainreel.gui.worker.job import Ended, JobContext
from trainreel.gui.worker.sweeping import StoredSweeps, stored_sweeps

_POLL_SECONDS = 0.15


@dataclass(frozen=True)
class Seen:
    """How much of a run the window has."""

    cursor: Cursor
    is_training: bool


@dataclass(frozen=True)
class RunNews:
    """A run as it stands now, with the steps that the window lacks. If those begin at step 1, they replace its own."""

    run: Run
    steps: MetricBlock


@dataclass(frozen=True)
class FileNews:
    """The runs that have changed since the window last looked, and the file's sweeps."""

    runs: list[RunNews]
    sweeps: StoredSweeps


@dataclass(frozen=True)
class Followed:
    """A followed run at its end, and another that was training by then, such as the branch of a roll back."""

    run: Run
    successor: RunNews | None


def follow(commands: CommandQueue, seen: Seen, context: JobContext) -> Followed:
    """Pass the run's events on, and `commands` back, until it ends. Cancelling the job leaves it training."""
    reel, events = Reel(context.path), context.events
    follower = Follower(reel, context.job.run, seen.cursor)
    header, best_step = follower.run.metadata, follower.outcome.best_step
    stops_sent = 0
    events.add(Started(follower.run, follower.earlier, header.data.rows["train"] if isinstance(header, Header) else 0))
    while True:
        is_training = follower.is_training  # asked first, so that its last news is not missed
        for item in follower.news():
            events.add(Refused(item.refused, item.text) if isinstance(item, Note) and item.refused else item)
        outcome = follower.outcome
        # The viewer's `Timeline` works out a trained run's best step, and a log's, sooner than the file says it.
        if header.kind == "watched" and outcome.best_step is not None and outcome.best_step != best_step:
            best_step = outcome.best_step
            events.add(NewBest(best_step, header.recipe.stop.monitor, math.nan))
        events.add(Saved(outcome.saved_step))
        events.add(PAUSED if outcome.paused else TRAINING)
        if not is_training:
            run = reel.run(context.job.run)
            successor = None if run.metadata.group else reel.training()  # the other runs of a sweep are its equals
            events.add(Ended(run))
            return Followed(run, None if successor is None else _news_of(reel, successor, None))
        context.job.commands.between_blocks()
        requests = [request for command in commands.received(_POLL_SECONDS) for request in _requests(command)]
        stops = commands.stops
        for request in requests + [Request(command="stop")] * (stops - stops_sent):
            try:
                follower.send(request)
            except InputError as error:  # a run that cannot be steered can still be followed
                events.add(Refused(request.setting or request.command, str(error)))
        stops_sent = stops
        if context.job.is_cancelled:
            raise Cancelled


def send(request: Request, seen: Seen, context: JobContext) -> None:
    """Leave a request for the job's run, unless that has ended."""
    follower = Follower(Reel(context.path), context.job.run, seen.cursor)
    if not follower.is_training:
        raise InputError(f"Nothing was done, since run {follower.run.id} has ended.")
    follower.send(request)


def stop_sweep(context: JobContext) -> None:
    """Ask each live run to stop. Any that takes this stops the whole of another process's sweep."""
    reel = Reel(context.path)
    for number in reel.live_runs():
        with suppress(InputError):  # it has been deleted since
            Follower(reel, number).send(Request(command="stop"))


def snapshot_steps(context: JobContext) -> list[int]:
    return Reel(context.path).snapshot_steps(context.job.run)


def look_around(seen: Mapping[int, Seen], followed: int | None, context: JobContext) -> FileNews:
    """Return the runs, other than the followed one, that have begun, grown or ended since they were `seen`."""
    file, reel = context.job.file, Reel(context.path)
    if file.sweep is not None and file.anchor is None:  # the sweep has made the file
        file.anchor = Anchor(reel.path)
    # First, so that a finished sweep never seems to lack runs.
    sweeps = stored_sweeps(reel, file.running_sweep, is_mirror=file.remote is not None)
    numbers, training = reel.run_ids(), reel.live_runs()
    with reel.reading() as transaction:
        outcomes = {number: read_outcome(transaction, number) for number in numbers if number != followed}
    runs = [
        _news_of(reel, number, seen.get(number))
        for number, outcome in outcomes.items()
        if seen.get(number) != Seen(Cursor(resumes=outcome.resumes, step=outcome.steps), number in training)
    ]
    return FileNews(runs, sweeps)


def _news_of(reel: Reel, number: int, seen: Seen | None) -> RunNews:
    follower = Follower(reel, number, seen.cursor if seen else None)
    return RunNews(follower.run, follower.earlier)


def _requests(command: Command) -> Iterator[Request]:
    """Yield the request that carries a command to another process, if it needs one."""
    if isinstance(command, Change):
        yield Request(command="edit", setting=command.setting, value=command.value)
    elif command in ("pause", "proceed", "step"):
        yield Request(command=command)

"""A run inside a user's program: their objects go in, and a summary or an error comes out."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NoReturn

from trainreel.engine.data.description import SPLITS
from trainreel.engine.errors import Cancelled, escaped
from trainreel.engine.experiment.events import EpochEnd, Event, Moved, NewBest
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.records import Note, Run
from trainreel.engine.runs.building import Builder
from trainreel.engine.runs.launch import Launcher
from trainreel.engine.runs.live import LiveRun
from trainreel.engine.runs.signals import Stopper
from trainreel.engine.runs.user_objects import UserObjects, source_of
from trainreel.engine.tasks.user_functions import UserFunctions
from trainreel.engine.training.commands import CommandQueue

_log = logging.getLogger("trainreel")
_Triple = tuple[Any, Any, Any]


def launcher_for(
    splits: _Triple, model: Any, functions: _Triple, extensions: Sequence[Any], callbacks: _Triple, *, trust_code: bool
) -> Launcher:
    """Return a launcher with the user's objects. Each triple is in the order of the API's arguments."""
    user = UserObjects(
        data=source_of(dict(zip(SPLITS, splits, strict=True))),
        model=model,
        functions=UserFunctions(*functions),
        extensions=tuple(extensions),
        callbacks=dict(zip((MetricBlock, EpochEnd, NewBest), callbacks, strict=True)),
    )
    return Launcher(Builder(CommandQueue(), _on_event, user=user, trust_code=trust_code))


def train_to_end(launcher: Launcher, launching: AbstractContextManager[LiveRun]) -> Run:
    """Train what the launcher gave. An error in the run, or Ctrl+C, is raised once the run has been saved."""
    commands = launcher.builder.commands
    stopper = Stopper(commands, _warn, _interrupt)
    try:
        with stopper.handling_signals(), launching as live:
            stopper.live = live
            run = live.train()
    except Cancelled:
        raise KeyboardInterrupt from None
    if isinstance(live.error, SystemExit):  # which Python itself does not report
        _warn(run.outcome.message)
    if live.error is not None:
        raise live.error
    if commands.stops:
        raise KeyboardInterrupt
    if run.outcome.verdict:
        _warn(run.outcome.verdict)
    return run


def _interrupt(live: LiveRun | None) -> NoReturn:
    raise KeyboardInterrupt


def _on_event(event: Event) -> None:
    if isinstance(event, Moved) or (isinstance(event, Note) and event.is_warning):
        _warn(event.text)


def _warn(text: str) -> None:
    _log.warning("%s", escaped(text))

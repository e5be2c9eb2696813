"""A run inside a user's program: their objects go in, and a summary or an error comes out."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn

from trainreel.engine.errors import Cancelled
from trainreel.engine.experiment.events import EpochEnd, Event, Moved, NewBest, Started
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.records import Note, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.notebook import NotebookBar, warn
from trainreel.engine.runs.building import Builder
from trainreel.engine.runs.launch import Launch, Launcher
from trainreel.engine.runs.live import LiveRun
from trainreel.engine.runs.signals import Stopper
from trainreel.engine.runs.user_objects import given_objects
from trainreel.engine.training.commands import CommandQueue

_CALLBACKS = {MetricBlock: "post_batch", EpochEnd: "post_epoch", NewBest: "post_best"}


def launcher_for(arguments: Mapping[str, Any]) -> Launcher:
    """Return a launcher with the user's objects, from the arguments of a public function by their names."""
    callbacks = {event: arguments[name] for event, name in _CALLBACKS.items()}
    builder = builder_for(arguments)
    return Launcher(replace(builder, user=replace(builder.user, callbacks=callbacks)))


def builder_for(arguments: Mapping[str, Any]) -> Builder:
    """Return a builder with the user's objects, from the arguments of a public function that trains nothing."""
    return Builder(CommandQueue(), _on_event, user=given_objects(arguments), trust_code=arguments["trust_code"])


def train_to_end(launcher: Launcher, launch: Launch) -> tuple[Run, Reel]:
    """Train the run that `launch` starts, with a progress bar in a notebook. Return it, and the file that it is in.

    An error in the run, or Ctrl+C, is raised once the run has been saved. A stop from another process ends the run as a
    limit does, so the user's program goes on.
    """
    bar = NotebookBar()

    def listen(event: Event) -> None:
        _on_event(event)
        bar.report(event)

    launching = launch(Launcher(replace(launcher.builder, listener=listen)))
    stopper = Stopper(launcher.builder.commands, warn, _interrupt)
    try:
        with bar, stopper.handling_signals(), launching as live:
            stopper.live = live
            run = live.train()
            bar.finish(run)
    except Cancelled:
        raise KeyboardInterrupt from None
    if isinstance(live.error, SystemExit):  # which Python itself does not report
        warn(run.outcome.message)
    if live.error is not None:
        raise live.error
    if stopper.was_signalled:
        raise KeyboardInterrupt
    if run.outcome.verdict:
        warn(run.outcome.verdict)
    return run, Reel(live.path)


def _interrupt(live: LiveRun | None) -> NoReturn:
    raise KeyboardInterrupt


def _on_event(event: Event) -> None:
    if isinstance(event, Moved) or (isinstance(event, Note) and event.is_warning):
        warn(event.text)
    elif isinstance(event, Started):
        for note in event.run.notes:
            if note.step == len(event.earlier):
                _on_event(note)

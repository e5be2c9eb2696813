"""A sweep inside a user's program or a command: signals stop it in good order, and a notebook shows its progress."""

import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

from trainreel.engine import user_frames
from trainreel.engine.errors import Cancelled, InputError, listing
from trainreel.engine.models import trust
from trainreel.engine.monitoring.notebook import CellBar, warn
from trainreel.engine.monitoring.sweeps import SweepReport
from trainreel.engine.progress import ignore_progress
from trainreel.engine.runs.signals import handled
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.sweeps import Sweep
from trainreel.engine.settings.tuned.filling import Filling
from trainreel.engine.sweeps.narrator import Narrator
from trainreel.engine.sweeps.sweeper import Sweeper

_NOT_OBJECTS = {"source", "out", "settings", "vary", "trials", "folds", "seeds", "jobs", "edits", "trust_code"}
_OFFER = "Waiting for the runs to save and end. Press Ctrl+C again to quit, which keeps their last snapshots."

Launch = Callable[[Sweeper], SweepReport | None]
"""Calls a sweeper's `start` or `resume`."""


def refuse_for_stored(experiment: object, options: Mapping[str, object]) -> None:
    """Raise `InputError` if any of these options, which define a new sweep, came with a stored one."""
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(
            f"{experiment} is an experiment, whose sweep goes on as it was defined. "
            f"Leave {listing(given)} out, or start a new sweep from data or a recipe."
        )


def as_it_would_train(recipe: Recipe) -> Recipe | None:
    """Return the recipe with all that a run would fill in, by reading its data. With the user's code, None."""
    if recipe.data.path is None or recipe.model.is_code:
        return None
    from trainreel.engine.runs.tuning import open_filled, shape_of  # the readers take a while to import

    opened, filling = open_filled(Filling(recipe))
    shape = shape_of(opened.prepare(ignore_progress).description)
    return filling.after_scan(shape).recipe.completed(shape.task)


def trust_named_models(sweep: Sweep) -> None:
    """Trust the models that a user has listed to vary over, as one that they name alone is trusted."""
    if variation := sweep.vary.get("model.source"):
        for source in variation.values:
            trust.choose(sweep.recipe.changed({"model.source": source}))


@contextmanager
def stopping_on_signals(sweeper: Sweeper, say: Callable[[str], None]) -> Iterator[list[int]]:
    """Have the ending signals stop the sweep. Yield the list of those that have come.

    If the stop takes long, `say` is given the way to cut it short, on another thread.
    """
    received: list[int] = []
    offer = threading.Timer(user_frames.PATIENCE_SECONDS, say, [_OFFER])

    def on_signal(number: int, frame: FrameType | None) -> None:
        # A closed terminal gives two hang-ups, and a second stop would not wait for the runs to be saved.
        if number != getattr(signal, "SIGHUP", None) or number not in received:
            received.append(number)
            sweeper.stop()
            if len(received) == 1:
                offer.start()

    try:
        with handled(on_signal):
            yield received
    finally:
        offer.cancel()


def sweep_to_end(path: Path, launch: Launch, arguments: Mapping[str, Any]) -> SweepReport | None:
    """Train the sweep that `launch` starts, with the arguments of a public function by their names.

    Ctrl+C is raised once the runs have been saved. A stop from another process is no error.
    """
    user = None
    handed = [value for name, value in arguments.items() if name not in {*_NOT_OBJECTS, "extensions"}]
    if arguments["extensions"] or any(value is not None for value in handed):
        from trainreel.engine.runs.user_objects import given_objects  # which loads torch

        user = given_objects(arguments)
    bar = CellBar()
    narrator = Narrator(lambda line: None, warn, bar.draw)
    sweeper = Sweeper(path, narrator.hear, jobs=arguments["jobs"], trust_code=arguments["trust_code"], objects=user)
    narrator.report = sweeper.report
    bar.draw(None, "Starting the sweep")
    try:
        with stopping_on_signals(sweeper, warn) as received:
            report = launch(sweeper)
    except Cancelled:
        raise KeyboardInterrupt from None
    finally:
        last = sweeper.report()
        is_finished = last is not None and last.is_finished
        share = last.runs_ended / last.sweep.run_count if last else 0
        bar.draw(share, "The sweep has finished." if is_finished else "The sweep did not finish.")
    if received:
        raise KeyboardInterrupt
    if report is not None and report.problem:
        warn(report.problem)
    return report

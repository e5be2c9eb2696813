"""Work for the engine thread, other than training. Each takes frozen values and returns its own."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, Literal

from trainreel.engine.data.description import DataDescription
from trainreel.engine.data.prepare.preview import ArrayPreview, Thumbnail, array_previews, thumbnails
from trainreel.engine.errors import Cancelled, InputError, listing, shape_text
from trainreel.engine.experiment import store
from trainreel.engine.experiment.events import Activity
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.records import ModelDescription, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import UNAVERAGED
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Recipe
from trainreel.gui.worker.places import is_unsaved
from trainreel.gui.worker.thread import EngineThread

if TYPE_CHECKING:
    from trainreel.engine.export.exporting import Exported
    from trainreel.engine.export.predict import Predicted


@dataclass(frozen=True, eq=False)  # it holds arrays, so it is compared by identity
class Preview:
    """What a run with the form's settings would train on."""

    data: DataDescription | None = None
    model: ModelDescription | None = None
    streamed: bool = False
    outline: str = ""
    """What the metadata says of streamed data that has not been scanned yet."""
    problem: str = ""
    contents: tuple[ArrayPreview, ...] = ()
    thumbnails: tuple[Thumbnail, ...] = ()


@dataclass(frozen=True)
class Loaded:
    timelines: list[Timeline]
    draft: Recipe | None
    abandoned: int | None
    training: int | None
    """The run that another process is training."""


def preview(engine: EngineThread, recipe: Recipe, outdated: Event) -> Preview:
    on_progress = partial(_on_progress, engine, outdated)
    on_progress("Opening the data", 0)
    from trainreel.engine.data.prepare.opening import open_data
    from trainreel.engine.data.readers import read_source

    try:
        opened = open_data(recipe)
        listed = array_previews(opened.source, read_rows=not opened.streamed) if opened.source else ()
        if opened.roles is not None and opened.streamed and opened.recalled() is None:
            train = opened.roles.concats["train"]
            names = f"{listing(train.inputs)} ({shape_text(train.sample_shape)}) and {listing(train.target)}"
            return Preview(streamed=True, outline=f"{train.rows:,} rows of {names}", contents=listed)
        data = engine.prepare(opened, on_progress)
    except InputError as error:
        with suppress(InputError):  # what the file holds is the help in choosing other inputs
            source = read_source(str(recipe.data.path), recipe.data)
            return Preview(problem=str(error), contents=array_previews(source, read_rows=source.is_table))
        raise
    images = thumbnails(data)
    found = Preview(data.description, None, opened.streamed, contents=listed, thumbnails=images)
    if recipe.model.source is not None:  # building it would run code, or download weights
        return found
    engine.report(Activity("Loading PyTorch", 0))
    from trainreel.engine.runs.assembly import describe_preset

    try:
        return replace(found, model=describe_preset(recipe, data.description.preprocessing))
    except InputError as error:
        return replace(found, problem=str(error))


def load(path: Path) -> Loaded:
    reel = Reel(path)
    timelines = [Timeline(reel.run(number), reel.history(number)) for number in reel.run_ids()]
    for timeline in timelines:
        for metric in timeline.steps.metrics.keys() - {"gradient_norm"}:  # here, so that the first frame is quick
            timeline.envelope(metric)
            if metric not in UNAVERAGED:
                timeline.rows.series(metric)
    return Loaded(timelines, reel.draft(), reel.abandoned(), reel.training())


def latest_abandoned(paths: list[Path]) -> tuple[Path, Run] | None:
    for path in sorted(paths, key=lambda path: path.stat().st_mtime, reverse=True):
        with suppress(InputError):  # opening it will say what is wrong with it
            if (number := Reel(path).abandoned()) is not None:
                return path, Reel(path).run(number)
    return None


def delete(engine: EngineThread, path: Path, number: int) -> list[Run]:
    """Returns the runs that are left."""
    reel, live = Reel(path), engine.live_in(path)
    if live is not None and (live.number == number or live.header.until is not None):
        raise InputError("A run that is training, or that a trial still needs, cannot be deleted. Stop it first.")
    with nullcontext() if live else holding(path):
        reel.delete(number)
    return [reel.run(left) for left in reel.run_ids()]


def inexactness(plans: Sequence[Plan]) -> str:
    """Why a replay on this machine may not be exact; empty if it will be."""
    from trainreel.engine.runs.planning import inexact, plan_here

    return next(filter(None, (inexact(plan, plan_here(plan), "this run") for plan in reversed(plans))), "")


def save(engine: EngineThread, path: Path | None, destination: Path, draft: Recipe | None) -> None:
    """Saves the experiment at `path`, if it has a file yet, as `destination`, which may be the same."""
    moves = path is None or path.resolve() != destination.resolve()
    if path is not None and (live := engine.live_in(path)):
        live.save(destination if moves else None)
    else:
        with holding(destination):
            if path is not None and path.exists():
                if moves:
                    Reel(path).save_as(destination)
            else:
                store.create(destination)
            if draft is not None:
                Reel(destination).keep_draft(draft)
    if moves and path is not None and is_unsaved(path):
        with suppress(OSError):
            path.unlink()


def export(engine: EngineThread, path: Path, run: int, out: Path, which: Literal["best", "last"]) -> "Exported":
    from trainreel.engine.export.exporting import export_weights

    return export_weights(engine.saved(path, run), run, out, which)


def predict(
    engine: EngineThread, path: Path, run: int, data: Path, out: Path, reading: dict[str, Any], cancelled: Event
) -> "Predicted":
    from trainreel.engine.export.predict import predict

    on_progress = partial(_on_progress, engine, cancelled)
    return predict(engine.saved(path, run), run, str(data), out, None, reading, on_progress, trust_code=False)


def _on_progress(engine: EngineThread, cancelled: Event, job: str, share: float) -> None:
    if cancelled.is_set():
        raise Cancelled
    engine.report(Activity(job, share))

"""Jobs that read, save or change an experiment's file, and the folder where unsaved experiments wait."""

import glob
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from pathlib import Path

from trainreel.engine.errors import DataMoved, InputError
from trainreel.engine.experiment import store
from trainreel.engine.experiment.anchor import Anchor
from trainreel.engine.experiment.journal import remove_journals
from trainreel.engine.experiment.lock import holding, is_held
from trainreel.engine.experiment.places import unsaved_folder
from trainreel.engine.experiment.records import Label, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import SUFFIX
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import is_setting
from trainreel.engine.settings.recipe import Recipe
from trainreel.gui.worker.fixes import FixesById, stored_waiting
from trainreel.gui.worker.job import ExperimentFile, JobContext
from trainreel.gui.worker.sweeping import StoredSweeps, stored_sweeps


@dataclass(frozen=True)
class Loaded:
    """All that the window shows of a file. The timelines pass to the GUI thread, and are not touched here again."""

    path: Path
    anchor: Anchor
    timelines: list[Timeline]
    _: KW_ONLY
    draft: Recipe | None
    abandoned: int | None
    """The run whose trainer died."""
    training: int | None
    """The run that another process is training. Neither this nor `abandoned` is ever a run of a sweep."""
    sweeps: StoredSweeps
    waiting: dict[int, FixesById]
    """By run, the fixes that wait for it."""


def load(context: JobContext) -> Loaded:
    if link := context.job.file.remote:
        link.wait_until_open(lambda doing: context.on_progress(doing, 0))
        link.rewritten.clear()
    reel = Reel(context.path)
    numbers = reel.run_ids()
    anchor, sweeps = Anchor(reel.path), stored_sweeps(reel, None, is_mirror=link is not None)
    timelines = [Timeline(reel.run(number), reel.history(number)) for number in numbers]
    for timeline in (each for each in timelines if each.run.metadata.kind == "trained"):  # the others' plots differ
        for metric in timeline.steps.metrics.keys() - {"gradient_norm"}:  # here, so that the first frame is quick
            timeline.envelope(metric)
            if not is_setting(metric):
                timeline.rows.series(metric)
    alone = {timeline.run.id for timeline in timelines if timeline.run.metadata.group not in sweeps.groups}
    abandoned, training = (number if number in alone else None for number in (reel.abandoned(), reel.training()))
    waiting = {} if link else {timeline.run.id: stored_waiting(reel, timeline.run) for timeline in timelines}
    return Loaded(
        reel.path,
        anchor,
        timelines,
        draft=reel.draft(),
        abandoned=abandoned,
        training=training,
        sweeps=sweeps,
        waiting=waiting,
    )


def latest_abandoned(paths: list[Path], context: JobContext) -> tuple[Path, Run] | None:
    for path in newest_first(paths):
        with suppress(InputError):  # opening it will say what is wrong with it
            if (number := Reel(path).abandoned()) is not None:
                run = Reel(path).run(number)
                if not run.why_not("resume"):
                    return path, run
    return None


def save(destination: Path | None, draft: Recipe | None, context: JobContext) -> Path:
    """Save the experiment, which from then on lives at `destination` if one is given. Return where it is."""
    file = context.job.file
    file.refuse_if_remote()
    if (sweep := file.running_sweep) is None:
        return _save(destination, draft, file)
    if destination is None and not file.loss() and context.path.exists():  # its runs are in the file already
        if draft is not None:
            Reel(context.path).keep_draft(draft)
        return context.path
    with sweep.set_aside(file):
        return _save(destination, draft, file)


def _save(destination: Path | None, draft: Recipe | None, file: ExperimentFile) -> Path:
    old, loss = file.path, file.loss()
    if destination is None:
        assert old is not None, "an experiment with no name is saved under one"
        if loss and old.exists():  # nobody has agreed to replace that file
            raise loss
        destination = old
    moves = old is not None and old.resolve() != destination.resolve()
    if file.live:
        file.live.save(destination if moves or loss else None)
    else:
        with holding(destination):
            if loss and file.anchor:
                Reel(file.anchor.home).save_as(destination, file.anchor)
            elif old is None or not old.exists():  # there has never been a file
                store.create(destination)
            elif moves:
                Reel(old).save_as(destination)
            if draft is not None:
                Reel(destination).keep_draft(draft)
    file.path, file.anchor = destination, Anchor(destination)
    if old is not None and moves and not loss and is_unsaved(old):
        with suppress(OSError):
            old.unlink()
    return destination


def keep_draft(draft: Recipe, context: JobContext) -> None:
    """Store the form's settings, if the experiment has a file that nobody is training."""
    file = context.job.file
    if file.path is not None and file.path.exists() and not file.loss() and not is_held(file.path):
        save(None, draft, context)


def let_go(context: JobContext) -> None:
    """Stop holding the file open, so that a deleted one frees its space."""
    context.job.file.anchor = None


def discard(path: Path, context: JobContext) -> None:
    with holding(path):
        locks_of_killed_runs = path.parent.glob(f"{glob.escape(path.name)}.*.lock")
        for file in (path, *locks_of_killed_runs):
            file.unlink(missing_ok=True)
        remove_journals(path)


def relabel(labels: Mapping[int, Label], context: JobContext) -> None:
    for number, label in labels.items():
        (context.job.file.remote or Reel(context.path)).relabel(number, label)


def delete(numbers: Sequence[int], context: JobContext) -> list[Run]:
    """Delete these runs, and return those that are left."""
    reel, live = Reel(context.path), context.job.file.live
    if live is not None and (live.number in numbers or live.header.until is not None):
        raise InputError("A run that is training, or that a trial still needs, cannot be deleted. Stop it first.")
    if (sweep := context.job.file.running_sweep) and any(
        run.metadata.group == sweep.name for run in reel.runs(numbers)
    ):
        raise InputError("A sweep needs its runs while it goes on. Stop it first.")
    with context.holding_file():
        for number in numbers:
            reel.delete(number)
    return reel.runs()


def relocate(moved: DataMoved, place: Path, context: JobContext) -> list[Run]:
    """Check that the run's data is at `place`, store that for every run that had the old place, and return all runs."""
    builder, reel = context.builder(), context.saved_reel()
    from trainreel.engine.runs.building import relocated

    run, _ = relocated(reel.run(context.job.run), {moved.setting: str(place)})
    with suppress(DataMoved):  # another of its files has moved too, and will be asked for next
        builder.stored_data(run)
    with context.holding_file():
        reel.relocate(moved.setting, moved.location, place)
    return reel.runs()


def new_unsaved_path(title: str) -> Path:
    name = re.sub(r"[^\w-]+", "-", title)[:40]
    unsaved_folder().mkdir(parents=True, exist_ok=True)
    return unsaved_folder() / f"{name} {datetime.now():%Y-%m-%d %H.%M.%S.%f}{SUFFIX}"


def is_unsaved(path: Path) -> bool:
    return path.parent == unsaved_folder()


def unsaved_title(path: Path) -> str:
    return re.sub(r" (\d{4}-\d\d-\d\d \d\d)\.(\d\d)[.\d]*$", r", \1:\2", path.stem)


def unsaved_experiments() -> list[Path]:
    """Return the unsaved experiments, newest first, without those that another window is training."""
    return newest_first([path for path in unsaved_folder().glob(f"*{SUFFIX}") if not is_held(path)])


def newest_first(paths: list[Path]) -> list[Path]:
    changed_at = {}
    for path in paths:
        with suppress(FileNotFoundError):  # a Save as may be moving it just now
            changed_at[path] = path.stat().st_mtime
    return sorted(changed_at, key=changed_at.__getitem__, reverse=True)

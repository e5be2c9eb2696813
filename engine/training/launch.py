"""Starting a new run, or going on with a stored one. Bad input is refused before the file is touched."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch

from trainreel.engine.data.dataset import ArrayData, Dataset
from trainreel.engine.data.opening import OpenedData, open_data
from trainreel.engine.data.source import Watch
from trainreel.engine.errors import Cancelled, DataMoved, InputError, listing
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import Code, Header, Note, Run
from trainreel.engine.experiment.reel import Reel, is_experiment
from trainreel.engine.experiment.store import SUFFIX, Damaged
from trainreel.engine.models import trust
from trainreel.engine.models.code import gather, running
from trainreel.engine.settings.catalog import PATH_KEYS, find_setting
from trainreel.engine.settings.recipe import Edit, Recipe
from trainreel.engine.settings.recipe_files import anchored, data_paths
from trainreel.engine.settings.scheduling import steps_left
from trainreel.engine.settings.triggers import Progress
from trainreel.engine.training.assembly import Assembly, assemble
from trainreel.engine.training.controls import Controls
from trainreel.engine.training.devices import choose_device, is_available, training_thread
from trainreel.engine.training.events import Activity, Report
from trainreel.engine.training.live import LiveRun
from trainreel.engine.training.own import OwnObjects
from trainreel.engine.training.planning import inherited_plan
from trainreel.engine.training.state import unpack


@dataclass(frozen=True)
class Launcher:
    """Gives runs as context managers, which hold the file's lock and this thread's torch state."""

    controls: Controls
    report: Report
    own: OwnObjects = field(default_factory=OwnObjects)
    trust_code: bool = False
    prepare: Callable[[OpenedData, Watch], Dataset] = OpenedData.prepare

    @contextmanager
    def start(self, recipe: Recipe, path: Path) -> Iterator[LiveRun]:
        if not is_experiment(path):
            raise InputError(f"An experiment's name ends in {SUFFIX}, which {path.name} does not. Change it.")
        with ExitStack() as cleanup:
            lock = self._hold(path, cleanup)
            if path.exists():
                Reel(path).run_ids()
            device = choose_device(recipe.training.device)
            code = gather(str(recipe.model.source)) if recipe.model.is_code else None
            own = self._enter(recipe, device, code, recipe.model.source, cleanup)
            data = self._data(recipe, own)
            recipe = recipe.completed(data.report.preprocessing.task)
            recipe.check()
            parts = assemble(recipe, data, own, device, None, self.watch, cleanup)
            header = Header(
                recipe=recipe,
                data=data.report,
                model=parts.model,
                code=code,
                plans=(parts.plan,),
                given=self.own.names(),
                started=datetime.now(UTC).isoformat(timespec="seconds"),
            )
            live = self._live(parts, header, Recorder(path, header), lock, cleanup)
            live.trainer.steering.check_ahead(live.trainer.progress())
            for edit in recipe.edits:
                live.recorder.add(edit)
            for text in filter(None, [parts.note, _late_edits(recipe, parts)]):
                live.recorder.add(Note(step=0, text=text))
            yield live

    @contextmanager
    def resume(self, path: Path, number: int | None, changes: Mapping[str, Any]) -> Iterator[LiveRun]:
        """`changes` are live settings, or the new place of data that has moved."""
        reel = Reel(path)
        reel.run_ids()
        with ExitStack() as cleanup:
            lock = self._hold(path, cleanup)
            run = reel.run(number)
            self._check_resumable(run)
            places = {
                key: value
                for key, value in changes.items()
                if key != "schedules" and find_setting(key).key in PATH_KEYS
            }
            edits = [Edit.read(0, key, value) for key, value in changes.items() if key not in places]
            recipe = anchored(run.header.recipe.changed(places), Path.cwd())
            state, notes = _last_sound_snapshot(reel, run)
            step, plans = state["updater"]["step"], run.header.plans
            device = torch.device(plans[-1].device) if is_available(plans[-1].device) else choose_device("auto")
            plan, differences = inherited_plan(plans[-1], device, os.cpu_count() or 1)
            if differences:
                plans = (*plans, plan.model_copy(update={"step": step}))
                notes.append(
                    f"The plan changed: {differences}. From here the weights may differ from an unbroken run's."
                )
            header = run.header.model_copy(update={"recipe": recipe, "plans": plans})
            own = self._enter(recipe, device, header.code, None, cleanup)
            parts = assemble(recipe, self._same_data(recipe, own, run), own, device, plan, self.watch, cleanup)
            notes += _code_changes(header)
            live = self._live(parts, header, Recorder(path, header, run.id), lock, cleanup)
            live.restore(state, run.edits)
            live.recorder.rewind(step)
            _edit_and_check_limits(live, run, edits)
            for text in notes:
                live.recorder.add(Note(step=step, text=text))
            yield live

    def watch(self, job: str, share: float) -> None:
        if self.controls.stops:
            raise Cancelled
        self.report(Activity(job, share))

    def _hold(self, path: Path, cleanup: ExitStack) -> ExitStack:
        lock = cleanup.enter_context(ExitStack())
        lock.enter_context(holding(path))
        return lock

    def _data(self, recipe: Recipe, own: OwnObjects) -> Dataset:
        # A user's module must work on the user's tensors afterwards, so they are not scaled unasked.
        verbatim = (
            (own.model is not None or own.module is not None)
            and own.data is not None
            and recipe.data.scale in ("auto", "none")
        )
        data = self.prepare(open_data(recipe, own.data, verbatim=verbatim), self.watch)
        self.watch("Building the model", 0)
        return data

    def _same_data(self, recipe: Recipe, own: OwnObjects, run: Run) -> Dataset:
        for key, location in data_paths(recipe).items():
            if not Path(location).exists():
                raise DataMoved(key, location)
        stored = run.header.data
        data = self._data(recipe.changed({"data.companions": stored.companions}), own)
        if (data.report.fingerprint, data.report.rows) != (stored.fingerprint, stored.rows):
            raise InputError(
                f"The data has changed since run {run.id} began, so the run cannot go on. "
                "Restore the data, or start a new run on it."
            )
        if not isinstance(data, ArrayData):
            return data
        return ArrayData(
            stored, {name: replace(split, preprocessing=stored.preprocessing) for name, split in data.splits.items()}
        )

    def _check_resumable(self, run: Run) -> None:
        if run.outcome.stop_reason == "diverged":
            raise InputError(f"Run {run.id} cannot go on. {run.outcome.message}")
        if self.own.names() != run.header.given:
            needed, got = (listing(names) or "none" for names in (run.header.given, self.own.names()))
            raise InputError(
                f"Run {run.id} needs the objects that it was trained with ({needed}), and got {got}. "
                "Resume it from Python, with trainreel.engine.resume and the same objects."
            )

    def _enter(
        self, recipe: Recipe, device: torch.device, code: Code | None, source: str | None, cleanup: ExitStack
    ) -> OwnObjects:
        """Sets this thread up for the run, and runs its code. `source` is where that was just read, if it was."""
        cleanup.enter_context(training_thread(device, recipe.training.seed))
        if code is None:
            return self.own
        trust.require(code, source, agreed=self.trust_code)
        module = cleanup.enter_context(running(code, str(recipe.model.source)))
        return self.own.with_code(module, needs_data=recipe.data.path is None)

    def _live(
        self, parts: Assembly, header: Header, recorder: Recorder, lock: ExitStack, cleanup: ExitStack
    ) -> LiveRun:
        cleanup.callback(recorder.close)
        return LiveRun(parts, header, recorder, self.own.extensions, self.controls, self.report, lock)


def _late_edits(recipe: Recipe, parts: Assembly) -> str:
    end = steps_left(recipe, Progress(), parts.updater.order.epochs_per_step)
    late = [edit for edit in recipe.edits if edit.step > end]
    if not late or any(edit.setting.startswith("stop.") for edit in recipe.edits):
        return ""
    return f"The run ends at step {end:,}, so the edit at step {late[0].step:,} applies only if it is resumed."


def _code_changes(header: Header) -> list[str]:
    with suppress(InputError):  # a file that is gone, or no longer parses, differs too
        if header.code is None or gather(str(header.recipe.model.source)) == header.code:
            return []
    return ["The model's code on disk has changed. This run goes on with its stored source; a new run uses the file."]


def _last_sound_snapshot(reel: Reel, run: Run) -> tuple[dict[str, Any], list[str]]:
    notes: list[str] = []
    for step in reversed(reel.saved_steps("snapshots", run.id)):
        try:
            return unpack(reel.saved("snapshots", run.id, step)), notes
        except Damaged:
            notes.append(f"The snapshot at step {step:,} is damaged, so the run goes on from the one before it.")
    raise Damaged(reel.path, f"run {run.id} has no sound snapshot")


def _edit_and_check_limits(live: LiveRun, run: Run, edits: list[Edit]) -> None:
    trainer = live.trainer
    steering, progress = trainer.steering, trainer.progress()
    list(steering.apply_due(progress.step))
    # Limits go first, so that a schedule is checked against the run's new end.
    for edit in sorted(edits, key=lambda edit: not edit.setting.startswith("stop.")):
        if steering.now.value(edit.setting) != edit.value:
            live.recorder.add(steering.request(edit.setting, edit.value, progress))
            list(steering.apply_due(progress.step))
    # A run that was killed while it closed has only its scores left to do.
    if run.outcome.scores and (ending := trainer.limit_met()):
        verb = "Lower" if ending.reason in ("loss_goal", "min_loss_decrease") else "Raise"
        raise InputError(f"{ending.message} {verb} stop.{ending.reason}, or turn it off, to go on.")

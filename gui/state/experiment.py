"""An open experiment and its runs. Every command, dialog, offer and job holds these objects, and never a path."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from trainreel.engine.errors import DataMoved, InputError
from trainreel.engine.experiment.abilities import Ability
from trainreel.engine.experiment.events import Started
from trainreel.engine.experiment.metrics import MetricBlock, MetricHistory
from trainreel.engine.experiment.records import Run
from trainreel.engine.monitoring.sweeps import SweepReport
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import EXAMPLE_PREFIX, split_source
from trainreel.gui.state.external import ExternalSettings
from trainreel.gui.state.form_state import FormState
from trainreel.gui.state.messages import Message, Messenger
from trainreel.gui.state.run_facts import RunFacts
from trainreel.gui.state.sweeps import Sweeps
from trainreel.gui.widgets.preferences import remember_file
from trainreel.gui.worker import files
from trainreel.gui.worker.files import is_unsaved
from trainreel.gui.worker.fixes import FixesById, keep_waiting
from trainreel.gui.worker.job import ExperimentFile, Job, JobContext, Role
from trainreel.gui.worker.sweeping import StoredSweeps
from trainreel.gui.worker.thread import Done, EngineThread, Failed, Result, Work

CLOSED = "Nothing was done, since that experiment is no longer open."


@dataclass(eq=False)
class OpenRun(RunFacts):
    """One run of one open experiment. It stays the same object when the run is resumed."""

    experiment: "Experiment" = field(kw_only=True)

    @property
    def is_live(self) -> bool:
        return self.experiment.live is self

    @property
    def is_training_elsewhere(self) -> bool:
        """Whether another process was training it when it was last read, and the window does not follow it."""
        return self.record.outcome.stop_reason is None and not self.is_live

    @property
    def resting_step(self) -> int | None:
        """The step that it is saved to, or None while it trains."""
        return None if self.is_live or self.is_training_elsewhere else self.record.outcome.saved_step

    @property
    def sweep(self) -> SweepReport | None:
        """The sweep that it is a run of."""
        return self.experiment.sweeps.of(self.record)

    @property
    def missing_objects(self) -> list[str]:
        """The objects that the run was handed in Python, and that the window has not been."""
        if self.external:
            return []
        header, handed = self.record.header, self.experiment.file.handed
        here = [*handed.user.given, *handed.user.extension_names] if handed else []
        return [name for name in (*header.given, *header.extensions) if name not in here]

    def keep_waiting(self, waiting: FixesById) -> None:
        """Replace the fixes that wait, here and in the file."""
        if waiting != self.waiting:
            self.waiting = waiting
            self.submit(partial(keep_waiting, waiting), lambda _: None, self.experiment.messenger.report_error)

    def why_not(self, ability: Ability) -> str:
        """Return why the run cannot do this, or cannot from this machine, or "" if it can."""
        remote = self.experiment.remote
        return self.record.why_not(ability) or (remote.why_not(ability) if remote else "")

    def submit(self, work: Work[Result], done: Done[Result], failed: Failed, role: Role = Role.ERRAND) -> Job:
        return self.experiment.submit(work, done, failed, role, run=self.id)

    def write_file(self, write: Callable[[Path, JobContext], str], out: Path) -> None:
        """Have the engine thread write a file about the run, and show what it says of it."""
        messenger, failed = (
            self.experiment.messenger,
            partial(self.report_error, retry=partial(self.write_file, write, out)),
        )
        job = self.submit(partial(write, out), lambda verdict: messenger.post(Message(verdict)), failed)
        messenger.post(Message(f"Writing {out.name}…", offer=("Cancel", job.cancel)))

    def report_error(self, error: Exception, retry: Callable[[], None]) -> None:
        """Show an error. If the run's data has moved or its code is not trusted, offer the cure and then retry."""
        messenger = self.experiment.messenger
        if isinstance(error, DataMoved):
            locate = "Locate it…", partial(self.experiment.locate_data, self, error, retry)
            messenger.post(Message(f"The run's data is no longer at {error.location}.", True, locate))
        else:
            messenger.report_error(error, retry)


class Experiment(QObject):
    """An experiment while it is open: its runs, the selected one, and the form's settings.

    It keeps its identity through Save as, since only its jobs know its path. Once closed it takes no more jobs, so
    a dialog that is answered late can change no file. It has no parent, and is freed once nothing holds it.
    """

    runsChanged = Signal()
    """Runs were added, resumed, deleted, named, selected, shown or hidden."""
    stateChanged = Signal()
    """It was saved, closed or reopened, or the form shows something else."""
    stepPicked = Signal()
    calibrationChanged = Signal()

    def __init__(self, engine: EngineThread, messenger: Messenger, file: ExperimentFile) -> None:
        super().__init__()
        self.messenger = messenger
        self.file = file
        """For jobs alone to look into. The `Lookout` only asks whether it has changed."""
        self.form = FormState(engine, file, self)
        self.form.changed.connect(self.stateChanged)
        self.draft, self.previewer = self.form.draft, self.form.previewer
        self.saved_as = file.path if file.path and not is_unsaved(file.path) else None
        """The name that the user knows it by. It is shown, and never used to reach the file."""
        self.remote = file.remote
        """The link to the machine that has it, if that is another."""
        if self.remote is not None:
            self.saved_as = Path(self.remote.address.name)
        self.runs: dict[int, OpenRun] = {}
        self.sweeps = Sweeps()
        self.runsChanged.connect(self._renew_sweeps)  # first, so that the views find them up to date
        self.selected: OpenRun | None = None
        self.picked_step: int | None = None
        """A step of the selected run."""
        self.live: OpenRun | None = None
        self.is_closed = False
        self._engine = engine

    @property
    def external(self) -> ExternalSettings | None:
        """What the form shows in place of the draft, if anything."""
        return self.form.external

    @property
    def is_empty(self) -> bool:
        recipe = self.draft.recipe
        return not (self.saved_as or self.runs or recipe.data.path or recipe.model.source)

    @property
    def name(self) -> str:
        recipe = self.draft.recipe
        model_file = split_source(str(recipe.model.source))[0].name if recipe.model.is_code else None
        data = (recipe.data.path or model_file or "experiment").removeprefix(EXAMPLE_PREFIX)
        return (self.saved_as or Path(data)).stem

    @property
    def handed_model(self) -> str:
        """The class name of the model from Python that a new run would train, or "" if it would take none."""
        model = self.file.handed.for_new(self.draft.recipe).model if self.file.handed else None
        return "" if model is None else type(model).__name__

    @property
    def sweep_in_view(self) -> SweepReport | None:
        """The sweep that is selected, or that the selected run belongs to."""
        return self.selected.sweep if self.selected else None

    @property
    def sweep_to_continue(self) -> SweepReport | None:
        """The sweep in view, if it is unfinished, or if it is selected whole and has failed runs to try again."""
        sweep = self.sweep_in_view
        whole = self.runs_of(self.sweeps.selected or "")
        has_failed = any(run.record.outcome.stop_reason == "failed" for run in whole)
        return sweep if sweep and (has_failed or not sweep.is_finished) else None

    @property
    def shown(self) -> list[Timeline]:
        return [run.timeline for run in self.runs.values() if not run.record.label.hidden]

    def submit(
        self, work: Work[Result], done: Done[Result], failed: Failed, role: Role = Role.ERRAND, run: int = 0
    ) -> Job:
        """Queue a job on this experiment's file. If the experiment is closed, the job fails."""
        allowed = _refuse if self.is_closed else work
        return self._engine.submit(allowed, done, failed, file=self.file, run=run, role=role)

    def fill(
        self,
        timelines: list[Timeline],
        recipe: Recipe | None,
        sweeps: StoredSweeps | None = None,
        waiting: Mapping[int, FixesById] | None = None,
    ) -> None:
        """Take the stored runs, and the settings for the form. With none, the form shows the selected run's."""
        self.runs = {timeline.run.id: OpenRun(timeline, experiment=self) for timeline in timelines}
        for number, fixes in (waiting or {}).items():
            self.runs[number].waiting = fixes
        self.sweeps.stored = sweeps or StoredSweeps()
        self._renew_sweeps()
        self.selected = self._default_run()
        if sweep := self.sweeps.running or (self.selected and self.selected.sweep):
            self.sweeps.selected, self.selected = sweep.name, self.runs[self.sweeps.representative(sweep.name)]
        self._remember()
        if recipe is None and sweep:
            self._show_settings_of_sweep(sweep.recipe)
        elif recipe is None and self.selected is not None:
            self.form.show_settings_of(self.selected)
        else:
            self.form.show_stored(recipe or Recipe(), self.selected)

    def close(self) -> None:
        self.is_closed = True
        self.previewer.cancel()
        self.stateChanged.emit()

    def reopen(self) -> None:
        """Undo `close`, when nothing could take this experiment's place."""
        self.is_closed = False
        if self.previewer.preview.data is None and not self.previewer.preview.problem:
            self.previewer.refresh()
        self.stateChanged.emit()

    def keep_draft(self) -> None:
        """Store the form's unsaved changes in the file. This is the one job that a closed experiment still gets."""
        if self.draft.touched:
            work = partial(files.keep_draft, self.draft.recipe)
            self._engine.submit(work, lambda _: None, self.messenger.report_error, file=self.file)

    def save(self, destination: Path | None = None) -> None:
        """Save the experiment where it is, or as `destination`."""

        def saved(path: Path) -> None:
            if self.draft.recipe == recipe and not self.sweeps.running:  # whose next run drops the stored draft
                self.draft.mark_saved()
            if self.is_closed:  # the title cannot show it any more
                self.messenger.post(Message(f"Saved {path}."))
            self.take_name(path)

        recipe = self.draft.recipe
        draft = recipe if self.draft.touched or not self.runs else None
        self.submit(partial(files.save, destination, draft), saved, self.messenger.report_error)

    def take_name(self, path: Path) -> None:
        """Show that the experiment now lives at this path."""
        self.saved_as = None if is_unsaved(path) else path
        self._remember()
        self.stateChanged.emit()

    def select(self, run: OpenRun, step: int | None = None) -> None:
        if self.runs.get(run.id) is not run:  # it has been deleted
            return
        if self.selected is not run or (self.sweeps.selected and step is None):
            self.selected = run
            self.picked_step = self.sweeps.selected = None
            if self.live is None:
                self._offer_settings_of(run)
            self.runsChanged.emit()
        self.pick(step)

    def select_sweep(self, name: str, *, with_settings: bool = True) -> None:
        """Select a sweep as a whole. The form shows what it began with, unless the user has made changes there."""
        if name not in self.sweeps.reports:  # it has been deleted
            return
        self.sweeps.selected, self.selected = name, self.runs[self.sweeps.representative(name)]
        if self.live is None:
            self.form.show_draft()
            if with_settings and not self.draft.touched:
                self._show_settings_of_sweep(self.sweeps.reports[name].recipe)
        self.pick(None)
        self.runsChanged.emit()

    def pick(self, step: int | None) -> None:
        self.picked_step = step
        self.stepPicked.emit()

    def set_shown(self, run: OpenRun, shown: bool) -> None:
        self.set_all_shown([run], shown)

    def set_all_shown(self, runs: Sequence[OpenRun], shown: bool) -> None:
        if changed := [run for run in runs if run.record.label.hidden == shown]:
            # A file that cannot be written can still be looked at.
            self._change_labels(changed, {"hidden": not shown}, failed=lambda error: None)

    def runs_of(self, sweep: str) -> list[OpenRun]:
        return [self.runs[number] for number in self.sweeps.members(sweep)]

    def relabel(self, run: OpenRun, name: str, notes: str) -> None:
        self._change_labels([run], {"name": name, "notes": notes}, self.messenger.report_error)

    def delete(self, runs: Sequence[OpenRun]) -> None:
        def deleted(left: list[Run]) -> None:
            for number in numbers:
                self.runs.pop(number, None)
            self._take_headers(left)
            self._renew_sweeps()
            if self.selected in runs:
                self.selected = self.picked_step = None
                self._select_newest()
            if self.external is not None and self.external.run.id in numbers:
                self.form.show_draft()
            self.messenger.post(None)
            self.runsChanged.emit()

        numbers = [run.id for run in runs]
        self.submit(partial(files.delete, numbers), deleted, self.messenger.report_error)

    def locate_data(self, run: OpenRun, moved: DataMoved, then: Callable[[], None]) -> None:
        """Ask where the run's data is now. If it is really there, the file remembers it, and `then` is called."""

        def relocate(place: Path) -> None:
            run.submit(partial(files.relocate, moved, place), relocated, self.messenger.report_error)

        def relocated(records: list[Run]) -> None:
            self._take_headers(records)
            for other in self.runs.values():
                place = other.record.metadata.recipe[moved.setting]
                other.timeline.settings = other.timeline.settings.changed({moved.setting: place})
            if self.selected is not None and self.live is None:
                self.form.show_settings_of(self.selected)
            then()

        self.messenger.ask_for_place(moved, relocate)

    def catch_up(self, record: Run, steps: MetricBlock) -> OpenRun:
        """List a run, or bring it up to date. Steps that begin at 1 replace its own. The caller tells the views."""
        if (run := self.runs.get(record.id)) is None:
            return self.runs.setdefault(record.id, OpenRun(Timeline(record, MetricHistory([steps])), experiment=self))
        record = replace(record, label=run.record.label)  # a newer label may be on its way to the file
        if steps.first == 1:
            run.timeline = Timeline(record, MetricHistory([steps]))
        else:
            run.timeline.catch_up(record, steps)
        return run

    def show_new_runs(self) -> None:
        """Tell the views of runs that have caught up. The selection stays, if there is one."""
        if self.selected is None:
            self._renew_sweeps()
            self._select_newest(with_settings=False)
        elif self.live is None and self.external is not None:
            self.form.show_settings_of(self.runs[self.external.run.id])
        self.runsChanged.emit()

    def begin_run(self, started: Started) -> OpenRun:
        """List, show and select a run that has begun to train, or goes on."""
        run = self.catch_up(started.run, started.earlier)
        self.live = self.selected = run
        self.sweeps.selected = None
        self._remember()
        self.set_shown(run, True)
        self.form.show_settings_of(run)
        self.pick(None)
        self.runsChanged.emit()
        return run

    def update_run(self, record: Run) -> OpenRun:
        """Take a newer record of a run that has stopped training."""
        run = self.runs[record.id]
        run.timeline.refresh(replace(record, label=run.record.label))
        return run

    def end_run(self) -> None:
        self.live = None
        if self.external is not None and self.selected is not None:
            self._offer_settings_of(self.selected)
        self.runsChanged.emit()

    def _offer_settings_of(self, run: OpenRun) -> None:
        """Show a run's settings, unless they would replace changes that the user has made."""
        sweep = run.sweep
        if self.draft.touched and not run.external:
            self.form.show_draft()
        elif sweep and sweep.best and run.id == sweep.final:  # its own would leave the next run no validation rows
            self.form.show_draft()
            self._show_settings_of_sweep(sweep.recipe_of(sweep.best))
        else:
            self.form.show_settings_of(run)

    def _show_settings_of_sweep(self, recipe: Recipe) -> None:
        """Show a sweep's settings, with any fixes that wait for the run which stands for it."""
        self.draft.load(recipe.changed(self.selected.waiting_edits) if self.selected else recipe)

    def _default_run(self) -> OpenRun | None:
        """Return the newest run that is shown. A hidden one, such as a trial's rejected branch, is the last resort."""
        return max(self.runs.values(), key=lambda run: (not run.record.label.hidden, run.id), default=None)

    def _select_newest(self, *, with_settings: bool = True) -> None:
        if (newest := self._default_run()) and newest.sweep:
            self.select_sweep(newest.sweep.name, with_settings=with_settings)
        elif newest:
            self.select(newest)

    def _renew_sweeps(self) -> None:
        self.sweeps.renew(run.record for run in self.runs.values())
        if self.sweeps.selected:
            run = self.runs[self.sweeps.representative(self.sweeps.selected)]
            if run is not self.selected:
                self.selected, self.picked_step = run, None

    def _change_labels(self, runs: Sequence[OpenRun], changes: dict[str, Any], failed: Failed) -> None:
        for run in runs:
            run.timeline.run = replace(run.record, label=run.record.label.model_copy(update=changes))
        self.submit(partial(files.relabel, {run.id: run.record.label for run in runs}), lambda _: None, failed)
        self.runsChanged.emit()

    def _take_headers(self, records: list[Run]) -> None:
        for record in records:
            if run := self.runs.get(record.id):
                run.timeline.run = replace(run.record, metadata=record.metadata)

    def _remember(self) -> None:
        if self.saved_as is not None:
            remember_file(self.remote.address if self.remote else self.saved_as)


Subject = Experiment | OpenRun
"""What a job is about."""


def _refuse(context: JobContext) -> Any:
    raise InputError(CLOSED)

"""The open experiment, with no widgets. Views follow its signals, and its runner's."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from trainreel.engine.errors import Cancelled, DataMoved, explain
from trainreel.engine.experiment.lock import is_held
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.models.trust import Untrusted
from trainreel.engine.monitoring.comparison import pools
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import EXAMPLE_PREFIX
from trainreel.engine.training.commands import CommandQueue
from trainreel.gui.state.controller import Phase, RunController
from trainreel.gui.state.draft import Draft
from trainreel.gui.state.messages import Message
from trainreel.gui.state.offers import recovery_offer
from trainreel.gui.state.previewer import Previewer
from trainreel.gui.worker import analysis as work
from trainreel.gui.worker import files as jobs
from trainreel.gui.worker import places
from trainreel.gui.worker.thread import EngineThread


class Session(QObject):
    replaced = Signal()
    """Another experiment has taken the place of the last. `runsChanged` follows."""
    runsChanged = Signal()
    """Runs were added, replaced, deleted, named, selected, shown or hidden."""
    stateChanged = Signal()
    stepPicked = Signal()
    closing = Signal()
    messagePosted = Signal(object)
    """A `Message`, or None to take the last one down."""
    placeNeeded = Signal(object, object)
    """A `DataMoved`, and what to call once the data has been found."""
    consentNeeded = Signal(object, object)
    """An `Untrusted`, and what to call once the user has agreed."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.engine = EngineThread(self)
        self.draft = Draft(self)
        self.previewer = Previewer(self.draft, self.engine, self)
        self.path: Path | None = None
        self.timelines: dict[int, Timeline] = {}
        self.selected: Timeline | None = None
        self.picked_step: int | None = None
        """Of the selected run."""
        self.pools_seeds = True
        """Whether the runs of one recipe over several seeds are shown as their mean."""
        self.shows_test = False
        self.trust_code = False
        """Whether the command line has agreed to the open experiment's code."""
        self.runner = RunController(self)

    @property
    def is_open(self) -> bool:
        return self.path is not None or bool(self.draft.recipe.data.path or self.draft.recipe.model.source)

    @property
    def is_named(self) -> bool:
        return self.path is not None and not places.is_unsaved(self.path)

    @property
    def name(self) -> str:
        named = self.path if self.is_named else None
        return (named or Path((self.draft.recipe.data.path or "experiment").removeprefix(EXAMPLE_PREFIX))).stem

    @property
    def shown(self) -> list[Timeline]:
        return [timeline for timeline in self.timelines.values() if not timeline.run.label.hidden]

    @property
    def pools(self) -> list[list[Timeline]]:
        return pools([one for one in self.shown if one is not self.runner.live]) if self.pools_seeds else []

    def begin(self, recipe: Recipe, path: Path | None = None, then: Callable[[], None] = lambda: None) -> None:
        """Leaves the open experiment for a new one."""

        def begin() -> None:
            self._replace(path, [], recipe)
            then()

        self.runner.when_idle(begin)

    def open(self, path: Path, then: Callable[[], None] = lambda: None) -> None:
        def show(loaded: jobs.Loaded) -> None:
            self._replace(path, loaded.timelines, loaded.draft)
            places.remember_file(path)
            if loaded.abandoned is not None:
                self.select(loaded.abandoned)
            if self.selected is not None and (message := recovery_offer(self, self.selected)):
                self.messagePosted.emit(message)
            if loaded.training is not None:
                self.runner.follow(loaded.training)
            then()

        def refuse(error: Exception) -> None:
            self.report_error(error)
            self.runner.ended.emit(2)

        self.runner.when_idle(lambda: self.engine.submit(partial(jobs.load, path), show, refuse))

    def offer_interrupted(self) -> None:
        """The experiment that a crash cut short most recently, whether or not it has a name."""

        def offer(found: tuple[Path, Run] | None) -> None:
            if found is not None and not self.is_open:
                path, run = found
                title = places.unsaved_title(path) if places.is_unsaved(path) else path.name
                text = f"{title}: run {run.id} was interrupted. It is saved to step {run.outcome.saved_step:,}."
                resume = partial(self.open, path, self.runner.proceed_as_it_was)
                self.messagePosted.emit(Message(text, False, ("Resume", resume), ("Open", partial(self.open, path))))

        paths = [*places.unsaved_experiments(), *places.recent_files()]
        if paths:
            self.engine.submit(partial(jobs.latest_abandoned, paths), offer, self.report_error)

    def save(self, destination: Path) -> None:
        def saved(_: None) -> None:
            self.path, self.draft.touched = destination, self.draft.touched and self.draft.recipe != recipe
            places.remember_file(destination)
            self.stateChanged.emit()

        recipe = self.draft.recipe
        draft = recipe if self.draft.touched or not self.timelines else None
        job = partial(jobs.save, self.engine, self.path, destination, draft)
        self.engine.submit(job, saved, self.report_error, beside_training=True)

    def select(self, number: int, step: int | None = None) -> None:
        if self.selected is not self.timelines[number]:
            self.selected = self.timelines[number]
            if self.runner.phase is Phase.IDLE and not self.draft.touched:
                self.show_settings_of(self.selected)
            self.runsChanged.emit()
            self.stateChanged.emit()
        self.pick(step)

    def pick(self, step: int | None) -> None:
        self.picked_step = step
        self.stepPicked.emit()

    def set_shown(self, number: int, shown: bool) -> None:
        if (timeline := self.timelines.get(number)) and timeline.run.label.hidden == shown:
            # A file that cannot be written can still be looked at.
            self._keep_label(timeline, {"hidden": not shown}, failed=lambda error: None)

    def set_pooling(self, pooling: bool) -> None:
        self.pools_seeds = pooling
        self.runsChanged.emit()

    def set_showing_test(self, showing: bool) -> None:
        self.shows_test = showing
        self.runsChanged.emit()

    def relabel(self, timeline: Timeline, name: str, notes: str) -> None:
        self._keep_label(timeline, {"name": name, "notes": notes}, self.report_error)

    def delete(self, number: int) -> None:
        def done(left: list[Run]) -> None:
            gone = self.timelines.pop(number, None)
            for run in left:
                if timeline := self.timelines.get(run.id):
                    timeline.run = replace(timeline.run, metadata=run.header)
            if self.selected is gone:
                self.selected = None
                self.pick(None)
                if self.timelines:
                    self.select(max(self.timelines))
            self.messagePosted.emit(None)
            self.runsChanged.emit()
            self.stateChanged.emit()

        assert self.path is not None, "a run has a file"
        self.engine.submit(
            partial(jobs.delete, self.engine, self.path, number), done, self.report_error, beside_training=True
        )

    def relocate(self, moved: DataMoved, place: Path, then: Callable[[], None]) -> None:
        """If the selected run's data is really there, the file remembers it, for every run that had the old place."""

        def done(runs: list[Run]) -> None:
            for run in runs:
                timeline = self.timelines[run.id]
                timeline.run = replace(timeline.run, metadata=run.header)
                timeline.settings = timeline.settings.changed({moved.setting: run.header.recipe[moved.setting]})
            if self.selected is not None and self.runner.phase is Phase.IDLE:
                self.show_settings_of(self.selected)
            then()

        if self.selected is not None:
            context = work.JobContext(self.engine, self.path, CommandQueue(), lambda event: None, self.trust_code)
            job = partial(work.relocate, self.selected.run.id, moved, place, context)
            self.engine.submit(job, done, self.report_error, beside_training=True)

    def show_settings_of(self, timeline: Timeline) -> None:
        self.previewer.adopt(timeline.run.header, timeline.settings.model_copy(update={"edits": ()}))

    def shut_down(self) -> None:
        self.closing.emit()
        self.runner.abandon()
        self.previewer.cancel()
        self._keep_draft()
        self.engine.shut_down()

    def report_error(self, error: Exception, retry: Callable[[], None] | None = None) -> None:
        """With `retry`, code that is not trusted yet is put to the user, and data that has moved is asked for."""
        if isinstance(error, Untrusted) and retry is not None:
            self.messagePosted.emit(Message("Nothing was run: the model's code is not trusted yet.", is_error=True))
            self.consentNeeded.emit(error, retry)
        elif isinstance(error, DataMoved) and retry is not None:
            locate = "Locate it…", partial(self.placeNeeded.emit, error, retry)
            self.messagePosted.emit(Message(f"The run's data is no longer at {error.location}.", True, locate))
        elif not isinstance(error, Cancelled):
            self.messagePosted.emit(Message(explain(error), is_error=True))

    def _keep_label(self, timeline: Timeline, changes: dict[str, object], failed: Callable[[Exception], None]) -> None:
        assert self.path is not None, "a run has a file"
        timeline.run = replace(timeline.run, label=timeline.run.label.model_copy(update=changes))
        job = partial(Reel(self.path).relabel, timeline.run.id, timeline.run.label)
        self.engine.submit(job, lambda _: None, failed, beside_training=True)
        self.runsChanged.emit()

    def _keep_draft(self) -> None:
        if self.path is not None and self.draft.touched and self.path.exists() and not is_held(self.path):
            job = partial(jobs.save, self.engine, self.path, self.path, self.draft.recipe)
            self.engine.submit(job, lambda _: None, self.report_error)

    def _replace(self, path: Path | None, timelines: list[Timeline], recipe: Recipe | None) -> None:
        self._keep_draft()
        self.messagePosted.emit(None)
        if self.timelines and not self.is_named and self.path != path and recipe != Recipe():
            self.messagePosted.emit(
                Message("The last experiment has no name yet. New shows the start page, where it waits.")
            )
        self.trust_code = False
        self.path, self.timelines = path, {timeline.run.id: timeline for timeline in timelines}
        self.selected = timelines[-1] if timelines else None
        if recipe is None and self.selected is not None:
            self.show_settings_of(self.selected)
        else:
            self.draft.load(recipe or Recipe(), touched=bool(timelines))
            self.previewer.refresh()
        self.replaced.emit()
        self.pick(None)
        self.runsChanged.emit()
        self.stateChanged.emit()

"""The open experiment and its run in progress, with no widgets. Views follow its signals."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from trainreel.engine.errors import Cancelled, DataMoved, InputError, explain, listing
from trainreel.engine.experiment.records import Measurement, Run
from trainreel.engine.experiment.steps import History, Steps
from trainreel.engine.experiment.timeline import Timeline
from trainreel.engine.models import trust
from trainreel.engine.models.trust import Untrusted
from trainreel.engine.settings.catalog import SETTINGS
from trainreel.engine.settings.recipe import Edit, Recipe
from trainreel.engine.settings.recipe_files import EXAMPLE_PREFIX
from trainreel.engine.training.controls import Change, Command, Controls
from trainreel.engine.training.events import Activity, Event, NewBest, Refused, Saved, Started
from trainreel.engine.training.status import Gauge
from trainreel.gui import jobs, places
from trainreel.gui.draft import Draft
from trainreel.gui.previewer import Previewer
from trainreel.gui.worker import EngineThread, Launch, Tagged


class Phase(Enum):
    IDLE = auto()
    STARTING = auto()
    TRAINING = auto()
    PAUSED = auto()
    STOPPING = auto()


@dataclass(frozen=True)
class Message:
    text: str
    is_error: bool = False
    offer: tuple[str, Callable[[], None]] | None = None
    """A button's label, and what it does."""


class Session(QObject):
    replaced = Signal()
    """Another experiment has taken the place of the last. `runsChanged` follows."""
    runsChanged = Signal()
    """Runs were added, replaced, selected, shown or hidden."""
    advanced = Signal()
    """The live run has new steps or measurements."""
    marked = Signal()
    """The live run has a new edit or a new best."""
    stateChanged = Signal()
    activityChanged = Signal()
    announced = Signal(object)
    """A `Message`, or None to take the last one down."""
    dataMoved = Signal(object)
    consentNeeded = Signal(object, object)
    """An `Untrusted`, and what to call once the user has agreed."""
    ended = Signal(int)
    """An attempt to train is over, with the exit status that a command would give."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.engine = EngineThread(self)
        self.draft = Draft(self)
        self.previewer = Previewer(self.draft, self.engine, self)
        self.path: Path | None = None
        self.timelines: dict[int, Timeline] = {}
        self.hidden: set[int] = set()
        self.selected: Timeline | None = None
        self.live: Timeline | None = None
        self.gauge: Gauge | None = None
        self.phase = Phase.IDLE
        self.activity: Activity | None = None
        self.saved_step = 0
        self.trust_code = False
        """Whether the command line has agreed to the open experiment's code."""
        self.pending: list[Change] = []
        """Edits that have been sent, and not yet applied."""
        self._controls: Controls | None = None
        self._after_run: Callable[[], None] | None = None
        self._starts_paused = False
        for signal in (self.engine.batchesDone, self.engine.bestFound, self.engine.happened):
            signal.connect(self._receive)
        self.previewer.changed.connect(self._previewed)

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
        return [timeline for number, timeline in self.timelines.items() if number not in self.hidden]

    def begin(self, recipe: Recipe, path: Path | None = None, then: Callable[[], None] = lambda: None) -> None:
        """Leaves the open experiment for a new one."""

        def begin() -> None:
            self._replace(path, [], recipe)
            then()

        self.when_idle(begin)

    def open(self, path: Path, then: Callable[[], None] = lambda: None) -> None:
        def show(loaded: jobs.Loaded) -> None:
            self._replace(path, loaded.timelines, loaded.draft)
            places.remember_file(path)
            if self.selected and self.selected.run.outcome.stop_reason == "interrupted":
                self.announced.emit(Message(self.selected.run.outcome.message, offer=("Continue", self.proceed)))
            then()

        def refuse(error: Exception) -> None:
            self.complain(error)
            self.ended.emit(2)

        self.when_idle(lambda: self.engine.submit(partial(jobs.load, path), show, refuse))

    def save(self, destination: Path) -> None:
        def saved(_: None) -> None:
            self.path, self.draft.touched = destination, self.draft.touched and self.draft.recipe != recipe
            places.remember_file(destination)
            self.stateChanged.emit()

        recipe = self.draft.recipe
        draft = recipe if self.draft.touched or not self.timelines else None
        work = partial(jobs.save, self.engine, self.path, destination, draft)
        self.engine.submit(work, saved, self.complain, beside_training=True)

    def select(self, number: int) -> None:
        self.selected = self.timelines[number]
        if self.phase is Phase.IDLE and not self.draft.touched:
            self._show_settings_of(self.selected)
        self.runsChanged.emit()
        self.stateChanged.emit()

    def set_shown(self, number: int, shown: bool) -> None:
        self.hidden = self.hidden - {number} if shown else self.hidden | {number}
        self.runsChanged.emit()

    def change(self, key: str, value: Any) -> None:
        """Sets a value in the form and, during a run, sends it as an edit. Raises `InputError`."""
        if self._controls is not None:
            edit = Edit.read(0, key, value)
            self.pending.append(Change(key, edit.value))
            self._controls.send(self.pending[-1])
        self.draft.set({key: value})
        if key == "model.source":
            trust.choose(self.draft.recipe)

    def start(self) -> None:
        def begin() -> None:
            recipe = self.draft.recipe
            path = self.path = self.path or places.new_unsaved_path(self.name)
            self._train(lambda launcher: launcher.start(recipe, path))

        self.when_idle(begin)

    def proceed(self, moved: Mapping[str, str] | None = None, *, single_step: bool = False) -> None:
        """Goes on with the paused run, or else with the selected one, taking the form's live values as edits."""
        if self._controls is not None:
            return self._command("step" if single_step else "proceed")
        if self.selected is None or (path := self.path) is None:
            return None
        own, typed, number = self.selected.settings, self.draft.shown, self.selected.run.id
        changes = {key: typed[key] for key in [*SETTINGS, "schedules"] if typed[key] != own[key]}
        fixed = [key for key in changes if key not in SETTINGS or not SETTINGS[key].live]
        if fixed:
            text = f"Run {number} cannot take a change of {listing(fixed)}. Start a new run to use the form as it is."
            return self.announced.emit(
                Message(text, True, (f"Continue run {number} as it was", self._proceed_as_it_was))
            )
        self._train(lambda launcher: launcher.resume(path, number, changes | dict(moved or {})))
        return self._command("step") if single_step else None

    def pause(self) -> None:
        self._command("pause")

    def stop(self) -> None:
        if self._controls is not None:
            self._controls.stop()
            self._enter(Phase.STOPPING)

    def when_idle(self, action: Callable[[], None]) -> None:
        """Does it now, or stops the run, which saves it, and does it then."""
        if self._controls is None:
            action()
        else:
            self._after_run = action
            self.stop()

    def shut_down(self) -> None:
        if self._controls is not None:
            self._after_run = None
            self._controls.stop()
        self.previewer.cancel()
        self._keep_draft()
        self.engine.shut_down()

    def complain(self, error: Exception, retry: Callable[[], None] | None = None) -> None:
        """With `retry`, code that is not trusted yet is put to the user."""
        if isinstance(error, Untrusted) and retry is not None:
            self.announced.emit(Message("Nothing was run: the model's code is not trusted yet.", is_error=True))
            self.consentNeeded.emit(error, retry)
        elif not isinstance(error, Cancelled):
            self.announced.emit(Message(explain(error), is_error=True))

    def _keep_draft(self) -> None:
        if self.path is not None and self.draft.touched and self.path.exists():
            work = partial(jobs.save, self.engine, self.path, self.path, self.draft.recipe)
            self.engine.submit(work, lambda _: None, self.complain)

    def _replace(self, path: Path | None, timelines: list[Timeline], recipe: Recipe | None) -> None:
        self._keep_draft()
        self.announced.emit(None)
        if self.timelines and not self.is_named and self.path != path and recipe != Recipe():
            self.announced.emit(
                Message("The last experiment has no name yet. New shows the start page, where it waits.")
            )
        self.trust_code = False
        self.path, self.timelines, self.hidden = path, {timeline.run.id: timeline for timeline in timelines}, set()
        self.selected = timelines[-1] if timelines else None
        if recipe is None and self.selected is not None:
            self._show_settings_of(self.selected)
        else:
            self.draft.load(recipe or Recipe(), touched=bool(timelines))
            self.previewer.refresh()
        self.replaced.emit()
        self.runsChanged.emit()
        self.stateChanged.emit()

    def _show_settings_of(self, timeline: Timeline) -> None:
        self.previewer.adopt(timeline.run.header, timeline.settings.model_copy(update={"edits": ()}))

    def _proceed_as_it_was(self) -> None:
        if self.selected is not None and self._controls is None:
            limits = {key: self.draft.shown[key] for key in SETTINGS if key.startswith("stop.") and SETTINGS[key].live}
            self._show_settings_of(self.selected)
            self.draft.set(limits)
            self.proceed()

    def _previewed(self) -> None:
        preview = self.previewer.preview
        if preview.data is not None:
            self.draft.expect(preview.data.preprocessing.task)
        if self.phase is Phase.IDLE:
            self.activity = Activity("Opening the data") if self.previewer.reading else None
            self.activityChanged.emit()

    def _train(self, launch: Launch) -> None:
        self._controls, self._starts_paused = self.engine.new_controls(), False
        self.activity = Activity("Starting")
        self.announced.emit(None)
        self._enter(Phase.STARTING)
        work = partial(self.engine.train, launch, self._controls, self.trust_code)
        self.engine.submit(work, self._finished, partial(self._not_trained, launch))

    def _command(self, command: Command) -> None:
        if self._controls is None or self.phase is Phase.STOPPING:
            return
        self._controls.send(command)
        self._starts_paused = command != "proceed"
        if self.phase is not Phase.STARTING:
            self._enter(Phase.PAUSED if self._starts_paused else Phase.TRAINING)

    def _enter(self, phase: Phase) -> None:
        self.phase = phase
        self.stateChanged.emit()

    def _receive(self, message: Tagged) -> None:
        for event in message.events:
            if isinstance(event, Started):
                self._started(event)
            elif isinstance(event, Activity):
                if self.phase is not Phase.IDLE or self.previewer.reading:
                    self.activity = event
                    self.activityChanged.emit()
            elif self.live is not None and self.live.run.id == message.run:
                self._follow(self.live, event)
        if any(isinstance(event, Steps | Measurement) for event in message.events):
            self.advanced.emit()
        if any(isinstance(event, Edit | NewBest) for event in message.events):
            self.marked.emit()

    def _started(self, started: Started) -> None:
        run = started.run
        self.live = self.selected = self.timelines[run.id] = Timeline(run, History([started.earlier]))
        self.gauge = Gauge(started)
        self.hidden.discard(run.id)
        self._show_settings_of(self.live)
        self.draft.set({change.setting: change.value for change in self.pending})
        if notes := [note.text for note in run.notes if note.step == run.outcome.steps]:
            self.announced.emit(Message(" ".join(notes)))
        self.runsChanged.emit()
        if self.phase is Phase.STARTING:
            self._enter(Phase.PAUSED if self._starts_paused else Phase.TRAINING)

    def _follow(self, live: Timeline, event: Event) -> None:
        if isinstance(event, Steps | Measurement | Edit):
            live.add(event)
        elif isinstance(event, NewBest):
            live.best_step = event.step
        elif isinstance(event, Saved):
            self.saved_step = event.step
        if isinstance(event, Edit | Refused):
            if answered := [change for change in self.pending if change.setting == event.setting]:
                self.pending.remove(answered[0])
            self.draft.set({} if answered[1:] else {event.setting: live.settings[event.setting]})
        if isinstance(event, Refused):
            self.complain(InputError(event.message))

    def _finished(self, run: Run) -> None:
        if self.live is not None:
            self.live.refresh(run)
            self.draft.touched = bool(self.pending)
        if run.outcome.stop_reason != "stopped":
            self.announced.emit(Message(run.outcome.message, run.outcome.went_wrong))
        self._become_idle(int(run.outcome.went_wrong))

    def _not_trained(self, launch: Launch, error: Exception) -> None:
        self.complain(error, retry=partial(self._train, launch))
        if isinstance(error, DataMoved):
            self.dataMoved.emit(error)
        self._become_idle(130 if isinstance(error, Cancelled) else 2 if isinstance(error, InputError) else 1)

    def _become_idle(self, status: int) -> None:
        action, self._after_run = self._after_run, None
        self._controls = self.live = self.gauge = self.activity = None
        self.pending = []
        self._enter(Phase.IDLE)
        self.runsChanged.emit()
        self.ended.emit(status)
        if action is not None:
            action()

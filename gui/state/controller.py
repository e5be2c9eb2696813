"""Starting, steering and following the open experiment's run in progress, with no widgets."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from PySide6.QtCore import QObject, Signal

from trainreel.engine.errors import Cancelled, InputError, listing
from trainreel.engine.experiment.events import Activity, Event, NewBest, Refused, Saved, Stalled, Started
from trainreel.engine.experiment.metrics import MetricBlock, MetricHistory
from trainreel.engine.experiment.records import Measurement, Note, Run
from trainreel.engine.models import trust
from trainreel.engine.monitoring.status import StatusGauge
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.runs.branch_request import BranchRequest
from trainreel.engine.settings.catalog import SETTINGS
from trainreel.engine.settings.recipe import Edit, Recipe
from trainreel.engine.training.commands import Change, Command, CommandQueue
from trainreel.gui.state.messages import Message
from trainreel.gui.state.offers import either_branch, recovery_offer
from trainreel.gui.worker import following, places
from trainreel.gui.worker import training as tasks
from trainreel.gui.worker.thread import Ended, RunEvents, Task

if TYPE_CHECKING:
    from trainreel.engine.runs.trials import Trial
    from trainreel.engine.runs.verifying import Verdict
    from trainreel.gui.state.session import Session

_FOLLOWING = "Another process is training run {}. You can steer it from here, and closing the window leaves it be."


class Phase(Enum):
    IDLE = auto()
    STARTING = auto()
    TRAINING = auto()
    PAUSED = auto()
    STOPPING = auto()


class RunController(QObject):
    advanced = Signal()
    """The live run has new steps or measurements."""
    marked = Signal()
    """The live run has a new edit or a new best."""
    activityChanged = Signal()
    saveAsWanted = Signal()
    ended = Signal(int)
    """An attempt to train is over, with the exit status that a command would give."""

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self.live: Timeline | None = None
        self.gauge: StatusGauge | None = None
        self.phase = Phase.IDLE
        self.activity: Activity | None = None
        self.saved_step = 0
        self.pending: list[Change] = []
        """Edits that have been sent, and not yet applied."""
        self.queue: list[Callable[[], None]] = []
        """Runs that start when this one has ended by itself."""
        self.takes_edits = True
        self.stalled = False
        self.is_following = False
        """Whether the live run is another process's."""
        self._session = session
        self._controls: CommandQueue | None = None
        self._after_run: Callable[[], None] | None = None
        self._starts_paused = False
        for signal in (session.engine.batchesDone, session.engine.bestFound, session.engine.eventsReady):
            signal.connect(self._receive)
        session.previewer.changed.connect(self._previewed)

    def change(self, key: str, value: Any) -> None:
        """Sets a value in the form and, during a run, sends it as an edit. Raises `InputError`."""
        if self._controls is not None:
            edit = Edit.read(0, key, value)
            self.pending.append(Change(key, edit.value))
            self._controls.send(self.pending[-1])
        self._session.draft.set({key: value})
        if key == "model.source":
            trust.choose(self._session.draft.recipe)

    def start(self) -> None:
        self.when_idle(lambda: self._start(self._session.draft.recipe, None))

    def repeat(self, recipe: Recipe, seeds: int) -> None:
        """Over the recipe's own seed and those after it."""

        def begin() -> None:
            group, first = uuid4().hex, recipe.training.seed
            recipes = [recipe.changed({"training.seed": (first + more) % 2**32}) for more in range(seeds)]
            self.queue = [partial(self._start, one, group) for one in recipes[1:]]
            self._start(recipes[0], group)

        self.when_idle(begin)

    def proceed(self, *, single_step: bool = False) -> None:
        """Goes on with the paused run, or else with the selected one, taking the form's live values as edits."""
        session = self._session
        if self._controls is not None:
            return self._command("step" if single_step else "proceed")
        if session.selected is None:
            return None
        own, typed, number = session.selected.settings, session.draft.shown, session.selected.run.id
        changes = {key: typed[key] for key in [*SETTINGS, "schedules"] if typed[key] != own[key]}
        fixed = [key for key in changes if key not in SETTINGS or not SETTINGS[key].live]
        if fixed:
            text = f"Run {number} cannot take a change of {listing(fixed)}. Start a new run to use the form as it is."
            as_it_was = f"Continue run {number} as it was", self.proceed_as_it_was
            return session.messagePosted.emit(Message(text, True, as_it_was))
        self._launch(tasks.resume(self._path(), number, changes), self._trained)
        return self._command("step") if single_step else None

    def proceed_as_it_was(self) -> None:
        session = self._session
        if session.selected is not None and self._controls is None:
            shown = session.draft.shown
            limits = {key: shown[key] for key in SETTINGS if key.startswith("stop.") and SETTINGS[key].live}
            session.show_settings_of(session.selected)
            session.draft.set(limits)
            self.proceed()

    def branch(self, number: int, fork: BranchRequest, *, paused: bool = False) -> None:
        def begin() -> None:
            self._launch(tasks.branch(self._path(), number, fork), self._trained)
            if paused:
                self.pause()

        self.when_idle(begin)

    def try_edit(self, number: int, changes: Mapping[str, Any], steps: int) -> None:
        """From the run's present state. If it is training, it stops there first."""

        def begin() -> None:
            fork = BranchRequest(self._session.timelines[number].run.outcome.saved_step, changes, steps=steps)
            self._launch(tasks.try_edit(self._path(), number, fork), self._tried, takes_edits=False)

        self.when_idle(begin)

    def verify(self, number: int) -> None:
        task = tasks.verify(self._path(), number)
        self.when_idle(lambda: self._launch(task, self._verified, takes_edits=False))

    def follow(self, number: int) -> None:
        """A run that another process is training."""

        def done(run: Run | None) -> None:
            self._become_idle(0 if run is None else self._trained(run))

        def failed(error: Exception) -> None:
            session.report_error(error)
            self._become_idle(2)

        session = self._session
        self._controls, self.is_following = session.engine.new_controls(), True
        self._enter(Phase.STARTING)
        session.engine.submit(
            partial(following.follow, session.engine, self._path(), number, self._controls), done, failed
        )

    def pause(self) -> None:
        self._command("pause")

    def unpause(self) -> None:
        self._command("proceed")

    def stop(self) -> None:
        self.queue = []
        if self._controls is not None:
            self._controls.stop()
            self._enter(Phase.STOPPING)

    def when_idle(self, action: Callable[[], None]) -> None:
        """Does it now, or stops the run, which saves it, and does it then."""
        if self._controls is None:
            action()
        elif self.stalled:
            self._announce_stall("The run cannot be saved yet.")
        else:
            self.abandon()
            self._after_run = action

    def abandon(self) -> None:
        """Stops the run or, if it is another process's, leaves it training."""
        self._after_run = None
        if self.is_following and self._controls is not None:
            self._controls.send("let go")
        else:
            self.stop()

    def moment_of(self, timeline: Timeline) -> int:
        """The step of the weights that a view of this run would get."""
        if timeline is not self.live:
            return timeline.run.outcome.saved_step
        return self.saved_step if self.is_following else len(timeline.steps)

    def _path(self) -> Path:
        session = self._session
        session.path = session.path or places.new_unsaved_path(session.name)
        return session.path

    def _start(self, recipe: Recipe, repeat: str | None) -> None:
        self._launch(tasks.start(self._path(), recipe, repeat), self._trained)

    def _launch(self, task: Task, done: Callable[[Any], int], *, takes_edits: bool = True) -> None:
        """`done` takes the task's result, and gives an exit status."""

        def failed(error: Exception) -> None:
            self.queue = []
            session.report_error(error, retry=partial(self._launch, task, done, takes_edits=takes_edits))
            self._become_idle(130 if isinstance(error, Cancelled) else 2 if isinstance(error, InputError) else 1)

        session = self._session
        self._controls, self._starts_paused, self.takes_edits = session.engine.new_controls(), False, takes_edits
        self.activity = Activity("Starting")
        session.messagePosted.emit(None)
        self._enter(Phase.STARTING)
        work = partial(session.engine.launch, task, self._controls, session.trust_code)
        session.engine.submit(work, lambda result: self._become_idle(done(result)), failed)

    def _trained(self, run: Run) -> int:
        outcome, timeline = run.outcome, self._session.timelines[run.id]
        if outcome.stop_reason != "stopped" and not self.queue:
            self._session.messagePosted.emit(
                recovery_offer(self._session, timeline) or Message(outcome.message, outcome.went_wrong)
            )
        self.queue = [] if outcome.stop_reason == "failed" else self.queue
        return int(outcome.went_wrong)

    def _tried(self, trial: "Trial") -> int:
        self._session.timelines[trial.changed.id].refresh(trial.changed)
        self._session.messagePosted.emit(either_branch(self._session, trial))
        return 0

    def _verified(self, verdict: "Verdict") -> int:
        self._session.messagePosted.emit(Message(verdict.message, not verdict.verified))
        return int(not verdict.verified)

    def _previewed(self) -> None:
        previewer = self._session.previewer
        if previewer.preview.data is not None:
            self._session.draft.expect(previewer.preview.data.preprocessing.task)
        if self.phase is Phase.IDLE:
            self.activity = Activity("Opening the data") if previewer.reading else None
            self.activityChanged.emit()

    def _command(self, command: Command) -> None:
        if self._controls is None or self.phase is Phase.STOPPING:
            return
        self._controls.send(command)
        self._starts_paused = command != "proceed"
        if self.phase is not Phase.STARTING:
            self._enter(Phase.PAUSED if self._starts_paused else Phase.TRAINING)

    def _enter(self, phase: Phase) -> None:
        self.phase = phase
        self._session.stateChanged.emit()

    def _receive(self, message: RunEvents) -> None:
        for event in message.events:
            if isinstance(event, Started):
                self._started(event)
            elif isinstance(event, Note):
                self._session.messagePosted.emit(Message(event.text, offer=None if self.live else ("Stop", self.stop)))
            elif isinstance(event, Activity):
                if self.phase is not Phase.IDLE or self._session.previewer.reading:
                    self.activity = event
                    self.activityChanged.emit()
            elif self.live is not None and self.live.run.id == message.run:
                self._follow(self.live, event)
        if any(isinstance(event, MetricBlock | Measurement) for event in message.events):
            self.advanced.emit()
        if any(isinstance(event, Edit | NewBest) for event in message.events):
            self.marked.emit()

    def _started(self, started: Started) -> None:
        session, run = self._session, started.run
        self.live = session.selected = session.timelines[run.id] = Timeline(run, MetricHistory([started.earlier]))
        self.gauge, self.saved_step = StatusGauge(started), run.outcome.saved_step
        places.remember_file(self._path())
        session.set_shown(run.id, True)
        session.show_settings_of(self.live)
        session.draft.set({change.setting: change.value for change in self.pending})
        notes = [note.text for note in run.notes if note.step == run.outcome.steps]
        if self.is_following:
            notes, self._starts_paused = [_FOLLOWING.format(run.id)], run.outcome.paused
        session.messagePosted.emit(Message(" ".join(notes)) if notes else None)
        session.pick(None)
        session.runsChanged.emit()
        if self.phase is Phase.STARTING:
            self._enter(Phase.PAUSED if self._starts_paused else Phase.TRAINING)

    def _follow(self, live: Timeline, event: Event | Ended) -> None:
        session = self._session
        if isinstance(event, MetricBlock | Measurement | Edit):
            live.add(event)
        elif isinstance(event, NewBest):
            live.best_step = event.step
        elif isinstance(event, Saved):
            self.saved_step = event.step
        elif isinstance(event, Stalled):
            self._announce_stall(event.problem)
        elif isinstance(event, Ended):
            live.refresh(replace(event.run, label=live.run.label))
            session.draft.touched = bool(self.pending)
        if isinstance(event, Edit | Refused):
            if answered := [change for change in self.pending if change.setting == event.setting]:
                self.pending.remove(answered[0])
            session.draft.set({} if answered[1:] else {event.setting: live.settings[event.setting]})
        if isinstance(event, Refused):
            session.report_error(InputError(event.message))

    def _announce_stall(self, problem: str | None) -> None:
        self.stalled = problem is not None
        text = f"{problem} The run is paused, with nothing lost, until there is room or you save it somewhere else."
        give_up = f"Give up the steps after {self.saved_step:,}", self.stop
        self._session.messagePosted.emit(problem and Message(text, True, ("Save as…", self.saveAsWanted.emit), give_up))
        self._session.stateChanged.emit()

    def _become_idle(self, status: int) -> None:
        action, self._after_run = self._after_run or (self.queue.pop(0) if self.queue else None), None
        self._controls = self.live = self.gauge = self.activity = None
        self.pending, self.takes_edits, self.stalled, self.is_following = [], True, False, False
        self._enter(Phase.IDLE)
        self._session.runsChanged.emit()
        self.ended.emit(status)
        if action is not None:
            action()

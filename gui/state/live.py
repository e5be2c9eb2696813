"""The one interface through which the window sees a run in progress, wherever that run trains."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from typing import Any, Literal

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.events import PAUSED, Activity, Event, Moved, NewBest, Refused, Saved, Stalled, Started
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.records import Measurement, Note
from trainreel.engine.monitoring.recovery import first_broken_step
from trainreel.engine.monitoring.scheduled import scheduled_value
from trainreel.engine.monitoring.status import StatusGauge
from trainreel.engine.settings.fixes import FIX_KEYS
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.settings.tuned.filling import CHOSE
from trainreel.engine.training.commands import Change, CommandQueue
from trainreel.gui.state.experiment import Experiment, OpenRun
from trainreel.gui.state.messages import Message
from trainreel.gui.state.rolling_back import NOT_A_REPLAY, offer_to_roll_back
from trainreel.gui.worker.job import Ended, Job


class Phase(Enum):
    """What the window is doing. Which commands and fields are enabled follows from it."""

    EMPTY = auto()
    """Nothing is open, and the start page shows."""
    IDLE = auto()
    STARTING = auto()
    """A run is being built or replayed."""
    TRAINING = auto()
    PAUSED = auto()
    STALLED = auto()
    """A run is held because its file cannot be written."""
    STOPPING = auto()
    LEAVING = auto()
    """The experiment is closed. Its run may still be stopping, and the next experiment may be loading."""


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What the window can do with a run in progress. Each place where a run can train declares its own."""

    takes_edits: bool = True
    shares_file: bool = True
    """Whether the window may meanwhile save the experiment, delete from it, and replace this run with another."""
    shows_present_weights: bool = True
    """Whether views see the weights as they are now, rather than those of the last snapshot."""
    notice: str = ""
    """What to tell the user when it begins. `{}` stands for the run's id."""


LOCAL = Capabilities()
FIXED_COURSE = Capabilities(takes_edits=False)
"""A trial or a replay."""
OTHER_PROCESS = Capabilities(
    shares_file=False,
    shows_present_weights=False,
    notice="Another process is training run {}. You can steer it from here, and closing the window leaves it be.",
)
ROLLED_BACK = replace(OTHER_PROCESS, notice=f"Your loop has rolled back, and goes on as run {{}}. {NOT_A_REPLAY}")
IN_SWEEP = replace(OTHER_PROCESS, notice="You are steering run {} of the sweep, whose other runs go on as they are.")
GROWING_LOG = replace(OTHER_PROCESS, takes_edits=False, notice="The log of run {} is still being written.")


def capabilities_elsewhere(run: OpenRun) -> Capabilities:
    """Return what the window can do with a run that another process writes."""
    if run.record.why_not("steer"):
        return GROWING_LOG
    if run.sweep is not None:
        return IN_SWEEP
    return ROLLED_BACK if run.external and run.external.origin else OTHER_PROCESS


class RunLink:
    """A run in progress: a job that brings its events, a queue that takes its commands, and what it can do.

    For a run on the engine thread, the queue is the job's own, so cancelling the job stops the run. A run that
    trains elsewhere has a queue apart, which its job passes on, so cancelling the job only stops following it.
    """

    def __init__(self, experiment: Experiment, job: Job, commands: CommandQueue, capabilities: Capabilities) -> None:
        self.experiment = experiment
        self.job = job
        self.capabilities = capabilities
        self.run: OpenRun | None = None
        """None until it has started."""
        self.gauge: StatusGauge | None = None
        self.saved_step = 0
        self.pending: list[Change] = []
        """Edits that have been sent, and not yet applied."""
        self.stall: Stalled | None = None
        """Why the run is held, if it is."""
        self._commands = commands
        self._is_paused = False
        self._was_found_paused = False
        self._is_broken = False

    @property
    def phase(self) -> Phase:
        if self.stall is not None:
            return Phase.STALLED
        if self._commands.stops or self.job.is_cancelled:
            return Phase.STOPPING
        if self.run is None:
            return Phase.STARTING
        return Phase.PAUSED if self._is_paused else Phase.TRAINING

    @property
    def is_yet_to_obey(self) -> bool:
        """Whether a run elsewhere has been told to pause or to go on, and its file does not show that yet."""
        return not self.capabilities.shares_file and self._is_paused != self._was_found_paused

    def value_of(self, key: str) -> Any:
        """Return the value that a live setting has now, or will have once the edits that were sent have applied."""
        if sent := [change.value for change in self.pending if change.setting == key]:
            return sent[-1]
        if self.run is None:
            return self.experiment.form.shown[key]
        timeline = self.run.timeline
        is_just_edited = any(edit.setting == key and edit.step == len(timeline.steps) for edit in timeline.edits)
        scheduled = None if is_just_edited else scheduled_value(timeline, key)
        return timeline.settings[key] if scheduled is None else float(f"{scheduled:.6g}")

    def edit(self, key: str, value: object) -> None:
        """Send an edit, or raise `InputError` if the run cannot take it."""
        if not self.capabilities.takes_edits:
            raise InputError("Settings are fixed during a trial or a replay. Wait for its end, or stop it.")
        self.pending.append(Change(key, Edit.read(0, key, value).value))
        self._commands.send(self.pending[-1])

    def send(self, command: Literal["pause", "proceed", "step"]) -> None:
        self._commands.send(command)
        self._is_paused = command != "proceed"

    def stop(self) -> None:
        self._commands.stop()

    def drop_pending(self) -> None:
        """Show the run's own values again, since the edits that were sent cannot reach it."""
        dropped, self.pending = self.pending, []
        self._is_paused = self._was_found_paused
        if self.run is not None:
            settings = self.run.timeline.settings
            self.experiment.form.show_values({change.setting: settings[change.setting] for change in dropped})

    def note_activity(self, activity: Activity | None) -> bool:
        """Take what a followed run is doing, since others can pause it too. Return whether that is news."""
        if self.capabilities.shares_file or self.run is None or activity is None:
            return False
        is_paused = activity == PAUSED
        if is_paused == self._was_found_paused:  # a command from here may still be on its way
            return False
        self._is_paused = self._was_found_paused = is_paused
        return True

    def post_stall(self) -> None:
        assert self.stall is not None, "the run is held"
        messenger = self.experiment.messenger
        cure, stop = "there is room", f"Give up the steps after {self.saved_step:,}"
        if self.stall.is_gone:
            cure, stop = "the file is back", "Stop, and keep a copy"
        text = f"{self.stall.problem} The run is paused, with nothing lost, until {cure} or you save it somewhere else."
        save_as = "Save as…", partial(messenger.ask_to_save, self.experiment)
        messenger.post(Message(text, True, save_as, (stop, self.stop), stays=True))

    def receive(self, event: Event | Ended) -> None:
        messenger = self.experiment.messenger
        if isinstance(event, Started):
            self._start(event)
        elif isinstance(event, Note) and not event.command:
            messenger.post(Message(event.text, offer=None if self.run else ("Stop", self.stop)))
            if event.fixed and self.run is not None:
                self.run.timeline.add(event)
        elif isinstance(event, Saved):
            self.saved_step = event.step
        elif isinstance(event, Stalled):
            self.stall = None if event.problem is None else event
            if event.problem is None:
                messenger.post(None)
            else:
                self.post_stall()
        elif isinstance(event, Moved):
            self.experiment.take_name(event.path)
            messenger.post(Message(event.text))
        elif isinstance(event, Ended):
            self.experiment.update_run(event.run)
            if not self.pending and self.experiment.external is None:
                self.experiment.draft.mark_saved()
        elif self.run is not None:
            self._advance(self.run, event)

    def _start(self, started: Started) -> None:
        record = started.run
        self.gauge = StatusGauge(started)
        self.saved_step = record.outcome.saved_step
        # A pause that was sent while it started holds, but a trial's second branch starts afresh.
        self._is_paused = record.outcome.paused or (self._is_paused and self.run is None)
        self._was_found_paused = record.outcome.paused
        self.run = self.experiment.begin_run(started)
        if self.pending:
            self.experiment.form.show_values({change.setting: change.value for change in self.pending})
        new = [note.text for note in record.notes if note.step == record.outcome.steps]
        notes = " ".join(text for text in new if CHOSE not in text)  # the form shows those choices
        text = self.capabilities.notice.format(record.id) or notes
        self.experiment.messenger.post(Message(text) if text else None)
        self._watch_loss(self.run, self.run.timeline.steps)

    def _watch_loss(self, run: OpenRun, steps: MetricBlock) -> None:
        """Offer to roll back once the loss is not finite. Unlike Trainreel's, a user's loop does not stop for that."""
        if run.record.why_not("roll_back") or steps.loss() is None:
            return
        was_broken, self._is_broken = self._is_broken, first_broken_step(steps) is not None
        if self._is_broken and not was_broken:
            offer_to_roll_back(run)

    def _advance(self, run: OpenRun, event: Event) -> None:
        if isinstance(event, MetricBlock | Measurement | Edit | Note):
            run.timeline.add(event)
        elif isinstance(event, NewBest):
            run.timeline.best_step = event.step
        if isinstance(event, MetricBlock):
            self._watch_loss(run, event)
        if isinstance(event, Edit | Refused) and event.setting in run.timeline.settings.settings:  # not a command
            waiting = [change for change in self.pending if change.setting == event.setting]
            if waiting:
                self.pending.remove(waiting[0])
            # The form shows the run's value, unless a later edit of the same setting is still on its way.
            shown = {} if len(waiting) > 1 else {event.setting: run.timeline.settings[event.setting]}
            if event.setting not in FIX_KEYS:  # which the `FixController` shows
                self.experiment.form.show_values(shown)
        if isinstance(event, Refused):
            self.experiment.messenger.post(Message(event.message, is_error=True))


@dataclass(frozen=True)
class LiveEdit:
    """An edit that the user has sent to a run, with the value that it replaced."""

    link: RunLink
    key: str
    before: Any
    after: Any

    @property
    def is_external(self) -> bool:
        """Whether it went to a user's own loop, whose settings never enter the draft."""
        return self.link.run is not None and self.link.run.external is not None

    def is_for(self, link: RunLink) -> bool:
        """Say whether this link leads to the run that was edited, which may have been continued since."""
        return link is self.link or (link.run is not None and link.run is self.link.run)

"""The one kind of work that the engine thread does, what that work has at hand, and how it reports."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.errors import Cancelled, InputError
from trainreel.engine.experiment.anchor import Anchor, FileGone
from trainreel.engine.experiment.events import Activity, Event, Moved, Stalled, Started
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.records import Note, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.training.commands import CommandQueue
from trainreel.gui.worker.sweeping import BackgroundSweep

if TYPE_CHECKING:
    from trainreel.engine.analysis.inspector import RunInspector
    from trainreel.engine.data.prepare.opening import OpenedData
    from trainreel.engine.remote.link import Link
    from trainreel.engine.runs.building import Builder
    from trainreel.engine.runs.handed import HandedObjects
    from trainreel.engine.runs.live import LiveRun

_SIGNAL_SECONDS = 0.095
"""The mean time between signals. One that a long block makes late is made up for by the next."""


@dataclass(frozen=True)
class Ended:
    """The last event of a run, with its final record."""

    run: Run


class EventBuffer:
    """Holds one job's events, and hands them to `send` about ten times a second with the id of their run."""

    def __init__(self, send: Callable[[int, list[Event | Ended]], None]) -> None:
        self._send = send
        self._run = 0
        self._gathered: list[Event | Ended] = []
        self._activity: Activity | None = None
        self._sent_activity: Activity | None = None
        self._due_at = 0.0

    def add(self, event: Event | Ended) -> None:
        if isinstance(event, Activity):
            self._activity = event
            is_new = self._sent_activity is None or self._sent_activity.name != event.name
            if is_new and not self._run:
                self.flush()  # nothing more may come for a while
            elif event.share is not None:
                self.flush_if_due()
        elif isinstance(event, Started | Note | Stalled | Moved | Ended):
            self.flush()
            if isinstance(event, Started):
                self._run = event.run.id
            self._send(self._run, [event])
            if isinstance(event, Ended):
                self._run = 0
        else:
            self._gathered.append(event)

    def flush_if_due(self) -> None:
        late = time.monotonic() - self._due_at
        if late >= 0:
            self.flush()
            self._due_at -= min(late, _SIGNAL_SECONDS / 2)

    def flush(self) -> None:
        events, self._gathered = self._gathered, []
        self._due_at = time.monotonic() + _SIGNAL_SECONDS
        if self._activity is not None and self._activity != self._sent_activity:
            events.append(self._activity)
            self._sent_activity = self._activity
        self._send(self._run, events)


@dataclass(eq=False)
class ExperimentFile:
    """The engine thread's half of an open experiment. Only jobs read or change it, so they see it in job order."""

    path: Path | None = None
    """None until the first run or save. Save as changes it."""
    trust_code: bool = False
    """Whether the command line has agreed to the experiment's code."""
    _: KW_ONLY
    live: "LiveRun | None" = None
    """The run that the engine thread is training in this file."""
    sweep: BackgroundSweep | None = None
    """The last sweep that this window has begun in this file."""
    anchor: Anchor | None = None
    """Holds the file open, once there is one."""
    handed: "HandedObjects | None" = None
    """The objects that `trainreel.show` was given. This is set once, so the window may ask which there are."""
    remote: "Link | None" = None
    """The link to the machine that has the experiment, if `path` is only its mirror. Any thread may use it."""

    @property
    def running_sweep(self) -> BackgroundSweep | None:
        return self.sweep if self.sweep is not None and self.sweep.is_alive else None

    def refuse_if_remote(self) -> None:
        if self.remote is not None:
            raise InputError(self.remote.why_not())

    def loss(self) -> FileGone | None:
        """Return what has become of the file, if its path no longer leads to it."""
        if self.live is not None:
            return self.live.file_loss()
        if self.anchor is None or self.anchor.is_in_place:
            return None
        if not self.anchor.matches_file_in_place():
            return self.anchor.loss()
        self.anchor = Anchor(self.anchor.home)
        return None


class Role(Enum):
    """How a job shares the engine thread with training."""

    RUN = auto()
    """It trains, follows or replays a run, and lets later jobs go between its blocks."""
    ERRAND = auto()
    """A run in progress counts its time as a pause."""
    REFRESH = auto()
    """It renews a view of a run in progress, whose speed shows the cost. It reports no progress."""


@dataclass(frozen=True, eq=False)
class Job:
    """A function for the engine thread, with the experiment and the run that it is about."""

    work: Callable[["JobContext"], Any]
    file: ExperimentFile
    run: int
    """The run's id in that file, or 0 if the job is about no run."""
    role: Role
    commands: CommandQueue

    def cancel(self) -> None:
        """Make the job fail with `Cancelled`. A run that has begun stops in good order instead, and keeps its work."""
        self.commands.stop()

    @property
    def is_cancelled(self) -> bool:
        return self.commands.stops > 0


class DataCache:
    """Keeps the data that was prepared last, so that a new run on it starts at once."""

    def __init__(self) -> None:
        self._last: tuple[str, PreparedData] | None = None

    def prepare(self, opened: "OpenedData", on_progress: ProgressCallback) -> PreparedData:
        if self._last is not None and self._last[0] == opened.key:
            return self._last[1]
        self._last = None  # first, so that two sets of data are never in memory
        data = opened.prepare(on_progress)
        self._last = (opened.key, data) if opened.key else None
        return data


@dataclass(frozen=True)
class JobContext:
    """What a job's function is handed on the engine thread. Nothing here imports torch until it is needed."""

    job: Job
    events: EventBuffer
    cache: DataCache

    @property
    def path(self) -> Path:
        """The experiment's path. If that has come to lead nowhere, or to another file, this raises `FileGone`."""
        file = self.job.file
        assert file.path is not None, "an experiment with a run has a file"
        if loss := file.loss():
            raise loss
        return file.path

    def on_progress(self, activity: str, share: float) -> None:
        if self.job.is_cancelled:
            raise Cancelled
        self.events.add(Activity(activity, share))

    def builder(self) -> "Builder":
        self.job.file.refuse_if_remote()
        self.events.add(Activity("Loading PyTorch"))
        from trainreel.engine.data.datasets.workers import Workers
        from trainreel.engine.runs.building import Builder
        from trainreel.engine.runs.handed import HandedBuilder

        file = self.job.file
        options: dict[str, Any] = {"trust_code": file.trust_code, "can_ask": True, "prepare": self.cache.prepare}
        options["workers"] = Workers(start_method="spawn")  # a fork would copy Qt's locks, and not its threads
        if file.handed is None:
            return Builder(self.job.commands, self._on_event, **options)
        return HandedBuilder(self.job.commands, self._on_event, user=file.handed.user, handed=file.handed, **options)

    def inspector(self) -> "RunInspector":
        builder = self.builder()
        from trainreel.engine.analysis.inspector import RunInspector

        return RunInspector(builder, Reel(self.path), self.job.run, self._live_run())

    def saved_reel(self) -> Reel:
        """Return the file, once it holds the present state of the job's run."""
        if live := self._live_run():
            live.save()
        return Reel(self.path)

    def holding_file(self) -> AbstractContextManager[object]:
        """Take the file's lock, unless this window's run or sweep has it already."""
        file = self.job.file
        file.refuse_if_remote()
        return nullcontext() if file.live or file.running_sweep else holding(self.path)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Moved):
            self.job.file.path = event.path
        self.events.add(event)

    def _live_run(self) -> "LiveRun | None":
        live = self.job.file.live
        return live if live and live.number == self.job.run else None

"""The one thread that does all torch work and reads all files. Its signals carry frozen messages only."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from PySide6.QtCore import QObject, QThread, Signal

from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.error_log import logged
from trainreel.engine.errors import CheckFailed, explain
from trainreel.engine.experiment.events import Activity, EpochEnd, Event, NewBest, Refused, Saved, Stalled, Started
from trainreel.engine.experiment.metrics import MetricBlock, MetricHistory
from trainreel.engine.experiment.records import Measurement, Note, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.training.commands import CommandQueue

if TYPE_CHECKING:
    from trainreel.engine.data.prepare.opening import OpenedData
    from trainreel.engine.runs.launch import Launcher
    from trainreel.engine.runs.live import LiveRun

Result = TypeVar("Result")
Train = Callable[["LiveRun"], Run]
Task = Callable[["Launcher", Train], object]
"""It launches runs, and hands each to `Train`."""

_Answer = tuple[int, Any, Exception | None]

_SIGNAL_SECONDS = 0.085
"""With the rest of a block, that makes ten signals a second."""


@dataclass(frozen=True)
class Ended:
    run: Run


@dataclass(frozen=True)
class RunEvents:
    """Events of one run, gathered since the last signal. The run is 0 before it has a number."""

    run: int
    events: tuple[Event | Ended, ...]


@dataclass(frozen=True)
class _Job:
    ticket: int
    work: Callable[[], Any]
    beside_training: bool
    on_the_clock: bool


class EngineThread(QThread):
    """Runs jobs in order. During a run, those marked `beside_training` go in between its blocks."""

    batchesDone = Signal(object)
    epochsDone = Signal(object)
    bestFound = Signal(object)
    eventsReady = Signal(object)
    _answered = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        # The GUI thread's own.
        self._tickets = count()
        self._callbacks: dict[int, tuple[Callable[[Any], None], Callable[[Exception], None]]] = {}
        self._answered.connect(self._deliver)
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        # The engine thread's own.
        self._postponed: deque[_Job | None] = deque()
        self._live: LiveRun | None = None
        self._prepared: tuple[str, PreparedData] | None = None
        self._run = 0
        self._gathered: list[Event] = []
        self._activity: Activity | None = None
        self._sent_activity: Activity | None = None
        self._sent_at = 0.0

    @property
    def busy(self) -> bool:
        return bool(self._callbacks)

    def submit(
        self,
        work: Callable[[], Result],
        done: Callable[[Result], None],
        failed: Callable[[Exception], None],
        *,
        beside_training: bool = False,
        on_the_clock: bool = False,
    ) -> None:
        """`work` runs on this thread, and must touch no widget. `done` or `failed` runs on the GUI's."""
        job = _Job(next(self._tickets), work, beside_training, on_the_clock)
        self._callbacks[job.ticket] = (done, failed)
        self._jobs.put(job)
        self.start()  # it does nothing once the thread runs

    def new_controls(self) -> CommandQueue:
        return CommandQueue(self._between_blocks, attended=True)

    def shut_down(self) -> None:
        """Waits for the jobs already given. Stop any run first."""
        if self.isRunning():
            self._jobs.put(None)
            self.wait()

    # The rest runs on the engine thread.

    def run(self) -> None:
        while (job := self._postponed.popleft() if self._postponed else self._jobs.get()) is not None:
            self._do(job)
            self._activity = self._sent_activity = None

    def launch(self, task: Task, controls: CommandQueue, trust_code: bool) -> object:
        self.report(Activity("Loading PyTorch"))
        from trainreel.engine.runs.building import Builder
        from trainreel.engine.runs.launch import Launcher

        return task(Launcher(Builder(controls, self.report, trust_code=trust_code, prepare=self.prepare)), self._train)

    def finish(self, run: Run | None) -> Run | None:
        """Sends what is left of a run's events, and then its record if it has ended."""
        self._send()
        if run is not None:
            self.eventsReady.emit(RunEvents(self._run, (Ended(run),)))
        self._live, self._run = None, 0
        return run

    def live_in(self, path: Path) -> "LiveRun | None":
        return self._live if self._live and self._live.path == path else None

    def saved(self, path: Path, run: int) -> Reel:
        """The file, with the run's present state in it if it is training."""
        if (live := self.live_in(path)) and live.number == run:
            live.save()
        return Reel(path)

    def prepare(self, opened: "OpenedData", on_progress: ProgressCallback) -> PreparedData:
        """Keeps the last data, so that a new run on it starts at once."""
        if self._prepared is not None and self._prepared[0] == opened.key:
            return self._prepared[1]
        self._prepared = None
        data = opened.prepare(on_progress)
        self._prepared = (opened.key, data) if opened.key else None
        return data

    def report(self, event: Event) -> None:
        if isinstance(event, Activity):
            self._activity = event
            if not self._run and (self._sent_activity is None or self._sent_activity.name != event.name):
                self._send()  # nothing more may come for a while
            elif self._sent_activity is None or event.share is not None:
                self._send_if_due()
        elif isinstance(event, Started | Note | Stalled):
            self._run = event.run.id if isinstance(event, Started) else self._run
            self.eventsReady.emit(RunEvents(self._run, (event,)))
        else:
            self._gathered.append(event)

    def _train(self, live: "LiveRun") -> Run:
        self._live, run = live, None
        try:
            run = live.train()
        finally:
            self.finish(run)
        return run

    def _between_blocks(self) -> None:
        self._send_if_due()
        while not self._jobs.empty():
            if (job := self._jobs.get()) is None or not job.beside_training:
                self._postponed.append(job)
                continue
            with self._live.held(on_the_clock=job.on_the_clock) if self._live else nullcontext():
                self._do(job)

    def _do(self, job: _Job) -> None:
        answer: _Answer
        try:
            answer = (job.ticket, job.work(), None)
        except Exception as error:
            if where := logged(error):
                error = CheckFailed(explain(error) + where)
            # The traceback's frames hold tensors, which must not cross to the GUI thread.
            error.__cause__ = error.__context__ = None
            answer = (job.ticket, None, error.with_traceback(None))
        self._answered.emit(answer)

    def _send_if_due(self) -> None:
        if time.monotonic() - self._sent_at >= _SIGNAL_SECONDS:
            self._send()

    def _send(self) -> None:
        """Queued signals are neither merged nor bounded, so each carries all that has gathered."""
        events, self._gathered, self._sent_at = self._gathered, [], time.monotonic()
        if self._activity is not None and self._activity != self._sent_activity:
            events.append(self._activity)
            self._sent_activity = self._activity
        blocks = [event for event in events if isinstance(event, MetricBlock)]
        for signal, own in (
            # First, since an edit of the display period decides how the steps after it are averaged.
            (self.eventsReady, [event for event in events if isinstance(event, Edit | Refused)]),
            (self.batchesDone, [MetricHistory(blocks).steps] if blocks else []),
            (self.epochsDone, [event for event in events if isinstance(event, EpochEnd)]),
            (self.eventsReady, [event for event in events if isinstance(event, Measurement | Saved | Activity)]),
            (self.bestFound, [event for event in events if isinstance(event, NewBest)]),
        ):
            if own:
                signal.emit(RunEvents(self._run, tuple(own)))

    def _deliver(self, answer: _Answer) -> None:
        """On the GUI thread."""
        ticket, result, error = answer
        done, failed = self._callbacks.pop(ticket)
        if error is None:
            done(result)
        else:
            failed(error)

"""Starting, stopping and resuming a sweep, and saying how it has ended."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Signal

from trainreel.engine.errors import Cancelled, InputError
from trainreel.engine.monitoring.sweep_notes import targets_text
from trainreel.engine.monitoring.sweeps import SweepReport
from trainreel.engine.settings.sweeps import Sweep
from trainreel.engine.sweeps.events import Notice
from trainreel.gui.state.catching_up import catch_up_with_file
from trainreel.gui.state.experiment import Experiment
from trainreel.gui.state.messages import Message, Messenger
from trainreel.gui.state.sweeps import progress_text
from trainreel.gui.worker import following, training
from trainreel.gui.worker.sweeping import BackgroundSweep, SweepEnded, SweepNews
from trainreel.gui.worker.thread import EngineThread

WhenIdle = Callable[[Experiment, Callable[[], None]], None]


class SweepController(QObject):
    """Has one sweep in progress at a time. Its runs reach the window through the file, like another process's."""

    started = Signal()
    changed = Signal()
    """A sweep has been started, has been listed, has been told to stop, or has ended."""
    fileChanged = Signal()
    """One of its runs has begun or ended."""
    finished = Signal(object)
    """The `SweepReport` of a sweep that has come to its end."""
    ended = Signal(int)
    """An attempt at a sweep is over, with the exit status that a command would give."""
    _told = Signal(object, object)

    def __init__(self, engine: EngineThread, messenger: Messenger, when_idle: WhenIdle, parent: QObject) -> None:
        super().__init__(parent)
        self.own: BackgroundSweep | None = None
        """The sweep that this window runs."""
        self.jobs: int | None = None
        """The number of workers that was last chosen, or None to leave that to the machine."""
        self._engine = engine
        self._messenger = messenger
        self._when_idle = when_idle
        self._experiment: Experiment | None = None
        self._again: Callable[[], None] = lambda: None
        self._after: Callable[[], None] | None = None
        self._stops_elsewhere = False
        self._is_listed = self._is_new = False
        self._told.connect(self._receive)

    @property
    def is_starting(self) -> bool:
        """Whether this window has begun a sweep, and has not seen it in the file yet."""
        return self.own is not None and not self._is_listed

    @property
    def is_starting_anew(self) -> bool:
        """Whether the sweep that is starting has no runs to show yet, as one that is continued has."""
        return self.is_starting and self._is_new

    @property
    def is_stopping(self) -> bool:
        return self.own.stops > 0 if self.own else self._stops_elsewhere

    def start(self, experiment: Experiment, what: Sweep | str) -> None:
        """Run a new sweep, or go on with the stored one of this name."""

        def begin() -> None:
            self.own = own = BackgroundSweep(what, self.jobs, self._told.emit)
            self._experiment, self._again, self._is_listed = experiment, partial(self.start, experiment, what), False
            self._is_new = isinstance(what, Sweep)
            work = partial(training.begin_sweep, own, experiment.name)
            experiment.submit(work, lambda _: None, lambda error: self._receive(own, SweepEnded(error)))
            self._messenger.post(None)
            self.started.emit()
            self.changed.emit()

        self._when_idle(experiment, begin)

    def stop(self, experiment: Experiment) -> None:
        """Stop the experiment's sweep, wherever it runs."""
        if self.own is not None:
            self.own.stop()
        elif experiment.sweeps.running is not None:
            self._stops_elsewhere = True
            self.note_news(experiment)
        self.changed.emit()

    def stop_then(self, action: Callable[[], None]) -> None:
        """Call `action` once this window runs no sweep."""
        if self.own is None:
            action()
            return
        self._after = action
        if not self.own.stops:
            self.own.stop()
        self.changed.emit()

    def leave(self) -> None:
        """Stop this window's sweep. All later jobs, and so closing the window, wait until it has stopped."""
        own, self.own = self.own, None
        self._experiment = self._after = None
        self._stops_elsewhere = False
        if own is not None:
            if not own.stops:
                own.stop()
            self._engine.submit(lambda _: own.wait(), lambda _: None, self._messenger.report_error)
            self.changed.emit()

    def note_news(self, experiment: Experiment) -> None:
        """Act on what the file has shown: select a sweep that has begun here, and go on stopping one elsewhere."""
        running = experiment.sweeps.running
        if running is None:
            self._stops_elsewhere = False
        elif self._stops_elsewhere:  # a run that ends by itself first does not pass the stop on
            experiment.submit(following.stop_sweep, lambda _: None, self._messenger.report_error)
        elif self.own is not None and self.own.name == running.name:
            self._select_once(experiment, running.name)

    def offer_to_continue(self, experiment: Experiment, report: SweepReport) -> Message:
        text = f"{report.title}: stopped after {progress_text(report)}."
        return Message(text, offer=("Continue", partial(self.start, experiment, report.name)))

    def _select_once(self, experiment: Experiment, name: str) -> None:
        if not self._is_listed and name in experiment.sweeps.reports:
            self._is_listed = True
            if experiment.draft.recipe == experiment.sweeps.reports[name].sweep.recipe:
                experiment.draft.mark_saved()
            experiment.select_sweep(name, with_settings=False)
            self.changed.emit()

    def _receive(self, sweep: BackgroundSweep, news: SweepNews) -> None:
        experiment = self._experiment
        if sweep is not self.own or experiment is None:  # the window has left it
            return
        if isinstance(news, Notice):
            self._messenger.post(Message(news.text))
        elif news is None:
            self.fileChanged.emit()
        else:
            end = partial(self._end, sweep, experiment, news.result)
            catch_up_with_file(experiment, lambda _: end(), lambda _: end())

    def _end(self, sweep: BackgroundSweep, experiment: Experiment, result: SweepReport | Exception | None) -> None:
        if sweep is not self.own:
            return
        after, self._after = self._after, None
        self.own = self._experiment = None
        if isinstance(result, SweepReport):
            self._select_once(experiment, result.name)
            self._tell_of(experiment, result)
        elif isinstance(result, Exception) and not isinstance(result, Cancelled):
            members = experiment.sweeps.members(sweep.name or "")
            report_error = experiment.runs[members[0]].report_error if members else self._messenger.report_error
            report_error(result, self._again)
        self.changed.emit()
        self.ended.emit(_status(result))
        if after is not None:
            after()

    def _tell_of(self, experiment: Experiment, report: SweepReport) -> None:
        if not report.is_finished:
            self._messenger.post(self.offer_to_continue(experiment, report))
            return
        doubt = "That may be too good: Compare says why." if report.flattering else ""
        parts = ["All the runs have finished.", report.headline, targets_text(report), doubt]
        text = report.problem or " ".join(filter(None, parts))
        self._messenger.post(Message(text, is_error=bool(report.problem)))
        self.finished.emit(report)


def _status(result: SweepReport | Exception | None) -> int:
    if isinstance(result, SweepReport):
        return int(bool(result.problem))
    return 130 if isinstance(result, Cancelled) else 2 if isinstance(result, InputError) else 1

"""Importing other tools' logs into the open experiment, and following them as they grow."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from trainreel.engine.errors import Cancelled, explain
from trainreel.engine.logs.importer import pause_after
from trainreel.gui.state.experiment import Experiment
from trainreel.gui.state.messages import Message
from trainreel.gui.state.session import Session
from trainreel.gui.worker.following import Seen
from trainreel.gui.worker.job import Job, Role
from trainreel.gui.worker.logs import LogJobs, LogsRead

_SHOWN_WARNINGS = 2


class LogFollower(QObject):
    """Imports the logs that the user names, and has the engine thread look at all imported ones about once a second."""

    imported = Signal()
    """The logs that the user named have become runs."""

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._jobs = LogJobs()
        self._waiting: list[Job] = []
        self._told: set[str] = set()
        self._has_imported = False
        self.timer = QTimer(self)
        self.timer.timeout.connect(self._look)
        session.replaced.connect(self._begin)
        session.stateChanged.connect(self._cancel_if_closed)
        self._begin()

    def import_logs(self, experiment: Experiment, root: Path) -> None:
        def done(read: LogsRead) -> None:
            self._waiting.remove(job)
            if self._take(experiment, read):
                self._has_imported = True
                experiment.messenger.post(Message(_account(root, read)))
                self.imported.emit()

        def failed(error: Exception) -> None:
            self._waiting.remove(job)
            if isinstance(error, Cancelled):
                experiment.messenger.post(None)
            else:
                experiment.messenger.report_error(error)

        job = experiment.submit(partial(self._jobs.add, root, _seen(experiment)), done, failed)
        self._waiting.append(job)
        experiment.messenger.post(Message(f"Importing {root.name}…", offer=("Cancel", job.cancel)))

    def _begin(self) -> None:
        self._jobs = LogJobs()
        self._told.clear()
        self._has_imported = False
        self._pause(0)

    def _pause(self, seconds: float) -> None:
        self.timer.start(round(1000 * pause_after(seconds)))

    def _cancel_if_closed(self) -> None:
        for job in self._waiting if self._session.experiment.is_closed else ():
            job.cancel()

    def _look(self) -> None:
        def done(read: LogsRead) -> None:
            self._waiting.remove(job)
            self._pause(read.seconds)
            if self._take(experiment, read) and read.imported.refusals:
                self._tell_once(read.imported.refusals[0])

        def failed(error: Exception) -> None:
            self._waiting.remove(job)
            if not (isinstance(error, Cancelled) or experiment.is_closed):
                self._tell_once(f"The imported logs cannot be followed. {explain(error)}")

        experiment = self._session.experiment
        has_logs = self._has_imported or any(run.record.metadata.kind == "imported" for run in experiment.runs.values())
        if has_logs and not (self._waiting or experiment.is_closed or experiment.file.remote):
            job = experiment.submit(partial(self._jobs.look, _seen(experiment)), done, failed, Role.REFRESH)
            self._waiting.append(job)

    def _take(self, experiment: Experiment, read: LogsRead) -> bool:
        """Show what has been read, and return whether the experiment is still open."""
        if read.news and not experiment.is_closed:
            for news in read.news:
                experiment.catch_up(news.run, news.steps)
            experiment.show_new_runs()
        return not experiment.is_closed

    def _tell_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._session.messenger.post(Message(text, is_error=True))


def _seen(experiment: Experiment) -> dict[int, Seen]:
    return {number: run.seen for number, run in experiment.runs.items()}


def _account(root: Path, read: LogsRead) -> str:
    count, warnings = len(read.imported.changed), read.imported.warnings
    text = f"Imported {count:,} log{'s' * (count > 1)} from {root.name}." if count else f"{root.name} has nothing new."
    more = [f"There are {len(warnings):,} warnings in all."] if len(warnings) > _SHOWN_WARNINGS else []
    return " ".join([text, "New values will show as they are written.", *warnings[:_SHOWN_WARNINGS], *more])

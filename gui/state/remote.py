"""What the window makes of the link to an experiment on another machine."""

from dataclasses import replace

from PySide6.QtCore import QObject, QTimer

from trainreel.engine.remote.link import Link, Trouble
from trainreel.engine.remote.mirror import Standing
from trainreel.gui.state.experiment import Experiment
from trainreel.gui.state.held_up import held_up
from trainreel.gui.state.messages import Message
from trainreel.gui.state.session import Session

_LOOK_MILLISECONDS = 200
_MEANWHILE = "Runs there go on. What you send waits until the link is back, or until you close the experiment."


class LinkWatch(QObject):
    """Says when the link is lost and when it is back, and shows what following a file does not: names, and losses."""

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._trouble: Trouble | None = None
        self._held_up = ""
        self._runs: dict[int, Standing] = {}
        self._timer = QTimer(self, interval=_LOOK_MILLISECONDS)
        self._timer.timeout.connect(self._look)
        session.replaced.connect(self._begin)

    def _begin(self) -> None:
        self._trouble = None
        if link := self._session.experiment.file.remote:
            self._runs = link.mirror.runs
            self._timer.start()
        else:
            self._timer.stop()

    def _look(self) -> None:
        experiment = self._session.experiment
        link = experiment.file.remote
        if link is None or experiment.is_closed:
            return
        if link.rewritten.is_set():
            link.rewritten.clear()
            self._session.open(replace(experiment.file, anchor=None), then=self._reopened)
            return
        self._show_trouble(link)
        self._show_labels(link)
        before, self._held_up = self._held_up, held_up(experiment) if link.trouble else ""
        if self._held_up != before:
            self._session.stateChanged.emit()
        while not link.refusals.empty():
            if run_link := self._session.controller.link:
                run_link.drop_pending()
            experiment.messenger.post(Message(link.refusals.get(), is_error=True))

    def _reopened(self, experiment: Experiment) -> None:
        text = "A run has been resumed, deleted or replaced on the other machine, so the experiment was read again."
        experiment.messenger.post(Message(text))

    def _show_trouble(self, link: Link) -> None:
        before, now = self._trouble, link.trouble
        if now == before:
            return
        self._trouble = now
        if now is None:
            message = Message(f"The link to {link.address.host} is back, and the curves are up to date.")
        elif now.is_retried:
            message = Message(f"{now.text} Trainreel keeps trying. {_MEANWHILE}", True)
        else:
            message = Message(f"{now.text} {_MEANWHILE}", True, ("Connect again", link.retry), stays=True)
        self._session.messenger.post(message)
        self._session.stateChanged.emit()

    def _show_labels(self, link: Link) -> None:
        """Take each label that has changed there. One that has not may be behind the window's own."""
        experiment = self._session.experiment
        before, self._runs = self._runs, link.mirror.runs
        for number, now in self._runs.items():
            run = experiment.runs.get(number)
            if run and now.label not in (before.get(number, now).label, run.record.label):
                run.timeline.run = replace(run.record, label=now.label)
                experiment.runsChanged.emit()

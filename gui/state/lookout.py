"""Noticing what other processes add to the open experiment, as when a script is run again."""

from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QTimer
from PySide6.QtGui import QGuiApplication

from trainreel.engine.experiment.anchor import FileGone
from trainreel.engine.experiment.viewers import mark_as_shown
from trainreel.gui.state.catching_up import catch_up_with_file
from trainreel.gui.state.experiment import Experiment, OpenRun
from trainreel.gui.state.live import RunLink
from trainreel.gui.state.messages import Message
from trainreel.gui.state.session import Session
from trainreel.gui.worker.job import ExperimentFile

_LOOK_MILLISECONDS = 1000
_SOON_MILLISECONDS = 300


class Lookout(QObject):
    """Lists the runs that sweeps and other processes write, keeps their curves current, and follows one that begins.

    Once a second it asks the system whether the file has changed, and only then has the engine thread read it.
    """

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._stamp: tuple[int, int] | None = None
        self._selected: OpenRun | None = None
        self._is_looking = False
        self._trains_here = False
        self._is_replaced = False
        self._followed: RunLink | None = None
        self._best_step: int | None = None
        self._offered: OpenRun | None = None
        """The run that the banner now offers to follow."""
        self._shown: Path | None = None
        self._mark = ExitStack()
        session.replaced.connect(self._begin)
        session.stateChanged.connect(self._mark_as_shown)
        session.runsChanged.connect(self._note_selection)
        session.controller.phaseChanged.connect(self._note_phase)
        session.controller.advanced.connect(self._note_best_step)
        session.messenger.messagePosted.connect(self._forget_offer)
        session.controller.sweeps.fileChanged.connect(self._look_soon)
        self._soon = QTimer(self, singleShot=True, interval=_SOON_MILLISECONDS)
        self._soon.timeout.connect(self._look)
        self.timer = QTimer(self, interval=_LOOK_MILLISECONDS)
        self.timer.timeout.connect(self._look)
        self.timer.start()

    def _begin(self) -> None:
        self._stamp = self._read_stamp()
        self._selected = self._session.selected
        self._is_replaced = False

    def _note_phase(self) -> None:
        controller = self._session.controller
        if self._trains_here and controller.link is None:  # all that has been written was the window's own
            self._stamp = self._read_stamp()
        self._trains_here = controller.link is not None and controller.capabilities.shares_file
        before, self._followed = self._followed, None if self._trains_here else controller.link
        was_let_go = before is not None and self._followed is None and before.job.is_cancelled
        if was_let_go and not self._session.experiment.is_closed:
            self._session.messenger.post(None)  # that it can be steered or rolled back no longer holds

    def _note_best_step(self) -> None:
        """Tell the views of a followed run's new best step, for which the file has no event."""
        if self._followed and (run := self._followed.run) and run.timeline.best_step != self._best_step:
            self._best_step = run.timeline.best_step
            self._session.controller.marked.emit()

    def _forget_offer(self) -> None:
        self._offered = None

    def _note_selection(self) -> None:
        before, run = self._selected, self._session.selected
        self._selected = run
        if run is not None and run is not before and run.is_training_elsewhere and not (self._trains_here or run.sweep):
            self._follow_or_offer(run)

    def _read_stamp(self) -> tuple[int, int] | None:
        if path := self._session.experiment.file.path:
            with suppress(OSError):
                status = path.stat()
                return status.st_mtime_ns, status.st_size
        return None

    def _mark_as_shown(self) -> None:
        experiment = self._session.experiment
        path = None if experiment.is_closed else experiment.file.path
        if path != self._shown:
            self._shown = path
            self._mark.close()
            self._mark = mark_as_shown(path) if path else ExitStack()

    def _look_soon(self) -> None:
        if not self._soon.isActive():
            self._soon.start()

    def _look(self) -> None:
        experiment = self._session.experiment
        if self._is_looking or self._trains_here or experiment.is_closed:
            return
        stamp = self._read_stamp()
        training = [run for run in experiment.runs.values() if run.is_training_elsewhere]
        may_have_died = training or experiment.sweeps.running  # which writes nothing
        if stamp is None or (stamp == self._stamp and not may_have_died):
            return
        self._stamp = stamp
        self._is_looking = True
        catch_up_with_file(experiment, partial(self._take, experiment, training), partial(self._failed, experiment))

    def _failed(self, experiment: Experiment, error: Exception) -> None:
        """Offer the file that a script has begun anew. Any other fault is left for the user's next command to tell."""
        self._is_looking = False
        if isinstance(error, FileGone) and experiment.external and not (experiment.is_closed or self._is_replaced):
            self._is_replaced = True
            reopen = "Open the new file", partial(self._session.open, ExperimentFile(experiment.file.path))
            text = "Another file has taken this experiment's place. Save as keeps the runs that are shown here."
            experiment.messenger.post(Message(text, offer=reopen))

    def _take(self, experiment: Experiment, before: list[OpenRun], changed: list[OpenRun]) -> None:
        self._is_looking = False
        if experiment.is_closed:
            return
        self._session.controller.sweeps.note_news(experiment)
        if (offered := self._offered) is not None and not offered.is_training_elsewhere:
            outcome = offered.record.outcome
            experiment.messenger.post(
                Message(f"Run {offered.id} has ended. {outcome.message}".strip(), outcome.went_wrong)
            )
        begun = [run for run in changed if run.is_training_elsewhere and run not in before and not run.sweep]
        if begun and self._session.controller.link is None:
            self._follow_or_offer(begun[-1])

    def _follow_or_offer(self, run: OpenRun) -> None:
        """Follow the run, unless that would take the window from under the user's hands."""
        controller, experiment = self._session.controller, run.experiment
        is_at_work = QGuiApplication.focusWindow() is not None and experiment.external is None
        would_replace_draft = experiment.draft.touched and not run.external
        if controller.link or QGuiApplication.modalWindow() or is_at_work or would_replace_draft:
            follow = "Follow it", partial(controller.follow, run)
            experiment.messenger.post(Message(f"Another process is training run {run.id}.", offer=follow))
            self._offered = run
        else:
            controller.follow(run)

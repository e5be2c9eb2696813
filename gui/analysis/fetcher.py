"""Asks the engine thread for what one view shows: only while it is in sight, and never so often that training slows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QWidget

from trainreel.engine.errors import Cancelled
from trainreel.engine.experiment.events import Activity, Event
from trainreel.engine.training.commands import CommandQueue
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.throttle import Sight
from trainreel.gui.worker.analysis import JobContext

_SHARE, _PACED_SHARE = 0.04, 0.15
"""Of the time, for working out and drawing a view of a run in progress. A paced run has time to spare."""
_LEAST_MILLISECONDS = 150


@dataclass(frozen=True)
class AnalysisRequest:
    subject: Hashable
    """An answer about another subject is of no use."""
    work: Callable[[JobContext], Any]
    moment: Hashable = None
    """An answer about an earlier moment still is, until the next one comes."""


class AnalysisFetcher(QObject):
    started = Signal()
    """On a new subject."""
    failed = Signal(object)

    def __init__(
        self, session: Session, view: QWidget, wish: Callable[[], AnalysisRequest | None], show: Callable[[Any], None]
    ) -> None:
        super().__init__(view)
        self.activity = Activity("Waiting for the engine")
        """The engine thread writes it."""
        self._session, self._view, self._wish, self._show = session, view, wish, show
        self._asked: AnalysisRequest | None = None
        self._answered: AnalysisRequest | None = None
        self._controls: CommandQueue | None = None
        self._rest = QTimer(self, singleShot=True)
        self._rest.timeout.connect(self.refresh)
        Sight(view, self._sight_changed)
        for signal in (session.runsChanged, session.stateChanged, session.runner.advanced):
            signal.connect(self.refresh)
        session.closing.connect(self.cancel)

    def refresh(self) -> None:
        in_sight = self._view.isVisible() and not self._view.window().isMinimized()
        wish = self._wish() if in_sight else None
        if self._asked is not None:
            if wish is None or wish.subject != self._asked.subject:
                self.cancel()
        elif wish is not None:
            is_new = self.is_new(wish.subject)
            if is_new or (self._answered and wish.moment != self._answered.moment and not self._rest.isActive()):
                self._ask(wish, is_new)

    def is_new(self, subject: Hashable) -> bool:
        return self._answered is None or subject != self._answered.subject

    def cancel(self) -> None:
        if self._controls is not None:
            self._controls.stop()

    def forget(self) -> None:
        """So that the same is asked again."""
        self._answered = None
        self.refresh()

    def _ask(self, wish: AnalysisRequest, is_new: bool) -> None:
        def work() -> tuple[Any, float]:
            start = perf_counter()
            return wish.work(context), perf_counter() - start

        session, self._asked, self._controls = self._session, wish, CommandQueue()
        context = JobContext(
            session.engine, session.path, self._controls, partial(self._note, is_new), session.trust_code
        )
        if is_new:
            self._answered, self.activity = None, Activity("Waiting for the engine")
            self.started.emit()
        done, failed = partial(self._done, wish, is_new), partial(self._failed, wish)
        session.engine.submit(work, done, failed, beside_training=True, on_the_clock=not is_new)

    def _sight_changed(self) -> None:
        QTimer.singleShot(0, self, self.refresh)  # once the tabs have settled

    def _note(self, is_new: bool, event: Event) -> None:
        if isinstance(event, Activity):
            self.activity = event
            if is_new:  # a run in progress is held meanwhile, and the status bar should say for what
                self._session.engine.report(Activity(event.name, event.share or 0))

    def _done(self, wish: AnalysisRequest, is_new: bool, answer: tuple[Any, float]) -> None:
        (result, seconds), start = answer, perf_counter()
        if self._controls is not None and not self._controls.stops:
            self._answered = wish
            self._show(result)
            if wish.moment is not None:
                self._view.repaint()  # now, so that it is timed
            cost = (0 if is_new else seconds) + perf_counter() - start  # a first answer includes loading
            live = self._session.runner.live
            share = _SHARE if live and live.settings.training.max_steps_per_second == "off" else _PACED_SHARE
            self._rest.start(max(round(1000 * cost / share), _LEAST_MILLISECONDS))
        self._asked = self._controls = None
        self.refresh()

    def _failed(self, wish: AnalysisRequest, error: Exception) -> None:
        self._asked = self._controls = None
        if not isinstance(error, Cancelled):
            self._answered = wish
            self._rest.start(5000)
            self.failed.emit(error)
        self.refresh()

"""Asks the engine thread for what one view shows: only while it is in sight, and never so often that training slows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QWidget

from trainreel.engine.errors import Cancelled
from trainreel.engine.experiment.events import Activity
from trainreel.gui.state.experiment import Subject
from trainreel.gui.state.live import Phase
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.throttle import Throttle, VisibilityWatcher, is_in_sight, settle_layouts
from trainreel.gui.worker.job import Job, JobContext, Role
from trainreel.gui.worker.thread import Done, Work

_SHARE, _PACED_SHARE = 0.04, 0.15
"""The share of the time that may go to working out and drawing a view of a live run. A paced run has time to spare."""
_LEAST_MILLISECONDS = 150
_RETRY_MILLISECONDS = 5000
_NEWS_MILLISECONDS = 400
"""How often a live run's news makes the view say again what it wants, which also renews its controls."""


@dataclass(frozen=True)
class AnalysisRequest:
    """What a view wants worked out, about a run or, where there is none, about the experiment."""

    about: Subject
    work: Work[Any]
    options: Hashable = None
    """What else the answer depends on. An answer about another run, or with other options, is of no use."""
    moment: Hashable = None
    """When the answer held. One about an earlier moment is still shown, until the next one comes."""

    def asks_same_as(self, other: "AnalysisRequest | None") -> bool:
        return other is not None and self.about is other.about and self.options == other.options


class AnalysisFetcher(QObject):
    """Keeps one view's answer up to date. `request` says what the view wants now, and `show` is given the answer."""

    started = Signal()
    """Work has begun on a new question, so the last answer no longer applies."""
    failed = Signal(object)

    def __init__(
        self, session: Session, view: QWidget, request: Callable[[], AnalysisRequest | None], show: Done[Any]
    ) -> None:
        super().__init__(view)
        self.answered: AnalysisRequest | None = None
        """The request that the last answer, or the last failure, belongs to."""
        self._session = session
        self._view = view
        self._request = request
        self._show = show
        self._pending: tuple[AnalysisRequest, Job] | None = None
        self._rest = QTimer(self, singleShot=True)
        self._rest.timeout.connect(self.refresh)
        self._rests_for_run = False
        """Whether the rest is only to spare a live run, and so ends with it."""
        VisibilityWatcher(view, self._refresh_soon)
        session.replaced.connect(self._drop_answer)
        for signal in (session.runsChanged, session.stateChanged):
            signal.connect(self.refresh)
        Throttle(view, self._refresh_soon, _NEWS_MILLISECONDS, session.controller.advanced)

    @property
    def activity(self) -> Activity:
        waiting = Activity("Waiting for the engine")
        return self._session.engine.activities.get(self._pending[1], waiting) if self._pending else waiting

    def refresh(self) -> None:
        is_wanted = is_in_sight(self._view) and self._session.phase is not Phase.LEAVING
        request = self._request() if is_wanted else None
        if self._pending is not None:
            asked, job = self._pending
            if not asked.asks_same_as(request):
                job.cancel()
        elif request is not None:
            if self.answered is None or not request.asks_same_as(self.answered):
                self.answered = None
                self._submit(request, Role.ERRAND)
                self.started.emit()
            elif request.moment != self.answered.moment and not self._is_resting():
                self._submit(request, Role.REFRESH)

    def _is_resting(self) -> bool:
        return self._rest.isActive() and not (self._rests_for_run and self._session.experiment.live is None)

    def ask_again(self) -> None:
        self._drop_answer()
        self.refresh()

    def _drop_answer(self) -> None:
        self.answered = None

    def _refresh_soon(self) -> None:
        QTimer.singleShot(0, self, self.refresh)  # once the pages have settled

    def _submit(self, request: AnalysisRequest, role: Role) -> None:
        done, failed = partial(self._done, request), partial(self._failed, request)
        self._pending = request, request.about.submit(partial(_timed, request.work), done, failed, role)

    def _done(self, request: AnalysisRequest, timed: tuple[Any, float]) -> None:
        answer, seconds = timed
        start = perf_counter()
        self._pending = None
        self.answered = request
        self._show(answer)
        settle_layouts()
        if request.moment is not None:
            self._view.repaint()  # now, so that it is timed
        live = self._session.experiment.live
        self._rests_for_run = live is not None
        share = _SHARE if live and live.timeline.settings.training.max_steps_per_second == "off" else _PACED_SHARE
        self._rest.start(max(round(1000 * (seconds + perf_counter() - start) / share), _LEAST_MILLISECONDS))
        self.refresh()

    def _failed(self, request: AnalysisRequest, error: Exception) -> None:
        self._pending = None
        if not isinstance(error, Cancelled):
            self.answered = request
            self._rests_for_run = False
            self._rest.start(_RETRY_MILLISECONDS)
            self.failed.emit(error)
        self.refresh()


def _timed(work: Work[Any], context: JobContext) -> tuple[Any, float]:
    """Return the answer, and the seconds that renewing it takes. A first answer includes loading, so it counts 0."""
    start = perf_counter()
    answer = work(context)
    return answer, perf_counter() - start if context.job.role is Role.REFRESH else 0

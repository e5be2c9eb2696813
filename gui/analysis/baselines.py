"""Finding the selected run's baselines: in its file, or else by fitting them on a thread that no run waits for."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from trainreel.engine.error_log import logged
from trainreel.engine.errors import Cancelled
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.baselines import (
    BaselineScores,
    baselines_name,
    keep_baselines,
    on_curves,
    stored_baselines,
)
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.settings.fixes import Fixes
from trainreel.engine.tasks.answers import Baseline
from trainreel.gui.analysis.fetcher import AnalysisRequest
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.live import Phase
from trainreel.gui.state.session import Session
from trainreel.gui.worker.job import JobContext

_POLL_MILLISECONDS = 50
_Fit = Callable[[ProgressCallback], BaselineScores]


class _Sought(NamedTuple):
    """What the engine thread found: the stored baselines, the way to fit them, or neither."""

    run: OpenRun
    name: str
    stored: BaselineScores | None
    fit: _Fit | None


@dataclass(frozen=True)
class _Fitting:
    """A fit in progress."""

    run: OpenRun
    name: str
    result: Future[BaselineScores]
    cancelled: Event


class BaselineFinder(QObject):
    """Knows the baselines that a window's views show. A view gives `request` and `take` to an `AnalysisFetcher`."""

    found = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._known: dict[str, BaselineScores] = {}
        self._fitting: _Fitting | None = None
        self._given_up = 0
        self._thread = ThreadPoolExecutor(1, "trainreel-baselines")
        self._poll = QTimer(self, interval=_POLL_MILLISECONDS)  # the thread may outlive this, so it sends no signal
        self._poll.timeout.connect(self._collect)
        session.stateChanged.connect(self._give_up_if_leaving)
        session.replaced.connect(self._known.clear)

    @classmethod
    def of(cls, session: Session) -> "BaselineFinder":
        """Return the one that all the session's views share."""
        return session.findChild(cls) or cls(session)

    @property
    def is_fitting(self) -> bool:
        return self._fitting is not None

    def scores(self, run: OpenRun | None) -> BaselineScores:
        """Return a run's baselines, as far as they are known."""
        return self._known.get(_name(run), {})

    def levels(self) -> tuple[Baseline, ...]:
        """Return the selected run's baselines on the rows that its curves are of."""
        return tuple(Baseline(*each) for each in on_curves(self.scores(self._session.selected)).items())

    def request(self) -> AnalysisRequest | None:
        """Ask for baselines that are not known yet. If the data or the code is not at hand, there just are none."""
        run = self._session.selected
        name = _name(run)
        if run is None or not name or name in self._known or (self._fitting and self._fitting.name == name):
            return None
        # Reading another run's data would hold up the live one, and a sweep's workers fit their own.
        is_in_worker = bool(run.record.header.place) and run.record.outcome.stop_reason is None
        may_fit = run.experiment.live in (None, run) and not is_in_worker
        return AnalysisRequest(
            run, partial(_seek, run, run.timeline.settings.fixes, may_fit), (name, may_fit, self._given_up)
        )

    def take(self, sought: _Sought) -> None:
        run, name, stored, fit = sought
        if stored is not None:
            self._known[name] = stored
            self.found.emit()
        elif fit is not None and not run.experiment.is_closed:
            self._give_up()
            cancelled = Event()
            self._fitting = _Fitting(run, name, self._thread.submit(_fit, fit, cancelled), cancelled)
            self._poll.start()

    def _collect(self) -> None:
        fitting = self._fitting
        if fitting is None or not fitting.result.done():
            return
        self._poll.stop()
        self._fitting = None
        self._known[fitting.name] = scores = fitting.result.result()
        if scores:
            fitting.run.submit(partial(_keep, fitting.name, scores), lambda _: None, lambda error: None)
        self.found.emit()

    def _give_up_if_leaving(self) -> None:
        if self._session.phase is Phase.LEAVING:
            self._give_up()

    def _give_up(self) -> None:
        """Have any fit end at its next chance. Nothing waits for that."""
        if self._fitting is not None:
            self._poll.stop()
            self._fitting.cancelled.set()
            self._fitting = None
            self._given_up += 1


def _name(run: OpenRun | None) -> str:
    """Return the name of a run's baselines, or "" if it can have none."""
    return baselines_name(run.record.header, run.timeline.settings.fixes) if run and run.traits.answers_rows else ""


def _seek(run: OpenRun, fixes: Fixes, may_fit: bool, context: JobContext) -> _Sought:
    """Look for the baselines of these fixes. They are handed over, since a live run may have others by now."""
    name = baselines_name(run.record.header, fixes)
    stored = stored_baselines(Reel(context.path), name)
    fit = context.inspector().baselines_to_fit(fixes) if stored is None and may_fit else None
    return _Sought(run, name, stored, fit)


def _fit(fit: _Fit, cancelled: Event) -> BaselineScores:
    """Return the baselines, or none if they cannot be had. This is all that runs on their own thread."""

    def on_progress(activity: str, share: float) -> None:
        if cancelled.is_set():
            raise Cancelled

    try:
        on_progress("", 0)
        return fit(on_progress)
    except Exception as error:
        logged(error)
        return {}


def _keep(name: str, scores: BaselineScores, context: JobContext) -> None:
    keep_baselines(Reel(context.path), context.job.run, name, scores)

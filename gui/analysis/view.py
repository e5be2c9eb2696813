"""What the pages that need the model share: a row of controls, over their content or else a notice."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from PySide6.QtCore import QEvent, Qt, QTimer
from PySide6.QtWidgets import QLayout, QProgressBar, QPushButton, QStackedWidget, QWidget

from trainreel.engine.errors import DataMoved, listing
from trainreel.engine.models.trust import Untrusted
from trainreel.gui.analysis.fetcher import AnalysisFetcher, AnalysisRequest
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.live import Phase
from trainreel.gui.state.messages import problem_text
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import STRETCH, Margins, Part, centred, column, label, named, row

_BAR_STEPS = 1000


class WayOut(NamedTuple):
    """A button below an error, and what it does."""

    title: str
    act: Callable[[], None]


class View(QWidget):
    """A page that needs the model. A subclass calls `lay_out`, and writes `request` and `display`."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.answer: Any = None
        """What is on display."""
        self.notice = label(faint=True, wrap=True, scale=1.15)
        self.notice.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.button = QPushButton()
        self._bar = named(QProgressBar(maximum=_BAR_STEPS, textVisible=False), "Progress")
        self._bar.setFixedSize(260, 10)
        self._error: Exception | None = None
        self._latest: AnalysisRequest | None = None
        self._cancelled: AnalysisRequest | None = None
        self._pages = QStackedWidget()
        self._notice_page, self._content = QWidget(), QWidget()
        notice = STRETCH, self.notice, centred(self._bar), centred(self.button), STRETCH
        column(*notice, on=self._notice_page, margins=(70, 0, 70, 30), spacing=12)
        self._pages.addWidget(self._notice_page)
        self._pages.addWidget(self._content)
        self._ticker = QTimer(self, interval=150)
        self._ticker.timeout.connect(self._show_progress)
        self.fetcher = AnalysisFetcher(session, self, self._request_or_notice, self._answered)
        self.fetcher.started.connect(self._started)
        self.fetcher.failed.connect(self._failed)
        self.button.clicked.connect(self._pressed)
        session.replaced.connect(self.clear)

    def lay_out(self, controls: Sequence[Part], content: QLayout, margins: Margins = (6, 4, 6, 4)) -> None:
        self._content.setLayout(content)
        column(row(*controls, spacing=8), (self._pages, 1), on=self, margins=margins, spacing=4)
        self.session.replaced.connect(lambda: self.setEnabled(self.session.experiment.remote is None))

    def request(self) -> AnalysisRequest | str:
        """Return what to work out, or else a notice that says what to do first."""
        raise NotImplementedError

    def display(self, answer: Any) -> None:
        raise NotImplementedError

    def way_out(self, error: Exception) -> WayOut | None:
        """Return what to offer below this error, if there is something better than to try again."""
        return None

    def clear(self) -> None:
        """Let go of all that belongs to the last experiment."""
        self.answer = self._error = self._latest = self._cancelled = None
        self._say("")

    @property
    def is_showing_content(self) -> bool:
        return self._pages.currentWidget() is self._content

    @property
    def answered_run(self) -> OpenRun | None:
        """The run that the answer, or the error, on display is about."""
        about = self.fetcher.answered.about if self.fetcher.answered else None
        return about if isinstance(about, OpenRun) else None

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and self.answer is not None:
            self.display(self.answer)

    def _request_or_notice(self) -> AnalysisRequest | None:
        request = self.request()
        if remote := self.session.experiment.remote:
            request = remote.why_not()
        elif self.session.selected is None and self.session.phase is Phase.STARTING:
            request = "The run is starting…"
        if isinstance(request, str):
            self._say(request)
        elif isinstance(request.about, OpenRun) and (missing := request.about.missing_objects):
            self._say(
                f"Run {request.about.id} was handed objects in Python, and this needs them again: {listing(missing)}. "
                "Open the experiment from Python, with trainreel.show(path, …) and the same objects."
            )
        elif request.asks_same_as(self._cancelled):
            self._say("Cancelled.", "Start again")
        else:
            self._latest = request
            if self.answer is not None and request.asks_same_as(self.fetcher.answered):
                self._pages.setCurrentWidget(self._content)
            return request
        return None

    def _started(self) -> None:
        self.answer = self._error = None
        self._say("", "Cancel")
        self._ticker.start()
        self._show_progress()

    def _answered(self, answer: Any) -> None:
        self._ticker.stop()
        self.answer = answer
        self._pages.setCurrentWidget(self._content)
        self.display(answer)

    def _failed(self, error: Exception) -> None:
        self.answer = None
        self._error = error
        if isinstance(error, Untrusted):
            self._say("This needs the model's Python code, which you have not trusted yet.", "Look at the code…")
        elif isinstance(error, DataMoved):
            self._say(f"This needs the run's data, which is no longer at {error.location}.", "Locate it…")
        else:
            way_out = self.way_out(error)
            self._say(problem_text(error), way_out.title if way_out else "Try again")

    def _pressed(self) -> None:
        run = self.answered_run
        if self._ticker.isActive():
            self._cancelled = self._latest
            self.fetcher.refresh()
        elif isinstance(self._error, Untrusted):
            self.session.messenger.ask_consent(self._error, self.fetcher.ask_again)
        elif isinstance(self._error, DataMoved) and run is not None:
            run.experiment.locate_data(run, self._error, self.fetcher.ask_again)
        elif self._error is not None and (way_out := self.way_out(self._error)):
            way_out.act()
        else:
            self._cancelled = None
            self.fetcher.ask_again()

    def _say(self, text: str, button: str = "") -> None:
        self._ticker.stop()
        self._bar.hide()
        self.notice.setText(text)
        self.button.setText(button)
        self.button.setVisible(bool(button))
        self._pages.setCurrentWidget(self._notice_page)

    def _show_progress(self) -> None:
        activity = self.fetcher.activity
        self.notice.setText(f"{activity.name}…")
        self._bar.setValue(round(_BAR_STEPS * (activity.share or 0)))
        self._bar.show()

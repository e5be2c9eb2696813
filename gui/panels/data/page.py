"""What the Data stage's pages share: reading more of the previewed data, while they show."""

from collections.abc import Hashable
from typing import Any

from PySide6.QtWidgets import QWidget

from trainreel.gui.analysis.fetcher import AnalysisFetcher, AnalysisRequest
from trainreel.gui.state.messages import problem_text
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.elided_label import ElidedLabel
from trainreel.gui.worker.previews import Preview
from trainreel.gui.worker.thread import Work

Wish = tuple[Work[Any], Hashable]
"""What to work out on the engine thread, and what besides the preview the answer depends on."""


class DataPage(QWidget):
    """A page about the previewed data. While a change is read in, it goes on showing what it had.

    A subclass writes `show_preview`, `wish` and `display`. It keeps no preview, which may hold all the rows in memory.
    """

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.caption = ElidedLabel(faint=True)
        """A line that says what is shown, or why nothing is."""
        self._previews_taken = self._serial = 0
        self._fetcher = AnalysisFetcher(session, self, self._request, self._answered)
        self._fetcher.failed.connect(self._show_error)

    def take(self, preview: Preview) -> None:
        self._previews_taken += 1
        self._serial = preview.serial
        self.show_preview(preview)
        self.fetch()

    def let_go(self) -> None:
        """Drop the last request, and with it the last preview's rows, so that two sets are never in memory."""
        self._fetcher.ask_again()

    def fetch(self) -> None:
        self._fetcher.refresh()

    def show_preview(self, preview: Preview) -> None:
        """Show what is known without reading any rows."""

    def clear(self) -> None:
        """Forget what belongs to data that is no longer the form's."""

    def wish(self, preview: Preview) -> Wish | None:
        raise NotImplementedError

    def display(self, answer: Any) -> None:
        raise NotImplementedError

    def _request(self) -> AnalysisRequest | None:
        preview = self.session.previewer.preview
        if preview.serial != self._serial or (wish := self.wish(preview)) is None:
            return None
        return AnalysisRequest(self.session.experiment, wish[0], (self._previews_taken, wish[1]))

    @property
    def _is_answer_wanted(self) -> bool:
        """False for a job that ended just as the data or the user's choice changed."""
        return self._fetcher.answered is not None and self._fetcher.answered.asks_same_as(self._request())

    def _answered(self, answer: Any) -> None:
        if self._is_answer_wanted:
            self.display(answer)
        else:
            self.let_go()

    def _show_error(self, error: Exception) -> None:
        if self._is_answer_wanted:
            self.caption.setText(problem_text(error))

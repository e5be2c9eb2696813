"""Predictions for images or signals as a gallery, whose pictures are read as they are scrolled to."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.gui.analysis.fetcher import AnalysisFetcher, AnalysisRequest
from trainreel.gui.analysis.large_gallery import LargeGallery
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.long_table import Mark

if TYPE_CHECKING:
    from trainreel.engine.analysis.samples import Sample
    from trainreel.engine.export.sheets import Sheet

_PAGE = 60
_MOST_PICTURES = 3000
"""Past these, sorting brings other rows to the top."""
_MOST_LINES = 4


class PredictionGallery(LargeGallery):
    """Shows a sheet's first rows as pictures, and more whenever their end comes into sight."""

    def __init__(self, session: Session) -> None:
        super().__init__("Predictions")
        self._session = session
        self._shown: tuple[OpenRun, Sheet] | None = None
        self._order: Values = np.zeros(0, np.int64)
        self._wanted = self._changes = 0
        self._pages = AnalysisFetcher(session, self, self._request_page, self._add_page)
        self._pages.failed.connect(session.messenger.report_error)
        self.cards.verticalScrollBar().valueChanged.connect(self._want_more)
        self.cards.verticalScrollBar().rangeChanged.connect(self._want_more)

    def show_sheet(self, shown: "tuple[OpenRun, Sheet] | None", order: Values) -> None:
        self._shown, self._order, self._wanted = shown, order[:_MOST_PICTURES], _PAGE
        self._changes += 1
        self.show_samples([])
        self._pages.refresh()

    def caption(self, sample: "Sample") -> str:
        return f"{sample.predicted}\n{sample.name}"

    def _want_more(self) -> None:
        bar = self.cards.verticalScrollBar()
        if self.samples and bar.value() >= bar.maximum() - bar.pageStep():
            self._wanted = len(self.samples) + _PAGE
            self._pages.refresh()

    def _request_page(self) -> AnalysisRequest | None:
        first = len(self.samples)
        if self._shown is None or first >= min(self._wanted, len(self._order)):
            return None
        run, sheet = self._shown
        rows, source = sheet.predictions.rows[self._order[first : first + _PAGE]], sheet.predictions.source
        return AnalysisRequest(run, lambda _: source.samples(rows), (self._changes, first))

    def _add_page(self, samples: Sequence["Sample"]) -> None:
        assert self._shown is not None, "a page of a sheet that has gone is cancelled"
        sheet, first = self._shown[1], len(self.samples)
        places = self._order[first : first + len(samples)].tolist()
        pairs = zip(samples, places, strict=True)
        self.add_samples([replace(each, predicted=_answer_lines(sheet, place)) for each, place in pairs])
        outside = sheet.predictions.outside[self._order[: len(self.samples)]]
        self.set_marks({int(number): Mark("Outside training") for number in np.flatnonzero(outside != "")})


def _answer_lines(sheet: "Sheet", place: int) -> str:
    answer, *others = (column for column in sheet.columns if column.role in ("answer", "actual"))
    lines = [f"{column.heading} {text}" for column in others[: _MOST_LINES - 1] if (text := column.text(place))]
    return "\n".join([answer.text(place), *lines])

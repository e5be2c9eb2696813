"""The first page of Results: the scores, and where the model is wrong."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtGui import QColor, QIcon
from PySide6.QtWidgets import QBoxLayout, QCheckBox

from trainreel.engine.analysis.calibrating import calibrated
from trainreel.engine.analysis.pictures import class_colours
from trainreel.engine.analysis.remarks import headline_text, remarks_on
from trainreel.engine.analysis.samples import spaced_out
from trainreel.engine.errors import listing
from trainreel.engine.tasks.answers import ClassPairs, ScoreTable
from trainreel.engine.tasks.forecast_answers import ForecastFit
from trainreel.gui.analysis.baselines import BaselineFinder
from trainreel.gui.analysis.fetcher import AnalysisFetcher, AnalysisRequest
from trainreel.gui.analysis.fit_charts import draw_fit, draw_surface
from trainreel.gui.analysis.gallery import Gallery
from trainreel.gui.analysis.matrix import Matrix
from trainreel.gui.analysis.pages import ResultsPage, Shown
from trainreel.gui.analysis.picking import Pick
from trainreel.gui.plots.chart import Chart
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, column, label, row, tool_button
from trainreel.gui.widgets.tables import Cell, Table
from trainreel.gui.widgets.theme import swatch, theme

if TYPE_CHECKING:
    from trainreel.engine.analysis.results import Results

_CLOSE_UP = 14
_MOST_CLASSES = 1000
_SAMPLES = 60
_UNREAD = (
    "There are no other scores here, since only your own code knows what the outputs mean. "
    "If it trains on (inputs, target), setting Task to classification or regression gives them."
)


class ScoresPage(ResultsPage):
    """A confusion matrix, each label's scores or a plot of the fit, over the samples with the highest loss."""

    title = "Scores"
    samplesWanted = Signal(object)
    """The user wants the rows of this `Pick` on the Samples page."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._focus: tuple[int, int | None] | None = None
        """An actual class with a predicted one, or a class or label with all its mistakes."""
        self._around: int | None = None
        self.whole, self.headline = QCheckBox(), label(bold=True, wrap=True, scale=1.2)
        self.matrix, self.classes = Matrix(), Table("Scores of each class", widest=104)
        self.surface = Chart("The plane")
        self.fit, self.residuals = Chart("Predicted against actual"), Chart("Residuals")
        self.gallery, self.caption = Gallery(one_row=True), label(wrap=True)
        self.why = label(_UNREAD, faint=True, wrap=True)
        self.trust, self.baselines = (label(faint=True, wrap=True) for _ in range(2))
        self.misses, self.verdict = (label(wrap=True) for _ in range(2))
        self._remarks = self.misses, self.trust, self.baselines, self.verdict
        self.back = tool_button("Show the worst", flat=False)
        self.to_samples = tool_button("More, and fix…", tip="See these large, and exclude or relabel them", flat=False)
        self._beside = row((self.matrix, 10), (self.classes, 11), (self.fit, 1), (self.residuals, 1))
        charts = row((self.surface, 11), (self._beside, 10))
        heading = row((self.caption, 1), self.whole, self.back, self.to_samples)
        heading.addStrut(self.back.sizeHint().height())
        words = column(self.headline, *self._remarks, self.why, margins=FLUSH, spacing=0)
        self._layout = column(words, (charts, 1), heading, (self.gallery, 2), on=self, margins=FLUSH, spacing=4)
        self.whole.hide()
        self._picker = AnalysisFetcher(session, self.gallery, self._request_samples, self.gallery.show_samples)
        self._picker.failed.connect(session.messenger.report_error)
        self._finder = BaselineFinder.of(session)
        self._finder.found.connect(self._show_remarks)
        AnalysisFetcher(session, self, self._finder.request, self._finder.take)
        self.whole.toggled.connect(self._redisplay)
        self.to_samples.clicked.connect(lambda: self.samplesWanted.emit(self._picked))
        self.back.clicked.connect(self._unfocus)
        self.matrix.picked.connect(self._pick_cell)
        self.classes.picked.connect(self._pick_class)

    def suits(self, shown: Shown) -> bool:
        return not isinstance(shown.results.answers.fit, ForecastFit)

    def forget(self) -> None:
        super().forget()
        self._unfocus()

    def display(self, shown: Shown) -> None:
        answer, target = shown.results, shown.target
        answers, surface = answer.answers, answer.surface
        confusion, fit, table = answers.pairs, answers.fit, answers.table()
        summary = answers.summary(target)
        self.headline.setText(headline_text(answer, target))
        self.why.setVisible(not summary)
        self._show_remarks()
        self.whole.setVisible(confusion is not None and _CLOSE_UP < len(confusion.names) <= _MOST_CLASSES)
        self._layout.setStretch(1, 1 if summary else 0)
        self.surface.setVisible(surface is not None)
        self.matrix.setVisible(confusion is not None)
        self.classes.setVisible(table is not None)
        self.gallery.set_one_row(confusion is not None or fit is not None)
        for chart in (self.fit, self.residuals):
            chart.setVisible(fit is not None)
        self._beside.setDirection(QBoxLayout.Direction.TopToBottom if surface else QBoxLayout.Direction.LeftToRight)
        if surface is not None:
            draw_surface(
                self.surface, replace(surface, answers=calibrated(surface.answers, answer.applied)), answers, target
            )
        if confusion is not None:
            self._show_matrix(confusion)
        if table is not None:
            self._show_table(table, answer)
        if fit is not None:
            draw_fit(self.fit, self.residuals, fit, target)
        self._show_samples(answer)

    def _show_remarks(self) -> None:
        if self.shown is None:
            return
        run, answer = self.shown.run, self.shown.results
        remarks = remarks_on(answer, self._finder.scores(run))
        if run.is_live and not answer.pooled:  # it is too early to tell
            remarks = remarks._replace(verdict="")
        for line, text in zip(self._remarks, remarks, strict=True):
            line.setText(text)
            line.setVisible(bool(text))

    def _show_matrix(self, answers: ClassPairs) -> None:
        count = len(answers.names)
        self.whole.setText(f"All {count:,} classes, not just the most confused")
        is_whole = count <= _CLOSE_UP or (self.whole.isChecked() and count <= _MOST_CLASSES)
        shown = np.arange(count) if is_whole else answers.most_confused(_CLOSE_UP, self._around)
        self.matrix.show_classes(answers, shown)

    def _show_table(self, table: ScoreTable, answer: "Results") -> None:
        """List the scores, with each class's colour if a picture uses it."""
        rows = {
            code: [
                Cell(name, code),
                *(_share_cell(shares[code]) for shares in table.shares.values()),
                *(Cell(f"{counts[code]:,}", int(counts[code])) for counts in table.counts.values()),
            ]
            for code, name in enumerate(table.names)
        }
        self.classes.fill([table.heading, *table.shares, *table.counts], rows, self._around)
        for code, item in self.classes.rows.items():
            if answer.worst[0].pictures:
                item.setIcon(0, swatch(QColor(*class_colours(np.array([code]))[0].tolist())))
            else:
                item.setIcon(0, swatch(theme().class_colour(code)) if answer.surface else QIcon())

    @property
    def _picked(self) -> Pick:
        return Pick() if self._focus is None else Pick(*self._focus, only_mistakes=self._focus[1] is None)

    def _show_samples(self, answer: "Results") -> None:
        by_row = answer.answers.confusion or answer.answers.labelling
        if by_row is None:  # pixels are counted together, so a cell has no rows of its own
            self._focus = None
        self.back.setVisible(self._focus is not None)
        if self._focus is None or by_row is None:
            first = answer.worst[0]
            key = " (actual → predicted)" if first.actual and not first.columns else ""
            key = f", each as {listing(first.pictures)}" if first.pictures else key
            key += ", of those that do not overlap" if answer.windows else ""
            text = f"The {len(answer.worst)} samples with the highest loss{key}. They are hard cases, or wrong labels."
            self.caption.setText(text)
            self.gallery.show_samples(answer.worst)
            return
        names = by_row.names
        actual, predicted = self._focus
        count = len(self._picked.rows_of(answer))
        taken_for = "something else" if predicted is None else names[predicted]
        cut = f", the worst {_SAMPLES} shown" if count > _SAMPLES else ""
        cut = ", with only the worst shown of those that overlap" if answer.windows and count > 1 else cut
        mistake = "missed or wrongly given" if answer.answers.labelling else f"taken for {taken_for}"
        self.caption.setText(f"{names[actual]} {mistake}: {count:,}{cut}")
        self._picker.refresh()

    def _request_samples(self) -> AnalysisRequest | None:
        if self.shown is None or self._focus is None:
            return None
        run, answer = self.shown.run, self.shown.results
        rows = spaced_out(self._picked.rows_of(answer), answer.windows, _SAMPLES)
        options = self._focus, id(answer)
        return AnalysisRequest(run, lambda context: context.inspector().samples(answer, rows), options)

    def _pick_cell(self, actual: int, predicted: int) -> None:
        self._focus = actual, predicted
        self._redisplay()

    def _pick_class(self, code: int) -> None:
        self._focus = code, None
        self._around = code
        self.matrix.current = None
        self._redisplay()

    def _unfocus(self) -> None:
        self._focus = self._around = self.matrix.current = None
        self._picker.ask_again()
        self._redisplay()

    def _redisplay(self) -> None:
        if self.shown is not None:
            self.display(self.shown)


def _share_cell(share: float) -> Cell:
    return Cell("–") if np.isnan(share) else Cell(f"{share:.1%}", share)

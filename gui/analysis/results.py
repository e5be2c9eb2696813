"""The Results tab: where the model is wrong, down to the samples."""

from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtGui import QColor, QIcon
from PySide6.QtWidgets import QBoxLayout, QCheckBox, QComboBox

from trainreel.engine.analysis.pictures import class_colours
from trainreel.engine.analysis.remarks import remarks_on
from trainreel.engine.analysis.samples import worst_first
from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.errors import listing
from trainreel.engine.monitoring.folds import folds_of, is_final_model
from trainreel.engine.monitoring.wording import metric_text
from trainreel.engine.tasks.answers import ClassPairs, ScoreTable
from trainreel.gui.analysis.baselines import BaselineFinder
from trainreel.gui.analysis.fetcher import AnalysisFetcher, AnalysisRequest
from trainreel.gui.analysis.fit_charts import draw_fit, draw_surface
from trainreel.gui.analysis.gallery import Gallery
from trainreel.gui.analysis.matrix import Matrix
from trainreel.gui.analysis.view import View
from trainreel.gui.plots.chart import Chart
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, STRETCH, column, label, named, row, set_choices, tool_button
from trainreel.gui.widgets.tables import Cell, Table
from trainreel.gui.widgets.theme import swatch, theme

if TYPE_CHECKING:
    from trainreel.engine.analysis.results import Results

_POOLED = "pooled"
_CLOSE_UP = 14
_MOST_CLASSES = 1000
_SAMPLES = 60
_NO_RUN = "Press New run. Its mistakes will show here as it trains: which they are, and the samples behind them."
_NO_ROWS = "A language model has no rows to judge one by one. Read what it writes under Curves, in Generated text."
_UNREAD = (
    "There are no other scores here, since only your own code knows what the outputs mean. "
    "If it trains on (inputs, target), setting Task to classification or regression gives them."
)


class ResultsView(View):
    """A confusion matrix, each label's scores or a plot of the fit, over the samples with the highest loss."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._focus: tuple[int, int | None] | None = None
        """An actual class with a predicted one, or a class or label with all its mistakes."""
        self._around: int | None = None
        self.split, self.weights, self.target = (named(QComboBox(), name) for name in ("Rows", "Weights", "Target"))
        self.whole, self.headline, self._step = QCheckBox(), label(bold=True, wrap=True), label(faint=True)
        self.matrix, self.classes = Matrix(), Table("Scores of each class", widest=104)
        self.surface = Chart("The plane")
        self.fit, self.residuals = Chart("Predicted against actual"), Chart("Residuals")
        self.gallery, self.caption = Gallery(one_row=True), label(wrap=True)
        self.why = label(_UNREAD, faint=True, wrap=True)
        self.trust, self.baselines = (label(faint=True, wrap=True) for _ in range(2))
        self.verdict = label(wrap=True)
        self.back = tool_button("Show the worst", flat=False)
        self._beside = row((self.matrix, 10), (self.classes, 11), (self.fit, 1), (self.residuals, 1))
        charts = row((self.surface, 11), (self._beside, 10))
        heading = row((self.caption, 1), self.back)
        heading.addStrut(self.back.sizeHint().height())
        words = column(self.headline, self.trust, self.baselines, self.verdict, self.why, margins=FLUSH, spacing=0)
        content = column(words, (charts, 1), heading, (self.gallery, 2), margins=FLUSH, spacing=4)
        self._layout = content
        self.lay_out([self.split, self.weights, self.target, self.whole, STRETCH, self._step], content)
        self.target.hide()
        self.whole.hide()
        self._picker = AnalysisFetcher(session, self.gallery, self._request_samples, self.gallery.show_samples)
        self._picker.failed.connect(session.messenger.report_error)
        self._finder = BaselineFinder.of(session)
        self._finder.found.connect(self._show_remarks)
        AnalysisFetcher(session, self, self._finder.request, self._finder.take)
        for box in (self.split, self.weights):
            box.activated.connect(self.fetcher.refresh)
        for changed in (self.target.activated, self.whole.toggled):
            changed.connect(self._redisplay)
        self.fetcher.started.connect(self._unfocus)
        self.back.clicked.connect(self._unfocus)
        self.matrix.picked.connect(self._pick_cell)
        self.classes.picked.connect(self._pick_class)

    def request(self) -> AnalysisRequest | str:
        run = self.session.selected
        folds = folds_of(run.record, [each.record for each in run.experiment.runs.values()]) if run else []
        self._offer_choices(run if run and run.traits.judges_rows else None, has_folds=bool(folds))
        if run is None:
            return _NO_RUN
        if not run.traits.judges_rows:
            return run.record.why_not("run_model") or _NO_ROWS
        split, which = self.split.currentData(), self.weights.currentData()
        if split == _POOLED:
            numbers = tuple(fold.id for fold in folds)
            steps = tuple(fold.outcome.scored_step for fold in folds)
            return AnalysisRequest(run, lambda context: context.inspector().pooled_results(numbers), split, steps)
        # By index, so that the picture stays up when the present weights become the best or the last.
        options = split, self.weights.currentIndex()
        moment = which, self.session.controller.moment_of(run)
        return AnalysisRequest(run, lambda context: context.inspector().results(split, which), options, moment)

    def display(self, answer: "Results") -> None:
        answers, surface = answer.answers, answer.surface
        confusion, fit, table = answers.pairs, answers.fit, answers.table()
        set_choices(self.target, dict(enumerate(fit.names)) if fit and len(fit.names) > 1 else {})
        target = self.target.currentData() or 0
        summary = answers.summary(target)
        if self.target.count():
            summary = f"{self.target.currentText()}: {summary}"
        self.headline.setText(summary or f"Mean loss of a sample {metric_text('loss', answer.losses.mean())}")
        self.why.setVisible(not summary)
        when = f"from {len(answer.pooled.runs)} runs" if answer.pooled else f"at step {answer.step:,}"
        self._step.setText(f"{len(answer.losses):,} rows, {when}")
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
            draw_surface(self.surface, surface, answers, target)
        if confusion is not None:
            self._show_matrix(confusion)
        if table is not None:
            self._show_table(table, answer)
        if fit is not None:
            draw_fit(self.fit, self.residuals, fit, target)
        self._show_samples(answer)

    def _show_remarks(self) -> None:
        if self.answer is None or (run := self.answered_run) is None:
            return
        remarks = remarks_on(self.answer, self._finder.scores(run))
        if run.is_live and not self.answer.pooled:  # it is too early to tell
            remarks = remarks._replace(verdict="")
        for line, text in zip((self.trust, self.baselines, self.verdict), remarks, strict=True):
            line.setText(text)
            line.setVisible(bool(text))

    def _offer_choices(self, run: OpenRun | None, *, has_folds: bool) -> None:
        set_choices(self.split, _row_choices(run, has_folds=has_folds) if run else {})
        set_choices(self.weights, _weight_choices(run) if run and self.split.currentData() != _POOLED else {})
        if run is None:
            self._step.clear()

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

    def _focused_rows(self, answer: "Results") -> Values:
        """Return the rows of the picked cell, class or label, the worst first."""
        confusion, labelling = answer.answers.confusion, answer.answers.labelling
        assert self._focus is not None
        actual, predicted = self._focus
        if labelling is not None:
            return worst_first(answer.losses, labelling.actual[:, actual] != labelling.predicted[:, actual])
        assert confusion is not None, "nothing else has rows to pick"
        chosen = confusion.predicted != actual if predicted is None else confusion.predicted == predicted
        return worst_first(answer.losses, chosen & (confusion.actual == actual))

    def _show_samples(self, answer: "Results") -> None:
        by_row = answer.answers.confusion or answer.answers.labelling
        if by_row is None:  # pixels are counted together, so a cell has no rows of its own
            self._focus = None
        self.back.setVisible(self._focus is not None)
        if self._focus is None or by_row is None:
            first = answer.worst[0]
            key = " (actual → predicted)" if first.actual and not first.columns else ""
            key = f", each as {listing(first.pictures)}" if first.pictures else key
            text = f"The {len(answer.worst)} samples with the highest loss{key}. Wrong labels gather here."
            self.caption.setText(text)
            self.gallery.show_samples(answer.worst)
            return
        names = by_row.names
        actual, predicted = self._focus
        count = len(self._focused_rows(answer))
        taken_for = "something else" if predicted is None else names[predicted]
        cut = f", the worst {_SAMPLES} shown" if count > _SAMPLES else ""
        mistake = "missed or wrongly given" if answer.answers.labelling else f"taken for {taken_for}"
        self.caption.setText(f"{names[actual]} {mistake}: {count:,}{cut}")
        self._picker.refresh()

    def _request_samples(self) -> AnalysisRequest | None:
        answer, run = self.answer, self.answered_run
        if answer is None or run is None or self._focus is None:
            return None
        rows = self._focused_rows(answer)[:_SAMPLES]
        options = self._focus, id(answer)
        return AnalysisRequest(run, lambda context: context.inspector().samples(answer, rows), options)

    def _pick_cell(self, actual: int, predicted: int) -> None:
        self._focus = actual, predicted
        self._show_samples(self.answer)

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
        if self.answer is not None:
            self.display(self.answer)


def _row_choices(run: OpenRun, *, has_folds: bool) -> dict[str, str]:
    """Return the rows that can be shown. A cross-validation's runs open on rows that chose nothing."""
    settings = run.record.header.recipe.data
    is_fold = settings.folds != "off"
    test = f"Fold {settings.fold}" if is_fold else "Test rows"
    titles: dict[SplitName, str] = {"validation": "Validation rows", "train": "Training rows", "test": test}
    choices = {str(split): title for split, title in titles.items() if run.rows.get(split)}
    pooled = {_POOLED: "All folds"} if has_folds else {}
    if is_final_model(run.record):
        return pooled | choices
    return {"test": test} | pooled | choices if is_fold and run.record.outcome.stop_reason else choices | pooled


def _weight_choices(run: OpenRun) -> dict[str, str]:
    """Return the weights that can be shown, with those that the run was scored by first."""
    if run.is_live:
        return {"last": "Present weights"}
    last, best = {"last": "Last weights"}, {"best": "Best weights"}
    if run.timeline.best_step is None:
        return last
    return best | last if run.timeline.settings.stop.restore_best else last | best


def _share_cell(share: float) -> Cell:
    return Cell("–") if np.isnan(share) else Cell(f"{share:.1%}", share)

"""The Results tab: where the model is wrong, down to the samples."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtWidgets import QCheckBox, QComboBox, QHBoxLayout, QVBoxLayout

from trainreel.engine.analysis.samples import worst_first
from trainreel.engine.arrays import Values
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.tasks.answers import Confusion
from trainreel.gui.analysis.fetcher import AnalysisFetcher, AnalysisRequest
from trainreel.gui.analysis.gallery import Gallery
from trainreel.gui.analysis.matrix import Matrix
from trainreel.gui.analysis.result_charts import draw_fit, draw_surface
from trainreel.gui.analysis.view import View
from trainreel.gui.plots.chart import Chart
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import label, named, set_choices, tool_button
from trainreel.gui.widgets.tables import Cell, Table
from trainreel.gui.widgets.theme import swatch, theme
from trainreel.gui.worker import analysis as work

if TYPE_CHECKING:
    from trainreel.engine.analysis.results import Results

_SPLITS = {"validation": "Validation rows", "train": "Training rows", "test": "Test rows"}
_CLOSE_UP, _MOST_CLASSES = 14, 1000
_SAMPLES = 60


class ResultsView(View):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._focus: tuple[int, int | None] | None = None
        """An actual class, with a predicted one or with all its mistakes."""
        self._around: int | None = None
        self.split, self.weights, self.target = (named(QComboBox(), name) for name in ("Rows", "Weights", "Target"))
        self.whole, self.headline, self._step = QCheckBox(), label(bold=True, wrap=True), label(faint=True)
        self.matrix, self.classes = Matrix(), Table("Scores of each class", widest=104)
        self.surface, self.fit, self.residuals = (
            Chart("The plane"),
            Chart("Predicted against actual"),
            Chart("Residuals"),
        )
        self.gallery, self.caption = Gallery(one_row=True), label(wrap=True)
        self.back = tool_button("Show the worst", flat=False)
        self._lay_out()
        self._picker = AnalysisFetcher(session, self.gallery, self._wish_for_samples, self.gallery.show_samples)
        self._picker.failed.connect(session.report_error)
        for box in (self.split, self.weights):
            box.activated.connect(self.fetcher.refresh)
        for changed in (self.target.activated, self.whole.toggled):
            changed.connect(self._redisplay)
        self.fetcher.started.connect(self._unfocus)
        self.back.clicked.connect(self._unfocus)
        self.matrix.picked.connect(self._pick_cell)
        self.classes.picked.connect(self._pick_class)

    def wish(self) -> AnalysisRequest | str:
        timeline = self.session.selected
        self._offer_choices(timeline)
        if timeline is None:
            return (
                "Press New run. Its mistakes will show here as it trains: which they are, and the samples behind them."
            )
        if not timeline.run.header.data.preprocessing.traits.answers_rows:
            return (
                "A language model has no rows to judge one by one. Read what it writes under Curves, in Generated text."
            )
        split, which, run = self.split.currentData(), self.weights.currentData(), timeline.run
        moment = which, self.session.runner.moment_of(timeline)
        subject = (self.session.path, run.id, split, self.weights.currentIndex())
        return AnalysisRequest(subject, partial(work.results, run.id, split, which), moment)

    def display(self, answer: "Results") -> None:
        answers, surface = answer.answers, answer.surface
        confusion, fit = answers.confusion, answers.fit
        set_choices(self.target, dict(enumerate(fit.names)) if fit and len(fit.names) > 1 else {})
        target = self.target.currentData() or 0
        self.headline.setText(answers.summary(target))
        self._step.setText(f"{len(answer.losses):,} rows, at step {answer.step:,}")
        self.whole.setVisible(confusion is not None and _CLOSE_UP < len(confusion.names) <= _MOST_CLASSES)
        self.surface.setVisible(surface is not None)
        for part in (self.matrix, self.classes):
            part.setVisible(confusion is not None)
        for chart in (self.fit, self.residuals):
            chart.setVisible(fit is not None)
        self._beside.setDirection(QHBoxLayout.Direction.TopToBottom if surface else QHBoxLayout.Direction.LeftToRight)
        if surface is not None:
            draw_surface(self.surface, surface, answers, target)
        if confusion is not None:
            self._show_classes(confusion, coloured=surface is not None)
        if fit is not None:
            draw_fit(self.fit, self.residuals, fit, target)
        self._show_samples(answer)

    def _lay_out(self) -> None:
        for control in (self.split, self.weights, self.target, self.whole):
            self.controls.addWidget(control)
        self.controls.addStretch()
        self.controls.addWidget(self._step)
        for control in (self.target, self.whole):
            control.hide()
        self._beside, middle, heading = QHBoxLayout(), QHBoxLayout(), QHBoxLayout()
        for part, stretch in ((self.matrix, 11), (self.classes, 10), (self.fit, 1), (self.residuals, 1)):
            self._beside.addWidget(part, stretch)
        middle.addWidget(self.surface, 11)
        middle.addLayout(self._beside, 10)
        heading.addWidget(self.caption, 1)
        heading.addWidget(self.back)
        heading.addStrut(self.back.sizeHint().height())
        column = QVBoxLayout(self.content)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(4)
        column.addWidget(self.headline)
        column.addLayout(middle, 1)
        column.addLayout(heading)
        column.addWidget(self.gallery)

    def _offer_choices(self, timeline: Timeline | None) -> None:
        rows = (
            timeline.run.header.data.rows
            if timeline and timeline.run.header.data.preprocessing.traits.answers_rows
            else {}
        )
        set_choices(self.split, {split: title for split, title in _SPLITS.items() if rows.get(split)})  # type: ignore[call-overload]
        weights = {}
        if rows and timeline is not None:
            weights = {"last": "Present weights" if timeline is self.session.runner.live else "Last weights"}
            if timeline is not self.session.runner.live and timeline.best_step is not None:
                best = {"best": "Best weights"}
                weights = best | weights if timeline.settings.stop.restore_best else weights | best
        set_choices(self.weights, weights)
        if not rows:
            self._step.clear()

    def _show_classes(self, answers: Confusion, *, coloured: bool) -> None:
        count = len(answers.names)
        self.whole.setText(f"All {count:,} classes, not just the most confused")
        is_whole = count <= _CLOSE_UP or (self.whole.isChecked() and count <= _MOST_CLASSES)
        self.matrix.show_classes(
            answers, np.arange(count) if is_whole else answers.most_confused(_CLOSE_UP, self._around)
        )
        rows = {
            code: [
                Cell(name, code),
                *(Cell("–") if np.isnan(own) else Cell(f"{own:.1%}", own) for own in shares),
                Cell(f"{rows:,}", rows),
            ]
            for code, (name, rows, *shares) in enumerate(
                zip(answers.names, answers.support.tolist(), *answers.per_class(), strict=True)
            )
        }
        self.classes.fill(["Class", "Precision", "Recall", "F1", "Rows"], rows, self._around)
        for code, row in self.classes.rows.items() if coloured else ():
            row.setIcon(0, swatch(theme().class_colour(code)))

    def _focused_rows(self, answer: "Results") -> Values:
        assert self._focus is not None
        (actual, predicted), answers = self._focus, answer.answers.confusion
        assert answers is not None
        chosen = answers.predicted != actual if predicted is None else answers.predicted == predicted
        return worst_first(answer.losses, chosen & (answers.actual == actual))

    def _show_samples(self, answer: "Results") -> None:
        self.back.setVisible(self._focus is not None)
        if self._focus is None or answer.answers.confusion is None:
            pictured = " (actual → predicted)" if not answer.worst[0].columns else ""
            self.caption.setText(
                f"The {len(answer.worst)} samples with the highest loss{pictured}. Wrong labels gather here."
            )
            self.gallery.show_samples(answer.worst)
            return
        names, (actual, predicted), count = answer.answers.confusion.names, self._focus, len(self._focused_rows(answer))
        taken = "something else" if predicted is None else names[predicted]
        self.caption.setText(
            f"{names[actual]} taken for {taken}: {count:,}{f', the worst {_SAMPLES} shown' * (count > _SAMPLES)}"
        )
        self._picker.refresh()

    def _wish_for_samples(self) -> AnalysisRequest | None:
        answer, timeline = self.answer, self.session.selected
        if answer is None or timeline is None or self._focus is None:
            return None
        rows = self._focused_rows(answer)[:_SAMPLES]
        return AnalysisRequest((self._focus, id(answer)), partial(work.samples, timeline.run.id, answer, rows))

    def _pick_cell(self, actual: int, predicted: int) -> None:
        self._focus = actual, predicted
        self._show_samples(self.answer)

    def _pick_class(self, code: int) -> None:
        self._focus, self._around, self.matrix.current = (code, None), code, None
        self._redisplay()

    def _unfocus(self) -> None:
        self._focus = self._around = self.matrix.current = None
        self._picker.forget()
        self._redisplay()

    def _redisplay(self) -> None:
        if self.answer is not None:
            self.display(self.answer)

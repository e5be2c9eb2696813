"""The Results tab: where the model is wrong, down to the samples."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pyqtgraph as pg
from PySide6.QtGui import QColor, QIcon
from PySide6.QtWidgets import QBoxLayout, QCheckBox, QComboBox

from trainreel.engine.analysis.pictures import class_colours
from trainreel.engine.analysis.samples import worst_first
from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.errors import listing
from trainreel.engine.monitoring.wording import metric_text
from trainreel.engine.tasks.answers import Answers, ClassPairs, Fit, ScoreTable
from trainreel.gui.analysis.fetcher import AnalysisFetcher, AnalysisRequest
from trainreel.gui.analysis.gallery import Gallery
from trainreel.gui.analysis.matrix import Matrix
from trainreel.gui.analysis.view import View
from trainreel.gui.plots.chart import Chart, rgb
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, STRETCH, column, label, named, row, set_choices, tool_button
from trainreel.gui.widgets.tables import Cell, Table
from trainreel.gui.widgets.theme import swatch, theme

if TYPE_CHECKING:
    from trainreel.engine.analysis.results import Results, Surface

_SPLITS: dict[SplitName, str] = {"validation": "Validation rows", "train": "Training rows", "test": "Test rows"}
_CLOSE_UP = 14
_MOST_CLASSES = 1000
_SAMPLES = 60
_NO_RUN = "Press New run. Its mistakes will show here as it trains: which they are, and the samples behind them."
_NO_ROWS = "A language model has no rows to judge one by one. Read what it writes under Curves, in Generated text."
_UNREAD = (
    "There are no other scores here, since only your own code knows what the outputs mean. "
    "If it trains on (inputs, target), setting Task to classification or regression gives them."
)
_POINTS = 1500
_SHADES = 16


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
        self.back = tool_button("Show the worst", flat=False)
        self._beside = row((self.matrix, 11), (self.classes, 10), (self.fit, 1), (self.residuals, 1))
        charts = row((self.surface, 11), (self._beside, 10))
        heading = row((self.caption, 1), self.back)
        heading.addStrut(self.back.sizeHint().height())
        content = column(self.headline, self.why, (charts, 1), heading, (self.gallery, 2), margins=FLUSH, spacing=4)
        self._layout = content
        self.lay_out([self.split, self.weights, self.target, self.whole, STRETCH, self._step], content)
        self.target.hide()
        self.whole.hide()
        self._picker = AnalysisFetcher(session, self.gallery, self._request_samples, self.gallery.show_samples)
        self._picker.failed.connect(session.messenger.report_error)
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
        self._offer_choices(run if run and run.traits.judges_rows else None)
        if run is None:
            return _NO_RUN
        if not run.traits.judges_rows:
            return run.record.why_not("run_model") or _NO_ROWS
        split, which = self.split.currentData(), self.weights.currentData()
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
        self.headline.setText(summary or f"Mean loss of a sample {metric_text('loss', answer.losses.mean())}")
        self.why.setVisible(not summary)
        self._step.setText(f"{len(answer.losses):,} rows, at step {answer.step:,}")
        self.whole.setVisible(confusion is not None and _CLOSE_UP < len(confusion.names) <= _MOST_CLASSES)
        self._layout.setStretch(2, 1 if summary else 0)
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

    def _offer_choices(self, run: OpenRun | None) -> None:
        rows = run.rows if run else {}
        set_choices(self.split, {split: title for split, title in _SPLITS.items() if rows.get(split)})
        set_choices(self.weights, _weight_choices(run) if run else {})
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


def draw_fit(fit: Chart, residuals: Chart, answers: Fit, target: int) -> None:
    colours = theme()
    name = answers.names[target]
    rows = answers.points(target, _POINTS)
    actual, predicted = answers.actual[rows, target], answers.predicted[rows, target]
    colour = colours.tint(colours.runs[0], 0.8)
    both = np.concatenate([actual, predicted])
    fit.begin(f"Predicted {name}", f"actual {name}", both, both)
    ends = np.array([actual.min(), actual.max()])
    fit.line(ends, ends, colours.faint, dashed=True)
    fit.dots(actual, predicted, colour)
    errors = actual - predicted
    residuals.begin("Residual: actual − predicted", f"predicted {name}", predicted, np.concatenate([errors, -errors]))
    residuals.guide(0, "", colours.faint, upright=False)
    residuals.dots(predicted, errors, colour)


def draw_surface(chart: Chart, surface: "Surface", answers: Answers, target: int) -> None:
    """Draw the model's answer over the plane, and each row's true answer as a dot, in the same colours."""
    colours, grid = theme(), surface.answers
    rows = np.unique(np.linspace(0, len(surface.inputs) - 1, _POINTS).astype(int))
    if answers.confusion and grid.confusion:
        count = len(answers.confusion.names)
        palette, base = rgb([colours.class_colour(code) for code in range(count)]), rgb([colours.base])
        chance = 1 / max(count, 2)
        sureness = np.nan_to_num((grid.confusion.confidence - chance) / (1 - chance))[:, None]
        background = base + (0.12 + 0.4 * sureness) * (palette[grid.confusion.predicted] - base)
        shades = answers.confusion.actual[rows]
        title = "Decision boundary"
    elif answers.fit and grid.fit:
        actual = answers.fit.actual[:, target]
        low, high = actual.min(), actual.max()
        scale = pg.colormap.get("viridis").getLookupTable(nPts=256, alpha=False)
        background = scale[_levels(grid.fit.predicted[:, target], low, high, 256)]
        shades = _levels(actual[rows], low, high, _SHADES)
        palette = scale[128 // _SHADES :: 256 // _SHADES]
        title = f"Fitted {answers.fit.names[target]}: dark {low:.3g} to yellow {high:.3g}"
    else:
        return
    chart.begin(title, f"{surface.names[0]} →     {surface.names[1]} ↑", *surface.corners.T, padding=0)
    side = math.isqrt(len(background))
    chart.picture(background.reshape(side, side, 3))
    points = surface.inputs[rows]
    chart.dots(points[:, 0], points[:, 1], colours.base, 7)
    for shade in np.unique(shades).tolist():
        chart.dots(points[shades == shade, 0], points[shades == shade, 1], QColor(*map(int, palette[shade])), 5)


def _levels(values: Values, low: float, high: float, count: int) -> Values:
    """Return which of `count` equal levels from `low` to `high` each value falls in."""
    return (count * np.clip(np.nan_to_num((values - low) / (high - low or 1)), 0, 0.999)).astype(int)

"""The columns of the Reasons page: their ranked importance, and the picked one's response curve."""

import numpy as np
from PySide6.QtWidgets import QWidget

from trainreel.engine.analysis.reasons.drawing import category_bars, importance_bars, share_stems
from trainreel.engine.analysis.reasons.records import CURVE_LIMIT, IMPORTANCE_LIMIT, Reasons, ResponseCurve
from trainreel.engine.tasks.responses import Responses
from trainreel.gui.plots.chart import Chart
from trainreel.gui.widgets.bar_table import BarTable
from trainreel.gui.widgets.controls import FLUSH, column, label, row
from trainreel.gui.widgets.theme import theme

_NO_CURVE = "This column has no response curve. Only the most important ones do, and only if they have values."


class ImportancePane(QWidget):
    """Ranked bars with their spread, beside a curve or, for a category, a bar for each of its values."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: tuple[Reasons, int | None] | None = None
        self._picked = ""
        """A column's name."""
        self.method, self.key = label(wrap=True), label(faint=True, wrap=True)
        self.ranking, self.categories = BarTable("Importance of each column"), BarTable("Response to each category")
        self.chart, self.heading = Chart("Response curve"), label(bold=True, wrap=True)
        self.categories.setSelectionMode(BarTable.SelectionMode.NoSelection)
        self._response = QWidget()
        curve_limit, limit = (label(text, faint=True, wrap=True) for text in (CURVE_LIMIT, IMPORTANCE_LIMIT))
        figures = (self.chart, 1), self.heading, (self.categories, 1)
        column(*figures, self.key, curve_limit, on=self._response, margins=FLUSH, spacing=2)
        sides = row((column((self.ranking, 1), limit, spacing=2), 1), (self._response, 1), spacing=10)
        column(self.method, (sides, 1), on=self, margins=FLUSH, spacing=4)
        self.ranking.picked.connect(self._pick)

    def show_reasons(self, reasons: Reasons, number: int | None) -> None:
        """Show one class, label or target. With None, it is whichever suits each curve."""
        self._shown = reasons, number
        importance, responses = reasons.importance, reasons.responses
        assert importance is not None
        self.method.setText(f"{importance.method(responses, number)} {reasons.note}".strip())
        bars = importance_bars(importance, responses, number)
        current = next((key for key, bar in enumerate(bars) if bar.name == self._picked), 0)
        self.ranking.show_bars(("Input", "Importance"), bars, current)
        self._response.setVisible(bool(reasons.curves))
        self._show_curve(bars[current].name)

    def _pick(self, key: int) -> None:
        if key < len(self.ranking.bars):  # the click is told of late
            self._picked = self.ranking.bars[key].name
            self._show_curve(self._picked)

    def _show_curve(self, name: str) -> None:
        assert self._shown is not None
        reasons, number = self._shown
        curve, responses = reasons.curves.get(name), reasons.responses
        self.key.setText(curve.key if curve else _NO_CURVE)
        is_categorical = curve is not None and curve.is_categorical
        self.categories.setVisible(is_categorical)
        self.heading.setVisible(is_categorical)
        self.chart.setVisible(not is_categorical)
        if curve is None:
            self.chart.begin(name, "", np.zeros(0), np.zeros(0))
            return
        number = curve.response_to_show(responses) if number is None else number
        if is_categorical:
            self.heading.setText(responses.heading(number))
            self.categories.show_bars((name, "Mean"), category_bars(curve, responses, number))
        else:
            _draw_curve(self.chart, name, curve, responses, number)


def _draw_curve(chart: Chart, name: str, curve: ResponseCurve, responses: Responses, number: int) -> None:
    colours, singles, mean = theme(), curve.singles[..., number], curve.mean[:, number]
    foot, tops = share_stems(curve, number)
    chart.begin(responses.heading(number), name, curve.values, np.concatenate([[foot], singles.ravel(), mean]))
    for value, top in zip(curve.values, tops, strict=True):
        chart.stem(value, foot, top, colours.tint(colours.faint, 0.45))
    for single in singles:
        chart.line(curve.values, single, colours.tint(colours.runs[0], 0.35))
    chart.line(curve.values, mean, colours.validation, 2.5)
    chart.dots(curve.values, mean, colours.validation, 6)

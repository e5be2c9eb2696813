"""A forecast past the end of some data, drawn after the rows that it goes on from."""

from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtWidgets import QComboBox, QWidget

from trainreel.gui.plots.chart import Chart
from trainreel.gui.widgets.controls import FLUSH, column, named, set_choices
from trainreel.gui.widgets.theme import theme

if TYPE_CHECKING:
    from trainreel.engine.export.outlook import Outlook

_LEAST_PAST_ROWS = 60
_PAST_HORIZONS = 5
"""Of a long history only the end is drawn, or the forecast would be a sliver at the edge."""
_WIDEST_CHOICE = 150


class PredictionChart(QWidget):
    """Draws one target of one series. Its owner places the two boxes that choose them."""

    def __init__(self) -> None:
        super().__init__()
        self._outlook: Outlook | None = None
        self.chart = Chart("Forecast")
        self.series, self.target = named(QComboBox(), "Series"), named(QComboBox(), "Target")
        column(self.chart, on=self, margins=FLUSH)
        for box in (self.series, self.target):
            box.setMaximumWidth(_WIDEST_CHOICE)
            box.currentIndexChanged.connect(self._draw)

    def show_outlook(self, outlook: "Outlook | None") -> None:
        """With none it is hidden, and its choices are kept for the next."""
        self._outlook = None  # while the boxes are filled
        if outlook is not None:
            set_choices(self.series, dict(enumerate(outlook.series)))
            set_choices(self.target, dict(enumerate(outlook.targets)))
        for box in (self.series, self.target):
            box.setVisible(outlook is not None and box.count() > 1)
        self.setVisible(outlook is not None)
        self._outlook = outlook
        self._draw()

    def show_series_of(self, place: int) -> None:
        """Choose the series that has this row of the predictions."""
        if self._outlook is not None:
            self.series.setCurrentIndex(place // self._outlook.times.shape[1])

    def _draw(self) -> None:
        if (outlook := self._outlook) is None:
            return
        colours, chart, series, target = theme(), self.chart, self.series.currentIndex(), self.target.currentIndex()
        times, predicted = outlook.times[series], outlook.predicted[series, :, target]
        shown = slice(-max(_LEAST_PAST_ROWS, _PAST_HORIZONS * len(times)), None)
        past_times, past = outlook.past_times[series, shown], outlook.past[series, shown, target]
        margins = 0 if outlook.margins is None else outlook.margins[series, :, target]
        low, high = predicted - margins, predicted + margins
        title = ": ".join(filter(None, [outlook.series[series], outlook.targets[target]]))
        spans = np.append(past_times, times), np.concatenate([past, low, high])
        chart.begin(title, "" if outlook.timing.columns else "row", *spans, timing=outlook.timing, padding=0.03)
        colour = colours.runs[0]
        chart.key("history", colours.text)
        chart.key("prediction", colour)
        if outlook.coverage is not None:
            if len(times) > 1:
                chart.band(times, low, high, colours.tint(colour, 0.25))
            else:
                chart.stem(times[0], low[0], high[0], colours.tint(colour, 0.35))
            chart.key(f"{100 * outlook.coverage:g}% interval", colours.tint(colour, 0.55))
        chart.guide(past_times[-1], "", colours.faint, upright=True)
        chart.trace(past_times, past, colours.text, 1.5)
        chart.line(np.array([past_times[-1], times[0]]), np.array([past[-1], predicted[0]]), colour, dashed=True)
        chart.trace(times, predicted, colour, 2)

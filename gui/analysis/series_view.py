"""A series along time, with the choice of which one and of its column."""

from collections.abc import Callable, Mapping, Sequence

from PySide6.QtWidgets import QComboBox, QWidget

from trainreel.engine.analysis.time_plots import Shade, series_plot
from trainreel.engine.data.prepare.series.lines import SeriesKey, SeriesLine, SeriesLines
from trainreel.gui.analysis.fetcher import AnalysisFetcher, AnalysisRequest
from trainreel.gui.forms.editors import SteadyComboBox
from trainreel.gui.plots.time_chart import TimeChart
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, STRETCH, column, named, row, set_choices, tool_button

_WIDEST_BOX = 180


class LineChooser:
    """The boxes for a series and a column, and the line that they choose, which is read on the engine thread."""

    def __init__(self, session: Session, view: QWidget, chart: TimeChart, redraw: Callable[[], None]) -> None:
        self.series, self.column = named(SteadyComboBox(), "Series"), named(SteadyComboBox(), "Column")
        self.fit = tool_button("Show all", tip="Zoom out, as a double-click does", flat=False)
        self.fit.setEnabled(False)
        self._session, self._redraw = session, redraw
        self._lines: SeriesLines | None = None
        self._keys: Sequence[SeriesKey] = ()
        self._columns: Sequence[str] = ()
        self._read: tuple[AnalysisRequest, SeriesLine] | None = None
        self._fetcher = AnalysisFetcher(session, view, self._request, self._take)
        self._fetcher.failed.connect(session.messenger.report_error)
        for box in (self.series, self.column):
            box.setMaximumWidth(_WIDEST_BOX)
            box.activated.connect(self._fetcher.refresh)
        self.fit.clicked.connect(chart.fit)
        chart.zoomed.connect(self.fit.setEnabled)

    @property
    def line(self) -> SeriesLine | None:
        """The chosen line, once it has been read."""
        return self._read[1] if self._read and self._read[0].asks_same_as(self._request()) else None

    def offer(self, lines: SeriesLines | None, keys: Sequence[SeriesKey] = (), columns: Sequence[str] = ()) -> None:
        """Offer these series and columns. A choice is kept if it is still among them."""
        self._lines, self._keys, self._columns = lines, keys, columns
        _fill(self.series, [lines.names[key] for key in keys] if lines else [])
        _fill(self.column, columns)
        if lines is None:
            self._read = None
            self._fetcher.ask_again()
        else:
            self._fetcher.refresh()

    def _request(self) -> AnalysisRequest | None:
        if (lines := self._lines) is None:
            return None
        key = self._keys[max(self.series.currentIndex(), 0)]
        name = self._columns[max(self.column.currentIndex(), 0)] if self._columns else ""
        options = id(lines.splits), key, name  # a live run's results each have their own `lines`, of the same data
        return AnalysisRequest(self._session.experiment, lambda _: lines.line(key, name), options)

    def _take(self, line: SeriesLine) -> None:
        assert self._fetcher.answered is not None
        self._read = self._fetcher.answered, line
        self._redraw()


def _fill(box: QComboBox, titles: Sequence[str]) -> None:
    """With a single title there is nothing to choose, and the box is hidden."""
    before = box.currentText()
    set_choices(box, dict(enumerate(titles)) if len(titles) > 1 else {})
    if box.currentText() != before and before in titles:
        box.setCurrentIndex(titles.index(before))


class SeriesView(QWidget):
    """The Data stage's plot: a series over its splits."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.chart = TimeChart("The series and its splits", wheel_needs_focus=True)
        self.chooser = chooser = LineChooser(session, self, self.chart, self._redraw)
        self._lines: SeriesLines | None = None
        self._shade_names: Mapping[Shade, str] = {}
        column(
            (self.chart, 1),
            row(chooser.series, chooser.column, STRETCH, chooser.fit),
            on=self,
            margins=FLUSH,
            spacing=4,
        )

    def show_series(self, lines: SeriesLines | None, shade_names: Mapping[Shade, str]) -> None:
        self._lines, self._shade_names = lines, shade_names
        if lines is None:
            self.chooser.offer(None)
        else:
            self.chooser.offer(lines, list(lines.names), lines.columns)
        self._redraw()

    def _redraw(self) -> None:
        if self._lines is None:
            self.chart.show_plot(None, None)
        elif line := self.chooser.line:
            plot = series_plot(self._lines, line)
            self.chart.show_plot(plot, (line.key, plot.span), self._shade_names)

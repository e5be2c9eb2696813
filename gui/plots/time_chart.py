"""A chart of a `TimePlot`, which the mouse and the keys zoom and move along time."""

from collections.abc import Hashable, Mapping

import numpy as np
from PySide6.QtCore import QLineF, QRectF, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QKeyEvent, QMouseEvent, QPainter, QPen, QWheelEvent

from trainreel.engine.analysis.time_plots import Band, Periods, Role, Shade, Span, TimePlot
from trainreel.engine.monitoring.ticks import padded_span
from trainreel.engine.monitoring.time_axis import thinned, touched, unbroken
from trainreel.gui.plots.chart import Chart
from trainreel.gui.plots.drawing import polygon
from trainreel.gui.plots.lines import Points
from trainreel.gui.widgets.controls import tooltip
from trainreel.gui.widgets.theme import theme

_ZOOM = 1.4
_NOTCH = 120
_FEWEST_STEPS = 6
_STRIP_SHARE = 0.13
_GREYS = {"train": 0.06, "validation": 0.22, "test": 0.4}
_KEYS = {
    Qt.Key.Key_Plus: (1 / _ZOOM, 0.0),
    Qt.Key.Key_Equal: (1 / _ZOOM, 0.0),
    Qt.Key.Key_Minus: (_ZOOM, 0.0),
    Qt.Key.Key_Left: (1.0, -0.2),
    Qt.Key.Key_Right: (1.0, 0.2),
}
"""By how much each key widens the span, and by what share it moves it."""


def role_colour(role: Role) -> QColor:
    colours = theme()
    baselines = {"last-value": colours.validation, "last-period": colours.runs[1], "linear": colours.runs[2]}
    return QColor({"actual": colours.faint, "model": colours.runs[0], **baselines}[role])


def _ground(shade: Shade, *, is_grey: bool) -> QBrush:
    """Return how a split is shaded. Beside classes it is grey, which leaves the colours to those."""
    colours = theme()
    if shade == "unused":
        return QBrush(colours.tint(colours.faint, 0.6), Qt.BrushStyle.BDiagPattern)
    hues = {"train": colours.runs[0], "validation": colours.validation, "test": colours.runs[1]}
    colour = QColor(colours.faint if is_grey else hues[shade])
    colour.setAlphaF(_GREYS[shade] if is_grey else 0.2)
    return QBrush(colour)


class TimeChart(Chart):
    """Keeps its zoom while it is given newer plots of the same subject. The y axis follows what is in view."""

    zoomed = Signal(bool)
    """Whether it now shows only a part."""

    def __init__(self, name: str, *, wheel_needs_focus: bool = False) -> None:
        """On a page that scrolls, the wheel should be left to the page until the chart has been clicked."""
        super().__init__(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        wheel = "Click, and then scroll" if wheel_needs_focus else "Scroll"
        self.setToolTip(tooltip(f"{wheel} or press + and − to zoom. Drag or use the arrow keys to move."))
        self.plot: TimePlot | None = None
        self._wheel_needs_focus = wheel_needs_focus
        self._subject: Hashable = None
        self._shade_names: Mapping[Shade, str] = {}
        self._zoom: Span | None = None
        self._grabbed = 0.0

    @property
    def span(self) -> Span:
        """The times in view."""
        return self._zoom or (self.plot.span if self.plot else (0.0, 1.0))

    def show_plot(self, plot: TimePlot | None, subject: Hashable, shade_names: Mapping[Shade, str] = {}) -> None:
        """Draw a plot. The zoom stays if its `subject` is that of the plot before."""
        zoom = self._zoom if self.plot and subject == self._subject else plot.close_up if plot else None
        self.plot, self._subject, self._shade_names = plot, subject, shade_names
        self._look_at(zoom)

    def fit(self) -> None:
        self._look_at(None)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self._wheel_needs_focus and not self.hasFocus():
            event.ignore()
        else:
            self._widen(_ZOOM ** (-event.angleDelta().y() / _NOTCH), self._time_at(event.position().x()))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._grabbed = self._time_at(event.position().x())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._move(self._grabbed - self._time_at(event.position().x()))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.fit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() not in _KEYS:
            super().keyPressEvent(event)
            return
        (factor, share), (first, last) = _KEYS[Qt.Key(event.key())], self.span
        self._widen(factor, (first + last) / 2)
        self._move(share * (last - first))

    def _time_at(self, pixel: float) -> float:
        first, last = self.span
        return first + (pixel - self._area.left()) / max(self._area.width(), 1) * (last - first)

    def _widen(self, factor: float, around: float) -> None:
        if self.plot is not None:
            first, last = self.span
            factor = max(factor, _FEWEST_STEPS * self.plot.timing.step / (last - first))
            self._look_at((around + factor * (first - around), around + factor * (last - around)))

    def _move(self, time: float) -> None:
        if self._zoom is not None:
            self._look_at((self._zoom[0] + time, self._zoom[1] + time))

    def _look_at(self, span: Span | None) -> None:
        """Show this span, moved to lie within the plot's, or else all of that."""
        self._zoom = None
        if self.plot is not None and span is not None:
            (earliest, latest), width = self.plot.span, span[1] - span[0]
            first = min(max(span[0], earliest), latest - width)
            self._zoom = (first, first + width) if width < latest - earliest else None
        self.zoomed.emit(self._zoom is not None)
        if self.plot is None:
            self.begin("", "", np.zeros(0), np.zeros(0), y_ticks=False)
        else:
            self._draw(self.plot)

    def _draw(self, plot: TimePlot) -> None:
        colours, extent = theme(), plot.extent(self.span)
        low, high = padded_span(extent, 0.05)
        strips = _STRIP_SHARE * len(plot.strips)
        y = np.array([low - (high - low) * strips / (1 - strips), high])
        self.begin(plot.title, "", np.array(self.span), y, padding=0, y_ticks=len(extent) > 0, timing=plot.timing)
        self._lowest_tick = low + 0.03 * (high - low) * bool(strips)
        for shade, periods in plot.shades.items():
            ground = _ground(shade, is_grey=bool(plot.strips))
            self.ground_key(self._shade_names.get(shade, shade), ground)
            self._fill(periods, ground, 0, 1 - strips)
        if plot.band is not None:
            self._broken_band(plot.band, colours.tint(role_colour("model"), 0.25))
        for line in plot.lines:
            colour = role_colour(line.role)
            is_baseline = line.role not in ("actual", "model")
            self.trace(line.x, line.y, colours.tint(colour, 0.7) if is_baseline else colour, 1 + (line.role == "model"))
            if line.name:
                self.key(line.name, colour)
        if plot.band is not None:
            self.key("interval", colours.tint(role_colour("model"), 0.6))
        self._draw_strips(plot)

    def _draw_strips(self, plot: TimePlot) -> None:
        codes = plot.classes_by_length()
        for number, (name, periods) in enumerate(plot.strips.items()):
            top = 1 - _STRIP_SHARE * (len(plot.strips) - number)
            self.name_side(top + _STRIP_SHARE / 2, name)
            for code in codes:
                colour = theme().class_colour(code)
                self._fill(periods.of(code), colour, top + 0.015, top + _STRIP_SHARE, plot.class_names[code])
        for code in sorted(codes):
            self.key(plot.class_names[code], theme().class_colour(code), mark="■ ")

    def _fill(self, periods: Periods, colour: QColor | QBrush, top: float, bottom: float, text: str = "") -> None:
        """Colour these periods between two shares of the height, with a text in each that has room for it."""

        def paint(painter: QPainter) -> None:
            area, room = self._area, self.fontMetrics().horizontalAdvance(text) + 8
            painter.setPen(QColor(theme().base))
            for pixels in touched(periods.starts, periods.stops, self.span, max(round(area.width()), 1)):
                size = pixels.stop - pixels.start, round((bottom - top) * area.height())
                box = QRectF(area.left() + pixels.start, round(area.top() + top * area.height()), *size)
                painter.fillRect(box, colour)
                if text and box.width() >= room and box.height() >= self.fontMetrics().ascent():
                    painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)

        self._layers.append(paint)

    def _broken_band(self, band: Band, colour: QColor) -> None:
        def paint(painter: QPainter) -> None:
            bins = max(round(self._area.width()), 1)
            (x, low), (_, high) = (thinned(band.x, edge, self.span, bins) for edge in (band.low, band.high))
            across, under, over = self._pixel(x, 0), self._pixel(low, 1), self._pixel(high, 1)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
            painter.setPen(QPen(colour, 1))
            painter.setBrush(colour)
            for part in unbroken(low):
                if len(x) > bins:  # a polygon this jagged is slow to fill
                    painter.drawLines(list(map(QLineF, across[part], under[part], across[part], over[part])))
                else:
                    outline = np.append(across[part], across[part][::-1]), np.append(under[part], over[part][::-1])
                    painter.drawPolygon(polygon(Points(*outline)))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)

        self._layers.append(paint)

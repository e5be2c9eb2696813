"""Painting curves in pixels, and only in the strip that needs it."""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from trainreel.engine.arrays import Values
from trainreel.gui.plots.lines import Points, decimate

MARGIN = 12
"""Pixels that a pen, a dot or the star may reach beyond its point."""

_SMOOTH_SPACING = 2.0  # pixels; denser curves get a thin pen, since a wide one would be very slow
_TINIEST = 1e-307
_DOT_SPACING = 9.0
_DOT = 3  # the period of Qt's dotted line
_DASH, _DASH_ON = 8, 5
_FAR = 20.0  # view sizes; Qt's coordinates overflow long before floats do


@dataclass(frozen=True, kw_only=True)
class Frame:
    """How values map to the pixels of one plot. With `log`, `low` and `high` are logarithms."""

    left: float
    right: float
    low: float
    high: float
    width: float
    height: float
    log: bool

    def pixel_x(self, x: Values | float) -> Values:
        return cast(Values, (x - self.left) * (self.width / (self.right - self.left)))

    def value_x(self, pixel: Values | float) -> Values:
        return cast(Values, pixel * ((self.right - self.left) / self.width) + self.left)

    def pixel_y(self, y: Values | float) -> Values:
        """Return the pixel rows of these values. On a log scale, zero and below lie under the plot."""
        heights = np.log10(np.maximum(y, _TINIEST)) if self.log else y
        span = self.high - self.low
        near = np.minimum(np.maximum(heights, self.low - 100 * _FAR * span), self.high + 100 * _FAR * span)
        return cast(Values, (self.high - near) * (self.height / span))


class Strip:
    """A painter confined to some of a plot's pixel columns."""

    def __init__(self, painter: QPainter, frame: Frame, exposed: QRectF) -> None:
        self.painter = painter
        self.frame = frame
        self._pixel_span = math.floor(exposed.left()) - MARGIN, math.ceil(exposed.right()) + MARGIN
        self._edges = frame.value_x(np.arange(*self._pixel_span))
        self.span = float(self._edges[0]), float(self._edges[-1])
        self.columns = len(self._edges)
        self._broken: list[Values] = []

    def thin_line(self, points: Points, colour: QColor) -> None:
        self._polyline(self._pixels(points), QPen(colour, 1), smooth=False)

    def bold_line(self, points: Points, colour: QColor, *, dots: bool = False, dashed: bool = False) -> None:
        if not len(points.x):
            return
        reach = float(self.frame.pixel_x(points.x[-1]) - self.frame.pixel_x(points.x[0]))
        spacing = reach / (len(points.x) - 1) if len(points.x) > 1 else math.inf
        pixels = self._pixels(points)
        if dashed:
            self._dashes(pixels, colour, smooth=spacing >= _SMOOTH_SPACING)
        elif spacing < _SMOOTH_SPACING:
            for shift in (-0.5, 0.5):
                self._polyline(Points(pixels.x, pixels.y + shift), QPen(colour, 1), smooth=False)
        else:
            pen = QPen(colour, 1.8, c=Qt.PenCapStyle.RoundCap, j=Qt.PenJoinStyle.RoundJoin)
            self._polyline(pixels, pen, smooth=True)
        if (dots and spacing >= _DOT_SPACING) or len(points.x) == 1:
            self.painter.setPen(QPen(colour, 5, c=Qt.PenCapStyle.RoundCap))
            self.painter.drawPoints(polygon(pixels))

    def band(self, x: Values, low: Values, high: Values, colour: QColor) -> None:
        under, over = self._pixels(Points(x, low)), self._pixels(Points(x, high))
        self._use(Qt.PenStyle.NoPen, smooth=False)
        self.painter.setBrush(QColor(colour.red(), colour.green(), colour.blue(), 48))
        self.painter.drawPolygon(polygon(Points(np.append(under.x, over.x[::-1]), np.append(under.y, over.y[::-1]))))

    def upright(self, x: float, colour: QColor, style: Qt.PenStyle = Qt.PenStyle.SolidLine) -> None:
        if self.span[0] <= x <= self.span[1]:
            self._use(QPen(colour, 1, style), smooth=False)
            pixel = float(self.frame.pixel_x(x))
            self.painter.drawLine(QLineF(pixel, 0, pixel, self.frame.height))

    def level(self, y: float, colour: QColor) -> None:
        """Draw a dotted line across the plot."""
        left, right = self._pixel_span
        height = float(self.frame.pixel_y(y))
        self._use(QPen(colour, 1, Qt.PenStyle.DotLine), smooth=False)
        self.painter.drawLine(QLineF(left - left % _DOT, height, right, height))

    def mark_what_is_not_finite(self, colour: QColor) -> None:
        """Draw a full-height line, topped with a cross, wherever a line drawn so far had NaN or infinity."""
        if not self._broken:
            return
        for pixel in np.unique(np.floor(self.frame.pixel_x(np.concatenate(self._broken)))).tolist():
            self._use(QPen(colour, 2), smooth=False)
            cross = QLineF(pixel - 4, 2, pixel + 4, 10), QLineF(pixel + 4, 2, pixel - 4, 10)
            self.painter.drawLines([QLineF(pixel, 0, pixel, self.frame.height), *cross])

    def star(self, x: float, y: float, fill: QColor, outline: QColor) -> None:
        if not self.span[0] <= x <= self.span[1]:
            return
        centre = QPointF(float(self.frame.pixel_x(x)), float(self.frame.pixel_y(y)))
        corners = [(3.6 if i % 2 else 8.5, i * math.pi / 5) for i in range(10)]
        self._use(QPen(outline, 1), smooth=True)
        self.painter.setBrush(fill)
        offsets = [QPointF(far * math.sin(turn), -far * math.cos(turn)) for far, turn in corners]
        self.painter.drawPolygon([centre + offset for offset in offsets])

    def _dashes(self, pixels: Points, colour: QColor, *, smooth: bool) -> None:
        """Draw dashes in fixed pixel columns, since a dashed pen's pattern would start afresh in each strip."""
        if len(pixels.x) < 2:
            return
        first, last = np.clip(self.frame.pixel_x(np.array(self.span)), pixels.x[0], pixels.x[-1]).tolist()
        starts = np.arange(first - first % _DASH, last + 1, _DASH)
        cuts = np.clip(np.concatenate([starts, starts + _DASH_ON]), pixels.x[0], pixels.x[-1])
        x = np.concatenate([pixels.x, cuts])
        order = np.argsort(x, kind="stable")
        x, y = x[order], np.concatenate([pixels.y, np.interp(cuts, *pixels)])[order]
        is_on = np.append((x[:-1] + x[1:]) / 2 % _DASH < _DASH_ON, False)
        self.painter.setRenderHint(QPainter.RenderHint.Antialiasing, smooth)
        pen = QPen(colour, 1.6 if smooth else 1, c=Qt.PenCapStyle.FlatCap)
        self.painter.strokePath(pg.arrayToQPath(x, y, is_on), pen)

    def _pixels(self, points: Points) -> Points:
        x, y = points
        finite = np.isfinite(y)
        if not finite.all():
            self._broken.append(x[~finite & (x >= self.span[0]) & (x <= self.span[1])])
            x, y = x[finite], y[finite]
        x, y = decimate(x, y, self._edges)
        pixels = Points(self.frame.pixel_x(x), self.frame.pixel_y(y))
        far = _FAR * self.frame.width
        if len(x) > 1 and (pixels.x[0] < -far or pixels.x[-1] > far):
            # When zoomed far in, the neighbours outside are brought closer along their lines.
            near = np.clip(pixels.x[[0, -1]], -far, far)
            pixels.y[[0, -1]], pixels.x[[0, -1]] = np.interp(near, *pixels), near
        return pixels

    def _use(self, pen: QPen | Qt.PenStyle, *, smooth: bool) -> None:
        self.painter.setRenderHint(QPainter.RenderHint.Antialiasing, smooth)
        self.painter.setPen(pen)

    def _polyline(self, pixels: Points, pen: QPen, *, smooth: bool) -> None:
        self._use(pen, smooth=smooth)
        self.painter.drawPolyline(polygon(pixels))


def polygon(pixels: Points) -> QPolygonF:
    shape: QPolygonF = pg.functions.create_qpolygonf(len(pixels.x))
    if len(pixels.x):
        memory = pg.functions.ndarray_from_qpolygonf(shape)
        memory[:, 0], memory[:, 1] = pixels
    return shape

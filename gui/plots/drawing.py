"""Painting curves in pixels, and only in the strip that needs it."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QLineF, QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from trainreel.engine.arrays import Values
from trainreel.engine.monitoring.ticks import log_ticks, round_ticks
from trainreel.gui.plots.ink import Ink
from trainreel.gui.plots.lines import POINTS_PER_BIN, Points, decimate

MARGIN = 12
"""Pixels that a pen, a dot or the star may reach beyond its point."""
ARROW_HEIGHT = 8

_SMOOTH_SPACING = 2.0  # pixels; denser curves get a thin pen, since a wide one would be very slow
_X_TICK_SPACING, _Y_TICK_SPACING = 90, 28  # the fewest pixels
_FEWEST_TICKS = 3
_LABEL_HEIGHT = 14
_TINIEST = 1e-307
_DOT_SPACING = 9.0
_DOT = 3  # the period of Qt's dotted line
_DASH, _DASH_ON = 8, 5
_FAR = 20.0  # view sizes; Qt's coordinates overflow long before floats do
_ARROW_SPACING = 10
_ARROW = QPolygonF([QPointF(1, ARROW_HEIGHT), QPointF(5, 1), QPointF(9, ARROW_HEIGHT)])
_ANTIALIASING = QPainter.RenderHint.Antialiasing
_STAR_CORNERS = [(3.6 if corner % 2 else 8.5, corner * math.pi / 5) for corner in range(10)]
_STAR = QPolygonF([QPointF(far * math.sin(turn), -far * math.cos(turn)) for far, turn in _STAR_CORNERS])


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

    def x_ticks(self) -> list[float]:
        return round_ticks(self.left, self.right, max(self.width / _X_TICK_SPACING, _FEWEST_TICKS))

    def y_ticks(self) -> list[float]:
        """Return round values of y whose labels do not overlap. On a log scale, return their logarithms."""
        span = self.high - self.low
        if self.log and 0.5 < span < 3:
            ticks = log_ticks(self.low, self.high)
        else:
            least = 1 if self.log and span >= 3 else 0
            ticks = round_ticks(self.low, self.high, max(self.height / _Y_TICK_SPACING, _FEWEST_TICKS), least)
            if len(ticks) < 2:  # a single tick would give no scale
                ticks = round_ticks(self.low, self.high, least=least)
        while any(self.row_of(lower) - self.row_of(upper) < _LABEL_HEIGHT for lower, upper in pairwise(ticks)):
            ticks = ticks[::2]
        return ticks

    def row_of(self, tick: float) -> float:
        """Return the pixel row of one of the `y_ticks`."""
        return (self.high - tick) / (self.high - self.low) * self.height

    def holds(self, lowest: float, highest: float) -> bool:
        """Return whether the y axis is sure to hold these values. It is not sure of NaN, or of 0 on a log scale."""
        if self.log:
            return lowest > 0 and highest > 0 and self.low <= math.log10(lowest) and math.log10(highest) <= self.high
        return self.low <= lowest and highest <= self.high

    def pixel_y(self, y: Values | float) -> Values:
        """Return the pixel rows of these values. On a log scale, zero and below lie under the plot."""
        heights = np.log10(np.maximum(y, _TINIEST)) if self.log else y
        span = self.high - self.low
        near = np.minimum(np.maximum(heights, self.low - 100 * _FAR * span), self.high + 100 * _FAR * span)
        return cast(Values, (self.high - near) * (self.height / span))


class Strip:
    """A painter confined to a plot's pixel columns from `left` to `right`. It begins without antialiasing."""

    def __init__(self, painter: QPainter, frame: Frame, left: float, right: float) -> None:
        self.painter = painter
        self.frame = frame
        self._pixel_span = first, stop = math.floor(left) - MARGIN, math.ceil(right) + MARGIN
        self.span = float(frame.value_x(first)), float(frame.value_x(stop - 1))
        self.columns = stop - first
        self._broken: list[Values] = []
        self._still_broken: list[Values] = []
        self._is_smooth = False

    def thin_line(self, points: Points, ink: Ink) -> None:
        self._use(ink.thin, smooth=False)
        self.painter.drawPolyline(polygon(self._pixels(points)))

    def bold_line(self, points: Points, ink: Ink, *, dots: bool = False, dashed: bool = False) -> None:
        count = len(points.x)
        if not count:
            return
        reach = self.frame.pixel_x(float(points.x[-1])) - self.frame.pixel_x(float(points.x[0]))
        spacing = reach / (count - 1) if count > 1 else math.inf
        pixels = self._pixels(points)
        shape = polygon(pixels)
        if dashed:
            self._dashes(pixels, ink.colour, smooth=bool(spacing >= _SMOOTH_SPACING))
        elif spacing < _SMOOTH_SPACING:
            self._use(ink.thin, smooth=False)
            self.painter.drawPolyline(shape.translated(0, -0.5))
            self.painter.drawPolyline(shape.translated(0, 0.5))
        else:
            self._use(ink.bold, smooth=True)
            self.painter.drawPolyline(shape)
        if (dots and spacing >= _DOT_SPACING) or count == 1:
            self.painter.setPen(ink.dot)
            self.painter.drawPoints(shape)

    def band(self, x: Values, low: Values, high: Values, colour: QColor) -> None:
        under, over = self._pixels(Points(x, low)), self._pixels(Points(x, high))
        self._use(Qt.PenStyle.NoPen, smooth=False)
        self.painter.setBrush(QColor(colour.red(), colour.green(), colour.blue(), 48))
        self.painter.drawPolygon(polygon(Points(np.append(under.x, over.x[::-1]), np.append(under.y, over.y[::-1]))))

    def upright(self, x: float, pen: QPen) -> None:
        if self.span[0] <= x <= self.span[1]:
            self._use(pen, smooth=False)
            pixel = float(self.frame.pixel_x(x))
            self.painter.drawLine(QLineF(pixel, 0, pixel, self.frame.height))

    def levels(self, heights: list[float], ink: Ink) -> None:
        """Draw a dotted line across the plot at each of these pixel rows."""
        left, right = self._pixel_span
        for height in heights:
            self._use(ink.dotted, smooth=False)
            self.painter.drawLine(QLineF(left - left % _DOT, height, right, height))

    def mark_what_is_not_finite(self, ink: Ink) -> None:
        """Draw a full-height line, topped with a cross, wherever a line drawn so far became NaN or infinite.

        While it stays so, a bar runs along the top.
        """
        if not self._broken:
            return
        self._use(ink.thick, smooth=False)
        for pixel in np.unique(np.floor(self.frame.pixel_x(np.concatenate(self._still_broken)))).tolist():
            self.painter.drawLine(QLineF(pixel, 0, pixel, 1))  # above the labels of the edits
        for pixel in np.unique(np.floor(self.frame.pixel_x(np.concatenate(self._broken)))).tolist():
            cross = QLineF(pixel - 4, 2, pixel + 4, 10), QLineF(pixel + 4, 2, pixel - 4, 10)
            self.painter.drawLines([QLineF(pixel, 0, pixel, self.frame.height), *cross])

    def arrows(self, points: Points, ink: Ink) -> None:
        """Draw arrows along the top wherever a curve lies above the plot, in fixed columns so that strips agree."""
        is_above = np.isfinite(points.y) & (self.frame.pixel_y(points.y) < 0)
        x = points.x[is_above & (points.x >= self.span[0]) & (points.x <= self.span[1])]
        self._use(Qt.PenStyle.NoPen, smooth=False)
        self.painter.setBrush(ink.colour)
        for column in np.unique(self.frame.pixel_x(x) // _ARROW_SPACING).tolist():
            self.painter.drawPolygon(_ARROW.translated(column * _ARROW_SPACING, 0))

    def star(self, x: float, y: float, fill: Ink, outline: Ink) -> None:
        if not self.span[0] <= x <= self.span[1]:
            return
        self._use(outline.thin, smooth=True)
        self.painter.setBrush(fill.colour)
        self.painter.drawPolygon(_STAR.translated(float(self.frame.pixel_x(x)), float(self.frame.pixel_y(y))))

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
        self._use(QPen(colour, 1.6 if smooth else 1, c=Qt.PenCapStyle.FlatCap), smooth=smooth)
        self.painter.strokePath(pg.arrayToQPath(x, y, is_on), self.painter.pen())

    def _pixels(self, points: Points) -> Points:
        x, y = points
        frame = self.frame
        finite = np.isfinite(y)
        if np.count_nonzero(finite) < len(y):
            broken = ~finite & (x >= self.span[0]) & (x <= self.span[1])
            was_finite = np.append(True, finite[:-1])
            self._broken.append(x[broken & was_finite])
            self._still_broken.append(x[broken & ~was_finite])
            x, y = x[finite], y[finite]
        if len(x) > POINTS_PER_BIN * self.columns:
            x, y = decimate(x, y, frame.value_x(np.arange(*self._pixel_span)))
        pixels = Points(frame.pixel_x(x), frame.pixel_y(y))
        far = _FAR * frame.width
        if len(x) > 1 and (pixels.x[0] < -far or pixels.x[-1] > far):
            # When zoomed far in, the neighbours outside are brought closer along their lines.
            near = np.clip(pixels.x[[0, -1]], -far, far)
            pixels.y[[0, -1]], pixels.x[[0, -1]] = np.interp(near, *pixels), near
        return pixels

    def _use(self, pen: QPen | Qt.PenStyle, *, smooth: bool) -> None:
        if smooth != self._is_smooth:
            self._is_smooth = smooth
            self.painter.setRenderHint(_ANTIALIASING, smooth)
        self.painter.setPen(pen)


def polygon(pixels: Points) -> QPolygonF:
    shape: QPolygonF = pg.functions.create_qpolygonf(len(pixels.x))
    if len(pixels.x):
        memory = pg.functions.ndarray_from_qpolygonf(shape)
        memory[:, 0], memory[:, 1] = pixels
    return shape

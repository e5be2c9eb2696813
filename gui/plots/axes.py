"""The two axes beside a canvas, painted in one call.

Each jump of an axis repaints them while a run trains. pyqtgraph's `AxisItem` took longer over that than the curves.
"""

import math
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QLineF, QMarginsF, QPoint, QPointF, QRect, QRectF
from PySide6.QtGui import QFontMetricsF, QPainter
from PySide6.QtWidgets import QGraphicsSceneWheelEvent

from trainreel.engine.monitoring import wording
from trainreel.gui.plots.canvas import Canvas
from trainreel.gui.plots.ink import ink
from trainreel.gui.plots.positions import XAxis
from trainreel.gui.widgets.theme import theme

LEFT_WIDTH = 62
_TITLE_HEIGHT = 17
_RIGHT_WIDTH = 10
_BOTTOM_HEIGHT = 6
_LABELLED_BOTTOM_HEIGHT = 23
_TICK, _GAP = 3, 3
_X_TITLES = {"Steps": "step", "Epochs": "epoch", "Time": "time"}


class Axes(pg.GraphicsWidget):  # type: ignore[misc]
    """Lays out a canvas with an axis to its left and one below. The wheel or a drag on an axis moves only that one."""

    def __init__(self, canvas: Canvas, x_axis: XAxis, *, is_lowest: bool) -> None:
        """Only the lowest plot of a column has numbers on its x axis."""
        super().__init__()
        self.canvas = canvas
        self.constant: float | None = None
        """The only value in the plot, which then takes the place of the y axis's ticks. It is NaN until step 1."""
        self._x_axis = x_axis
        self._is_lowest = is_lowest
        self._line, self._text = ink(theme().line), ink(theme().faint)
        bottom = _LABELLED_BOTTOM_HEIGHT if is_lowest else _BOTTOM_HEIGHT
        self._margins = QMarginsF(LEFT_WIDTH, _TITLE_HEIGHT, _RIGHT_WIDTH, bottom)
        self.margins_height = _TITLE_HEIGHT + bottom
        canvas.setParentItem(self)
        canvas.sigRangeChanged.connect(self._repaint)

    def setGeometry(self, place: QRectF) -> None:
        """Lie on whole pixels, so that a strip which is painted past the scene meets what the scene has painted."""
        super().setGeometry(QRectF(QRect(place.topLeft().toPoint(), place.bottomRight().toPoint() - QPoint(1, 1))))
        self.canvas.setGeometry(self.rect().marginsRemoved(self._margins))

    def paint(self, painter: QPainter, option: object, widget: object = None) -> None:
        frame, area, font = self.canvas.frame, self.canvas.geometry(), QFontMetricsF(painter.font())
        left, bottom = area.left() - 1, area.bottom()
        rows = {tick: area.top() + frame.row_of(tick) for tick in frame.y_ticks()}
        if self.constant is not None:
            rows = {}
            if math.isfinite(self.constant):
                rows[self.constant] = area.center().y()
        columns = {tick: area.left() + float(frame.pixel_x(tick)) for tick in frame.x_ticks()}
        lines = [QLineF(left, area.top(), left, bottom), QLineF(left, bottom, area.right(), bottom)]
        lines += [QLineF(left - _TICK, row, left, row) for row in rows.values()]
        lines += [QLineF(column, bottom, column, bottom + _TICK) for column in columns.values()]
        painter.setPen(self._line.thin)
        painter.drawLines(lines)
        painter.setPen(self._text.thin)
        for tick, row in rows.items():
            text = self._y_text(tick) if self.constant is None else short_number(tick, 3)
            baseline = min(row + font.capHeight() / 2, self.height() - 1)
            painter.drawText(QPointF(max(left - _TICK - _GAP - font.horizontalAdvance(text), 0), baseline), text)
        if self._is_lowest:
            self._label_x_axis(painter, font, columns)

    def wheelEvent(self, event: QGraphicsSceneWheelEvent) -> None:
        if (axis := self._axis_at(event.pos())) is None:
            event.ignore()
        else:
            event.setPos(self.canvas.mapFromParent(event.pos()))
            self.canvas.wheelEvent(event, axis)

    def mouseDragEvent(self, event: Any) -> None:
        if (axis := self._axis_at(event.buttonDownPos())) is None:
            event.ignore()
        else:
            event.currentItem = self.canvas  # its places are given in this item's coordinates
            self.canvas.mouseDragEvent(event, axis)

    def _repaint(self) -> None:
        self.update()

    def _axis_at(self, place: QPointF) -> int | None:
        """Return 0 on the x axis, 1 on the y axis, and None elsewhere."""
        area = self.canvas.geometry()
        if place.y() > area.bottom():
            return 0
        return 1 if place.x() < area.left() else None

    def _label_x_axis(self, painter: QPainter, font: QFontMetricsF, columns: dict[float, float]) -> None:
        """Write the axis's title and the ticks' numbers, leaving out any that would touch the one before."""
        area = self.canvas.geometry()
        baseline = area.bottom() + _TICK + _GAP + font.ascent()
        are_whole = all(tick % 1 == 0 for tick in columns)
        title = _X_TITLES[self._x_axis]
        painter.drawText(QPointF(_GAP, baseline), title)
        free = font.horizontalAdvance(title) + 3 * _GAP
        for tick, column in columns.items():
            text = self._x_text(tick, are_whole=are_whole)
            width = font.horizontalAdvance(text)
            start = min(column - width / 2, self.width() - width)
            if start >= free:
                painter.drawText(QPointF(start, baseline), text)
                free = start + width + 2 * _GAP

    def _x_text(self, tick: float, *, are_whole: bool) -> str:
        if self._x_axis != "Time":
            return f"{tick:,.10g}"
        return wording.duration_text(tick) if are_whole and tick >= 0 else f"{tick:.6g} s"

    def _y_text(self, tick: float) -> str:
        if self.canvas.log:
            return short_number(10.0 ** min(tick, 300), 3)
        return f"{100 * tick:.4g}%" if self.canvas.metric in wording.PERCENTAGES else short_number(tick, 6)


def short_number(value: float, digits: int) -> str:
    """Return a number as text that fits the width of the axis."""
    plain = f"{value:.{digits}g}"
    return plain if len(plain) <= 7 else np.format_float_scientific(value, 2, trim="-", exp_digits=1)

"""A confusion matrix whose cells can be picked, with the pointer or the arrow keys."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QToolTip, QWidget

from trainreel.engine.arrays import Values
from trainreel.engine.tasks.answers import Confusion
from trainreel.gui.plots.chart import as_image, rgb
from trainreel.gui.widgets.controls import named, tooltip
from trainreel.gui.widgets.theme import theme

_WIDEST_NAME, _LARGEST_CELL = 78, 76
_KEYS = {Qt.Key.Key_Up: (-1, 0), Qt.Key.Key_Down: (1, 0), Qt.Key.Key_Left: (0, -1), Qt.Key.Key_Right: (0, 1)}
_Align = Qt.AlignmentFlag


class Matrix(QWidget):
    picked = Signal(int, int)
    """The actual class and the predicted one."""

    def __init__(self) -> None:
        super().__init__(mouseTracking=True, focusPolicy=Qt.FocusPolicy.StrongFocus)
        named(self, "Confusion matrix")
        self.setMinimumSize(150, 150)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.classes: Values = np.zeros(0, np.int64)
        self.counts: Values = np.zeros((0, 0), np.int64)
        self.current: tuple[int, int] | None = None
        self._names: list[str] = []
        self._totals = self.classes
        self._grid = QRectF()

    def show_classes(self, answers: Confusion, classes: Values) -> None:
        self.classes, self.counts, self._totals = classes, answers.matrix(classes), answers.support[classes]
        self._names = [answers.names[code] for code in classes]
        self.update()

    def cell_box(self, row: int, column: int) -> QRectF:
        side = self._grid.width() / len(self.classes)
        return QRectF(self._grid.left() + column * side, self._grid.top() + row * side, side, side)

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, font, count = theme(), self.fontMetrics(), len(self.classes)
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(colours.base))
            if not count:
                return
            line = font.height()
            widest = min(max(font.horizontalAdvance(name) for name in self._names[:200]), _WIDEST_NAME) + 6
            is_named = (min(self.width(), self.height()) - widest - line) / count >= line - 4
            left = line + 6 + widest * is_named
            lying = (
                is_named
                and widest > min((min(self.width() - left, self.height() - 2 * line - 12)) / count, _LARGEST_CELL) + 4
            )
            top = line + 6 + (widest if lying else line + 2) * is_named
            side = min(self.width() - left - 6, self.height() - top - 6, count * _LARGEST_CELL)
            self._grid = grid = QRectF(
                left + (self.width() - left - side) / 2, top + (self.height() - top - side) / 2, side, side
            )
            strengths = self._paint_cells(painter)
            painter.setPen(QColor(colours.faint))
            painter.drawText(QRectF(grid.left(), grid.top() - top + 2, side, line), _Align.AlignCenter, "predicted")
            _turned(painter, QRectF(grid.left() - left + 2, grid.top(), line, side), _Align.AlignCenter, "actual")
            if is_named:
                self._paint_names(painter, widest, lying)
                self._paint_counts(painter, strengths)
            if self.current and set(self.current) <= set(listed := self.classes.tolist()):
                painter.setPen(QPen(QColor(colours.text), 2))
                painter.drawRect(self.cell_box(*map(listed.index, self.current)))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if (cell := self._cell_at(event.position())) is None:
            QToolTip.hideText()
            return
        row, column = cell
        text = f"{self._names[row]} taken for {self._names[column]}: {self.counts[cell]:,} of {self._totals[row]:,}"
        QToolTip.showText(event.globalPosition().toPoint(), tooltip(text), self)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (cell := self._cell_at(event.position())) is not None:
            self._pick(*cell)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if (move := _KEYS.get(Qt.Key(event.key()))) is None or not len(self.classes):
            return super().keyPressEvent(event)
        cell = np.searchsorted(self.classes, self.current) + move if self.current else np.zeros(2, int)
        return self._pick(*np.clip(cell, 0, len(self.classes) - 1).tolist())

    def _pick(self, row: int, column: int) -> None:
        self.current = int(self.classes[row]), int(self.classes[column])
        self.update()
        self.picked.emit(*self.current)

    def _cell_at(self, place: QPointF) -> tuple[int, int] | None:
        if not len(self.classes) or not self._grid.contains(place):
            return None
        inside = (place - self._grid.topLeft()) * (len(self.classes) / self._grid.width())
        return min(int(inside.y()), len(self.classes) - 1), min(int(inside.x()), len(self.classes) - 1)

    def _paint_cells(self, painter: QPainter) -> Values:
        """By each count's share of its row. Even one mistake among thousands gets some colour."""
        colours = theme()
        base, right, wrong = rgb([colours.window, colours.runs[0], colours.runs[3]])
        strengths: Values = np.where(
            self.counts > 0, 0.16 + 0.84 * np.sqrt(self.counts / np.maximum(self._totals, 1)[:, None]), 0
        )
        full = np.where(np.eye(len(self.classes), dtype=bool)[..., None], right, wrong)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, len(self.classes) > self._grid.width())
        painter.drawImage(self._grid, as_image((base + strengths[..., None] * (full - base)).astype(np.uint8)))
        return strengths

    def _paint_names(self, painter: QPainter, widest: int, lying: bool) -> None:
        font = self.fontMetrics()
        painter.setPen(QColor(theme().text))
        for place, name in enumerate(self._names):
            short, box = font.elidedText(name, Qt.TextElideMode.ElideMiddle, _WIDEST_NAME), self.cell_box(place, place)
            beside = QRectF(self._grid.left() - widest - 4, box.top() - 4, widest, box.height() + 8)
            painter.drawText(beside, _Align.AlignRight | _Align.AlignVCenter, short)
            above = QRectF(box.left() - 8, self._grid.top() - widest - 3, box.width() + 16, widest)
            if lying:
                _turned(painter, above, _Align.AlignLeft | _Align.AlignVCenter, short)
            else:
                painter.drawText(above.adjusted(0, -20, 0, 0), _Align.AlignHCenter | _Align.AlignBottom, short)

    def _paint_counts(self, painter: QPainter, strengths: Values) -> None:
        colours, font, side = theme(), painter.font(), self._grid.width() / len(self.classes)
        needed = self.fontMetrics().horizontalAdvance(str(self.counts.max())) + 3
        font.setPointSizeF(font.pointSizeF() * max(min(side / needed, 1), 0.7))
        painter.setFont(font)
        for row, column in np.argwhere(self.counts).tolist():
            if painter.fontMetrics().horizontalAdvance(text := str(self.counts[row, column])) <= side:
                painter.setPen(QColor(colours.base if strengths[row, column] > 0.65 else colours.text))
                painter.drawText(self.cell_box(row, column), _Align.AlignCenter, text)


def _turned(painter: QPainter, box: QRectF, side: Qt.AlignmentFlag, text: str) -> None:
    """Reading upwards."""
    painter.save()
    painter.translate(box.bottomLeft())
    painter.rotate(-90)
    painter.drawText(QRectF(0, 0, box.height(), box.width()), side, text)
    painter.restore()

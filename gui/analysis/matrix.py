"""A confusion matrix whose cells can be picked, with the pointer or the arrow keys."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QToolTip, QWidget

from trainreel.engine.arrays import Values
from trainreel.engine.tasks.answers import ClassPairs
from trainreel.gui.plots.chart import as_image, rgb
from trainreel.gui.widgets.controls import named, tooltip
from trainreel.gui.widgets.theme import theme

_WIDEST_NAME, _LARGEST_CELL = 78, 76
_KEYS = {Qt.Key.Key_Up: (-1, 0), Qt.Key.Key_Down: (1, 0), Qt.Key.Key_Left: (0, -1), Qt.Key.Key_Right: (0, 1)}
_Align = Qt.AlignmentFlag


class Matrix(QWidget):
    """Paints counts of actual against predicted classes, with their names while there is room."""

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

    def show_classes(self, answers: ClassPairs, classes: Values) -> None:
        self.classes = classes
        self.counts = answers.matrix(classes)
        self._totals = answers.support[classes]
        self._names = [answers.names[code] for code in classes]
        self.update()

    def cell_box(self, row: int, column: int) -> QRectF:
        side = self._grid.width() / len(self.classes)
        return QRectF(self._grid.left() + column * side, self._grid.top() + row * side, side, side)

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, font = theme(), self.fontMetrics()
        count = len(self.classes)
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(colours.base))
            if not count:
                return
            line = font.height()
            widest = min(max(font.horizontalAdvance(name) for name in self._names[:200]), _WIDEST_NAME) + 6
            is_named = (min(self.width(), self.height()) - widest - line) / count >= line - 4
            left = line + 6 + (widest if is_named else 0)
            cell = min(min(self.width() - left, self.height() - 2 * line - 12) / count, _LARGEST_CELL)
            turns_names = widest > cell + 4
            names_height = widest if turns_names else line + 2
            top = line + 6 + (names_height if is_named else 0)
            side = min(self.width() - left - 6, self.height() - top - 6, count * _LARGEST_CELL)
            self._grid = grid = QRectF((self.width() + left - side) / 2, (self.height() + top - side) / 2, side, side)
            strengths = self._paint_cells(painter)
            painter.setPen(QColor(colours.faint))
            painter.drawText(QRectF(grid.left(), grid.top() - top + 2, side, line), _Align.AlignCenter, "predicted")
            _turned(painter, QRectF(grid.left() - left + 2, grid.top(), line, side), _Align.AlignCenter, "actual")
            if is_named:
                self._paint_names(painter, widest, turns_names)
                self._paint_counts(painter, strengths)
            listed = self.classes.tolist()
            if self.current and set(self.current) <= set(listed):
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
        """Colour each cell by its share of its row, and return how strongly. Even one mistake gets some colour."""
        colours = theme()
        base, right, wrong = rgb([colours.window, colours.runs[0], colours.runs[3]])
        shares = self.counts / np.maximum(self._totals, 1)[:, None]
        strengths: Values = np.where(self.counts > 0, 0.16 + 0.84 * np.sqrt(shares), 0)
        full = np.where(np.eye(len(self.classes), dtype=bool)[..., None], right, wrong)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, len(self.classes) > self._grid.width())
        painter.drawImage(self._grid, as_image((base + strengths[..., None] * (full - base)).astype(np.uint8)))
        return strengths

    def _paint_names(self, painter: QPainter, widest: int, turns_names: bool) -> None:
        font = self.fontMetrics()
        painter.setPen(QColor(theme().text))
        for place, name in enumerate(self._names):
            short, box = font.elidedText(name, Qt.TextElideMode.ElideMiddle, _WIDEST_NAME), self.cell_box(place, place)
            beside = QRectF(self._grid.left() - widest - 4, box.top() - 4, widest, box.height() + 8)
            painter.drawText(beside, _Align.AlignRight | _Align.AlignVCenter, short)
            above = QRectF(box.left() - 8, self._grid.top() - widest - 3, box.width() + 16, widest)
            if turns_names:
                _turned(painter, above, _Align.AlignLeft | _Align.AlignVCenter, short)
            else:
                painter.drawText(above.adjusted(0, -20, 0, 0), _Align.AlignHCenter | _Align.AlignBottom, short)

    def _paint_counts(self, painter: QPainter, strengths: Values) -> None:
        colours, font = theme(), painter.font()
        side = self._grid.width() / len(self.classes)
        needed = self.fontMetrics().horizontalAdvance(str(self.counts.max())) + 3
        font.setPointSizeF(font.pointSizeF() * max(min(side / needed, 1), 0.7))
        painter.setFont(font)
        for row, column in np.argwhere(self.counts).tolist():
            text = str(self.counts[row, column])
            if painter.fontMetrics().horizontalAdvance(text) <= side:
                painter.setPen(QColor(colours.base if strengths[row, column] > 0.65 else colours.text))
                painter.drawText(self.cell_box(row, column), _Align.AlignCenter, text)


def _turned(painter: QPainter, box: QRectF, side: Qt.AlignmentFlag, text: str) -> None:
    """Draw a text that reads upwards."""
    painter.save()
    painter.translate(box.bottomLeft())
    painter.rotate(-90)
    painter.drawText(QRectF(0, 0, box.height(), box.width()), side, text)
    painter.restore()

"""A table whose last column draws each row as a bar with its spread."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import QLineF, QModelIndex, QPersistentModelIndex, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QResizeEvent
from PySide6.QtWidgets import QStyledItemDelegate, QStyleOptionViewItem

from trainreel.gui.widgets.tables import Cell, Row, Table
from trainreel.gui.widgets.theme import theme

if TYPE_CHECKING:
    from trainreel.engine.analysis.reasons.drawing import Bar

_BARS = 2
"""The number of their column."""
_SHORTEST_BARS = 70  # pixels


class BarTable(Table):
    """Bars by name, the largest first until the user sorts them. A row's key is its place among those given."""

    def __init__(self, name: str) -> None:
        super().__init__(name, widest=170)
        self.bars: Sequence[Bar] = ()
        self.setAlternatingRowColors(False)
        self.setItemDelegateForColumn(_BARS, _BarPainter(self))

    def show_bars(self, heads: tuple[str, str], bars: Sequence["Bar"], current: int | None = None) -> None:
        is_new = [self.headerItem().text(column).strip() for column in range(_BARS)] != list(heads)
        self.bars = bars
        rows = {key: [Cell(bar.name), Cell(bar.text, bar.value), Cell("", bar.value)] for key, bar in enumerate(bars)}
        self.fill([*heads, ""], rows, current)
        self.header().setStretchLastSection(True)
        if is_new:
            self.sortByColumn(_BARS, Qt.SortOrder.DescendingOrder)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_columns()

    def _fit_columns(self) -> None:
        """Shorten the names before the bars become too short to compare."""
        super()._fit_columns()
        room = self.viewport().width() - self.columnWidth(1) - _SHORTEST_BARS
        self.setColumnWidth(0, min(self.columnWidth(0), max(room, _SHORTEST_BARS)))


class _BarPainter(QStyledItemDelegate):
    def __init__(self, table: BarTable) -> None:
        super().__init__(table)
        self._table = table

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        row, colours = self._table.itemFromIndex(index), theme()
        assert isinstance(row, Row)
        bar, box = self._table.bars[row.key], QRectF(option.rect).adjusted(8, 3, -8, -3)
        zero, end, low, high = (box.left() + place * box.width() for place in (*bar.ends, *bar.spread))
        colour = colours.tint(colours.runs[0], 0.9 if row.isSelected() else 0.55)
        painter.fillRect(QRectF(min(zero, end), box.top(), max(abs(end - zero), 1), box.height()), colour)
        painter.save()
        painter.setPen(QPen(QColor(colours.text), 1))
        middle = box.center().y()
        painter.drawLines(
            [QLineF(low, middle, high, middle), *(QLineF(x, middle - 3, x, middle + 3) for x in (low, high))]
        )
        painter.restore()

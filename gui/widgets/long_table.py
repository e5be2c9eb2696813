"""A sortable table for thousands of rows, which can be marked, and of which only those in sight cost anything."""

from typing import Any, NamedTuple

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QTreeView

from trainreel.gui.widgets.controls import tooltip
from trainreel.gui.widgets.tables import Cell
from trainreel.gui.widgets.theme import theme

_MEASURED_ROWS = 30
_WIDEST_COLUMN = 320
_Index = QModelIndex | QPersistentModelIndex
_Role = Qt.ItemDataRole
_ROOT = QModelIndex()


class Mark(NamedTuple):
    """A few words that stand out on a sample."""

    text: str
    fades: bool = False
    """Whether the sample itself is shown faintly."""


class LongTable(QTreeView):
    """Rows that are known by their number, however they are sorted. A mark follows the text of its row's first cell."""

    def __init__(self) -> None:
        super().__init__(rootIsDecorated=False, uniformRowHeights=True)
        self.setAlternatingRowColors(True)
        self.cells = _RowModel(self)
        self.setModel(self.cells)
        self.setAllColumnsShowFocus(True)
        self.header().setStretchLastSection(False)
        self.header().setResizeContentsPrecision(_MEASURED_ROWS)
        self.header().setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)

    @property
    def chosen(self) -> list[int]:
        selection = self.selectionModel().selection()  # by range, since Qt would ask the model about every cell
        ranges = map(selection.at, range(selection.count()))
        rows = {row for part in ranges for row in range(part.top(), part.bottom() + 1)}
        return [self.cells.order[row] for row in sorted(rows)]

    def empty(self) -> None:
        self.cells.reset([])

    def add(self, heads: list[str], rows: list[list[Cell]]) -> None:
        is_first = not self.cells.rows
        if is_first:
            self.cells.reset(heads)
            self.header().setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        self.cells.add(rows)
        self.cells.sort(self.header().sortIndicatorSection(), self.header().sortIndicatorOrder())
        for column in range(len(heads) if is_first else 0):
            self.resizeColumnToContents(column)
            self.setColumnWidth(column, min(self.columnWidth(column) + 8, _WIDEST_COLUMN))

    def set_marks(self, marks: dict[int, Mark]) -> None:
        if marks != self.cells.marks:
            self.cells.marks = marks
            widths = (self.fontMetrics().horizontalAdvance(self.cells.text(number, 0)) + 16 for number in marks)
            self.setColumnWidth(0, max([self.columnWidth(0), *widths]))
            self.viewport().update()


class _RowModel(QAbstractTableModel):
    """The cells of a `LongTable`, in the order that the user has sorted them in."""

    def __init__(self, view: LongTable) -> None:
        super().__init__(view)
        self.heads: list[str] = []
        self.rows: list[list[Cell]] = []
        self.order: list[int] = []
        self.marks: dict[int, Mark] = {}

    def reset(self, heads: list[str]) -> None:
        self.beginResetModel()
        self.heads, self.rows, self.order, self.marks = heads, [], [], {}
        self.endResetModel()

    def add(self, rows: list[list[Cell]]) -> None:
        self.beginInsertRows(_ROOT, len(self.rows), len(self.rows) + len(rows) - 1)
        self.order += range(len(self.rows), len(self.rows) + len(rows))
        self.rows += rows
        self.endInsertRows()

    def text(self, number: int, column: int) -> str:
        text, mark = self.rows[number][column].text, self.marks.get(number)
        return f"{text}: {mark.text}" if mark and column == 0 else text

    def rowCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: _Index = _ROOT) -> int:
        return len(self.heads)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        return self.heads[section] if role == _Role.DisplayRole and section < len(self.heads) else None

    def data(self, index: _Index, role: int = _Role.DisplayRole) -> Any:
        number, column = self.order[index.row()], index.column()
        if role == _Role.DisplayRole:
            return self.text(number, column)
        if role == _Role.ToolTipRole:
            return tooltip(self.text(number, column))
        if (mark := self.marks.get(number)) is None:
            return None
        if role == _Role.BackgroundRole:
            return theme().tint(theme().validation, 0.45 if column == 0 else 0.12)
        return QColor(theme().faint) if role == _Role.ForegroundRole and mark.fades and column else None

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if not 0 <= column < len(self.heads):
            return
        self.layoutAboutToBeChanged.emit()
        before = self.order
        is_falling = order == Qt.SortOrder.DescendingOrder
        self.order = sorted(range(len(before)), key=lambda number: self.rows[number][column].order, reverse=is_falling)
        row_of, held = {number: row for row, number in enumerate(self.order)}, self.persistentIndexList()
        self.changePersistentIndexList(held, [self.index(row_of[before[at.row()]], at.column()) for at in held])
        self.layoutChanged.emit()

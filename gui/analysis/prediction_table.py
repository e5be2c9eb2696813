"""A sortable table of predictions. Only the cells in sight are worded, so a million rows cost no more than a few."""

from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QColor, QFont
from PySide6.QtWidgets import QHeaderView, QTableView

from trainreel.engine.arrays import Values
from trainreel.gui.widgets.controls import named, tooltip
from trainreel.gui.widgets.theme import theme

if TYPE_CHECKING:
    from trainreel.engine.export.sheet_columns import SheetColumn

_MEASURED_ROWS, _MEASURED_COLUMNS = 30, 200
_WIDEST_COLUMN = 220
_PADDING = 26
_Index = QModelIndex | QPersistentModelIndex
_Role = Qt.ItemDataRole
_ROOT = QModelIndex()


class PredictionTable(QTableView):
    """Shows a sheet's columns with its rows in any order. Its owner does the sorting, when a heading is clicked."""

    picked = Signal(int)
    """The place in the sheet of the row that has become current."""

    def __init__(self) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        named(self, "Predictions")
        self.cells = _Cells(self)
        self.setModel(self.cells)
        self.setAlternatingRowColors(True)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setMinimumSectionSize(1)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 5)
        self.heads = self.horizontalHeader()
        self.heads.setHighlightSections(False)  # which would ask the model about every row
        self.heads.setSortIndicatorShown(True)
        self.heads.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.selectionModel().currentRowChanged.connect(self._moved)

    @property
    def current(self) -> int | None:
        """The place in the sheet of the selected row."""
        return int(self.cells.order[self.currentIndex().row()]) if self.selectionModel().hasSelection() else None

    def show_rows(self, columns: "list[SheetColumn]", order: Values) -> None:
        """Show the rows at these places of the columns. Columns keep their widths while their headings stay."""
        is_new = [column.heading for column in columns] != [column.heading for column in self.cells.columns]
        self.cells.beginResetModel()
        self.cells.columns, self.cells.order = columns, order
        self.cells.endResetModel()
        for number, column in enumerate(columns[:_MEASURED_COLUMNS] if is_new else ()):
            self.setColumnWidth(number, min(self._width_of(column) + _PADDING, _WIDEST_COLUMN))

    def _width_of(self, column: "SheetColumn") -> int:
        places = np.linspace(0, len(column.values) - 1, _MEASURED_ROWS).astype(int).tolist()
        texts = [column.heading, *map(column.text, places)]
        if column.role in ("flag", "answer") and column.texts is not None:  # a rare text here is the one to see
            texts += column.texts[:_MEASURED_ROWS].tolist()
        return max(map(self.fontMetrics().horizontalAdvance, texts))

    def _moved(self, index: QModelIndex) -> None:
        if index.isValid():
            self.picked.emit(int(self.cells.order[index.row()]))


class _Cells(QAbstractTableModel):
    """The cells of a `PredictionTable`."""

    def __init__(self, view: PredictionTable) -> None:
        super().__init__(view)
        self.columns: list[SheetColumn] = []
        self.order: Values = np.zeros(0, np.int64)
        self._bold = QFont(view.font())
        self._bold.setWeight(QFont.Weight.DemiBold)

    @property
    def _answer(self) -> "SheetColumn":
        """The first column of answers."""
        return next(column for column in self.columns if column.role == "answer")

    def rowCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.order)

    def columnCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.columns):
            return None
        column = self.columns[section]
        by_role: dict[int, Any] = {
            _Role.DisplayRole: f" {column.heading} ",
            _Role.ToolTipRole: tooltip(column.heading),
            _Role.TextAlignmentRole: _alignment(column),
        }
        return by_role.get(role)

    def data(self, index: _Index, role: int = _Role.DisplayRole) -> Any:
        column, place = self.columns[index.column()], self.order[index.row()]
        if role == _Role.DisplayRole:
            return f" {column.text(place)} "
        if role == _Role.ToolTipRole:
            return tooltip(column.text(place))
        if role == _Role.TextAlignmentRole:
            return _alignment(column)
        if role == _Role.FontRole and column is self._answer:
            return self._bold
        if role == _Role.ForegroundRole and column.role == "id":
            return QColor(theme().faint)
        if role == _Role.ForegroundRole and column.heading == "Actual" and column.role == "actual":
            is_mistake = column.texts is not None and column.text(place) != self._answer.text(place)
            return QColor(theme().error) if is_mistake else None
        if role == _Role.BackgroundRole and column.role == "flag" and column.text(place):
            return theme().tint(theme().validation, 0.35)
        return None


def _alignment(column: "SheetColumn") -> Qt.AlignmentFlag:
    is_text = column.texts is not None or column.role in ("id", "name")
    return (Qt.AlignmentFlag.AlignLeft if is_text else Qt.AlignmentFlag.AlignRight) | Qt.AlignmentFlag.AlignVCenter

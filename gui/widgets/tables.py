"""A read-only table that sorts by value, not by text."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QFocusEvent
from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem

from trainreel.engine.settings.values import spell
from trainreel.gui.widgets.controls import named, tooltip

_HEAD_PADDING = 16


class Cell(NamedTuple):
    """A cell's text, with the number that it sorts by if it has one."""

    text: str
    number: float | None = None

    @property
    def order(self) -> tuple[bool, float, str]:
        """A sort key by which numbers come before text, and NaN counts as the largest."""
        number = math.inf if self.number is None or math.isnan(self.number) else self.number
        return self.number is None, number, self.text.casefold()

    @classmethod
    def read(cls, text: str) -> "Cell":
        try:
            return cls(text, float(text))
        except ValueError:
            return cls(text)

    @classmethod
    def of(cls, value: object) -> "Cell":
        """Return the cell of a setting's value."""
        return cls(spell(value), value if isinstance(value, int | float) and not isinstance(value, bool) else None)


class Row(QTreeWidgetItem):
    """A row that knows its key, and compares by the values of its cells."""

    def __init__(self, key: int, cells: Sequence[Cell]) -> None:
        super().__init__([f" {cell.text} " for cell in cells])
        self.key = key
        self._cells = cells
        for column, cell in enumerate(cells):
            self.setToolTip(column, tooltip(cell.text) if len(cell.text) > 12 else "")

    def __lt__(self, other: QTreeWidgetItem) -> bool:
        assert isinstance(other, Row)
        column = self.treeWidget().sortColumn()
        return self._cells[column].order < other._cells[column].order


class Table(QTreeWidget):
    """A sortable table that is filled whole, from rows by key."""

    picked = Signal(int)
    """A row's key."""

    def __init__(self, name: str, widest: int = 260) -> None:
        super().__init__()
        self._widest = widest
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # long names often differ only at their ends
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setAlternatingRowColors(True)
        self.setSortingEnabled(True)
        named(self, name)
        self.rows: dict[int, Row] = {}
        self._heads: Sequence[str] = ()
        self.header().setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        self.header().sortIndicatorChanged.connect(self._fit_columns)
        self.currentItemChanged.connect(self._moved)

    @property
    def current_key(self) -> int | None:
        return row.key if isinstance(row := self.currentItem(), Row) else None

    def fill(self, heads: Sequence[str], rows: dict[int, list[Cell]], current: int | None = None) -> None:
        """Replace all rows. The sorting and the scrolling stay, as long as the columns do."""
        scrolled = [(bar, bar.value()) for bar in (self.verticalScrollBar(), self.horizontalScrollBar())]
        self.blockSignals(True)
        self.clear()
        if heads != self._heads:
            self._heads = heads
            self.header().setSortIndicator(0, Qt.SortOrder.AscendingOrder)
            self.setColumnCount(len(heads))
            self.setHeaderLabels([f" {head}".replace("\n", "\n ") for head in heads])
        self.rows = {key: Row(key, cells) for key, cells in rows.items()}
        for column in range(1, len(heads)):
            if any(cells[column].number is not None for cells in rows.values()):
                for item in (self.headerItem(), *self.rows.values()):
                    item.setTextAlignment(column, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.addTopLevelItems(list(self.rows.values()))
        self.header().setStretchLastSection(False)
        self._fit_columns()
        if current in self.rows:
            self.setCurrentItem(self.rows[current])
        self.blockSignals(False)
        self.doItemsLayout()
        for bar, value in scrolled:
            bar.setValue(value)

    def focusInEvent(self, event: QFocusEvent) -> None:
        if self.current_key is not None:  # or Qt would make the first row current, which nobody has picked
            super().focusInEvent(event)

    def _fit_columns(self) -> None:
        """Fit each column to its texts. Qt would keep room for the sort arrow in every one of them."""
        header, metrics = self.header(), self.fontMetrics()
        for column, head in enumerate(self._heads):
            words = max(map(metrics.horizontalAdvance, head.split("\n"))) + _HEAD_PADDING
            of_head = header.sectionSizeHint(column) if column == self.sortColumn() else words
            self.setColumnWidth(column, min(max(of_head, self.sizeHintForColumn(column)), self._widest))

    def _moved(self) -> None:
        if (key := self.current_key) is not None:  # later, since a listener may fill the table afresh
            QTimer.singleShot(0, self, lambda: self.picked.emit(key))

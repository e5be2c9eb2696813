"""The Data tab's tables: the columns with their roles, and the rows of each class in each split."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem

from trainreel.engine.data.description import SPLITS, DataDescription
from trainreel.engine.settings.recipe import Recipe
from trainreel.gui.widgets.controls import named
from trainreel.gui.worker.previews import Preview

INPUT, TARGET = 1, 2
_VISIBLE_ROWS = 12
_STATES = {True: Qt.CheckState.Checked, False: Qt.CheckState.Unchecked}


class ColumnTable(QTreeWidget):
    """The data's columns, with a tick for each input and each target."""

    chosen = Signal(object)
    """The settings that the ticks now stand for."""

    def __init__(self, preview: Preview, recipe: Recipe) -> None:
        super().__init__()
        roles = preview.data.preprocessing if preview.data else recipe.data
        self._items = [
            QTreeWidgetItem([array.name, "", "", array.holds, array.first_values]) for array in preview.contents
        ]
        for item in self._items:
            item.setCheckState(INPUT, _STATES[item.text(0) in (roles.inputs or ())])
            item.setCheckState(TARGET, _STATES[item.text(0) in (roles.target or ())])
        _fill(named(self, "Columns"), ["Name", "Input", "Target", "Holds", "First values"], self._items)
        self.itemChanged.connect(self._ticked)

    def _ticked(self, changed: QTreeWidgetItem, column: int) -> None:
        self.blockSignals(True)
        if changed.checkState(column) == _STATES[True]:
            changed.setCheckState(TARGET if column == INPUT else INPUT, _STATES[False])
        self.blockSignals(False)
        self.chosen.emit({"data.inputs": self._ticked_names(INPUT), "data.target": self._ticked_names(TARGET)})

    def _ticked_names(self, column: int) -> list[str] | None:
        return [item.text(0) for item in self._items if item.checkState(column) == _STATES[True]] or None


def class_table(data: DataDescription) -> QTreeWidget:
    splits = [split for split in SPLITS if data.rows[split]]
    rows = [[name, *(f"{counts[split]:,}" for split in splits)] for name, counts in data.rows_by_class().items()]
    rows.append(["All", *(f"{data.rows[split]:,}" for split in splits)])
    table = named(QTreeWidget(), "Rows in each split")
    heads = ["Class" if len(rows) > 1 else "Rows", *map(str.capitalize, splits)]
    _fill(table, heads, [QTreeWidgetItem(row) for row in rows])
    return table


def _fill(table: QTreeWidget, heads: list[str], items: Sequence[QTreeWidgetItem]) -> None:
    table.setHeaderLabels(heads)
    table.setRootIsDecorated(False)
    table.setUniformRowHeights(True)
    table.addTopLevelItems(items)
    for column in range(len(heads) - 1):
        table.resizeColumnToContents(column)
        table.setColumnWidth(column, min(table.columnWidth(column) + 14, 260))
    rows_height = table.sizeHintForRow(0) * min(len(items), _VISIBLE_ROWS)
    table.setFixedHeight(table.header().sizeHint().height() + rows_height + 4)

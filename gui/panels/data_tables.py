"""The Data tab's tables: the columns with their roles, and the rows of each class in each split."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem

from trainreel.engine.data.description import SPLITS, DataDescription
from trainreel.engine.settings.recipe import Recipe
from trainreel.gui.widgets.controls import named
from trainreel.gui.worker.files import Preview

INPUT, TARGET = 1, 2
_VISIBLE_ROWS = 12
_STATES = {True: Qt.CheckState.Checked, False: Qt.CheckState.Unchecked}


class ColumnTable(QTreeWidget):
    chosen = Signal(object)
    """The settings that the ticks now stand for."""

    def __init__(self, preview: Preview, recipe: Recipe) -> None:
        super().__init__()
        steps = preview.data.preprocessing if preview.data else recipe.data
        self._items = [QTreeWidgetItem([one.name, "", "", one.holds, one.first_values]) for one in preview.contents]
        for item in self._items:
            item.setCheckState(INPUT, _STATES[item.text(0) in (steps.inputs or ())])
            item.setCheckState(TARGET, _STATES[item.text(0) in (steps.target or ())])
        _fill(named(self, "Columns"), ["Name", "Input", "Target", "Holds", "First values"], self._items)
        self.itemChanged.connect(self._ticked)

    def _ticked(self, changed: QTreeWidgetItem, column: int) -> None:
        self.blockSignals(True)
        if changed.checkState(column) == _STATES[True]:
            changed.setCheckState(INPUT + TARGET - column, _STATES[False])
        self.blockSignals(False)
        inputs, target = (
            [item.text(0) for item in self._items if item.checkState(own) == _STATES[True]] for own in (INPUT, TARGET)
        )
        self.chosen.emit({"data.inputs": inputs or None, "data.target": target or None})


def class_table(report: DataDescription) -> QTreeWidget:
    splits = [split for split in SPLITS if report.rows[split]]
    rows = [[name, *(f"{counts[split]:,}" for split in splits)] for name, counts in report.rows_by_class().items()]
    rows.append(["All", *(f"{report.rows[split]:,}" for split in splits)])
    table = named(QTreeWidget(), "Rows in each split")
    _fill(
        table, ["Class" if rows[1:] else "Rows", *map(str.capitalize, splits)], [QTreeWidgetItem(row) for row in rows]
    )
    return table


def _fill(table: QTreeWidget, heads: list[str], items: Sequence[QTreeWidgetItem]) -> None:
    table.setHeaderLabels(heads)
    table.setRootIsDecorated(False)
    table.setUniformRowHeights(True)
    table.addTopLevelItems(items)
    for column in range(len(heads) - 1):
        table.resizeColumnToContents(column)
        table.setColumnWidth(column, min(table.columnWidth(column) + 14, 260))
    table.setFixedHeight(
        table.header().sizeHint().height() + table.sizeHintForRow(0) * min(len(items), _VISIBLE_ROWS) + 4
    )

"""The Columns page: each column's role, distribution, range and missing count."""

from collections.abc import Mapping, Sequence
from functools import partial

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QKeyEvent, QPainter, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QStyledItemDelegate, QStyleOptionViewItem, QTreeWidget, QTreeWidgetItem

from trainreel.engine.data.exploring.summaries import Summary, summarise
from trainreel.engine.data.prepare.preview import ArrayPreview
from trainreel.engine.data.source import Source
from trainreel.engine.errors import InputError
from trainreel.engine.settings.labels import in_labels
from trainreel.gui.panels.data.page import DataPage, Wish
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, column, named, tooltip
from trainreel.gui.widgets.theme import theme
from trainreel.gui.worker.job import JobContext
from trainreel.gui.worker.previews import Preview

NAME, INPUT, TARGET, BARS, RANGE, MISSING = range(6)
_STATES = {True: Qt.CheckState.Checked, False: Qt.CheckState.Unchecked}
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_BARS_WIDTH, _WIDEST_NAME, _MOST_BARS = 100, 170, 20
_BLOCK = 25
"""Columns are summarised in blocks of this many, as they come into sight, since a table may have thousands."""

Summaries = dict[str, Summary | str]
"""By name, a column's summary or why it could not be read."""


class ColumnsPage(DataPage):
    """The table of columns, with summaries for those in sight."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.table = ColumnTable()
        self._fresh: set[str] = set()
        """The columns that have been summarised from the present source."""
        self._origin = ""
        column((self.table, 1), self.caption, on=self, margins=FLUSH, spacing=3)
        self.table.moved.connect(self.fetch)

    def clear(self) -> None:
        self.table.show_contents(())

    def show_preview(self, preview: Preview) -> None:
        windows = preview.data.preprocessing.windows if preview.data else None
        self.table.show_contents(preview.contents)
        self.table.show_roles(*preview.roles(self.session.draft.recipe))
        others = dict.fromkeys(windows.timing.columns if windows else (), "time")
        self.table.show_other_roles(others | {self.session.draft.recipe.data.group or "": "group"})
        self._origin = _origin_text(preview.source) if preview.source else ""
        self._fresh = set()
        self._show_caption()

    def wish(self, preview: Preview) -> Wish | None:
        in_sight = self.table.rows_in_sight
        near = self.table.names[in_sight.start // _BLOCK * _BLOCK : (in_sight.stop // _BLOCK + 1) * _BLOCK]
        names = tuple(name for name in near if name not in self._fresh)[:_BLOCK]
        return (partial(_summaries, preview.source, names), names) if preview.source and names else None

    def display(self, answer: Summaries) -> None:
        self._fresh |= answer.keys()
        self.table.show_summaries(answer)
        self._show_caption()

    def _show_caption(self) -> None:
        is_sampled = any(summary.is_sample for summary in self.table.summaries.values())
        more = "Numbers with ≈ come from a sample." if is_sampled else "Double-click a name for its distribution."
        self.caption.setText(f"{self._origin} {more}")


def _origin_text(source: Source) -> str:
    shard, others = source.shards[0], len(source.shards) - 1
    if source.is_table:
        return f"{shard.origin} has {shard.table_rows:,} rows and {len(shard.arrays):,} columns."
    return f"The arrays of {shard.origin}{f' and {others:,} more' if others else ''}."


def _summaries(source: Source, names: Sequence[str], context: JobContext) -> Summaries:
    found: Summaries = {}
    for name in names:
        context.on_progress("Summarising the columns", len(found) / len(names))
        try:
            found[name] = summarise(source, name)
        except InputError as error:  # the other arrays may well be readable
            found[name] = in_labels(str(error))
    return found


class ColumnTable(QTreeWidget):
    """The data's columns, with a tick for each input and each target. It is refilled only when the columns change."""

    chosen = Signal(object)
    """The settings that the ticks now stand for."""
    moved = Signal()
    """Other rows have come into sight."""

    def __init__(self) -> None:
        super().__init__()
        named(self, "Columns", "Space ticks a column as an input, and Shift+Space as a target.")
        self.names: list[str] = []
        self.summaries: dict[str, Summary] = {}
        self._items: dict[str, QTreeWidgetItem] = {}
        self._is_editable = True
        self.setHeaderLabels(["Name", "Input", "Target", "Distribution", "Range", "Missing"])
        self.headerItem().setTextAlignment(MISSING, _RIGHT)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setAlternatingRowColors(True)
        self.setAllColumnsShowFocus(True)
        self.setItemDelegateForColumn(BARS, _BarsPainter(self))
        header, advance = self.header(), self.fontMetrics().horizontalAdvance
        header.setStretchLastSection(False)
        header.setSectionResizeMode(RANGE, QHeaderView.ResizeMode.Stretch)
        for section, widest in ((INPUT, "☐ group"), (TARGET, "Target"), (MISSING, "999,999")):
            self.setColumnWidth(section, advance(widest) + 14)
        self.setColumnWidth(BARS, _BARS_WIDTH)
        self.itemChanged.connect(self._ticked)
        self.verticalScrollBar().valueChanged.connect(self.moved)

    @property
    def rows_in_sight(self) -> range:
        first = self.verticalScrollBar().value()
        return range(first, first + self.viewport().height() // max(self.sizeHintForRow(0), 1) + 1)

    def show_contents(self, contents: Sequence[ArrayPreview]) -> None:
        shown = {each.name: f"{each.name} ({each.shape})" if each.shape else each.name for each in contents}
        self.blockSignals(True)
        if list(shown) != self.names:
            self.names, self.summaries = list(shown), {}
            self._items = {name: QTreeWidgetItem([text]) for name, text in shown.items()}
            self.clear()
            self.addTopLevelItems(list(self._items.values()))
            longest = sorted(shown.values(), key=len)[-10:]
            widest = max(map(self.fontMetrics().horizontalAdvance, ["Name", *longest]))
            self.setColumnWidth(NAME, min(widest + 16, _WIDEST_NAME))
            self._set_flags()
        for each in contents:
            self._items[each.name].setText(NAME, shown[each.name])
            self._items[each.name].setToolTip(NAME, tooltip(f"{each.name} holds {each.holds}"))
        self.blockSignals(False)

    def show_roles(self, inputs: Sequence[str], target: Sequence[str]) -> None:
        self.blockSignals(True)
        for section, names in ((INPUT, set(inputs)), (TARGET, set(target))):
            for name, item in self._items.items():
                item.setCheckState(section, _STATES[name in names])
        self.blockSignals(False)

    def show_other_roles(self, roles: Mapping[str, str]) -> None:
        """Write roles such as "time" beside the columns' ticks."""
        self.blockSignals(True)
        for name, item in self._items.items():
            item.setText(INPUT, roles.get(name, ""))
        self.blockSignals(False)

    def show_summaries(self, summaries: Summaries) -> None:
        self.blockSignals(True)
        for name, summary in summaries.items():
            if (item := self._items.get(name)) is None:
                continue
            if isinstance(summary, str):
                item.setText(RANGE, summary)
                item.setToolTip(RANGE, tooltip(summary))
                continue
            self.summaries[name] = summary
            item.setText(RANGE, "≈ " * summary.is_sample + summary.range_text)
            item.setText(MISSING, _missing_text(summary))
            item.setTextAlignment(MISSING, _RIGHT)
            missing = f"{summary.missing:,} of {summary.values:,} values are missing."
            for section, text in ((RANGE, summary.range_text), (MISSING, missing)):
                item.setToolTip(section, tooltip(f"{text}\n{summary.sample_text}".strip()))
        self.blockSignals(False)
        self.viewport().update()

    def set_editable(self, is_editable: bool) -> None:
        """Lock or free the ticks. The table itself stays enabled, so that it can be read during a run."""
        if is_editable != self._is_editable:
            self._is_editable = is_editable
            self.blockSignals(True)
            self._set_flags()
            self.blockSignals(False)

    def is_ticked(self, name: str, section: int) -> bool:
        return self._items[name].checkState(section) == _STATES[True]

    def keyPressEvent(self, event: QKeyEvent) -> None:
        item = self.currentItem()
        if event.key() != Qt.Key.Key_Space or item is None:
            super().keyPressEvent(event)
        elif self._is_editable:
            section = TARGET if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else INPUT
            item.setCheckState(section, _STATES[item.checkState(section) != _STATES[True]])

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.moved.emit()

    def _set_flags(self) -> None:
        flags = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
        for item in self._items.values():
            item.setFlags(flags | Qt.ItemFlag.ItemIsUserCheckable if self._is_editable else flags)

    def _ticked(self, changed: QTreeWidgetItem, section: int) -> None:
        self.blockSignals(True)
        if changed.checkState(section) == _STATES[True]:
            changed.setCheckState(TARGET if section == INPUT else INPUT, _STATES[False])
        self.blockSignals(False)
        inputs, target = ([name for name in self.names if self.is_ticked(name, role)] for role in (INPUT, TARGET))
        # A forecast reads its targets anyway. They are named only if leaving them out would have the inputs guessed.
        others = [name for name in inputs if name not in target]
        self.chosen.emit({"data.inputs": others or inputs or None, "data.target": target or None})


def _missing_text(summary: Summary) -> str:
    """Return the count or, for a sample, the share, since its count would pass for that of all the rows."""
    return f"≈ {summary.missing / summary.values:.1%}" if summary.is_sample else f"{summary.missing:,}"


class _BarsPainter(QStyledItemDelegate):
    """Paints a column's histogram, or a bar for each of its commonest categories."""

    def __init__(self, table: ColumnTable) -> None:
        super().__init__(table)
        self._table = table

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> QSize:
        return QSize(_BARS_WIDTH, self._table.fontMetrics().height() + 12)

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        table, colours = self._table, theme()
        if (summary := table.summaries.get(name := table.names[index.row()])) is None:
            return
        categories = [count for _, count in summary.commonest[:_MOST_BARS]]
        counts = categories if summary.histogram is None else summary.histogram.counts.tolist()
        is_target, is_input = table.is_ticked(name, TARGET), table.is_ticked(name, INPUT)
        colour = colours.tint(colours.validation if is_target else colours.accent if is_input else colours.faint, 0.8)
        box, tallest = QRectF(option.rect).adjusted(4, 3, -6, -3), max(counts, default=0)
        width = min(box.width() / max(len(counts), 1), 24)
        gap = 2 if width > 8 else 1 if categories else 0
        for place, count in enumerate(counts):
            height = max(box.height() * count / tallest, 1) if count else 0
            painter.fillRect(QRectF(box.left() + place * width, box.bottom() - height, width - gap, height), colour)

"""The large gallery's two ways to list samples: as cards with a picture and a whole caption, or as a table's rows."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from PySide6.QtCore import (
    QAbstractTableModel,
    QEvent,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    QPointF,
    QRect,
    QRectF,
    QSize,
    Qt,
)
from PySide6.QtGui import QColor, QFont, QPainter, QPen, QPixmap, QStaticText, QTextOption
from PySide6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTreeView,
)

from trainreel.gui.analysis.thumbnails import SEAM, picture_of
from trainreel.gui.widgets.controls import tooltip
from trainreel.gui.widgets.tables import Cell
from trainreel.gui.widgets.theme import theme

if TYPE_CHECKING:
    from trainreel.engine.analysis.samples import Sample

_PADDING = 5
_TRACE_ASPECT = 1.8
_NARROWEST_CAPTION = 14  # characters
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


class Cards(QListWidget):
    """A grid of pictures. Each has a caption that wraps and is never cut, and only those in sight are drawn."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.marks: dict[int, Mark] = {}
        self._samples: list[Sample] = []
        self._captions: list[QStaticText] = []
        self._pictures: dict[int, QPixmap] = {}
        self._side = side
        self.setFlow(QListWidget.Flow.LeftToRight)
        self.setWrapping(True)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setSelectionRectVisible(True)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.setSpacing(2)
        self.setItemDelegate(_CardPainter(self))

    @property
    def chosen(self) -> list[int]:
        return sorted(index.row() for index in self.selectedIndexes())

    def empty(self) -> None:
        self.clear()
        self._samples, self._captions, self._pictures = [], [], {}

    def add(self, samples: Sequence["Sample"], captions: Sequence[str]) -> None:
        first = len(self._samples)
        self._samples += samples
        for sample, caption in zip(samples, captions, strict=True):
            item = QListWidgetItem(caption, self)
            item.setToolTip(tooltip(sample.place))
        self._fit(first)

    def set_side(self, side: int) -> None:
        """Make the pictures this many pixels high."""
        self._side = side
        self._pictures = {}
        self._fit(0)
        if self.currentItem() is not None:
            self.scrollToItem(self.currentItem())

    def set_marks(self, marks: dict[int, Mark]) -> None:
        self.marks = marks
        self.viewport().update()

    def setSelection(self, rect: QRect, command: QItemSelectionModel.SelectionFlag) -> None:
        """Select from one card to another in reading order. Qt goes by their outlines, and takes in neighbours."""
        ends = self.indexAt(rect.topLeft()), self.indexAt(rect.bottomRight())
        if self.state() == QListWidget.State.DragSelectingState or not all(end.isValid() for end in ends):
            super().setSelection(rect, command)
        else:
            self.selectionModel().select(QItemSelection(*sorted(ends, key=QModelIndex.row)), command)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange:
            self._pictures = {}
        super().changeEvent(event)

    def paint_card(self, painter: QPainter, box: QRectF, number: int, state: QStyle.StateFlag) -> None:
        colours, mark = theme(), self.marks.get(number)
        if state & QStyle.StateFlag.State_Selected:
            painter.fillRect(box, colours.tint(colours.accent, 0.3))
            painter.setPen(QPen(QColor(colours.accent), 2, j=Qt.PenJoinStyle.MiterJoin))
            painter.drawRect(box.adjusted(1, 1, -1, -1))
        if state & QStyle.StateFlag.State_HasFocus:
            painter.setPen(QPen(QColor(colours.text), 1, Qt.PenStyle.DotLine))
            painter.drawRect(box.adjusted(2, 2, -3, -3))
        inside = box.adjusted(_PADDING, _PADDING, -_PADDING, -_PADDING)
        if number not in self._pictures:
            self._pictures[number] = picture_of(self._samples[number], self._picture_size(self._samples[number]))
        picture = self._pictures[number]
        margins = QPointF(inside.width() - picture.width(), self._side - picture.height())
        painter.setOpacity(0.35 if mark and mark.fades else 1)
        painter.drawPixmap((inside.topLeft() + margins / 2).toPoint(), picture)
        painter.setOpacity(1)
        painter.setPen(QColor(colours.faint if mark and mark.fades else colours.text))
        painter.drawStaticText(inside.topLeft() + QPointF(0, self._side + 2), self._captions[number])
        if mark is not None:  # over the picture, so that no card moves when one is marked
            words = _wrapped(mark.text, inside.width(), self.font())
            painter.fillRect(QRectF(inside.x(), inside.y(), inside.width(), words.size().height()), colours.validation)
            painter.setPen(Qt.GlobalColor.black)
            painter.drawStaticText(inside.topLeft(), words)

    def _picture_size(self, sample: "Sample") -> QSize:
        if sample.pictures:
            return QSize(len(sample.pictures) * (self._side + SEAM) - SEAM, self._side)
        return QSize(self._side if sample.trace is None else round(_TRACE_ASPECT * self._side), self._side)

    def _fit(self, first: int) -> None:
        """Lay out the captions from this one on, and give their cards the room that they need."""
        del self._captions[first:]
        font, narrowest = self.font(), self.fontMetrics().averageCharWidth() * _NARROWEST_CAPTION
        for number in range(first, len(self._samples)):
            item, width = self.item(number), max(self._picture_size(self._samples[number]).width(), narrowest)
            self._captions.append(_wrapped(item.text(), width, font))
            height = self._side + math.ceil(self._captions[-1].size().height())
            item.setSizeHint(QSize(width + 2 * _PADDING, height + 2 * _PADDING))
        self.verticalScrollBar().setSingleStep(self._side // 3)


class _CardPainter(QStyledItemDelegate):
    """Has the grid paint its own cards."""

    def __init__(self, cards: Cards) -> None:
        super().__init__(cards)
        self._cards = cards

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        painter.save()
        self._cards.paint_card(painter, QRectF(option.rect), index.row(), option.state)
        painter.restore()


def _wrapped(text: str, width: float, font: QFont) -> QStaticText:
    """Lay a text out in centred lines. A word that is too long, such as a file's name, is broken."""
    option = QTextOption(Qt.AlignmentFlag.AlignHCenter)
    option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
    words = QStaticText(text.replace("\n", "\N{LINE SEPARATOR}"))
    words.setTextFormat(Qt.TextFormat.PlainText)
    words.setTextOption(option)
    words.setTextWidth(width)
    words.prepare(font=font)
    return words


class Rows(QTreeView):
    """A sortable table. A mark follows the text of its row's first cell."""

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
    """The cells of `Rows`, in the order that the user has sorted them in."""

    def __init__(self, view: Rows) -> None:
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

"""Samples as a grid of cards, each with a picture and a whole caption."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import (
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
)

from trainreel.gui.analysis.thumbnails import SEAM, picture_of
from trainreel.gui.widgets.controls import tooltip
from trainreel.gui.widgets.long_table import Mark
from trainreel.gui.widgets.theme import theme

if TYPE_CHECKING:
    from trainreel.engine.analysis.samples import Sample

_PADDING = 4
_TRACE_ASPECT = 1.7
_NARROWEST_CAPTION = 17  # characters
_KEPT_PICTURES = 300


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
        self.setSpacing(1)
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
            if len(self._pictures) > _KEPT_PICTURES:
                self._pictures = {}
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

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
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

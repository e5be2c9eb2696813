"""The Images page and the Signals page: a line of training samples for each class, with its count."""

from functools import partial

import numpy as np
from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRect, QSize, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QStyledItemDelegate, QStyleOptionViewItem, QTreeWidget, QTreeWidgetItem

from trainreel.engine.arrays import Values
from trainreel.engine.data.exploring.examples import MOST_CLASSES, Examples, example_form, examples_by_class
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.gui.panels.data.page import DataPage, Wish
from trainreel.gui.plots.chart import as_image
from trainreel.gui.plots.drawing import polygon
from trainreel.gui.plots.lines import Points
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, column, named, tooltip
from trainreel.gui.widgets.theme import theme
from trainreel.gui.worker.job import JobContext
from trainreel.gui.worker.previews import Preview

CLASS, COUNT, SAMPLES = range(3)
_SIDE, _TRACE_WIDTH, _GAP = 52, 84, 4
_WIDEST_NAME = 150


class ExamplesPage(DataPage):
    """Images or signals, as the model reads them. Each line shows as many as it has room for."""

    def __init__(self, session: Session, form: str) -> None:
        super().__init__(session)
        self.lines: list[Examples] = []
        self._form = form
        self._classes = 0
        self.table = named(QTreeWidget(), f"Training {form} by class")
        self.table.setHeaderLabels(["Class", "Count", "Examples"])
        self.table.setRootIsDecorated(False)
        self.table.setUniformRowHeights(True)
        self.table.setAllColumnsShowFocus(True)
        self.table.setVerticalScrollMode(QTreeWidget.ScrollMode.ScrollPerPixel)
        self.table.setItemDelegateForColumn(SAMPLES, _SamplePainter(self))
        column((self.table, 1), self.caption, on=self, margins=FLUSH, spacing=3)

    def clear(self) -> None:
        self.table.clear()
        self.lines = []
        self.caption.setText("Reading…")

    def show_preview(self, preview: Preview) -> None:
        self._classes = len(preview.data.rows_by_class()) if preview.data else 0

    def wish(self, preview: Preview) -> Wish | None:
        data = preview.prepared
        is_this_form = data is not None and example_form(data.description.preprocessing) == self._form
        return (partial(_examples, data), None) if data is not None and is_this_form else None

    def display(self, answer: list[Examples]) -> None:
        table, self.lines = self.table, answer
        while table.topLevelItemCount() > len(answer):
            table.takeTopLevelItem(len(answer))
        for place, line in enumerate(answer):
            item = table.topLevelItem(place) or QTreeWidgetItem(table)
            item.setText(CLASS, line.name)
            item.setToolTip(CLASS, tooltip(line.name))
            item.setText(COUNT, f"{line.rows:,}")
            item.setTextAlignment(COUNT, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        for section in (CLASS, COUNT):
            table.setColumnHidden(section, not self._classes)
            table.resizeColumnToContents(section)
            table.setColumnWidth(section, min(table.columnWidth(section) + 10, _WIDEST_NAME))
        table.viewport().update()
        text = f"Training {self._form}, as the model reads them."
        if self._classes > MOST_CLASSES:
            text += f" These are the first {MOST_CLASSES} of {self._classes:,} classes."
        self.caption.setText(f"{text} Each count is of all splits." if self._classes else text)


def _examples(data: PreparedData, context: JobContext) -> list[Examples]:
    return examples_by_class(data, context.on_progress)


class _SamplePainter(QStyledItemDelegate):
    """Paints a line's samples side by side."""

    def __init__(self, page: ExamplesPage) -> None:
        super().__init__(page)
        self._page = page

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> QSize:
        return QSize(_SIDE, _SIDE + _GAP)

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        left = option.rect.left() + 2 * _GAP
        painter.save()
        for sample in self._page.lines[index.row()].samples:
            is_image = sample.ndim == 3
            box = QRect(left, option.rect.top() + _GAP // 2, _SIDE if is_image else _TRACE_WIDTH, _SIDE)
            if box.right() > option.rect.right():
                break
            (_draw_image if is_image else _draw_signal)(painter, box, sample)
            left += box.width() + _GAP
        painter.restore()


def _draw_image(painter: QPainter, box: QRect, pixels: Values) -> None:
    image = as_image(pixels)
    place = QRect(box.topLeft(), image.size().scaled(box.size(), Qt.AspectRatioMode.KeepAspectRatio))
    place.moveCenter(box.center())
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, max(pixels.shape) > _SIDE)
    painter.drawImage(place, image)


def _draw_signal(painter: QPainter, box: QRect, channels: Values) -> None:
    """Draw all the channels on the range of this one sample."""
    colours = theme()
    painter.fillRect(box, QColor(colours.window))
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    across = np.linspace(box.left(), box.right(), channels.shape[1])
    heights = (channels.astype(np.float64) - channels.min()) / (float(np.ptp(channels)) or 1)
    for number, channel in enumerate(heights, 1):
        painter.setPen(colours.run_colour(number))
        painter.drawPolyline(polygon(Points(across, box.bottom() - 2 - channel * (box.height() - 5))))

"""Samples as thumbnails, signal traces or a table's rows, each with where it is in the data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QIcon, QKeySequence, QShortcut
from PySide6.QtWidgets import QApplication, QListWidget, QListWidgetItem, QStackedWidget

from trainreel.engine.monitoring.wording import metric_text
from trainreel.gui.analysis.thumbnails import SEAM, picture_of
from trainreel.gui.widgets.controls import named, tooltip
from trainreel.gui.widgets.tables import Cell, Table

if TYPE_CHECKING:
    from trainreel.engine.analysis.samples import Sample

_PICTURE = QSize(92, 56)
_GAP = 14
_UNLIMITED = 2**24 - 1  # Qt's QWIDGETSIZE_MAX


class Gallery(QStackedWidget):
    """Shows samples as pictures or, if they are a table's rows, as a table. Ctrl+C copies where one is."""

    def __init__(self, *, one_row: bool) -> None:
        super().__init__()
        self.samples: Sequence[Sample] = ()
        self.pictures = named(picture_grid(_PICTURE, lines=3, gap=_GAP), "Samples")
        self.table = Table("Samples", widest=200)
        self.pictures.setHorizontalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.set_one_row(one_row)
        self.addWidget(self.pictures)
        self.addWidget(self.table)
        within = Qt.ShortcutContext.WidgetWithChildrenShortcut
        QShortcut(QKeySequence.StandardKey.Copy, self, self._copy, context=within)

    def set_one_row(self, one_row: bool) -> None:
        """Keep to the height of one row of pictures, or else take what room there is."""
        self.pictures.setWrapping(not one_row)
        height = self.pictures.gridSize().height() + self.pictures.horizontalScrollBar().sizeHint().height() + 6
        self.setMinimumHeight(height if one_row else 0)
        self.setMaximumHeight(height if one_row else _UNLIMITED)

    def show_samples(self, samples: Sequence["Sample"]) -> None:
        self.samples = samples
        if samples and samples[0].columns:
            self.setCurrentWidget(self.table)
            answers = ["Actual", "Predicted"] if samples[0].actual else []
            heads = ["Worst first", "Loss", *answers, *(name for name, _ in samples[0].columns)]
            self.table.fill(heads, {rank: _cells(rank, sample) for rank, sample in enumerate(samples)})
            return
        self.setCurrentWidget(self.pictures)
        size = self._make_room(len(samples[0].pictures) if samples else 0)
        while self.pictures.count() > len(samples):
            self.pictures.takeItem(len(samples))
        for place, sample in enumerate(samples):
            item = self.pictures.item(place) or QListWidgetItem(self.pictures)
            answer = f"{sample.actual} → {sample.predicted}" if sample.actual else ""
            loss = f"loss {sample.loss:.3g}"
            lines = [f"{sample.name}, {loss}"] if sample.pictures else [answer, loss, sample.name]
            if self._elided(answer) != answer and not sample.pictures:  # the classes say more than the loss
                lines[:2] = sample.actual, f"→ {sample.predicted}"
            item.setText("\n".join(map(self._elided, lines)))
            item.setIcon(_icon(sample, size))
            item.setSizeHint(self.pictures.gridSize())
            where = "\n".join(filter(None, [sample.when, sample.place]))
            said = f"\nActual: {sample.actual}\nPredicted: {sample.predicted}" if sample.actual else ""
            item.setToolTip(tooltip(f"{where}{said}\nLoss: {sample.loss:.3g}\nCtrl+C copies where it is."))

    def _make_room(self, side_by_side: int) -> QSize:
        """Size the grid for samples of this many pictures, and return an icon's size. They take two lines' room."""
        side = _PICTURE.height() + 2 * (self.pictures.fontMetrics().height() + 1)
        size = QSize(side_by_side * (side + SEAM) - SEAM, side) if side_by_side else _PICTURE
        if size != self.pictures.iconSize():
            self.pictures.setIconSize(size)
            self.pictures.setGridSize(QSize(size.width() + _GAP, self.pictures.gridSize().height()))
        return size

    def _elided(self, line: str) -> str:
        return self.fontMetrics().elidedText(line, Qt.TextElideMode.ElideMiddle, self.pictures.iconSize().width() + 4)

    def _copy(self) -> None:
        row = self.table.current_key if self.currentWidget() is self.table else self.pictures.currentRow()
        if row is not None and row >= 0:
            QApplication.clipboard().setText(self.samples[row].place)


def picture_grid(picture: QSize, *, lines: int, gap: int) -> QListWidget:
    """Return an empty grid of pictures, `gap` pixels apart, each with room for some lines of text under it."""
    grid = QListWidget()
    grid.setViewMode(QListWidget.ViewMode.IconMode)
    grid.setMovement(QListWidget.Movement.Static)
    grid.setResizeMode(QListWidget.ResizeMode.Adjust)
    grid.setIconSize(picture)
    grid.setGridSize(picture + QSize(gap, lines * (grid.fontMetrics().height() + 1) + 7))
    return grid


def _cells(rank: int, sample: "Sample") -> list[Cell]:
    texts = [*([sample.actual, sample.predicted] if sample.actual else []), *(text for _, text in sample.columns)]
    return [Cell(sample.name, rank), Cell(metric_text("loss", sample.loss), sample.loss), *map(Cell.read, texts)]


def _icon(sample: "Sample", size: QSize) -> QIcon:
    picture = picture_of(sample, size)
    icon = QIcon(picture)
    icon.addPixmap(picture, QIcon.Mode.Selected)
    return icon

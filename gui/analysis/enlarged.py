"""One sample of a gallery, as large as the window allows."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QItemSelectionModel, QRect, Qt
from PySide6.QtGui import QAction, QImageReader, QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import QAbstractItemView, QDialog, QStackedWidget, QWidget

from trainreel.gui.analysis.thumbnails import picture_of
from trainreel.gui.widgets.controls import STRETCH, column, label, row, stand_for, tool_button
from trainreel.gui.widgets.tables import Cell, Table

if TYPE_CHECKING:
    from trainreel.engine.analysis.samples import Sample

_SHARE_OF_WINDOW = 0.8
_LARGEST_FILE = 20 * 2**20  # bytes; a larger image would hold the window up
_WHOLE_ROW = QItemSelectionModel.SelectionFlag.ClearAndSelect | QItemSelectionModel.SelectionFlag.Rows


class Enlarged(QDialog):
    """Shows the current sample of a gallery's view, and steps through the others. The gallery's commands work here too.

    `describe` gives the sample in a row of the view, with a line about it, and its file.
    """

    def __init__(
        self,
        view: QAbstractItemView,
        describe: Callable[[int], tuple["Sample", str, Path | None]],
        commands: Sequence[QAction],
        parent: QWidget,
    ) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._view, self._describe = view, describe
        self.close_up = CloseUp()
        self.caption, self.place = label(bold=True, wrap=True), label(faint=True, wrap=True)
        self.place.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.previous, self.next = tool_button("◂ Previous", flat=False), tool_button("Next ▸", flat=False)
        for button, key, move in ((self.previous, "Left", -1), (self.next, "Right", 1)):
            button.setShortcut(key)
            button.clicked.connect(partial(self._move, move))
        self.addActions(list(commands))
        # Not by setDefaultAction, after which PySide would take the commands for deleted with this dialog.
        buttons = [tool_button(command.iconText(), flat=False) for command in commands]
        for button, command in zip(buttons, commands, strict=True):
            stand_for(button, command)
        controls = row(self.previous, self.next, STRETCH, *buttons, spacing=4)
        column((self.close_up, 1), self.caption, self.place, controls, on=self)
        self.resize(parent.window().size() * _SHARE_OF_WINDOW)
        self._move(0)

    def refresh(self) -> None:
        at, count = self._view.currentIndex().row(), self._view.model().rowCount()
        sample, caption, file = self._describe(at)
        self.setWindowTitle(f"Sample {at + 1:,} of {count:,}")
        self.caption.setText(caption)
        self.place.setText(sample.place)
        self.previous.setEnabled(at > 0)
        self.next.setEnabled(at + 1 < count)
        self.close_up.show_sample(sample, file)

    def _move(self, by: int) -> None:
        index = self._view.model().index(self._view.currentIndex().row() + by, 0)
        self._view.selectionModel().setCurrentIndex(index, _WHOLE_ROW)
        self.refresh()


class CloseUp(QStackedWidget):
    """One sample that fills the widget: its picture or, for a table's row, a list of its values."""

    def __init__(self) -> None:
        super().__init__()
        self.picture, self.values = _Picture(), Table("The sample's values", widest=480)
        self.addWidget(self.picture)
        self.addWidget(self.values)

    def show_sample(self, sample: "Sample | None", file: Path | None = None) -> None:
        if sample is not None and sample.columns:
            rows = {place: [Cell(name, place), Cell(text)] for place, (name, text) in enumerate(sample.columns)}
            self.values.fill(["Column", "Value"], rows)
            self.setCurrentWidget(self.values)
        else:
            self.picture.show_sample(sample, file)
            self.setCurrentWidget(self.picture)


class _Picture(QWidget):
    """A sample's picture. An image file is shown itself if it has more detail than the model gets."""

    def __init__(self) -> None:
        super().__init__()
        self._sample: Sample | None = None
        self._original = QPixmap()

    def show_sample(self, sample: "Sample | None", file: Path | None) -> None:
        if sample is not self._sample:
            self._sample, self._original = sample, QPixmap()
            if (
                sample
                and sample.pixels is not None
                and file
                and file.is_file()
                and file.stat().st_size <= _LARGEST_FILE
            ):
                reader = QImageReader(str(file))
                reader.setAutoTransform(True)
                if reader.size().height() > len(sample.pixels) and file.suffix.lower() in (".jpg", ".jpeg", ".png"):
                    self._original = QPixmap.fromImage(reader.read())
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._sample is None:
            return
        if self._original.isNull():
            picture = picture_of(self._sample, self.size())
        else:
            smooth = Qt.TransformationMode.SmoothTransformation
            picture = self._original.scaled(self.size(), Qt.AspectRatioMode.KeepAspectRatio, smooth)
        box = QRect(picture.rect())
        box.moveCenter(self.rect().center())
        with QPainter(self) as painter:
            painter.drawPixmap(box, picture)

"""A line of text that gives way to the controls beside it."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import QLabel, QSizePolicy

from trainreel.gui.widgets.controls import tooltip


class FittingLabel(QLabel):
    """Faint text at the right. Where it has no room, it shows only its last parts, or nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setForegroundRole(QPalette.ColorRole.PlaceholderText)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self._parts: tuple[str, ...] = ()

    def show_parts(self, *parts: str) -> None:
        self._parts = parts
        self.setText(", ".join(parts))
        self.setToolTip(tooltip(self.text()))

    def paintEvent(self, event: QPaintEvent) -> None:
        texts = (", ".join(self._parts[first:]) for first in range(len(self._parts)))
        text = next((text for text in texts if self.fontMetrics().horizontalAdvance(text) <= self.width()), "")
        with QPainter(self) as painter:
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, text)

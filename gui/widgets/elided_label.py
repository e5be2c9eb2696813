"""A line of text that is shortened where it has no room."""

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import QLabel

from trainreel.gui.widgets.controls import tooltip


class ElidedLabel(QLabel):
    """Plain text on one line. If it is too long it gets an ellipsis, and its tooltip has all of it."""

    def __init__(self, text: str = "", *, faint: bool = False, bold: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setText(text)
        if faint:
            self.setForegroundRole(QPalette.ColorRole.PlaceholderText)
        if bold:
            font = self.font()
            font.setBold(True)
            self.setFont(font)

    @property
    def shown_text(self) -> str:
        return self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, self.contentsRect().width() + 1)

    def minimumSizeHint(self) -> QSize:
        return QSize(1, super().minimumSizeHint().height())

    def enterEvent(self, event: QEvent) -> None:
        self.setToolTip("" if self.shown_text == self.text() else tooltip(self.text()))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawText(self.contentsRect(), self.alignment(), self.shown_text)

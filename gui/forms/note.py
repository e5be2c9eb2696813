"""The lines at the foot of the form, which explain a setting and say what has become of an edit."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import QSizePolicy, QWidget

from trainreel.gui.widgets.controls import FLUSH, column
from trainreel.gui.widgets.elided_label import ElidedLabel

_HINT = "Point at a setting to see what it does."
_LINES = 4


class _Paragraph(ElidedLabel):
    """Faint, wrapped text. It ends in an ellipsis after the last word that has room."""

    def __init__(self) -> None:
        super().__init__(faint=True)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)

    @property
    def shown_text(self) -> str:
        text, box = self.text(), self.contentsRect()
        words = text.split()
        while words and self.fontMetrics().boundingRect(box, Qt.TextFlag.TextWordWrap, text).height() > box.height():
            words.pop()
            text = " ".join(words) + "…" if words else ""
        return text

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawText(self.contentsRect(), Qt.TextFlag.TextWordWrap, self.shown_text)


class Note(QWidget):
    """A line on a live setting's state, if there is one to tell, above the help of the setting under the pointer."""

    def __init__(self) -> None:
        super().__init__()
        self.status, self.help = ElidedLabel(), _Paragraph()
        self.status.setForegroundRole(QPalette.ColorRole.Link)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.usual_height = self.fontMetrics().lineSpacing() * _LINES + 2
        column(self.status, (self.help, 1), on=self, margins=FLUSH, spacing=0)
        self.show_texts("", "")

    def show_texts(self, status: str, explanation: str) -> None:
        self.status.setText(status)
        self.status.setVisible(bool(status))
        self.help.setText(explanation or _HINT)

"""A few lines of warnings, which take no more room than they need and scroll if they are many."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QScrollArea

from trainreel.gui.widgets.controls import label, named
from trainreel.gui.widgets.theme import theme

_MOST_LINES = 4
_MARGIN = 3


class Notes(QScrollArea):
    """Texts on a tinted ground. With none it is hidden."""

    def __init__(self, name: str) -> None:
        super().__init__(widgetResizable=True)
        named(self, name)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.text = label(wrap=True)
        self.text.setMargin(_MARGIN)
        self.text.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWidget(self.text)
        self._tint()
        self.hide()

    def show_notes(self, notes: Sequence[str]) -> None:
        self.text.setText("\n".join(f"• {note}" for note in notes) if len(notes) > 1 else "".join(notes))
        self.setVisible(bool(notes))
        self._fit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange:
            self._tint()
        super().changeEvent(event)

    def _fit(self) -> None:
        most = _MOST_LINES * self.fontMetrics().lineSpacing() + 2 * _MARGIN
        self.setFixedHeight(max(min(self.text.heightForWidth(self.width()), most), 0))

    def _tint(self) -> None:
        palette = self.palette()
        palette.setColor(self.text.backgroundRole(), theme().tint(theme().validation, 0.2))
        self.text.setPalette(palette)

"""A row of buttons that chooses one of a few pages."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QButtonGroup, QWidget

from trainreel.gui.widgets.controls import named, row, tool_button

_BAR = 2


class Switch(QWidget):
    """Buttons side by side, of which one is down."""

    changed = Signal()

    def __init__(self, name: str, titles: Sequence[str], *, flat: bool = False) -> None:
        super().__init__()
        named(self, name)
        self.buttons = [tool_button(title, flat=flat) for title in titles]
        self._group = QButtonGroup(self)
        for number, button in enumerate(self.buttons):
            button.setCheckable(True)
            self._group.addButton(button, number)
        self.buttons[0].setChecked(True)
        row(*self.buttons, on=self, margins=(0, 0, 0, _BAR), spacing=0)
        self._group.idClicked.connect(self.changed)
        self._group.idToggled.connect(lambda: self.update())

    @property
    def chosen(self) -> int:
        return self._group.checkedId()

    def paintEvent(self, event: QPaintEvent) -> None:
        """Underline the chosen button, since in a dark theme one that is down looks like the others."""
        box = self.buttons[self.chosen].geometry()
        with QPainter(self) as painter:
            painter.fillRect(box.left(), box.bottom() + 1, box.width(), _BAR, self.palette().highlight())

    def choose(self, number: int) -> None:
        self.buttons[number].click()

    def offer(self, are_offered: Sequence[bool]) -> None:
        """Show only these buttons. If the chosen one is not among them, the first of them is, with no signal."""
        for button, is_offered in zip(self.buttons, are_offered, strict=True):
            button.setVisible(is_offered)
        if not are_offered[self.chosen]:
            self.buttons[are_offered.index(True)].setChecked(True)

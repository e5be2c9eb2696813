"""Messages, at the foot of the window. They never block the window or the run, and they move nothing."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QPushButton, QWidget

from trainreel.engine.settings.labels import in_labels
from trainreel.gui.state.messages import Message
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import button_text, label, named, row, tool_button
from trainreel.gui.widgets.theme import theme

_BAR = 4
_MOVING = (QEvent.Type.Resize, QEvent.Type.Show, QEvent.Type.Hide)


class Banner(QWidget):
    """Shows the latest `Message`, with its buttons.

    It is in no layout. It lies over `strip`, which keeps room for it at the foot of `area`, and a long message grows
    upwards from there. While the strip is hidden, it is as wide as the area.
    """

    def __init__(self, session: Session, strip: QWidget, area: QWidget) -> None:
        super().__init__(area)
        self.message: Message | None = None
        self.text = label(wrap=True)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.offer, self.alternative = QPushButton(), QPushButton()
        self.dismiss = tool_button("✕", "Dismiss the message", "Dismiss")
        self._row = row((self.text, 1), self.offer, self.alternative, self.dismiss, on=self, margins=(12, 2, 6, 2))
        self._session = session
        self._strip = strip
        self._area = area
        self._problem: Message | None = None
        named(self, "Message")
        for button in (self.offer, self.alternative):
            button.clicked.connect(self._accept)
        for followed in (strip, area):
            followed.installEventFilter(self)
        self.dismiss.clicked.connect(self._dismiss)
        session.messenger.messagePosted.connect(self.show_message)
        session.previewChanged.connect(self._previewed)
        self.hide()

    def show_message(self, message: Message | None) -> None:
        self.message = message
        if message is not None:
            self.text.setText(in_labels(message.text))
            for button, offer in ((self.offer, message.offer), (self.alternative, message.alternative)):
                button.setVisible(offer is not None)
                button.setText(button_text(offer[0]) if offer else "")
            self._place()
            self.raise_()
            self.update()
        self.setVisible(message is not None)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in _MOVING and self.message is not None:
            self._place()
        return False

    def paintEvent(self, event: QPaintEvent) -> None:
        colours = theme()
        colour = colours.error if self.message and self.message.is_error else colours.accent
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), colours.tint(colour, 0.16))
            painter.fillRect(0, 0, _BAR, self.height(), colour)

    def _place(self) -> None:
        area = self._area
        width = self._strip.width() if self._strip.isVisibleTo(area) else area.width()
        self._row.invalidate()
        height = min(max(self.heightForWidth(width), self._strip.minimumHeight()), area.height())
        self.setGeometry(area.width() - width, area.height() - height, width, height)

    def _previewed(self) -> None:
        if problem := self._session.previewer.preview.problem:
            self._problem = Message(problem, is_error=True)
            self.show_message(self._problem)
        elif self.message is self._problem:
            self._dismiss()

    def _accept(self) -> None:
        message = self.message
        if message is None:
            return
        offer = message.offer if self.sender() is self.offer else message.alternative
        if not message.stays:
            self._dismiss()
        if offer is not None:
            _, act = offer
            act()

    def _dismiss(self) -> None:
        self.show_message(None)

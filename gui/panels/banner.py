"""Messages, above the plots. They never block the window or the run."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QPushButton

from trainreel.gui.state.messages import Message
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import button_text, label, row, tool_button
from trainreel.gui.widgets.theme import theme


class Banner(QFrame):
    """Shows the latest `Message`, with its buttons."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.setObjectName("banner")
        self.message: Message | None = None
        self.text = label(wrap=True)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.offer, self.alternative = QPushButton(), QPushButton()
        dismiss = tool_button("✕", "Dismiss")
        row((self.text, 1), self.offer, self.alternative, dismiss, on=self, margins=(12, 4, 6, 4))
        self._session = session
        self._problem: Message | None = None
        for button in (self.offer, self.alternative):
            button.clicked.connect(self._accept)
        dismiss.clicked.connect(self._dismiss)
        session.messenger.messagePosted.connect(self.show_message)
        session.previewChanged.connect(self._previewed)
        self.hide()

    def show_message(self, message: Message | None) -> None:
        self.message = message
        self.setVisible(message is not None)
        if message is None:
            return
        self.text.setText(message.text)
        for button, offer in ((self.offer, message.offer), (self.alternative, message.alternative)):
            button.setVisible(offer is not None)
            button.setText(button_text(offer[0]) if offer else "")
        colour = theme().error if message.is_error else theme().accent
        style = f"#banner {{ background: {theme().tint(colour, 0.14).name()}; border-left: 4px solid {colour} }}"
        style += f" QLabel {{ color: {theme().text} }}"
        if style != self.styleSheet():
            self.setStyleSheet(style)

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

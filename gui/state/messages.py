"""What the window says to the user in its banner, and the questions that go with it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from trainreel.engine.errors import Cancelled, DataMoved, explain
from trainreel.engine.models.trust import Untrusted
from trainreel.engine.settings.labels import in_labels

Offer = tuple[str, Callable[[], None]]
"""A button's label, and what it does."""


def problem_text(error: Exception) -> str:
    """Return an error in the words of the window, for a view that shows it itself."""
    return in_labels(explain(error))


@dataclass(frozen=True)
class Message:
    """A line for the banner, with up to two buttons."""

    text: str
    is_error: bool = False
    offer: Offer | None = None
    alternative: Offer | None = None
    stays: bool = field(default=False, kw_only=True)
    """Whether it stays up when one of its buttons is pressed."""


class Messenger(QObject):
    """Lets the window's state speak to the user without knowing any widget."""

    messagePosted = Signal(object)
    """A `Message`, or None to take the last one down."""
    consentNeeded = Signal(object, object)
    placeNeeded = Signal(object, object)
    saveAsNeeded = Signal(object)

    def post(self, message: Message | None) -> None:
        self.messagePosted.emit(message)

    def ask_consent(self, refusal: Untrusted, agreed: Callable[[], None]) -> None:
        self.consentNeeded.emit(refusal, agreed)

    def ask_for_place(self, moved: DataMoved, found: Callable[[Path], None]) -> None:
        self.placeNeeded.emit(moved, found)

    def ask_to_save(self, experiment: QObject) -> None:
        self.saveAsNeeded.emit(experiment)

    def report_error(self, error: Exception, retry: Callable[[], None] | None = None) -> None:
        """Show an error. With `retry`, code that is not trusted yet is put to the user."""
        if isinstance(error, Untrusted) and retry is not None:
            self.post(Message("Nothing was run: the model is not trusted yet.", is_error=True))
            self.ask_consent(error, retry)
        elif not isinstance(error, Cancelled):
            self.post(Message(explain(error), is_error=True))

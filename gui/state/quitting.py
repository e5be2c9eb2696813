"""A way out of the window when the user's own code never returns, and so holds the engine thread."""

from contextlib import ExitStack

from PySide6.QtCore import QObject, QTimer, Signal

from trainreel.engine import user_frames
from trainreel.gui.state.controller import RunController
from trainreel.gui.state.messages import Message, Messenger
from trainreel.gui.worker.thread import EngineThread

_LOOK_MILLISECONDS = 200


class QuitOffer(QObject):
    """Offers to quit once a stop, a cancellation or a wish to leave has waited some seconds for the user's code."""

    quitting = Signal()
    """All that can be saved is on disk, and the process must end now: no thread can be stopped from outside."""

    def __init__(self, engine: EngineThread, controller: RunController, messenger: Messenger, parent: QObject) -> None:
        super().__init__(parent)
        self.is_leaving = False
        """Whether the user waits for the window to close, or for something else to open."""
        self.is_unattended = False
        """Whether to quit without asking in the end, since the system wants the window closed."""
        self.verb = "Quit Trainreel"
        """What the offer's button says."""
        self._engine = engine
        self._controller = controller
        self._messenger = messenger
        self._offer: Message | None = None
        self._is_showing = False
        messenger.messagePosted.connect(self._note_message)
        controller.phaseChanged.connect(self.renew)
        timer = QTimer(self, interval=_LOOK_MILLISECONDS)
        timer.timeout.connect(self._look)
        timer.start()

    def renew(self) -> None:
        """Make the offer again if it still holds. The user may have dismissed it, and has asked once more."""
        self._offer = None

    def _note_message(self, message: Message | None) -> None:
        self._is_showing = message is not None and message is self._offer

    def _look(self) -> None:
        is_awaited = self.is_leaving or self._engine.has_cancelled_job
        seconds = self._engine.seconds_in_users_code() if is_awaited else 0.0
        if seconds < user_frames.PATIENCE_SECONDS:
            self._offer = None
            if self._is_showing:
                self._messenger.post(None)
        elif self.is_unattended and seconds >= user_frames.UNATTENDED_SECONDS:
            self._quit()
        elif self._offer is None:
            link = self._controller.link
            snapshot = f", which keeps the snapshot at step {link.saved_step:,}" if link and link.run else ""
            text = (
                f"Your code has not returned{self._engine.users_line}, and nothing else can go on until it does. "
                f"You can wait, or quit{snapshot}."
            )
            self._offer = Message(text, True, (self.verb, self._quit))
            self._messenger.post(self._offer)

    def _quit(self) -> None:
        link = self._controller.link
        with ExitStack() as saved:
            if link is not None and (live := link.job.file.live):
                saved.enter_context(live.abandoned(self._engine.users_line))
            self.quitting.emit()

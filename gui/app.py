"""Starting the application."""

import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import TracebackType
from typing import Any

from PySide6.QtCore import QEvent, QObject, QTimer, Signal
from PySide6.QtGui import QFileOpenEvent, QIcon
from PySide6.QtWidgets import QApplication

from trainreel.engine.error_log import log_hard_crashes, logged
from trainreel.engine.errors import InputError, explain
from trainreel.engine.settings.recipe import Recipe
from trainreel.gui.state.messages import Message
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.theme import apply_theme
from trainreel.gui.window import MainWindow
from trainreel.resources import ICON


@dataclass(frozen=True)
class Opening:
    """What the command line asked for. With a `path` and no `recipe`, `changes` go into the form."""

    recipe: Recipe | None = None
    path: Path | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)
    start: bool = False
    exit_when_done: bool = False
    trust_code: bool = False


class Collector(QObject):
    """Collects garbage on the GUI thread only. Elsewhere it could destroy a widget under Qt's feet."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        gc.disable()
        timer = QTimer(self, interval=500)
        timer.timeout.connect(self._collect)  # this also lets Python see Ctrl+C
        timer.start()

    def _collect(self) -> None:
        due = [count > limit for count, limit in zip(gc.get_count(), gc.get_threshold(), strict=True)]
        if due[0]:
            gc.collect(2 if all(due) else 1 if due[1] else 0)


class FirstPaint(QObject):
    """Holds the engine thread until the window has been drawn, which importing torch would delay by seconds."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._painted = threading.Event()
        window.installEventFilter(self)
        window.session.engine.submit(lambda: self._painted.wait(2), lambda _: None, window.session.report_error)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Paint:
            watched.removeEventFilter(self)
            QTimer.singleShot(0, self._painted.set)
        return False


class Application(QApplication):
    fileOpened = Signal(object)

    def event(self, event: QEvent) -> bool:
        """macOS sends a double-clicked file as an event, where the others make it an argument."""
        if isinstance(event, QFileOpenEvent):
            self.fileOpened.emit(Path(event.file()))
        return super().event(event)


def prepare(application: QApplication) -> None:
    application.setApplicationName("Trainreel")
    application.setDesktopFileName("trainreel")
    application.setStyle("Fusion")
    application.setWindowIcon(QIcon(str(ICON)))
    apply_theme()


def launch(opening: Opening) -> int:
    """Runs until the window closes, and returns the exit status."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise InputError("There is no display to open a window on. Use `trainreel train` to train without one.")
    application = Application(sys.argv[:1])
    prepare(application)
    Collector(application)
    window = MainWindow()
    application.fileOpened.connect(window.files.open_path)
    status = 0

    def finish(result: int) -> None:
        nonlocal status
        status = status or result
        if result and window.banner.message:
            print(window.banner.message.text, file=sys.stderr)
        QTimer.singleShot(0, application.closeAllWindows)

    def interrupt(*_: object) -> None:
        nonlocal status
        status = 130
        QTimer.singleShot(0, window.close)

    def uncaught(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        traceback.print_exception(kind, error, trace)
        text = f"Something went wrong in the window; your runs are saved. {explain(error)}{logged(error)}"
        window.banner.announce(Message(text, True))

    sys.excepthook = uncaught
    log_hard_crashes()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    if opening.exit_when_done:
        window.session.runner.ended.connect(finish)
    FirstPaint(window)
    window.show()
    carry_out(opening, window.session)
    application.exec()
    window.session.shut_down()
    return status


def carry_out(opening: Opening, session: Session) -> None:
    def opened() -> None:
        session.trust_code = opening.trust_code
        if opening.recipe is not None:
            session.draft.load(opening.recipe, touched=True)
        try:
            if opening.changes:
                session.draft.set(opening.changes)
        except InputError as error:
            session.report_error(error)
            session.runner.ended.emit(2)
            return
        if opening.start:
            (session.runner.proceed if opening.recipe is None and session.selected else session.runner.start)()

    if opening.path is not None and opening.path.exists():
        session.open(opening.path, then=opened)
    elif opening.recipe is not None:
        session.begin(opening.recipe, opening.path, then=opened)
    else:
        session.offer_interrupted()

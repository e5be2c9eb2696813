"""Starting the application: as the whole process, or for a while inside a user's program."""

import builtins
import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any

from PySide6.QtCore import QEvent, QEventLoop, QObject, QTimer, Signal
from PySide6.QtGui import QFileOpenEvent, QIcon
from PySide6.QtWidgets import QApplication

from trainreel.engine.error_log import log_hard_crashes, logged
from trainreel.engine.errors import InputError, escaped, explain
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.remote.link import Link
from trainreel.engine.runs.signals import ending_signals
from trainreel.engine.settings.recipe import Recipe
from trainreel.gui.state.experiment import Experiment
from trainreel.gui.state.messages import Message
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.theme import apply_theme
from trainreel.gui.window import MainWindow
from trainreel.gui.worker.job import ExperimentFile
from trainreel.resources import ICON


@dataclass(frozen=True, kw_only=True)
class Opening:
    """What the command line asked for. With a `path` and no `recipe`, `changes` go into the form."""

    recipe: Recipe | None = None
    path: Path | None = None
    link: Link | None = None
    """It leads to an experiment on another machine, and has been connecting while Qt loaded."""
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
        young, middle, old = (count > limit for count, limit in zip(gc.get_count(), gc.get_threshold(), strict=True))
        if young and middle:
            gc.collect(2 if old else 1)
        elif young:
            gc.collect(0)


class FirstPaint(QObject):
    """Holds the engine thread until the window has been drawn, which importing torch would delay by seconds."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._painted = painted = threading.Event()
        window.installEventFilter(self)
        window.session.engine.submit(lambda _: painted.wait(2), lambda _: None, window.session.messenger.report_error)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Paint:
            watched.removeEventFilter(self)
            QTimer.singleShot(0, self._painted.set)
        return False


class Application(QApplication):
    """The application, which passes on the files that the system asks it to open."""

    fileOpened = Signal(object)

    def event(self, event: QEvent) -> bool:
        """Catch a double-clicked file, which macOS sends as an event where other systems make it an argument."""
        if isinstance(event, QFileOpenEvent):
            self.fileOpened.emit(Path(event.file()))
        return super().event(event)


def arguments_for_qt() -> list[str]:
    """Return the program's name and the process's plain arguments.

    macOS sends each plain argument again as a file to open, and Qt drops only those that it was given. Options are
    left out, since Qt would act on any that it knows.
    """
    plain = [argument for argument in sys.orig_argv[1:] if not argument.startswith("-")]
    return [argument.encode(errors="replace").decode() for argument in [*sys.argv[:1], *plain]]


def unwrap_import() -> None:
    """Take off the wrapper that PySide puts on `import` to offer `from __feature__ import`, which we do not use.

    PyTorch runs an import statement in every backward pass, so the wrapper slowed small eager steps by about 3%.
    """
    builtins.__import__ = vars(builtins).get("__orig_import__", builtins.__import__)


def prepare(application: QApplication) -> None:
    unwrap_import()
    application.setApplicationName("Trainreel")
    application.setDesktopFileName("trainreel")
    application.setStyle("Fusion")
    application.setWindowIcon(QIcon(str(ICON)))
    apply_theme()


def check_display() -> None:
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise InputError("There is no display to open a window on. Use `trainreel train` to train without one.")


def show_uncaught(
    window: MainWindow, kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    """Print and log an error in one of the window's slots, and say so in the banner. It is for `sys.excepthook`."""
    print(escaped("".join(traceback.format_exception(kind, error, trace))), end="", file=sys.stderr)
    text = f"Something went wrong in the window; your runs are saved. {explain(error)}{logged(error)}"
    window.session.messenger.post(Message(text, True))


def _quit_now(window: MainWindow, status: int) -> None:
    """End the process without waiting for the engine thread."""
    window.store_layout()
    os._exit(status)


def launch(opening: Opening) -> int:
    """Run until the window closes, and return the exit status."""
    check_display()
    application = Application(arguments_for_qt())
    prepare(application)
    Collector(application)
    window = MainWindow()
    application.fileOpened.connect(window.files.open_path)
    status = 0

    def finish(result: int) -> None:
        nonlocal status
        status = status or result
        if result and window.banner.message:
            print(escaped(window.banner.message.text), file=sys.stderr)
        window.session.may_ask = False
        QTimer.singleShot(0, application.closeAllWindows)

    def interrupt(number: int, frame: object) -> None:
        nonlocal status
        status = 130
        window.session.may_ask = False
        if number != signal.SIGINT:
            window.session.stop_attending()
            window.session.controller.ended.connect(close_soon)  # a run that was held does not close it
        close_soon()

    def close_soon() -> None:
        QTimer.singleShot(0, window.close)

    sys.excepthook = partial(show_uncaught, window)
    log_hard_crashes()
    for number in ending_signals():
        signal.signal(number, interrupt)
    window.session.quit_offer.quitting.connect(lambda: _quit_now(window, status or 1))
    if opening.exit_when_done:
        window.session.controller.ended.connect(finish)
        window.session.openingFailed.connect(lambda: finish(2))
    FirstPaint(window)
    window.show()
    carry_out(opening, window.session)
    application.exec()
    window.session.shut_down()
    return status


def show_experiment(arguments: Mapping[str, Any]) -> None:
    """Do `trainreel.show`, whose arguments these are, and leave the process as it was."""
    from trainreel.engine.runs.handed import HandedObjects
    from trainreel.engine.runs.user_objects import given_objects

    reel = Reel(Path(arguments["path"]).absolute())
    reel.run_ids()  # which refuses a file that is missing, or is no experiment
    user = given_objects(arguments)
    handed = HandedObjects(user) if user.given or user.extensions else None
    if handed is not None:
        handed.check_fits(reel)
    with ExitStack() as undo:
        _borrow_application(undo)
        is_interrupted = _run_window(ExperimentFile(reel.path, arguments["trust_code"], handed=handed), undo)
    if is_interrupted:
        raise KeyboardInterrupt


def _borrow_application(undo: ExitStack) -> None:
    """Prepare the process's application, which is made if there is none. Qt has it stay for the next call."""
    if threading.current_thread() is not threading.main_thread():
        raise InputError("A window can be opened only on the main thread. Call trainreel.show there.")
    application = QApplication.instance()
    if application is None:
        check_display()
        application = QApplication(sys.argv[:1])
    if not isinstance(application, QApplication):
        raise InputError("This program's Qt application cannot have windows. Make it a QApplication.")
    undo.callback(setattr, builtins, "__import__", builtins.__import__)
    undo.callback(application.setPalette, application.palette())  # which also drops those of single classes
    undo.callback(application.setStyle, application.style().name())
    undo.callback(application.setWindowIcon, application.windowIcon())
    undo.callback(application.setApplicationName, application.applicationName())
    undo.callback(application.setDesktopFileName, application.desktopFileName())
    undo.callback(application.setQuitOnLastWindowClosed, application.quitOnLastWindowClosed())
    application.setQuitOnLastWindowClosed(False)
    prepare(application)


def _run_window(file: ExperimentFile, undo: ExitStack) -> bool:
    """Show an experiment until its window closes, and return whether a signal closed it."""
    undo.callback(gc.enable if gc.isenabled() else gc.disable)
    undo.callback(gc.collect)  # here, since any of the program's threads may collect later
    undo.callback(QApplication.sendPostedEvents, None, QEvent.Type.DeferredDelete)
    window, loop, is_interrupted = MainWindow(), QEventLoop(), False
    session = window.session
    undo.callback(window.deleteLater)
    Collector(window)

    def interrupt(number: int, frame: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        session.may_ask = False
        QTimer.singleShot(0, window, window.close)

    undo.callback(setattr, sys, "excepthook", sys.excepthook)
    sys.excepthook = partial(show_uncaught, window)
    for number in ending_signals():
        if (earlier := signal.getsignal(number)) is not None:  # one that Python did not set could not be put back
            undo.callback(signal.signal, number, earlier)
            signal.signal(number, interrupt)
    session.quit_offer.verb = "End your Python program"
    session.quit_offer.quitting.connect(partial(_quit_now, window, 1))
    undo.callback(session.shut_down)
    window.closed.connect(loop.quit)
    window.show()
    session.open(file)
    loop.exec()
    return is_interrupted


def carry_out(opening: Opening, session: Session) -> None:
    """Do what the command line asked for."""

    def opened(experiment: Experiment) -> None:
        if opening.recipe is not None:
            experiment.draft.load(opening.recipe, touched=True)
        if opening.changes:
            experiment.draft.set(opening.changes)
        if not opening.start:
            return
        if opening.recipe is not None or experiment.selected is None:
            session.controller.start(experiment)
        elif session.controller.link is None:
            session.controller.resume(experiment.selected)
        else:  # another process is training it
            session.controller.send("proceed")

    file = ExperimentFile(opening.path, opening.trust_code)
    if opening.link is not None:
        session.open_link(opening.link)
    elif opening.path is not None and opening.path.exists():
        session.open(file, then=opened)
    elif opening.recipe is not None:
        session.begin(opening.recipe, file, then=opened)
    else:
        session.offer_interrupted()

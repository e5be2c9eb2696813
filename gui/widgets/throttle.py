"""Redrawing holds the GIL, which training needs, so views redraw through this."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, QTimer, SignalInstance
from PySide6.QtWidgets import QWidget


def is_in_sight(view: QWidget) -> bool:
    return view.isVisible() and not view.window().isMinimized()


class Throttle(QObject):
    """Calls `redraw` after any of the signals: at most once in each interval, and never while out of sight."""

    def __init__(self, view: QWidget, redraw: Callable[[], None], milliseconds: int, *signals: SignalInstance) -> None:
        super().__init__(view)
        self._view = view
        self._redraw = redraw
        self._wanted = False
        self.timer = QTimer(self, singleShot=True, interval=milliseconds)
        self.timer.timeout.connect(self._redraw_if_wanted)
        VisibilityWatcher(view, self._redraw_if_wanted)
        for signal in signals:
            signal.connect(self.request)

    def request(self) -> None:
        self._wanted = True
        if not self.timer.isActive():
            self._redraw_if_wanted()

    def _redraw_if_wanted(self) -> None:
        if self._wanted and is_in_sight(self._view):
            self._wanted = False
            self._redraw()
            self.timer.start()


class VisibilityWatcher(QWidget):
    """An empty child that is shown and hidden with its parent. An event filter would run Python for every event."""

    def __init__(self, parent: QWidget, changed: Callable[[], None]) -> None:
        super().__init__(parent)
        self.setGeometry(-1, -1, 1, 1)
        self._changed = changed

    def showEvent(self, event: QEvent) -> None:
        self._changed()

    def hideEvent(self, event: QEvent) -> None:
        self._changed()

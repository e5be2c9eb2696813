"""Showing a notice on the desktop, outside the window."""

import html
import sys
import threading
from contextlib import suppress

from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QApplication, QSystemTrayIcon, QWidget

from trainreel.resources import ICON

_SERVICE = "org.freedesktop.Notifications"
_ANSWER_SECONDS = 5
_TRAY_MILLISECONDS = 30_000


def has_desktop() -> bool:
    return QApplication.platformName() not in ("offscreen", "minimal")


class Desktop(QObject):
    """Shows a window's notices as plain text. Where the desktop has no way to, nothing happens."""

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self._window = window
        self._outdated = threading.Event()
        """Set once the latest notice has a successor."""
        self._tray: QSystemTrayIcon | None = None

    def notify(self, title: str, text: str) -> None:
        """Show a notice, and have the window's entry in the task bar ask for attention. This does not wait."""
        if not has_desktop():
            return
        QApplication.alert(self._window)
        if sys.platform == "linux":  # GNOME has no tray, and the other desktops' trays pass text on as markup
            self._outdated.set()
            self._outdated = threading.Event()
            threading.Thread(target=send_over_dbus, args=(title, text, self._outdated), daemon=True).start()
        elif QSystemTrayIcon.isSystemTrayAvailable():
            self._show_in_tray(title, text)

    def _show_in_tray(self, title: str, text: str) -> None:
        """Show an icon in the tray for a while, since the notice needs one."""
        if self._tray is None:
            self._tray = QSystemTrayIcon(QApplication.windowIcon(), self)
            self._hiding = QTimer(self, singleShot=True, interval=_TRAY_MILLISECONDS)
            self._hiding.timeout.connect(self._tray.hide)
        self._tray.show()
        self._tray.showMessage(title, text)
        self._hiding.start()


def send_over_dbus(title: str, text: str, outdated: threading.Event) -> None:
    """Hand a notice to the session's notification service, if there is one. It returns only once it is `outdated`."""
    with suppress(Exception):  # no session bus, no service on it, or no answer: the window's banner still tells
        from jeepney import DBusAddress, new_method_call
        from jeepney.io.blocking import open_dbus_connection

        service = DBusAddress("/org/freedesktop/Notifications", _SERVICE, _SERVICE)
        with open_dbus_connection() as bus:
            abilities = bus.send_and_get_reply(new_method_call(service, "GetCapabilities"), timeout=_ANSWER_SECONDS)
            body = html.escape(text, quote=False) if "body-markup" in abilities.body[0] else text
            notice: tuple[object, ...] = (
                "Trainreel",
                0,
                ICON.as_uri(),
                title,
                body,
                [],
                {"desktop-entry": ("s", "trainreel")},
                -1,
            )
            bus.send_and_get_reply(new_method_call(service, "Notify", "susssasa{sv}i", notice), timeout=_ANSWER_SECONDS)
            outdated.wait()  # a desktop may take a notice down when its sender leaves the bus

"""Showing a file in the system's file manager."""

import sys
from pathlib import Path

from PySide6.QtCore import QObject, QProcess, QUrl
from PySide6.QtGui import QDesktopServices

from trainreel.gui.widgets.desktop import has_desktop

_SERVICE = "org.freedesktop.FileManager1"


def show_in_folder(file: Path, parent: QObject) -> None:
    """Open a file's folder with the file selected or, where the desktop cannot select it, just the folder."""

    def open_folder() -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(file.parent))

    if not has_desktop():
        open_folder()
    elif sys.platform == "win32":
        QProcess.startDetached("explorer", ["/select,", str(file)])
    elif sys.platform == "darwin":
        QProcess.startDetached("open", ["-R", str(file)])
    else:
        asking = QProcess(parent)
        asking.errorOccurred.connect(lambda _: open_folder())
        asking.finished.connect(lambda status, _: open_folder() if status else None)
        asking.finished.connect(asking.deleteLater)
        method = [f"--dest={_SERVICE}", "/org/freedesktop/FileManager1", f"{_SERVICE}.ShowItems"]
        asking.start("dbus-send", ["--print-reply", *method, f"array:string:{file.as_uri()}", "string:"])

"""The doctor under Help."""

import psutil
from PySide6.QtGui import QGuiApplication

from trainreel.gui.dialogs.doctor import DoctorDialog


def doctors():
    return [child for child in psutil.Process().children() if "doctor" in child.cmdline()]


def test_the_report_comes_and_can_be_copied(app, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    app.window.help_menu.doctor.trigger()
    dialog = app.window.findChild(DoctorDialog)
    app.qtbot.waitUntil(dialog.busy.isHidden, timeout=120_000)
    app.click(dialog.copy)
    report = QGuiApplication.clipboard().text()
    assert report.startswith("Trainreel ")
    assert "PASSED   Resume is exact" in report
    assert " passed, 0 failed" in report
    dialog.close()


def test_closing_it_ends_the_checks(app):
    app.window.help_menu.doctor.trigger()
    app.until(doctors)
    app.window.findChild(DoctorDialog).close()
    assert doctors() == []

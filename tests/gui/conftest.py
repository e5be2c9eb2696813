import gc
import os
from pathlib import Path

import pytest

pytest.importorskip("PySide6", reason="the engine's tests run without Qt")

from driving import Driver
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication

from trainreel.gui.actions import file_commands
from trainreel.gui.app import prepare
from trainreel.gui.window import MainWindow

_OFFSCREEN_ONLY = "This plugin does not support"


@pytest.fixture(scope="session")
def qapp_args():
    screens = os.path.relpath(Path(__file__).with_name("screens.json"))  # Qt would split a drive's letter off
    return ["tests", "-platform", f"offscreen:configfile={screens}"]


@pytest.fixture
def preset_for_data(monkeypatch):
    """Dropped data starts on classic, whose runs are short and never change. Override this to get tuned."""
    monkeypatch.setattr(file_commands, "preferring_tuned", lambda recipe: recipe)


@pytest.fixture
def launch(qapp, qtbot, qtlog, preset_for_data):
    """Opens windows. A thread that outlives its window, or a warning from Qt, fails the test."""
    drivers = []

    def launch():
        prepare(qapp)
        window = MainWindow()
        window.show()
        window.activateWindow()
        qtbot.waitUntil(window.isActiveWindow)
        drivers.append(Driver(window, qtbot))
        return drivers[-1]

    gc.disable()  # as in the app, only the GUI thread may collect
    yield launch
    for driver in drivers:
        driver.window.close()
        driver.until(driver.window.isHidden)
        assert not driver.session.engine.isRunning()
        driver.window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect(1)
    gc.enable()
    assert [record.message for record in qtlog.records if _OFFSCREEN_ONLY not in record.message] == []


@pytest.fixture
def app(launch):
    return launch()

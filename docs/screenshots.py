"""Makes the manual's pictures from the real window. It needs a display; use xvfb-run."""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from trainreel.gui.app import Collector, prepare
from trainreel.gui.session import Phase
from trainreel.gui.window import MainWindow

IMAGES = Path(__file__).with_name("images")


def wait_until(condition: Callable[[], object]) -> None:
    while not condition():
        loop = QEventLoop()
        QTimer.singleShot(20, loop.quit)
        loop.exec()


def steered_spirals(window: MainWindow) -> None:
    session = window.session
    window.files.open_example("spirals")
    window.curves.log.setChecked(True)
    for step, key, value in [(330, "optimizer.momentum", 0.9), (640, "optimizer.learning_rate", 2e-4), (1050, "", 0)]:
        wait_until(lambda step=step: session.live and len(session.live.steps) >= step)
        if key:
            session.change(key, value)
    window.form.reveal("optimizer.learning_rate")
    window.grab().save(str(IMAGES / "window.png"))
    session.stop()
    wait_until(lambda: session.phase is Phase.IDLE)


if __name__ == "__main__":
    with TemporaryDirectory() as home:
        os.environ |= {"XDG_CONFIG_HOME": home, "XDG_DATA_HOME": home}
        application = QApplication([])
        prepare(application)
        Collector(application)
        main_window = MainWindow()
        main_window.showNormal()
        main_window.setFixedSize(1280, 720)
        steered_spirals(main_window)
        main_window.close()

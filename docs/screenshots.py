"""Makes the manual's pictures from the real window. It needs a display; use xvfb-run."""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtGui import QCursor
from PySide6.QtWidgets import QApplication

from trainreel.gui.app import Collector, prepare
from trainreel.gui.runner import Phase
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
        wait_until(lambda step=step: session.runner.live and len(session.runner.live.steps) >= step)
        if key:
            session.runner.change(key, value)
    window.form.reveal("optimizer.learning_rate")
    window.grab().save(str(IMAGES / "window.png"))
    session.runner.stop()
    wait_until(lambda: session.runner.phase is Phase.IDLE)


def data_tab(window: MainWindow, folder: Path) -> None:
    random = np.random.RandomState(0)
    lines = ["Batch ID;Oven;Temperature;Minutes;Humidity;Result"]
    for row in range(400):
        heat, minutes = random.normal(210, 12), random.randint(18, 40)
        humidity = -999 if row % 37 == 3 else random.randint(30, 70)
        result = "burnt" if heat + minutes > 260 else "pale" if heat + minutes < 225 else "good"
        lines.append(f"B{row:03};{random.choice(['gas', 'wood', 'electric'])};{heat:.1f};{minutes};{humidity};{result}")
    (folder / "baking.csv").write_text("\n".join(lines).replace(".", ","))
    window.files.open_path(folder / "baking.csv")
    wait_until(lambda: window.session.previewer.preview.model)
    window.banner.announce(None)
    QApplication.processEvents()
    window.grab().save(str(IMAGES / "data.png"))


if __name__ == "__main__":
    with TemporaryDirectory() as home:
        os.environ |= {"XDG_CONFIG_HOME": home, "XDG_DATA_HOME": home}
        application = QApplication([])
        prepare(application)
        Collector(application)
        main_window = MainWindow()
        QCursor.setPos(1279, 719)
        main_window.showNormal()
        main_window.setFixedSize(1280, 720)
        steered_spirals(main_window)
        data_tab(main_window, Path(home))
        main_window.close()

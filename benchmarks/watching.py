"""The real window, as the app sets it up, driven by a benchmark."""

import atexit
import os
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

from PySide6.QtCore import QEvent, QEventLoop, QObject, QTimer
from PySide6.QtWidgets import QApplication

from trainreel.engine.settings.recipe_files import recipe_for
from trainreel.gui.analysis.baselines import BaselineFinder
from trainreel.gui.app import Collector, prepare
from trainreel.gui.state.live import Phase
from trainreel.gui.window import MainWindow
from trainreel.gui.worker.job import ExperimentFile


class Watcher(QObject):
    def __init__(self, folder: Path, *, fits_baselines: bool = True) -> None:
        if not fits_baselines:
            BaselineFinder.request = lambda finder: None
        os.environ.update({f"XDG_{kind}_HOME": str(folder) for kind in ("CONFIG", "DATA", "STATE")})
        self.application = QApplication([])
        super().__init__()
        prepare(self.application)
        Collector(self.application)
        self.window = MainWindow()
        self.session, self.board = self.window.session, self.window.curves.board
        self.frames: list[float] = []
        """When the curves were painted during training."""
        self.board.viewport().installEventFilter(self)
        self.window.show()
        atexit.register(self.session.shut_down)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Paint and self.session.phase is Phase.TRAINING:
            self.frames.append(perf_counter())
        return False

    def until(self, condition: Callable[[], object], milliseconds: int = 200) -> None:
        loop, timer = QEventLoop(), QTimer(interval=milliseconds)
        timer.timeout.connect(lambda: loop.quit() if condition() else None)
        timer.start()
        loop.exec()

    def settle(self) -> None:
        self.until(lambda: not self.session.engine.busy)

    def train(self, data: Path, out: Path, settings: dict[str, Any]) -> None:
        self.frames = []
        self.session.begin(recipe_for(data, settings), ExperimentFile(out), then=self.session.controller.start)
        self.settle()

    @property
    def frame_rate(self) -> float:
        return (len(self.frames) - 1) / (self.frames[-1] - self.frames[0]) if self.frames[1:] else 0

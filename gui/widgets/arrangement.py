"""Where the window's panels lie, how large they are, and which of them show."""

from PySide6.QtCore import QByteArray, QSize, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QSplitter, QWidget

from trainreel.gui.widgets.controls import FLUSH, column
from trainreel.gui.widgets.preferences import preferences
from trainreel.gui.widgets.stages import Stages

_SETTINGS_WIDTH, _RUNS_WIDTH, _LOG_HEIGHT = 300, 200, 104
_LEAST_PAGE = QSize(500, 260)
"""It is given here, and not by what the pages hold, so that no page can make the window grow."""


class Arrangement(QWidget):
    """The open page, with the settings on its left, the runs on its right, and the log and `footer` below it.

    The user can resize and hide the three panels, and the next launch finds them so.
    """

    def __init__(self, stages: Stages, *, settings: QWidget, runs: QWidget, log: QWidget, footer: QWidget) -> None:
        super().__init__()
        self._has_log = True
        stages.body.setMinimumSize(_LEAST_PAGE)
        rows = _Split(Qt.Orientation.Vertical, stages.body, log, _LOG_HEIGHT)
        beside = _Split(Qt.Orientation.Horizontal, rows, runs, _RUNS_WIDTH)
        work = QWidget()
        column(stages, (beside, 1), footer, on=work, margins=FLUSH, spacing=0)
        whole = _Split(Qt.Orientation.Horizontal, work, settings, _SETTINGS_WIDTH, panel_first=True)
        column(whole, on=self, margins=FLUSH)
        self._splits = {"settings": whole, "runs": beside, "log": rows}
        self.toggles = {
            name: QAction(text, self, checkable=True, checked=True, shortcut=QKeySequence(keys))
            for name, text, keys in (
                ("settings", "Show the &settings", "F9"),
                ("runs", "Show the l&ist of runs", "Shift+F9"),
                ("log", "Show the &log under the curves", "Ctrl+F9"),
            )
        }
        """A command for each panel, which is ticked while the panel shows."""
        for toggle in self.toggles.values():
            toggle.toggled.connect(self._show_panels)
        self._load()

    def offer_log(self, is_offered: bool) -> None:
        """Say whether the open page is one that has the log below it."""
        self._has_log = is_offered
        self._show_panels()

    def restore(self) -> None:
        """Show every panel, at its first size."""
        for name, split in self._splits.items():
            self.toggles[name].setChecked(True)
            split.restore()

    def store(self) -> None:
        stored = preferences()
        for name, split in self._splits.items():
            stored.setValue(f"{name}/sizes", split.saveState())
            stored.setValue(f"{name}/shown", self.toggles[name].isChecked())
        stored.sync()

    def _load(self) -> None:
        stored = preferences()
        for name, split in self._splits.items():
            if isinstance(state := stored.value(f"{name}/sizes"), QByteArray):
                split.restoreState(state)
            self.toggles[name].setChecked(bool(stored.value(f"{name}/shown", True, bool)))

    def _show_panels(self) -> None:
        for name, split in self._splits.items():
            split.panel.setVisible(self.toggles[name].isChecked() and (self._has_log or name != "log"))


class _Split(QSplitter):
    """A panel beside a main part, which takes whatever room the window gains."""

    def __init__(
        self, orientation: Qt.Orientation, main: QWidget, panel: QWidget, size: int, *, panel_first: bool = False
    ) -> None:
        super().__init__(orientation, childrenCollapsible=False)
        self.panel = panel
        self._size = size
        self.addWidget(main)
        self.insertWidget(0 if panel_first else 1, panel)
        self.setStretchFactor(self.indexOf(main), 1)
        self.restore()

    def restore(self) -> None:
        is_across = self.orientation() is Qt.Orientation.Horizontal
        rest = (self.width() if is_across else self.height()) - self.handleWidth() - self._size
        self.setSizes([self._size if self.widget(index) is self.panel else max(rest, 1) for index in range(2)])

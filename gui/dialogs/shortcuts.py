"""The list of keyboard shortcuts."""

from collections.abc import Iterator

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QMainWindow, QMenu

from trainreel.gui.widgets.controls import column
from trainreel.gui.widgets.grouped_list import GroupedList

_IN_PLACES = {
    "In the settings": [("Apply what you typed", "Enter"), ("Take back what you typed", "Esc")],
    "On the curves": [
        ("Move the picked step by one", "Left or Right"),
        ("Move it further", "Page Up or Page Down"),
        ("Pick the first or the last step", "Home or End"),
        ("Pick no step", "Esc"),
    ],
    "Among the samples": [
        ("Enlarge", "Enter"),
        ("Exclude", "Del or X"),
        ("Relabel", "R"),
        ("Relabel as predicted", "P"),
        ("Restore", "T"),
        ("Copy where it is", "Ctrl+C"),
    ],
    "In a plot along time": [("Zoom in or out", "+ or −"), ("Move along", "Left or Right")],
}
"""The keys that no menu shows, since they work only where the focus is."""


class ShortcutList(QDialog):
    """Lists the shortcuts of the window's menus, and then the keys of single views."""

    def __init__(self, window: QMainWindow) -> None:
        super().__init__(window)
        self.setWindowTitle("Keyboard shortcuts")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.tree = GroupedList("Keyboard shortcuts", columns=2)
        menus = [menu for action in window.menuBar().actions() if isinstance(menu := action.menu(), QMenu)]
        groups = {menu.menuAction().iconText(): list(_shortcuts(menu)) for menu in menus} | _IN_PLACES
        for title, rows in groups.items():
            self.tree.add_group(title, rows)
        self.tree.setColumnWidth(0, self.tree.sizeHintForColumn(0) + 24)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.reject)
        column(self.tree, buttons, on=self)
        self.resize(self.fontMetrics().averageCharWidth() * 76, min(560, window.height()))


def _shortcuts(menu: QMenu) -> Iterator[tuple[str, str]]:
    for action in menu.actions():
        if keys := action.shortcut().toString(QKeySequence.SequenceFormat.NativeText):
            yield action.iconText(), keys

"""A menu of commands, each with its shortcut, its icon and the reason why it may be greyed."""

from collections.abc import Callable

import qtawesome
from PySide6.QtCore import QObject
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QMenuBar

from trainreel.gui.widgets.controls import tooltip
from trainreel.gui.widgets.theme import theme


class Command(QAction):
    """One thing that the user can ask for. `icon` names one of the Material Design icons."""

    def __init__(self, text: str, act: Callable[[], object], parent: QObject, keys: str = "", icon: str = "") -> None:
        super().__init__(text, parent)
        self.is_prominent = False
        """Whether its icon has the accent colour."""
        self._icon_name = icon
        self.setShortcut(keys)
        self.triggered.connect(lambda: act())
        self.explain("")

    def explain(self, reason: str) -> None:
        """Show why the command is greyed as its tooltip. With no reason, that of a button gives its shortcut."""
        keys = self.shortcut().toString()
        usual = f"{self.iconText()} ({keys})" if keys and self._icon_name else ""
        self.setToolTip(tooltip(reason) or usual)

    def colour_icon(self) -> None:
        """Draw the icon in the present theme's colours."""
        if self._icon_name:
            colours = theme()
            colour = colours.accent if self.is_prominent else colours.text
            greyed = colours.tint(colours.faint, 0.55)
            self.setIcon(qtawesome.icon(f"mdi6.{self._icon_name}", color=colour, color_disabled=greyed))


class Menu(QMenu):
    """A menu that puts itself at the end of a menu bar, or of another menu."""

    def __init__(self, title: str, holder: QMenuBar | QMenu) -> None:
        super().__init__(title, holder)
        self.setToolTipsVisible(True)  # they say why a command is greyed
        holder.addMenu(self)

    def add(self, text: str, act: Callable[[], object], keys: str = "", icon: str = "") -> Command:
        command = Command(text, act, self, keys, icon)
        self.addAction(command)
        return command

"""The toolbar, which shows every one of its commands at any width."""

from typing import cast

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QToolBar, QToolButton

from trainreel.gui.actions.commands import REWIND, ROLL_BACK, Commands
from trainreel.gui.actions.menu import Command

_ICON_ALONE, _WITH_TEXT = Qt.ToolButtonStyle.ToolButtonIconOnly, Qt.ToolButtonStyle.ToolButtonTextBesideIcon


class Toolbar(QToolBar):
    """The commonest commands. Where there is no room for all their texts, some show their icons alone."""

    def __init__(self, commands: Commands) -> None:
        super().__init__("Commands", movable=False, iconSize=QSize(20, 20), toolButtonStyle=_WITH_TEXT)
        self.toggleViewAction().setVisible(False)
        for_files = [commands.open, commands.open_folder, commands.save]
        self.addActions(for_files)
        for group in (
            [commands.start, commands.proceed, commands.pause, commands.step, commands.stop],
            [commands.rewind, commands.try_edit],
            [commands.cross_validate, commands.search],
            [commands.predict, commands.export],
        ):
            self.addSeparator()
            self.addActions(group)
        for command in for_files:
            self._button(command).setToolButtonStyle(_ICON_ALONE)
        self._rewind = commands.rewind
        self._shrinking = [
            [commands.pause, commands.step, commands.stop],
            [commands.rewind, commands.try_edit],
            [commands.cross_validate, commands.search, commands.predict, commands.export],
        ]
        """The groups that lose their texts, in that order. Those whose icons are best known go first."""

    def resizeEvent(self, event: QResizeEvent) -> None:
        for group in self._shrinking:
            self._give_style(group, _WITH_TEXT)
        for group in self._shrinking:
            if self.sizeHint().width() > self.width():
                self._give_style(group, _ICON_ALONE)

    def _give_style(self, commands: list[Command], style: Qt.ToolButtonStyle) -> None:
        for command in commands:
            button = self._button(command)
            button.setToolButtonStyle(style)
            if command is self._rewind:  # it has room for either of its names, so that no button moves
                advance = button.fontMetrics().horizontalAdvance
                widest = max(advance(name.replace("&", "").rstrip("…")) for name in (REWIND, ROLL_BACK))
                spare = widest - advance(command.iconText()) if style is _WITH_TEXT else 0
                button.setFixedWidth(button.sizeHint().width() + spare)

    def _button(self, command: Command) -> QToolButton:
        return cast(QToolButton, self.widgetForAction(command))

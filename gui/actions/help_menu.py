"""The Help menu."""

from collections.abc import Callable
from importlib.metadata import version
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QMainWindow

from trainreel.engine.error_log import log_path
from trainreel.gui.actions.menu import Menu
from trainreel.gui.dialogs.doctor import DoctorDialog
from trainreel.gui.dialogs.shortcuts import ShortcutList
from trainreel.gui.state.messages import Message, Messenger

if TYPE_CHECKING:
    from trainreel.gui.manual.window import ManualWindow

FIRST_STEPS = "first-experiment.md"


class HelpMenu(Menu):
    """Opens the manual, the list of shortcuts and the doctor. `topic` gives the manual's page on what is showing."""

    def __init__(self, messenger: Messenger, topic: Callable[[], str], window: QMainWindow) -> None:
        super().__init__("&Help", window.menuBar())
        self._messenger = messenger
        self._window = window
        self.manual_window: ManualWindow | None = None
        self.manual = self.add("&Manual", lambda: self.open_manual(topic()), "F1")
        self.first_steps = self.add("&First steps", lambda: self.open_manual(FIRST_STEPS))
        self.shortcuts = self.add("&Keyboard shortcuts", lambda: ShortcutList(window).open(), "Ctrl+/")
        self.addSeparator()
        self.doctor = self.add("&Doctor: check this computer…", lambda: DoctorDialog(window).show())
        self.add("Where is the error &log?", self._show_log)
        self.add("&About", self._show_about)

    def open_manual(self, link: str) -> None:
        """Show a page of the manual, such as `window.md#saving`."""
        from trainreel.gui.manual.window import ManualWindow  # only now, so that a launch loads no Markdown reader

        self.manual_window = self.manual_window or ManualWindow(self._window)
        self.manual_window.open(link)

    def close_manual(self) -> None:
        if self.manual_window is not None:
            self.manual_window.close()

    def _show_log(self) -> None:
        has_errors = log_path().exists() and log_path().stat().st_size
        state = "Attach it when you report a fault." if has_errors else "It is empty."
        self._messenger.post(Message(f"Unexpected errors are written to {log_path()}. {state}"))

    def _show_about(self) -> None:
        ours, torch, qt = map(version, ("trainreel", "torch", "PySide6-Essentials"))
        text = f"Trainreel {ours} trains PyTorch models while you watch and steer. It runs on PyTorch {torch}"
        self._messenger.post(Message(f"{text} and PySide {qt}."))

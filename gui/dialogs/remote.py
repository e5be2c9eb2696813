"""Asking for the address of an experiment on another machine."""

from contextlib import suppress

from PySide6.QtWidgets import QLineEdit, QWidget

from trainreel.engine.errors import InputError
from trainreel.engine.remote.address import DEFAULT_COMMAND, SCHEME, Address, checked_command, remembered_command
from trainreel.engine.remote.link import Link
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.asking import FormDialog
from trainreel.gui.widgets.controls import label
from trainreel.gui.widgets.preferences import recent_places

_EXPLANATION = (
    "Follow and steer an experiment through your own ssh, with its keys and its configuration. "
    "Trainreel must be installed on the other machine too."
)
_ABOUT_COMMAND = "For a virtual environment there, give the whole path, such as ~/venv/bin/trainreel."


class AddressDialog(FormDialog):
    """Takes an `ssh://` address, and the command that starts Trainreel there. `failed` is a link to correct."""

    def __init__(self, session: Session, parent: QWidget, failed: Link | None = None) -> None:
        super().__init__("Open on another machine", _EXPLANATION, "Open", parent)
        self._session = session
        self.address = QLineEdit(placeholderText=f"{SCHEME}user@host/~/runs/experiment.reel")
        self.command = QLineEdit(placeholderText=DEFAULT_COMMAND)
        self.rows.addRow("&Address", self.address)
        self.rows.addRow("Remote &command", self.command)
        self.rows.addRow(label(_ABOUT_COMMAND, faint=True, wrap=True))
        self.setMinimumWidth(self.fontMetrics().averageCharWidth() * 96)
        self.warn("")  # which fits its height to its text
        self.address.textChanged.connect(self._recall_command)
        for line in (self.address, self.command):
            line.textChanged.connect(self._forget_warning)
        if failed is not None:
            self.address.setText(str(failed.address))
            self.command.setText(failed.command)
        else:
            self.address.setText(next((str(place) for place in recent_places() if isinstance(place, Address)), ""))
        self.address.setFocus()

    def act(self) -> None:
        self._session.open_address(self._typed_address(), checked_command(self.command.text()))

    def _typed_address(self) -> Address:
        return Address.parse(self.address.text().strip())

    def _forget_warning(self) -> None:
        if self.warning.text():
            self.warn("")

    def _recall_command(self) -> None:
        if not self.command.isModified():
            with suppress(InputError):
                self.command.setText(remembered_command(self._typed_address()))

"""Asking for a file, a folder, some values or a go-ahead, without holding up the event loop."""

from collections.abc import Callable, Mapping
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFileDialog, QFormLayout, QMessageBox, QWidget

from trainreel.engine.errors import InputError
from trainreel.engine.settings.labels import in_labels
from trainreel.gui.widgets.controls import column, error_label, label
from trainreel.gui.widgets.preferences import preferences

Chosen = Callable[[Path], None]


class FormDialog(QDialog):
    """A form with one main button. A subclass fills `rows`, and writes `act`."""

    def __init__(self, title: str, explanation: str, verb: str, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(self.fontMetrics().averageCharWidth() * 72)
        self.explanation, self.warning = label(explanation, faint=True, wrap=True), error_label()
        self.rows = QFormLayout()
        self.buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.go = self.buttons.addButton(verb, QDialogButtonBox.ButtonRole.AcceptRole)
        self._column = column(self.explanation, self.rows, self.warning, self.buttons, on=self, spacing=10)
        self.warning.hide()
        self.go.setDefault(True)
        self.buttons.accepted.connect(self._try)
        self.buttons.rejected.connect(self.reject)

    def act(self) -> None:
        """Do what the main button says, or raise `InputError`, which keeps the dialog open with the message."""
        raise NotImplementedError

    def warn(self, text: str) -> None:
        self.warning.setText(in_labels(text))
        self.warning.setVisible(bool(text))
        self._fit_height()

    def showEvent(self, event: QShowEvent) -> None:
        self._fit_height()
        super().showEvent(event)

    def _fit_height(self) -> None:
        """A dialog does not follow its texts by itself, if they wrap."""
        self._column.activate()
        self.resize(self.minimumWidth(), self.heightForWidth(self.minimumWidth()))

    def _try(self) -> None:
        try:
            self.act()
        except InputError as error:
            self.warn(str(error))
        else:
            self.accept()


def ask_to_open(parent: QWidget, title: str, chosen: Chosen, filters: str = "All files (*)") -> None:
    dialog = _dialog(parent, title, chosen)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    dialog.setNameFilter(filters)
    dialog.open()


def ask_for_folder(parent: QWidget, title: str, chosen: Chosen) -> None:
    dialog = _dialog(parent, title, chosen)
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.open()


def ask_to_save(parent: QWidget, title: str, name: str, kinds: Mapping[str, str], chosen: Chosen) -> None:
    """Ask where to save. `kinds` maps suffixes to titles, and a name with no suffix gets the selected kind's."""
    dialog = _dialog(parent, title, chosen)
    suffixes = {f"{kind} (*{suffix})": suffix for suffix, kind in kinds.items()}
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setNameFilters(list(suffixes))
    dialog.setDefaultSuffix(next(iter(kinds)))
    dialog.filterSelected.connect(lambda picked: dialog.setDefaultSuffix(suffixes[picked]))
    dialog.selectFile(name + next(iter(kinds)))
    dialog.open()


def ask_to_destroy(parent: QWidget, verb: str, text: str, agreed: Callable[[], None]) -> None:
    question = QMessageBox(QMessageBox.Icon.Question, verb, "", QMessageBox.StandardButton.Cancel, parent)
    question.setTextFormat(Qt.TextFormat.PlainText)
    question.setText(text)
    question.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    question.addButton(verb, QMessageBox.ButtonRole.DestructiveRole).clicked.connect(lambda: agreed())
    question.setDefaultButton(QMessageBox.StandardButton.Cancel)
    question.open()


def _dialog(parent: QWidget, title: str, chosen: Chosen) -> QFileDialog:
    def choose() -> None:
        path = Path(dialog.selectedFiles()[0])
        preferences().setValue("folder", str(path.parent))
        chosen(path)

    dialog = QFileDialog(parent, title, str(preferences().value("folder", "")))
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.accepted.connect(choose)
    return dialog

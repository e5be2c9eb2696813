"""The question of which new label to give some samples."""

import math
from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QComboBox,
    QCompleter,
    QLineEdit,
    QWidget,
)

from trainreel.engine.errors import InputError, suggestion
from trainreel.engine.monitoring.fixes import label_choices
from trainreel.engine.settings.fixes import Label
from trainreel.engine.settings.values import spell
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.widgets.asking import FormDialog


class RelabelDialog(FormDialog):
    """Asks for the class, or the number, to give some samples."""

    def __init__(
        self, run: OpenRun, count: int, suggested: Label, relabel: Callable[[Label], None], parent: QWidget
    ) -> None:
        title = f"Relabel {count:,} sample{'s' * (count > 1)}"
        super().__init__(title, "The run takes the new label, and your files stay as they are.", "Relabel", parent)
        self._relabel = relabel
        self._names = label_choices(run.record)
        self.line = QLineEdit()
        field: QWidget = self.line
        if self._names is not None:
            field = box = QComboBox(insertPolicy=QComboBox.InsertPolicy.NoInsert)
            box.addItems(self._names)
            box.setLineEdit(self.line)
            box.setCurrentIndex(box.findText(str(suggested)))
            completer = QCompleter(box.model(), box, filterMode=Qt.MatchFlag.MatchContains)
            completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
            box.setCompleter(completer)
            self.line.textEdited.connect(self._close_spent_list, Qt.ConnectionType.QueuedConnection)  # once it is open
        self.rows.addRow("Number, in the target's units" if self._names is None else "Class", field)
        self.line.setText(spell(suggested))
        self.line.selectAll()
        field.setFocus()

    def _close_spent_list(self) -> None:
        """Close a list that only repeats the typed class, since it would take the click on Relabel."""
        completer = self.line.completer()
        is_spent = completer.completionCount() == 1 and completer.currentCompletion() == self.line.text()
        if is_spent and (popup := completer.popup()):
            popup.hide()

    def act(self) -> None:
        text = self.line.text().strip()
        self._relabel(_read_number(text) if self._names is None else _read_class(text, self._names))


def _read_class(text: str, names: tuple[str, ...]) -> str:
    alike = [text] if text in names else [name for name in names if name.strip().casefold() == text.casefold()]
    if len(alike) != 1:
        raise InputError(f"There is no class {text}. {suggestion(text, names)}" if text else "Choose a class.")
    return alike[0]


def _read_number(text: str) -> float:
    try:
        number = float(text.replace("−", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError("Give a finite number, with a point before its fraction and no commas, such as 1250.5.")
    return number

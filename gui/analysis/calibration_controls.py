"""The row of controls in which the user says how a model's outputs become answers."""

from contextlib import suppress

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QWidget

from trainreel.engine.experiment.calibration import Calibration
from trainreel.engine.monitoring.wording import threshold_text
from trainreel.engine.tasks.answers import Answers
from trainreel.gui.widgets.controls import FLUSH, STRETCH, ValueLine, label, named, row, set_choices

_FIELD_WIDTH = 70
_WIDEST_CLASS = 110


class CalibrationControls(QWidget):
    """Shows the controls that suit a model's answers. It changes nothing itself."""

    changed = Signal(object)
    """A dict of what the user has changed, as `changed_request` takes it."""

    def __init__(self) -> None:
        super().__init__()
        self.positive = named(QComboBox(), "Positive class", "The class that is to be found.")
        self.positive.setMaximumWidth(_WIDEST_CLASS)
        self.threshold = _field("Threshold", "0.5", "The positive class is answered from this probability up.")
        self.sensitivity = _field("Sensitivity", "e.g. 90%", "Sets the threshold to find this share of the positives.")
        self.coverage = _field("Coverage", "e.g. 90%", "The share of new rows whose value is to lie in its interval.")
        tip = "Makes the probabilities come true as often as they say."
        self.probabilities = named(QCheckBox("Calibrate probabilities"), "Calibrate probabilities", tip)
        """It is left for the page to place, by the calibration plot."""
        self._for_two = _titled(self.positive, self.threshold, self.sensitivity)
        self._for_numbers = _titled(self.coverage)
        row(self._for_two, self._for_numbers, STRETCH, on=self, margins=FLUSH)
        self._for_numbers.hide()
        self.positive.activated.connect(lambda: self.changed.emit({"positive": self.positive.currentText()}))
        self.probabilities.clicked.connect(lambda is_on: self.changed.emit({"probabilities": is_on}))
        for field in (self.threshold, self.sensitivity, self.coverage):
            field.editingFinished.connect(self._take_typed)

    def show_calibration(self, calibration: Calibration, answers: Answers, *, is_locked: bool, may_fit: bool) -> None:
        """Show a calibration. Without `may_fit`, only what needs no fitting can be changed."""
        self.setEnabled(not is_locked)
        confusion, request = answers.confusion, calibration.request
        self._for_two.setVisible(confusion is not None and confusion.positive is not None)
        self._for_numbers.setVisible(confusion is None)
        self.probabilities.setVisible(confusion is not None)
        self.probabilities.setChecked(request.probabilities)
        if confusion is not None and confusion.positive is not None:
            set_choices(self.positive, dict(enumerate(confusion.names)))
            self.positive.setCurrentIndex(confusion.positive)
        texts = {
            self.threshold: "" if calibration.threshold is None else threshold_text(calibration.threshold),
            self.sensitivity: f"{100 * request.sensitivity:g}%" if request.sensitivity else "",
            self.coverage: f"{100 * request.coverage:g}%" if request.coverage else "",
        }
        for field, text in texts.items():
            if not field.isModified():
                field.setText(text)
                field.setCursorPosition(0)
        for control in (self.sensitivity, self.coverage, self.probabilities):
            control.setEnabled(may_fit and not is_locked)

    def _take_typed(self) -> None:
        for name, field in {
            "threshold": self.threshold,
            "sensitivity": self.sensitivity,
            "coverage": self.coverage,
        }.items():
            if field.isModified():
                field.setModified(False)
                text = field.text().strip()
                with suppress(ValueError):
                    text += "%" if field is not self.threshold and float(text.replace(",", ".")) > 1 else ""
                self.changed.emit({name: text or None})


def _field(name: str, placeholder: str, tip: str) -> QLineEdit:
    field = named(ValueLine(placeholderText=placeholder), name, tip)
    field.setFixedWidth(_FIELD_WIDTH)
    return field


def _titled(*controls: QWidget) -> QWidget:
    group = QWidget()
    row(
        *(part for each in controls for part in (label(each.accessibleName()), each)),
        on=group,
        margins=FLUSH,
        spacing=5,
    )
    return group

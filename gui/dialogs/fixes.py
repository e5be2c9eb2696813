"""The dialogs about fixes: a new label, and going on with them past a limit."""

import math
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QComboBox,
    QCompleter,
    QLineEdit,
    QWidget,
)

from trainreel.engine.errors import InputError, suggestion
from trainreel.engine.monitoring.fixes import label_choices
from trainreel.engine.monitoring.recovery import RATE
from trainreel.engine.monitoring.scheduled import scheduled_value
from trainreel.engine.monitoring.status import position_of
from trainreel.engine.settings.fixes import Label
from trainreel.engine.settings.recipe import LIMIT_KEYS, Edit
from trainreel.engine.settings.values import spell
from trainreel.gui.state.controller import RunController
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.fixing import changes_text
from trainreel.gui.widgets.asking import FormDialog
from trainreel.gui.widgets.controls import whole_number

_STOPPING_RULES = ("patience", "loss_goal", "min_loss_decrease")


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
        self.rows.addRow("Number, in the target's units" if self._names is None else "Class", field)
        self.line.setText(spell(suggested))
        self.line.selectAll()
        field.setFocus()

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


class GoOnDialog(FormDialog):
    """Asks how much longer a run that is at its limit should train with its waiting fixes."""

    def __init__(self, controller: RunController, run: OpenRun, parent: QWidget) -> None:
        explanation = (
            f"Run {run.id} is at its limit, and goes on with the fixes that wait: {changes_text(run.waiting)}. "
            "It keeps what the old labels have taught it, which a new run with the fixes would not."
        )
        super().__init__(f"Continue run {run.id}", explanation, "Continue", parent)
        self._controller, self._run = controller, run
        timeline = run.timeline
        counts_epochs = timeline.settings.stop.max_epochs != "off" and timeline.has_epochs
        self._limit = "stop.max_epochs" if counts_epochs else "stop.max_steps"
        self._done = math.ceil(round(timeline.steps.epoch[-1], 6)) if counts_epochs else len(timeline.steps)
        self.more = whole_number(1, 10**9, max(self._done // 2, 1))
        self.rate = QLineEdit()
        self.rows.addRow("More epochs" if counts_epochs else "More steps", self.more)
        self.rows.addRow("Learning rate", self.rate)
        scheduled = scheduled_value(timeline, RATE)
        self.rows.setRowVisible(self.rate, scheduled is not None)
        if scheduled is not None:
            self.rate.setPlaceholderText(f"{scheduled:.3g}, where its schedule has brought it")
        self.more.selectAll()

    @staticmethod
    def is_needed(run: OpenRun) -> bool:
        """Say whether fixes wait for a run that is at a limit which the form has not raised."""
        if not run.waiting or (run.sweep is not None and not run.sweep.is_finished):
            return False
        changes = run.experiment.draft.changes_from(run.record.header, run.timeline.settings)
        is_at_limit = position_of(run.timeline).share == 1 or run.record.outcome.stop_reason in _STOPPING_RULES
        return is_at_limit and not any(key.startswith("stop.") for key in changes)

    def act(self) -> None:
        changes: dict[str, Any] = dict.fromkeys(LIMIT_KEYS, "off") | {self._limit: self._done + self.more.value()}
        if (reason := self._run.record.outcome.stop_reason) in _STOPPING_RULES:
            changes[f"stop.{reason}"] = "off"
        if self.rate.text().strip():
            changes[RATE] = Edit.read(0, RATE, self.rate.text()).value
        self._controller.resume(self._run, also=changes)

"""Schedules in the form: a list with a preview curve, and a dialog that edits one."""

import math
from fractions import Fraction
from functools import partial
from typing import Any

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QVBoxLayout,
    QWidget,
)

from trainreel.engine.data.loaders.sampler import BatchSampler
from trainreel.engine.errors import InputError
from trainreel.engine.settings.catalog import SETTINGS, read_schedule, schedule_arguments
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.schedules import SCHEDULES, Schedule
from trainreel.engine.settings.scheduling import preview_schedule, schedule_states, steps_left
from trainreel.engine.settings.triggers import RunProgress
from trainreel.engine.settings.values import spell
from trainreel.gui.forms.editors import SteadyComboBox
from trainreel.gui.state.controller import Phase
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import label, tool_button
from trainreel.gui.widgets.theme import theme

_UNKNOWN_ROWS = 6400


def _epochs_per_step(session: Session) -> Fraction:
    recipe, data = session.draft.shown, session.previewer.preview.data
    rows = data.training_samples if data else _UNKNOWN_ROWS
    size = rows if recipe.training.batch_size == "auto" else recipe.training.batch_size
    return BatchSampler(max(rows, 1), max(size, 1), recipe.training.last_batch).epochs_per_step


class SchedulePreview(QWidget):
    """The values that a setting would take in a new run."""

    def __init__(self) -> None:
        super().__init__()
        self.values: list[float] = []
        self._caption = ""
        self.setMinimumHeight(64)

    def show_course(self, recipe: Recipe, key: str, epochs_per_step: Fraction) -> None:
        """Raises `InputError` for schedules that a run would refuse."""
        self.values = []
        self.update()
        recipe.check()
        course = schedule_states(recipe)[key]
        course.check(RunProgress(), steps_left(recipe, RunProgress(), epochs_per_step), epochs_per_step)
        epochs, values = preview_schedule(course, recipe, epochs_per_step)
        self.values = [value for value in values if math.isfinite(value)]
        self._caption = f"{SETTINGS[key].label}: {values[0]:.3g} → {values[-1]:.3g}, {float(epochs):.3g} epochs"

    def paintEvent(self, event: QEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme().base))
            if not self.values:
                return
            painter.setPen(QColor(theme().faint))
            caption = self.fontMetrics().elidedText(self._caption, Qt.TextElideMode.ElideLeft, self.width() - 10)
            painter.drawText(self.rect().adjusted(6, 2, -4, 0), Qt.AlignmentFlag.AlignTop, caption)
            area = QRectF(self.rect().adjusted(6, self.fontMetrics().height() + 8, -6, -5))
            top = max(self.values) or 1
            points = [
                QPointF(
                    area.left() + area.width() * i / len(self.values), area.bottom() - area.height() * (value / top)
                )
                for i, value in enumerate(self.values)
            ]
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(theme().accent), 1.6))
            painter.drawPolyline(QPolygonF(points))


class ScheduleDialog(QDialog):
    def __init__(self, session: Session, index: int, parent: QWidget) -> None:
        """An `index` past the last schedule adds one."""
        super().__init__(parent)
        self.setWindowTitle("Schedule")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(420)
        self._session, self._index = session, index
        recipe = session.draft.shown
        self._original = recipe.schedules[index] if index < len(recipe.schedules) else None
        self.setting, self.kind = SteadyComboBox(), SteadyComboBox()
        for key in schedule_arguments("cosine")["setting"].choices:
            if not recipe.why_unused(key):
                self.setting.addItem(SETTINGS[key].label, key)
        self.kind.addItems(list(SCHEDULES))
        if self._original is not None:
            self.setting.setCurrentIndex(max(self.setting.findData(self._original.setting), 0))
            self.kind.setCurrentText(self._original.kind)
        self.arguments: dict[str, QLineEdit] = {}
        self.preview, self.problem = SchedulePreview(), label(wrap=True)
        self.preview.setMinimumHeight(110)
        self.problem.setStyleSheet(f"color: {theme().error}")
        self._effect = label(faint=True, wrap=True)
        self.buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        self._rows = QFormLayout()
        self._rows.addRow("Setting", self.setting)
        self._rows.addRow("Kind", self.kind)
        column = QVBoxLayout(self)
        column.addLayout(self._rows)
        for part in (self._effect, self.preview, self.problem, self.buttons):
            column.addWidget(part, part is self.preview)
        self.buttons.accepted.connect(self._take)
        self.buttons.rejected.connect(self.reject)
        self.kind.currentTextChanged.connect(self._show_arguments)
        self.setting.currentIndexChanged.connect(self._check)
        self._show_arguments(self.kind.currentText())

    def _show_arguments(self, kind: str) -> None:
        for line in self.arguments.values():
            self._rows.removeRow(line)
        self.arguments = {}
        for name, argument in schedule_arguments(kind).items():
            if name != "setting":
                suggested = (argument.field.examples or [argument.field.default])[0]
                own = self._original is not None and self._original.kind == kind
                line = self.arguments[name] = QLineEdit(spell(getattr(self._original, name) if own else suggested))
                line.setPlaceholderText("none")
                line.textChanged.connect(self._check)
                self._rows.addRow(name, line)
        effect = (SCHEDULES[kind].__doc__ or "").replace("`", "")
        self._effect.setText(f"{effect} Counts are in firings, which come once in each period of “every”.")
        self._check()

    def _schedules(self) -> list[Schedule]:
        written: dict[str, Any] = {name: line.text().strip() or None for name, line in self.arguments.items()}
        edited = read_schedule({"kind": self.kind.currentText(), "setting": self.setting.currentData(), **written})
        others = self._session.draft.shown.schedules
        return [*others[: self._index], edited, *others[self._index + 1 :]]

    def _check(self) -> None:
        problem = ""
        try:
            recipe = self._session.draft.shown.changed({"schedules": self._schedules()})
            self.preview.show_course(recipe, self.setting.currentData(), _epochs_per_step(self._session))
        except InputError as error:
            problem = str(error)
        self.problem.setText(problem)
        self.problem.setVisible(bool(problem))
        self.buttons.button(QDialogButtonBox.StandardButton.Ok).setEnabled(not problem)

    def _take(self) -> None:
        self._session.draft.set({"schedules": self._schedules()})
        self.accept()


class ScheduleList(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._shown: Any = None
        self._list = QWidget()
        self.add = tool_button("+ Add a schedule…")
        self.add.clicked.connect(self._add)
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 0, 0, 0)
        self._column.setSpacing(3)
        self._column.addWidget(self._list)
        self._column.addWidget(self.add, alignment=Qt.AlignmentFlag.AlignRight)
        for signal in (session.draft.changed, session.stateChanged, session.previewer.changed):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        session = self._session
        recipe = session.runner.live.run.header.recipe if session.runner.live else session.draft.shown
        self.setEnabled(session.runner.phase is Phase.IDLE)
        self.add.setEnabled(not recipe.method.full_batch)
        subject = (recipe.schedules, recipe.optimizer, recipe.stop, rate := _epochs_per_step(session))
        if subject == self._shown:
            return
        self._shown, old, self._list = subject, self._list, QWidget()
        self._column.replaceWidget(old, self._list)
        old.hide()
        old.deleteLater()
        column = QVBoxLayout(self._list)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(2)
        for index, schedule in enumerate(recipe.schedules):
            column.addLayout(self._row(index, schedule))
        for key in dict.fromkeys(schedule.setting for schedule in recipe.schedules):
            preview = SchedulePreview()
            try:
                preview.show_course(recipe, key, rate)
            except InputError as error:
                column.addWidget(problem := label(str(error), wrap=True))
                problem.setStyleSheet(f"color: {theme().error}")
            else:
                column.addWidget(preview)
        self._list.setVisible(bool(recipe.schedules))

    def _row(self, index: int, schedule: Schedule) -> QHBoxLayout:
        row = QHBoxLayout()
        row.addWidget(label(f"{SETTINGS[schedule.setting].label}: {schedule.kind}", wrap=True), 1)
        for text, action in (("Edit", self._edit), ("Remove", self._remove)):
            row.addWidget(button := tool_button(text))
            button.clicked.connect(partial(action, index))
        return row

    def _add(self) -> None:
        self._edit(len(self._session.draft.shown.schedules))

    def _edit(self, index: int, *_: object) -> None:
        ScheduleDialog(self._session, index, self.window()).open()

    def _remove(self, index: int, *_: object) -> None:
        schedules = self._session.draft.shown.schedules
        self._session.draft.set({"schedules": schedules[:index] + schedules[index + 1 :]})

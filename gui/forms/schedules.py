"""Schedules in the form: a list with a preview curve, and a dialog that edits one."""

import re
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QLineEdit, QSizePolicy, QWidget

from trainreel.engine.data.loaders.sampler import BatchSampler
from trainreel.engine.errors import InputError
from trainreel.engine.settings.catalog import find_setting, read_schedule, schedule_arguments
from trainreel.engine.settings.knobs import is_knob
from trainreel.engine.settings.labels import in_labels
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.schedules import SCHEDULES, Schedule
from trainreel.engine.settings.scheduling import preview_schedule, schedule_states, steps_left
from trainreel.engine.settings.triggers import RunProgress
from trainreel.gui.forms.editors import SteadyComboBox
from trainreel.gui.forms.plain_values import plain_text, typed_value
from trainreel.gui.plots.chart import Chart
from trainreel.gui.state.experiment import Experiment
from trainreel.gui.state.live import Phase
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.asking import FormDialog
from trainreel.gui.widgets.controls import FLUSH, STRETCH, Part, column, error_label, label, row, tool_button
from trainreel.gui.widgets.theme import theme

_UNKNOWN_ROWS = 6400
"""The training rows that a preview assumes until the data has been read."""
_COUNTING = "Every says how often the schedule fires, in steps or as in “1 epoch”. Its other counts are in firings."


def _epochs_per_step(experiment: Experiment) -> Fraction:
    recipe, data = experiment.draft.shown, experiment.previewer.preview.data
    rows = data.training_samples if data else _UNKNOWN_ROWS
    size = rows if recipe.training.batch_size == "auto" else recipe.training.batch_size * recipe.training.accumulate
    return BatchSampler(max(rows, 1), max(size, 1), recipe.training.last_batch).epochs_per_step


def _argument_title(name: str) -> str:
    return name.replace("_", " ").capitalize()


class SchedulePreview(Chart):
    """A small plot of the values that a scheduled setting would take in a new run."""

    def __init__(self) -> None:
        super().__init__("The schedule's values")
        self.setFixedHeight(104)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.values = np.zeros(0)

    def show_schedule(self, recipe: Recipe, key: str, epochs_per_step: Fraction) -> None:
        """Plot one setting's values, or raise `InputError` for schedules that a run would refuse."""
        self.begin("", "", np.zeros(0), np.zeros(0), y_ticks=False)
        # What the user's code gives has no value until a run has read it, and that run checks its schedules.
        recipe.changed({"schedules": [each for each in recipe.schedules if recipe[each.setting] is not None]}).check()
        if recipe[key] is None:
            self.begin("Its curve shows once a run has read your code", "", np.zeros(0), np.zeros(0), y_ticks=False)
            return
        state = schedule_states(recipe)[key]
        state.check(RunProgress(), steps_left(recipe, RunProgress(), epochs_per_step), epochs_per_step)
        epochs, values = preview_schedule(state, recipe, epochs_per_step)
        self.values = np.array(values)
        x = np.linspace(0, float(epochs), len(values))
        peak = [max(values)] if max(values) > max(values[0], values[-1]) else []
        course = " → ".join(f"{value:.{2 if peak else 3}g}" for value in (values[0], *peak, values[-1]))
        has_others = any(schedule.setting != key for schedule in recipe.schedules)
        title = f"{find_setting(key).label}: {course}" if has_others else course
        self.begin(title, "epoch", x, np.append(values, 0), padding=0.03, y_ticks=False)
        self.line(x, self.values, theme().accent, 1.6)


class ScheduleDialog(FormDialog):
    """Edits one of an experiment's schedules. An `index` past the last one adds a schedule."""

    def __init__(self, experiment: Experiment, index: int, parent: QWidget) -> None:
        super().__init__("Schedule", "", "OK", parent)
        self._experiment = experiment
        self._index = index
        recipe = experiment.draft.shown
        self._original = recipe.schedules[index] if index < len(recipe.schedules) else None
        self.setting, self.kind = SteadyComboBox(), SteadyComboBox()
        for key in [*schedule_arguments("cosine")["setting"].choices, *filter(is_knob, recipe.settings)]:
            if not experiment.draft.why_unused(key):
                self.setting.addItem(find_setting(key).label, key)
        self.kind.addItems(list(SCHEDULES))
        if self._original is not None:
            self.setting.setCurrentIndex(max(self.setting.findData(self._original.setting), 0))
            self.kind.setCurrentText(self._original.kind)
        self.arguments: dict[str, QLineEdit] = {}
        self.preview = SchedulePreview()
        self.rows.addRow("Setting", self.setting)
        self.rows.addRow("Kind", self.kind)
        self.rows.addRow(self.preview)
        self.kind.currentTextChanged.connect(self._show_arguments)
        self.setting.currentIndexChanged.connect(self._check)
        self._show_arguments(self.kind.currentText())

    def _show_arguments(self, kind: str) -> None:
        for line in self.arguments.values():
            self.rows.removeRow(line)
        self.arguments = {}
        for name, argument in schedule_arguments(kind).items():
            if name != "setting":
                suggested = (argument.field.examples or [argument.field.default])[0]
                is_original = self._original is not None and self._original.kind == kind
                value = getattr(self._original, name) if is_original else suggested
                line = self.arguments[name] = QLineEdit(plain_text(argument, value))
                line.setPlaceholderText("none")
                line.textChanged.connect(self._check)
                self.rows.insertRow(self.rows.rowCount() - 1, _argument_title(name), line)
        effect = re.sub(r"`(\w+)`", lambda name: _argument_title(name[1]), SCHEDULES[kind].__doc__ or "")
        self.explanation.setText(f"{effect} {_COUNTING}")
        self._check()

    def _schedules(self) -> list[Schedule]:
        arguments = schedule_arguments(self.kind.currentText())
        texts = {name: line.text().strip() for name, line in self.arguments.items()}
        written = {name: typed_value(arguments[name], text) for name, text in texts.items() if text}
        edited = read_schedule({"kind": self.kind.currentText(), "setting": self.setting.currentData(), **written})
        others = self._experiment.draft.shown.schedules
        return [*others[: self._index], edited, *others[self._index + 1 :]]

    def _check(self) -> None:
        problem = ""
        try:
            recipe = self._experiment.draft.shown.changed({"schedules": self._schedules()})
            self.preview.show_schedule(recipe, self.setting.currentData(), _epochs_per_step(self._experiment))
        except InputError as error:
            problem = in_labels(str(error))
        self.warn(problem)
        self.go.setEnabled(not problem)

    def act(self) -> None:
        self._experiment.draft.set({"schedules": self._schedules()})


class ScheduleList(QWidget):
    """The form's schedules, each with buttons to edit and remove it, and a preview for each setting."""

    rebuilt = Signal()
    """Its rows have been made anew."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._shown: Any = None
        self._list = QWidget()
        self.add = tool_button("+ Add a schedule…")
        self.add.clicked.connect(self._add)
        self.give_back = tool_button("↺ The preset's", "Leave the schedules to the preset")
        self.give_back.clicked.connect(self._give_back)
        self._column = column(self._list, row(self.give_back, STRETCH, self.add), on=self, margins=FLUSH, spacing=3)
        session.stateChanged.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        session = self._session
        live = session.experiment.live
        recipe = live.record.metadata.recipe if live else session.experiment.form.shown
        self.setEnabled(session.phase is Phase.IDLE)
        self.add.setVisible(session.experiment.external is None)  # a user's loop has its own scheduler
        self.add.setEnabled(not recipe.method.full_batch or bool(recipe.knobs))
        self.give_back.setVisible("schedules" in session.draft.preset.replaced and not session.experiment.external)
        if not live and session.draft.preset.is_pending("schedules"):
            recipe = recipe.without(["schedules"])
        epochs_per_step = _epochs_per_step(session.experiment)
        subject = (recipe.schedules, recipe.optimizer, recipe.knobs, recipe.stop, epochs_per_step)
        if subject == self._shown:
            return
        self._shown = subject
        old, self._list = self._list, QWidget()
        self._column.replaceWidget(old, self._list)
        old.hide()
        old.deleteLater()
        rows = [self._row(index, schedule) for index, schedule in enumerate(recipe.schedules)]
        layout = column(*rows, on=self._list, margins=FLUSH, spacing=2)
        for key in dict.fromkeys(each.setting for each in recipe.schedules if recipe[each.setting] is not None):
            preview = SchedulePreview()
            try:
                preview.show_schedule(recipe, key, epochs_per_step)
            except InputError as error:
                layout.addWidget(error_label(in_labels(str(error))))
            else:
                layout.addWidget(preview)
        self._list.setVisible(bool(recipe.schedules))
        self.rebuilt.emit()

    def _row(self, index: int, schedule: Schedule) -> Part:
        title = f"{find_setting(schedule.setting).label}: {schedule.kind}"
        edit, remove = (tool_button(verb, f"{verb} the schedule {title}") for verb in ("Edit", "Remove"))
        edit.clicked.connect(partial(self._edit, index))
        remove.clicked.connect(partial(self._remove, index))
        return row((label(title, wrap=True), 1), edit, remove)

    def _give_back(self) -> None:
        self._session.draft.set({"schedules": None})

    def _add(self) -> None:
        self._edit(len(self._session.draft.shown.schedules))

    def _edit(self, index: int, *_: object) -> None:
        ScheduleDialog(self._session.experiment, index, self.window()).open()

    def _remove(self, index: int, *_: object) -> None:
        schedules = self._session.draft.shown.schedules
        self.add.setFocus()  # the button that was pressed goes with its row
        self._session.draft.set({"schedules": schedules[:index] + schedules[index + 1 :]})

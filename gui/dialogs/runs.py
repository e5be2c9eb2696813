"""The questions before a branch or a trial, and a run's name and notes."""

from functools import partial
from typing import Any

from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QPlainTextEdit, QWidget
from shiboken6 import isValid

from trainreel.engine.errors import InputError
from trainreel.engine.monitoring.recovery import RATE
from trainreel.engine.monitoring.scheduled import scheduled_value
from trainreel.engine.monitoring.wording import edit_text
from trainreel.engine.runs.branch_request import BranchRequest
from trainreel.engine.settings.catalog import find_setting
from trainreel.engine.settings.fixes import FIX_KEYS, Fixes
from trainreel.engine.settings.knobs import is_knob, recorded_name
from trainreel.engine.settings.optimizer import KINDS, OPTIMIZERS, OWN
from trainreel.engine.settings.recipe import Edit, Recipe
from trainreel.engine.settings.values import spell
from trainreel.gui.state.controller import RunController
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.fixing import changes_text, fixes_text
from trainreel.gui.state.live import Phase
from trainreel.gui.widgets.asking import FormDialog
from trainreel.gui.widgets.controls import label, whole_number
from trainreel.gui.worker.training import why_inexact

_TRIAL_STEPS = 200
_LISTED_EDITS = 4


class BranchDialog(FormDialog):
    """Asks for the step to rewind to, and for what the new branch changes."""

    def __init__(self, controller: RunController, run: OpenRun, step: int | None, parent: QWidget) -> None:
        timeline = run.timeline
        explanation = (
            f"A new run begins from the exact state after the chosen step, and run {run.id} stays as it is. "
            "An empty field keeps the value that it shows faintly."
        )
        stops = " The run in progress is stopped and saved first." if controller.link else ""
        stops = " The sweep is stopped and saved first." if controller.sweeps.own else stops
        super().__init__(f"Rewind run {run.id}", explanation + stops, "Branch", parent)
        self._controller = controller
        self._run = run
        last = len(timeline.steps) - 1 if run.record.outcome.stop_reason == "diverged" else len(timeline.steps)
        guess = next((edit.step for edit in reversed(timeline.edits) if edit.steers), last // 2)
        self.step = whole_number(0, last, guess if step is None else step)
        self.method = QComboBox()
        for kind, method in OPTIMIZERS.items():
            self.method.addItem(method.title, kind)
        self.rate, self.batch_size = QLineEdit(), QLineEdit()
        self.knobs = {key: QLineEdit() for key in timeline.settings.settings if is_knob(key)}
        self.keep, self.later = QCheckBox("Keep the later edits"), label(faint=True)
        self.fixes = QCheckBox("Use the fixes as they are now")
        self._fixes_now = label(fixes_text(run.wanted_fixes), faint=True)
        self.fixes.setChecked(bool(run.waiting))
        self.paused = QCheckBox("Start paused, to change more settings")
        fields = {
            "Go back to step": self.step,
            "Method": self.method,
            "Learning rate": self.rate,
            "Batch size": self.batch_size,
        }
        for title, field in fields.items():
            self.rows.addRow(title, field)
        for key, line in self.knobs.items():
            self.rows.addRow(find_setting(key).label, line)
        for field in (self.fixes, self._fixes_now, self.keep, self.later, self.paused):
            self.rows.addRow("", field)
        self.step.valueChanged.connect(self._show_step)
        self.method.activated.connect(self._show_method)
        self._show_step()
        self.step.selectAll()
        (self.step if step is None else self.rate).setFocus()
        run.submit(partial(why_inexact, run.record.header.plans), self._caution, run.experiment.messenger.report_error)

    def _settings(self) -> Recipe:
        return self._run.record.header.recipe.edited(edit for edit in self._edits() if edit.step < self.step.value())

    def _edits(self) -> list[Edit]:
        """Return the edits that have applied, and the scripted ones that are still to come."""
        steps = len(self._run.timeline.steps)
        return [*self._run.timeline.edits, *(edit for edit in self._run.record.edits if edit.step > steps)]

    def _show_step(self) -> None:
        settings = self._settings()
        self.method.removeItem(self.method.findData(OWN))
        if settings.method.is_users:  # a branch can leave the user's optimizer, and cannot go back to it
            self.method.addItem(settings.method.title, OWN)
        self.method.setCurrentIndex(self.method.findData(settings.optimizer.kind))
        for key, line in self.knobs.items():
            line.setPlaceholderText(spell(self._kept(key)))
        later = [f"{edit_text(edit)} at step {edit.step:,}" for edit in self._edits() if edit.step >= self.step.value()]
        self.keep.setEnabled(bool(later))
        for part in (self.fixes, self._fixes_now):
            self.rows.setRowVisible(part, self._run.wanted_fixes != settings.fixes)
        more = [f"and {len(later) - _LISTED_EDITS:,} more"] if len(later) > _LISTED_EDITS else []
        self.later.setText("\n".join(later[:_LISTED_EDITS] + more))
        self.rows.setRowVisible(self.later, bool(later))
        self._show_method()

    def _kept(self, key: str) -> Any:
        """Return a setting's value at the chosen step, with any schedule applied."""
        step, recorded = self.step.value(), self._run.timeline.steps.metrics.get(recorded_name(key))
        value = self._settings()[key]
        return float(f"{recorded.values[step - 1]:.6g}") if step and recorded and value is not None else value

    def _show_method(self) -> None:
        """Show faintly, in each empty field, the value that the branch would keep."""
        settings, kind = self._settings(), self.method.currentData()
        method = KINDS[kind]
        rate = self._kept(RATE) if kind == settings.optimizer.kind else method.defaults.get("learning_rate")
        self.rate.setEnabled(rate is not None)
        self.rate.setPlaceholderText("not used" if rate is None else spell(rate))
        has_fixed_batches = self._run.traits.carries_state
        self.batch_size.setEnabled(not method.full_batch and not has_fixed_batches)
        self.batch_size.setPlaceholderText("all rows" if method.full_batch else spell(settings.training.batch_size))

    def _caution(self, text: str) -> None:
        if isValid(self):
            self.warn(text)

    def act(self) -> None:
        kind = self.method.currentData()
        changes: dict[str, Any] = {} if kind == self._settings().optimizer.kind else {"optimizer.kind": kind}
        for key, field in ((RATE, self.rate), ("training.batch_size", self.batch_size), *self.knobs.items()):
            if field.isEnabled() and field.text().strip():
                changes[key] = Edit.read(0, key, field.text(), branching=True).value
        keeps_edits = self.keep.isEnabled() and self.keep.isChecked()
        if self.fixes.isChecked() and (fixes := self._run.wanted_fixes.changes_from(self._settings().fixes)):
            if keeps_edits and any(
                edit.setting in FIX_KEYS and edit.step >= self.step.value() for edit in self._edits()
            ):
                raise InputError(
                    "The later edits have fixes of their own, which would replace these. Untick one of the two."
                )
            changes |= fixes
        request = BranchRequest(self.step.value(), changes, keeps_edits)
        self._controller.branch(self._run, request, paused=self.paused.isChecked())


class TrialDialog(FormDialog):
    """Asks for an edit to try against a control. A run that is training is paused meanwhile."""

    def __init__(self, controller: RunController, run: OpenRun, parent: QWidget) -> None:
        super().__init__("Try an edit against a control", "", "Try it", parent)
        self._controller = controller
        self._run = run
        self.setting, self.value = QComboBox(), QLineEdit()
        settings = run.timeline.settings
        for key, setting in settings.settings.items():
            if key.startswith("optimizer.") and settings[key] is not None:  # a knob may change what the loss means
                self.setting.addItem(f"{setting.label}, now {spell(self._present(key))}", key)
        self._fixes: dict[str, dict[str, Any]] = {}
        """The edits that each entry about the fixes stands for."""
        if run.waiting_edits:
            self._fixes[f"The waiting fixes: {changes_text(run.waiting)}"] = run.waiting_edits
        if run.fixes:
            self._fixes[f"Without the fixes: {fixes_text(run.fixes)}"] = Fixes().changes_from(run.fixes)
        self.setting.insertItems(0, list(self._fixes))
        self.setting.setCurrentIndex(0 if run.waiting_edits else max(self.setting.findData(RATE), 0))
        self.steps = whole_number(1, 10**9, _TRIAL_STEPS)
        for title, field in {
            "Setting": self.setting,
            "New value": self.value,
            "Steps in each branch": self.steps,
        }.items():
            self.rows.addRow(title, field)
        self.setting.activated.connect(self._suggest)
        self._suggest()
        self._paused = controller.link if controller.phase is Phase.TRAINING else None
        if self._paused is not None:  # so that "now" holds still
            controller.send("pause")

    def reject(self) -> None:
        if self._paused is not None and self._paused is self._controller.link:
            self._controller.send("proceed")
        super().reject()

    def _present(self, key: str) -> Any:
        scheduled = scheduled_value(self._run.timeline, key)
        return self._run.timeline.settings[key] if scheduled is None else float(f"{scheduled:.6g}")

    def _suggest(self) -> None:
        key = self.setting.currentData()
        alike = "get the same batches and dropout masks" if key else "are scored on the same validation rows"
        self.explanation.setText(
            f"Two branches go on from where run {self._run.id} is now: one with the change, and a control without it. "
            f"Both {alike}. Afterwards you choose which to keep."
        )
        self.rows.setRowVisible(self.value, key is not None)
        if key is None:
            self.steps.setFocus()
            return
        self.value.setText(spell(float(f"{self._present(key) / 3:.2g}") if key == RATE else self._present(key)))
        self.value.setToolTip(f"It may be {find_setting(key).allowed}.")
        self.value.selectAll()
        self.value.setFocus()

    def act(self) -> None:
        if self.setting.currentData() is None:
            self._controller.try_edit(self._run, self._fixes[self.setting.currentText()], self.steps.value())
            return
        edit = Edit.read(0, self.setting.currentData(), self.value.text(), branching=True)
        changes = {} if edit.value == self._present(edit.setting) else {edit.setting: edit.value}
        if changes.get("optimizer.kind") == OWN:
            raise InputError("A run cannot change to your optimizer on its way. Start a new run with it.")
        self._controller.try_edit(self._run, changes, self.steps.value())


class LabelDialog(FormDialog):
    """Asks for a run's name and notes."""

    def __init__(self, run: OpenRun, parent: QWidget) -> None:
        explanation = "The name shows in the list of runs. The name and the notes are kept in the experiment."
        super().__init__(f"Run {run.id}", explanation, "Save", parent)
        self._run = run
        self.name = QLineEdit(run.record.label.name, maxLength=200)
        self.notes = QPlainTextEdit(tabChangesFocus=True)
        self.notes.setPlainText(run.record.label.notes)
        self.rows.addRow("Name", self.name)
        self.rows.addRow("Notes", self.notes)
        self.name.selectAll()
        self.name.setFocus()

    def act(self) -> None:
        self._run.experiment.relabel(self._run, self.name.text().strip(), self.notes.toPlainText())

"""Exporting a run's model."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from PySide6.QtCore import Qt
from PySide6.QtGui import QStandardItem, QStandardItemModel
from PySide6.QtWidgets import QApplication, QComboBox, QDialog, QDialogButtonBox, QFormLayout, QRadioButton, QWidget

from trainreel.engine.export.formats import FORMATS, TITLES, TITLES_AS_CALLED
from trainreel.engine.models.trust import Untrusted
from trainreel.engine.monitoring.headline import HeadlineRule
from trainreel.engine.remote.checking import Parcel
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.messages import problem_text
from trainreel.gui.widgets.asking import ask_to_save
from trainreel.gui.widgets.controls import button_text, column, fixed_width_view, label, named, tooltip
from trainreel.gui.worker.exports import write_model
from trainreel.gui.worker.job import Job
from trainreel.gui.worker.remote import fetch_model

if TYPE_CHECKING:
    from trainreel.engine.export.exporting import Exported


class ExportDialog(QDialog):
    """Chooses the weights and the format, and then shows the result of the check and how to use the file."""

    def __init__(self, run: OpenRun, parent: QWidget) -> None:
        super().__init__(parent)
        timeline = run.timeline
        self._run = run
        self._working = False
        self._fetch: Job | None = None
        """An export from another machine, which Close cancels."""
        self.setWindowTitle(f"Export run {run.id}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(620)
        no_best = f"there {'is no validation' if run.external else 'are no validation rows'} to choose by"
        self.best, self.last = QRadioButton(f"Best: {no_best}"), QRadioButton()
        if run.is_live:
            self.best.setText("Best so far" if timeline.best_step is not None else self.best.text())
            self.last.setText("Last: its latest snapshot" if run.external else "Last: as they are when you export")
        else:
            if best := timeline.best_values():
                score = HeadlineRule.of(run.record.metadata).text(best)
                self.best.setText(button_text(f"Best: step {timeline.best_step:,}, with validation {score}"))
            self.last.setText(f"Last: step {timeline.run.outcome.saved_step:,}")
        self.best.setEnabled(timeline.best_step is not None)
        uses_best = self.best.isEnabled() and timeline.settings.stop.restore_best
        (self.best if uses_best else self.last).setChecked(True)
        self.format = named(QComboBox(), "Format")
        model, not_runnable = run.record.metadata.model, run.record.why_not("run_model")
        self._titles = TITLES | (TITLES_AS_CALLED if model and model.calls else {})
        choices = QStandardItemModel(self)
        for suffix, title in self._titles.items():
            choice = QStandardItem(f"{title} ({suffix})")
            choice.setData(suffix, Qt.ItemDataRole.UserRole)
            if not_runnable and suffix not in FORMATS:
                choice.setEnabled(False)
                choice.setToolTip(tooltip(not_runnable))
            choices.appendRow(choice)
        self.format.setModel(choices)
        if not_runnable or "model" in run.missing_objects:  # the file has only its weights
            self.format.setCurrentIndex(self.format.findData(".safetensors"))
        self.verdict, self.usage = label(wrap=True), named(fixed_width_view(), "How to use the file")
        self.verdict.setText(not_runnable and f"Only the weights can be exported. {not_runnable}")
        self.usage.setMinimumHeight(240)
        self.usage.setLineWrapMode(self.usage.LineWrapMode.NoWrap)  # or a comment's second line would look like code
        self.usage.hide()
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        self.export = buttons.addButton("Export…", QDialogButtonBox.ButtonRole.ActionRole)
        self.copy = buttons.addButton("Copy the code", QDialogButtonBox.ButtonRole.ResetRole)
        self.copy.hide()
        self.copy.clicked.connect(lambda: QApplication.clipboard().setText(self.usage.toPlainText()))
        rows = QFormLayout()
        rows.addRow("Model", label(run.record.title, wrap=True))
        rows.addRow("Weights", self.best)
        rows.addRow("", self.last)
        rows.addRow("Format", self.format)
        column(rows, self.verdict, self.usage, buttons, on=self)
        self.export.setDefault(True)
        self.export.setFocus()
        self.export.clicked.connect(self._ask_where)
        buttons.rejected.connect(self.reject)

    def reject(self) -> None:
        if not self._working:  # its answer needs somewhere to land
            super().reject()
        elif self._fetch is not None:
            self._fetch.cancel()

    def _ask_where(self) -> None:
        suffix = self.format.currentData()
        kinds = {suffix: self._titles[suffix]}
        ask_to_save(self, "Export to", f"{self._run.experiment.name}-model", kinds, self._write)

    def _write(self, out: Path) -> None:
        self._show("Exporting and checking…", working=True)
        which: Literal["best", "last"] = "best" if self.best.isChecked() else "last"
        if link := self._run.experiment.remote:
            work = partial(fetch_model, link, out, which)
            self._fetch = self._run.submit(work, self._written, partial(self._failed, out))
        else:
            self._run.submit(partial(write_model, out, which), self._written, partial(self._failed, out))

    def _written(self, exported: "Exported | Parcel") -> None:
        self._show(f"{exported.verdict} To use it:")
        self.usage.setPlainText(exported.usage)
        self.usage.show()
        self.copy.show()
        self.adjustSize()  # a dialog does not grow by itself for a text that wraps

    def _failed(self, out: Path, error: Exception) -> None:
        self._show("The model's code is not trusted yet." if isinstance(error, Untrusted) else problem_text(error))
        if isinstance(error, Untrusted):
            self._run.experiment.messenger.ask_consent(error, partial(self._write, out))

    def _show(self, text: str, *, working: bool = False) -> None:
        self._working = working
        self.export.setEnabled(not working)
        self.verdict.setText(text)
        self.usage.hide()
        self.copy.hide()

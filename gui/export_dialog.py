"""Exporting the selected run's weights."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFormLayout, QRadioButton, QVBoxLayout, QWidget

from trainreel.engine.errors import explain, listing
from trainreel.engine.experiment.timeline import Timeline
from trainreel.engine.experiment.wording import scores_text
from trainreel.engine.export.formats import FORMATS
from trainreel.gui import jobs
from trainreel.gui.dialogs import ask_to_save
from trainreel.gui.session import Session
from trainreel.gui.widgets import button_text, fixed_width_view, label

if TYPE_CHECKING:
    from trainreel.engine.export.weights import Exported


class ExportDialog(QDialog):
    def __init__(self, session: Session, timeline: Timeline, parent: QWidget) -> None:
        super().__init__(parent)
        self._session, self._run = session, timeline.run.id
        self._working = False
        self.setWindowTitle(f"Export run {self._run}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(620)
        self.best, self.last = QRadioButton("Best: there are no validation rows to choose by"), QRadioButton()
        if timeline is session.live:
            self.best.setText("Best so far" if timeline.best_step is not None else self.best.text())
            self.last.setText("Last: as they are when you export")
        else:
            if best := timeline.best_values():
                self.best.setText(button_text(f"Best: step {timeline.best_step:,}, validation {scores_text(best)}"))
            self.last.setText(f"Last: step {timeline.run.outcome.saved_step:,}")
        self.best.setEnabled(timeline.best_step is not None)
        (self.best if self.best.isEnabled() and timeline.settings.stop.restore_best else self.last).setChecked(True)
        self.format = QComboBox()
        for suffix, form in FORMATS.items():
            self.format.addItem(f"{form.title} ({suffix})", suffix)
        self.report, self.usage = label(wrap=True), fixed_width_view()
        self.usage.setMinimumHeight(240)
        self.usage.hide()
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        self.export = buttons.addButton("Export…", QDialogButtonBox.ButtonRole.ActionRole)
        self.export.setDefault(True)
        rows = QFormLayout()
        rows.addRow("Weights", self.best)
        rows.addRow("", self.last)
        rows.addRow("Format", self.format)
        column = QVBoxLayout(self)
        column.addLayout(rows)
        for part in (self.report, self.usage, buttons):
            column.addWidget(part)
        self.export.clicked.connect(self._ask_where)
        buttons.rejected.connect(self.reject)

    def reject(self) -> None:
        if not self._working:  # its answer needs somewhere to land
            super().reject()

    def _ask_where(self) -> None:
        suffix = self.format.currentData()
        ask_to_save(self, "Export to", f"{self._session.name}-weights", {suffix: FORMATS[suffix].title}, self._write)

    def _write(self, out: Path) -> None:
        session = self._session
        assert session.path is not None, "a run has a file"
        self._show("Exporting…", working=True)
        work = partial(
            jobs.export, session.engine, session.path, self._run, out, "best" if self.best.isChecked() else "last"
        )
        session.engine.submit(work, self._written, self._failed, beside_training=True)

    def _written(self, exported: "Exported") -> None:
        names = listing(path.name for path in exported.files)
        self._show(f"Wrote the weights of step {exported.step:,} to {names}. They read back unchanged. To load them:")
        self.usage.setPlainText(exported.usage)
        self.usage.show()

    def _failed(self, error: Exception) -> None:
        self._show(explain(error))

    def _show(self, text: str, *, working: bool = False) -> None:
        self._working = working
        self.export.setEnabled(not working)
        self.report.setText(text)
        self.usage.hide()

"""The list of a run's fixes, with a look at each sample, since the results no longer have an excluded one."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QModelIndex, Qt
from PySide6.QtGui import QKeySequence, QShortcut, QUndoStack
from PySide6.QtWidgets import QAbstractItemView, QDialog, QDialogButtonBox, QPushButton, QToolButton, QWidget
from shiboken6 import isValid

from trainreel.engine.errors import Cancelled, InputError
from trainreel.engine.settings.fixes import Fixes
from trainreel.gui.analysis.enlarged import CloseUp
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.fixing import changes_text, fix_text, fixes_text, why_not_fixed
from trainreel.gui.state.messages import problem_text
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, STRETCH, column, error_label, label, named, row
from trainreel.gui.widgets.long_table import LongTable
from trainreel.gui.widgets.tables import Cell
from trainreel.gui.worker.fixes import Fix, with_changes
from trainreel.gui.worker.job import Job, JobContext

if TYPE_CHECKING:
    from trainreel.engine.analysis.named_samples import NamedSample

_SPLITS = {"train": "A training sample", "validation": "A validation sample", "test": "A test sample"}
_PICK_ONE = "Select a fix to see its sample."


class FixList(QDialog):
    """Lists the fixes of the selected run or, with no run, of the form, and restores some or all of the samples."""

    def __init__(self, session: Session, run: OpenRun | None, parent: QWidget) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle(f"The fixes of run {run.id}" if run else "The fixes for a new run")
        self._fixing, self._draft, self._run = session.fixing, session.draft, run
        self._ids: list[str] = []
        self.summary, self.warning = label(wrap=True), error_label()
        self.table = named(LongTable(), "Fixes")
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.restore, self.restore_all = QPushButton("Restore"), QPushButton("Restore all")
        self.save = QPushButton("Save fixes as a table…")
        close = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        self.undo, self.redo = history_buttons(session.history)
        buttons = row(self.restore, self.restore_all, self.undo, self.redo, STRETCH, self.save, close)
        self._reading: Job | None = None
        self.close_up, self.about, beside = CloseUp(), label(faint=True, wrap=True), QWidget()
        column((self.close_up, 1), self.about, on=beside, margins=FLUSH)
        column(self.summary, (row((self.table, 2), (beside, 1)), 1), self.warning, buttons, on=self)
        beside.setVisible(run is not None)
        for button, keys in ((self.undo, QKeySequence.StandardKey.Undo), (self.redo, QKeySequence.StandardKey.Redo)):
            button.setVisible(run is not None)
            if run is not None:
                QShortcut(keys, self, button.click)
        for pushed in (self.restore, self.restore_all, self.save):
            pushed.setAutoDefault(False)
        self.save.setVisible(run is not None)
        self.warning.hide()
        self.resize(self.fontMetrics().averageCharWidth() * 140, 440)
        close.rejected.connect(self.reject)
        self.restore.clicked.connect(lambda: self._restore([self._ids[number] for number in self.table.chosen]))
        self.restore_all.clicked.connect(lambda: self._restore(self._ids))
        self.save.clicked.connect(lambda: self._fixing.savingWanted.emit(run))
        self.table.selectionModel().selectionChanged.connect(self._enable)
        self.table.selectionModel().currentRowChanged.connect(self._look_at)
        (self._fixing.changed if run else self._draft.changed).connect(self._refresh)
        session.replaced.connect(self.reject)
        self._refresh()

    def _refresh(self) -> None:
        run = self._run
        fixes, waiting = (run.wanted_fixes, run.waiting) if run else (self._draft.recipe.fixes, {})
        self._ids = Fixes(frozenset([*fixes.ids, *waiting])).ids
        rows = [
            [Cell(id_, number), Cell(fix_text(Fix.of(id_, fixes)) + ", waiting" * (id_ in waiting))]
            for number, id_ in enumerate(self._ids)
        ]
        self.table.empty()
        self._look_at(QModelIndex())
        if rows:
            self.table.add(["Sample", "Fix"], rows)
        text = f"In force: {fixes_text(run.fixes)}." if run else f"A new run takes these: {fixes_text(fixes)}."
        if waiting:
            text += f" Waiting for Continue, Rewind or Try an edit: {changes_text(waiting)}."
        self.summary.setText(f"{text} Your files stay as they are.")
        self._enable()

    def _enable(self) -> None:
        can_change = self._run is None or not why_not_fixed(self._run)
        self.restore.setEnabled(can_change and self.table.selectionModel().hasSelection())
        self.restore_all.setEnabled(can_change and bool(self._ids))
        self.save.setEnabled(bool(self._ids))

    def _restore(self, ids: list[str]) -> None:
        changes = dict.fromkeys(ids, Fix())
        try:
            if self._run is None:
                self._draft.set(with_changes(self._draft.recipe.fixes, changes).as_settings())
            else:
                self._fixing.fix(self._run, changes, "restore")
        except InputError as error:
            self.warning.setText(problem_text(error))
            self.warning.show()

    def _look_at(self, index: QModelIndex) -> None:
        if self._reading is not None:
            self._reading.cancel()
        self.close_up.show_sample(None)
        self.about.setText(_PICK_ONE)
        if self._run is not None and index.isValid():
            work = partial(_read_sample, self._ids[self.table.cells.order[index.row()]])
            self._reading = self._run.submit(work, self._show_sample, self._show_problem)

    def _show_sample(self, found: "NamedSample") -> None:
        if isValid(self):
            own_label = f", which the data labels {found.sample.actual}" if found.sample.actual else ""
            self.about.setText(f"{_SPLITS.get(found.split or '', 'An unused sample')}{own_label}.")
            self.close_up.show_sample(found.sample, found.sample.file)

    def _show_problem(self, error: Exception) -> None:
        if isValid(self) and not isinstance(error, Cancelled):
            self.about.setText(problem_text(error))


def _read_sample(id_: str, context: JobContext) -> "NamedSample":
    return context.inspector().samples_by_id([id_])[0]


def history_buttons(history: QUndoStack) -> tuple[QToolButton, QToolButton]:
    """Return buttons that undo and redo a fix. Their tooltips say which."""
    undo, redo = QToolButton(), QToolButton()
    for button, action in ((undo, history.createUndoAction(undo)), (redo, history.createRedoAction(redo))):
        action.setIconText("Undo" if button is undo else "Redo")
        button.setDefaultAction(action)
    return undo, redo

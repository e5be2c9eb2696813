"""The Predictions page: a run's answers for new data or one of its splits, and for one case that is typed in."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QStackedWidget, QWidget

from trainreel.engine.analysis.remarks import headline_text, trust_text
from trainreel.engine.arrays import Values
from trainreel.engine.data.prepare.case_fields import case_fields
from trainreel.engine.experiment.calibration import OutdatedCalibration
from trainreel.engine.monitoring.folds import folds_of
from trainreel.gui.analysis.case import CasePanel
from trainreel.gui.analysis.fetcher import AnalysisRequest
from trainreel.gui.analysis.pages import POOLED
from trainreel.gui.analysis.prediction_chart import PredictionChart
from trainreel.gui.analysis.prediction_gallery import PredictionGallery
from trainreel.gui.analysis.prediction_table import PredictionTable
from trainreel.gui.analysis.results import row_choices
from trainreel.gui.analysis.view import View, WayOut
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.asking import ask_for_folder, ask_to_open, ask_to_save
from trainreel.gui.widgets.controls import (
    FLUSH,
    STRETCH,
    Part,
    column,
    label,
    named,
    row,
    set_choices,
    tool_button,
    tooltip,
)
from trainreel.gui.widgets.notes import Notes
from trainreel.gui.widgets.switch import Switch
from trainreel.gui.worker import predicting
from trainreel.gui.worker.job import JobContext

if TYPE_CHECKING:
    from trainreel.engine.export.sheets import Sheet

_NEW, _AHEAD = "new", "ahead"
_NO_RUN = "Press New run. Once there is a model, this gives its answers for new data, or for a case that you type in."
_NO_ROWS = {
    True: "A language model writes text, and has no rows to predict. Read it under Curves, in Generated text.",
    False: "Only your own code knows what this model's outputs mean. Export the model, and run it.",
}
_UNUSUAL = (
    "This model does not say how sure it is of one row: any intervals do not depend on its inputs. "
    "So this puts first the rows whose inputs lie furthest out in the training range."
)
_NO_PLACES: Values = np.zeros(0, np.int64)


class PredictionsPage(QWidget):
    """The rows and the typed case, side by side. Data that is dropped here is predicted."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.rows, self.case = PredictionsView(session), CasePanel(session)
        row((self.rows, 1), self.case, on=self, margins=FLUSH, spacing=0)
        self.setAcceptDrops(True)
        self.rows.typing.toggled.connect(self._offer_case)
        self.rows.table.picked.connect(self._fill_case)
        self.rows.offered.connect(self._offer_case)
        self.rows.renewed.connect(self.case.fetcher.ask_again)
        self.case.hide()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        """Leave to the window what is not data, such as an experiment."""
        urls = event.mimeData().urls()
        is_one = len(urls) == 1 and urls[0].isLocalFile()
        is_data = is_one and Path(urls[0].toLocalFile()).suffix.lower() not in (".reel", ".toml", ".py")
        event.setAccepted(is_data and self.rows.run is not None)

    def dropEvent(self, event: QDropEvent) -> None:
        self.rows.show_data(Path(event.mimeData().urls()[0].toLocalFile()))
        event.acceptProposedAction()

    def _offer_case(self) -> None:
        run = self.rows.run
        fields = case_fields(run.record.header.data) if run else []
        self.rows.typing.setVisible(bool(fields))
        is_wanted, was_hidden = bool(fields) and self.rows.typing.isChecked(), self.case.isHidden()
        self.case.set_run(run if is_wanted else None, fields if is_wanted else [])
        self.case.setVisible(is_wanted)
        self.rows.follows.setVisible(not is_wanted)  # the case says the same of its own answer, and needs the room
        if is_wanted and was_hidden and (place := self.rows.table.current) is not None:
            self._fill_case(place)

    def _fill_case(self, place: int) -> None:
        columns = self.rows.table.cells.columns
        self.case.fill({each.heading: each.text(place) for each in columns if each.role == "own"})


class PredictionsView(View):
    """The choice of rows, over their answers as a table or a gallery."""

    decisionsWanted = Signal()
    offered = Signal()
    """The controls have been set for the selected run."""
    renewed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.run: OpenRun | None = None
        """The selected run, if it can predict."""
        self._data: Path | None = None
        self._reads = 0
        """How often the user has asked for the rows to be read anew."""
        self._sheet: Sheet | None = None
        self._order = _NO_PLACES
        self.choice = named(QComboBox(), "Rows")
        self.choice.setMaximumWidth(190)
        self.open_file = tool_button("New data…", tip="Choose a file to predict, or drop one here", flat=False)
        self.open_folder = tool_button("Folder…", tip="Choose a folder of files to predict", flat=False)
        self.typing = tool_button("Type in a case", flat=False)
        self.typing.setCheckable(True)
        self.save = tool_button("Save as CSV…", tip="Save these rows, in this order", flat=False)
        self.renew = tool_button("Update", tip="Predict again, with the weights that the run has now", flat=False)
        self.least_sure, self.form = QCheckBox(), Switch("Shown as", ["Pictures", "Table"])
        self.scores, self.follows = label(bold=True, wrap=True), label(faint=True, wrap=True)
        self.warnings = Notes("Warnings")
        self.table, self.gallery, self._stack = PredictionTable(), PredictionGallery(session), QStackedWidget()
        self._stack.addWidget(self.gallery)
        self._stack.addWidget(self.table)
        self.forecast = PredictionChart()
        self._sizing = QWidget()  # the gallery shows the slider itself whenever it is filled
        row(self.gallery.size_slider, on=self._sizing, margins=FLUSH)
        below = row(self.least_sure, STRETCH, self.renew, self._sizing, self.form, self.save, spacing=8)
        said = column(self.scores, self.follows, self.warnings, margins=FLUSH, spacing=2)
        controls: list[Part] = [self.choice, self.open_file, self.open_folder, STRETCH]
        controls += [self.forecast.series, self.forecast.target, self.typing]
        self.lay_out(controls, column(said, (self.forecast, 3), (self._stack, 2), below, margins=FLUSH, spacing=4))
        self.forecast.show_outlook(None)
        self.table.picked.connect(self.forecast.show_series_of)
        self.choice.activated.connect(self.fetcher.refresh)
        session.calibrationChanged.connect(self.fetcher.refresh)
        self.open_file.clicked.connect(lambda: ask_to_open(self, "Choose new data to predict", self.show_data))
        self.open_folder.clicked.connect(lambda: ask_for_folder(self, "Choose a folder to predict", self.show_data))
        self.save.clicked.connect(self._ask_where_to_save)
        self.renew.clicked.connect(self._read_anew)
        self.least_sure.clicked.connect(self._sort_by_doubt)
        self.table.heads.sectionClicked.connect(self._sort_by_column)
        self.form.changed.connect(self._choose_form)
        self.fetcher.started.connect(self._forget)

    def ask_for_data(self) -> None:
        """Ask for the kind of new data that the selected run takes, unless it can go on from the end of its own."""
        self._offer_choices()
        if (ahead := self.choice.findData(_AHEAD)) < 0:
            (self.open_file if self.open_folder.isHidden() else self.open_folder).click()
        else:
            self.choice.setCurrentIndex(ahead)
            self._read_anew()

    def show_data(self, path: Path) -> None:
        self._data = path
        self._offer_choices()
        self.choice.setCurrentIndex(self.choice.findData(_NEW))
        self._read_anew()

    def request(self) -> AnalysisRequest | str:
        self._offer_choices()
        if (run := self.run) is None:
            selected = self.session.selected
            return (selected.why_not("run_model") or _NO_ROWS[selected.traits.generates_text]) if selected else _NO_RUN
        work: Callable[[JobContext], Sheet]
        if (rows := self.choice.currentData()) == _NEW:
            reading = run.experiment.draft.reading
            work, options = partial(predicting.new_data_sheet, str(self._data), reading), repr((self._data, reading))
        elif rows == _AHEAD:
            work, options = predicting.own_data_sheet, rows
        else:
            work, options = partial(predicting.split_sheet, None if rows == POOLED else rows), rows
        self.renew.setVisible(
            run.resting_step is None or bool(rows == POOLED and run.sweep and not run.sweep.is_finished)
        )
        # A run that trains is not asked again until it rests, or the user says so.
        return AnalysisRequest(run, work, (options, self._reads, run.calibrations), run.resting_step)

    def display(self, answer: "Sheet") -> None:
        self.forecast.show_outlook(answer.outlook)
        if answer is self._sheet:  # only the theme has changed
            return
        self._sheet, found = answer, answer.results
        self.scores.setText(headline_text(found) if found else "")
        self.scores.setVisible(found is not None)
        weights = (
            "each by its fold"
            if found and found.pooled
            else f"by the {answer.weights} weights, from step {answer.step:,}"
        )
        confusion = found.answers.confusion if found else None
        scored = [confusion.misses() if confusion else "", trust_text(found) if found else ""]
        counted = f"{answer.rows:,} row{'s' * (answer.rows != 1)}, {weights}."
        self.follows.setText(" ".join(filter(None, [*scored, counted, answer.follows])))
        self.warnings.show_notes(answer.warnings)
        says_doubt = answer.predictions.says_doubt
        self.least_sure.setText("Least sure first" if says_doubt else "Most unusual first")
        self.least_sure.setToolTip(tooltip("" if says_doubt else _UNUSUAL))
        self.least_sure.setVisible(says_doubt or (answer.predictions.source.has_ranges and not answer.outlook))
        self.form.setVisible(answer.has_pictures)
        self._choose_form()
        self._sort_by_doubt()
        self.renewed.emit()

    def way_out(self, error: Exception) -> WayOut | None:
        is_outdated = isinstance(error, OutdatedCalibration)
        return WayOut("Open Decisions", self.decisionsWanted.emit) if is_outdated else None

    def clear(self) -> None:
        super().clear()
        self._data = None
        self.least_sure.setChecked(False)
        self._forget()
        self._offer_choices()

    def _offer_choices(self) -> None:
        run = self.session.selected
        self.run = run = run if run and run.traits.answers_rows and not run.why_not("run_model") else None
        choices = {}
        if run is not None:
            folds = folds_of(run.record, [each.record for each in run.experiment.runs.values()])
            header = run.record.header
            choices = {_NEW: self._data.name} if self._data else {}
            if header.data.preprocessing.horizon and header.recipe.data.path:
                choices[_AHEAD] = "Past the end"
            choices |= row_choices(run, has_folds=bool(folds))
        set_choices(self.choice, choices)
        self.open_file.setVisible(run is not None)
        self.open_folder.setVisible(run is not None and run.record.header.data.preprocessing.file_rule is not None)
        self.offered.emit()

    def _read_anew(self) -> None:
        self._reads += 1
        self.fetcher.refresh()

    def _forget(self) -> None:
        self._sheet = None
        self.forecast.show_outlook(None)
        self._show_in_order(_NO_PLACES)

    def _choose_form(self) -> None:
        as_pictures = self._sheet is not None and self._sheet.has_pictures and self.form.chosen == 0
        self._stack.setCurrentWidget(self.gallery if as_pictures else self.table)
        self._sizing.setVisible(as_pictures)

    def _sort_by_doubt(self) -> None:
        if sheet := self._sheet:
            self.table.heads.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
            self._show_in_order(sheet.least_sure_first() if self.least_sure.isChecked() else np.arange(sheet.rows))

    def _sort_by_column(self, number: int) -> None:
        if sheet := self._sheet:
            self.least_sure.setChecked(False)
            is_falling = self.table.heads.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
            self._show_in_order(sheet.columns[number].order(is_falling=is_falling))

    def _show_in_order(self, order: Values) -> None:
        sheet, run = self._sheet, self.answered_run
        self._order = order
        self.table.show_rows(sheet.columns if sheet else [], order)
        self.gallery.show_sheet((run, sheet) if run and sheet and sheet.has_pictures else None, order)

    def _ask_where_to_save(self) -> None:
        sheet, run = self._sheet, self.answered_run
        if sheet and run:
            name = Path(sheet.location).stem if sheet.location else f"{run.experiment.name}-{self.choice.currentData()}"
            write = partial(run.write_file, partial(predicting.save_sheet, sheet, self._order))
            ask_to_save(self, "Save the predictions", f"{name}-predictions", {".csv": "CSV"}, write)

"""The Decisions page of Results: a threshold, calibrated probabilities, or prediction intervals."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from trainreel.engine.analysis.calibration_requests import changed_request
from trainreel.engine.analysis.decisions import rates, why_no_curves
from trainreel.engine.analysis.remarks import areas_text, calibration_text, coverage_by_size_text, decisions_headline
from trainreel.engine.experiment.calibration import (
    UNCALIBRATED,
    Calibration,
    CalibrationRequest,
    stored_calibration,
    why_outdated,
)
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.folds import is_final_model
from trainreel.engine.tasks.answers import Confusion
from trainreel.engine.tasks.forecast_answers import ForecastFit
from trainreel.gui.analysis import decision_charts as charts
from trainreel.gui.analysis.calibration_controls import CalibrationControls
from trainreel.gui.analysis.matrix import Matrix
from trainreel.gui.analysis.pages import POOLED, ResultsPage, Shown
from trainreel.gui.plots.chart import Chart
from trainreel.gui.plots.threshold_chart import ThresholdChart
from trainreel.gui.state.calibrating import CalibrationChange, CalibrationStep
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.history import History
from trainreel.gui.state.messages import problem_text
from trainreel.gui.widgets.controls import FLUSH, STRETCH, column, error_label, label, row, tool_button
from trainreel.gui.worker.job import JobContext

if TYPE_CHECKING:
    from trainreel.engine.analysis.results import Results

_FOLLOWED = "Predictions and exports follow what is set here."
_NO_ROWS = "This run has no validation rows to set decisions on. Train with a validation share, or cross-validate."
_OTHER_ROWS = "Decisions are set on {}, never on the training or test rows."
_OF_FINAL_MODEL = "All folds together stand for the final model. Select that run to set its decisions."
_OF_A_FOLD = "This is one fold. Once all the folds have trained, select the final model to set its decisions."
_MOVING = "The greyed controls are fitted to the weights, so they wait until the run has stopped."
_OF_COVERAGE = "The brackets above hold a 95% confidence interval."
_NOT_YET = "Give a coverage, and each prediction gets an interval."


class DecisionsPage(ResultsPage):
    """Shows what a calibration does to the answers. Each change is stored with the run at once."""

    title = "Decisions"

    calibrated = Signal(object, object)
    """A run, and the calibration that is now stored with it."""

    def __init__(self, history: History) -> None:
        super().__init__()
        self._history = history
        self.controls = CalibrationControls()
        self.headline, self.areas, self.warning = label(bold=True, wrap=True), label(wrap=True), label(wrap=True)
        self.state, self.obstacle, self.problem = label(faint=True, wrap=True), label(wrap=True), error_label()
        self.go_to_rows, self.refit, self.remove = (
            tool_button(text, flat=False) for text in ("Show those rows", "Fit again", "Reset")
        )
        self.threshold, self.matrix = ThresholdChart(), Matrix()
        self.roc, self.precision_recall = Chart("ROC curve"), Chart("Precision-recall curve")
        self.reliability = Chart("Calibration plot")
        self.intervals, self.margins = Chart("Prediction intervals"), Chart("Margin by coverage")
        self._upper, self._numbers, self._lower = QWidget(), QWidget(), QWidget()
        row((self.threshold, 2), (self.matrix, 1), on=self._upper, margins=FLUSH)
        row((self.roc, 1), (self.precision_recall, 1), (self.reliability, 1), on=self._lower, margins=FLUSH)
        row((self.intervals, 3), (self.margins, 2), on=self._numbers, margins=FLUSH)
        obstacle = row((self.obstacle, 1), self.go_to_rows, self.refit)
        plots = (self._upper, 1), (self._lower, 1), (self._numbers, 1)
        words = self.controls, obstacle, self.problem, self.headline, self.areas
        buttons = column(self.controls.probabilities, row(STRETCH, self.remove), STRETCH, spacing=2)
        column(
            *words, *plots, self.warning, row((self.state, 1), buttons, spacing=16), on=self, margins=FLUSH, spacing=4
        )
        self.problem.hide()
        self.controls.changed.connect(self._change)
        self.threshold.dragged.connect(self._redraw)
        self.threshold.dropped.connect(lambda value: self._change({"threshold": value}))
        self.go_to_rows.clicked.connect(self._ask_for_rows)
        self.refit.clicked.connect(lambda: self._change({}))
        self.remove.clicked.connect(lambda: self._change(dict.fromkeys(CalibrationRequest.model_fields)))

    def suits(self, shown: Shown) -> bool:
        return shown.results.answers.can_be_calibrated

    def forget(self) -> None:
        super().forget()
        self.problem.hide()

    def display(self, shown: Shown) -> None:
        found, locked = shown.results, _why_locked(shown)
        outdated = why_outdated(found.calibration, found.step)
        no_fitting = _MOVING if shown.run.is_live else found.pooled.unlike if found.pooled else ""
        self.controls.show_calibration(found.calibration, found.answers, is_locked=bool(locked), may_fit=not no_fitting)
        self.obstacle.setText(" ".join(filter(None, [outdated, locked or no_fitting])))
        self.obstacle.setVisible(bool(self.obstacle.text()))
        self.state.setText(f"{calibration_text(found)} {_FOLLOWED}".strip())
        self.warning.setText(" ".join(found.applied.warnings))
        self.warning.setVisible(bool(found.applied.warnings))
        self.go_to_rows.setVisible(locked not in ("", _NO_ROWS, _OF_FINAL_MODEL, _OF_A_FOLD))
        self.refit.setVisible(bool(outdated) and not (locked or no_fitting))
        self.remove.setVisible(found.calibration != UNCALIBRATED)
        self._redraw()

    def _redraw(self) -> None:
        if self.shown is None:
            return
        found = (
            _at_threshold(self.shown.results, self.threshold.threshold)
            if self.threshold.is_held
            else self.shown.results
        )
        confusion, fit = found.answers.confusion, found.answers.fit
        empty = "" if found.calibration.request.coverage else _NOT_YET
        self.headline.setText(decisions_headline(found, self.shown.target) or empty)
        is_of_two = confusion is not None and confusion.positive is not None
        for part, is_shown in {self._lower: confusion is not None, self._numbers: fit is not None}.items():
            part.setVisible(is_shown)
        has_curves = is_of_two and confusion is not None and not why_no_curves(confusion)
        for widget in (self._upper, self.roc, self.precision_recall):
            widget.setVisible(has_curves)
        self.areas.setVisible(is_of_two or bool(fit and fit.margins))
        if fit is not None and fit.margins:
            self.areas.setText(f"{coverage_by_size_text(fit, self.shown.target)} {_OF_COVERAGE}".strip())
        if confusion is not None:
            self._draw_classes(confusion, self.shown)
        elif isinstance(fit, ForecastFit) and fit.horizon > 1:
            furthest = len(fit.names) - len(fit.targets) + self.shown.target
            charts.draw_intervals(self.intervals, fit, furthest)
            charts.draw_margins_by_step(self.margins, fit, self.shown.target)
        elif fit is not None:
            charts.draw_intervals(self.intervals, fit, self.shown.target)
            charts.draw_margins(self.margins, fit, self.shown.target)

    def _draw_classes(self, confusion: Confusion, shown: Shown) -> None:
        charts.draw_reliability(self.reliability, confusion)
        if confusion.positive is None:
            return
        self.matrix.show_classes(confusion, np.arange(2))
        if (curves := shown.results.curves) is None:
            self.areas.setText(why_no_curves(confusion))
            return
        self.areas.setText(areas_text(curves, confusion))
        threshold = 0.5 if confusion.threshold is None else confusion.threshold
        charts.draw_threshold(self.threshold, curves, threshold, is_movable=not _why_locked(shown))
        at_threshold = rates(confusion)
        charts.draw_roc(self.roc, curves, at_threshold)
        charts.draw_precision_recall(self.precision_recall, curves, at_threshold)

    def _ask_for_rows(self) -> None:
        self.rowsWanted.emit(POOLED if self.shown and is_final_model(self.shown.run.record) else "validation")

    def _change(self, changes: Mapping[str, object]) -> None:
        if (shown := self.shown) is not None:
            self.problem.hide()
            shown.run.submit(partial(_store, changes, shown.results), partial(self._changed, shown.run), self._refuse)

    def _changed(self, run: OpenRun, change: CalibrationChange) -> None:
        if change.before != change.after and not run.experiment.is_closed:
            self._history.push(CalibrationStep(self._history, run, change, self._stored))
        self._stored(run, change.after)

    def _stored(self, run: OpenRun, calibration: Calibration) -> None:
        run.calibrations += 1
        self.calibrated.emit(run, calibration)
        run.experiment.calibrationChanged.emit()

    def _refuse(self, error: Exception) -> None:
        self.problem.setText(problem_text(error))
        self.problem.show()
        if self.shown is not None:
            self.display(self.shown)


def _why_locked(shown: Shown) -> str:
    """Return why nothing can be set while these rows are on display, or "" if it can."""
    is_final = is_final_model(shown.run.record)
    if shown.results.pooled:
        return "" if is_final else _OF_FINAL_MODEL
    if is_final:
        return _OTHER_ROWS.format("the rows of all folds")
    if shown.results.split == "validation":
        return ""
    if shown.run.is_fold:
        return _OF_A_FOLD
    return _OTHER_ROWS.format("the validation rows") if shown.run.rows["validation"] else _NO_ROWS


def _at_threshold(found: "Results", threshold: float) -> "Results":
    assert found.answers.confusion is not None
    changes = {"threshold": threshold, "positive": found.answers.confusion.positive}
    return found.with_calibration(found.applied.model_copy(update=changes))


def _store(changes: Mapping[str, object], found: "Results", context: JobContext) -> CalibrationChange:
    from trainreel.engine.analysis.calibrating_runs import calibrate_on

    reel, run = Reel(context.path), context.job.run
    before = stored_calibration(reel, run)
    return CalibrationChange(before, calibrate_on(reel, run, changed_request(before.request, changes), found))

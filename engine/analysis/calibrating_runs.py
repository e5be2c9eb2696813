"""Calibrating a stored run: choosing the rows to fit on, and storing the outcome with the run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from trainreel.engine.analysis.calibrating import fit_calibration, listed_margins
from trainreel.engine.analysis.calibration_requests import changed_request
from trainreel.engine.analysis.evaluating import estimates_of
from trainreel.engine.analysis.examining import Which, chosen_weights
from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.analysis.remarks import calibration_text
from trainreel.engine.analysis.results import Results
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.calibration import (
    UNCALIBRATED,
    Calibration,
    CalibrationRequest,
    FittedWindows,
    Fitting,
    keep_calibration,
    stored_calibration,
)
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.folds import final_folds
from trainreel.engine.monitoring.overlap import overlap_of
from trainreel.engine.runs.building import Builder
from trainreel.engine.summaries import CalibrateSummary
from trainreel.engine.tasks.intervals import Estimate
from trainreel.engine.tasks.mean_changes import change_lag

_USUAL_COVERAGE = 0.9
_OF_FIXED_ROWS = (
    "The calibration was fitted with some held-out rows excluded or relabelled. If those were picked because the "
    "model got them wrong, it will do worse on new rows than it seems to."
)
_RATES = ("sensitivity", "specificity", "precision")


@dataclass(frozen=True)
class Calibrated:
    """A run's new calibration, with the results that it gives."""

    run: int
    calibration: Calibration
    results: Results | None = None
    """The results on the rows that it was fitted on, or None if the calibration was removed."""

    @property
    def estimates(self) -> dict[str, Estimate]:
        """The scores that it gives on rows that the model did not learn from."""
        is_held_out = self.results is not None and self.results.split != "train"
        return estimates_of(self.results) if self.results and is_held_out else {}

    def as_json(self) -> CalibrateSummary:
        calibration, request, fitting = self.calibration, self.calibration.request, self.calibration.fitting
        fit = self.results.answers.fit if self.results else None
        reached = {name: each.value for name, each in self.estimates.items() if math.isfinite(each.value)}
        return CalibrateSummary(
            run=self.run,
            step=fitting.step if fitting else None,
            split=fitting.split if fitting else None,
            rows=fitting.rows if fitting else None,
            positive=request.positive,
            threshold=calibration.threshold,
            sensitivity=reached.get("sensitivity"),
            specificity=reached.get("specificity"),
            probabilities=request.probabilities,
            coverage=request.coverage,
            margins=listed_margins(fit, calibration) if fit and fit.margins else None,
            floors=dict(zip(fit.targets, calibration.floors, strict=True)) if fit and calibration.floors else None,
            warnings=list(calibration.warnings),
        )

    def verdict(self) -> str:
        if self.results is None:
            return f"Run {self.run} now has no calibration."
        how = calibration_text(self.results) or "Its answers are the model's own."
        lines = [f"Stored with run {self.run}. {how}"]
        if rates := [f"{name} {self.estimates[name].as_percent()}" for name in _RATES if name in self.estimates]:
            rows = "out-of-fold" if self.results.pooled else "validation"
            lines.append(f"On the {rows} rows, with 95% intervals: {', '.join(rates)}.")
        return "\n".join([*lines, *self.calibration.warnings])


def calibrate(builder: Builder, reel: Reel, number: int | None, given: Mapping[str, Any]) -> Calibrated:
    """Change a run's calibration, and fit it to its weights. `given` has the public function's arguments by name.

    With no changes, the calibration is fitted again. If there is none, the run's probabilities are calibrated, or its
    numbers get 90% intervals.
    """
    run = reel.run(number)
    run.require("run_model")
    changes = {name: given[name] for name in CalibrationRequest.model_fields if given[name] is not None}
    if given["remove"]:
        if changes:
            raise InputError("Removing a calibration goes with no other change to it. Do one after the other.")
        keep_calibration(reel, run.id, UNCALIBRATED)
        return Calibrated(run.id, UNCALIBRATED)
    if not run.header.data.preprocessing.traits.answers_rows:
        raise InputError(f"Run {run.id} answers with neither classes nor numbers, so it cannot be calibrated.")
    request = changed_request(stored_calibration(reel, run.id).request, changes)
    found = _results_to_fit_on(RunInspector(builder, reel, run.id), run, chosen_weights(run, given["weights"])[0])
    if not changes and request == CalibrationRequest():
        usual = {"coverage": _USUAL_COVERAGE} if found.answers.fit else {"probabilities": True}
        request = changed_request(request, usual)
    calibration = calibrate_on(reel, run.id, request, found)
    return Calibrated(run.id, calibration, found.with_calibration(calibration))


def calibrate_on(reel: Reel, number: int, request: CalibrationRequest, found: Results) -> Calibration:
    """Fit a calibration to a run's results, and store it. Training or test results do only if nothing needs fitting."""
    if request.needs_fitting and found.pooled and found.pooled.unlike:
        raise InputError(f"{found.pooled.unlike} Or remove the calibration, and type a threshold if you need one.")
    fitting = None
    if found.pooled or found.split == "validation":
        split: Literal["validation", "out-of-fold"] = "out-of-fold" if found.pooled else "validation"
        windows = _fitted_windows(reel.run(number), found)
        fitting = Fitting(step=found.step, split=split, rows=len(found.losses), windows=windows)
    calibration = fit_calibration(request, found.uncalibrated, fitting)
    if calibration.fitting and found.caveat:
        calibration = calibration.model_copy(update={"warnings": (*calibration.warnings, _OF_FIXED_ROWS)})
    keep_calibration(reel, number, calibration)
    return calibration


def _fitted_windows(run: Run, found: Results) -> FittedWindows | None:
    preprocessing = run.header.data.preprocessing
    if (windows := preprocessing.windows) is None:
        return None
    trained_series = sum(key.home == "train" for key in found.windows.lines.names) if found.windows else 1
    return FittedWindows(
        horizon=windows.horizon,
        targets=preprocessing.target,
        overlap=overlap_of(windows),
        change_lag=change_lag(windows) if trained_series > 1 and windows.horizon and windows.history > 1 else 0,
    )


def _results_to_fit_on(inspector: RunInspector, run: Run, which: Which) -> Results:
    """Return the out-of-fold results of a cross-validation's final model, or else those of the validation rows."""
    if folds := final_folds(inspector.reel, run):
        return inspector.pooled_results((fold.id for fold in folds), which)
    return inspector.results("validation" if run.header.data.rows["validation"] else "train", which)

"""A run's calibration, which says how its model's outputs become answers, and storing it with the run."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, FiniteFloat

from trainreel.engine.arrays import Values
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.metrics import Artifact
from trainreel.engine.experiment.records import Record, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import Damaged

LEAST_PROBABILITY = 1e-30
"""Stands in for a probability of 0 under a logarithm. It is the same in float32, which exports compute in."""
_ARTIFACT = "calibration"
_Share = Annotated[float, Field(ge=0, le=1)]


class OutdatedCalibration(InputError):
    """A run's calibration was fitted to other weights than those that are to answer."""


class CalibrationRequest(Record):
    """What the user has asked of a calibration. It is kept, so that it can be fitted again to later weights."""

    positive: str | None = None
    sensitivity: float | None = None
    threshold: float | None = None
    probabilities: bool = False
    coverage: float | None = None

    @property
    def needs_fitting(self) -> bool:
        return self.probabilities or self.sensitivity is not None or self.coverage is not None


class FittedWindows(Record):
    """What a calibration has to know if its rows are the windows of a series."""

    horizon: int
    targets: tuple[str, ...]
    overlap: Annotated[FiniteFloat, Field(ge=1)]
    """How many windows forecast the same row or, if they are labelled, read it. Their errors go together."""
    change_lag: int = 0
    """If several series are forecast, intervals follow a window's mean change over this many rows. Else it is 0."""


class Fitting(Record):
    """The weights that a calibration was fitted to, and the rows that it was fitted on."""

    step: int
    split: Literal["validation", "out-of-fold"]
    rows: int
    windows: FittedWindows | None = None

    @property
    def samples(self) -> str:
        """What those rows are called, such as "validation rows"."""
        return f"{self.split} {'windows' if self.windows else 'rows'}"

    def separate(self, rows: int) -> int:
        """Return how many independent rows this many consecutive ones count as. Windows that overlap count as fewer."""
        return math.ceil(rows / self.windows.overlap) if self.windows else rows


class Calibration(Record):
    """A threshold, calibrated probabilities or prediction intervals. The default leaves answers as they are."""

    request: CalibrationRequest = CalibrationRequest()
    fitting: Fitting | None = None
    """None if nothing had to be fitted, so that it holds for any weights."""
    positive: Literal[0, 1] | None = None
    """The number of the positive class."""
    threshold: _Share | None = None
    """The answer is the positive class where its probability is at least this. With none, it is the likelier class."""
    slope: FiniteFloat = 1.0
    intercept: FiniteFloat = 0.0
    """Each class's log-probability is multiplied by `slope`, and the last class's is then raised by this."""
    margins: tuple[FiniteFloat, ...] = ()
    """How far the interval reaches on either side of the prediction, for each target and each step ahead."""
    floors: tuple[FiniteFloat, ...] = ()
    """For each target, if several series are forecast. Its margins then multiply a window's mean change plus this."""
    warnings: tuple[str, ...] = ()

    @property
    def changes_answers(self) -> bool:
        return self.request.needs_fitting or self.threshold is not None

    @property
    def horizon(self) -> int:
        """The steps ahead that its margins are for, or 0 if they are no forecast's."""
        return self.fitting.windows.horizon if self.fitting and self.fitting.windows else 0

    def holds_for(self, step: int) -> bool:
        """Say whether it may be applied to the run's weights of this step."""
        return self.fitting is None or self.fitting.step == step

    def probabilities(self, given: Values) -> Values:
        """Return a model's probabilities, as (rows, classes), calibrated if that was asked for."""
        if not self.request.probabilities:
            return given
        logits = self.slope * np.log(np.maximum(given, LEAST_PROBABILITY, dtype=np.float64))
        logits[:, -1] += self.intercept
        powers = np.exp(logits - logits.max(1, keepdims=True))
        calibrated: Values = powers / powers.sum(1, keepdims=True)
        return calibrated

    def bounds(self, predicted: Values, changes: Values | None) -> tuple[Values, Values]:
        """Return the lower and the upper ends of the intervals of these samples' answers, in their shape.

        With `floors`, it takes the samples' `mean_changes`.
        """
        margins = np.reshape(self.margins, predicted.shape[1:])
        if self.floors:
            assert changes is not None
            margins = margins * np.tile(changes + self.floors, self.horizon).reshape(predicted.shape)
        return predicted - margins, predicted + margins

    def decisions(self, probabilities: Values) -> Values:
        """Return the number of the class that each row is given, from its calibrated probabilities."""
        if self.threshold is None or self.positive is None:
            likeliest: Values = probabilities.argmax(1)
            return likeliest
        is_positive = positive_shares(probabilities, self.positive) >= self.threshold
        return np.where(is_positive, self.positive, 1 - self.positive)


UNCALIBRATED = Calibration()


def positive_shares(probabilities: Values, positive: int) -> Values:
    """Return the positive class's share of two probabilities. They need not add up to 1 if each has its own sigmoid."""
    shares: Values = probabilities[:, positive] / np.maximum(probabilities.sum(1), LEAST_PROBABILITY)
    return shares


def was_calibrated(run: Run) -> bool:
    """Say whether a run of classes has ever had a calibration, which may give other scores than the stored ones."""
    return _ARTIFACT in run.outcome.artifacts and run.header.data.preprocessing.traits.target == "classes"


def warning_on_branch(reel: Reel, run: Run) -> str:
    """Return a warning if a branch has never been calibrated, although a run that it comes from is."""
    ancestor = run
    while _ARTIFACT not in ancestor.outcome.artifacts and (origin := ancestor.metadata.origin):
        if origin.run >= ancestor.id or not (parents := reel.runs([origin.run])):  # a saved run may lack its parent
            return ""
        [ancestor] = parents
    if ancestor is run or not stored_calibration(reel, ancestor.id).changes_answers:
        return ""
    return f"Run {run.id} is a branch, and does not have the calibration of run {ancestor.id}. Calibrate it too."


def stored_calibration(reel: Reel, run: int) -> Calibration:
    """Return the calibration that is stored with a run, whichever weights it was fitted to."""
    artifact = reel.artifact(run, _ARTIFACT)
    try:
        return UNCALIBRATED if artifact is None else Calibration.model_validate(artifact.values)
    except ValueError as error:
        raise Damaged(reel.path, f"the calibration of run {run} cannot be understood", "Remove it.") from error


def calibration_for(reel: Reel, run: Run, step: int) -> Calibration:
    """Return the calibration to apply to a run's weights of this step, or refuse one that was fitted to others."""
    calibration = stored_calibration(reel, run.id)
    if not calibration.holds_for(step):
        raise OutdatedCalibration(
            f"{why_outdated(calibration, step)} Fit it again or remove it, under Decisions in Results or with "
            "calibrate."
        )
    return calibration


def why_outdated(calibration: Calibration, step: int) -> str:
    """Return why a calibration does not hold for the weights of this step, or "" if it does."""
    if calibration.fitting is None or calibration.holds_for(step):
        return ""
    request, fitted = calibration.request, calibration.fitting.step
    what = "prediction intervals" if request.coverage else "threshold" if request.sensitivity else "probabilities"
    return (
        f"The calibration of the {what} was fitted to the weights of step {fitted:,}, and these are from step {step:,}."
    )


def keep_calibration(reel: Reel, run: int, calibration: Calibration) -> None:
    reel.keep_artifact(run, _ARTIFACT, Artifact(calibration.model_dump(mode="json"), {}))

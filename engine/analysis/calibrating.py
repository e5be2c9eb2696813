"""Fitting a calibration to a model's answers on rows that it did not learn from. No torch."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from trainreel.engine.analysis.calibration_requests import check_request
from trainreel.engine.analysis.decisions import decision_curves
from trainreel.engine.arrays import Values
from trainreel.engine.data.timing import counted
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.calibration import LEAST_PROBABILITY, Calibration, CalibrationRequest, Fitting
from trainreel.engine.tasks.answers import MOST_CALIBRATED_CLASSES, Answers, Confusion, Fit
from trainreel.engine.tasks.forecast_answers import ForecastFit
from trainreel.engine.tasks.intervals import Estimate, share_estimate
from trainreel.engine.tasks.positive_class import class_number

_LEAST_OF_A_CLASS, _FEW_OF_A_CLASS = 5, 30
_LEAST_ROWS, _FEW_ROWS = 10, 100
_SLOPES = (0.02, 50.0)
_FLOORS = np.geomspace(1e-6, 10, 29)
"""The floors that are tried for a forecast's intervals, as shares of the windows' mean change."""
_MORE_ROWS = "Train with a larger validation share, or cross-validate, which lets every row count."


def fit_calibration(request: CalibrationRequest, answers: Answers, fitting: Fitting | None) -> Calibration:
    """Fit what is asked to uncalibrated answers, which `fitting` describes if they may be fitted on."""
    confusion, fit = answers.confusion, answers.fit
    has_numbers = fit is not None and answers.can_be_calibrated
    check_request(request, confusion.names if confusion else (), has_classes=bool(confusion), has_numbers=has_numbers)
    calibration = Calibration(request=request, fitting=fitting if request.needs_fitting else None)
    if request.needs_fitting and fitting is None:
        raise InputError(
            "This run has no validation rows, and a calibration is never fitted on training or test rows. Train with a "
            "validation share, or cross-validate and calibrate the final model."
        )
    if request == CalibrationRequest():
        return calibration
    if confusion is not None:
        return _for_classes(calibration, confusion)
    return _with_intervals(calibration, fit) if fit is not None and request.coverage else calibration


def calibrated(answers: Answers, calibration: Calibration) -> Answers:
    """Return a model's answers as a calibration makes them."""
    confusion, fit = answers.confusion, answers.fit
    if confusion is not None and confusion.probabilities is not None:
        return replace(answers, confusion=_decided(confusion, calibration))
    if isinstance(fit, ForecastFit):
        fit = replace(fit, floors=calibration.floors)
    if fit is not None and calibration.margins:
        return replace(answers, fit=replace(fit, margins=calibration.margins))
    return answers


def listed_margins(fit: Fit, calibration: Calibration) -> dict[str, float]:
    """Return the margins by name. Of a forecast's, only those of its first and its last step are worth listing."""
    margins = list(zip(fit.names, fit.margins, strict=True))
    targets = len(margins) // (calibration.horizon or 1)
    return dict(margins[:targets] + margins[-targets:])


def coverage_of(fit: Fit, calibration: Calibration, target: int | None = None) -> Estimate:
    """Return the share of one target's values, or of all, that lie within their intervals at any step ahead.

    Its own interval counts windows that overlap as one.
    """
    if calibration.fitting is None or calibration.fitting.windows is None:
        return fit.coverage(target)
    rows = len(fit.actual)
    is_covered = fit.is_covered.reshape(rows, calibration.horizon or 1, -1)
    share = float(is_covered.mean() if target is None else is_covered[..., target].mean())
    return share_estimate(share * rows, rows, calibration.fitting.windows.overlap)


def _decided(confusion: Confusion, calibration: Calibration) -> Confusion:
    assert confusion.probabilities is not None
    if calibration.positive is not None:
        confusion = replace(confusion, positive=calibration.positive)
    if not calibration.changes_answers:
        return confusion
    assert confusion.probabilities is not None
    probabilities = calibration.probabilities(confusion.probabilities)
    predicted = calibration.decisions(probabilities)
    confidence = probabilities[np.arange(len(predicted)), predicted]
    changes: dict[str, Any] = {"probabilities": probabilities, "threshold": calibration.threshold}
    return replace(confusion, predicted=predicted, confidence=confidence, **changes)


def _for_classes(calibration: Calibration, confusion: Confusion) -> Calibration:
    request = calibration.request
    positive = confusion.positive if request.positive is None else class_number(request.positive, confusion.names)
    if positive is not None:
        request = request.model_copy(update={"positive": confusion.names[positive]})
    changes: dict[str, Any] = {"request": request, "positive": positive, "threshold": request.threshold}
    calibration = calibration.model_copy(update=changes)
    if calibration.fitting is None:
        return calibration
    if confusion.probabilities is None:
        raise InputError(
            f"Probabilities are calibrated for up to {MOST_CALIBRATED_CLASSES} classes. Use them as they are."
        )
    _refuse_non_finite(confusion.probabilities, calibration.fitting)
    changes = {"warnings": _check_rows(confusion, calibration.fitting)}
    if request.probabilities:
        logits = np.log(np.maximum(confusion.probabilities, LEAST_PROBABILITY, dtype=np.float64))
        slope, intercept = (_temperature if positive is None else _platt)(logits, confusion.actual)
        changes |= {"slope": slope, "intercept": intercept}
    calibration = calibration.model_copy(update=changes)
    if request.sensitivity is None:
        return calibration
    curves = decision_curves(_decided(confusion, calibration))
    assert curves is not None
    changes = {"threshold": curves.threshold_for(request.sensitivity)}
    if request.sensitivity > (most := curves.positives / (curves.positives + 1)):
        beyond = (
            f"{curves.positives:,} positive rows cannot show a sensitivity of {100 * request.sensitivity:g}%. The "
            f"threshold finds all of them, and so about {most:.1%} of new ones."
        )
        changes["warnings"] = (beyond, *calibration.warnings)
    return calibration.model_copy(update=changes)


def _check_rows(confusion: Confusion, fitting: Fitting) -> tuple[str, ...]:
    """Refuse too few rows, and return a warning if they are only just enough."""
    if confusion.positive is None:
        count, least, few, what = fitting.rows, _LEAST_ROWS, _FEW_ROWS, fitting.samples
    else:
        rarer = int(confusion.support.argmin())
        count, least, few = int(confusion.support[rarer]), _LEAST_OF_A_CLASS, _FEW_OF_A_CLASS
        what = f"{fitting.samples} of the class {confusion.names[rarer]!r}"
    if count < least:
        raise InputError(f"There are too few {what} to calibrate on: {count}, and it takes {least}. {_MORE_ROWS}")
    if fitting.separate(count) >= few:
        return ()
    return (f"{_only(count, what, fitting)}, so new rows may do quite differently. {_MORE_ROWS}",)


def _only(count: int, what: str, fitting: Fitting) -> str:
    """Return a clause that says how few rows there are or, if they overlap, how few they count for."""
    if (separate := fitting.separate(count)) == count:
        return f"There are only {count} {what}" if count > 1 else f"There is only 1 {what.removesuffix('s')}"
    return f"The {count:,} {what} overlap, and tell only as much as about {counted(separate, 'separate one')}"


def _platt(logits: Values, actual: Values) -> tuple[float, float]:
    """Return the slope and intercept of Platt scaling, whose softened targets keep both finite for a perfect model."""
    from sklearn.linear_model import LogisticRegression

    rows, seconds = len(actual), int(actual.sum())
    targets = np.where(actual == 1, (seconds + 1) / (seconds + 2), 1 / (rows - seconds + 2))
    odds = np.tile(logits[:, 1] - logits[:, 0], 2)[:, None]
    unit = float(odds.std()) or 1.0
    fitted = LogisticRegression(C=1e6, tol=1e-8, max_iter=1000)
    fitted.fit(odds / unit, np.repeat([1, 0], rows), np.concatenate([targets, 1 - targets]))
    if (slope := float(fitted.coef_[0, 0]) / unit) <= 0:
        raise InputError(
            "The model does no better than chance on these rows, so it cannot be calibrated. Train it more."
        )
    return slope, float(fitted.intercept_[0])


def _temperature(logits: Values, actual: Values) -> tuple[float, float]:
    """Return the slope of temperature scaling, and no intercept. As in Platt scaling, the targets are softened."""
    from scipy.optimize import minimize_scalar
    from scipy.special import logsumexp

    doubt = 1 / (len(actual) + 2)
    wanted = (1 - doubt) * logits[np.arange(len(actual)), actual].mean() + doubt * logits.mean()

    def cross_entropy(log_slope: float) -> float:
        slope = math.exp(log_slope)
        return float(logsumexp(slope * logits, axis=1).mean() - slope * wanted)

    return math.exp(minimize_scalar(cross_entropy, bounds=np.log(_SLOPES), method="bounded").x), 0.0


def _with_intervals(calibration: Calibration, fit: Fit) -> Calibration:
    """Add split conformal intervals: of n errors, each target's margin is the ⌈(n + 1) × coverage⌉-th smallest.

    The errors of several series are first divided by their window's mean change plus a floor.
    """
    coverage, fitting = calibration.request.coverage, calibration.fitting
    assert coverage is not None
    assert fitting is not None
    _refuse_non_finite(fit.predicted, fitting)
    rows = len(fit.actual)  # the answers of a large forecast hold only some of its windows
    rank = math.ceil((rows + 1) * coverage - 1e-9)
    if rank > rows:
        least = math.ceil(coverage / (1 - coverage) - 1e-9)
        raise InputError(
            f"There are too few {fitting.samples} for {100 * coverage:g}% intervals: {rows:,}, and it takes "
            f"{least:,}. {_MORE_ROWS} Or ask for a lower coverage."
        )
    errors, floors = np.abs(fit.actual - fit.predicted), list[float]()
    if fitting.windows and fitting.windows.change_lag and isinstance(fit, ForecastFit) and fit.tallied:
        moves = fit.tallied.changes
        floors = [_floor(fit.by_step(errors, target).mean(1), moves[:, target]) for target in range(len(fit.targets))]
        errors /= np.tile(moves + floors, fit.horizon)
    changes: dict[str, Any] = {"margins": tuple(np.sort(errors, axis=0)[rank - 1].tolist()), "floors": tuple(floors)}
    if (separate := fitting.separate(fitting.rows)) < _FEW_ROWS:
        from scipy.stats import beta

        worth = (separate + 1) / (rows + 1)
        low, high = beta.interval(0.95, rank * worth, (rows + 1 - rank) * worth)  # as the true coverage is distributed
        few = f"{_only(fitting.rows, fitting.samples, fitting)}, so the intervals may cover anything from {low:.0%} to"
        changes["warnings"] = (f"{few} {high:.0%} of new rows. {_MORE_ROWS}",)
    return calibration.model_copy(update=changes)


def _floor(errors: Values, changes: Values) -> float:
    """Return the floor with which the windows' errors are most nearly proportional to their mean change plus it.

    It is the likeliest for Laplace errors. It gives a constant window an interval, and it is large, which evens the
    intervals out, for a model that is as far off on small series as on large ones.
    """

    def misfit(floor: float) -> float:
        return float(np.log(changes + floor).mean() + np.log(np.mean(errors / (changes + floor))))

    return float(min(_FLOORS * changes.mean(), key=misfit)) if changes.any() and errors.any() else 1.0


def _refuse_non_finite(answers: Values, fitting: Fitting) -> None:
    if not np.isfinite(answers).all():
        raise InputError(
            f"Some of the model's answers on the {fitting.samples} are not numbers. Calibrate weights from before "
            "the run diverged."
        )

"""How well a model's probabilities decide between two classes, and whether they come true. No torch."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.experiment.calibration import positive_shares
from trainreel.engine.tasks.answers import Confusion
from trainreel.engine.tasks.intervals import Estimate, auc_estimate, share_estimate, wilson_bounds

_BINS = 10
_MOST_POINTS = 400


class Band(NamedTuple):
    """Points to draw, each with the 95% interval of its `y`."""

    x: Values
    y: Values
    low: Values
    high: Values


@dataclass(frozen=True, kw_only=True)
class DecisionCurves:
    """The counts at each threshold, from the highest to the lowest, and the areas under the curves that they make."""

    thresholds: Values
    """The thresholds. The first is infinite, and each other is the probability of some row."""
    hits: Values
    """For each threshold, the number of positive rows whose probability is at least that."""
    false_alarms: Values
    """For each threshold, the number of negative rows whose probability is at least that."""
    auc: Estimate
    average_precision: Estimate
    overlap: float
    """See `Confusion.overlap`."""

    @property
    def positives(self) -> int:
        return int(self.hits[-1])

    @property
    def negatives(self) -> int:
        return int(self.false_alarms[-1])

    def roc(self) -> Band:
        """Return the sensitivity against the share of negative rows that are taken for positive."""
        _, hits, false_alarms = self.to_draw()
        bounds = wilson_bounds(hits, self.positives, self.overlap)
        return Band(false_alarms / self.negatives, hits / self.positives, *bounds)

    def precision_recall(self) -> Band:
        _, hits, false_alarms = (counts[1:] for counts in self.to_draw())
        bounds = wilson_bounds(hits, hits + false_alarms, self.overlap)
        return Band(hits / self.positives, hits / (hits + false_alarms), *bounds)

    def threshold_for(self, sensitivity: float) -> float:
        """Return a threshold that should find this share of new positive rows, with the fewest false alarms.

        Finding k of n positives here finds k ÷ (n + 1) of new ones on average, so k is chosen by that.
        It is a round number well between two rows' probabilities. A row right at a threshold could fall on either
        side of it in an export, which rounds differently.
        """
        wanted = min(max(math.ceil((self.positives + 1) * sensitivity - 1e-9), 1), self.positives)
        first = int(np.searchsorted(self.hits, wanted))
        place = int(np.searchsorted(self.false_alarms, self.false_alarms[first], "right")) - 1
        found, left_out = np.append(self.thresholds, 0.0)[place : place + 2].tolist()
        middle, leeway = (found + left_out) / 2, (found - left_out) / 4
        rounded = (round_threshold(middle, digits) for digits in range(2, 14))
        return next((each for each in rounded if abs(each - middle) < leeway), found)

    def to_draw(self) -> tuple[Values, Values, Values]:
        """Return no more thresholds than a plot can show, from all over each class, with the hits and false alarms."""
        shares = np.linspace(0, 1, _MOST_POINTS)
        chosen = [
            np.searchsorted(counts, shares * counts[-1]) + step
            for counts in (self.hits, self.false_alarms)
            for step in (-1, 0)
        ]
        places = np.unique(np.clip([*np.concatenate(chosen), len(self.hits) - 1], 0, None))
        return self.thresholds[places], self.hits[places], self.false_alarms[places]


def round_threshold(threshold: float, digits: int) -> float:
    """Round a threshold to some digits, counted from the first that is not a leading 0 or 9."""
    if threshold < 0.9:
        return float(f"{threshold:.{digits}g}")
    return float(f"{1 - float(f'{1 - threshold:.{digits}g}'):.15g}")


def why_no_curves(confusion: Confusion) -> str:
    """Return why these answers for two classes have no ROC curve, or "" if they have one."""
    if absent := [name for name, rows in zip(confusion.names, confusion.support, strict=True) if not rows]:
        return f"None of these rows is of the class {absent[0]!r}, so they cannot show how well the two are told apart."
    if confusion.probabilities is None or not np.isfinite(confusion.probabilities).all():
        return "Some of the model's probabilities are not numbers. Go back to before the run diverged."
    return ""


def decision_curves(confusion: Confusion) -> DecisionCurves | None:
    """Return the curves of answers for two classes, or None if there are more, or if `why_no_curves` has a reason."""
    if confusion.positive is None or confusion.probabilities is None or why_no_curves(confusion):
        return None
    from sklearn.metrics import auc, average_precision_score, roc_curve

    is_positive = confusion.actual == confusion.positive
    shares = positive_shares(confusion.probabilities, confusion.positive)
    positives, negatives = int(is_positive.sum()), int((~is_positive).sum())
    false_share, sensitivity, thresholds = roc_curve(is_positive, shares, drop_intermediate=False)
    precision = average_precision_score(is_positive, shares)
    return DecisionCurves(
        thresholds=thresholds,
        hits=np.rint(sensitivity * positives).astype(np.int64),
        false_alarms=np.rint(false_share * negatives).astype(np.int64),
        auc=auc_estimate(float(auc(false_share, sensitivity)), positives, negatives, confusion.overlap),
        # It is a mean over the positive rows, so a share's interval serves (Boyd, Eng and Page, 2013).
        average_precision=share_estimate(precision * positives, positives, confusion.overlap),
        overlap=confusion.overlap,
    )


def rates(confusion: Confusion) -> dict[str, Estimate]:
    """Return the sensitivity, specificity and precision of the answers for two classes."""
    assert confusion.positive is not None
    (rejected, false_alarms), (missed, hits) = confusion.matrix(np.array([1 - confusion.positive, confusion.positive]))
    return {
        "sensitivity": share_estimate(hits, hits + missed, confusion.overlap),
        "specificity": share_estimate(rejected, rejected + false_alarms, confusion.overlap),
        "precision": share_estimate(hits, hits + false_alarms, confusion.overlap),
    }


class Reliability(NamedTuple):
    """A calibration plot: how often what the model said came true, in bins of the probability that it gave."""

    band: Band
    error: float
    """The mean distance between the two, over the rows. This is the expected calibration error."""


def reliability(confusion: Confusion) -> Reliability:
    """Bin the probability of the positive class or, with more than two classes, that of each row's answer."""
    if confusion.positive is None or confusion.probabilities is None:
        said, came_true = confusion.confidence, confusion.predicted == confusion.actual
    else:
        said = positive_shares(confusion.probabilities, confusion.positive)
        came_true = confusion.actual == confusion.positive
    said, came_true = said[np.isfinite(said)], came_true[np.isfinite(said)]
    bins = np.searchsorted(np.linspace(0, 1, _BINS + 1)[1:-1], said)
    filled = np.unique(bins)
    rows, sums, hits = (np.bincount(bins, weights)[filled] for weights in (None, said, came_true))
    error = float(np.abs(sums - hits).sum() / len(said)) if len(said) else math.nan
    return Reliability(Band(sums / rows, hits / rows, *wilson_bounds(hits, rows, confusion.overlap)), error)

"""What a model answered for each row of a split, and the scores that follow from that. No torch."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.timing import counted
from trainreel.engine.errors import listing
from trainreel.engine.monitoring.wording import metric_text, threshold_text
from trainreel.engine.tasks.intervals import Estimate, mean_share_estimate, share_estimate

MOST_CALIBRATED_CLASSES = 100
"""With more classes than this, keeping each row's probabilities would take too much memory."""
_MOST_NAMED = 20
_SHARES = ("Precision", "Recall", "F1")


class ScoreTable(NamedTuple):
    """The scores of each class or label, as the window and the report list them."""

    heading: str
    names: tuple[str, ...]
    shares: dict[str, Values]
    """Columns of shares, such as precision, by their titles. A share is NaN where it would be 0 of 0."""
    counts: dict[str, Values]


@dataclass(frozen=True)
class ClassPairs:
    """Pairs of an actual and a predicted class, by their numbers among `names`."""

    names: tuple[str, ...]
    actual: Values
    predicted: Values

    @property
    def times(self) -> Values:
        """How often each pair occurred."""
        return np.broadcast_to(1, len(self.actual))

    def _count(self, codes: Values, size: int, among: Values | slice = slice(None)) -> Values:
        return np.bincount(codes[among], self.times[among], size).astype(np.int64)

    @cached_property
    def support(self) -> Values:
        """The number of rows that each class really has."""
        return self._count(self.actual, len(self.names))

    @cached_property
    def hits(self) -> Values:
        """The number of each class's rows that were answered rightly."""
        return self._count(self.actual, len(self.names), self.actual == self.predicted)

    @property
    def accuracy(self) -> float:
        return float(self.hits.sum() / max(self.support.sum(), 1))

    def per_class(self) -> tuple[Values, Values, Values]:
        """Return precision, recall and F1. Each is NaN where it would be 0 of 0."""
        return _precision_recall_f1(self.hits, self._count(self.predicted, len(self.names)), self.support)

    def matrix(self, classes: Values) -> Values:
        """Return the counts among these classes, with a row for each actual one."""
        places = np.full(len(self.names), -1)
        places[classes] = np.arange(count := len(classes))
        rows, columns = places[self.actual], places[self.predicted]
        inside = (rows >= 0) & (columns >= 0)
        return self._count(rows * count + columns, count**2, inside).reshape(count, count)

    def most_confused(self, count: int, around: int | None = None) -> Values:
        """Return the classes in the commonest mistakes, or in those of one class, in their own order."""
        wrong = self.actual != self.predicted
        if around is not None:
            wrong &= (self.actual == around) | (self.predicted == around)
        pairs, places = np.unique(self.actual[wrong] * len(self.names) + self.predicted[wrong], return_inverse=True)
        times = np.bincount(places, self.times[wrong])
        involved = np.column_stack(np.divmod(pairs[np.argsort(-times, kind="stable")][:count], len(self.names)))
        ranked = [*([] if around is None else [around]), *involved.ravel().tolist(), *range(len(self.names))]
        return np.sort(list(dict.fromkeys(ranked))[:count])


@dataclass(frozen=True)
class Confusion(ClassPairs):
    """Each row's actual and predicted class."""

    confidence: Values
    """The probability of the predicted class."""
    probabilities: Values | None = None
    """(rows, classes), unless there are over `MOST_CALIBRATED_CLASSES`."""
    _: KW_ONLY
    positive: int | None = None
    """The class that is to be found, if there are two."""
    threshold: float | None = None
    """The least probability at which the positive class was answered. With None, the likelier class was."""
    rare: tuple[int, ...] = ()
    """The classes that are rare in the run's data."""
    is_balanced: bool = False
    """Whether the run's headline is the balanced accuracy."""
    overlap: float = 1
    """How many rows count as one in an interval, since they are windows that overlap."""

    @property
    def interval(self) -> tuple[float, float]:
        """The accuracy's 95% interval."""
        return share_estimate(int(self.hits.sum()), len(self.actual), self.overlap)[1:]

    def scores(self) -> dict[str, float]:
        """Return the metrics that follow from the answers, by the names that a run records them under."""
        scores = {"accuracy": self.accuracy, "balanced_accuracy": _mean_of_known(self.per_class()[1])}
        if self.probabilities is not None:
            of_actual = self.probabilities[np.arange(len(self.actual)), self.actual]
            scores["brier_score"] = float(
                np.mean(np.square(self.probabilities).sum(1) - 2 * of_actual + 1, dtype=float)
            )
        return scores

    def table(self) -> ScoreTable:
        shares = dict(zip(_SHARES, self.per_class(), strict=True))
        return ScoreTable("Class", self.names, shares, {"Rows": self.support})

    def summary(self) -> str:
        classes = np.count_nonzero(self.support)
        if self.is_balanced and classes < 2:
            return f"No balanced accuracy, since all these rows are of the class {self.names[self.actual[0]]!r}"
        if self.is_balanced:
            title = "Balanced accuracy"
            value, low, high = mean_share_estimate(self.hits, self.support, self.overlap)
            trivial, of_trivial = 1 / classes, "chance"
        else:
            title, value, (low, high) = "Accuracy", self.accuracy, self.interval
            trivial, of_trivial = self.support.max() / len(self.actual), "the commonest class's share"
        rule = "" if self.threshold is None else f" at the threshold {threshold_text(self.threshold)}"
        verdict = f": not clearly above {of_trivial}, {trivial:.1%}" if low <= trivial else ""
        counting = ", with overlapping windows counted as one" if self.overlap > 1 else ""
        return f"{title} {value:.2%}{rule}, 95% interval {low:.1%} to {high:.1%}{counting}{verdict}"

    def misses(self) -> str:
        """Return in words how many rows of the rare classes were missed, or "" if no class is rare."""
        present = [number for number in self.rare if self.support[number]]
        if not present:
            names = listing((repr(self.names[number]) for number in self.rare), "or")
            return names and f"No row here is of the rare class {names}, so these rows cannot show whether it is found."
        missed = self.support - self.hits
        total = int(self.support[present].sum())
        opening = f"It missed {missed[present].sum():,} of {counted(total, 'row')} of the rare class"
        if len(present) > 1:
            worst = sorted(present, key=lambda number: -missed[number] / self.support[number])
            each = (f"{missed[number]:,} of {self.support[number]:,} of {self.names[number]!r}" for number in worst)
            return f"{opening}es: {listing(each, most=4)}."
        [rare] = present
        mistaken, others = np.count_nonzero(self.predicted == rare) - self.hits[rare], len(self.actual) - total
        return f"{opening} {self.names[rare]!r}, and gave that class to {mistaken:,} of {others:,} others."

    def in_words(self, row: int) -> tuple[str, str]:
        return self.names[self.actual[row]], self.names[self.predicted[row]]


@dataclass(frozen=True)
class Overlap(ClassPairs):
    """How often each class was taken for each, over all the pixels or positions of a split."""

    counts: Values
    unit: str
    """What is counted, such as "pixels"."""

    @property
    def times(self) -> Values:
        return self.counts

    @property
    def iou(self) -> Values:
        """Each class's intersection over union, or NaN if it is neither there nor predicted."""
        f1 = self.per_class()[2]
        iou: Values = f1 / (2 - f1)
        return iou

    def table(self) -> ScoreTable:
        precision, recall, _ = self.per_class()
        shares = {"Precision": precision, "Recall": recall, "IoU": self.iou}
        return ScoreTable("Class", self.names, shares, {self.unit.capitalize(): self.support})

    def summary(self) -> str:
        commonest = self.support.max() / max(self.support.sum(), 1)
        return (
            f"Mean IoU {_mean_of_known(self.iou):.2%}. Accuracy {self.accuracy:.2%} of {self.unit}, "
            f"where the commonest class has {commonest:.1%}"
        )


@dataclass(frozen=True)
class Labelling:
    """Which labels each row has and which it was given, as booleans shaped (rows, labels)."""

    names: tuple[str, ...]
    actual: Values
    predicted: Values

    def per_label(self) -> tuple[Values, Values, Values]:
        """Return precision, recall and F1. Each is NaN where it would be 0 of 0."""
        return _precision_recall_f1((self.actual & self.predicted).sum(0), self.predicted.sum(0), self.actual.sum(0))

    def table(self) -> ScoreTable:
        masks = {
            "Rows": self.actual,
            "Missed": self.actual & ~self.predicted,
            "Wrongly given": self.predicted & ~self.actual,
        }
        shares = dict(zip(_SHARES, self.per_label(), strict=True))
        return ScoreTable("Label", self.names, shares, {title: rows.sum(0) for title, rows in masks.items()})

    def summary(self) -> str:
        right = self.actual == self.predicted
        micro_f1 = 2 * (self.actual & right).sum() / max(self.actual.sum() + self.predicted.sum(), 1)
        return (
            f"Micro F1 {micro_f1:.2%}. Mean F1 of the labels {_mean_of_known(self.per_label()[2]):.2%}. "
            f"Accuracy {right.mean():.2%} of answers; all labels are right in {right.all(1).mean():.1%} of rows"
        )

    def in_words(self, row: int) -> tuple[str, str]:
        actual, predicted = (
            "; ".join(self.names[label] for label in np.flatnonzero(given[row])[:_MOST_NAMED]) or "none"
            for given in (self.actual, self.predicted)
        )
        return actual, predicted


def _precision_recall_f1(hits: Values, chosen: Values, support: Values) -> tuple[Values, Values, Values]:
    with np.errstate(invalid="ignore"):
        return hits / chosen, hits / support, 2 * hits / (chosen + support)


def _mean_of_known(shares: Values) -> float:
    known = shares[~np.isnan(shares)]
    return float(known.mean()) if known.size else math.nan


@dataclass(frozen=True)
class Fit:
    """Each row's actual and predicted numbers, as (rows, targets) in the targets' units."""

    names: tuple[str, ...]
    actual: Values
    predicted: Values
    _: KW_ONLY
    margins: tuple[float, ...] = ()
    """If there are prediction intervals, how far each target's reaches on either side of the prediction."""

    @property
    def targets(self) -> tuple[str, ...]:
        """The targets that a user chooses among. They are the columns, except in a forecast, which has one per step."""
        return self.names

    @property
    def row_margins(self) -> Values:
        """How far each interval reaches on either side of its prediction, shaped like `predicted`."""
        return np.broadcast_to(self.margins, self.predicted.shape)

    @property
    def has_equal_margins(self) -> bool:
        """Whether there are intervals, and each row's reach as far as the `margins` say."""
        return bool(self.margins)

    @property
    def is_covered(self) -> Values:
        """For each actual value, whether it lies within its interval."""
        is_covered: Values = np.abs(self.actual - self.predicted) <= self.row_margins
        return is_covered

    def target_errors(self, target: int) -> tuple[float, float, float]:
        """Return the `errors` of one of the `targets`."""
        return self.errors(target)

    def coverage(self, target: int | None = None) -> Estimate:
        """Return the share of one target's values, or of all, that lie within their intervals."""
        is_covered = self.is_covered
        share = is_covered.mean() if target is None else is_covered[:, target].mean()
        return share_estimate(share * len(is_covered), len(is_covered))

    def errors(self, target: int) -> tuple[float, float, float]:
        """Return the RMSE, mean absolute error and R², which is NaN if the target does not vary."""
        actual = self.actual[:, target]
        residuals = actual - self.predicted[:, target]
        with np.errstate(all="ignore"):
            squared = np.mean(residuals**2)
            explained = 1 - squared / actual.var() if (actual != actual[:1]).any() else math.nan
            return float(np.sqrt(squared)), float(np.abs(residuals).mean()), float(explained)

    def points(self, target: int, most: int) -> Values:
        """Return the rows to draw: spread evenly, but always with the largest errors."""
        errors = np.abs(self.actual[:, target] - self.predicted[:, target])
        if len(errors) <= most:
            return np.arange(len(errors))
        return np.union1d(np.linspace(0, len(errors) - 1, most).astype(int), np.argsort(errors)[-most // 10 :])

    def _errors_text(self, target: int, *, r2_against: str = "") -> str:
        rmse, absolute, r2 = self.target_errors(target)
        errors = f"RMSE {rmse:.4g}, mean absolute error {absolute:.4g}"
        return f"{errors}, R² {r2:.3f}{r2_against}" if math.isfinite(r2) else errors

    def summary(self, target: int) -> str:
        errors = self._errors_text(target)
        if not self.margins:
            return errors
        return (
            f"{errors}. The intervals of ± {self.margins[target]:.4g} cover {self.coverage(target).value:.1%} of rows"
        )

    def in_words(self, row: int) -> tuple[str, str]:
        actual, predicted = (
            "; ".join(metric_text("", value) for value in values[row, :4]) for values in (self.actual, self.predicted)
        )
        return actual, predicted


@dataclass(frozen=True)
class PooledFit(Fit):
    """The fit of a target that has too many values to list, as one column: a few values of each row, to draw."""

    means: Values
    """For each row: its mean squared error, its mean absolute error, and its target's mean and variance."""

    def errors(self, target: int) -> tuple[float, float, float]:
        squared, absolute, _, variance = self.means.mean(0)
        with np.errstate(all="ignore"):
            return float(np.sqrt(squared)), float(absolute), float(1 - squared / (variance + self.means[:, 2].var()))

    def in_words(self, row: int) -> tuple[str, str]:
        return "", ""


class Maps(NamedTuple):
    """A batch's targets and answers as images: in the target's units with the channels first, or as class numbers."""

    actual: Values
    predicted: Values
    are_classes: bool


@runtime_checkable
class GivesMaps(Protocol):
    """A task whose answers may be images."""

    def maps(self, predicted: Values, target: Values) -> Maps | None:
        """Return a batch's `read_output` and its target as images, if they are."""


@dataclass(frozen=True)
class Answers:
    """A model's answers beside the actual ones, in each form that its task can give. A view shows those it finds."""

    confusion: Confusion | None = None
    fit: Fit | None = None
    labelling: Labelling | None = None
    overlap: Overlap | None = None

    @property
    def pairs(self) -> ClassPairs | None:
        """The answers in a form that a confusion matrix can be drawn from, if they have one."""
        return self.confusion or self.overlap

    @property
    def can_be_calibrated(self) -> bool:
        """Whether each row has the probabilities of its classes, or a few numbers."""
        if self.confusion is not None:
            return self.confusion.probabilities is not None
        return self.fit is not None and not isinstance(self.fit, PooledFit)

    def table(self) -> ScoreTable | None:
        form = self.confusion or self.labelling or self.overlap
        return form.table() if form else None

    def summary(self, target: int = 0) -> str:
        """Return the main scores as a line of text. `target` picks one of several numeric targets."""
        if form := self.confusion or self.labelling or self.overlap:
            return form.summary()
        return self.fit.summary(target) if self.fit else ""

    def in_words(self, row: int) -> tuple[str, str]:
        """Return a row's actual and predicted answer."""
        form = self.confusion or self.labelling or self.fit
        return form.in_words(row) if form else ("", "")


@dataclass(frozen=True)
class Baseline:
    """A simple model's scores on the validation rows or, if there are none, on the training rows."""

    name: str
    scores: dict[str, float]

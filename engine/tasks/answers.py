"""What a model answered for each row of a split, and the scores that follow from that. No torch."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.monitoring.wording import metric_text

_Z = 1.959963984540054


@dataclass(frozen=True)
class Confusion:
    """Each row's actual and predicted class, by their numbers among `names`."""

    names: tuple[str, ...]
    actual: Values
    predicted: Values
    confidence: Values
    """The probability of the predicted class."""

    @cached_property
    def support(self) -> Values:
        return np.bincount(self.actual, minlength=len(self.names))

    @cached_property
    def hits(self) -> Values:
        return np.bincount(self.actual[self.actual == self.predicted], minlength=len(self.names))

    @property
    def accuracy(self) -> float:
        return float(self.hits.sum() / len(self.actual))

    @property
    def interval(self) -> tuple[float, float]:
        """The accuracy's 95% Wilson interval, which holds up near 100% and with few rows."""
        rows, share = len(self.actual), self.accuracy
        centre, half = share + _Z**2 / (2 * rows), _Z * math.sqrt(share * (1 - share) / rows + _Z**2 / (4 * rows**2))
        return (centre - half) / (1 + _Z**2 / rows), (centre + half) / (1 + _Z**2 / rows)

    def per_class(self) -> tuple[Values, Values, Values]:
        """Return precision, recall and F1. Each is NaN where it would be 0 of 0."""
        chosen = np.bincount(self.predicted, minlength=len(self.names))
        with np.errstate(invalid="ignore"):
            return self.hits / chosen, self.hits / self.support, 2 * self.hits / (chosen + self.support)

    def matrix(self, classes: Values) -> Values:
        """Return the counts among these classes, with a row for each actual one."""
        places = np.full(len(self.names), -1)
        places[classes] = np.arange(count := len(classes))
        rows, columns = places[self.actual], places[self.predicted]
        inside = (rows >= 0) & (columns >= 0)
        return np.bincount(rows[inside] * count + columns[inside], minlength=count**2).reshape(count, count)

    def most_confused(self, count: int, around: int | None = None) -> Values:
        """Return the classes in the commonest mistakes, or in those of one class, in their own order."""
        wrong = self.actual != self.predicted
        if around is not None:
            wrong &= (self.actual == around) | (self.predicted == around)
        pairs, times = np.unique(self.actual[wrong] * len(self.names) + self.predicted[wrong], return_counts=True)
        involved = np.column_stack(np.divmod(pairs[np.argsort(-times, kind="stable")][:count], len(self.names)))
        ranked = [*([] if around is None else [around]), *involved.ravel().tolist(), *range(len(self.names))]
        return np.sort(list(dict.fromkeys(ranked))[:count])

    def summary(self) -> str:
        low, high = self.interval
        commonest = self.support.max() / len(self.actual)
        verdict = f": not clearly above the commonest class's share, {commonest:.1%}" if low <= commonest else ""
        return f"Accuracy {self.accuracy:.2%}, 95% interval {low:.1%} to {high:.1%}{verdict}"

    def in_words(self, row: int) -> tuple[str, str]:
        return self.names[self.actual[row]], self.names[self.predicted[row]]


@dataclass(frozen=True)
class Fit:
    """Each row's actual and predicted numbers, as (rows, targets) in the targets' units."""

    names: tuple[str, ...]
    actual: Values
    predicted: Values

    def errors(self, target: int) -> tuple[float, float, float]:
        """Return the RMSE, mean absolute error and R²."""
        actual = self.actual[:, target]
        residuals = actual - self.predicted[:, target]
        with np.errstate(all="ignore"):
            squared = np.mean(residuals**2)
            return float(np.sqrt(squared)), float(np.abs(residuals).mean()), float(1 - squared / actual.var())

    def points(self, target: int, most: int) -> Values:
        """Return the rows to draw: spread evenly, but always with the largest errors."""
        errors = np.abs(self.actual[:, target] - self.predicted[:, target])
        if len(errors) <= most:
            return np.arange(len(errors))
        return np.union1d(np.linspace(0, len(errors) - 1, most).astype(int), np.argsort(errors)[-most // 10 :])

    def summary(self, target: int) -> str:
        return "RMSE {:.4g}, mean absolute error {:.4g}, R² {:.3f}".format(*self.errors(target))

    def in_words(self, row: int) -> tuple[str, str]:
        actual, predicted = (
            "; ".join(metric_text("", value) for value in values[row, :4]) for values in (self.actual, self.predicted)
        )
        return actual, predicted


@dataclass(frozen=True)
class Answers:
    """A model's answers beside the actual ones, in each form that its task can give. A view shows those it finds."""

    confusion: Confusion | None = None
    fit: Fit | None = None

    def summary(self, target: int = 0) -> str:
        """Return the main scores as a line of text. `target` picks one of several numeric targets."""
        if self.confusion:
            return self.confusion.summary()
        return self.fit.summary(target) if self.fit else ""

    def in_words(self, row: int) -> tuple[str, str]:
        """Return a row's actual and predicted answer."""
        form = self.confusion or self.fit
        return form.in_words(row) if form else ("", "")


@dataclass(frozen=True)
class Baseline:
    """A simple model's scores on the validation rows or, if there are none, on the training rows."""

    name: str
    scores: dict[str, float]

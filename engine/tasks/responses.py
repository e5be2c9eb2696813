"""A model's answer as a few named numbers, which can be watched while its inputs are changed. No torch."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.timing import counted
from trainreel.engine.monitoring.wording import metric_text
from trainreel.engine.tasks.answers import Answers, PooledFit
from trainreel.engine.tasks.forecast_answers import ForecastFit

_LEAST_PROBABILITY = 1e-35
"""About the least that float32 holds, so that a model's own softmax gives no wild log-odds where it rounds to 0."""


@dataclass(frozen=True)
class Responses(ABC):
    """What the numbers stand for, and how they are scored against some rows' actual answers.

    Each `given` is a task's `read_output` for those rows, as (rows, names).
    """

    names: tuple[str, ...]
    actual: Values
    positive: int | None = None
    """The number of the positive class, if there are two classes and so only one is worth showing."""

    noun: ClassVar[str]
    """What each of the `names` is: "class", "label" or "target"."""
    are_probabilities: ClassVar[bool] = True
    are_rivals: ClassVar[bool] = False
    """Whether a row has exactly one of the names, so that they share one score."""
    measure: ClassVar[str]
    """The score in words. `key` is its name in JSON."""
    key: ClassVar[str]

    @abstractmethod
    def scores(self, given: Values) -> Values:
        """Return the score of each name, or one that they share. Higher is better, and NaN is unknown."""

    @abstractmethod
    def evidence(self, given: Values) -> Values:
        """Return the numbers on a scale that does not level off where the model is sure."""

    @property
    def strata(self) -> Values:
        """A number for each row, such that a sample of the rows should have the same count of each."""
        return np.zeros(len(self.actual), np.int64)

    def scope(self, number: int | None, scores: int) -> str:
        """Return the words that say what a score covers: the one with this number, or with None the mean of all."""
        if scores == 1:
            return ""
        return f", averaged over the {self.noun}s" if number is None else f" for {self.names[number]}"

    def title(self, number: int) -> str:
        return f"probability of {self.names[number]!r}"

    def heading(self, number: int) -> str:
        """Return the title as it begins a line."""
        title = self.title(number)
        return title[0].upper() + title[1:]

    def text(self, value: float) -> str:
        return f"{value:.1%}"

    def score_text(self, value: float) -> str:
        """Return a score, or a difference of two."""
        return f"{value:z.1%}"


class ClassResponses(Responses):
    """The probability of each class."""

    noun = "class"
    are_rivals = True
    measure = "the probability given to the right class, with each class counting equally"
    key = "balanced_probability"

    def scores(self, given: Values) -> Values:
        rows = np.bincount(self.actual)
        sums = np.bincount(self.actual, given[np.arange(len(given)), self.actual])
        return np.array([np.mean(sums[rows > 0] / rows[rows > 0])])

    def evidence(self, given: Values) -> Values:
        others = given.sum(1, keepdims=True) - given
        # That difference has lost all its digits for a class that is nearly certain.
        others[np.arange(len(given)), given.argmax(1)] = np.sort(given, 1)[:, :-1].sum(1)
        return _log_odds(given, others)

    @property
    def strata(self) -> Values:
        return self.actual


class LabelResponses(Responses):
    """The probability of each label."""

    noun = "label"
    measure = "the probability given to a label's right answer, with yes and no counting equally"
    key = "balanced_probability"

    def scores(self, given: Values) -> Values:
        has, lacks = self.actual, ~self.actual
        with np.errstate(invalid="ignore"):
            scores: Values = ((given * has).sum(0) / has.sum(0) + ((1 - given) * lacks).sum(0) / lacks.sum(0)) / 2
        return scores

    def evidence(self, given: Values) -> Values:
        return _log_odds(given, 1 - given)


class NumberResponses(Responses):
    """The prediction of each target, in its own units."""

    noun = "target"
    are_probabilities = False
    measure = "R²"
    key = "r2"

    def scores(self, given: Values) -> Values:
        variance = np.where(np.ptp(self.actual, axis=0) > 0, self.actual.var(0), np.nan)
        scores: Values = 1 - np.square(given - self.actual).mean(0) / variance
        return scores

    def evidence(self, given: Values) -> Values:
        return given

    def title(self, number: int) -> str:
        return f"predicted {self.names[number]}"

    def text(self, value: float) -> str:
        return metric_text("", value)

    def score_text(self, value: float) -> str:
        return f"{value:z.3f}"


@dataclass(frozen=True, kw_only=True)
class ForecastResponses(NumberResponses):
    """The prediction of each target at each step ahead, step by step. A target's steps share one score."""

    targets: tuple[str, ...]

    def scores(self, given: Values) -> Values:
        shape = -1, len(self.targets)
        return NumberResponses(self.targets, self.actual.reshape(shape)).scores(given.reshape(shape))

    def scope(self, number: int | None, scores: int) -> str:
        horizon = len(self.names) // len(self.targets)
        steps = f" over all {horizon:,} steps ahead" if horizon > 1 else ""
        if number is None and scores > 1:
            return f"{steps}, averaged over the targets"
        return f" for {self.targets[number or 0]}{steps}"

    def title(self, number: int) -> str:
        step, target = divmod(number, len(self.targets))
        return f"forecast of {self.targets[target]} at {counted(step + 1, 'step')} ahead"


def responses_of(answers: Answers) -> Responses | None:
    """Return the answers' responses, or None if an answer is an image, or only the user's code can read it."""
    confusion, labelling, fit = answers.confusion, answers.labelling, answers.fit
    if confusion is not None:
        return ClassResponses(confusion.names, confusion.actual, confusion.positive)
    if labelling is not None:
        return LabelResponses(labelling.names, labelling.actual)
    if isinstance(fit, ForecastFit):
        return ForecastResponses(fit.names, fit.actual, targets=fit.targets)
    return None if fit is None or isinstance(fit, PooledFit) else NumberResponses(fit.names, fit.actual)


def _log_odds(given: Values, others: Values) -> Values:
    odds: Values = np.log(np.maximum(given, _LEAST_PROBABILITY)) - np.log(np.maximum(others, _LEAST_PROBABILITY))
    return odds

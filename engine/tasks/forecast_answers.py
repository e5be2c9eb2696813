"""A forecast's answers on a split, and its errors beside the baselines'. No torch."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.monitoring.baseline_names import baseline_title, is_repeating, lead_text
from trainreel.engine.monitoring.wording import metric_text
from trainreel.engine.tasks.answers import Fit

_LEAST_GAIN = 0.01  # one this small comes by chance, from choosing the best weights
NOTABLE_GAIN = 0.05
_STANDARD_ERRORS = 2


@dataclass(frozen=True, kw_only=True)
class ForecastErrors:
    """The errors on all of a split's windows, in the targets' units. Among the models, the network is the first."""

    baselines: tuple[str, ...]
    is_held: Values
    """For each window, whether the answers have its values."""
    worst: Values
    """For each window, the actual and the predicted value where it is furthest off."""
    squares: Values
    """The mean squared errors, as (models, horizon, targets)."""
    means: Values
    """The network's mean absolute error, and the mean of the centred target and of its square, shaped likewise."""
    by_block: Values
    """The mean squared errors in blocks of consecutive windows, as (blocks, models)."""

    @classmethod
    def of(cls, baselines: tuple[str, ...], *columns: Values) -> Self:
        """Take the columns of one tally, or of several that were joined. It may lack the last of `baselines`."""
        is_held, worst, squares, sums, by_block = columns
        means = {"squares": squares.sum(0) / len(is_held), "means": sums.sum(0) / len(is_held)}
        return cls(
            baselines=baselines[: by_block.shape[1] - 1], is_held=is_held, worst=worst, by_block=by_block, **means
        )

    @property
    def rmse(self) -> Values:
        """Each model's, over all steps and targets."""
        rmse: Values = np.sqrt(self.squares.mean((1, 2)))
        return rmse

    @property
    def of_baselines(self) -> dict[str, float]:
        return dict(zip(self.baselines, self.rmse[1:].tolist(), strict=True))

    def lead(self, baseline: str) -> float:
        """Return by how much the network's RMSE is below a baseline's, or 0 if chance could make the difference.

        Neighbouring windows err alike, so chance is judged by how the difference varies from block to block.
        """
        model = 1 + self.baselines.index(baseline)
        own, other = self.rmse[[0, model]].tolist()
        if not math.isfinite(own):
            return -math.inf
        if abs(other - own) <= _LEAST_GAIN * other or len(self.by_block) < 2:
            return 0.0
        leads = np.sqrt(self.by_block[:, model]) - np.sqrt(self.by_block[:, 0])
        by_chance = _STANDARD_ERRORS * leads.std(ddof=1) / math.sqrt(len(leads))
        return float(other - own) if np.sign(other - own) * leads.mean() > by_chance else 0.0

    def rival(self) -> tuple[str, float]:
        """Return the baseline to speak of, with the network's `lead`.

        It is the best one that the network does not beat, or else the best of all. Among the unbeaten, those that
        only repeat a value come first, and any that are undecided last.
        """
        ranked = sorted(self.baselines, key=self.of_baselines.__getitem__)
        unbeaten = [name for name in ranked if self.lead(name) <= 0]
        name = min(unbeaten, key=lambda each: (self.is_undecided(each), not is_repeating(each)), default=ranked[0])
        return name, self.lead(name)

    def is_undecided(self, baseline: str) -> bool:
        """Say whether the network is well ahead of a baseline, but on too few windows to be sure of that."""
        return self.lead(baseline) == 0 and bool(self.rmse[0] < (1 - NOTABLE_GAIN) * self.of_baselines[baseline])

    def compared(self, *, is_picked: bool) -> str:
        """Say in a sentence how the network does against its `rival`."""
        name, lead = self.rival()
        if self.is_undecided(name):
            return f"The network is ahead of {baseline_title(name)}, but on so few windows that may be luck."
        return lead_text(name, lead, is_picked=is_picked)


@dataclass(frozen=True, kw_only=True)
class ForecastFit(Fit):
    """A fit with a row for each window that is held, and a column for each step ahead and target, step by step."""

    columns: tuple[str, ...]
    """The table's columns that are forecast."""
    tallied: ForecastErrors | None
    """If these are the answers of a whole split. A large one holds only every so many of its windows."""

    @property
    def targets(self) -> tuple[str, ...]:
        return self.columns

    @property
    def horizon(self) -> int:
        return len(self.names) // len(self.columns)

    def by_step(self, values: Values | tuple[float, ...], target: int) -> Values:
        """Return one target's part of `actual`, `predicted` or `margins`, with the steps ahead on the last axis."""
        return np.asarray(values)[..., target :: len(self.columns)]

    def target_errors(self, target: int) -> tuple[float, float, float]:
        """Pool the steps ahead."""
        if self.tallied is None:
            pooled = (self.by_step(values, target).reshape(-1, 1) for values in (self.actual, self.predicted))
            return Fit(self.columns[target : target + 1], *pooled).errors(0)
        squared = self.tallied.squares[0, :, target].mean()
        absolute, mean, mean_square = self.tallied.means[..., target].mean(1)
        with np.errstate(all="ignore"):
            return float(np.sqrt(squared)), float(absolute), float(1 - squared / max(mean_square - mean**2, 0))

    def summary(self, target: int) -> str:
        if self.horizon == 1:
            return super().summary(target)
        errors = "RMSE {:.4g}, mean absolute error {:.4g}, R² {:.3f}".format(*self.target_errors(target))
        errors += f", over {self.horizon:,} steps ahead"
        if not self.margins:
            return errors
        distances = np.abs(self.by_step(self.actual, target) - self.by_step(self.predicted, target))
        return f"{errors}. The intervals cover {np.mean(distances <= self.by_step(self.margins, target)):.1%}"

    def in_words(self, row: int) -> tuple[str, str]:
        """Give the value that is furthest off."""
        if self.tallied is not None:
            actual, predicted = self.tallied.worst[row]
        else:
            place = np.abs(self.actual[row] - self.predicted[row]).argmax()
            actual, predicted = self.actual[row, place], self.predicted[row, place]
        return metric_text("", actual), metric_text("", predicted)

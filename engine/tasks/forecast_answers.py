"""A forecast's answers on a split, and its errors beside the baselines'. No torch."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.monitoring.baseline_names import NOTABLE_GAIN, is_repeating, lead_text, undecided_text
from trainreel.engine.monitoring.wording import metric_text
from trainreel.engine.tasks.answers import Fit

_LEAST_GAIN = 0.01  # one this small comes by chance, from choosing the best weights
_STANDARD_ERRORS = 2
_ROUNDING = 1e-12


class SeriesSums(NamedTuple):
    """Sums over the windows and steps ahead of each series that has any, as (series, targets)."""

    values: Values
    """How many values were forecast."""
    targets: Values
    target_squares: Values
    squares: Values
    """The sums of the network's squared errors."""
    last_value_squares: Values


class SeriesErrors(NamedTuple):
    """One series' RMSE over all steps and targets, beside that of repeating its last value."""

    rmse: float
    last_value: float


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
    absolute: Values
    """The network's mean absolute errors, as (horizon, targets)."""
    by_block: Values
    """The mean squared errors in blocks of consecutive windows, as (blocks, models)."""
    changes: Values
    """The `mean_changes` of each window that is held."""
    series: Values
    """The numbers of the series that have any of the windows."""
    sums: SeriesSums

    @classmethod
    def of(cls, baselines: tuple[str, ...], *columns: Values) -> Self:
        """Build from the columns of one tally, or of several that were joined.

        They may lack the last of `baselines`.
        """
        is_held, worst, squares, absolute, by_block, changes, numbers, by_series = columns
        series, places = np.unique(numbers, return_inverse=True)
        sums = np.zeros((len(series), *by_series.shape[1:]))
        np.add.at(sums, places, by_series)
        return cls(
            baselines=baselines[: by_block.shape[1] - 1],
            is_held=is_held,
            worst=worst,
            squares=squares.sum(0) / len(is_held),
            absolute=absolute.sum(0) / len(is_held),
            by_block=by_block,
            changes=changes,
            series=series,
            sums=SeriesSums(*sums.swapaxes(0, 1)),
        )

    @property
    def by_step(self) -> list[float]:
        """The network's RMSE at each step ahead, over all targets."""
        return [math.sqrt(squared) for squared in self.squares[0].mean(1)]

    @property
    def by_series(self) -> dict[int, SeriesErrors]:
        """Each series' errors, by its number."""
        sums = self.sums
        own, last = (np.sqrt((each / sums.values).mean(1)).tolist() for each in (sums.squares, sums.last_value_squares))
        return dict(zip(self.series.tolist(), map(SeriesErrors, own, last), strict=True))

    def r2(self, target: int) -> float:
        """Return R² against each series' own mean, or NaN if none varies. Telling their sizes apart earns nothing."""
        values, sums, squares, errors, _ = (each[:, target] for each in self.sums)
        variation = float((squares - sums**2 / values).sum())
        return 1 - float(errors.sum()) / variation if variation > _ROUNDING * squares.sum() else math.nan

    @property
    def rmse(self) -> Values:
        """Each model's RMSE over all steps and targets, the network's first."""
        rmse: Values = np.sqrt(self.squares.mean((1, 2)))
        return rmse

    @property
    def of_baselines(self) -> dict[str, float]:
        """Each baseline's RMSE, by its name."""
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
        """Return the baseline that a verdict should name, with the network's `lead` over it.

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
            return undecided_text(name, "on so few windows that")
        return lead_text(name, lead, is_picked=is_picked)


@dataclass(frozen=True, kw_only=True)
class ForecastFit(Fit):
    """A fit with a row for each window that is held, and a column for each step ahead and target, step by step."""

    columns: tuple[str, ...]
    """The table's columns that are forecast."""
    tallied: ForecastErrors | None
    """The errors on all windows, if these are a whole split's answers. A large split holds only some windows."""
    floors: tuple[float, ...] = ()
    """See `Calibration.floors`."""

    @property
    def row_margins(self) -> Values:
        if not self.floors or self.tallied is None:
            return super().row_margins
        margins: Values = np.tile(self.tallied.changes + self.floors, self.horizon) * self.margins
        return margins

    @property
    def has_equal_margins(self) -> bool:
        return bool(self.margins) and not self.floors

    @property
    def targets(self) -> tuple[str, ...]:
        return self.columns

    @property
    def horizon(self) -> int:
        return len(self.names) // len(self.columns)

    def by_step(self, values: Values | tuple[float, ...], target: int) -> Values:
        """Return one target's part of an array such as `actual` or `margins`, with the steps ahead on the last axis."""
        return np.asarray(values)[..., target :: len(self.columns)]

    def target_errors(self, target: int) -> tuple[float, float, float]:
        """Return one target's RMSE, mean absolute error and R², over all the steps ahead."""
        if self.tallied is None:
            pooled = (self.by_step(values, target).reshape(-1, 1) for values in (self.actual, self.predicted))
            return Fit(self.columns[target : target + 1], *pooled).errors(0)
        squared = self.tallied.squares[0, :, target].mean()
        return math.sqrt(squared), float(self.tallied.absolute[:, target].mean()), self.tallied.r2(target)

    @property
    def _series_count(self) -> int:
        return len(self.tallied.series) if self.tallied else 1

    @property
    def pooled_text(self) -> str:
        """What a target's scores pool, such as "steps 1 to 7 ahead and 5 series", or ""."""
        steps = [f"steps 1 to {self.horizon:,} ahead"] if self.horizon > 1 else []
        return " and ".join(steps + ([f"{self._series_count:,} series"] if self._series_count > 1 else []))

    def summary(self, target: int) -> str:
        errors = self._errors_text(target, r2_against=" against each series' own mean" * (self._series_count > 1))
        errors += f", over {self.pooled_text}" if self.pooled_text else ""
        if not self.margins:
            return errors
        size = f" of ± {self.margins[target]:.4g}" if self.horizon == 1 and self.has_equal_margins else ""
        return f"{errors}. The intervals{size} cover {self.by_step(self.is_covered, target).mean():.1%}"

    def in_words(self, row: int) -> tuple[str, str]:
        """Return the actual and the predicted value at the step where a window's forecast is furthest off."""
        if self.tallied is not None:
            actual, predicted = self.tallied.worst[row]
        else:
            place = np.abs(self.actual[row] - self.predicted[row]).argmax()
            actual, predicted = self.actual[row, place], self.predicted[row, place]
        return metric_text("", actual), metric_text("", predicted)

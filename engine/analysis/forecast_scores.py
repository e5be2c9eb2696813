"""A forecast's RMSE by step ahead and by series, as `evaluate` gives it. No torch."""

import math
from typing import Any

from trainreel.engine.analysis.results import Results
from trainreel.engine.data.prepare.window_checks import windows_of
from trainreel.engine.experiment.records import finite_or_none
from trainreel.engine.monitoring.wording import metric_text
from trainreel.engine.tasks.forecast_answers import ForecastFit, SeriesErrors

_MOST_SERIES = 8


def forecast_json(found: Results) -> dict[str, Any]:
    """Return the RMSE of every step and, if there are several, of every series. Only a forecast has any."""
    fit = found.answers.fit
    if not isinstance(fit, ForecastFit) or fit.tallied is None:
        return {}
    by_series = {
        name: {"rmse": finite_or_none(errors.rmse), "last value": finite_or_none(errors.last_value)}
        for name, errors in _by_series(found, fit).items()
    }
    by_step = {"rmse_by_step": [finite_or_none(rmse) for rmse in fit.tallied.by_step]}
    return {**by_step, "rmse_by_series": by_series} if by_series else by_step


def forecast_facts(found: Results) -> list[tuple[str, str]]:
    """Return the RMSE of the first and the last step, and of the series that gain least on their last value."""
    fit = found.answers.fit
    if not isinstance(fit, ForecastFit) or fit.tallied is None:
        return []
    facts = []
    if len(fit.targets) > 1 and fit.pooled_text:  # the line of a single target says so itself
        facts.append(("", f"These pool {fit.pooled_text}. Those below are of the targets together."))
    if fit.horizon > 1:
        first, *_, last = (metric_text("rmse", rmse) for rmse in fit.tallied.by_step)
        facts.append(("By step", f"RMSE {first} at step 1, and {last} at step {fit.horizon:,}"))
    ranked = sorted(_by_series(found, fit).items(), key=lambda item: -_share_of_last_value(item[1]))
    for name, errors in ranked[:_MOST_SERIES]:
        own, last = (metric_text("rmse", rmse) for rmse in errors)
        facts.append(("Series", f"{name}: RMSE {own}, against {last} for the last value"))
    if len(ranked) > _MOST_SERIES:
        facts.append(("", f"Of {len(ranked):,} series, those do worst against the last value. --json has them all."))
    return facts


def _by_series(found: Results, fit: ForecastFit) -> dict[str, SeriesErrors]:
    """Return each series' errors by its name, or none if the data is of one series."""
    if found.windows is None or fit.tallied is None:
        return {}
    arrays, _ = windows_of(found.windows.lines.splits["train" if found.pooled else found.split])
    names = arrays.series.grid.names
    return {names[number]: errors for number, errors in fit.tallied.by_series.items()} if len(names) > 1 else {}


def _share_of_last_value(errors: SeriesErrors) -> float:
    if errors.last_value:
        return errors.rmse / errors.last_value
    return math.inf if errors.rmse else 1.0

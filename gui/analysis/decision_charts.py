"""The charts of the Decisions page."""

import numpy as np

from trainreel.engine.analysis.decisions import Band, DecisionCurves, reliability
from trainreel.engine.arrays import Values
from trainreel.engine.tasks.answers import Confusion, Fit
from trainreel.engine.tasks.forecast_answers import ForecastFit
from trainreel.engine.tasks.intervals import Estimate
from trainreel.gui.plots.chart import Chart
from trainreel.gui.plots.threshold_chart import ThresholdChart, log_odds
from trainreel.gui.widgets.theme import theme

_WHOLE = np.array([0.0, 1.0])
_POINTS = 1500
_USUAL_COVERAGE = 0.9
_COVERAGES = np.linspace(0.5, 0.99, 50)


def draw_threshold(chart: ThresholdChart, curves: DecisionCurves, threshold: float, *, is_movable: bool) -> None:
    """Draw the sensitivity and the specificity at every threshold, and the present one."""
    colours = theme()
    thresholds, hits, false_alarms = curves.to_draw()
    chart.begin_at(threshold, thresholds[1:], is_movable=is_movable)
    # Between two rows' probabilities, the counts are those of the higher.
    steps = np.append(np.repeat(log_odds(np.minimum(thresholds, 1)), 2)[1:], log_odds(np.zeros(1)))
    lines = {"sensitivity": hits / curves.positives, "specificity": 1 - false_alarms / curves.negatives}
    for (name, shares), colour in zip(lines.items(), (colours.runs[0], colours.runs[3]), strict=True):
        chart.line(steps, np.repeat(shares, 2), colour, 2)
        chart.key(name, colour)
    chart.guide(log_odds(np.array([threshold]))[0], "", colours.text, upright=True)


def draw_roc(chart: Chart, curves: DecisionCurves, rates: dict[str, Estimate]) -> None:
    chart.begin("ROC: sensitivity", "1 − specificity", _WHOLE, _WHOLE)
    _draw_curve(chart, curves.roc(), _WHOLE, (1 - rates["specificity"].value, rates["sensitivity"].value))


def draw_precision_recall(chart: Chart, curves: DecisionCurves, rates: dict[str, Estimate]) -> None:
    chart.begin("Precision", "sensitivity (recall)", _WHOLE, _WHOLE)
    by_chance = np.full(2, curves.positives / (curves.positives + curves.negatives))
    _draw_curve(chart, curves.precision_recall(), by_chance, (rates["sensitivity"].value, rates["precision"].value))


def _draw_curve(chart: Chart, band: Band, by_chance: Values, point: tuple[float, float]) -> None:
    colours = theme()
    chart.band(band.x, band.low, band.high, colours.tint(colours.runs[0], 0.18))
    chart.line(_WHOLE, by_chance, colours.faint, dashed=True)
    chart.line(band.x, band.y, colours.runs[0], 2)
    chart.dots(np.array(point[:1]), np.array(point[1:]), colours.text, 9)


def draw_reliability(chart: Chart, confusion: Confusion) -> None:
    colours, band = theme(), reliability(confusion).band
    chart.begin("Share that came true", "probability given", _WHOLE, _WHOLE)
    chart.line(_WHOLE, _WHOLE, colours.faint, dashed=True)
    for said, _, low, high in zip(*band, strict=True):
        chart.line(np.full(2, said), np.array([low, high]), colours.tint(colours.runs[0], 0.4), 2)
    chart.dots(band.x, band.y, colours.runs[0], 7)


def draw_intervals(chart: Chart, fit: Fit, target: int) -> None:
    """Draw the actual values against the predicted ones, within the band of their intervals if they have any."""
    colours, name = theme(), fit.names[target]
    rows = fit.points(target, _POINTS)
    actual, predicted = fit.actual[rows, target], fit.predicted[rows, target]
    margin = fit.margins[target] if fit.has_equal_margins else 0
    ends = np.array([np.nanmin(predicted, initial=np.inf), np.nanmax(predicted, initial=-np.inf)])
    chart.begin(
        f"Actual {name}", f"predicted {name}", predicted, np.concatenate([actual, ends - margin, ends + margin])
    )
    chart.band(ends, ends - margin, ends + margin, colours.tint(colours.runs[0], 0.18))
    chart.line(ends, ends, colours.faint, dashed=True)
    is_outside = ~fit.is_covered[rows, target] if fit.margins else np.zeros(len(rows), bool)
    chart.dots(predicted[~is_outside], actual[~is_outside], colours.tint(colours.runs[0], 0.8))
    if fit.margins:
        chart.dots(predicted[is_outside], actual[is_outside], colours.runs[3], 5)
        chart.key("outside its interval", colours.runs[3])


def draw_margins(chart: Chart, fit: Fit, target: int) -> None:
    """Draw how wide an interval has to be to cover each share of the rows."""
    colours = theme()
    margins = np.quantile(np.abs(fit.actual[:, target] - fit.predicted[:, target]), _COVERAGES)
    own = fit.margins[target : target + 1] if fit.has_equal_margins else ()
    chart.begin("Margin that covers them", "% of these rows", 100 * _COVERAGES, np.array([0, *margins, *own]))
    chart.line(100 * _COVERAGES, margins, colours.runs[0], 2)
    for margin in own:
        chart.guide(margin, "", colours.text, upright=False)


def draw_margins_by_step(chart: Chart, fit: ForecastFit, target: int) -> None:
    """Draw how wide a forecast's intervals are at each step ahead or, if it has none, those of the usual coverage."""
    if fit.margins:
        title = "Margin" if fit.has_equal_margins else "Mean margin of the windows"
        margins = fit.by_step(fit.row_margins, target).mean(0)
    else:
        errors = np.abs(fit.by_step(fit.actual, target) - fit.by_step(fit.predicted, target))
        title, margins = f"Margin that covers {_USUAL_COVERAGE:.0%}", np.quantile(errors, _USUAL_COVERAGE, axis=0)
    steps = np.arange(1, fit.horizon + 1)
    chart.begin(title, "steps ahead", steps, np.append(0, margins), whole_x=True)
    chart.line(steps, margins, theme().runs[0], 2)

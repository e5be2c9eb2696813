"""The charts of a report that show how well a model's probabilities decide, and whether they come true."""

from typing import NamedTuple

import numpy as np

from trainreel.engine.analysis.decisions import Band, rates, reliability, why_no_curves
from trainreel.engine.analysis.remarks import areas_text, calibration_text, decisions_headline
from trainreel.engine.analysis.results import Results
from trainreel.engine.arrays import Values
from trainreel.engine.experiment.calibration import why_outdated
from trainreel.engine.export.charts import Chart, Trace
from trainreel.engine.tasks.answers import Confusion

_WHOLE = np.array([0.0, 1.0])


class DecisionsSection(NamedTuple):
    """The part of a report that says how a model's outputs become answers."""

    lines: list[str]
    charts: list[Chart]


def decisions_section(found: Results) -> DecisionsSection:
    answers, confusion = found.answers, found.answers.confusion
    lines = [why_outdated(found.calibration, found.step), calibration_text(found), *found.applied.warnings]
    charts = []
    if answers.can_be_calibrated:
        lines.append(decisions_headline(found, None))
    if confusion is not None and confusion.positive is not None:
        if curves := found.curves:
            sensitivity, specificity, precision = (each.value for each in rates(confusion).values())
            by_chance = np.full(2, curves.positives / len(confusion.actual))
            roc = _traces(curves.roc(), _WHOLE, (1 - specificity, sensitivity))
            precision_recall = _traces(curves.precision_recall(), by_chance, (sensitivity, precision))
            charts = [
                Chart("ROC curve: sensitivity", "1 − specificity", roc),
                Chart("Precision", "sensitivity (recall)", precision_recall),
            ]
        lines.append(areas_text(curves, confusion) if curves else why_no_curves(confusion))
    if confusion is not None and answers.can_be_calibrated:
        charts.append(_calibration_plot(confusion))
    return DecisionsSection(list(filter(None, lines)), charts)


def _traces(band: Band, by_chance: Values, point: tuple[float, float]) -> list[Trace]:
    """Return a curve between the ends of its intervals, with the line of a guess, and a dot at the threshold."""
    return [
        Trace("guide", _WHOLE, by_chance),
        *(Trace("steps", band.x, ends) for ends in (band.low, band.high)),
        Trace("train", band.x, band.y),
        Trace("point", np.array(point[:1]), np.array(point[1:])),
    ]


def _calibration_plot(confusion: Confusion) -> Chart:
    band = reliability(confusion).band
    bars = [Trace("steps", np.full(2, said), np.array([low, high])) for said, _, low, high in zip(*band, strict=True)]
    traces = [Trace("guide", _WHOLE, _WHOLE), *bars, Trace("dots", band.x, band.y)]
    return Chart("Calibration: the share that came true", "probability given", traces)

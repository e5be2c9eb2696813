"""The part of a report that says why the model answers as it does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trainreel.engine.analysis.examining import Which
from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.analysis.reasons.drawing import Bar, category_bars, importance_bars, share_stems
from trainreel.engine.analysis.reasons.explaining import usual_reasons
from trainreel.engine.analysis.reasons.heat import colour_key, heat_colours, over_picture
from trainreel.engine.analysis.reasons.records import (
    CURVE_LIMIT,
    IMPORTANCE_LIMIT,
    MAP_LIMIT,
    ResponseCurve,
    SaliencyMap,
)
from trainreel.engine.analysis.results import Results
from trainreel.engine.analysis.samples import Sample
from trainreel.engine.arrays import Values
from trainreel.engine.errors import InputError
from trainreel.engine.export.charts import Chart, Trace
from trainreel.engine.tasks.responses import Responses, responses_of

_MOST_COLUMNS = 200
"""The most columns whose importance a report works out. More would take minutes."""
_BARS, _CURVES = 20, 4


class CurveFigure(NamedTuple):
    """One column's response: a chart or, for a category, a bar for each of its values."""

    title: str
    key: str
    chart: Chart | None
    bars: Sequence[Bar] = ()


class MapFigure(NamedTuple):
    """One sample with its map: over its picture as RGB or, for a trace, alone as RGBA."""

    sample: Sample
    colours: Values
    caption: str
    account: str


@dataclass(frozen=True, kw_only=True)
class ReasonsSection:
    """What `reasons.html` draws."""

    notes: Sequence[str]
    method: str = ""
    bars: Sequence[Bar] = ()
    curves: Sequence[CurveFigure] = ()
    maps: Sequence[MapFigure] = ()
    colour_key: Sequence[tuple[str, str]] = ()

    importance_limit, curve_limit, map_limit = IMPORTANCE_LIMIT, CURVE_LIMIT, MAP_LIMIT


def reasons_section(inspector: RunInspector, found: Results, which: Which) -> ReasonsSection | None:
    """Work out the reasons for some results. There is no section for answers that are an image, or cannot be read."""
    if responses_of(found.answers) is None:
        return None
    try:
        reasons = usual_reasons(inspector, found, which, most_columns=_MOST_COLUMNS)
    except InputError as error:
        return ReasonsSection(notes=[str(error)])
    responses, importance = reasons.responses, reasons.importance
    bars = importance_bars(importance, responses) if importance else []
    cut = f"These are the {_BARS} most important of {len(bars):,} columns." if len(bars) > _BARS else ""
    return ReasonsSection(
        notes=list(filter(None, [cut, reasons.note])),
        method=importance.method(responses) if importance else "",
        bars=bars[:_BARS],
        curves=[_curve_figure(*each, responses) for each in list(reasons.curves.items())[:_CURVES]],
        maps=[_map_figure(each, responses) for each in reasons.maps],
        colour_key=list(colour_key(responses).items()),
    )


def _curve_figure(name: str, curve: ResponseCurve, responses: Responses) -> CurveFigure:
    number = curve.response_to_show(responses)
    title = f"{responses.heading(number)}, by {name}"
    if curve.is_categorical:
        return CurveFigure(title, curve.key, None, category_bars(curve, responses, number))
    foot, tops = share_stems(curve, number)
    traces = [
        *(Trace("share", np.full(2, x), np.array([foot, top])) for x, top in zip(curve.values, tops, strict=True)),
        *(Trace("steps", curve.values, single) for single in curve.singles[..., number]),
        Trace("validation", curve.values, curve.mean[:, number]),
    ]
    return CurveFigure(title, curve.key, Chart(title, name, traces, percent=responses.are_probabilities))


def _map_figure(saliency: SaliencyMap, responses: Responses) -> MapFigure:
    draw = heat_colours if saliency.sample.pixels is None else over_picture
    account = saliency.account(responses, saliency.answered)
    return MapFigure(saliency.sample, draw(saliency, saliency.answered), saliency.caption, account)

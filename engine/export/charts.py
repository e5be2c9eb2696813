"""Small charts for HTML pages: the report, and a summary in a notebook. No torch."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from trainreel.engine.arrays import Values
from trainreel.engine.monitoring import wording
from trainreel.engine.monitoring.fixes import steps_that_changed
from trainreel.engine.monitoring.ticks import padded_span, round_ticks
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.tasks.answers import Baseline
from trainreel.resources import TEMPLATES

_LOG_SPAN = 1e3
_STRETCHES = 350
"""About one for each pixel across a chart."""


class Trace(NamedTuple):
    """A line or some dots, in the data's units."""

    style: str
    """A class in the template. `dots` are not joined."""
    x: Values
    y: Values


class Chart:
    """A small chart with everything placed, in pixels. The page's template draws it as SVG."""

    WIDTH, HEIGHT = 420, 240
    LEFT, TOP, RIGHT, BOTTOM = 58, 10, 408, 202

    def __init__(
        self,
        title: str,
        x_title: str,
        traces: Sequence[Trace],
        *,
        edits: Sequence[float] = (),
        new_rows: Sequence[float] = (),
        levels: Sequence[tuple[float, str]] = (),
        keys: Sequence[tuple[str, str]] = (),
        whole_x: bool = False,
        percent: bool = False,
        may_be_log: bool = False,
    ) -> None:
        """Lay out the traces, with an upright at each edit and value that is not finite, and a line at each level.

        `new_rows` are the edits that changed the validation rows, which get an upright of their own kind.
        Each of the `keys` is a style of trace, and what it stands for.
        """
        broken = [float(x) for trace in traces for x in trace.x[~np.isfinite(trace.y) & np.isfinite(trace.x)][:50]]
        finite = [np.isfinite(trace.x) & np.isfinite(trace.y) for trace in traces]
        drawn = [Trace(style, x[kept], y[kept]) for (style, x, y), kept in zip(traces, finite, strict=True)]
        xs = np.concatenate([*(trace.x for trace in drawn), broken])
        ys = np.concatenate([*(trace.y for trace in drawn), [level for level, _ in levels]])
        is_log = may_be_log and len(ys) > 0 and ys.min() > 0 and ys.max() / ys.min() > _LOG_SPAN
        scale = np.log10 if is_log else np.asarray
        self._across, self._up = padded_span(xs, 0), padded_span(scale(ys), 0.05)
        self.title = f"{title} (log scale)" if is_log else title
        self.x_title, self.keys = x_title, keys
        self.traces = [(style, self._points(x, scale(y))) for style, x, y in map(_thinned, drawn)]
        self.x_ticks = [(self._x(tick), f"{tick:,.8g}") for tick in round_ticks(*self._across, least=whole_x)]
        self.y_ticks = [
            (self._y(tick), f"{100 * tick:.4g}%" if percent else f"{10.0**tick if is_log else tick:.4g}")
            for tick in round_ticks(*self._up, least=1 if is_log else 0)
        ]
        uprights = [(self._x(x), "new-rows" if x in new_rows else "edit") for x in edits]
        uprights += [(self._x(x), "broken") for x in broken]
        self.has_new_rows = bool(new_rows)
        self.uprights = list(dict.fromkeys(uprights))
        self.levels = [(self._y(scale(level)), name) for level, name in levels]

    def _points(self, xs: Values, ys: Values) -> list[tuple[float, float]]:
        return [(self._x(x), self._y(y)) for x, y in zip(xs, ys, strict=True)]

    def _x(self, value: float) -> float:
        return round(float(np.interp(value, self._across, (self.LEFT, self.RIGHT))), 1)

    def _y(self, scaled: Values | float) -> float:
        return round(float(np.interp(scaled, self._up, (self.BOTTOM, self.TOP))), 1)


def _thinned(trace: Trace) -> Trace:
    """Return a long line with only its ends, and the lowest and highest point of each stretch, so no spike is lost."""
    if trace.style == "dots" or len(trace.x) <= 2 * _STRETCHES:
        return trace
    stretches = np.array_split(np.arange(len(trace.x)), _STRETCHES)
    extremes = [places[pick(trace.y[places])] for places in stretches for pick in (np.argmin, np.argmax)]
    kept = np.unique([0, *extremes, len(trace.x) - 1])
    return Trace(trace.style, trace.x[kept], trace.y[kept])


def page_templates() -> Environment:
    """Return the HTML templates, which escape all that they are given. `chart.html` draws a `Chart`."""
    loader = FileSystemLoader(TEMPLATES)
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


def metric_chart(timeline: Timeline, name: str, models: tuple[Baseline, ...] = ()) -> Chart:
    """Chart one metric: every step, its means if there are enough steps, its measurements, and the baselines."""
    steps, ends = timeline.steps, timeline.rows.ends
    traces = []
    if series := steps.metrics.get(name):
        chosen = np.arange(len(steps))[timeline.envelope(name).indices(0, len(steps), Chart.WIDTH / 4)]
        chosen = chosen[series.weights[chosen] > 0]
        is_averaged = not wording.is_setting(name) and len(ends) > 3
        traces.append(Trace("steps" if is_averaged else "train", chosen + 1.0, series.values[chosen]))
        if is_averaged:
            starts = np.append(0, ends[:-1])[:: len(ends) // Chart.WIDTH + 1]
            means = series.means(starts).values
            middles = (starts + np.append(starts[1:], len(steps)) + 1) / 2
            traces.append(Trace("train", middles[np.isfinite(means)], means[np.isfinite(means)]))
    new_rows = (
        steps_that_changed("validation", timeline.run.notes) if timeline.measured.get(name) == "validation" else []
    )
    measured = [(taken.step, taken.values[name]) for taken in timeline.measurements if name in taken.values]
    for _, on_same_rows in groupby(measured, lambda point: bisect_left(new_rows, point[0])):
        traces.append(Trace("validation", *np.array(list(on_same_rows), float).T))
    if timeline.run.metadata.kind == "imported" and "step" in steps.metrics:  # its rows are only counted
        own = steps.metrics["step"].values
        traces = [Trace(style, own[np.clip(x.astype(int), 1, len(own)) - 1], y) for style, x, y in traces]
    scores = {model.name.partition(",")[0]: model.scores[name] for model in models if name in model.scores}
    levels = [(score, f"{model} {wording.metric_text(name, score)}") for model, score in scores.items()]
    edits = [edit.step for edit in timeline.edits if edit.steers]
    title = wording.metric_title(name)
    is_share = name in wording.PERCENTAGES
    return Chart(
        title, "step", traces, edits=edits, new_rows=new_rows, levels=levels, percent=is_share, may_be_log=not is_share
    )

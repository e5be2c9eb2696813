"""The small plots of a sweep: its curves overlaid, and its score against each setting or in each fold."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import JsonValue
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QGridLayout, QWidget

from trainreel.engine.arrays import Values
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import PERCENTAGES, metric_title
from trainreel.engine.settings.values import spell
from trainreel.engine.settings.variations import Span, Variation
from trainreel.gui.plots.chart import Chart
from trainreel.gui.plots.crowd import Outlines
from trainreel.gui.widgets.controls import FLUSH
from trainreel.gui.widgets.theme import theme

_COLUMNS = 4
_ROW_HEIGHT = 125
_OUTLYING = 3
"""A y axis leaves out values that are this many times as far from the best as three quarters of them are."""
_FEW = 5
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One candidate or, where no setting is varied, one run."""

    key: int
    timelines: Sequence[Timeline]
    values: Mapping[str, JsonValue]
    """Its place on each x axis."""
    score: float | None
    is_whole: bool
    """Whether it has been trained to its end."""
    is_best: bool
    is_selected: bool

    @property
    def emphasis(self) -> int:
        return 2 if self.is_selected else int(self.is_best)

    def colour(self, usual: str) -> str:
        return theme().validation if self.is_best else theme().accent if self.is_selected else usual


@dataclass(frozen=True)
class Axis:
    """What the score is plotted against."""

    title: str
    variation: Variation
    is_setting: bool = True
    """False for folds or seeds. A poor one is then part of the result, and stays in view however far out it is."""


class Score(NamedTuple):
    """The metric that is plotted, with 1 if lower is better and −1 if higher is."""

    metric: str
    sign: int

    def title(self, *, within: bool = False) -> str:
        return metric_title(self.metric, within=within) + (" (%)" if self.metric in PERCENTAGES else "")

    def scaled(self, values: Values) -> Values:
        return 100 * values if self.metric in PERCENTAGES else values

    def usual(self, values: Values) -> Values:
        """Return the values without those that are so bad that they would flatten all the others."""
        if len(values) < _FEW:
            return values
        best, bad = np.percentile(self.sign * values, [0, 75])
        return values[self.sign * values <= best + _OUTLYING * (bad - best)] if bad > best else values


class SweepCharts(QWidget):
    """A row of charts, or several rows if many settings are varied. The best is orange, and the selected blue."""

    picked = Signal(int)
    """The key of an entry whose dot was clicked."""

    def __init__(self) -> None:
        super().__init__()
        self.curves = Chart("The validation curves of the sweep's runs")
        self.scores: dict[str, Chart] = {}
        self._outlines = Outlines()
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(*FLUSH)
        self._grid.setSpacing(2)

    def draw(
        self, entries: Sequence[Entry], axes: Mapping[str, Axis], score: Score, levels: Mapping[str, float]
    ) -> None:
        """Draw the curves, and a chart of the scores for each of the `axes`, with a line across for each level."""
        self._arrange(axes)
        entries = sorted(entries, key=lambda entry: (entry.emphasis, entry.is_whole))
        self._draw_curves(entries, score)
        for key, chart in self.scores.items():
            placed = [(entry, entry.values[key]) for entry in entries if key in entry.values]
            _draw_scores(chart, placed, axes[key], score, levels)

    def _arrange(self, axes: Mapping[str, Axis]) -> None:
        if list(axes) == list(self.scores):
            return
        for chart in self.scores.values():
            self._grid.removeWidget(chart)
            chart.hide()
            chart.deleteLater()
        self.scores = {key: Chart(f"The score against {axis.title}") for key, axis in axes.items()}
        charts = [self.curves, *self.scores.values()]
        rows = math.ceil(len(charts) / _COLUMNS)
        for place, chart in enumerate(charts):
            self._grid.addWidget(chart, *divmod(place, math.ceil(len(charts) / rows)))
        for chart in self.scores.values():
            chart.picked.connect(self.picked)
        self.setMinimumHeight(rows * _ROW_HEIGHT)

    def _draw_curves(self, entries: Sequence[Entry], score: Score) -> None:
        owners = {timeline.run.id: entry for entry in entries for timeline in entry.timelines}
        timelines = [timeline for entry in entries for timeline in entry.timelines]
        validated = [timeline for timeline in timelines if score.metric in timeline.measured]  # a final model has none
        title = f"{'Val.' if validated else 'Training'} {score.title(within=True)}"
        outlines = self._outlines.of(validated or timelines, [score.metric], "Epochs")[score.metric]
        heights = np.concatenate([np.zeros(0), *(outline.points.y for outline in outlines)])
        ends = np.array([0, *(outline.end for outline in outlines)])
        favoured = [each.points.y[-1] for each in outlines if owners[each.run].emphasis]
        span = score.scaled(np.append(score.usual(heights), favoured))
        self.curves.begin(title, "Epoch", ends, span, whole_x=True)
        colours = theme()
        pale = colours.tint(colours.faint, 0.4 if len(outlines) > _FEW else 0.8).name()
        for outline in outlines:
            entry = owners[outline.run]
            colour = entry.colour(colours.text if outline.is_growing else pale)
            self.curves.line(outline.points.x, score.scaled(outline.points.y), colour, 2 if entry.emphasis else 1)


def _draw_scores(
    chart: Chart, placed: Sequence[tuple[Entry, JsonValue]], axis: Axis, score: Score, levels: Mapping[str, float]
) -> None:
    """Draw a dot for each entry with a score. One that is far from all the others is a cross at the edge."""
    variation, colours, title = axis.variation, theme(), score.title()
    scored = [(entry, value) for entry, value in placed if entry.score is not None]
    scores = score.scaled(np.array([entry.score for entry, _ in scored], float))
    heights = score.scaled(np.array(list(levels.values())))
    favoured = [height for (entry, _), height in zip(scored, scores, strict=True) if entry.is_best]
    span = np.concatenate([score.usual(scores) if axis.is_setting else scores, favoured, heights])
    if isinstance(variation, Span):
        log = variation.is_logarithmic, False
        chart.begin(title, axis.title, np.array([variation.low, variation.high]), span, log=log, padding=0.08)
        x = np.array([value for _, value in scored], float)
    else:
        names = [_short(value) for value in variation.values]
        chart.begin(title, axis.title, np.array([-0.3, len(names) - 0.7]), span, padding=0.08, categories=names)
        places = {spell(value): place for place, value in enumerate(variation.values)}
        x = np.array([places.get(spell(value), np.nan) for _, value in scored], float)
        if len(x) > _FEW * len(names):  # or they would hide each other
            x += 0.4 * (np.array([entry.key for entry, _ in scored]) * _GOLDEN % 1 - 0.5)
    for name, height in zip(levels, heights, strict=True):
        chart.guide(float(height), name, colours.faint, upright=False)
    pale = colours.tint(colours.faint, 0.4).name()
    dots: dict[tuple[str, int], dict[int, tuple[float, float]]] = defaultdict(dict)
    for (entry, _), across, height in zip(scored, x.tolist(), scores.tolist(), strict=True):
        if math.isfinite(across):
            look = entry.colour(colours.faint if entry.is_whole else pale), 10 if entry.emphasis else 6
            dots[look][entry.key] = across, height
    for (colour, size), points in dots.items():
        chart.mark(points, colour, size)


def _short(value: JsonValue) -> str:
    """Return a value as it fits under an axis. Three layers of 128 are "128×3"."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if not isinstance(value, list):
        return spell(value)
    items = list(map(spell, value))
    return f"{items[0]}×{len(items)}" if len(items) > 1 and len(set(items)) == 1 else ",".join(items)

"""The runs behind those that are drawn in full. Each is one faint line, so that hundreds stay readable and cheap."""

import math
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QImage, QPainter

from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import is_setting
from trainreel.gui.plots.drawing import Frame
from trainreel.gui.plots.ink import ink
from trainreel.gui.plots.layout import lines_of, positions_of
from trainreel.gui.plots.lines import Points, decimate
from trainreel.gui.plots.positions import XAxis
from trainreel.gui.widgets.theme import theme

MOST_IN_FULL = 12
_BINS = 60
_KEPT_PICTURES = 4
"""The axes of one run after another take the same few jumps, so the pictures for them are used again."""
_OUTLYING = 10
"""The per cent of the lines that may leave a plot at either end, so that one that blew up flattens no others."""


@dataclass(frozen=True, kw_only=True)
class Cast:
    """The shown runs, by how they are drawn."""

    in_full: list[Timeline]
    pools: list[list[Timeline]]
    """Those among them that are drawn as one mean."""
    crowd: list[Timeline]
    """The others, which are a faint line each."""
    live: Timeline | None
    best: int | None
    """The first run of a search's best candidate."""
    colours: dict[int, int]
    """For a run that is not drawn in its own colour, the run whose colour it has."""

    def colour_of(self, run: int) -> QColor:
        return theme().run_colour(self.colours.get(run, run))


@dataclass(frozen=True, eq=False)
class Outline:
    """One run's validation values of one metric or, if it has none, its steps, thinned to a few finite points."""

    run: int
    points: Points
    is_growing: bool
    _: KW_ONLY
    lowest: float
    highest: float
    end: float


class Outlines:
    """Makes the runs' outlines, and keeps each until its run has changed."""

    def __init__(self) -> None:
        self._kept: dict[Timeline, tuple[object, dict[str, Outline | None]]] = {}

    def of(self, timelines: Sequence[Timeline], metrics: Sequence[str], axis: XAxis) -> dict[str, list[Outline]]:
        """Return the outlines by metric, and forget those of any other runs."""
        before, self._kept = self._kept, {}
        found: dict[str, list[Outline]] = {metric: [] for metric in metrics}
        for timeline in timelines:
            state = axis, len(timeline.steps), len(timeline.measurements), timeline.run.outcome.stop_reason
            was, outlines = before.get(timeline, (None, {}))
            outlines = outlines if was == state else {}
            self._kept[timeline] = state, outlines
            for metric in metrics:
                if metric not in outlines:
                    outlines[metric] = _outline(timeline, metric, axis)
                if outline := outlines[metric]:
                    found[metric].append(outline)
        return found


class Crowd:
    """The outlines in one plot. They are painted once into a picture, which gains any that are added."""

    def __init__(self) -> None:
        self.outlines: list[Outline] = []
        self._pictures: dict[tuple[Frame, float], tuple[QImage, set[Outline]]] = {}

    def paint(self, painter: QPainter, frame: Frame) -> None:
        if not self.outlines:
            return
        if painter.paintEngine().type() == painter.paintEngine().Type.SVG:
            _draw(painter, frame, self.outlines)
            return
        key = frame, painter.device().devicePixelRatioF()
        picture, drawn = self._pictures.pop(key, (None, set()))
        wanted = set(self.outlines)
        if picture is None or not drawn <= wanted:
            picture, drawn = _blank(*key), set()
        if drawn != wanted:
            with QPainter(picture) as on_picture:
                _draw(on_picture, frame, wanted - drawn)
        self._pictures = dict([*self._pictures.items(), (key, (picture, wanted))][-_KEPT_PICTURES:])
        painter.drawImage(QPointF(), picture)

    def run_near(self, frame: Frame, point: QPointF) -> tuple[float, int] | None:
        """Return how many pixels the nearest line is above or below a point, and its run."""
        x = float(frame.value_x(point.x()))
        passing = [outline for outline in self.outlines if outline.points.x[0] <= x <= outline.end]
        return min(
            ((abs(float(frame.pixel_y(np.interp(x, *each.points))) - point.y()), each.run) for each in passing),
            default=None,
        )


def in_front(
    shown: Sequence[Timeline], pools: list[list[Timeline]], favoured: Collection[Timeline], behind: Collection[Timeline]
) -> set[Timeline]:
    """Return the runs to draw in full: the favoured ones, and the newest that need not be behind. A pool is one."""
    leaders = {member: pool[0] for pool in pools for member in pool}
    free = dict.fromkeys(leaders.get(timeline, timeline) for timeline in shown if timeline not in behind)
    chosen = {*list(free)[-MOST_IN_FULL:], *(leaders.get(timeline, timeline) for timeline in favoured)}
    return {timeline for timeline in shown if leaders.get(timeline, timeline) in chosen}


def usual_extremes(outlines: Sequence[Outline]) -> list[float]:
    """Return the lowest and the highest value of all but the outlying lines, or nothing if there are no lines."""
    if not outlines:
        return []
    lows, highs = sorted(each.lowest for each in outlines), sorted(each.highest for each in outlines)
    left_out = math.ceil(len(outlines) * _OUTLYING / 100) if len(outlines) > 2 else 0
    return [lows[left_out], highs[-1 - left_out]]


def _outline(timeline: Timeline, metric: str, axis: XAxis) -> Outline | None:
    [positions] = positions_of([timeline], axis)
    if not positions.is_known:
        return None
    lines = lines_of(positions, metric, 0).passes[-1]
    x, y = lines.measured(-np.inf, np.inf)
    if len(x) < 2:
        x, y = (lines.every_step if is_setting(metric) else lines.summary)(-np.inf, np.inf)
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]
    if not len(x):
        return None
    points = Points(*decimate(x, y, np.linspace(x[0], x[-1], _BINS)))
    is_growing = timeline.run.outcome.stop_reason is None
    return Outline(timeline.run.id, points, is_growing, lowest=float(y.min()), highest=float(y.max()), end=float(x[-1]))


def _blank(frame: Frame, ratio: float) -> QImage:
    size = math.ceil(frame.width * ratio), math.ceil(frame.height * ratio)
    picture = QImage(*size, QImage.Format.Format_ARGB32_Premultiplied)
    picture.setDevicePixelRatio(ratio)
    picture.fill(Qt.GlobalColor.transparent)
    return picture


def _draw(painter: QPainter, frame: Frame, outlines: Collection[Outline]) -> None:
    """Draw the lines in two calls, with those that still grow on top."""
    colours = theme()
    for is_growing, colour in ((False, colours.tint(colours.faint, 0.4)), (True, colours.faint)):
        if curves := [outline.points for outline in outlines if outline.is_growing == is_growing]:
            x, y = (np.concatenate(column) for column in zip(*curves, strict=True))
            goes_on = np.ones(len(x), bool)
            goes_on[np.cumsum([len(curve.x) for curve in curves]) - 1] = False
            painter.strokePath(pg.arrayToQPath(frame.pixel_x(x), frame.pixel_y(y), goes_on), ink(colour).thin)

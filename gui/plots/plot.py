"""One metric's plot. Its axes grow in jumps, and between jumps only the newest strip is repainted."""

import math
from bisect import insort
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QGuiApplication, QPainter
from PySide6.QtWidgets import QGraphicsItem, QGraphicsSimpleTextItem, QStyleOptionGraphicsItem

from trainreel.engine.monitoring import wording
from trainreel.engine.monitoring.ticks import log_ticks
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.gui.plots.drawing import MARGIN, Frame, Strip
from trainreel.gui.plots.lines import Lines, Points, Spread, XAxis
from trainreel.gui.widgets.theme import theme

_AXIS_WIDTH = 62
_TITLE_HEIGHT = 17
_PADDING = 0.1
_LARGEST = 1e300


class _Axis(pg.AxisItem):  # type: ignore[misc]
    """An axis of plain numbers, with no scale factor hidden in its label."""

    def __init__(self, side: str, unit: str) -> None:
        self.unit = unit
        super().__init__(side)
        self.enableAutoSIPrefix(False)
        self.setStyle(maxTickLevel=0, maxTextLevel=0, tickLength=3)

    def tickValues(self, low: float, high: float, size: float) -> list[tuple[float, list[float]]]:
        from_scale = pg.AxisItem.tickValues(self, low, high, size * (1.6 if self.orientation == "left" else 0.8))
        levels: list[tuple[float, list[float]]] = from_scale[:1]
        if self.unit == "log" and 0.5 < high - low < 3:
            return [(0.5, log_ticks(low, high))]
        return levels

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        if self.unit == "log":
            return [short_number(10.0 ** min(value, 300), 3) for value in values]
        if self.unit == "Time":
            return [wording.duration_text(tick) if spacing >= 1 and tick >= 0 else f"{tick:.6g} s" for tick in values]
        if self.unit == "accuracy":
            return [f"{100 * value:.4g}%" for value in values]
        return [f"{value:,.10g}" if self.orientation == "bottom" else short_number(value, 6) for value in values]


def short_number(value: float, digits: int) -> str:
    """Return a number as text that fits the width of the axis."""
    plain = f"{value:.{digits}g}"
    return plain if len(plain) <= 7 else np.format_float_scientific(value, 2, trim="-", exp_digits=1)


class Canvas(pg.ViewBox):  # type: ignore[misc]
    """The area of one plot. It paints all the curves itself, so a frame costs one call into Python."""

    def __init__(self, metric: str, log: bool, labels_edits: bool) -> None:
        self.lines: list[Lines] = []
        self.spreads: list[Spread] = []
        self.levels: dict[str, float] = {}
        """The baselines, by name."""
        super().__init__(enableMenu=False, defaultPadding=0)
        self.metric = metric
        self.log = log
        self.grid: Any = None
        self._labels_edits = labels_edits
        self._pointer: float | None = None
        self._picked: float | None = None
        self._theme = theme()
        self._edits: list[tuple[float, str, int]] = []
        self._marked: list[int] = []
        self._layout_for: Frame | None = None
        self._labels: list[tuple[QRectF, str]] = []
        self._grid_lines: list[QLineF] = []
        self.disableAutoRange()
        self.setLimits(minXRange=1e-6, maxXRange=1e15, yMin=-_LARGEST, yMax=_LARGEST)
        self.setFlag(QGraphicsItem.GraphicsItemFlag.ItemUsesExtendedStyleOption)

    @property
    def frame(self) -> Frame:
        (left, right), (low, high) = self.state["viewRange"]
        width, height = max(self.width(), 1), max(self.height(), 1)
        return Frame(left=left, right=right, low=low, high=high, width=width, height=height, log=self.log)

    def show_lines(self, runs: list[Lines], pools: list[list[Timeline]]) -> None:
        for lines in runs:
            lines.pooled = any(lines.timeline in pool for pool in pools)
        self.spreads = [Spread([lines for lines in runs if lines.timeline in pool]) for pool in pools]
        self.lines = runs
        self._edits = []
        self._marked = [0] * len(runs)
        self._layout_for = None
        self.add_marks()
        self.update()

    def add_marks(self) -> None:
        """Mark the edits that are new, once their steps have come."""
        before = self._labels
        for index, lines in enumerate(self.lines):
            for edit in lines.timeline.edits[self._marked[index] :]:
                if edit.step <= len(lines.timeline.steps):
                    x = lines.positions.of(edit.step)
                    if edit.step >= lines.positions.shared:
                        insort(self._edits, (x, wording.edit_text(edit), lines.timeline.run.id))
                    self._marked[index] += 1
                    self._layout_for = None
                    self.repaint_at(x)
        if self._layout_for is None and self._labels_edits:
            self._lay_out(self.frame)
            for box, text in before + self._labels:
                if (box, text) not in before or (box, text) not in self._labels:
                    self.update(box)

    def repaint_between(self, left: float, right: float) -> None:
        frame = self.frame
        start, stop = (min(max(float(frame.pixel_x(x)), -MARGIN), frame.width + MARGIN) for x in (left, right))
        self.update(QRectF(start - MARGIN, 0, stop - start + 2 * MARGIN, self.height()).intersected(self.rect()))

    def repaint_at(self, *places: float | None) -> None:
        for x in places:
            if x is not None:
                self.repaint_between(x, x)

    def point_at(self, x: float | None) -> None:
        self.repaint_at(self._pointer, x)
        self._pointer = x

    def pick(self, x: float | None) -> None:
        self.repaint_at(self._picked, x)
        self._picked = x

    def paint(self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: object = None) -> None:
        frame = self.frame
        colours = self._theme
        exposed = option.exposedRect.intersected(self.rect())
        if frame != self._layout_for:
            self._lay_out(frame)
        painter.save()
        painter.setClipRect(exposed, Qt.ClipOperation.IntersectClip)
        painter.setPen(colours.tint(colours.line, 0.55))
        painter.drawLines(self._grid_lines)
        strip = Strip(painter, frame, exposed)
        for x, _, run in self._edits:
            colour = QColor(colours.faint) if len(self.lines) == 1 else colours.run_colour(run)
            strip.upright(x, colour, Qt.PenStyle.DashLine)
        for box, text in self._labels:
            if box.intersects(exposed):
                painter.fillRect(box, QColor(colours.window))
                painter.setPen(QColor(colours.text))
                painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)
        self._paint_curves(strip)  # over the marks, since a spike often comes just after an edit
        for level in self.levels.values():
            strip.level(level, QColor(colours.faint))
        strip.mark_what_is_not_finite(QColor(colours.error))
        if self._picked is not None:
            strip.upright(self._picked, QColor(colours.text))
        if self._pointer is not None:
            strip.upright(self._pointer, QColor(colours.faint))
        painter.restore()

    def _paint_curves(self, strip: Strip) -> None:
        colours = self._theme
        runs = [(lines, colours.run_colour(lines.timeline.run.id)) for lines in self.lines if not lines.pooled]
        alone = len(runs) + len(self.spreads) == 1
        for spread in self.spreads:
            self._paint_spread(strip, spread, alone)
        left, right = strip.span
        in_strip = [
            (lines, colour, (max(left, lines.positions.of(lines.positions.shared)), right))
            for lines, colour in runs
            if not lines.positions.is_shared(right)
        ]
        for lines, colour, span in in_strip:
            points = lines.every_step(*span, strip.columns)
            if self.metric in wording.UNAVERAGED:
                strip.bold_line(points, colour)
            else:
                strip.thin_line(points, colours.tint(colour, 0.9 if lines.has_few_means else 0.4))
        for lines, colour, span in in_strip:
            strip.bold_line(lines.bold(*span), colour)
            measured = colours.validation_beside(colour) if alone else colour
            strip.bold_line(lines.measured(*span), measured, dots=True, dashed=not alone)
            if (best := lines.best()) and not lines.positions.is_shared(best[0]):
                strip.star(*best, measured, QColor(colours.text))

    def _paint_spread(self, strip: Strip, spread: Spread, alone: bool) -> None:
        trained = self._theme.run_colour(spread.members[0].timeline.run.id)
        measured = self._theme.validation_beside(trained) if alone else trained
        for band, colour, is_measured in ((spread.trained, trained, False), (spread.measured, measured, True)):
            for member in spread.members:  # some may go on past the others' end
                curve = member.measured if is_measured else member.summary
                strip.thin_line(curve(*strip.span), self._theme.tint(colour, 0.3))
            strip.band(band.x, band.low, band.high, colour)
            strip.bold_line(Points(band.x, band.mean), colour, dots=is_measured, dashed=is_measured and not alone)

    def _lay_out(self, frame: Frame) -> None:
        font = QFontMetricsF(QGuiApplication.font())
        ticks = [tick for _, level in self.grid.tickValues(frame.low, frame.high, frame.height) for tick in level]
        heights = [(frame.high - tick) / (frame.high - frame.low) * frame.height for tick in ticks]
        self._grid_lines = [QLineF(0, height, frame.width, height) for height in heights]
        self._layout_for = frame
        self._labels = []
        free = [frame.width + 1] * max(int(0.8 * frame.height / (font.height() + 2)), 1)
        for x, text, _ in reversed(self._edits if self._labels_edits else []):  # the newest win when they crowd
            pixel, width = float(frame.pixel_x(x)), font.horizontalAdvance(text) + 8
            start = pixel + 1 if pixel + 1 + width <= frame.width else pixel - width
            rows = [row for row, edge in enumerate(free) if start + width < edge]
            if rows and 0 <= pixel <= frame.width:
                self._labels.append((QRectF(start, 1 + rows[0] * (font.height() + 2), width, font.height()), text))
                free[rows[0]] = start


class MetricPlot(pg.PlotItem):  # type: ignore[misc]
    """One metric's canvas, with its title and its axes."""

    def __init__(self, metric: str, axis: XAxis, *, log: bool, is_first: bool, is_lowest: bool) -> None:
        log = log and metric not in wording.PERCENTAGES
        canvas = Canvas(metric, log, labels_edits=is_first)
        left = _Axis("left", "log" if log else "accuracy" if metric in wording.PERCENTAGES else "")
        bottom = _Axis("bottom", axis)
        super().__init__(viewBox=canvas, axisItems={"left": left, "bottom": bottom}, enableMenu=False)
        self.canvas = canvas
        canvas.grid = left
        self.held = False
        """Whether the user has set this plot's y range."""
        self.hideButtons()
        self.layout.setContentsMargins(0, _TITLE_HEIGHT, 10, 3 if is_lowest else 0)
        left.setWidth(_AXIS_WIDTH)
        for side in (left, bottom):
            side.setPen(theme().line)
            side.setTextPen(theme().faint)
        bottom.setStyle(showValues=is_lowest)
        if is_lowest:
            bottom.setLabel({"Steps": "step", "Epochs": "epoch", "Time": "training time"}[axis], color=theme().faint)
        bottom.setHeight(36 if is_lowest else 4)
        title = QGraphicsSimpleTextItem(wording.metric_title(metric), self)
        font = QGuiApplication.font()
        font.setBold(True)
        title.setFont(font)
        title.setBrush(QColor(theme().text))
        title.setPos(QPointF(_AXIS_WIDTH, 1))
        self._baselines = QGraphicsSimpleTextItem(self)
        self._baselines.setBrush(QColor(theme().faint))
        self._baselines.setPos(QPointF(_AXIS_WIDTH + title.boundingRect().width() + 16, 1))

    def show_baselines(self, levels: dict[str, float]) -> None:
        """Draw a level for each baseline. Their names go beside the title, where they hide no curve."""
        self.canvas.levels = levels
        named = [f"┈ {name} {wording.metric_text(self.canvas.metric, level)}" for name, level in levels.items()]
        self._baselines.setText("   ".join(named))

    def fit(self) -> None:
        """Make the y axis hold all that lies within the x range."""
        frame = self.canvas.frame
        extent = None if self.held else self._extent(frame.left, frame.right)
        if extent is None:
            return
        low, high = extent
        room = _PADDING * (high - low) or (0.5 if frame.log else abs(high) / 2 or 1)
        self.canvas.setYRange(low - room, high + room, padding=0)

    def extend(self, lines: Lines, end: float) -> None:
        """Show what `lines` has gained, which reaches to `end`."""
        frame = self.canvas.frame
        if lines.changed_from <= frame.right:
            extent = None if self.held else self._extent(max(lines.changed_from, frame.left), frame.right, lines)
            if extent and (extent[0] < frame.low or extent[1] > frame.high or lines.changed_from == 0):
                self.fit()
            self.canvas.repaint_between(lines.changed_from, end)

    def _extent(self, left: float, right: float, only: Lines | None = None) -> tuple[float, float] | None:
        levels = self.canvas.levels.values() if only is None and left <= 0 else ()  # but not when zoomed in
        extremes = [level for level in levels if math.isfinite(level) and (level > 0 or not self.canvas.log)]
        for lines in [only] if only else self.canvas.lines:
            for values in lines.values_within(left, right):
                drawn = values[np.isfinite(values) & (values > 0)] if self.canvas.log else values[np.isfinite(values)]
                extremes += [drawn.min(), drawn.max()] if len(drawn) else []
        if not extremes:
            return None
        heights = np.log10(extremes) if self.canvas.log else np.clip(extremes, -_LARGEST / 4, _LARGEST / 4)
        return float(heights.min()), float(heights.max())

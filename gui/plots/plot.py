"""One metric's plot. Its axes grow in jumps, and between jumps only the newest strip is repainted."""

import math

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QGuiApplication
from PySide6.QtWidgets import QGraphicsSimpleTextItem

from trainreel.engine.monitoring import wording
from trainreel.gui.plots.axes import LEFT_WIDTH, Axes
from trainreel.gui.plots.canvas import LARGEST, Canvas
from trainreel.gui.plots.crowd import usual_extremes
from trainreel.gui.plots.lines import Lines
from trainreel.gui.plots.positions import XAxis
from trainreel.gui.widgets.theme import theme

_PADDING = 0.1


class MetricPlot(Axes):
    """One metric's canvas and axes, with its title. It keeps the y axis fitted to the curves."""

    def __init__(self, canvas: Canvas, x_axis: XAxis, *, is_lowest: bool) -> None:
        self._title = title = QGraphicsSimpleTextItem()
        self._baselines = QGraphicsSimpleTextItem()
        super().__init__(canvas, x_axis, is_lowest=is_lowest)  # which sets the geometry
        self.held = False
        """Whether the user has set this plot's y range."""
        title.setParentItem(self)
        font = QGuiApplication.font()
        font.setBold(True)
        title.setFont(font)
        title.setBrush(QColor(theme().text))
        title.setPos(QPointF(LEFT_WIDTH, 1))
        title.setText(wording.metric_title(canvas.metric))
        self._baselines.setParentItem(self)
        self._baselines.setBrush(QColor(theme().faint))
        self._baselines.setPos(QPointF(LEFT_WIDTH + title.boundingRect().width() + 16, 1))

    def setGeometry(self, place: QRectF) -> None:
        """Shorten a title that would run into the next plot."""
        super().setGeometry(place)
        whole, room = " ".join(wording.metric_title(self.canvas.metric).split()), place.width() - LEFT_WIDTH
        self._title.setText(QFontMetricsF(self._title.font()).elidedText(whole, Qt.TextElideMode.ElideMiddle, room))
        self._name_baselines()

    def show_baselines(self, levels: dict[str, float]) -> None:
        """Draw a level for each baseline. Their names go beside the title, where they hide no curve."""
        self.canvas.levels = levels
        self._name_baselines()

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
        if lines.changed_from > frame.right:
            return
        is_start = lines.changed_from <= 0  # the axis has not been fitted to this run yet
        if not self.held and (is_start or not frame.holds(*lines.gained)):
            extent = self._extent(max(lines.changed_from, frame.left), frame.right, lines)
            if extent and (extent[0] < frame.low or extent[1] > frame.high or is_start):
                self.fit()
        self.canvas.repaint_between(lines.changed_from, end)

    def _name_baselines(self) -> None:
        """Name as many as have room. The trivial ones come first, and are the first to go."""
        metric, font = self.canvas.metric, QFontMetricsF(self._baselines.font())
        named = [f"┈ {name} {wording.metric_text(metric, level)}" for name, level in self.canvas.levels.items()]
        texts = ("   ".join(named[first:]) for first in range(len(named)))
        room = self.geometry().width() - self._baselines.x()
        self._baselines.setText(next((text for text in texts if font.horizontalAdvance(text) <= room), ""))

    def _extent(self, left: float, right: float, only: Lines | None = None) -> tuple[float, float] | None:
        is_whole = only is None and left <= 0  # when zoomed in, only the runs that are drawn in full count
        levels = [*self.canvas.levels.values(), *usual_extremes(self.canvas.crowd.outlines)] if is_whole else []
        extremes = [level for level in levels if math.isfinite(level) and (level > 0 or not self.canvas.log)]
        extremes += [0.0, 1.0] if self.canvas.metric in wording.LOAD_SHARES else []
        for lines in [only] if only else self.canvas.lines:
            for values in lines.values_within(left, right):
                drawn = values[np.isfinite(values) & (values > 0)] if self.canvas.log else values[np.isfinite(values)]
                extremes += [drawn.min(), drawn.max()] if len(drawn) else []
        if not extremes:
            return None
        heights = np.log10(extremes) if self.canvas.log else np.clip(extremes, -LARGEST / 4, LARGEST / 4)
        return float(heights.min()), float(heights.max())

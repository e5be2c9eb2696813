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
from trainreel.gui.plots.extent import Extent, constant_value, extent_of
from trainreel.gui.plots.lines import Lines
from trainreel.gui.plots.positions import XAxis
from trainreel.gui.widgets.theme import theme

_PADDING = 0.1
_LEAVES = "▲ curve leaves the plot"


class MetricPlot(Axes):
    """One metric's canvas and axes, with its title. It keeps the y axis fitted to the curves."""

    def __init__(self, canvas: Canvas, x_axis: XAxis, *, is_lowest: bool) -> None:
        self._title = title = QGraphicsSimpleTextItem()
        self._notes = QGraphicsSimpleTextItem()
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
        self._notes.setParentItem(self)
        self._notes.setBrush(QColor(theme().faint))
        self._notes.setPos(QPointF(LEFT_WIDTH + title.boundingRect().width() + 16, 1))

    @property
    def is_strip(self) -> bool:
        """Whether it shows a setting that has only one value, and so needs next to no height."""
        return self.constant is not None

    def setGeometry(self, place: QRectF) -> None:
        """Shorten a title that would run into the next plot."""
        super().setGeometry(place)
        whole, room = " ".join(wording.metric_title(self.canvas.metric).split()), place.width() - LEFT_WIDTH
        self._title.setText(QFontMetricsF(self._title.font()).elidedText(whole, Qt.TextElideMode.ElideMiddle, room))
        self._write_notes()

    def show_baselines(self, levels: dict[str, float]) -> None:
        """Draw a level for each baseline. Their names go beside the title, where they hide no curve."""
        self.canvas.levels = levels
        self._write_notes()

    def find_constant(self) -> None:
        """Work out whether this is a setting with the same value at every step of every shown run."""
        value = constant_value(self.canvas.lines) if wording.is_setting(self.canvas.metric) else None
        if any(not each.lowest == each.highest == value for each in self.canvas.crowd.outlines):
            value = None
        self.constant = value
        self._write_notes()
        self.update()

    def fit(self) -> None:
        """Make the y axis hold all that lies within the x range, except a blow-up."""
        canvas, frame = self.canvas, self.canvas.frame
        if self.held:
            return
        extent = extent_of(canvas.lines, frame.left, frame.right, log=canvas.log)
        canvas.show_cut(extent is not None and extent.is_cut)
        self._write_notes()
        values = [extent.low, extent.high] if extent else []
        if frame.left <= 0:  # when zoomed in, only the runs that are drawn in full count
            values += [*canvas.levels.values(), *usual_extremes(canvas.crowd.outlines)]
        values += [0.0, 1.0] if canvas.metric in wording.LOAD_SHARES else []
        if values := [value for value in values if math.isfinite(value) and (value > 0 or not canvas.log)]:
            heights = np.log10(values) if canvas.log else np.clip(values, -LARGEST / 4, LARGEST / 4)
            low, high = float(heights.min()), float(heights.max())
            room = _PADDING * (high - low) or (0.5 if frame.log else abs(high) / 2 or 1)
            canvas.setYRange(low - room, high + room, padding=0)

    def extend(self, lines: Lines, end: float) -> None:
        """Show what `lines` has gained, which reaches to `end`."""
        canvas, frame = self.canvas, self.canvas.frame
        lowest, highest = lines.gained
        if self.constant is not None and lowest <= highest and not lowest == highest == self.constant:
            self.find_constant()
        if lines.changed_from > frame.right:
            return
        is_start = lines.changed_from <= 0  # the axis has not been fitted to this run yet
        if not self.held and (is_start or not (frame.holds(lowest, highest) or self._holds(self._newest(lines)))):
            self.fit()
        canvas.repaint_between(lines.changed_from, end)

    def _newest(self, lines: Lines) -> Extent | None:
        canvas, frame = self.canvas, self.canvas.frame
        left = max(lines.changed_from, frame.left)
        return extent_of([lines], left, frame.right, log=canvas.log, is_cut=canvas.is_cut)

    def _holds(self, extent: Extent | None) -> bool:
        canvas = self.canvas
        return extent is None or (extent.is_cut == canvas.is_cut and canvas.frame.holds(extent.low, extent.high))

    def _write_notes(self) -> None:
        """Write as many notes beside the title as have room. The trivial baselines come first, and go first."""
        canvas, font = self.canvas, QFontMetricsF(self._notes.font())
        notes = [f"┈ {name}: {wording.metric_text(canvas.metric, level)}" for name, level in canvas.levels.items()]
        if canvas.is_cut:
            notes.append(_LEAVES)
        if self.constant is not None and math.isfinite(self.constant):
            notes.append("constant")
        texts = ("   ".join(notes[first:]) for first in range(len(notes)))
        room = self.geometry().width() - self._notes.x()
        self._notes.setText(next((text for text in texts if font.horizontalAdvance(text) <= room), ""))

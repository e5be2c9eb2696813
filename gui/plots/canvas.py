"""The area of one plot, which paints its curves and marks, and can repaint any strip of itself alone."""

import math
from bisect import bisect_left, insort
from collections.abc import Callable
from typing import NamedTuple

import pyqtgraph as pg
from PySide6.QtCore import QLineF, QRect, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QGuiApplication, QPainter
from PySide6.QtWidgets import QGraphicsItem, QStyleOptionGraphicsItem, QWidget

from trainreel.engine.monitoring import wording
from trainreel.gui.plots.crowd import Cast, Crowd
from trainreel.gui.plots.drawing import ARROW_HEIGHT, MARGIN, Frame, Strip
from trainreel.gui.plots.ink import Ink, ink
from trainreel.gui.plots.lines import Lines, Points, Spread
from trainreel.gui.widgets.theme import theme

LARGEST = 1e300
"""No y axis goes further from zero."""

_NEW_VALIDATION = "validation rows changed"
_INTERSECT = Qt.ClipOperation.IntersectClip


class _Inks(NamedTuple):
    """The colours of one run's curves."""

    trained: Ink
    steps: Ink
    few_steps: Ink
    measured: Ink
    earlier: "_Inks | None" = None
    """The paler colours of every pass but the last."""


class Canvas(pg.ViewBox):  # type: ignore[misc]
    """The area of one plot. It paints all the curves itself, with what it has worked out for its present axes.

    Its scene is drawn pixel for pixel on `viewport`. It asks that widget for strips directly, past the scene.
    """

    def __init__(self, metric: str, viewport: QWidget, *, log: bool, labels_edits: bool) -> None:
        self.lines: list[Lines] = []
        self.spreads: list[Spread] = []
        self.crowd = Crowd()
        self.levels: dict[str, float] = {}
        """The baselines, by name. `show_lines` follows a change."""
        self._frame: Frame | None = None
        super().__init__(enableMenu=False, defaultPadding=0)
        self.metric = metric
        self.log = log
        self.is_cut = False
        """Whether a blow-up lies above the y range. Arrows along the top then show where."""
        self.area = QRect()
        """Where it lay on the viewport when the scene was last painted."""
        self._viewport = viewport
        self._labels_edits = labels_edits
        self._pointer: float | None = None
        self._picked: float | None = None
        self._theme = colours = theme()
        self._colour_of: Callable[[int], QColor] = colours.run_colour
        self._text, self._faint, self._error = ink(colours.text), ink(colours.faint), ink(colours.error)
        self._grid_ink = ink(colours.tint(colours.line, 0.55))
        self._apart: list[tuple[Lines, _Inks]] = []
        """The runs that are not part of a mean."""
        self._is_alone = True
        self._edits: list[tuple[float, str, int]] = []
        self._validation_marks: set[tuple[float, str, int]] = set()
        """Those of `_edits` across which the validation curve cannot be compared."""
        self._marked: list[int] = []
        self._layout_for: Frame | None = None
        self._labels: list[tuple[QRectF, str]] = []
        self._grid_lines: list[QLineF] = []
        self._level_rows: list[float] = []
        self.disableAutoRange()
        self.setFlag(QGraphicsItem.GraphicsItemFlag.ItemIsFocusable, False)  # the board takes the keys
        self.setLimits(minXRange=1e-6, maxXRange=1e20, yMin=-LARGEST, yMax=LARGEST)
        self.setFlag(QGraphicsItem.GraphicsItemFlag.ItemUsesExtendedStyleOption)

    @property
    def frame(self) -> Frame:
        if self._frame is None:
            (left, right), (low, high) = self.state["viewRange"]
            width, height = max(self.width(), 1), max(self.height(), 1)
            self._frame = Frame(left=left, right=right, low=low, high=high, width=width, height=height, log=self.log)
        return self._frame

    def updateViewRange(self, forceX: bool = False, forceY: bool = False) -> None:
        """Forget the frame. pyqtgraph calls this after every change of the range or of the size."""
        super().updateViewRange(forceX, forceY)
        self._frame = None

    def show_lines(self, runs: list[Lines], cast: Cast) -> None:
        """Take the curves of the runs that are drawn in full, and paint all afresh."""
        pools, self._colour_of = cast.pools, cast.colour_of
        for lines in runs:
            lines.pooled = any(lines.timeline in pool for pool in pools)
        self.spreads = [Spread([lines for lines in runs if lines.timeline in pool]) for pool in pools]
        self.lines = runs
        apart = [lines for lines in runs if not lines.pooled]
        self._is_alone = len(apart) + len(pools) == 1 and not cast.crowd
        self._apart = [(lines, self._inks_of(lines)) for lines in apart]
        self._edits, self._validation_marks = [], set()
        self._marked = [0] * len(runs)
        self._layout_for = None
        self.add_marks()
        self.update()

    def show_cut(self, is_cut: bool) -> None:
        if is_cut != self.is_cut:
            self.is_cut = is_cut
            self._layout_for = None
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
        self._mark_validation_changes()
        if self._layout_for is None and self._labels_edits:
            self._lay_out(self.frame)
            for box, text in before + self._labels:
                if (box, text) not in before or (box, text) not in self._labels:
                    self.update(box)

    def repaint_between(self, left: float, right: float) -> None:
        frame, area = self.frame, self.area
        start = max(math.floor(min(max(float(frame.pixel_x(left)), 0), frame.width + MARGIN)) - MARGIN, 0)
        stop = min(math.ceil(min(max(float(frame.pixel_x(right)), -MARGIN), frame.width)) + MARGIN, area.width())
        self._viewport.update(area.x() + start, area.y(), max(stop - start, 0), area.height())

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
        painter.save()
        exposed = option.exposedRect.intersected(self.rect())
        painter.setClipRect(exposed, _INTERSECT)
        self.paint_strip(painter, exposed.left(), exposed.right())
        painter.restore()

    def paint_strip(self, painter: QPainter, left: float, right: float) -> None:
        """Paint these pixel columns. The caller has moved the painter to this area, clipped it, and will restore it."""
        frame = self.frame
        if frame is not self._layout_for:
            self._lay_out(frame)
        painter.setPen(self._grid_ink.thin)
        painter.drawLines(self._grid_lines)
        self.crowd.paint(painter, frame)
        strip = Strip(painter, frame, left, right)
        if self._edits:
            self._paint_edits(strip, left, right)
        for spread in self.spreads:
            self._paint_spread(strip, spread)
        self._paint_curves(strip)  # over the marks, since a spike often comes just after an edit
        strip.painter.setPen(self._text.thin)
        for box, text in self._labels_between(left, right):  # only the words lie over the curves
            strip.painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)
        strip.levels(self._level_rows, self._faint)
        strip.mark_what_is_not_finite(self._error)
        if self._picked is not None:
            strip.upright(self._picked, self._text.thin)
        if self._pointer is not None:
            strip.upright(self._pointer, self._faint.thin)

    def _mark_validation_changes(self) -> None:
        """Keep a mark wherever fixes changed the validation rows. One that is undone at its own step goes again."""
        wanted = {
            (lines.positions.of(step), _NEW_VALIDATION, lines.timeline.run.id)
            for lines in self.lines
            for step in lines.timeline.validation_changes
            if lines.positions.shared <= step <= len(lines.timeline.steps)
        }
        if changed := wanted ^ self._validation_marks:
            self._edits = sorted([*(mark for mark in self._edits if mark not in self._validation_marks), *wanted])
            self._validation_marks, self._layout_for = wanted, None
            self.repaint_at(*(x for x, _, _ in changed))

    def _inks_of(self, lines: Lines) -> _Inks:
        colours = self._theme
        colour = self._colour_of(lines.timeline.run.id)
        measured = colours.validation_beside(colour) if self._is_alone else colour
        pale = ink(colours.tint(colour, 0.5))
        earlier = _Inks(pale, ink(colours.tint(colour, 0.25)), pale, ink(colours.tint(measured, 0.5)))
        steps, few_steps = ink(colours.tint(colour, 0.4)), ink(colours.tint(colour, 0.9))
        return _Inks(ink(colour), steps, few_steps, ink(measured), earlier)

    def _paint_edits(self, strip: Strip, left: float, right: float) -> None:
        first, stop = (bisect_left(self._edits, (x,)) for x in strip.span)
        for x, _, run in self._edits[first:stop]:
            strip.upright(x, (self._faint if len(self.lines) == 1 else ink(self._colour_of(run))).dashed)
        for x, text, _ in self._edits[first:stop]:
            if text == _NEW_VALIDATION:
                strip.upright(x, ink(self._theme.validation).thick)
        for box, _ in self._labels_between(left, right):
            strip.painter.fillRect(box, QColor(self._theme.window))

    def _labels_between(self, left: float, right: float) -> list[tuple[QRectF, str]]:
        return [(box, text) for box, text in self._labels if box.left() < right and box.right() > left]

    def _paint_curves(self, strip: Strip) -> None:
        left, right = strip.span
        in_strip = [
            (lines, inks, max(left, lines.positions.of(lines.positions.shared)) if lines.positions.shared else left)
            for lines, inks in self._apart
            if not lines.positions.is_shared(right)
        ]
        passes = [
            (part, inks if part is lines.passes[-1] else inks.earlier or inks, start)
            for lines, inks, start in in_strip
            for part in lines.passes
        ]
        for lines, inks, start in passes:
            points = lines.every_step(start, right, strip.columns)
            if wording.is_setting(self.metric):
                strip.bold_line(points, inks.trained)
            else:
                strip.thin_line(points, inks.few_steps if lines.has_few_means else inks.steps)
            if self.is_cut:
                strip.arrows(lines.measured(start, right), inks.measured)
                strip.arrows(points, inks.trained)
        for lines, inks, start in passes:
            strip.bold_line(lines.bold(start, right), inks.trained)
            strip.bold_line(lines.measured(start, right), inks.measured, dots=True, dashed=not self._is_alone)
        for lines, inks, _ in in_strip:
            if (best := lines.best()) and not lines.positions.is_shared(best[0]):
                strip.star(*best, inks.measured, self._text)

    def _paint_spread(self, strip: Strip, spread: Spread) -> None:
        trained = self._colour_of(spread.members[0].timeline.run.id)
        measured = self._theme.validation_beside(trained) if self._is_alone else trained
        for band, colour, is_measured in ((spread.trained, trained, False), (spread.measured, measured, True)):
            faint = ink(self._theme.tint(colour, 0.3))
            for member in spread.members:  # some may go on past the others' end
                curve = member.measured if is_measured else member.summary
                strip.thin_line(curve(*strip.span), faint)
            strip.band(band.x, band.low, band.high, colour)
            dashed = is_measured and not self._is_alone
            strip.bold_line(Points(band.x, band.mean), ink(colour), dots=is_measured, dashed=dashed)

    def _lay_out(self, frame: Frame) -> None:
        font = QFontMetricsF(QGuiApplication.font())
        self._grid_lines = [QLineF(0, row, frame.width, row) for row in map(frame.row_of, frame.y_ticks())]
        self._level_rows = [float(frame.pixel_y(level)) for level in self.levels.values()]
        self._layout_for = frame
        self._labels = []
        top = ARROW_HEIGHT + 2 if self.is_cut else 1
        free = [frame.width + 1] * max(int(0.6 * frame.height / (font.height() + 2)), 1)
        for x, text, _ in reversed(self._edits if self._labels_edits else []):  # the newest win when they crowd
            pixel, width = float(frame.pixel_x(x)), font.horizontalAdvance(text) + 8
            start = pixel + 1 if pixel + 1 + width <= frame.width else pixel - width
            rows = [row for row, edge in enumerate(free) if start + width < edge]
            if rows and 0 <= pixel <= frame.width:
                self._labels.append((QRectF(start, top + rows[0] * (font.height() + 2), width, font.height()), text))
                free[rows[0]] = start

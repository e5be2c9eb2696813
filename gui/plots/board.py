"""All the plots, on one x axis. It follows the run until the user zooms or pans, and then holds still."""

import math
import statistics
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, Qt, Signal
from PySide6.QtGui import QColor, QFocusEvent, QKeyEvent, QPainter, QPaintEvent, QRegion
from PySide6.QtWidgets import QFrame

from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import LOAD_TITLES, PERCENTAGES
from trainreel.engine.tasks.answers import Baseline
from trainreel.gui.plots.canvas import Canvas
from trainreel.gui.plots.captions import Legend, readout, spread_readout
from trainreel.gui.plots.crowd import Cast, Outlines
from trainreel.gui.plots.grid import PlotGrid, in_columns
from trainreel.gui.plots.layout import lines_of, positions_of, x_range
from trainreel.gui.plots.plot import MetricPlot
from trainreel.gui.plots.positions import Positions, XAxis
from trainreel.gui.plots.saving import save_view
from trainreel.gui.widgets.controls import label
from trainreel.gui.widgets.theme import theme

_LEGEND_HEIGHT = 30
_STEP_KEYS = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}
_LEAPS = 20
_LEAP_KEYS = {Qt.Key.Key_PageUp: -1 / _LEAPS, Qt.Key.Key_PageDown: 1 / _LEAPS, Qt.Key.Key_Home: -1, Qt.Key.Key_End: 1}
"""How far each key moves the picked step, as a share of the run."""
_KEYS_HELP = "The left and right arrows move the picked step by one, Page Up and Page Down further, and Esc drops it."
_READOUT_RUNS = 4
_CLICK_PIXELS = 2
_CROWD_PIXELS = 4
"""A click means a faint line only if that is this near, and no full curve is."""
_RECENT_PAINTS = 5


@dataclass(frozen=True)
class Look:
    """How the user has chosen to see the curves."""

    axis: XAxis = "Steps"
    log: bool = False
    smoothing: float = 0.0


class Board(pg.GraphicsLayoutWidget):  # type: ignore[misc]
    """A plot for each metric, with the legend, the readout under the pointer, and the picking of a step."""

    followingChanged = Signal(bool)
    picked = Signal(object, object)
    """A run's number, and a step, or None to pick only the run."""
    focusChanged = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.plots: dict[str, MetricPlot] = {}
        self.baselines: Sequence[Baseline] = ()
        self.following = True
        self.readout = label()
        self.readout.setParent(self)
        self.readout.setAutoFillBackground(True)
        self.readout.setMargin(5)
        self.readout.setFrameShape(QFrame.Shape.StyledPanel)
        self.readout.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.readout.hide()
        self._paints = deque([0.0] * _RECENT_PAINTS, _RECENT_PAINTS)
        self._look = Look()
        self._legend = Legend()
        self._grid = PlotGrid([])
        self._built_for: object = None
        self._outlines = Outlines()
        self._crowd_end = -math.inf
        self._positions: list[Positions] = []
        self._live: Timeline | None = None
        self._selected: Timeline | None = None
        self._picked_step: int | None = None
        self._stars: dict[str, tuple[float, float] | None] = {}
        self._canvas_areas = QRegion()
        self._base = QColor()
        self.ci.setContentsMargins(2, 4, 2, 0)
        self.ci.setSpacing(2)
        self.setAccessibleName("Curves")
        self.setAccessibleDescription(_KEYS_HELP)
        self.scene().sigMouseMoved.connect(self._point)
        self.scene().sigMouseClicked.connect(self._clicked)

    @property
    def paint_seconds(self) -> float:
        """What a usual frame has taken of late. One whole repaint, as when an axis jumps, does not count."""
        return statistics.median(self._paints)

    def show_runs(self, cast: Cast, metrics: list[str], look: Look) -> None:
        """Draw all afresh. A view that the user has set stays, as far as it still means the same."""
        before = {name: (plot.canvas.frame, plot.held) for name, plot in self.plots.items()}
        if look.axis != self._look.axis:
            before = {}
            self.following = True
            self.followingChanged.emit(True)
        self._look = look
        self._live = cast.live
        layout = metrics, look.axis, look.log, theme()
        if layout != self._built_for:
            self._built_for = layout
            self._build(metrics)
        self._positions = positions_of(cast.in_full, look.axis)
        self._legend.describe(self._positions, cast)
        outlines = self._outlines.of(cast.crowd, metrics, look.axis)
        self._crowd_end = max((outline.end for each in outlines.values() for outline in each), default=-math.inf)
        for name, plot in self.plots.items():
            plot.show_baselines({base.name: base.scores[name] for base in self.baselines if name in base.scores})
            plot.canvas.crowd.outlines = outlines[name]
            lines = [lines_of(positions, name, look.smoothing) for positions in self._positions]
            plot.canvas.show_lines(lines, cast)
            plot.find_constant()
            frame, held = before.get(name, (None, False))
            plot.held = held and frame is not None and frame.log == plot.canvas.log
            if frame is not None and plot.held:
                plot.canvas.setYRange(frame.low, frame.high, padding=0)
        self._arrange()
        if self.following or not before:
            self._fit_x()
        else:
            frame, _ = next(iter(before.values()))
            self._set_x(frame.left, frame.right)

    def advance(self) -> None:
        """Show the live run's new steps and marks."""
        live = self._positions_of(self._live)
        if live is None:
            return
        index = self._positions.index(live)
        _, end = live.span()
        for name, plot in self.plots.items():
            lines = plot.canvas.lines[index]
            lines.update()
            was_strip = plot.is_strip
            plot.extend(lines, end)
            if plot.is_strip != was_strip:
                self._arrange()
            plot.canvas.add_marks()
            star, old = lines.best(), self._stars.get(name)
            if star != old:
                self._stars[name] = star
                plot.canvas.repaint_at(*(x for x, _ in filter(None, (star, old))))
        if self.following and self.plots and end > next(iter(self.plots.values())).canvas.frame.right:
            self._fit_x()

    def mark(self, selected: Timeline | None, step: int | None) -> None:
        """Show the picked step. Where curves coincide, a click means the selected run's."""
        self._selected = selected
        self._picked_step = step
        positions = self._positions_of(selected)
        for plot in self.plots.values():
            plot.canvas.pick(None if positions is None or step is None else positions.of(step))

    def follow(self) -> None:
        """Show everything, and keep up with the live run again."""
        self.following = True
        for plot in self.plots.values():
            plot.held = False
        self._fit_x()
        self.followingChanged.emit(True)

    def save(self, path: Path) -> None:
        """Write the plots as they are shown to a PNG or an SVG file."""
        self._point(None)
        save_view(self, path)

    def paintEvent(self, event: QPaintEvent) -> None:
        start = time.thread_time()
        region = event.region()
        if region.subtracted(self._canvas_areas).isEmpty():
            self._paint_strips(region)
        else:
            super().paintEvent(event)
            self._find_canvases()
        self._paints.append(time.thread_time() - start)

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self._point(None)

    def mouseDoubleClickEvent(self, event: QEvent) -> None:
        self.follow()

    def focusInEvent(self, event: QFocusEvent) -> None:
        self.focusChanged.emit()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self.focusChanged.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Move the picked step. The first key picks the best step or, without one, the last."""
        run, key = self._selected, event.key()
        if run is None or not len(run.steps) or key not in (*_STEP_KEYS, *_LEAP_KEYS, Qt.Key.Key_Escape):
            event.ignore()
        elif key == Qt.Key.Key_Escape:
            self.picked.emit(run.run.id, None)
        elif self._picked_step is None and key in _STEP_KEYS:
            self.picked.emit(run.run.id, run.best_step or len(run.steps))
        else:
            last, key = len(run.steps), Qt.Key(key)
            move = _STEP_KEYS.get(key) or round(_LEAP_KEYS[key] * max(last, _LEAPS))
            self.picked.emit(run.run.id, min(max((self._picked_step or last) + move, 1), last))

    def _paint_strips(self, region: QRegion) -> None:
        """Paint a region that only canvases lie in. The scene would call into Python for each axis and layout too."""
        with QPainter(self.viewport()) as painter:
            for plot in self.plots.values():
                area = plot.canvas.area
                strip = region.intersected(area).boundingRect().translated(-area.topLeft())
                if not strip.isEmpty():
                    painter.save()
                    painter.translate(area.topLeft())
                    painter.setClipRect(strip)
                    painter.fillRect(strip, self._base)
                    plot.canvas.paint_strip(painter, strip.left(), strip.right() + 1)
                    painter.restore()

    def _find_canvases(self) -> None:
        self._canvas_areas = QRegion()
        for plot in self.plots.values():
            canvas = plot.canvas
            canvas.area = self.viewportTransform().mapRect(canvas.mapRectToScene(canvas.rect())).toRect()
            self._canvas_areas += canvas.area

    def _build(self, metrics: list[str]) -> None:
        self.ci.clear()
        self._grid.deleteLater()
        self._canvas_areas = QRegion()
        self._base = QColor(theme().base)
        self.setBackground(self._base)
        columns = in_columns(metrics)
        lowest = [names[-1] for names in columns]
        self.plots = {}
        for name in metrics:
            log = self._look.log and name not in PERCENTAGES and name not in LOAD_TITLES
            canvas = Canvas(name, self.viewport(), log=log, labels_edits=name == metrics[0])
            canvas.sigRangeChangedManually.connect(self._moved)
            self.plots[name] = MetricPlot(canvas, self._look.axis, is_lowest=name in lowest)
        self._grid = PlotGrid([[self.plots[name] for name in names] for names in columns])
        self.ci.addItem(self._grid, 0, 0)
        self.ci.addItem(self._legend, 1, 0)
        self.ci.layout.setRowStretchFactor(0, 1)
        self.ci.layout.setRowStretchFactor(1, 0)
        self.ci.layout.activate()
        self.ci.setGeometry(self.range)  # with no plots, it has shrunk to the legend's height

    def _arrange(self) -> None:
        self.setMinimumHeight(self._grid.least_height + _LEGEND_HEIGHT)
        self._grid.arrange()

    def _positions_of(self, timeline: Timeline | None) -> Positions | None:
        return next((positions for positions in self._positions if positions.timeline is timeline), None)

    def _fit_x(self) -> None:
        self._set_x(*x_range(self._positions, self._live, self._look.axis, self._crowd_end))

    def _set_x(self, left: float, right: float) -> None:
        for plot in self.plots.values():
            plot.canvas.setXRange(left, right, padding=0)
            plot.fit()

    def _moved(self, axes: list[bool]) -> None:
        canvas: Canvas = self.sender()
        self.plots[canvas.metric].held |= bool(axes[1])
        self.following = False
        self._set_x(canvas.frame.left, canvas.frame.right)
        self.followingChanged.emit(False)

    def _canvas_at(self, place: QPointF) -> Canvas | None:
        canvases = (plot.canvas for plot in self.plots.values())
        return next((canvas for canvas in canvases if canvas.sceneBoundingRect().contains(place)), None)

    def _clicked(self, click: Any) -> None:
        """Pick the step of the curve that is nearest to a click, or the run of a faint line that is clearly meant."""
        under = self._canvas_at(click.scenePos())
        if under is None or click.double() or click.button() != Qt.MouseButton.LeftButton:
            return
        frame, point = under.frame, under.mapFromScene(click.scenePos())
        x, reach = float(frame.value_x(point.x())), _CLICK_PIXELS * (frame.right - frame.left) / frame.width
        choices = []
        for lines in under.lines:
            index = lines.index_near(x, reach)
            is_selected = lines.timeline is self._selected
            if index is not None and (index >= lines.positions.shared or is_selected):
                curves = [lines.every_step(x - reach, x + reach), lines.summary(x, x), lines.measured(x, x)]
                heights = frame.pixel_y(np.concatenate([curve.y for curve in curves]))
                distance = np.nanmin(np.abs(heights - point.y()), initial=frame.height)
                head_start = _CLICK_PIXELS if is_selected else 0
                choices.append((distance - head_start, lines.timeline.run.id, index + 1))
        behind = under.crowd.run_near(frame, point)
        if behind and behind[0] <= _CROWD_PIXELS < min(choices, default=(math.inf,))[0]:
            self.picked.emit(behind[1], None)
        elif choices:
            _, run, step = min(choices)
            self.picked.emit(run, step)

    def _point(self, place: QPointF | None) -> None:
        """Show the values under the pointer, or hide them if it has left."""
        canvases = [plot.canvas for plot in self.plots.values()]
        under = None if place is None else self._canvas_at(place)
        text = ""
        x = None
        if under is not None:
            frame = under.frame
            x, reach = float(frame.value_x(under.mapFromScene(place).x())), (frame.right - frame.left) / frame.width
            texts = [spread_readout(spread, x) for spread in under.spreads]
            apart = [lines for lines in under.lines if not lines.pooled and not lines.positions.is_shared(x)]
            texts += [readout(lines, x, reach) for lines in apart]
            text = "\n\n".join([text for text in texts if text][-_READOUT_RUNS:])
        for canvas in canvases:
            canvas.point_at(x if text else None)
        self.readout.setVisible(bool(text))
        if text:
            self.readout.setText(text)
            self.readout.adjustSize()
            point, size = self.mapFromScene(place), self.readout.size()
            left = point.x() + 16 if point.x() + 16 + size.width() < self.width() else point.x() - 16 - size.width()
            self.readout.move(max(left, 0), max(min(point.y() + 12, self.height() - size.height()), 0))

"""A small plot that is painted in one call, since it may be redrawn while a run trains, and painting holds the GIL.

At 400×300 pixels on one CPU, new data and a repaint took 1.5 ms for six lines of 240 points, and 6.7 ms for 1,500 dots.
pyqtgraph, with its items reused, took 4.7 and 9.1 ms.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QWidget

from trainreel.engine.arrays import Values
from trainreel.engine.data.timing import Timing
from trainreel.engine.monitoring.ticks import log_ticks, padded_span, round_ticks
from trainreel.engine.monitoring.time_axis import thinned, time_ticks, unbroken
from trainreel.gui.plots.axes import short_number
from trainreel.gui.plots.drawing import polygon
from trainreel.gui.plots.lines import Points
from trainreel.gui.widgets.controls import named
from trainreel.gui.widgets.theme import theme

_Align = Qt.AlignmentFlag
_CLICK_PIXELS = 10
_TICK_GAP = 8
_PATCH_ROOM = " " * 6
_LEAST_TITLE_PIXELS = 30
_TIME_TICK_PIXELS = 95


class Chart(QWidget):
    """A plot with two axes. Call `begin`, and then add what is to be drawn, in order."""

    picked = Signal(int)
    """The key of a mark that was clicked."""

    def __init__(self, name: str) -> None:
        super().__init__()
        named(self, name)
        self.setMinimumSize(120, 90)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._area = QRectF(0, 0, 1, 1)
        """Where the plot was last painted. Input may come between `begin` and the next painting."""
        self.begin("", "", np.zeros(0), np.zeros(0))

    def begin(
        self,
        title: str,
        x_title: str,
        x: Values,
        y: Values,
        *,
        log: tuple[bool, bool] = (False, False),
        padding: float = 0.05,
        y_ticks: bool = True,
        whole_x: bool = False,
        categories: Sequence[str] = (),
        timing: Timing | None = None,
    ) -> None:
        """Clear the plot, and set its axes to hold `x` and `y`.

        Any `categories` name the x values 0, 1 and so on. With a `timing`, the x values are its times.
        """
        self._categories = categories
        self._timing = timing
        self.marks: dict[int, tuple[float, float]] = {}
        self._whole_x = whole_x
        self._lowest_tick = -math.inf
        self._side_names: dict[float, str] = {}
        """Texts in the place of the y axis's lowest ticks, by their share of the way down."""
        self.title, self._x_title = title, x_title
        self._log = log
        self._has_y_ticks = y_ticks
        lifted = [self._lift(np.asarray(values, float).ravel(), axis) for axis, values in enumerate((x, y))]
        self._spans = [padded_span(values[np.isfinite(values)], padding) for values in lifted]
        self._layers: list[Callable[[QPainter], None]] = []
        self._keys: list[tuple[str, QColor, QBrush | None]] = []
        self.update()

    def line(self, x: Values, y: Values, colour: QColor | str, width: float = 1, *, dashed: bool = False) -> None:
        pen = QPen(QColor(colour), width, Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine)
        self._layers.append(lambda painter: _with(painter, pen).drawPolyline(polygon(self._pixels(x, y))))

    def trace(self, times: Values, values: Values, colour: QColor | str, width: float = 1) -> None:
        """Draw a line through any number of points, whose times ascend. It breaks at each NaN, and keeps its spikes."""

        def paint(painter: QPainter) -> None:
            columns = max(int(self._area.width()), 1)
            x, y = thinned(times, values, self._spans[0], columns)
            is_dense = len(x) > columns / 2  # a wide or smoothed pen would then be very slow
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, not is_dense)
            across, up = self._pixel(x, 0), self._pixel(y, 1)
            stretches = unbroken(y)
            alone = [part.start for part in stretches if x[part.start] == x[part.stop - 1]]
            painter.setPen(QPen(QColor(colour), 1 if is_dense else width))
            for part in stretches:
                painter.drawPolyline(polygon(Points(across[part], up[part])))
            painter.setPen(QPen(QColor(colour), 2 if is_dense else width + 3, c=Qt.PenCapStyle.RoundCap))
            painter.drawPoints(polygon(Points(across[alone], up[alone])))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)

        self._layers.append(paint)

    def dots(self, x: Values, y: Values, colour: QColor | str, size: float = 4) -> None:
        pen = QPen(QColor(colour), size, c=Qt.PenCapStyle.RoundCap)
        self._layers.append(lambda painter: _with(painter, pen).drawPoints(polygon(self._pixels(x, y))))

    def mark(self, points: Mapping[int, tuple[float, float]], colour: QColor | str, size: float) -> None:
        """Draw dots that can be clicked, by key. One that lies above or below the plot is a cross at its edge."""

        def paint(painter: QPainter) -> None:
            places, is_within = self._places(points.values())
            dots = Points(places.x[is_within], places.y[is_within])
            _with(painter, QPen(QColor(colour), size, c=Qt.PenCapStyle.RoundCap)).drawPoints(polygon(dots))
            painter.setPen(QPen(QColor(colour), 1.5))
            for x, y in zip(places.x[~is_within], places.y[~is_within], strict=True):
                painter.drawLines([QLineF(x - 3, y - 3, x + 3, y + 3), QLineF(x - 3, y + 3, x + 3, y - 3)])

        self.marks |= points
        self._layers.append(paint)

    def place_of(self, key: int) -> QPointF:
        """Return where one of the marks was last drawn."""
        (x, y), _ = self._places([self.marks[key]])
        return QPointF(x[0], y[0])

    def mousePressEvent(self, event: QMouseEvent) -> None:
        (x, y), _ = self._places(self.marks.values())
        distances = np.hypot(x - event.position().x(), y - event.position().y())
        if len(distances) and distances.min() <= _CLICK_PIXELS:
            self.picked.emit(list(self.marks)[distances.argmin()])

    def bars(self, edges: Values, heights: Values, colour: QColor | str) -> None:
        def paint(painter: QPainter) -> None:
            steps = Points(np.repeat(edges, 2), np.concatenate([[0], np.repeat(heights, 2), [0]]))
            _with(painter, QPen(Qt.PenStyle.NoPen)).setBrush(QColor(colour))
            painter.drawPolygon(polygon(self._pixels(*steps)))

        self._layers.append(paint)

    def band(self, x: Values, low: Values, high: Values, colour: QColor | str) -> None:
        """Fill the space between two lines."""

        def paint(painter: QPainter) -> None:
            _with(painter, QPen(Qt.PenStyle.NoPen)).setBrush(QColor(colour))
            painter.drawPolygon(polygon(self._pixels(np.append(x, x[::-1]), np.append(low, high[::-1]))))

        self._layers.append(paint)

    def key(self, text: str, colour: QColor | str, mark: str = "● ") -> None:
        """Say at the top right, beside the title, what a colour stands for."""
        self._keys.append((mark + text, QColor(colour), None))

    def ground_key(self, text: str, ground: QBrush) -> None:
        """Say there what a shaded area stands for, with a patch of that very shade."""
        self._keys.append((_PATCH_ROOM + text, QColor(theme().faint), ground))

    def name_side(self, share: float, name: str) -> None:
        """Write a name where the y axis has its values, at a share of the height from the top."""
        self._side_names[share] = name

    def stem(self, x: float, low: float, high: float, colour: QColor | str) -> None:
        """Draw a narrow upright bar."""
        pen, ends = QPen(QColor(colour), 7, c=Qt.PenCapStyle.FlatCap), (np.full(2, x), np.array([low, high]))
        self._layers.append(lambda painter: _with(painter, pen).drawPolyline(polygon(self._pixels(*ends))))

    def picture(self, colours: Values) -> None:
        """Cover the plot with an image, given as (rows from the bottom, columns, RGB)."""
        image = as_image(colours[::-1].astype(np.uint8))
        self._layers.append(lambda painter: painter.drawImage(self._area, image))

    def guide(self, value: float, text: str, colour: QColor | str, *, upright: bool, row: int = 0) -> None:
        """Draw a dashed line across the plot, with its meaning beside it."""

        def paint(painter: QPainter) -> None:
            area = self._area
            height, width = self.fontMetrics().height(), self.fontMetrics().horizontalAdvance(text)
            place = self._pixel(np.array([value]), 0 if upright else 1)[0]
            painter.setPen(QPen(QColor(colour), 1, Qt.PenStyle.DashLine))
            if upright:
                painter.drawLine(QLineF(place, area.top(), place, area.bottom()))
                left = place + 5 if place + 5 + width < area.right() else place - 5 - width
                painter.drawText(QPointF(left, area.top() + (row + 1) * height), text)
            else:
                painter.drawLine(QLineF(area.left(), place, area.right(), place))
                has_room_above = place - 4 >= area.top() + height / 2
                baseline = place - 4 if has_room_above else max(place, area.top()) + height
                painter.drawText(QPointF(area.right() - width - 4, baseline), text)

        self._layers.append(paint)

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, font = theme(), self.fontMetrics()
        ticks = [self._ticks(axis) for axis in (0, 1)]
        names = [*(name for _, name in ticks[1]), *self._side_names.values()]
        left = max(map(font.horizontalAdvance, names), default=4) + 10
        bottom = font.height() * (2 if self._x_title else 1) + 8
        self._area = area = QRectF(self.rect()).adjusted(left, font.height() + 8, -10, -bottom)
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(colours.base))
            for tick, _ in ticks[1]:
                y = self._scaled(tick, 1)
                painter.setPen(colours.tint(colours.line, 0.55))
                painter.drawLine(QLineF(area.left(), y, area.right(), y))
            painter.setPen(QColor(colours.faint))
            heights = [self._scaled(tick, 1) for tick, _ in ticks[1]]
            heights += [area.top() + share * area.height() for share in self._side_names]
            for y, name in zip(heights, names, strict=True):
                painter.drawText(QRectF(0, y - 10, left - 5, 20), _Align.AlignRight | _Align.AlignVCenter, name)
            for tick, name in self._with_room(ticks[0]):
                painter.drawText(QPointF(self._name_span(tick, name)[0], area.bottom() + font.ascent() + 3), name)
            self._write(
                painter, self._x_title, self.height() - font.height() - 3, _Align.AlignHCenter, self.width() - 4
            )
            painter.save()
            painter.setClipRect(area)
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            for layer in self._layers:
                layer(painter)
            painter.restore()
            painter.setPen(QColor(colours.line))
            painter.drawPolyline([area.topLeft(), area.bottomLeft(), area.bottomRight()])
            title_end = self._draw_keys(painter)
            bold = painter.font()
            bold.setBold(True)
            _with(painter, QPen(QColor(colours.text))).setFont(bold)
            self._write(painter, self.title, 3, _Align.AlignLeft, title_end)

    def _draw_keys(self, painter: QPainter) -> float:
        """Draw as many keys as leave the title a little room, and return the pixel at which it has to end."""
        font, keys = self.fontMetrics(), self._keys
        room = self._area.width() - min(font.horizontalAdvance(self.title), _LEAST_TITLE_PIXELS)
        widths = np.cumsum([font.horizontalAdvance(text) + _TICK_GAP for text, *_ in keys])
        widths = widths[widths <= room].tolist()
        left = self._area.right() + _TICK_GAP - max(widths, default=0)
        for (text, colour, ground), before in zip(keys, [0, *widths][:-1], strict=False):
            _with(painter, QPen(colour)).drawText(QPointF(left + before, 3 + font.ascent()), text)
            if ground is not None:
                patch = QRectF(left + before, 4, font.horizontalAdvance(_PATCH_ROOM) - 5, font.height() - 2).toRect()
                painter.fillRect(patch, ground)
                _with(painter, QPen(QColor(theme().line))).drawRect(patch)
        return left - _TICK_GAP if widths else self.width() - 4

    def _write(self, painter: QPainter, text: str, top: float, side: Qt.AlignmentFlag, right: float) -> None:
        box = QRectF(self._area.left(), top, right - self._area.left(), self.fontMetrics().height() + 2)
        elided = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, int(box.width()))
        painter.drawText(box, side, elided)

    def _ticks(self, axis: int) -> list[tuple[float, str]]:
        if axis and not self._has_y_ticks:
            return []
        if self._categories and not axis:
            return self._category_ticks()
        low, high = self._spans[axis]
        if self._timing and not axis:
            return time_ticks(self._timing, low, high, max(self.width() / _TIME_TICK_PIXELS, 3))
        low = max(low, self._lowest_tick) if axis else low
        is_whole = high - low > 2 if self._log[axis] else self._whole_x and not axis
        room = self.height() / 45 if axis else self.width() / (45 if self._log[0] else 70)
        for most in (max(room, 2.5), 5.5):  # a single tick would give no scale
            if len(ticks := round_ticks(low, high, most, least=1 if is_whole else 0)) > 1:
                break
        if self._log[axis] and 0.5 < high - low < 3:
            ticks = log_ticks(low, high)
        return [(tick, short_number(10.0**tick, 2) if self._log[axis] else short_number(tick, 6)) for tick in ticks]

    def _with_room(self, ticks: list[tuple[float, str]]) -> list[tuple[float, str]]:
        """Drop ticks of the x axis until no two names touch. Of the last few, the two outermost stay if they fit."""
        while self._are_crowded(ticks):
            ends = [ticks[0], ticks[-1]]
            ticks = ticks[::2] if len(ticks) > 4 or self._are_crowded(ends) else ends
        return ticks

    def _are_crowded(self, ticks: list[tuple[float, str]]) -> bool:
        gap, spans = 0 if self._categories else _TICK_GAP, (self._name_span(*tick) for tick in ticks)
        return any(start - end < gap for (_, end), (start, _) in pairwise(spans))

    def _name_span(self, tick: float, name: str) -> tuple[float, float]:
        """Return the pixels at which the name of a tick of the x axis begins and ends. It stays within the widget."""
        width = self.fontMetrics().horizontalAdvance(name)
        start = min(max(self._scaled(tick, 0) - width / 2, 0), self.width() - width - 2)
        return start, start + width

    def _category_ticks(self) -> list[tuple[float, str]]:
        """Name as many of the categories as have room, each shortened to its share of the width."""
        font, room = self.fontMetrics(), max(self.width() - 60, 1)
        least = min(max(map(font.horizontalAdvance, self._categories)), 4 * font.averageCharWidth()) + 4
        stride = math.ceil(len(self._categories) * least / room)
        width = int(room * stride / len(self._categories))
        named = list(enumerate(self._categories))[::stride]
        return [(place, font.elidedText(name, Qt.TextElideMode.ElideRight, width)) for place, name in named]

    def _lift(self, values: Values, axis: int) -> Values:
        with np.errstate(all="ignore"):
            return np.log10(values) if self._log[axis] else values

    def _scaled(self, lifted: Any, axis: int) -> Any:
        low, high = self._spans[axis]
        area = self._area
        share = np.clip((lifted - low) / (high - low), -10, 10)
        return area.bottom() - share * area.height() if axis else area.left() + share * area.width()

    def _pixel(self, values: Values, axis: int) -> Values:
        pixels: Values = self._scaled(self._lift(np.asarray(values, float), axis), axis)
        return pixels

    def _places(self, points: Iterable[tuple[float, float]]) -> tuple[Points, Values]:
        """Return the marks' pixels, and whether each lies within the y axis. Any other is put at its edge."""
        x, y = np.array(list(points), float).reshape(-1, 2).T
        up, top, bottom = self._pixel(y, 1), self._area.top(), self._area.bottom()
        is_within = (up >= top) & (up <= bottom)
        return Points(self._pixel(x, 0), np.where(is_within, up, np.clip(up, top + 4, bottom - 4))), is_within

    def _pixels(self, x: Values, y: Values) -> Points:
        across, up = self._pixel(x, 0), self._pixel(y, 1)
        finite = np.isfinite(across) & np.isfinite(up)
        return Points(across[finite], up[finite])


def as_image(pixels: Values) -> QImage:
    """Return an image of uint8 pixels, given as (height, width, RGB)."""
    height, width, _ = pixels.shape
    return QImage(np.ascontiguousarray(pixels).data, width, height, 3 * width, QImage.Format.Format_RGB888).copy()


def rgb(colours: Sequence[QColor | str]) -> Values:
    return np.array([QColor(colour).getRgb()[:3] for colour in colours], float)  # type: ignore[index]


def _with(painter: QPainter, pen: QPen) -> QPainter:
    painter.setPen(pen)
    return painter

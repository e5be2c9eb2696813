"""A chart over the probabilities from 0 to 1, with a threshold that can be dragged, or moved by the arrow keys."""

import math

import numpy as np
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent

from trainreel.engine.analysis.decisions import round_threshold
from trainreel.engine.arrays import Values
from trainreel.engine.monitoring.wording import threshold_text
from trainreel.gui.plots.chart import Chart

_WIDEST_LOG_ODDS = 14.0
_NARROWEST_LOG_ODDS = 2.5
_TICKS = sorted({0.5, *(end for power in range(1, 7) for end in (10.0**-power, 1 - 10.0**-power))})
_KEYS = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}
_KEY_STEPS = 50
_LEAST_DRAG = 3  # pixels


class ThresholdChart(Chart):
    """Its x axis is in log-odds, so that a threshold of 0.002 is as easy to set as one of 0.4."""

    dragged = Signal(float)
    """The threshold is being moved, and is here for now."""
    dropped = Signal(float)

    def __init__(self) -> None:
        super().__init__("Threshold")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.threshold = 0.5
        self._is_movable = self._is_held = False
        self._pressed_at: float | None = None

    @property
    def is_held(self) -> bool:
        return self._is_held

    def begin_at(self, threshold: float, probabilities: Values, *, is_movable: bool) -> None:
        """Clear the plot, and set its axis to hold these probabilities. Draw at their `log_odds`."""
        self.threshold, self._is_movable = threshold, is_movable
        self.setCursor(Qt.CursorShape.SizeHorCursor if is_movable else Qt.CursorShape.ArrowCursor)
        ends = [
            -_NARROWEST_LOG_ODDS,
            _NARROWEST_LOG_ODDS,
            *log_odds(np.array([probabilities.min(), probabilities.max()])),
        ]
        title = f"{'Drag the threshold' if is_movable else 'Threshold'}: {threshold:.6g}"
        self.begin(title, "threshold", np.array(ends), np.array([0, 1]), padding=0.03)

    def place_at(self, threshold: float) -> QPointF:
        """Return where on the plot a threshold lies."""
        return QPointF(self._pixel(log_odds(np.array([threshold])), 0)[0], self._area.center().y())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """A click alone only gives the focus, so that a stray one cannot replace the threshold."""
        is_left = event.button() == Qt.MouseButton.LeftButton
        self._pressed_at = event.position().x() if self._is_movable and is_left else None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pressed_at is not None and abs(event.position().x() - self._pressed_at) >= _LEAST_DRAG:
            self._is_held = True
        if self._is_held:
            self._move_to((event.position().x() - self._area.left()) / self._area.width())

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._pressed_at = None
        self._drop()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if not self._is_movable or (direction := _KEYS.get(Qt.Key(event.key()))) is None:
            super().keyPressEvent(event)
            return
        self._is_held = True
        share = (self.place_at(self.threshold).x() - self._area.left()) / self._area.width()
        self._move_to(share + direction / _KEY_STEPS)

    def keyReleaseEvent(self, event: QKeyEvent) -> None:
        if not event.isAutoRepeat():
            self._drop()

    def _move_to(self, share: float) -> None:
        low, high = self._spans[0]
        exact = 1 / (1 + math.exp(-(low + min(max(share, 0), 1) * (high - low))))
        self.threshold = round_threshold(exact, 2)
        self.dragged.emit(self.threshold)

    def _drop(self) -> None:
        if self._is_held:
            self._is_held = False
            self.dropped.emit(self.threshold)

    def _ticks(self, axis: int) -> list[tuple[float, str]]:
        if axis:
            return super()._ticks(axis)
        low, high = self._spans[0]
        places = zip(log_odds(np.array(_TICKS)).tolist(), _TICKS, strict=True)
        return [(place, threshold_text(tick)) for place, tick in places if low <= place <= high]


def log_odds(probabilities: Values) -> Values:
    """Return where probabilities lie on the x axis. Those of 0 and 1 are at its furthest ends."""
    with np.errstate(divide="ignore"):
        odds = np.log(probabilities) - np.log1p(-probabilities)
    within: Values = np.clip(odds, -_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS)
    return within

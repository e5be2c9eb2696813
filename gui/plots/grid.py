"""Sharing the board's room among its plots."""

from collections.abc import Sequence

import pyqtgraph as pg
from PySide6.QtCore import QRect, QRectF
from PySide6.QtWidgets import QSizePolicy

from trainreel.engine.monitoring.wording import is_setting
from trainreel.gui.plots.plot import MetricPlot

_STRIP_HEIGHT = 11
_LEAST_HEIGHT = 48
"""The least height of a metric's canvas. With less room, the board scrolls."""
_SETTING_SHARE = 0.5
"""The height of a setting that changes, as a share of a metric's."""


def in_columns(names: Sequence[str]) -> list[list[str]]:
    """Return the plots of each column, from the top. The settings come after the metrics."""
    metrics = [name for name in names if not is_setting(name)]
    settings = [name for name in names if is_setting(name)]
    if len(names) <= 3 or (len(names) == 4 and len(metrics) <= 2):
        return [list(names)] if names else []
    half = (len(metrics) + 1) // 2 if not settings else len(metrics) // 2
    return [metrics[:half] + settings[::2], metrics[half:] + settings[1::2]]


class PlotGrid(pg.GraphicsWidget):  # type: ignore[misc]
    """Columns of plots, in which a setting that never changes takes only a thin strip."""

    def __init__(self, columns: list[list[MetricPlot]]) -> None:
        self._columns = columns
        super().__init__()
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        for plots in columns:
            for plot in plots:
                plot.setParentItem(self)

    @property
    def least_height(self) -> int:
        heights = (_fixed_height(plots) + _LEAST_HEIGHT * sum(map(_share, plots)) for plots in self._columns)
        return round(max(heights, default=0))

    def setGeometry(self, place: QRectF) -> None:
        """Lie on whole pixels, as the plots must."""
        super().setGeometry(QRectF(QRect(place.topLeft().toPoint(), place.size().toSize())))
        self.arrange()

    def arrange(self) -> None:
        """Give each plot its place. Call this when one has become a strip, or is one no longer."""
        for index, plots in enumerate(self._columns):
            width = self.width() / len(self._columns)
            free = max(self.height() - _fixed_height(plots), len(plots))
            shares = sum(map(_share, plots))
            top = 0.0
            for plot in plots:
                height = _fixed_height([plot]) + (free * _share(plot) / shares if shares else 0)
                plot.setGeometry(QRectF(index * width, top, width, height))
                top += height


def _fixed_height(plots: Sequence[MetricPlot]) -> float:
    return sum(plot.margins_height + (_STRIP_HEIGHT if plot.is_strip else 0) for plot in plots)


def _share(plot: MetricPlot) -> float:
    if plot.is_strip:
        return 0
    return _SETTING_SHARE if is_setting(plot.canvas.metric) else 1

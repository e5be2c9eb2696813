"""Drawing a sample's image, its images side by side, or its signal, at any size."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPixmap

from trainreel.engine.arrays import Values
from trainreel.gui.plots.chart import as_image
from trainreel.gui.plots.drawing import polygon
from trainreel.gui.plots.lines import Points
from trainreel.gui.widgets.theme import theme

if TYPE_CHECKING:
    from trainreel.engine.analysis.samples import Sample

SEAM = 2
"""The pixels between images that are side by side."""


def picture_of(sample: "Sample", size: QSize) -> QPixmap:
    """Return a picture that fits in `size`, of a sample that is not a table's row."""
    if sample.pictures:
        return _in_a_row(list(sample.pictures.values()), size)
    if sample.pixels is not None:
        return QPixmap.fromImage(_scaled(sample.pixels, size))
    assert sample.trace is not None
    return _traced(sample.trace, size)


def _scaled(pixels: Values, size: QSize) -> QImage:
    is_large = max(pixels.shape) > size.height()
    smooth = Qt.TransformationMode.SmoothTransformation if is_large else Qt.TransformationMode.FastTransformation
    return as_image(pixels).scaled(size, Qt.AspectRatioMode.KeepAspectRatio, smooth)


def _in_a_row(pictures: Sequence[Values], size: QSize) -> QPixmap:
    side = min(size.height(), (size.width() + SEAM) // len(pictures) - SEAM)
    row = QPixmap(len(pictures) * (side + SEAM) - SEAM, side)
    row.fill(Qt.GlobalColor.transparent)
    with QPainter(row) as painter:
        for place, pixels in enumerate(pictures):
            image = _scaled(pixels, QSize(side, side))
            painter.drawImage(place * (side + SEAM) + (side - image.width()) // 2, (side - image.height()) // 2, image)
    return row


def _traced(traces: Values, size: QSize) -> QPixmap:
    picture = QPixmap(size)
    picture.fill(QColor(theme().window))
    draw_traces(picture, traces)
    return picture


def draw_traces(picture: QPixmap, traces: Values, colour: str = "") -> None:
    """Draw a signal across a picture: all in one colour, or else each channel in its own."""
    size = picture.size()
    heights = (size.height() - 3) - (size.height() - 6) * (traces - traces.min()) / (np.ptp(traces) or 1)
    with QPainter(picture) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for channel, trace in enumerate(heights, 1):
            painter.setPen(QColor(colour) if colour else theme().run_colour(channel))
            painter.drawPolyline(polygon(Points(np.linspace(1, size.width() - 1, len(trace)), trace)))

"""Drawing a sample's image, its images side by side, or its signal, at any size."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen, QPixmap

from trainreel.engine.analysis.traces import input_share, lanes
from trainreel.engine.arrays import Values
from trainreel.gui.plots.chart import as_image
from trainreel.gui.plots.drawing import polygon
from trainreel.gui.plots.lines import Points
from trainreel.gui.plots.time_chart import role_colour
from trainreel.gui.widgets.theme import theme

if TYPE_CHECKING:
    from trainreel.engine.analysis.samples import Sample

SEAM = 2
"""The pixels between images that are side by side."""
_NAMED_WIDTH, _TITLED_WIDTH = 120, 360
"""From these widths on, a signal's picture has room for its channels' names, and for their ranges too."""


def picture_of(sample: "Sample", size: QSize) -> QPixmap:
    """Return a picture that fits in `size`, of a sample that is not a table's row."""
    if sample.pictures:
        return _in_a_row(list(sample.pictures.values()), size)
    if sample.pixels is not None:
        return QPixmap.fromImage(_scaled(sample.pixels, size))
    return _traced(sample, size)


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


def _traced(sample: "Sample", size: QSize) -> QPixmap:
    picture = QPixmap(size)
    picture.fill(QColor(theme().window))
    draw_traces(picture, sample)
    return picture


def draw_traces(picture: QPixmap, sample: "Sample", colour: str = "") -> None:
    """Draw a signal across a picture, with its inputs in one colour, or else each in its own. Name those that fit."""
    width, height, all_lanes, colours = picture.width(), picture.height(), lanes(sample), theme()
    with QPainter(picture) as painter:
        if sample.sequel:
            end = round(width * input_share(sample))
            painter.fillRect(end, 0, width - end, height, colours.tint(colours.faint, 0.18))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        font = painter.fontMetrics()
        is_named = not colour and height / len(all_lanes) >= 1.5 * font.height() and width >= _NAMED_WIDTH
        for channel, lane in enumerate(all_lanes, 1):
            own = QColor(colour or colours.text) if colour or sample.sequel else colours.run_colour(channel)
            for line in lane.lines:
                painter.setPen(QPen(role_colour("model"), 2) if line.role == "predicted" else QPen(own))
                painter.drawPolyline(polygon(Points(width * line.x, height * (1 - line.y))))
            text = lane.title if width >= _TITLED_WIDTH else lane.name
            if is_named and text:
                text = font.elidedText(text, Qt.TextElideMode.ElideRight, width // 2)
                box = QRectF(0, height * (1 - lane.top), font.horizontalAdvance(text) + 6, font.height())
                ground = QColor(colours.window)
                ground.setAlphaF(0.8)
                painter.fillRect(box, ground)
                painter.setPen(own)
                painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)

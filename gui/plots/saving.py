"""Writing the plots to a picture file."""

from pathlib import Path

from PySide6.QtCore import QBuffer, QPointF, QRectF
from PySide6.QtGui import QColor, QImage, QImageWriter, QPainter
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QGraphicsScene, QGraphicsView

from trainreel.engine.errors import InputError
from trainreel.engine.files import replacing
from trainreel.gui.widgets.theme import theme

_PNG_SCALE = 2


def save_view(view: QGraphicsView, path: Path) -> None:
    """Write what a view shows as PNG or SVG, by the path's suffix."""
    suffix = path.suffix.lower()
    if suffix not in (".png", ".svg"):
        raise InputError(f"Plots are saved as .png or .svg, which {path.name} is not. Change the suffix.")
    area = view.mapToScene(view.viewport().rect()).boundingRect()
    content = QBuffer()  # written to a file, Qt would not say that the disk is full
    content.open(QBuffer.OpenModeFlag.WriteOnly)
    if suffix == ".svg":
        drawing = QSvgGenerator()
        drawing.setOutputDevice(content)
        drawing.setResolution(view.logicalDpiY())
        drawing.setSize(area.size().toSize())
        drawing.setViewBox(QRectF(QPointF(), area.size()))
        _render(view.scene(), area, drawing)
    else:
        image = QImage(area.size().toSize() * _PNG_SCALE, QImage.Format.Format_RGB32)
        image.setDevicePixelRatio(_PNG_SCALE)
        _render(view.scene(), area, image)
        QImageWriter(content, b"png").write(image)
    with replacing(path) as scratch:
        scratch.write_bytes(content.data().data())


def _render(scene: QGraphicsScene, area: QRectF, device: QImage | QSvgGenerator) -> None:
    target = QRectF(QPointF(), area.size())
    with QPainter(device) as painter:
        painter.fillRect(target, QColor(theme().base))
        scene.render(painter, target, area)

"""Rows and columns, written as the list of what they hold."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QLayout, QWidget

Part = QWidget | QLayout | tuple[QWidget | QLayout | None, int] | int
"""A widget or a layout, alone or paired with its stretch factor; or a gap in pixels."""
Margins = tuple[int, int, int, int]
STRETCH = (None, 1)
"""Empty space that takes the room which is left."""
FLUSH = (0, 0, 0, 0)


def row(*parts: Part, on: QWidget | None = None, margins: Margins | None = None, spacing: int = -1) -> QBoxLayout:
    """Lay parts out from left to right. With `on`, that becomes the widget's layout."""
    return _filled(QBoxLayout(QBoxLayout.Direction.LeftToRight, on), parts, margins, spacing)


def column(*parts: Part, on: QWidget | None = None, margins: Margins | None = None, spacing: int = -1) -> QBoxLayout:
    """Lay parts out from top to bottom. With `on`, that becomes the widget's layout."""
    return _filled(QBoxLayout(QBoxLayout.Direction.TopToBottom, on), parts, margins, spacing)


def centred(widget: QWidget) -> QBoxLayout:
    layout = row()
    layout.addWidget(widget, alignment=Qt.AlignmentFlag.AlignCenter)
    return layout


def _filled(layout: QBoxLayout, parts: tuple[Part, ...], margins: Margins | None, spacing: int) -> QBoxLayout:
    layout.setSpacing(spacing)
    if margins is not None:
        layout.setContentsMargins(*margins)
    for part in parts:
        item, stretch = part if isinstance(part, tuple) else (part, 0)
        if isinstance(item, QWidget):
            layout.addWidget(item, stretch)
        elif isinstance(item, QLayout):
            layout.addLayout(item, stretch)
        elif item is None:
            layout.addStretch(stretch)
        else:
            layout.addSpacing(item)
    return layout

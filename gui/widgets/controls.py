"""Small widgets, rows and columns, made the same way everywhere. None takes users' text for markup."""

from collections.abc import Mapping
from html import escape
from typing import Any, TypeVar

from PySide6 import QtWidgets
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QAction, QFontDatabase, QKeyEvent, QKeySequence, QPalette
from PySide6.QtWidgets import QBoxLayout, QLabel, QLayout, QWidget

Widget = TypeVar("Widget", bound=QWidget)
Part = QWidget | QLayout | tuple[QWidget | QLayout | None, int] | int
"""A widget or a layout, alone or paired with its stretch factor; or a gap in pixels."""
Margins = tuple[int, int, int, int]
STRETCH = (None, 1)
"""Empty space that takes the room which is left."""
FLUSH = (0, 0, 0, 0)
_HISTORY_KEYS = (QKeySequence.StandardKey.Undo, QKeySequence.StandardKey.Redo)


def label(text: str = "", *, faint: bool = False, wrap: bool = False, bold: bool = False, scale: float = 1) -> QLabel:
    widget = QLabel()
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setText(text)
    widget.setWordWrap(wrap)
    if wrap:  # a long word, such as a path, must not widen the window
        widget.setMinimumWidth(1)
    if faint:
        widget.setForegroundRole(QPalette.ColorRole.PlaceholderText)
    if bold or scale != 1:
        font = widget.font()
        font.setBold(bold)
        font.setPointSizeF(font.pointSizeF() * scale)
        widget.setFont(font)
    return widget


def error_label(text: str = "") -> QLabel:
    widget = label(text, wrap=True)
    widget.setForegroundRole(QPalette.ColorRole.BrightText)  # which `apply_theme` gives the colour of errors
    return widget


def tooltip(text: str) -> str:
    return f"<p style='white-space:pre-wrap'>{escape(text)}</p>" if text else ""


def button_text(text: str) -> str:
    """Escape a text for a menu or a button, where & would mark a shortcut."""
    return text.replace("&", "&&")


def fixed_width_view() -> QtWidgets.QPlainTextEdit:
    view = QtWidgets.QPlainTextEdit(readOnly=True)
    view.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
    view.setTabChangesFocus(True)
    return view


def named(widget: Widget, name: str, tip: str = "") -> Widget:
    """Give a widget the name that a screen reader says, and a tooltip."""
    widget.setAccessibleName(name)
    widget.setToolTip(tooltip(tip))
    return widget


def tool_button(text: str, name: str = "", tip: str = "", *, flat: bool = True) -> QtWidgets.QToolButton:
    button = named(QtWidgets.QToolButton(autoRaise=flat), name or text, tip)
    button.setText(text)
    return button


def stand_for(button: QtWidgets.QAbstractButton, command: QAction) -> None:
    """Have a button with a text of its own trigger a command, and be greyed with it for the same reason."""
    usual_tip = button.toolTip()

    def follow() -> None:
        button.setEnabled(command.isEnabled())
        button.setToolTip(usual_tip if command.isEnabled() else command.toolTip())

    button.clicked.connect(command.trigger)
    command.changed.connect(follow)
    follow()


class ValueLine(QtWidgets.QLineEdit):
    """A field for a value whose changes are in the window's history."""

    def event(self, event: QEvent) -> bool:
        """Leave Undo and Redo to the window's menu, unless there is typing to undo."""
        is_shortcut = event.type() == QEvent.Type.ShortcutOverride and not self.isModified()
        if is_shortcut and isinstance(event, QKeyEvent) and any(map(event.matches, _HISTORY_KEYS)):
            event.ignore()
            return False
        return super().event(event)


class _NumberBox(QtWidgets.QSpinBox):
    """A spin box in which a typed digit replaces the words for its least value, where Qt would drop it."""

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.text().isdecimal() and self.specialValueText():
            edit = self.lineEdit()
            if edit.text() == self.specialValueText():
                edit.setText(self.prefix())
            elif not edit.hasSelectedText() and not self._takes(event.text()):
                self.selectAll()
        super().keyPressEvent(event)

    def _takes(self, digit: str) -> bool:
        """Say whether a digit at the cursor would leave a number that is not too large."""
        text, place = self.lineEdit().text(), self.lineEdit().cursorPosition()
        return int("".join(filter(str.isdecimal, text[:place] + digit + text[place:])) or 0) <= self.maximum()


def whole_number(least: int, most: int, value: int) -> QtWidgets.QSpinBox:
    box = _NumberBox(minimum=least, maximum=min(most, 2**31 - 1))
    box.setGroupSeparatorShown(True)
    box.setValue(value)
    return box


def set_choices(box: QtWidgets.QComboBox, choices: Mapping[Any, str]) -> None:
    """Fill a box with titles by value. The first is chosen whenever they change, and with none the box is hidden."""
    if [(box.itemData(place), box.itemText(place)) for place in range(box.count())] != list(choices.items()):
        box.clear()
        box.setSizeAdjustPolicy(QtWidgets.QComboBox.SizeAdjustPolicy.AdjustToContents)
        for value, title in choices.items():
            box.addItem(title, value)
    if box.parent() is not None:
        box.setVisible(bool(choices))


def scrolling(page: QWidget) -> QtWidgets.QScrollArea:
    area = QtWidgets.QScrollArea(widgetResizable=True)
    area.setFrameShape(QtWidgets.QFrame.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setWidget(page)
    return area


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

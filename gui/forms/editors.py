"""An editor for each kind of value. They report only what the user meant: never a half-typed or wheeled value."""

import math
from pathlib import Path
from typing import Any

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QMenu,
    QSlider,
    QStyle,
    QStyleOptionComboBox,
    QToolButton,
    QWidget,
)

from trainreel.engine.settings.labels import choice_title
from trainreel.engine.settings.values import Setting, spell
from trainreel.gui.forms.plain_values import plain_text, typed_value
from trainreel.gui.widgets.asking import ask_for_folder, ask_to_open
from trainreel.gui.widgets.controls import FLUSH, ValueLine, row, tool_button

_NOTCHES_PER_DECADE = 20


class Editor(QWidget):
    """The base of all editors. A subclass shows a value in `display`, and emits `committed` with a new one."""

    committed = Signal(object)
    """A typed value or text, for `Setting.read`; None for a field that was emptied."""
    typingChanged = Signal()

    def __init__(self, control: QWidget) -> None:
        super().__init__()
        self.row = row((control, 1), on=self, margins=FLUSH, spacing=4)
        self.setFocusProxy(control)

    @property
    def typing(self) -> bool:
        """Whether it holds text that has not been taken."""
        return False

    def display(self, value: Any, absent: str = "") -> None:
        """Show a value or, if the setting does not apply, the text `absent` in its place."""
        raise NotImplementedError

    def commit(self) -> None:
        """Commit what is being typed, if anything."""

    def settle(self) -> None:
        """Drop what is being typed."""


class FlagEditor(Editor):
    """A check box."""

    def __init__(self) -> None:
        self.box = QCheckBox()
        self.box.setMinimumWidth(1)  # its reason for being greyed must not widen the form
        super().__init__(self.box)
        self.box.clicked.connect(self._clicked)

    def display(self, value: Any, absent: str = "") -> None:
        self.box.setChecked(bool(value) and not absent)
        self.box.setText(absent)

    def _clicked(self) -> None:
        self.committed.emit(self.box.isChecked())


class SteadyComboBox(QComboBox):
    """A combo box that the mouse wheel does not change, and that shortens a placeholder which has no room."""

    def __init__(self) -> None:
        super().__init__()
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)

    def wheelEvent(self, event: QEvent) -> None:
        event.ignore()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.currentIndex() >= 0:
            super().paintEvent(event)
            return
        option = QStyleOptionComboBox()
        self.initStyleOption(option)
        control, part = QStyle.ComplexControl.CC_ComboBox, QStyle.SubControl.SC_ComboBoxEditField
        room = self.style().subControlRect(control, option, part, self)
        text = self.fontMetrics().elidedText(self.placeholderText(), Qt.TextElideMode.ElideRight, room.width())
        with QPainter(self) as painter:
            self.style().drawComplexControl(control, option, painter, self)
            painter.setPen(self.palette().placeholderText().color())
            painter.drawText(room, Qt.AlignmentFlag.AlignVCenter, text)


class ChoiceEditor(Editor):
    """A list of a setting's choices."""

    def __init__(self, choices: list[str]) -> None:
        self.box = SteadyComboBox()
        self.box.setMinimumWidth(1)  # a long text in place of a value must not widen the form
        super().__init__(self.box)
        for choice in choices:
            self.box.addItem(choice_title(choice), choice)
        self.box.activated.connect(self._chosen)

    def display(self, value: Any, absent: str = "") -> None:
        self.box.setPlaceholderText(absent)
        self.box.setCurrentIndex(-1 if absent else self.box.findData(value))

    def offer(self, choice: str, is_offered: bool) -> None:
        """Put a choice at the end of the list, or take it out."""
        index = self.box.findData(choice)
        if is_offered and index < 0:
            self.box.addItem(choice_title(choice), choice)
        elif not is_offered and index >= 0:
            self.box.removeItem(index)

    def _chosen(self) -> None:
        self.committed.emit(self.box.currentData())


class _Line(ValueLine):
    """A line edit that tells being left with Tab from being left with a click."""

    entered = Signal()
    left = Signal()
    escaped = Signal()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape and self.isModified():
            self.escaped.emit()
        else:
            super().keyPressEvent(event)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        deliberate = event.reason() in (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason)
        (self.entered if deliberate else self.left).emit()


class TextEditor(Editor):
    """A line of text. Enter and Tab commit it. So does a click elsewhere, unless it is `guarded`, as during a run."""

    def __init__(self, setting: Setting) -> None:
        self.line = _Line()
        super().__init__(self.line)
        self.guarded = False
        self._setting = setting
        self._text = ""
        self.line.returnPressed.connect(self.commit)
        self.line.entered.connect(self.commit)
        self.line.left.connect(self._left)
        self.line.escaped.connect(self.settle)
        self.line.textEdited.connect(self.typingChanged)

    @property
    def typing(self) -> bool:
        return self.line.isModified()

    def display(self, value: Any, absent: str = "") -> None:
        self._text = "" if absent else plain_text(self._setting, value)
        self.line.setPlaceholderText(absent or self._setting.unset)
        if not self.typing and self.line.text() != self._text:
            self._show_text()

    def commit(self) -> None:
        if self.typing:
            text = self.line.text().strip()
            self.committed.emit(typed_value(self._setting, text) if text else None)

    def settle(self) -> None:
        self._show_text()
        self.typingChanged.emit()

    def _show_text(self) -> None:
        self.line.setText(self._text)
        if not (self._setting.is_path or self.line.hasFocus()):  # of a long path, the end says the most
            self.line.setCursorPosition(0)

    def _left(self) -> None:
        if not self.guarded:
            self.commit()


class _SteadySlider(QSlider):
    """A slider that the mouse wheel does not change."""

    def wheelEvent(self, event: QEvent) -> None:
        event.ignore()


class LogSliderEditor(TextEditor):
    """A number with a logarithmic slider, which commits when it is let go."""

    def __init__(self, setting: Setting, span: tuple[float, float]) -> None:
        super().__init__(setting)
        self.slider = _SteadySlider(Qt.Orientation.Horizontal)
        self.slider.setRange(*map(_notch, span))
        self.slider.setPageStep(_NOTCHES_PER_DECADE // 2)
        self.slider.setTracking(False)
        self.slider.setAccessibleName(f"{setting.label} slider")
        self.slider.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.row.addWidget(self.slider, 1)
        self.slider.sliderMoved.connect(self._dragged)
        self.slider.valueChanged.connect(self._slid)
        self.slider.sliderReleased.connect(self.settle)

    def display(self, value: Any, absent: str = "") -> None:
        super().display(value, absent)
        self.slider.setVisible(not absent)
        if not absent and not self.slider.isSliderDown():
            self.slider.blockSignals(True)
            self.slider.setValue(_notch(value) if value else self.slider.minimum())
            self.slider.blockSignals(False)

    def _dragged(self, notch: int) -> None:
        self.line.setText(spell(_value(notch)))
        self.line.setModified(True)
        self.typingChanged.emit()

    def _slid(self, notch: int) -> None:
        self.committed.emit(_value(notch))


class PathEditor(TextEditor):
    """A path, with a button that opens a file or folder picker."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        title = setting.label
        menu = QMenu(self)
        menu.addAction("Choose a file…", lambda: ask_to_open(self, title, self._chosen))
        menu.addAction("Choose a folder…", lambda: ask_for_folder(self, title, self._chosen))
        button = tool_button("…", f"Choose {title}", flat=False)
        button.setMenu(menu)
        button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        button.setFixedHeight(self.line.sizeHint().height())
        self.row.addWidget(button)

    def _chosen(self, path: Path) -> None:
        self.committed.emit(path)


def editor_for(setting: Setting) -> Editor:
    if setting.is_flag:
        return FlagEditor()
    if setting.choices:
        return ChoiceEditor(setting.choices)
    if setting.slider:
        return LogSliderEditor(setting, setting.slider)
    return PathEditor(setting) if setting.is_path else TextEditor(setting)


def _notch(value: float) -> int:
    return round(math.log10(value) * _NOTCHES_PER_DECADE)


def _value(notch: int) -> float:
    return float(f"{10 ** (notch / _NOTCHES_PER_DECADE):.2g}")

"""Looking over what a window or a dialog shows, for the faults that a person would see."""

import html
import re
from itertools import combinations

from PySide6 import QtWidgets as W
from PySide6.QtCore import QPoint, QRect, Qt
from PySide6.QtTest import QTest

from trainreel.engine.settings.catalog import SETTINGS
from trainreel.gui.widgets.elided_label import ElidedLabel
from trainreel.gui.widgets.fitting_label import FittingLabel

_KEY = re.compile(rf"(?<![\w/.])(?:{'|'.join(map(re.escape, SETTINGS))}|knobs\.\w+)\b|--set\b")
_JSON_LIST = re.compile(r"""(?<![\w\]])\[(?:"[^"]*"|'[^']*'|\d+)(?:, ?(?:"[^"]*"|'[^']*'|\d+))*\]""")
_LEAVES = (W.QLabel, W.QAbstractButton, W.QComboBox, W.QLineEdit, W.QAbstractSpinBox, W.QAbstractSlider, W.QTabBar)
_COMPOUNDS = (W.QComboBox, W.QAbstractSpinBox, W.QLineEdit, W.QTabBar, W.QHeaderView, W.QAbstractItemView)
_MOST_ROWS = 30
_MOST_TAB_STOPS = 400


def faults_of(top):
    """Return a line for each fault in what `top` shows now. It presses Tab all the way round."""
    widgets = [each for each in top.findChildren(W.QWidget) if each.isVisible() and each.window() is top]
    widgets = [each for each in widgets if not _is_part_of_a_control(each)]
    return [*_clipped(widgets), *_overlapping(widgets), *_jargon(widgets), *_nameless(widgets), *_tab_traps(top)]


def _is_part_of_a_control(widget):
    return isinstance(widget, W.QScrollBar) or isinstance(widget.parentWidget(), _COMPOUNDS)


def _name(widget):
    owner = widget
    while type(owner).__module__.startswith("PySide6") and owner.parentWidget():
        owner = owner.parentWidget()
    text = widget.accessibleName() or widget.property("text") or ""
    return f"{type(widget).__name__} {text[:70]!r} in {type(owner).__name__}"


def _clipped(widgets):
    for widget in widgets:
        if _is_too_small(widget):
            yield f"Its text does not fit: {_name(widget)}"
        elif isinstance(widget, (*_LEAVES, W.QAbstractScrollArea)) and _sticks_out(widget):
            yield f"It is cut off: {_name(widget)}"
        if isinstance(widget, W.QToolBar):
            lost = [each.text() for each in widget.actions() if not widget.widgetForAction(each).isVisible()]
            yield from (f"The toolbar has lost {text}" for text in lost if text)


def _is_too_small(widget):
    advance = widget.fontMetrics().horizontalAdvance
    if isinstance(widget, W.QLabel):
        if not widget.text() or isinstance(widget, (ElidedLabel, FittingLabel)):  # they have it all in a tooltip
            return False
        if widget.wordWrap():
            return widget.heightForWidth(widget.width()) > widget.height() + 1
        return widget.sizeHint().width() > widget.width() + 1 or widget.sizeHint().height() > widget.height() + 1
    if isinstance(widget, W.QAbstractButton):
        is_icon = isinstance(widget, W.QToolButton) and not widget.icon().isNull()
        widest = max(map(advance, widget.text().replace("&", "").split("\n")))
        return not is_icon and (widest + 4 > widget.width() or widget.height() < widget.fontMetrics().height())
    if isinstance(widget, W.QComboBox) and not widget.isEditable():
        option = W.QStyleOptionComboBox()
        widget.initStyleOption(option)
        parts = W.QStyle.ComplexControl.CC_ComboBox, option, W.QStyle.SubControl.SC_ComboBoxEditField, widget
        return advance(widget.currentText()) > widget.style().subControlRect(*parts).width()
    return False


def _sticks_out(widget):
    """Say whether an ancestor hides some of a widget, in a direction in which it cannot be scrolled."""
    across = down = True
    holder = widget
    while (holder := holder.parentWidget()) is not None:
        area = holder.parentWidget()
        if isinstance(area, W.QAbstractScrollArea) and holder is area.viewport():
            across &= not area.horizontalScrollBar().isVisible()
            down &= not area.verticalScrollBar().isVisible()
        box = QRect(widget.mapTo(holder, QPoint()), widget.size())
        if across and (box.left() < -1 or box.right() > holder.width()):
            return True
        if down and (box.top() < -1 or box.bottom() > holder.height()):
            return True
        if holder.isWindow():
            break
    return False


def _overlapping(widgets):
    siblings = {}
    for widget in widgets:
        if isinstance(widget, (*_LEAVES, W.QAbstractScrollArea)):
            siblings.setdefault(widget.parentWidget(), []).append(widget)
    for group in siblings.values():
        for one, other in combinations(group, 2):
            shared = one.geometry() & other.geometry()
            if min(shared.width(), shared.height()) > 1:
                yield f"They overlap: {_name(one)} and {_name(other)}"


def _jargon(widgets):
    for widget in widgets:
        for text in _texts(widget):
            if found := _KEY.search(text) or _JSON_LIST.search(text):
                yield f"It shows {found[0]}: {_name(widget)}: {text[:200]!r}"


def _texts(widget):
    yield html.unescape(widget.toolTip())
    if isinstance(widget, (W.QLabel, W.QAbstractButton, W.QLineEdit)):
        yield widget.text()
    if isinstance(widget, W.QLineEdit):
        yield widget.placeholderText()
    if isinstance(widget, W.QComboBox):
        yield from map(widget.itemText, range(widget.count()))
    if isinstance(widget, (W.QTreeView, W.QTableView)) and (model := widget.model()):
        header = widget.header() if isinstance(widget, W.QTreeView) else widget.horizontalHeader()
        for column in range(min(header.count(), _MOST_ROWS)):
            yield str(model.headerData(column, Qt.Orientation.Horizontal) or "")
            yield from (str(model.index(row, column).data() or "") for row in range(min(model.rowCount(), _MOST_ROWS)))


def _takes_tab(widget):
    return widget.isEnabled() and bool(widget.focusPolicy() & Qt.FocusPolicy.TabFocus) and not widget.focusProxy()


def _nameless(widgets):
    for widget in filter(_takes_tab, widgets):
        has_words = isinstance(widget, W.QAbstractButton) and any(map(str.isalpha, widget.text()))
        if not (widget.accessibleName() or has_words or _has_form_label(widget)):
            yield f"A screen reader has no name for {_name(widget)}"


def _has_form_label(widget):
    return any(label.buddy() is widget for label in widget.window().findChildren(W.QLabel))


def _tab_traps(top):
    """Tab must reach every control, and come back to where it began. Of a group of buttons, it stops at one."""
    before = top.focusWidget()
    for key in (Qt.Key.Key_Tab, Qt.Key.Key_Backtab):
        QTest.keyClick(top.focusWidget() or top, key)
        stops = []
        while (focused := top.focusWidget()) is not None and focused not in stops and len(stops) < _MOST_TAB_STOPS:
            stops.append(focused)
            QTest.keyClick(focused, key)
        if focused is not None and (focused is not stops[0] or len(stops) == 1):
            yield f"Tab is trapped at {_name(focused)}"
            break
    if before is not None:
        before.setFocus()

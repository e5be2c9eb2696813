"""A picture of a model: a line for each layer, beside a shape that is as wide as the layer's output is large."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QHeaderView, QStyledItemDelegate, QStyleOptionViewItem, QTreeWidget, QTreeWidgetItem

from trainreel.engine.errors import shape_text
from trainreel.gui.widgets.controls import named, tooltip
from trainreel.gui.widgets.theme import theme

if TYPE_CHECKING:
    from trainreel.engine.analysis.diagram import Diagram, LayerCall

PICTURE, KIND, NAME, OUTPUT, PARAMETERS = range(5)
_PICTURE_WIDTH, _NARROWEST = 130, 10
_MOST_OPEN_LINES = 30


class _Slab(NamedTuple):
    """How a layer is drawn."""

    values: int
    """The number of values that it gives for one sample."""
    has_parameters: bool
    is_input: bool = False


def _shape(shape: tuple[int, ...] | None) -> str:
    return shape_text(shape) if shape else ""


class _Line(QTreeWidgetItem):
    """The line of the input, a layer or a block."""

    def __init__(self, texts: list[str], slab: _Slab | None) -> None:
        super().__init__(["", *texts])
        self.slab = slab
        for section in (OUTPUT, PARAMETERS):
            self.setTextAlignment(section, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)

    @classmethod
    def of(cls, call: "LayerCall", block: str = "") -> "_Line":
        """Return a layer's line, with its name as it is within the `block` that calls it."""
        kind = call.kind if call.times == 1 else f"{call.kind}, {call.times:,} times"
        name = call.name.removeprefix(f"{block}.")
        texts = [f"{kind}  ", name, _shape(call.output), f"{call.parameters:,}" if call.parameters else ""]
        line = cls(texts, _Slab(math.prod(call.output), call.parameters > 0) if call.output else None)
        line.setToolTip(KIND, tooltip(f"{call.kind}({call.arguments})"))
        line.setToolTip(NAME, tooltip(call.name))
        line.addChildren([cls.of(each, call.name) for each in call.inner])
        return line

    @property
    def inner(self) -> list["_Line"]:
        return [line for line in map(self.child, range(self.childCount())) if isinstance(line, _Line)]

    def with_inner(self) -> Iterator["_Line"]:
        yield self
        for line in self.inner:
            yield from line.with_inner()


class LayerPicture(QTreeWidget):
    """Shows a `Diagram` from the input down. A deep model's blocks start closed, and each can be opened."""

    def __init__(self) -> None:
        super().__init__()
        named(self, "The model's layers, from input to output")
        self.setHeaderLabels(["", "Layer", "Name", "Output shape", "Parameters"])
        self.setTreePosition(KIND)
        self.setIndentation(14)
        self.setUniformRowHeights(True)
        self.setAllColumnsShowFocus(True)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self._painter = _SlabPainter(self)
        self.setItemDelegateForColumn(PICTURE, self._painter)
        header = self.header()
        header.setStretchLastSection(False)
        header.setSectionsMovable(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(NAME, QHeaderView.ResizeMode.Stretch)
        for section in (OUTPUT, PARAMETERS):
            self.headerItem().setTextAlignment(section, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)

    def show_diagram(self, diagram: "Diagram") -> None:
        given = _Slab(math.prod(diagram.input), has_parameters=False, is_input=True) if diagram.input else None
        lines = [_Line(["Input", "", _shape(diagram.input), ""], given), *map(_Line.of, diagram.layers)]
        total = _Line(["Total", "", "", f"{diagram.parameters:,}"], None)
        bold = self.font()
        bold.setBold(True)
        for section in (KIND, PARAMETERS):
            total.setFont(section, bold)
        self.clear()
        self.addTopLevelItems([*lines, total])
        slabs = (each.slab for line in lines for each in line.with_inner())
        self._painter.most_values = max((slab.values for slab in slabs if slab), default=1)
        shown = len(lines)
        while inner := [each for line in lines for each in line.inner]:
            if (shown := shown + len(inner)) > _MOST_OPEN_LINES:
                break
            for line in lines:
                line.setExpanded(line.childCount() > 0)
            lines = inner


class _SlabPainter(QStyledItemDelegate):
    """Paints a layer's slab, and the funnel that leads to it from the slab above."""

    def __init__(self, tree: QTreeWidget) -> None:
        super().__init__(tree)
        self.most_values = 1
        self._tree = tree

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> QSize:
        return QSize(_PICTURE_WIDTH, self._tree.fontMetrics().height() + 12)

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        line = self._tree.itemFromIndex(index)
        if not isinstance(line, _Line) or line.slab is None:
            return
        box, colours = QRectF(option.rect), theme()
        middle, above = box.center().x(), self._half_width_above(line)
        half = above if line.isExpanded() else self._half_width(line.slab)
        top = box.bottom() if line.isExpanded() else box.top() + 0.4 * box.height()
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        if above:
            corners = (-above, box.top()), (above, box.top()), (half, top), (-half, top)
            painter.setBrush(colours.tint(colours.faint, 0.16))
            painter.drawPolygon([QPointF(middle + across, down) for across, down in corners])
        if not line.isExpanded():
            colour = colours.runs[1] if line.slab.is_input else colours.accent
            painter.setBrush(QColor(colour) if line.slab.has_parameters else colours.tint(colour, 0.45))
            painter.drawRoundedRect(QRectF(middle - half, top, 2 * half, box.bottom() - top), 2, 2)
        painter.restore()

    def _half_width(self, slab: _Slab) -> float:
        """Go by the square root, so that ten outputs can still be seen below a million values."""
        share = math.sqrt(slab.values / max(self.most_values, 1))
        return (_NARROWEST + share * (_PICTURE_WIDTH - 16 - _NARROWEST)) / 2

    def _half_width_above(self, line: QTreeWidgetItem) -> float:
        while isinstance(above := self._tree.itemAbove(line), _Line):
            if above.slab is not None and not above.isExpanded():
                return self._half_width(above.slab)
            line = above
        return 0

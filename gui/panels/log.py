"""The panels under the curves: a row for each display period, and what a language model wrote."""

import html
from bisect import bisect_right
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, QPersistentModelIndex, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QHeaderView, QTableView, QWidget

from trainreel.engine.monitoring.plotted import metric_plots
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import (
    command_text,
    edit_text,
    is_setting,
    metric_text,
    metric_title,
    scores_text,
)
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, column, fixed_width_view, named, tooltip
from trainreel.gui.widgets.throttle import Throttle

Index = QModelIndex | QPersistentModelIndex
_DISPLAY, _ALIGNMENT = int(Qt.ItemDataRole.DisplayRole), int(Qt.ItemDataRole.TextAlignmentRole)
_TOOL_TIP = int(Qt.ItemDataRole.ToolTipRole)
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_ROOT = QModelIndex()
_SAMPLES = 20
_WIDEST_COLUMN = 420
_LONGEST_NUMBER = "0.0001234"
_LONGEST_COUNTS = {"Step": "1,000,000", "Epoch": "1000.00"}
_EMPTY = "Once a run trains, each display period gets a row here."


class LogModel(QAbstractTableModel):
    """The log's rows. Cells are worked out when they are looked at, so a long log costs nothing."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._timeline: Timeline | None = None
        self._columns: list[tuple[str, str]] = []
        self._rows = 0

    def follow(self, timeline: Timeline | None) -> None:
        """Show this run, or catch up with it if it is shown already."""
        columns = _columns_of(timeline) if timeline else []
        rows = len(timeline.rows.ends) if timeline else 0
        if timeline is not self._timeline or columns != self._columns:
            self.beginResetModel()
            self._timeline = timeline
            self._columns = columns
            self._rows = rows
            self.endResetModel()
            return
        if self._rows:
            self.dataChanged.emit(self.index(self._rows - 1, 0), self.index(self._rows - 1, len(columns) - 1))
        if rows > self._rows:
            self.beginInsertRows(_ROOT, self._rows, rows - 1)
            self._rows = rows
            self.endInsertRows()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return self._rows

    def columnCount(self, parent: Index = _ROOT) -> int:
        return len(self._columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> Any:
        if orientation != Qt.Orientation.Horizontal or role not in (_DISPLAY, _ALIGNMENT, _TOOL_TIP):
            return None
        kind, name = self._columns[section]
        if role == _ALIGNMENT:
            return _LEFT if kind == "edits" else _RIGHT
        title = f"Val. {metric_title(name, within=True)}" if kind == "validation" else metric_title(name)
        if role == _TOOL_TIP:  # for a title that is cut short
            return f"<nobr>{html.escape(title)}</nobr>" if name else None
        return " ".join(title.split()) if name else f"  {kind.capitalize()}"

    def data(self, index: Index, role: int = _DISPLAY) -> Any:
        if role == _DISPLAY and self._timeline is not None:
            return self._cell(self._timeline, index.row(), *self._columns[index.column()])
        if role == _TOOL_TIP and self._timeline is not None:  # for a text that is cut short
            return tooltip(self._cell(self._timeline, index.row(), *self._columns[index.column()]))
        if role == _ALIGNMENT and index.column() < len(self._columns) - 1:
            return _RIGHT
        return None

    def _cell(self, timeline: Timeline, row: int, kind: str, name: str) -> str:
        rows, steps = timeline.rows, timeline.steps
        before, end = int(rows.ends[row - 1]) if row else 0, int(rows.ends[row])
        if kind == "step":
            return timeline.step_text(end)
        if kind == "epoch":
            known = steps.epoch[before:end][np.isfinite(steps.epoch[before:end])]
            return f"{known[-1]:.2f}" if known.size else ""
        if kind == "train" and is_setting(name):  # a mean would be a value that no step used
            series = steps.metrics[name][before:end]
            return metric_text(name, series.values[series.weights > 0][-1]) if series.weights.any() else ""
        if kind == "train":
            series = rows.series(name)
            return _number(name, series.values[row]) if series.weights[row] else ""
        if kind == "edits":
            last = end + 1 if row == len(rows.ends) - 1 else end  # an edit belongs to the first row that it affects
            logged = [(edit.step, edit_text(edit)) for edit in timeline.edits if before <= edit.step < last]
            logged += [(note.step, command_text(note)) for note in timeline.commands if before <= note.step < last]
            logged.sort(key=itemgetter(0))
            return "; ".join(f"{text} at {timeline.step_text(step)}" for step, text in logged)
        first, stop = (bisect_right(timeline.measurements, step, key=attrgetter("step")) for step in (before, end))
        latest = next((taken for taken in reversed(timeline.measurements[first:stop]) if name in taken.values), None)
        return _number(name, latest.values[name]) if latest else ""


def _number(metric: str, value: float) -> str:
    """Return a value as it fits its column, which the digits of a blow-up would not."""
    text = metric_text(metric, value)
    return text if len(text) <= len(_LONGEST_NUMBER) else f"{value:.3g}"


def _columns_of(timeline: Timeline) -> list[tuple[str, str]]:
    """Return the kind of each column, and its metric if it has one."""
    steps, is_trained = timeline.steps, timeline.run.metadata.kind == "trained"
    has_epochs = is_trained or timeline.has_epochs
    left_out = "gradient_norm" if is_trained else "step"
    metrics = [("train", name) for name in steps.metrics if name != left_out]
    metrics += [(source, name) for name, source in timeline.measured.items()]
    if not is_trained:  # there may be hundreds, so those that say most come first
        plotted = metric_plots([timeline])
        metrics.sort(key=lambda metric: not plotted.get(metric[1]))
    return [("step", ""), *([("epoch", "")] if has_epochs else []), *metrics, ("edits", "")]


class LogPanel(QTableView):
    """The selected run's log. It stays scrolled to its end, unless the user has scrolled away."""

    def __init__(self, session: Session) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        self._session = session
        self.rows = LogModel(self)
        self.setModel(self.rows)
        self.setAccessibleName("Log")
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerItem)
        self.setTabKeyNavigation(False)
        self.setFrameShape(QTableView.Shape.NoFrame)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setMinimumSectionSize(1)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 5)
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self._at_end = True
        self.verticalScrollBar().valueChanged.connect(self._scrolled)
        self.verticalScrollBar().rangeChanged.connect(self._keep_to_the_end)
        self.rows.modelReset.connect(self._size_columns)
        Throttle(self, self._refresh, 1000, session.runsChanged, session.controller.advanced, session.controller.marked)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.rows.rowCount():
            with QPainter(self.viewport()) as painter:
                painter.setPen(self.palette().placeholderText().color())
                painter.drawText(self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, _EMPTY)

    def _refresh(self) -> None:
        selected = self._session.selected
        self.rows.follow(selected.timeline if selected else None)

    def _scrolled(self, place: int) -> None:
        self._at_end = place >= self.verticalScrollBar().maximum()

    def _keep_to_the_end(self, first: int, last: int) -> None:
        if self._at_end:
            self.verticalScrollBar().setValue(last)

    def _size_columns(self) -> None:
        for section in range(self.rows.columnCount() - 1):
            title = self.rows.headerData(section, Qt.Orientation.Horizontal).strip()
            least = self.fontMetrics().horizontalAdvance(_LONGEST_COUNTS.get(title, _LONGEST_NUMBER)) + 8
            wanted = self.horizontalHeader().sectionSizeHint(section)
            self.setColumnWidth(section, max(min(wanted, _WIDEST_COLUMN), least))
        edits = self.rows.columnCount() - 1  # this column then stretches over what is left
        self.setColumnWidth(edits, self.horizontalHeader().sectionSizeHint(edits))
        self.scrollToBottom()


class SamplePanel(QWidget):
    """The latest generated texts of the selected run, newest first."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.view = named(fixed_width_view(), "Generated text")
        self.view.setPlaceholderText("What the model writes will show here after each validation.")
        self.view.setFrameShape(self.view.Shape.NoFrame)
        column(self.view, on=self, margins=FLUSH)
        Throttle(self, self._refresh, 500, session.runsChanged, session.controller.advanced)

    def _refresh(self) -> None:
        run = self._session.selected
        samples = [taken for taken in reversed(run.timeline.measurements[-_SAMPLES:]) if taken.text] if run else []
        text = "\n\n".join(f"── step {taken.step:,}  {scores_text(taken.values)} ──\n{taken.text}" for taken in samples)
        if text != self.view.toPlainText():
            self.view.setPlainText(text)

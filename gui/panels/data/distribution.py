"""The Distribution page: the target, or any other column, as a histogram or as a count of each value."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from PySide6.QtCore import QEvent, QModelIndex, QPersistentModelIndex, QRectF
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QStackedWidget, QStyledItemDelegate, QStyleOptionViewItem

from trainreel.engine.data.description import SPLITS, DataDescription
from trainreel.engine.data.exploring.summaries import Histogram, Summary, number_text, summarise, summarise_text
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.data.source import Source
from trainreel.engine.data.timing import Timing
from trainreel.gui.forms.editors import SteadyComboBox
from trainreel.gui.panels.data.page import DataPage, Wish
from trainreel.gui.plots.chart import Chart
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, column, label, named, row
from trainreel.gui.widgets.elided_label import ElidedLabel
from trainreel.gui.widgets.tables import Cell, Row, Table
from trainreel.gui.widgets.theme import theme
from trainreel.gui.worker.job import JobContext
from trainreel.gui.worker.previews import Preview

_Choice = tuple[str, int | None]
"""A column or an array, and which of its parts is meant if not all."""
_CLASSES: _Choice = ("", None)
"""Stands for a target of classes, which the preview has counted in each split."""


class DistributionPage(DataPage):
    """Shows the target's distribution until the user chooses another column."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.column, self.facts = named(SteadyComboBox(), "Column"), ElidedLabel()
        self.column.setFixedWidth(200)
        self.chart, self.counts = Chart("Histogram"), CountTable()
        self._choices: list[_Choice] = []
        self._target: tuple[str, ...] = ()
        self._data: DataDescription | None = None
        self._has_source = False
        self._summary: Summary | None = None
        self._forms = QStackedWidget()
        self._forms.addWidget(self.chart)
        self._forms.addWidget(self.counts)
        chooser = row(label("Column"), self.column, (self.facts, 1), spacing=8)
        column(chooser, (self._forms, 1), self.caption, on=self, margins=FLUSH, spacing=4)
        self.column.activated.connect(self._show_choice)

    def choose(self, name: str) -> None:
        choice = (name, None) if (name, None) in self._choices else _CLASSES
        self.column.setCurrentIndex(self._choices.index(choice))
        self._show_choice()

    def clear(self) -> None:
        self._choices, self._target = [], ()
        self.column.clear()
        self._show_nothing()

    def show_preview(self, preview: Preview) -> None:
        before, self._data = self._choice, preview.data
        self._has_source = preview.source is not None
        _, target = preview.roles(self.session.draft.recipe)
        has_classes = bool(preview.data and preview.data.rows_by_class())
        titles: dict[_Choice, str] = {_CLASSES: f"{', '.join(target)} (target)"} if has_classes else {}
        for entry in sorted(preview.contents, key=lambda entry: entry.name not in target):
            if not (has_classes and (entry.name,) == target):
                titles[entry.name, None] = f"{entry.name} (target)" if entry.name in target else entry.name
                titles |= {(entry.name, part): title for part, title in enumerate(entry.parts)}
        if preview.is_text:
            titles = {(target[0], None): target[0]}
        self._choices = list(titles)
        self.column.clear()
        self.column.addItems(list(titles.values()))
        if before in titles and target == self._target:
            self.column.setCurrentIndex(self._choices.index(before))
        self._target = target
        if self._choice != before or self._choice == _CLASSES:
            self._show_choice()

    def wish(self, preview: Preview) -> Wish | None:
        if preview.is_text and preview.prepared:
            return partial(_summary_of_text, preview.prepared), None
        if preview.source is None or self._choice is None:
            return None
        name, part = self._choice
        return (partial(_summary, preview.source, name, part), self._choice) if self._choice != _CLASSES else None

    def display(self, answer: Summary) -> None:
        self._summary = answer
        self.facts.setText(answer.sample_text if answer.is_sample else answer.range_text)
        self.caption.setText(_facts_text(answer))
        if answer.histogram is None:
            self.counts.show_counts("Value", answer.commonest, answer.values - answer.missing)
            self._forms.setCurrentWidget(self.counts)
        else:
            self._draw(answer.histogram, answer)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and self._summary is not None:
            self.display(self._summary)

    @property
    def _choice(self) -> _Choice | None:
        return self._choices[self.column.currentIndex()] if self._choices else None

    def _show_choice(self) -> None:
        if self._choice == _CLASSES and self._data is not None:
            self._show_classes(self._data)
        else:
            self._show_nothing()
        self.let_go()

    def _show_nothing(self) -> None:
        self._summary = None
        self.facts.clear()
        self.caption.setText("Reading…")
        self.chart.begin("", "", np.zeros(0), np.zeros(0))
        self._forms.setCurrentWidget(self.chart)

    def _show_classes(self, data: DataDescription) -> None:
        classes, splits = data.rows_by_class(), [split for split in SPLITS if data.rows[split]]
        by_split = {split.capitalize(): [rows[split] for rows in classes.values()] for split in splits}
        totals = [(name, sum(rows.values())) for name, rows in classes.items()]
        self._summary = None
        self.counts.show_counts("Class", totals, sum(data.rows.values()), by_split)
        self.facts.setText(f"{len(classes):,} classes")
        unread = "These counts are the run's own record. Its data has not been read again."
        self.caption.setText("The samples of each class that a run would use." if self._has_source else unread)
        self._forms.setCurrentWidget(self.counts)

    def _draw(self, histogram: Histogram, summary: Summary) -> None:
        edges, counts = histogram
        name, colours = self.column.currentText().removesuffix(" (target)"), theme()
        timing = Timing(kind="dates") if summary.moments is None else None
        title = f"{name} ({summary.unit})" if summary.unit else name
        is_whole = edges[1] - edges[0] == 1
        self.chart.begin("Count", title, edges, np.append(counts, 0), whole_x=is_whole, timing=timing, padding=0.02)
        is_target = self._choice is not None and self._choice[0] in self._target
        self.chart.bars(edges, counts, colours.tint(colours.validation if is_target else colours.accent, 0.8))
        self._forms.setCurrentWidget(self.chart)


def _facts_text(summary: Summary) -> str:
    facts = [f"{summary.missing:,} missing"]
    if summary.moments is not None:
        mean, deviation = map(number_text, summary.moments)
        facts += [f"mean {mean}", f"standard deviation {deviation}"]
    is_cut = summary.different > len(summary.commonest)
    cut = f" The commonest {len(summary.commonest)} are listed." if is_cut else ""
    return f"{summary.values:,} values: {', '.join(facts)}.{cut}"


def _summary(source: Source, name: str, part: int | None, context: JobContext) -> Summary:
    return summarise(source, name, part)


def _summary_of_text(data: PreparedData, context: JobContext) -> Summary:
    return summarise_text(data)


class CountTable(Table):
    """Values or classes with their counts and shares, and a bar for each."""

    def __init__(self) -> None:
        super().__init__("The count of each value", widest=170)
        self.lengths: list[float] = []
        """Each bar as a share of the longest."""
        self.setItemDelegate(_BarPainter(self))

    def show_counts(
        self, title: str, counts: Sequence[tuple[str, int]], total: int, parts: dict[str, list[int]] | None = None
    ) -> None:
        """Fill the table, in the order given. `parts` are columns that add up to the counts."""
        numbers = (parts or {}) | {"All" if parts else "Count": [count for _, count in counts]}
        most = max((count for _, count in counts), default=1) or 1
        self.lengths = [count / most for _, count in counts]
        rows = {}
        for key, (name, count) in enumerate(counts):
            cells = [Cell(f"{each[key]:,}", each[key]) for each in numbers.values()]
            rows[key] = [Cell(name, key), *cells, Cell(f"{count / max(total, 1):.1%}", count), Cell("", count)]
        self.fill([title, *numbers, "Share", ""], rows)
        self.header().setStretchLastSection(True)


class _BarPainter(QStyledItemDelegate):
    """Paints the bar in a `CountTable`'s last column."""

    def __init__(self, table: CountTable) -> None:
        super().__init__(table)
        self._table = table

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        line = self._table.itemFromIndex(index)
        if index.column() < self._table.columnCount() - 1 or not isinstance(line, Row):
            super().paint(painter, option, index)
            return
        box = QRectF(option.rect).adjusted(8, 3, -8, -3)
        box.setWidth(max(box.width() * self._table.lengths[line.key], 1))
        painter.fillRect(box, theme().tint(theme().accent, 0.8))

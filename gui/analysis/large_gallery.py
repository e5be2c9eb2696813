"""A gallery with room for many samples, of which any can be selected, enlarged, or found on disk."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QModelIndex, QPoint, Qt, Signal
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QAbstractItemView, QApplication, QMenu, QSlider, QStackedWidget

from trainreel.engine.monitoring.wording import metric_text
from trainreel.gui.analysis.cards import Cards
from trainreel.gui.analysis.enlarged import Enlarged
from trainreel.gui.widgets.controls import named
from trainreel.gui.widgets.file_manager import show_in_folder
from trainreel.gui.widgets.long_table import LongTable, Mark
from trainreel.gui.widgets.preferences import preferences
from trainreel.gui.widgets.tables import Cell

if TYPE_CHECKING:
    from trainreel.engine.analysis.samples import Sample

_SMALLEST, _USUAL, _LARGEST = 52, 104, 338
_SIZE_STEP = 26
_SIZE_KEY = "thumbnail size"


class LargeGallery(QStackedWidget):
    """Shows samples as large pictures with whole captions or, if they are a table's rows, as a sortable table.

    A sample is known by its number among `samples`. The owner puts `size_slider` among its own controls, and may add
    commands with `add_command`. A subclass words samples in its own way by overriding `caption` and `cells`.
    """

    selectionChanged = Signal()

    def __init__(self, name: str) -> None:
        super().__init__()
        self.samples: list[Sample] = []
        self.file_of: Callable[[Sample], Path | None] = lambda sample: sample.file
        """Gives the file that holds a sample. The owner may know it for more than images."""
        self.size_slider = named(QSlider(Qt.Orientation.Horizontal), "Size of the pictures", "Size of the pictures")
        self.size_slider.setRange(_SMALLEST // _SIZE_STEP, _LARGEST // _SIZE_STEP)
        self.size_slider.setPageStep(1)
        self.size_slider.setFixedWidth(90)
        stored = str(preferences().value(_SIZE_KEY, ""))
        self.size_slider.setValue((int(stored[:4]) if stored.isdecimal() else _USUAL) // _SIZE_STEP)
        self.cards, self.rows = named(Cards(self.size_slider.value() * _SIZE_STEP), name), named(LongTable(), name)
        self.menu = QMenu(self, toolTipsVisible=True)
        self._marks: dict[int, Mark] = {}
        for view in (self.cards, self.rows):
            self.addWidget(view)
            view.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
            view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
            view.customContextMenuRequested.connect(self._show_menu)
            view.doubleClicked.connect(self._enlarge_at)
            view.selectionModel().selectionChanged.connect(self._selection_changed)
        self.enlarge = self.add_command("&Enlarge", self._enlarge_current, "Return", "Enter")
        self.reveal = self.add_command("Show in &folder", self._reveal)
        self.copy = self.add_command("&Copy where it is", self._copy, QKeySequence.StandardKey.Copy)
        self.select_all = self.add_command("Select &all", self._select_all, QKeySequence.StandardKey.SelectAll)
        self.size_slider.valueChanged.connect(self._resize_pictures)
        self._selection_changed()

    @property
    def view(self) -> Cards | LongTable:
        return self.rows if self.currentWidget() is self.rows else self.cards

    @property
    def selected(self) -> list[int]:
        """The numbers of the selected samples, in the order in which they are shown."""
        return self.view.chosen

    def caption(self, sample: "Sample") -> str:
        """Return the lines under a sample's picture."""
        answer = f"{sample.actual} → {sample.predicted}" if sample.actual else ""
        return "\n".join(filter(None, [answer, f"loss {sample.loss:.3g}", sample.when, sample.name]))

    def cells(self, number: int, sample: "Sample") -> dict[str, Cell]:
        """Return, by heading, the cells before a row's own. The first must sort as `number` does."""
        answers = {"Actual": sample.actual, "Predicted": sample.predicted} if sample.actual else {}
        cells = {"Worst first": Cell(sample.name, number), "Loss": Cell(metric_text("loss", sample.loss), sample.loss)}
        return cells | {head: Cell.read(text) for head, text in answers.items()}

    def show_samples(self, samples: Sequence["Sample"]) -> None:
        """Replace all the samples. That ends the selection, and takes the marks away."""
        for dialog in self.findChildren(Enlarged):
            dialog.reject()
        self.view.clearSelection()
        self.cards.empty()
        self.rows.empty()
        self.samples = []
        self.set_marks({})
        self.add_samples(samples)

    def add_samples(self, samples: Sequence["Sample"]) -> None:
        """Add samples at the end. The selection and the scrolling stay."""
        first = len(self.samples)
        self.samples += samples
        if samples and samples[0].columns:
            heads = [*self.cells(first, samples[0]), *(name for name, _ in samples[0].columns)]
            rows = [self._row(number, sample) for number, sample in enumerate(samples, first)]
            self.rows.add(heads, [(row + [Cell("")] * len(heads))[: len(heads)] for row in rows])
            self.setCurrentWidget(self.rows)
        elif samples:
            self.cards.add(samples, [self.caption(sample) for sample in samples])
            self.setCurrentWidget(self.cards)
        self.setFocusProxy(self.view)
        if self.size_slider.parent() is not None:
            self.size_slider.setVisible(self.view is self.cards)
        self._selection_changed()

    def set_marks(self, marks: dict[int, Mark]) -> None:
        """Mark these samples, by number, and no others."""
        if marks != self._marks:
            self._marks = marks
            self.view.set_marks(marks)
            for dialog in self.findChildren(Enlarged):
                dialog.refresh()

    def add_command(self, text: str, act: Callable[[], object], *keys: str | QKeySequence.StandardKey) -> QAction:
        """Add a command to the context menu. Its keys work while the gallery has the focus."""
        action = self.menu.addAction(text)
        action.setShortcuts([QKeySequence(each) for each in keys])
        action.setShortcutContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
        action.setShortcutVisibleInContextMenu(True)
        action.triggered.connect(lambda: act())
        self.addAction(action)
        return action

    def _row(self, number: int, sample: "Sample") -> list[Cell]:
        return [*self.cells(number, sample).values(), *(Cell.read(text) for _, text in sample.columns)]

    def _number_at(self, index: QModelIndex) -> int:
        return self.rows.cells.order[index.row()] if self.view is self.rows else index.row()

    def _selection_changed(self) -> None:
        selected = self.selected
        for action in (self.enlarge, self.copy):
            action.setEnabled(bool(selected))
        self.copy.setText("&Copy where they are" if len(selected) > 1 else "&Copy where it is")
        self.reveal.setEnabled(bool(selected) and self.file_of(self.samples[selected[0]]) is not None)
        self.select_all.setEnabled(bool(self.samples))
        self.selectionChanged.emit()

    def _select_all(self) -> None:
        self.view.selectAll()
        self.view.setFocus()

    def _resize_pictures(self, notch: int) -> None:
        preferences().setValue(_SIZE_KEY, notch * _SIZE_STEP)
        self.cards.set_side(notch * _SIZE_STEP)

    def _show_menu(self, place: QPoint) -> None:
        self.menu.popup(self.view.viewport().mapToGlobal(place))

    def _copy(self) -> None:
        QApplication.clipboard().setText("\n".join(self.samples[number].place for number in self.selected))

    def _current(self) -> QModelIndex:
        """Return the sample that has the focus or, if that is not selected, the first that is."""
        selection = self.view.selectionModel()
        current = self.view.currentIndex()
        return current if selection.isSelected(current) else selection.selectedIndexes()[0]

    def _reveal(self) -> None:
        if file := self.file_of(self.samples[self._number_at(self._current())]):
            show_in_folder(file, self)

    def _enlarge_current(self) -> None:
        self._enlarge_at(self._current())

    def _enlarge_at(self, index: QModelIndex) -> None:
        def describe(row: int) -> tuple["Sample", str, Path | None]:
            number = self._number_at(self.view.model().index(row, 0))
            sample, mark = self.samples[number], self._marks.get(number)
            lines = [line for line in self.caption(sample).split("\n") if line != sample.name]
            return sample, ", ".join([*lines, *([mark.text] if mark else [])]), self.file_of(sample)

        own = (self.enlarge, self.select_all)
        commands = [action for action in self.actions() if action not in own]
        self.view.setCurrentIndex(index)
        Enlarged(self.view, describe, commands, self).open()

"""The Data tab: what was understood of the data, and the means to correct it."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import QEvent, QSize, Qt, Signal
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import (
    QApplication,
    QFrame,
    QListWidgetItem,
    QPushButton,
    QScrollArea,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from trainreel.engine.analysis.time_plots import shade_names
from trainreel.engine.data.description import SPLITS, DataDescription
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.prepare.preview import Thumbnail
from trainreel.engine.data.wording import data_headline, sample_name
from trainreel.engine.errors import listing
from trainreel.engine.experiment.records import ModelDescription
from trainreel.engine.runs.offer import OfferedDownload, backbone_offer
from trainreel.engine.settings.catalog import SETTINGS
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.sections import WINDOW_KEYS
from trainreel.engine.settings.tasks import TASKS
from trainreel.gui.analysis.gallery import picture_grid
from trainreel.gui.analysis.series_view import SeriesView
from trainreel.gui.forms.editors import SteadyComboBox
from trainreel.gui.forms.windows import WindowFields
from trainreel.gui.plots.chart import as_image
from trainreel.gui.state.external import ExternalSettings
from trainreel.gui.state.live import Phase
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import STRETCH, Part, column, fixed_width_view, label, named, row
from trainreel.gui.widgets.theme import theme
from trainreel.gui.worker.previews import Preview

_THUMBNAIL = 56
_LONGEST_BUTTON = 32
INPUT, TARGET = 1, 2
_VISIBLE_ROWS = 12
_STATES = {True: Qt.CheckState.Checked, False: Qt.CheckState.Unchecked}


class DataPanel(QScrollArea):
    """Shows the previewer's findings. The page is built afresh whenever they change."""

    def __init__(self, session: Session) -> None:
        super().__init__(widgetResizable=True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self._session = session
        self._shown: object = None
        self._controls: list[QWidget] = []
        self.remedies: dict[str, QPushButton] = {}
        self.series = SeriesView(session)
        """It moves from page to page, so that its choices and its zoom outlast a change of the settings."""
        self.series.setParent(self)
        self.series.hide()
        self.windows = WindowFields(session, self)
        """These move too, and keep what is being typed."""
        session.replaced.connect(self._forget_page)
        session.stateChanged.connect(self._refresh)

    def showEvent(self, event: QEvent) -> None:
        self._session.previewer.look_closer()
        self._refresh()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange:
            self._refresh()

    def _forget_page(self) -> None:
        self.series.show_series(None, {})
        self._shown = None

    def _refresh(self) -> None:
        session = self._session
        preview, reading = session.previewer.preview, session.previewer.reading
        external = session.experiment.external
        findings = self._warnings(preview), self._offer(preview)
        shown = (preview, findings, theme(), session.draft.is_from_code("data.path"), external)
        # While a change is read in, the last page stays, so that the list does not jump under the pointer.
        if self.isVisible() and shown != self._shown and not (reading and self._shown):
            self._shown = shown
            self._build(preview)
        for control in self._controls:
            control.setEnabled(session.phase is Phase.IDLE and not (reading or session.experiment.remote))

    def _warnings(self, preview: Preview) -> list[Finding]:
        """Return the data's warnings, without those that the settings have dealt with."""
        if preview.data is None:
            return [preview.question] if preview.question else []
        return [finding for finding in preview.data.findings if finding.is_open(self._session.draft.shown)]

    def _offer(self, preview: Preview) -> Finding | None:
        is_preset = preview.model is not None and not self._session.experiment.file.handed
        return backbone_offer(preview.data, self._session.draft.recipe) if preview.data and is_preset else None

    def _build(self, preview: Preview) -> None:
        scrolled_to = self.verticalScrollBar().value()
        focused = QApplication.focusWidget()
        old = self.takeWidget()
        self._controls = []
        self.remedies = {}
        page = QWidget()
        self.series.setParent(page)
        self.windows.setParent(page)
        external = self._session.experiment.external
        parts = self._parts(preview) if external is None else _external_parts(external)
        column(*parts, STRETCH, on=page, margins=(14, 12, 14, 12), spacing=8)
        self.setWidget(page)
        lines = preview.series if external is None else None
        self.series.setVisible(lines is not None)
        self.series.show_series(lines, shade_names(self._session.draft.recipe.data))
        self.windows.setVisible(external is None and self._has_windows(preview))
        if focused is not None and self.windows.isAncestorOf(focused):
            focused.setFocus()
        self.verticalScrollBar().setValue(scrolled_to)
        if old is not None:  # a control on it may be the one that is signalling
            old.setParent(self)
            old.hide()
            old.deleteLater()

    def _parts(self, preview: Preview) -> Iterator[Part]:
        yield label(self._headline(preview), bold=True, wrap=True)
        if preview.contents:
            yield self._choices(preview)
        if self._has_windows(preview):
            yield self.windows
        offers = preview.data.offers if preview.data else []
        for each in offers:
            yield self._finding(each, theme().accent, self._change)
        if offer := self._offer(preview):
            yield self._finding(offer, theme().accent, self._take_offer)
        for warning in self._warnings(preview):
            yield self._finding(warning, theme().validation, self._change)
        if preview.series:
            yield self.series
        for finding in preview.data.findings if preview.data else ():
            if not finding.is_warning and finding not in offers:
                yield label(finding.account, wrap=True)
        if preview.thumbnails:
            yield _gallery(preview.thumbnails)
        if preview.contents:
            self.columns = ColumnTable(preview, self._session.draft.recipe)
            self.columns.chosen.connect(self._change)
            self._controls.append(self.columns)
            yield self.columns
        if preview.data is not None and preview.data.preprocessing.traits.answers_rows:
            yield class_table(preview.data)
        if preview.model is not None:
            yield _model_label(preview.model)
        if preview.model is not None and preview.model.code:
            code = named(fixed_width_view(), "The model in PyTorch")
            code.setPlainText(preview.model.code)
            code.setFixedHeight(code.fontMetrics().lineSpacing() * (min(preview.model.code.count("\n"), 24) + 2))
            yield code

    def _has_windows(self, preview: Preview) -> bool:
        """Say whether the data is cut into windows, or would be but for a problem that their settings may mend."""
        if preview.data is not None:
            return preview.data.preprocessing.windows is not None
        return bool(preview.contents) and self._session.draft.recipe.data.asks_for_windows

    def _headline(self, preview: Preview) -> str:
        if preview.data is not None:
            return data_headline(preview.data, preview.streamed)
        if preview.outline:
            return f"{preview.outline}. It will be streamed; a scan before the first run finds its classes and scaling."
        if preview.question:
            return "The data cannot be used until you choose."
        if preview.problem and self._has_windows(preview):
            return "The series cannot be cut into these windows."
        if preview.problem:
            return "Choose the target and the inputs." if preview.contents else "The data could not be read."
        if self._session.previewer.reading:
            return "Reading…"
        if self._session.draft.is_from_code("data.path"):
            return "The data comes from your code. Press New run, and its size will show here."
        return "Choose data under Source, or start a run to take it from your model file's datasets()."

    def _choices(self, preview: Preview) -> Part:
        data = preview.data
        targets = data.preprocessing.target if data else ()
        self.target, self.task = named(SteadyComboBox(), "Target"), named(SteadyComboBox(), "Task")
        self.target.addItems([entry.name for entry in preview.contents])
        self.target.setPlaceholderText(listing(targets) or "Choose…")
        self.target.setCurrentIndex(self.target.findText(targets[0]) if len(targets) == 1 else -1)
        self.task.addItems(["auto", *(name for name, traits in TASKS.items() if traits.answers_rows)])
        self.task.setCurrentText(data.preprocessing.task if data else self._session.draft.recipe.data.task)
        self.target.textActivated.connect(self._choose_target)
        self.task.textActivated.connect(self._choose_task)
        self._controls += [self.target, self.task]
        parts: list[Part] = []
        for key, box in (("data.target", self.target), ("data.task", self.task)):
            guess = (
                " (a guess)"
                if data and any(found.is_warning and found.setting == key for found in data.findings)
                else ""
            )
            parts += [label(SETTINGS[key].label + guess), (box, 1), 10]
        return row(*parts)

    def _finding(self, finding: Finding, colour: str, apply: Callable[..., None]) -> QFrame:
        frame = QFrame()
        frame.setObjectName("warning")
        background = theme().tint(colour, 0.12).name()
        frame.setStyleSheet(f"#warning {{ background: {background}; border-left: 3px solid {colour} }}")
        layout = row((label(finding.in_window(), wrap=True), 1), on=frame, margins=(10, 4, 6, 4))
        for remedy in finding.remedies:
            button = QPushButton(textwrap.shorten(remedy.label, _LONGEST_BUTTON, placeholder="…").replace("&", "&&"))
            layout.addWidget(button)
            button.clicked.connect(partial(apply, remedy.changes))
            self.remedies[remedy.label] = button
            self._controls.append(button)
        return frame

    def _take_offer(self, changes: dict[str, Any], *_: object) -> None:
        """Ask now rather than at the next run, which may start in a worker process that cannot ask."""
        self._session.messenger.ask_consent(OfferedDownload(), partial(self._session.draft.set, changes))

    def _choose_target(self, name: str) -> None:
        inputs = [other for other in self._session.draft.recipe.data.inputs or () if other != name]
        task = {} if self._session.draft.recipe.data.asks_for_windows else {"data.task": "auto"}
        self._change({"data.target": [name], "data.inputs": inputs or None, **task})

    def _choose_task(self, task: str) -> None:
        """Auto goes back to what the data would be unasked, and only a task that looks ahead keeps the horizon."""
        dropped = WINDOW_KEYS if task == "auto" else () if TASKS[task].needs_windows else ("data.horizon",)
        self._change({"data.task": task, **dict.fromkeys(dropped)})

    def _change(self, changes: dict[str, Any], *_: object) -> None:
        self._session.draft.set(changes)


def _external_parts(external: ExternalSettings) -> Iterator[Part]:
    header, number = external.header, external.run.id
    if header.kind == "watched":
        yield label(f"Trainreel only watches run {number}, so its data stays in your script.", bold=True, wrap=True)
    else:
        yield label(f"Run {number} was imported from a log, which says nothing of its data.", bold=True, wrap=True)
    yield label(header.source, wrap=True)
    if header.model is not None:
        yield _model_label(header.model)


def _model_label(model: ModelDescription) -> QWidget:
    return label(f"{model.name}, {model.parameters:,} parameters", bold=True, wrap=True)


def _gallery(thumbnails: tuple[Thumbnail, ...]) -> QWidget:
    view = picture_grid(QSize(_THUMBNAIL, _THUMBNAIL), lines=1, gap=2)
    named(view, "Images as the network sees them", "Training images as the network sees them")
    view.setSelectionMode(view.SelectionMode.NoSelection)
    view.setFixedHeight(2 * view.gridSize().height() + 8)
    for thumbnail in thumbnails:
        scaled = as_image(thumbnail.pixels).scaled(_THUMBNAIL - 4, _THUMBNAIL - 4, Qt.AspectRatioMode.KeepAspectRatio)
        QListWidgetItem(QIcon(QPixmap.fromImage(scaled)), thumbnail.label, view)
    return view


class ColumnTable(QTreeWidget):
    """The data's columns, with a tick for each input and each target."""

    chosen = Signal(object)
    """The settings that the ticks now stand for."""

    def __init__(self, preview: Preview, recipe: Recipe) -> None:
        super().__init__()
        roles = preview.data.preprocessing if preview.data else recipe.data
        self._items = [QTreeWidgetItem([col.name, "", "", col.holds, col.first_values]) for col in preview.contents]
        for item in self._items:
            item.setCheckState(INPUT, _STATES[item.text(0) in (roles.inputs or ())])
            item.setCheckState(TARGET, _STATES[item.text(0) in (roles.target or ())])
        _fill(named(self, "Columns"), ["Name", "Input", "Target", "Holds", "First values"], self._items)
        self.itemChanged.connect(self._ticked)

    def _ticked(self, changed: QTreeWidgetItem, section: int) -> None:
        self.blockSignals(True)
        if changed.checkState(section) == _STATES[True]:
            changed.setCheckState(TARGET if section == INPUT else INPUT, _STATES[False])
        self.blockSignals(False)
        inputs, target = self._ticked_names(INPUT), self._ticked_names(TARGET)
        # A forecast reads its targets anyway. They are named only if leaving them out would have the inputs guessed.
        others = [name for name in inputs or () if name not in (target or ())]
        self.chosen.emit({"data.inputs": others or inputs, "data.target": target})

    def _ticked_names(self, section: int) -> list[str] | None:
        return [item.text(0) for item in self._items if item.checkState(section) == _STATES[True]] or None


def class_table(data: DataDescription) -> QTreeWidget:
    splits = [split for split in SPLITS if data.rows[split]]
    rows = [[name, *(f"{counts[split]:,}" for split in splits)] for name, counts in data.rows_by_class().items()]
    rows.append(["All", *(f"{data.rows[split]:,}" for split in splits)])
    table = named(QTreeWidget(), "Rows in each split")
    heads = [
        "Class" if len(rows) > 1 else f"{sample_name(data.preprocessing).capitalize()}s",
        *map(str.capitalize, splits),
    ]
    _fill(table, heads, [QTreeWidgetItem(cells) for cells in rows])
    return table


def _fill(table: QTreeWidget, heads: list[str], items: Sequence[QTreeWidgetItem]) -> None:
    table.setHeaderLabels(heads)
    table.setRootIsDecorated(False)
    table.setUniformRowHeights(True)
    table.addTopLevelItems(items)
    for section in range(len(heads) - 1):
        table.resizeColumnToContents(section)
        table.setColumnWidth(section, min(table.columnWidth(section) + 14, 260))
    rows_height = table.sizeHintForRow(0) * min(len(items), _VISIBLE_ROWS)
    table.setFixedHeight(table.header().sizeHint().height() + rows_height + 4)

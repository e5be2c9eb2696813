"""The Compare page: one sweep, or each run's scores and only the settings on which the runs differ."""

from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QStackedWidget, QWidget

from trainreel.engine.data.description import SplitName
from trainreel.engine.experiment.records import Run
from trainreel.engine.monitoring.comparison import differing_settings, has_setting, scores_of
from trainreel.engine.monitoring.headline import HeadlineRule, choice_text
from trainreel.engine.monitoring.other_data import data_differences, differences_text
from trainreel.engine.monitoring.overview import ended_by
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import edit_text, metric_text, metric_title
from trainreel.engine.settings.catalog import SETTINGS
from trainreel.engine.settings.fixes import FIX_KEYS
from trainreel.gui.panels.sweep import SweepPanel
from trainreel.gui.panels.sweep_rows import setting_cell
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.session import Session
from trainreel.gui.state.sweeps import setting_titles
from trainreel.gui.widgets.controls import FLUSH, column, error_label, label, named, set_choices
from trainreel.gui.widgets.tables import Cell, Table
from trainreel.gui.widgets.throttle import Throttle

_HINT = "Settings are shown as they last stood, and only where runs differ. Click a heading to sort."
_ALONE = "Start another run, or rewind this one, and the settings that differ will show here."
_EMPTY = "There are no runs to compare yet. Press New run, and its scores will show here."
_ENDINGS = {
    "max_epochs": "epoch limit",
    "max_steps": "step limit",
    "max_seconds": "time limit",
    "min_loss_decrease": "least decrease",
}


class ComparePanel(QWidget):
    """Shows the selected sweep, unless the user has asked for all the runs."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.subject = named(QComboBox(self), "What is compared")
        self.subject.setMaximumWidth(self.fontMetrics().averageCharWidth() * 48)
        self.all_runs, self.sweep = RunsTable(session), SweepPanel(session)
        self.table = self.all_runs.table
        self._starting = label("Starting the first worker…", faint=True, scale=1.15)
        self._starting.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._pages = QStackedWidget()
        for page in (self.all_runs, self.sweep, self._starting):
            self._pages.addWidget(page)
        column(self.subject, (self._pages, 1), on=self, margins=(6, 4, 6, 4))
        self._wants_all = False
        self._whole: str | None = None
        """The sweep that was last selected as a whole."""
        self.subject.activated.connect(self._choose)
        for signal in (session.runsChanged, session.controller.sweeps.changed):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        experiment = self._session.experiment
        sweeps = experiment.sweeps
        self._wants_all = self._wants_all and sweeps.selected in (None, self._whole)
        self._whole = sweeps.selected
        report = None if self._wants_all else experiment.sweep_in_view
        titles = {name: f"{each.title}, from run {sweeps.members(name)[0]}" for name, each in sweeps.reports.items()}
        set_choices(self.subject, {"": "All runs", **titles} if titles else {})
        self.subject.setCurrentIndex(self.subject.findData(report.name if report else ""))
        is_starting = self._session.controller.sweeps.is_starting_anew
        self._pages.setCurrentWidget(self._starting if is_starting else self.sweep if report else self.all_runs)

    def _choose(self) -> None:
        self._wants_all = not (name := self.subject.currentData())
        if name:
            self._session.experiment.select_sweep(name)
        else:
            self._refresh()


class RunsTable(QWidget):
    """A sortable table with a row for each run. Picking a row selects its run."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.table = Table("Runs compared")
        self.warning = error_label()
        """Says how the runs' data differ, if they do."""
        self._hint = label(faint=True, wrap=True)
        self._empty = label(_EMPTY, faint=True, wrap=True, scale=1.15)
        self._empty.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._empty.setMargin(40)
        self._pages = QStackedWidget()
        self._pages.addWidget(self._empty)
        self._pages.addWidget(self.table)
        # The texts are under the table, so that its rows stay where they are when a text grows.
        column((self._pages, 1), self.warning, self._hint, on=self, margins=FLUSH, spacing=4)
        self._runs: dict[int, OpenRun] = {}
        self.table.picked.connect(self._select)
        Throttle(self, self._refresh, 500, session.runsChanged, session.controller.marked).request()

    def _refresh(self) -> None:
        session = self._session
        self._runs = dict(session.experiment.runs)
        timelines = [run.timeline for run in self._runs.values()]
        differences = data_differences(timelines)
        columns = _columns(timelines, differences, with_test=session.shows_test)
        rows = {number: [cells[row] for cells in columns.values()] for row, number in enumerate(self._runs)}
        heads = [head.replace(" ", "\n", 1) for head in columns]
        self.table.fill(heads, rows, session.selected.id if session.selected else None)
        self._pages.setCurrentWidget(self.table if rows else self._empty)
        self.warning.setText(differences_text(differences))
        self.warning.setVisible(any(differences.values()))
        hint = {0: "", 1: _ALONE}.get(len(rows), _HINT)
        choice, *others = {choice_text(run.record) for run in self._runs.values()} or {""}
        self._hint.setText(f"The weights are {choice}. {hint}" if choice and not others else hint)

    def _select(self, number: int) -> None:
        if run := self._runs.get(number):
            run.experiment.select(run)


def _columns(timelines: list[Timeline], differences: dict[int, list[str]], *, with_test: bool) -> dict[str, list[Cell]]:
    """Return the table's columns by heading, each with a cell for every run."""
    runs = [timeline.run for timeline in timelines]
    columns = {"Run": [Cell(str(run.id), run.id) for run in runs]}
    if any(run.label.name for run in runs):
        columns["Name"] = [Cell(run.label.name) for run in runs]
    if any(differences.values()):
        first = min(differences)
        texts = {number: ", ".join(phrases) or f"as run {first}" for number, phrases in differences.items()}
        columns["Data"] = [Cell("" if run.id == first else texts.get(run.id, "")) for run in runs]
    if len({run.metadata.kind for run in runs}) > 1:
        columns["Kind"] = [Cell(run.metadata.kind) for run in runs]
    rules = [HeadlineRule.of(run.metadata) for run in runs]
    splits: dict[SplitName, str] = {"validation": "Val.", "test": "Test"} if with_test else {"validation": "Val."}
    for split, short in splits.items():
        each_run = [scores_of(timeline, split) for timeline in timelines]
        headlines = filter(None, (rule.metric(scores) for rule, scores in zip(rules, each_run, strict=True)))
        for name in dict.fromkeys([*headlines, *(name for scores in each_run for name in scores)]):
            columns[f"{short} {metric_title(name, within=True)}"] = [
                Cell(metric_text(name, scores[name]), scores[name]) if name in scores else Cell("")
                for scores in each_run
            ]
        if any(fixed := [run.outcome.fixed.get(split) for run in runs]):
            columns[f"{short} rows"] = [Cell(rows.text(split) if rows else "") for rows in fixed]
    differing = differing_settings(timelines)
    for key, title in setting_titles(differing).items():
        is_taken = title in columns or title in ("Steps", "Edits")
        heading = f"{title} (limit)" if key.startswith("stop.max_") else f"{title} (setting)" if is_taken else title
        columns[heading] = _setting_cells(key, differing[key], runs)
    columns["Steps"] = list(map(_steps_cell, timelines))
    columns["Ended by"] = [Cell(_ENDINGS.get(word, word.replace("_", " "))) for word in map(ended_by, runs)]
    edits = [
        "; ".join(f"{edit_text(edit)} at {edit.step:,}" for edit in timeline.edits if edit.steers)
        for timeline in timelines
    ]
    if len(set(edits)) > 1:
        columns["Edits"] = list(map(Cell, edits))
    return columns


def _steps_cell(timeline: Timeline) -> Cell:
    text = timeline.step_text(timeline.furthest_step)
    return Cell(text, float(text.replace(",", "")))


def _setting_cells(key: str, values: Sequence[Any], runs: Sequence[Run]) -> list[Cell]:
    """Return a setting's cells. Files go by their names alone, if those tell them apart."""
    if key in SETTINGS and SETTINGS[key].is_path:
        names = {value: PureWindowsPath(value or "").name for value in values}  # it may be a path of any system
        if len(set(names.values())) == len(names):
            return [Cell(names[value]) for value in values]
    unset = Cell(SETTINGS[key].unset if key in SETTINGS and key not in FIX_KEYS else "")
    return [
        unset if value is None and has_setting(run, key) else setting_cell(key, value)
        for value, run in zip(values, runs, strict=True)
    ]

"""The Compare tab: one sweep, or each run's scores and only the settings on which the runs differ."""

from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QStackedWidget, QWidget

from trainreel.engine.data.description import SplitName
from trainreel.engine.monitoring.comparison import differing_settings, scores_of
from trainreel.engine.monitoring.headline import HeadlineRule, choice_text
from trainreel.engine.monitoring.overview import ended_by
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import edit_text, metric_text, metric_title, setting_text
from trainreel.engine.settings.catalog import find_setting
from trainreel.engine.settings.fixes import FIX_KEYS
from trainreel.engine.settings.schedules import Schedule
from trainreel.engine.settings.values import spell
from trainreel.gui.panels.sweep import SweepPanel
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, STRETCH, column, label, named, row, set_choices
from trainreel.gui.widgets.tables import Cell, Table
from trainreel.gui.widgets.throttle import Throttle

_HINT = "Settings are shown as they last stood, and only where runs differ. Click a heading to sort."
_ALONE = "Start another run, or rewind this one, and the settings that differ will show here."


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
        column(row(self.subject, STRETCH, self.sweep.buttons), (self._pages, 1), on=self, margins=(6, 4, 6, 4))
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
        self.sweep.buttons.setVisible(self._pages.currentWidget() is self.sweep)

    def _choose(self) -> None:
        self._wants_all = not (name := self.subject.currentData())
        self._session.experiment.select_sweep(name) if name else self._refresh()


class RunsTable(QWidget):
    """A sortable table with a row for each run. Picking a row selects its run."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.table, self._hint = Table("Runs compared"), label(faint=True, wrap=True)
        column(self._hint, (self.table, 1), on=self, margins=FLUSH)
        self._runs: dict[int, OpenRun] = {}
        self.table.picked.connect(self._select)
        Throttle(self, self._refresh, 500, session.runsChanged, session.controller.marked).request()

    def _refresh(self) -> None:
        session = self._session
        self._runs = dict(session.experiment.runs)
        columns = _columns([run.timeline for run in self._runs.values()], session.shows_test)
        rows = {number: [cells[row] for cells in columns.values()] for row, number in enumerate(self._runs)}
        heads = [head.replace(" ", "\n", 1) for head in columns]
        self.table.fill(heads, rows, session.selected.id if session.selected else None)
        hint = {0: "Press New run, and its scores will show here.", 1: _ALONE}.get(len(rows), _HINT)
        choice, *others = {choice_text(run.record) for run in self._runs.values()} or {""}
        self._hint.setText(f"The weights are {choice}. {hint}" if choice and not others else hint)

    def _select(self, number: int) -> None:
        if run := self._runs.get(number):
            run.experiment.select(run)


def _columns(timelines: list[Timeline], with_test: bool) -> dict[str, list[Cell]]:
    """Return the table's columns by heading, each with a cell for every run."""
    runs = [timeline.run for timeline in timelines]
    columns = {"Run": [Cell(str(run.id), run.id) for run in runs], "Name": [Cell(run.label.name) for run in runs]}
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
    for key, values in differing_settings(timelines).items():
        title = key if key.startswith(("stop.", "schedules")) else find_setting(key).label
        columns[key if title in columns else title] = [_setting_cell(key, value) for value in values]
    columns["Steps"] = list(map(_steps_cell, timelines))
    columns["Ended by"] = [Cell(ended_by(run).replace("_", " ")) for run in runs]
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


def _setting_cell(key: str, value: Any) -> Cell:
    if key in FIX_KEYS:
        return Cell(setting_text(key, value), len(value or ()))
    if isinstance(value, tuple) and all(isinstance(item, Schedule) for item in value):
        return Cell("; ".join(spell(item.model_dump(exclude_none=True)) for item in value))
    return Cell.of(value)

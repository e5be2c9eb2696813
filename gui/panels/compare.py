"""The Compare tab: each run's scores, and only the settings on which the runs differ."""

from typing import Any

from PySide6.QtWidgets import QVBoxLayout, QWidget

from trainreel.engine.data.description import SplitName
from trainreel.engine.monitoring.comparison import differing_settings, scores_of
from trainreel.engine.monitoring.wording import edit_text, metric_text, metric_title
from trainreel.engine.settings.catalog import SETTINGS
from trainreel.engine.settings.schedules import Schedule
from trainreel.engine.settings.values import spell
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import label
from trainreel.gui.widgets.tables import Cell, Table
from trainreel.gui.widgets.throttle import Throttle

_HINT = "Settings are shown as they last stood, and only where runs differ. Click a heading to sort."
_ALONE = "Start another run, or rewind this one, and the settings that differ will show here."


class ComparePanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.table, self._hint = Table("Runs compared"), label(faint=True, wrap=True)
        column = QVBoxLayout(self)
        column.setContentsMargins(6, 6, 6, 4)
        column.addWidget(self._hint)
        column.addWidget(self.table, 1)
        self.table.picked.connect(session.select)
        throttle = Throttle(self, self._refresh, 500)
        for signal in (session.runsChanged, session.runner.marked):
            signal.connect(throttle.request)
        throttle.request()

    def _refresh(self) -> None:
        session = self._session
        timelines = list(session.timelines.values())
        columns = {
            "Run": [Cell(str(one.run.id), one.run.id) for one in timelines],
            "Name": [Cell(one.run.label.name) for one in timelines],
        }
        splits: dict[SplitName, str] = (
            {"validation": "Val.", "test": "Test"} if session.shows_test else {"validation": "Val."}
        )
        for split, short in splits.items():
            scores = [scores_of(one, split) for one in timelines]
            for name in dict.fromkeys(name for own in scores for name in own):
                cells = [Cell(metric_text(name, own[name]), own[name]) if name in own else Cell("") for own in scores]
                columns[f"{short} {metric_title(name, within=True)}"] = cells
        for key, values in differing_settings(timelines).items():
            title = SETTINGS[key].label if key in SETTINGS and not key.startswith("stop.") else key
            columns[key if title in columns else title] = list(map(_setting_cell, values))
        columns["Steps"] = [Cell(f"{len(one.steps):,}", len(one.steps)) for one in timelines]
        columns["Ended by"] = [Cell((one.run.outcome.stop_reason or "").replace("_", " ")) for one in timelines]
        edits = [
            "; ".join(f"{edit_text(edit)} at {edit.step:,}" for edit in one.edits if edit.steers) for one in timelines
        ]
        if len(set(edits)) > 1:
            columns["Edits"] = list(map(Cell, edits))
        rows = {one.run.id: [cells[row] for cells in columns.values()] for row, one in enumerate(timelines)}
        self.table.fill(
            [head.replace(" ", "\n", 1) for head in columns],
            rows,
            session.selected.run.id if session.selected else None,
        )
        self._hint.setText(
            _HINT if timelines[1:] else _ALONE if timelines else "Press New run, and its scores will show here."
        )


def _setting_cell(value: Any) -> Cell:
    if isinstance(value, tuple) and all(isinstance(item, Schedule) for item in value):
        return Cell("; ".join(spell(item.model_dump(exclude_none=True)) for item in value))
    return Cell("" if value is None else spell(value), value if type(value) in (int, float) else None)

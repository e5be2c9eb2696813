"""The list of runs: branches under their parents, and a sweep's runs folded under one entry."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from trainreel.engine.monitoring.sweeps import SweepReport
from trainreel.engine.monitoring.wording import headline_metric, metric_text
from trainreel.gui.panels.cast import borrowed_colours
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import named, tooltip
from trainreel.gui.widgets.theme import swatch, theme

_KEY = Qt.ItemDataRole.UserRole
Key = int | str
"""A run's number, or a sweep's name."""


class RunTree(QTreeWidget):
    """Has a tick for each run that is shown. Only entries that have changed are touched, since there may be many."""

    def __init__(self, session: Session) -> None:
        super().__init__(columnCount=2)
        self._session = session
        self.items: dict[int, QTreeWidgetItem] = {}
        self.sweep_items: dict[str, QTreeWidgetItem] = {}
        self._parents: list[tuple[int, Key | None]] = []
        self._written: dict[int, tuple[object, ...]] = {}
        """What each run's entry was last written from."""
        named(self, "Runs")
        self.setHeaderHidden(True)
        self.setIndentation(10)
        self.setUniformRowHeights(True)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # logs' names differ at their ends
        self.setExpandsOnDoubleClick(False)
        self.header().setStretchLastSection(False)
        self.header().setResizeContentsPrecision(0)  # by the rows in sight
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.header().setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)
        self.itemChanged.connect(self._ticked)
        self.currentItemChanged.connect(self._picked)
        session.replaced.connect(self._empty)

    def refresh(self) -> None:
        experiment, colours = self._session.experiment, theme()
        borrowed = borrowed_colours(self._session)
        self.blockSignals(True)
        self._arrange()
        for number, run in experiment.runs.items():
            colour = borrowed.get(number, number)
            source = id(run.record), run.timeline.best_step, colour, id(colours)
            if self._written.get(number, ())[:-1] != source:
                self._written[number] = (*source, run.record)  # which keeps its id from being used again
                _write_run(self.items[number], run, swatch(colours.run_colour(colour)))
        for name, item in self.sweep_items.items():
            is_shown = not all(run.record.label.hidden for run in experiment.runs_of(name))
            _write_sweep(item, experiment.sweeps.reports[name], is_shown=is_shown)
        if experiment.sweeps.selected:
            self.setCurrentItem(self.sweep_items[experiment.sweeps.selected])
        elif experiment.selected:
            self.setCurrentItem(self.items[experiment.selected.id])
        self.blockSignals(False)

    def _empty(self) -> None:
        self.items, self.sweep_items, self._parents, self._written = {}, {}, [], {}
        was_blocked = self.blockSignals(True)
        self.clear()
        self.blockSignals(was_blocked)

    def _arrange(self) -> None:
        """Add the entries of new runs. Any other change builds the tree anew."""
        parents = [(number, _parent_of(run)) for number, run in self._session.experiment.runs.items()]
        unfolded = [name for name, item in self.sweep_items.items() if item.isExpanded()]
        if parents[: len(self._parents)] != self._parents:
            self._empty()
        for number, parent in parents[len(self._parents) :]:
            if isinstance(parent, str):
                if parent not in self.sweep_items:
                    self.sweep_items[parent] = _item(self.invisibleRootItem(), parent)
                self.items[number] = _item(self.sweep_items[parent], number)
                self.sweep_items[parent].setExpanded(parent in unfolded)
            else:
                above = self.items.get(parent or 0, self.invisibleRootItem())
                self.items[number] = _item(above, number)
                above.setExpanded(True)
        self._parents = parents
        self.setRootIsDecorated(bool(self.sweep_items))

    def _ticked(self, item: QTreeWidgetItem) -> None:
        experiment, key = self._session.experiment, item.data(0, _KEY)
        runs = experiment.runs_of(key) if isinstance(key, str) else [experiment.runs[key]]
        experiment.set_all_shown(runs, item.checkState(0) == Qt.CheckState.Checked)

    def _picked(self, item: QTreeWidgetItem | None) -> None:
        if item is not None:
            experiment, key = self._session.experiment, item.data(0, _KEY)
            experiment.select_sweep(key) if isinstance(key, str) else experiment.select(experiment.runs[key])


def _parent_of(run: OpenRun) -> Key | None:
    origin, sweep = run.record.metadata.origin, run.sweep
    return origin.run if origin else sweep.name if sweep else None


def _item(parent: QTreeWidgetItem, key: Key) -> QTreeWidgetItem:
    item = QTreeWidgetItem(parent)
    item.setData(0, _KEY, key)
    item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    return item


def _write_run(item: QTreeWidgetItem, run: OpenRun, icon: QIcon) -> None:
    record, outcome = run.record, run.record.outcome
    on_fold = outcome.scores.get("test") if run.is_fold else None
    scores = on_fold or run.timeline.best_values()
    name = headline_metric(scores)
    score = metric_text(name, value) if isinstance(value := scores.get(name), float | int) else ""
    item.setIcon(0, icon)
    has_room = not (run.sweep and record.label.name.startswith("candidate "))  # the tooltip and Compare have that
    item.setText(0, f"{run.id} {record.label.name}" if record.label.name and has_room else f"Run {run.id}")
    item.setText(1, str(outcome.stop_reason) if outcome.went_wrong else score)
    item.setToolTip(0, tooltip(f"{record.title}\n{record.label.notes}".strip()))
    item.setToolTip(1, "Its score on its fold" if on_fold else "Its validation score at its best step")
    item.setCheckState(0, Qt.CheckState.Unchecked if record.label.hidden else Qt.CheckState.Checked)


def _write_sweep(item: QTreeWidgetItem, report: SweepReport, *, is_shown: bool) -> None:
    sweep, means = report.sweep, report.best.scores.mean if report.best else {}
    if sweep.vary:
        item.setText(0, f"{'Search' if sweep.is_search else 'Grid'} of {sweep.candidate_count:,}")
    else:
        item.setText(0, f"{sweep.folds} folds" if sweep.folds else report.title)
    name = headline_metric(means)
    score = metric_text(name, means[name]) if name else ""
    item.setText(1, score if report.is_finished else f"{report.runs_ended}/{sweep.run_count}")
    item.setToolTip(0, tooltip(report.title))
    item.setToolTip(1, tooltip(report.headline if report.is_finished else "The runs that have ended"))
    item.setCheckState(0, Qt.CheckState.Checked if is_shown else Qt.CheckState.Unchecked)

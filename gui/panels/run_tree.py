"""The list of runs: branches under their parents, and a sweep's runs folded under one entry."""

from collections import Counter
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from trainreel.engine.monitoring.comparison import scores_of
from trainreel.engine.monitoring.headline import HeadlineRule, choice_text
from trainreel.engine.monitoring.sweeps import SweepReport
from trainreel.engine.monitoring.wording import metric_text, metric_title
from trainreel.gui.panels.cast import borrowed_colours
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import label, named, tooltip
from trainreel.gui.widgets.theme import swatch, theme

_KEY = Qt.ItemDataRole.UserRole
Key = int | str
"""A run's number, or a sweep's name."""
_SHORT_TITLES = {"accuracy": "acc.", "balanced_accuracy": "bal. acc.", "micro_f1": "F1", "mean_iou": "IoU"}
_MOST_LETTERS = 10


class _Kind(NamedTuple):
    """What a score in the list is."""

    metric: str
    is_on_folds: bool

    @property
    def title(self) -> str:
        if self.is_on_folds:
            return f"{metric_title(self.metric)} on folds"
        return f"Validation {metric_title(self.metric, within=True)}"

    def difference(self, usual: "_Kind") -> str:
        """Return the short words that set it apart from the usual kind."""
        name = _SHORT_TITLES.get(self.metric) or metric_title(self.metric, within=True)
        name = name if len(name) <= _MOST_LETTERS else f"{name[: _MOST_LETTERS - 1]}…"
        rows = [] if self.is_on_folds == usual.is_on_folds else ["fold" if self.is_on_folds else "val."]
        return " ".join(rows if self.metric == usual.metric else [*rows, name])


class _Score(NamedTuple):
    """An entry's last column. It has no kind if it is not a score, but says how the run ended."""

    text: str
    kind: _Kind | None = None


class RunTree(QTreeWidget):
    """Has a tick for each run that is shown. Only entries that have changed are touched, since there may be many.

    `caption` names the commonest kind of score, and any other kind is named above its number, where it takes no room
    from the runs' names.
    """

    def __init__(self, session: Session) -> None:
        super().__init__(columnCount=2)
        self._session = session
        self.items: dict[int, QTreeWidgetItem] = {}
        self.sweep_items: dict[str, QTreeWidgetItem] = {}
        self._parents: list[tuple[int, Key | None]] = []
        self._written: dict[int, tuple[object, ...]] = {}
        """What each run's entry was last written from."""
        self._scores: dict[Key, _Score] = {}
        self.caption = label(faint=True, wrap=True)
        self.caption.setAlignment(Qt.AlignmentFlag.AlignRight)
        named(self, "Runs")
        self.setHeaderHidden(True)
        self.setIndentation(10)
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
        """Bring the entries, their scores and the selection up to date."""
        experiment, colours = self._session.experiment, theme()
        borrowed = borrowed_colours(self._session)
        self.blockSignals(True)
        self._arrange()
        for number, run in experiment.runs.items():
            colour = borrowed.get(number, number)
            source = id(run.record), run.timeline.best_step, colour, id(colours)
            if self._written.get(number, ())[:-1] != source:
                self._written[number] = (*source, run.record)  # which keeps its id from being used again
                self._scores[number] = _write_run(self.items[number], run, swatch(colours.run_colour(colour)))
        for name, item in self.sweep_items.items():
            is_shown = not all(run.record.label.hidden for run in experiment.runs_of(name))
            self._scores[name] = _write_sweep(item, experiment.sweeps.reports[name], is_shown=is_shown)
        self._write_scores()
        if experiment.sweeps.selected:
            self.setCurrentItem(self.sweep_items[experiment.sweeps.selected])
        elif experiment.selected:
            self.setCurrentItem(self.items[experiment.selected.id])
        self.blockSignals(False)

    def _write_scores(self) -> None:
        kinds = Counter(score.kind for score in self._scores.values() if score.kind)
        usual = max(kinds, key=kinds.__getitem__, default=None)
        self.caption.setText(usual.title if usual else "")
        self.setUniformRowHeights(len(kinds) < 2)  # which is faster
        for key, (value, kind) in self._scores.items():
            item = self.sweep_items[key] if isinstance(key, str) else self.items[key]
            text = f"{kind.difference(usual)}\n{value}" if kind and usual and kind != usual else value
            if item.text(1) != text:
                item.setText(1, text)

    def _empty(self) -> None:
        self.items, self.sweep_items, self._parents, self._written, self._scores = {}, {}, [], {}, {}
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
            if isinstance(key, str):
                experiment.select_sweep(key)
            else:
                experiment.select(experiment.runs[key])


def _parent_of(run: OpenRun) -> Key | None:
    origin, sweep = run.record.metadata.origin, run.sweep
    return origin.run if origin else sweep.name if sweep else None


def _item(parent: QTreeWidgetItem, key: Key) -> QTreeWidgetItem:
    item = QTreeWidgetItem(parent)
    item.setData(0, _KEY, key)
    item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    return item


def _write_run(item: QTreeWidgetItem, run: OpenRun, icon: QIcon) -> _Score:
    """Write a run's entry but for its score, which is returned."""
    record, outcome = run.record, run.record.outcome
    on_fold = outcome.scores.get("test") if run.is_fold else None
    scores = scores_of(run.timeline, "test" if on_fold else "validation")
    kind = _Kind(HeadlineRule.of(record.metadata).metric(scores), bool(on_fold))
    item.setIcon(0, icon)
    has_room = not (run.sweep and record.label.name.startswith("candidate "))  # the tooltip and Compare have that
    name = record.label.name if has_room else ""
    is_named_by_sweep = run.sweep is not None and name.startswith(("fold ", "final model"))
    own = name.removesuffix(" model").capitalize() if is_named_by_sweep else f"{run.id} {name}"
    item.setText(0, own if name else f"Run {run.id}")
    item.setToolTip(0, tooltip(f"{record.title}\n{record.label.notes}".strip()))
    weights = f", with the weights {choice}" if (choice := choice_text(record)) else ""
    item.setToolTip(1, tooltip(f"{kind.title}{weights}" if kind.metric else ""))
    item.setCheckState(0, Qt.CheckState.Unchecked if record.label.hidden else Qt.CheckState.Checked)
    if outcome.went_wrong:
        return _Score(str(outcome.stop_reason))
    return _Score(metric_text(kind.metric, scores[kind.metric]), kind) if kind.metric else _Score("")


def _write_sweep(item: QTreeWidgetItem, report: SweepReport, *, is_shown: bool) -> _Score:
    """Write a sweep's entry but for its score, which is returned."""
    sweep, means = report.sweep, report.best.scores.mean if report.best else {}
    if sweep.vary:
        item.setText(0, f"{'Search' if sweep.is_search else 'Grid'} of {sweep.candidate_count:,}")
    else:
        item.setText(0, f"{sweep.folds} folds" if sweep.folds else report.title)
    item.setToolTip(0, tooltip(report.title))
    item.setToolTip(1, tooltip(report.headline if report.is_finished else "The runs that have ended"))
    item.setCheckState(0, Qt.CheckState.Checked if is_shown else Qt.CheckState.Unchecked)
    if not report.is_finished:
        return _Score(f"{report.runs_ended}/{sweep.run_count}")
    name = report.shown_metrics[0]
    return _Score(metric_text(name, means[name]), _Kind(name, bool(sweep.folds))) if name in means else _Score("")

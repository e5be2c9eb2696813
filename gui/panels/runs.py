"""The experiment's runs and branches, and the selected one's result."""

from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QCheckBox, QHeaderView, QMenu, QToolButton, QTreeWidget, QTreeWidgetItem, QWidget

from trainreel.engine.data.description import SplitName
from trainreel.engine.experiment.records import ExternalHeader, Scores
from trainreel.engine.monitoring.comparison import pooled_scores
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import headline_metric, metric_text, metric_title
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.external import provenance
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import column, label, named, row, scrolling, tooltip
from trainreel.gui.widgets.theme import swatch, theme
from trainreel.gui.widgets.throttle import Throttle

_RUN = Qt.ItemDataRole.UserRole
_SPLIT_TITLES = {"train": "Training", "validation": "Validation (used for selection)", "test": "Test"}


class RunsPanel(QWidget):
    """A tree of runs, with a tick for each that is shown, over a description of the selected one."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.items: dict[int, QTreeWidgetItem] = {}
        self._parents: dict[int, int | None] = {}
        self.tree = named(QTreeWidget(columnCount=2), "Runs")
        self.tree.setHeaderHidden(True)
        self.tree.setIndentation(10)
        self.tree.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # logs' names differ at their ends
        self.tree.setRootIsDecorated(False)
        self.tree.setItemsExpandable(False)
        self.tree.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.menu = QMenu(self, toolTipsVisible=True)  # which say why a command is greyed
        self.tree.header().setStretchLastSection(False)
        self.tree.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.tree.header().setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)
        self.result = label(wrap=True)
        self.result.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.result.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.show_test = QCheckBox("Show test scores")
        self.show_test.setToolTip("Look once you have chosen. Choosing by them would make them too hopeful.")
        self._heading = row((label("Runs", bold=True), 1), spacing=0)
        result = scrolling(self.result)
        column(self._heading, (self.tree, 3), (result, 5), self.show_test, on=self, margins=(6, 4, 8, 6))
        self.setMinimumWidth(self.fontMetrics().averageCharWidth() * 32)
        self.tree.customContextMenuRequested.connect(self._show_menu)
        self.tree.itemChanged.connect(self._ticked)
        self.tree.currentItemChanged.connect(self._picked)
        self.show_test.toggled.connect(session.set_showing_test)
        session.runsChanged.connect(self._refresh)
        Throttle(self, self._refresh, 500, session.controller.marked)
        self._refresh()

    def add_commands(self, relabel: QAction, delete: QAction, others: list[QAction]) -> None:
        """Add the commands for the selected run, as buttons and in the tree's context menu."""
        for action in (relabel, delete):
            button = QToolButton(autoRaise=True)
            button.setDefaultAction(action)
            self._heading.addWidget(button)
        self.menu.addActions([relabel, *others, delete])
        self.tree.itemDoubleClicked.connect(relabel.trigger)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange:
            self._refresh()

    def _refresh(self) -> None:
        session = self._session
        colours = {member.run.id: pool[0].run.id for pool in session.pools for member in pool}
        self.tree.blockSignals(True)
        self._arrange()
        for number, listed in session.experiment.runs.items():
            item, run = self.items[number], listed.record
            item.setIcon(0, swatch(theme().run_colour(colours.get(number, number))))
            item.setText(0, f"{number} {run.label.name}" if run.label.name else f"Run {number}")
            item.setText(1, _score(listed.timeline))
            item.setToolTip(0, tooltip(f"{run.title}\n{run.label.notes}".strip()))
            item.setToolTip(1, "Its validation score at its best step")
            item.setCheckState(0, Qt.CheckState.Unchecked if run.label.hidden else Qt.CheckState.Checked)
            if listed is session.selected:
                self.tree.setCurrentItem(item)
        self.tree.blockSignals(False)
        selected = session.selected
        self.result.setText("\n\n".join(filter(None, self._describe(selected))) if selected else "No runs yet.")
        self.show_test.setVisible(selected is not None and selected.rows.get("test", 0) > 0)

    def _arrange(self) -> None:
        origins = {number: run.record.metadata.origin for number, run in self._session.experiment.runs.items()}
        parents = {number: origin.run if origin else None for number, origin in origins.items()}
        if parents == self._parents:
            return
        self._parents = parents
        self.items = {}
        self.tree.clear()
        for number, parent in parents.items():
            item = self.items[number] = QTreeWidgetItem(self.items.get(parent or 0, self.tree.invisibleRootItem()))
            item.setData(0, _RUN, number)
            item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.tree.expandAll()

    def _describe(self, run: OpenRun) -> list[str]:
        """Return the paragraphs about a run. Some may be empty."""
        timeline, header, outcome = run.timeline, run.record.metadata, run.record.outcome
        paragraphs = [_about(run), run.record.label.notes, *self._describe_pool(timeline)]
        since = header.origin.step if header.origin else 0
        notes = [note.text for note in run.record.notes if note.step >= since and not note.command]
        if run.is_live or run.external or not outcome.scores:
            ending = "Training elsewhere." if run.is_training_elsewhere else outcome.message
            paragraphs.append("" if run.is_live else ending)
            if best := timeline.best_values():
                paragraphs.append(_scores(f"Best validation, step {timeline.step_text(timeline.best_step or 0)}", best))
            return [*paragraphs, *notes]
        which = "best" if outcome.scored_step == outcome.best_step else "last"
        paragraphs += [outcome.message, f"Scores of the {which} weights, from step {outcome.scored_step:,}:"]
        for split, scores in outcome.scores.items():
            if split != "test" or self._session.shows_test:
                paragraphs.append(_scores(_SPLIT_TITLES[split], _flattened(scores)))
        return [*paragraphs, *notes]

    def _describe_pool(self, timeline: Timeline) -> list[str]:
        pool = next((pool for pool in self._session.pools if timeline in pool), [])
        paragraphs = []
        splits: list[SplitName] = ["validation", "test"] if self._session.shows_test else ["validation"]
        for split in splits if pool else ():
            lines = [
                f"   {metric_title(name)} {metric_text(name, mean)} ± {metric_text(name, float(f'{spread:.2g}'))}"
                for name, (mean, spread) in pooled_scores(pool, split).items()
            ]
            title = f"{split.capitalize()}, mean ± SD over {len(pool)} seeds"
            paragraphs.append("\n".join([title, *lines]) if lines else "")
        return paragraphs

    def _show_menu(self, place: QPoint) -> None:
        self.menu.popup(self.tree.viewport().mapToGlobal(place))

    def _ticked(self, item: QTreeWidgetItem) -> None:
        experiment = self._session.experiment
        experiment.set_shown(experiment.runs[item.data(0, _RUN)], item.checkState(0) == Qt.CheckState.Checked)

    def _picked(self, item: QTreeWidgetItem | None) -> None:
        if item is not None:
            experiment = self._session.experiment
            experiment.select(experiment.runs[item.data(0, _RUN)])


def _about(run: OpenRun) -> str:
    """Return a run's name, origin, model and optimizer, a line each."""
    origin = run.record.metadata.origin
    branched = f"From step {origin.step:,} of run {origin.run}" if origin else ""
    lines = _external_lines(run.external) if run.external else _trained_lines(run.timeline)
    return "\n".join(filter(None, [run.record.label.name, branched, *lines]))


def _external_lines(header: ExternalHeader) -> list[str]:
    return [provenance(header), header.model.name if header.model else "", header.optimizer]


def _trained_lines(timeline: Timeline) -> list[str]:
    header, settings = timeline.run.header, timeline.settings
    size = header.plans[0].batch_size if settings.training.batch_size == "auto" else settings.training.batch_size
    method = f"{settings.method.title}, " + ("all rows" if settings.method.full_batch else f"batch {size:,}")
    return [header.model.name, method]


def _flattened(scores: Scores) -> dict[str, float]:
    """Return the overall scores, and then the error of each target if there are several."""
    overall = {name: value for name, value in scores.items() if not isinstance(value, dict)}
    by_target = [errors for errors in scores.values() if isinstance(errors, dict)]
    return overall | {f"RMSE of {target}": error for errors in by_target for target, error in errors.items()}


def _scores(title: str, values: dict[str, float]) -> str:
    lines = [f"   {metric_title(name)} {metric_text(name, value)}" for name, value in values.items()]
    return "\n".join([title, *lines])


def _score(timeline: Timeline) -> str:
    if timeline.run.outcome.went_wrong:
        return str(timeline.run.outcome.stop_reason)
    best = timeline.best_values()
    name = headline_metric(best)
    return metric_text(name, best[name]) if name else ""

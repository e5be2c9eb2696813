"""The experiment's runs and branches, and the selected one's result."""

from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QCheckBox, QMenu, QPushButton, QToolButton, QTreeWidgetItem, QWidget

from trainreel.engine.data.description import SplitName
from trainreel.engine.experiment.records import ExternalHeader, Scores
from trainreel.engine.monitoring.comparison import pooled_scores
from trainreel.engine.monitoring.fixes import changed_test_text
from trainreel.engine.monitoring.headline import BEFORE_CALIBRATION, HeadlineRule, choice_text
from trainreel.engine.monitoring.sweep_notes import targets_text
from trainreel.engine.monitoring.sweeps import SweepReport
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import metric_text, metric_title
from trainreel.engine.settings.labels import in_labels
from trainreel.gui.panels.run_tree import RunTree
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.external import provenance
from trainreel.gui.state.session import Session
from trainreel.gui.state.sweeps import progress_text
from trainreel.gui.widgets.controls import FLUSH, column, label, row, scrolling
from trainreel.gui.widgets.throttle import Throttle

_SPLIT_TITLES = {"train": "Training", "validation": "Validation (used for selection)", "test": "Test"}
_NO_RUNS = "No runs yet. Press New run, and it will be listed here with its scores."


class RunsPanel(QWidget):
    """A tree of runs, with a tick for each that is shown, over a description of the selected one."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.tree = RunTree(session)
        self.tree.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.menu = QMenu(self, toolTipsVisible=True)  # which say why a command is greyed
        self.result = label(wrap=True)
        self.result.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.result.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.show_test = QCheckBox("Show test scores")
        self.show_test.setToolTip("Look once you have chosen. Choosing by them would make them too hopeful.")
        self.steer = QPushButton()
        self.steer.setToolTip("Have the form and the toolbar act on this run, while the others go on")
        self._heading = row((label("Runs", bold=True), 1), spacing=0)
        result = scrolling(self.result)
        listed = column(self.tree.caption, (self.tree, 1), margins=FLUSH, spacing=0)
        column(self._heading, (listed, 3), self.steer, (result, 5), self.show_test, on=self, margins=(6, 4, 8, 6))
        self.setMinimumWidth(self.fontMetrics().averageCharWidth() * 32)
        self.tree.customContextMenuRequested.connect(self._show_menu)
        self.steer.clicked.connect(self._steer)
        self.show_test.toggled.connect(session.set_showing_test)
        session.runsChanged.connect(self._refresh)
        session.calibrationChanged.connect(self._refresh)
        Throttle(self, self._refresh, 500, session.controller.marked)
        self._refresh()

    @property
    def items(self) -> dict[int, QTreeWidgetItem]:
        """Each run's entry in the tree."""
        return self.tree.items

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
        self.tree.refresh()
        selected, live = session.selected, session.experiment.live
        sweep = session.experiment.sweep_in_view
        whole = sweep if session.experiment.sweeps.selected else None
        is_starting = session.controller.link is not None or session.controller.sweeps.own is not None
        paragraphs = self._describe(selected) if selected else ["Starting…" if is_starting else _NO_RUNS]
        if whole and selected:
            about = map(in_labels, [*_about_sweep(whole), targets_text(whole)])
            paragraphs = [*about, f"Results and Export take run {selected.id}:", *paragraphs]
        self.result.setText("\n\n".join(filter(None, paragraphs)))
        has_test = selected is not None and selected.rows.get("test", 0) > 0 and not selected.is_fold
        self.show_test.setVisible(has_test or bool(sweep and sweep.test.mean))
        can_steer = selected is not None and not whole and selected.sweep is not None and selected.is_training_elsewhere
        is_steering = live is not None and live.sweep is not None and not session.controller.capabilities.shares_file
        self.steer.setText("Stop steering" if is_steering else "Steer this run")
        self.steer.setVisible(is_steering or (can_steer and session.controller.link is None))

    def _steer(self) -> None:
        session = self._session
        if session.controller.link is not None:
            session.controller.stop_following()
        elif session.selected is not None:
            session.controller.follow(session.selected)

    def _describe(self, run: OpenRun) -> list[str]:
        """Return the paragraphs about a run. Some may be empty."""
        timeline, header, outcome = run.timeline, run.record.metadata, run.record.outcome
        paragraphs = [_about(run), run.record.label.notes, *self._describe_pool(timeline)]
        rule, choice = HeadlineRule.of(header), choice_text(run.record)
        since = header.origin.step if header.origin else 0
        notes = [in_labels(note.text) for note in run.record.notes if note.step >= since and not note.command]
        if run.is_live or run.external or not outcome.scores:
            ending = (
                f"Training {'in a worker' if run.sweep else 'elsewhere'}."
                if run.is_training_elsewhere
                else in_labels(outcome.message)
            )
            paragraphs.append("" if run.is_live else ending)
            if best := timeline.best_values():
                by = "" if header.kind == "imported" else f" {metric_title(rule.monitor, within=True)}"
                title = f"Best validation{by}, step {timeline.step_text(timeline.best_step or 0)}"
                paragraphs += [_scores(title, rule.ordered(best)), rule.caveat(best)]
            return [*paragraphs, *notes]
        which = "best" if choice and outcome.scored_step == outcome.best_step else "last"
        about = [f"from step {outcome.scored_step:,}", choice, BEFORE_CALIBRATION if run.was_calibrated else ""]
        weights = ", ".join(filter(None, [f"the {which} weights", *about]))
        paragraphs += [in_labels(outcome.message), f"Scores of {weights}:"]
        for split, stored in outcome.scores.items():
            scores = rule.ordered(_flattened(stored))
            if split == "test" and run.is_fold:
                paragraphs.append(_scores(f"Fold {header.recipe.data.fold}, which chose nothing", scores))
            elif split != "test" or self._session.shows_test:
                paragraphs.append(_scores(_SPLIT_TITLES[split], scores))
        return [*paragraphs, rule.caveat(outcome.scores.get("train", {})), *notes]

    def _describe_pool(self, timeline: Timeline) -> list[str]:
        pool = next((pool for pool in self._session.pools if timeline in pool), [])
        if timeline.run.metadata.place.get("fold"):  # its score is that of the folds, which the Compare page has
            return []
        paragraphs, rule = [], HeadlineRule.of(timeline.run.metadata)
        splits: list[SplitName] = ["validation", "test"] if self._session.shows_test else ["validation"]
        for split in splits if pool else ():
            lines = [
                f"   {_title(name)} {metric_text(name, mean)} ± {metric_text(name, float(f'{spread:.2g}'))}"
                for name, (mean, spread) in rule.ordered(pooled_scores(pool, split)).items()
            ]
            title = f"{split.capitalize()}, mean ± SD over {len(pool)} seeds"
            paragraphs.append("\n".join([title, *lines]) if lines else "")
            paragraphs.append(changed_test_text(each.run for each in pool) if split == "test" else "")
        return paragraphs

    def _show_menu(self, place: QPoint) -> None:
        self.menu.popup(self.tree.viewport().mapToGlobal(place))


def _about_sweep(report: SweepReport) -> list[str]:
    return [report.title if report.is_finished else f"{report.title}\n{progress_text(report)}", report.headline]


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


def _title(metric: str) -> str:
    """Return a metric's title, short enough to share a line of the narrow panel with its value."""
    return "Bal. accuracy" if metric == "balanced_accuracy" else metric_title(metric)


def _scores(title: str, values: dict[str, float]) -> str:
    lines = [f"   {_title(name)} {metric_text(name, value)}" for name, value in values.items()]
    return "\n".join([title, *lines])

"""One sweep on the Compare page: its result, its plots and its table, and the ways on from it."""

from functools import partial
from time import thread_time

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtWidgets import QPushButton, QSizePolicy, QSplitter, QWidget

from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.sweep_baselines import Comparison, Comparisons, read_comparisons
from trainreel.engine.monitoring.sweep_notes import caution_text, spread_text, targets_text
from trainreel.engine.monitoring.sweeps import Candidate, SweepReport
from trainreel.engine.monitoring.wording import metric_title
from trainreel.engine.settings.labels import in_labels
from trainreel.gui.analysis.fetcher import AnalysisFetcher, AnalysisRequest
from trainreel.gui.panels.sweep_rows import MOST_CANDIDATES, changes_between, rows_of, settings_text
from trainreel.gui.plots.sweep_charts import SweepCharts
from trainreel.gui.state.experiment import Experiment
from trainreel.gui.state.messages import Message
from trainreel.gui.state.session import Session
from trainreel.gui.state.sweeps import candidate_with, progress_text
from trainreel.gui.widgets.controls import FLUSH, STRETCH, column, label, row, scrolling, tooltip
from trainreel.gui.widgets.tables import Table
from trainreel.gui.widgets.throttle import Throttle
from trainreel.gui.worker.job import JobContext

_LEAST_MILLISECONDS = 100
_MEASURED_ROWS = 30
_LEAST_TABLE_HEIGHT = 110
_SHARE = 0.05
"""The share of the time that showing a running sweep may take."""


class SweepPanel(QWidget):
    """Shows the sweep that is selected, or that the selected run belongs to."""

    crossValidationWanted = Signal()
    """The user wants a cross-validation of the settings that have just been put into the form."""
    exportWanted = Signal(object)
    """An `OpenRun`."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.headline = label(bold=True, wrap=True, scale=1.15)
        self.details, self.caution = label(wrap=True), label(faint=True, wrap=True)
        self._faint = self.caution.foregroundRole()
        for text in (self.headline, self.details):
            text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.use, self.cross_validate, self.export = QPushButton(), QPushButton(), QPushButton()
        self.cross_validate.setToolTip("Put its settings into the form, score them on folds, and train a final model")
        self.charts, self.table = SweepCharts(), Table("The sweep's candidates or runs")
        self.table.header().setResizeContentsPrecision(_MEASURED_ROWS)
        self._halves = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        for half in (self.charts, self.table):
            self._halves.addWidget(half)
        self._halves.setSizes([230, 270])
        self._halves.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        page = QWidget()
        halves = column(self._halves, margins=FLUSH)  # by which the page scrolls only below their least height
        column(self.headline, self.details, self.caution, (halves, 1), on=page, margins=FLUSH, spacing=4)
        buttons = row(self.use, self.cross_validate, self.export, STRETCH)
        column((scrolling(page), 1), buttons, on=self, margins=FLUSH, spacing=4)
        self._comparisons = ("", Comparisons())
        """With the name of their sweep."""
        self._fetcher = AnalysisFetcher(session, self, self._request_baselines, self._take_baselines)
        self._redraws = Throttle(
            self, self._refresh_in_time, _LEAST_MILLISECONDS, session.runsChanged, session.controller.phaseChanged
        )
        for picked in (self.table.picked, self.charts.picked):
            picked.connect(self._select)
        self.use.clicked.connect(self._use)
        self.cross_validate.clicked.connect(self._cross_validate)
        self.export.clicked.connect(self._export)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange:
            self._redraws.request()

    def _refresh_in_time(self) -> None:
        """Refresh, and wait the longer before the next time the longer that took."""
        start = thread_time()
        self._refresh()
        rest = (thread_time() - start) / _SHARE if self._session.experiment.sweeps.running else 0
        self._redraws.milliseconds = max(_LEAST_MILLISECONDS, round(1000 * rest))

    def _refresh(self) -> None:
        session = self._session
        experiment = session.experiment
        if (report := experiment.sweep_in_view) is None:
            return
        held_out, test = self._comparisons[1] if self._comparisons[0] == report.name else Comparisons()
        rows = rows_of(experiment, report)
        self.headline.setText(in_labels(report.headline) or f"No score yet, after {progress_text(report)}.")
        chosen = self._chosen(report)
        details = [
            _comparison_text(held_out, "folds" if report.sweep.folds else "rows"),
            _model_text(experiment, report, shows_test=session.shows_test),
            _comparison_text(test, "test rows") if session.shows_test and report.is_finished else "",
        ]
        details += [report.problem if report.best else "", chosen.remark if chosen else ""]
        if len(report.candidates) > MOST_CANDIDATES:
            details.append(f"Only the best {MOST_CANDIDATES:,} candidates are shown.")
        caution = " ".join(filter(None, [targets_text(report), spread_text(report), caution_text(report)]))
        for text, words in ((self.details, "\n".join(filter(None, details))), (self.caution, caution)):
            text.setText(in_labels(words))
            text.setVisible(bool(words))
        self.caution.setForegroundRole(self.foregroundRole() if report.flattering else self._faint)
        before, selected = self.table.current_key, next((each.key for each in rows.entries if each.is_selected), None)
        self.table.fill(rows.heads, rows.cells, selected)
        if selected is not None and selected != before:
            self.table.scrollToItem(self.table.rows[selected])
        metric, sign = rows.score
        levels = [(name, each.mean[metric]) for name, each in held_out.baselines.items() if metric in each.mean]
        strongest = sorted(levels, key=lambda level: sign * level[1])[:1]  # a trivial one would flatten the plot
        self.charts.draw(rows.entries, rows.axes, rows.score, dict(strongest))
        self._halves.setMinimumHeight(self.charts.minimumHeight() + _LEAST_TABLE_HEIGHT)
        self._offer(report, chosen)

    def _offer(self, report: SweepReport, chosen: Candidate | None) -> None:
        """Have each button say which candidate it takes."""
        experiment, sweep = self._session.experiment, report.sweep
        other = f"candidate {chosen.number}" if chosen and chosen is not report.best else ""
        self.use.setText(f"Use {other or 'the best settings'}")
        self.cross_validate.setText(f"Cross-validate {other or 'the best'}…")
        self.use.setToolTip("Put this candidate's settings into the form")
        self.use.setVisible(bool(sweep.vary))
        self.cross_validate.setVisible(bool(sweep.vary) and not sweep.folds)
        can_take = chosen is not None and self._session.controller.link is None and not experiment.remote
        self.use.setEnabled(can_take)
        self.cross_validate.setEnabled(can_take)
        self.export.setText(f"Export the {'final' if sweep.folds else 'best'} model…")
        self.export.setEnabled(report.model is not None)
        self.export.setToolTip(tooltip(f"Run {report.model}" if report.model else "It has not been trained yet."))

    def _chosen(self, report: SweepReport) -> Candidate | None:
        """Return the candidate that the buttons are about: the selected run's, or else the best."""
        experiment = self._session.experiment
        if experiment.sweeps.selected or experiment.selected is None:
            return report.best
        return candidate_with(report, experiment.selected.id) or report.best

    def _select(self, key: int) -> None:
        experiment = self._session.experiment
        if (report := experiment.sweep_in_view) is None:
            return
        candidate = next((each for each in report.candidates if each.number == key), None)
        runs = (candidate.runs if candidate else ()) if report.sweep.vary else (key,)
        if runs and runs[0] in experiment.runs:
            experiment.select(experiment.runs[runs[0]])
        elif candidate and candidate.remark:  # it was refused before it had a run
            experiment.messenger.post(Message(candidate.remark, is_error=True))

    def _use(self) -> None:
        experiment = self._session.experiment
        if (report := experiment.sweep_in_view) and (chosen := self._chosen(report)):
            before = experiment.draft.shown
            experiment.draft.load(report.recipe_of(chosen), touched=True)
            text = f"The form has the settings of candidate {chosen.number}: {settings_text(chosen.settings)}."
            changes = changes_between(before, experiment.draft.shown)
            expected = {*chosen.settings, *experiment.draft.preset.chosen}
            if others := {key: value for key, value in changes.items() if key not in expected}:
                text += f" Also changed, to match the search: {settings_text(others)}."
            experiment.messenger.post(Message(text))

    def _cross_validate(self) -> None:
        self._use()
        self.crossValidationWanted.emit()

    def _export(self) -> None:
        experiment = self._session.experiment
        if (report := experiment.sweep_in_view) and report.model:
            self.exportWanted.emit(experiment.runs[report.model])

    def _request_baselines(self) -> AnalysisRequest | None:
        """Ask for the baselines. They are stored after a run has ended, so this is repeated as the sweep goes on."""
        experiment = self._session.experiment
        if (report := experiment.sweep_in_view) is None or report.best is None:
            return None
        work = partial(_read_comparisons, report)
        return AnalysisRequest(experiment, work, report.name, (report.runs_ended, report.is_finished))

    def _take_baselines(self, found: tuple[str, Comparisons]) -> None:
        if found != self._comparisons:
            self._comparisons = found
            self._redraws.request()


def _read_comparisons(report: SweepReport, context: JobContext) -> tuple[str, Comparisons]:
    return report.name, read_comparisons(report, Reel(context.path))


def _comparison_text(comparison: Comparison, rows: str) -> str:
    scores = ", ".join(f"{name} {text}" for name, text in comparison.scores.items())
    return scores and f"Baselines' {comparison.metric_title} on the same {rows}: {scores}. {comparison.verdict}".strip()


def _model_text(experiment: Experiment, report: SweepReport, *, shows_test: bool) -> str:
    """Return what there is to say of the final model, and of the test rows."""
    parts = []
    if report.sweep.folds and report.model:
        parts.append(f"The final model is run {report.model}, trained on the rows of all the folds.")
    elif report.sweep.folds and not report.is_finished:
        parts.append("The final model is training." if report.final else "A final model follows the folds.")
    if report.test.mean and report.is_finished:
        found = (f"{metric_title(name, within=True)} {report.test.text(name)}" for name in report.shown_metrics)
        model = experiment.runs[report.model] if report.model else None
        rows = f", on {model.rows['test']:,} rows" if model else ""
        if model and (fixed := model.record.outcome.fixed.get("test")):
            rows = f", with {fixed.text('test')}"
        parts.append(
            f"Test {', '.join(found)}{rows}." if shows_test else "Tick Show test scores to see its test score."
        )
    return " ".join(parts)

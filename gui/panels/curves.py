"""The Curves page: the main scores, the plots, and the controls for how they look."""

from typing import cast, get_args

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QStandardItemModel
from PySide6.QtWidgets import QCheckBox, QComboBox, QSlider, QStackedWidget, QToolButton, QWidget

from trainreel.engine.monitoring.plotted import metric_plots
from trainreel.gui.analysis.baselines import BaselineFinder
from trainreel.gui.analysis.fetcher import AnalysisFetcher, AnalysisRequest
from trainreel.gui.panels.cast import choose_cast
from trainreel.gui.panels.headline import HeadlineScores
from trainreel.gui.panels.plot_menu import PlotMenu
from trainreel.gui.plots.board import Board, Look
from trainreel.gui.plots.positions import XAxis
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import column, label, named, row, scrolling, tool_button
from trainreel.gui.widgets.elided_label import ElidedLabel
from trainreel.gui.widgets.throttle import Throttle

_FRAME_MILLISECONDS = 40
_NOTHING_PICKED = "No step picked"
_PAINT_SHARE = 0.08
"""The share of the time that painting may take. Dearer frames come less often."""


class CurvesPanel(QWidget):
    """Feeds the shown runs to the `Board`, and sets the pace of its frames."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.board = Board()
        self.headline = HeadlineScores(session)
        self._cast = choose_cast(self._session)
        self.axis = named(QComboBox(), "X axis", "What the x axis counts")
        self.axis.addItems(get_args(XAxis))
        self.log = QCheckBox("Log scale")
        smooths = "Smooths the bold curves. The faint band always shows every step."
        self.smoothing = named(QSlider(Qt.Orientation.Horizontal), "Smoothing", smooths)
        self.smoothing.setMaximum(99)
        self.smoothing.setFixedWidth(70)
        self.fit = tool_button("Fit", tip="Show everything and follow the run, as a double-click does", flat=False)
        self.fit.setEnabled(False)
        self.picked = label()
        self.picked.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.picked.setMinimumWidth(self.fontMetrics().horizontalAdvance(_NOTHING_PICKED) + 2)
        self._hint = ElidedLabel(faint=True)
        self._hint.setAlignment(self.picked.alignment())
        self.branch = tool_button("Rewind…", tip="Go back to the picked step, and go on from there", flat=False)
        self.explain = tool_button("Explain", tip="Replay the picked step, with each sample's loss", flat=False)
        self.metrics = PlotMenu(self)
        chooser = tool_button("Plots ", tip="Choose which metrics are plotted", flat=False)
        chooser.setMenu(self.metrics)
        chooser.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self._empty = label(faint=True, wrap=True, scale=1.15)
        self._empty.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._empty.setMargin(40)
        self._scroll = scrolling(self.board)
        self._pages = QStackedWidget()
        self._pages.addWidget(self._empty)
        self._pages.addWidget(self._scroll)
        scores = row((self.headline, 1), self.picked, self.branch, self.explain, margins=(8, 4, 6, 0), spacing=6)
        look = self.axis, self.log, label("Smoothing"), self.smoothing, self.fit, chooser
        bar = row(*look, (self._hint, 1), margins=(6, 0, 6, 2), spacing=6)
        column(scores, bar, (self._pages, 1), on=self, margins=(0, 0, 0, 2), spacing=2)
        self.baselines = BaselineFinder.of(session)
        self.baselines.found.connect(self.redraw)
        self._shows_baselines = True
        self._fetcher = AnalysisFetcher(session, self, self._request_baselines, self.baselines.take)
        news = session.controller.advanced, session.controller.marked
        self._frames = Throttle(self, self._draw_frame, _FRAME_MILLISECONDS, *news)
        for changed in (session.runsChanged, self.axis.activated, self.log.toggled, self.smoothing.valueChanged):
            changed.connect(self.redraw)
        session.stateChanged.connect(self._explain_emptiness)
        self.fit.clicked.connect(self.board.follow)
        self.board.followingChanged.connect(self.fit.setDisabled)
        self.metrics.choiceChanged.connect(self.redraw)
        self.metrics.aboutToShow.connect(self._list_metrics)
        session.replaced.connect(self.board.follow)
        self.board.focusChanged.connect(self._show_picked)
        self.board.picked.connect(self._pick)
        session.stepPicked.connect(self._show_picked)
        self.redraw()

    def redraw(self) -> None:
        """Draw the shown runs afresh."""
        self._cast = choose_cast(self._session)
        self._limit_axes()
        look = Look(cast(XAxis, self.axis.currentText()), self.log.isChecked(), self.smoothing.value() / 100)
        metrics = self._plotted()
        self.board.baselines = self.baselines.levels() if self._shows_baselines else ()
        self.board.show_runs(self._cast, metrics, look)
        self._show_picked()
        self._pages.setCurrentWidget(self._scroll if metrics else self._empty)
        self._explain_emptiness()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange:
            self.redraw()

    def _request_baselines(self) -> AnalysisRequest | None:
        return self.baselines.request() if self._shows_baselines else None

    def _show_baselines(self, shown: bool) -> None:
        self._shows_baselines = shown
        self._fetcher.refresh()
        self.redraw()

    def _pick(self, number: int, step: int | None) -> None:
        experiment = self._session.experiment
        experiment.select(experiment.runs[number], step)

    def _show_picked(self) -> None:
        selected, step = self._session.selected, self._session.experiment.picked_step
        self.board.mark(selected.timeline if selected else None, step)
        self.picked.setText(
            f"Step {selected.timeline.step_text(step)}" if selected and step is not None else _NOTHING_PICKED
        )
        self.picked.setEnabled(step is not None)
        hint = "← and → pick a step" if self.board.hasFocus() else "Click a curve to pick a step"
        self._hint.setText(hint if selected else "")
        is_external = selected is not None and selected.external is not None
        self.branch.setText("Roll back…" if is_external else "Rewind…")
        self.explain.setEnabled(step is not None and not is_external)

    def _plotted(self) -> list[str]:
        return self.metrics.plotted(self._cast.in_full)

    def _limit_axes(self) -> bool:
        """Grey each x axis that no shown run has numbers for. Return whether the chosen one gave way to Steps."""
        model = cast(QStandardItemModel, self.axis.model())
        runs = [timeline for timeline in self._cast.in_full if len(timeline.steps)]
        known = {
            "Epochs": not runs or any(timeline.has_epochs for timeline in runs),
            "Time": not runs or any(timeline.has_times for timeline in runs),
        }
        for axis, is_known in known.items():
            item = model.item(self.axis.findText(axis))
            if is_known != item.isEnabled():
                item.setEnabled(is_known)
                item.setToolTip("" if is_known else f"No shown run has a record of its {axis.lower()}")
        if known.get(self.axis.currentText(), True):
            return False
        self.axis.setCurrentText("Steps")
        return True

    def _draw_frame(self) -> None:
        if self._limit_axes() or self._plotted() != list(self.board.plots):
            self.redraw()
        self.board.advance()
        self._frames.milliseconds = max(_FRAME_MILLISECONDS, round(1000 * self.board.paint_seconds / _PAINT_SHARE))

    def _list_metrics(self) -> None:
        shown = self._cast.in_full
        self.metrics.list_plots(shown)
        if any(timeline.run.metadata.kind == "trained" for timeline in shown):
            self.metrics.offer("Baselines", self._shows_baselines, self._show_baselines)
        if any(timeline.run.metadata.group for timeline in shown):
            self.metrics.offer("Mean over seeds or folds", self._session.pools_seeds, self._session.set_pooling)

    def _explain_emptiness(self) -> None:
        shown = self._cast.in_full
        if shown and not metric_plots(shown):
            self._empty.setText("No metric has been recorded yet.")
        elif self._session.experiment.runs:
            self._empty.setText("Nothing is shown. Tick a run under Runs, and a metric under Plots.")
        elif self._session.controller.link or self._session.controller.sweeps.own:
            self._empty.setText("Starting…")
        else:
            self._empty.setText("Press New run (Ctrl+R), and the curves will grow here.")

"""The page of Results for a series: the model's answers over what happened, along time."""

import numpy as np
from PySide6.QtWidgets import QComboBox

from trainreel.engine.analysis.remarks import headline_text, remarks_on
from trainreel.engine.analysis.time_plots import WHOLE_HORIZON, answers_plot, errors_by_step, thinning_text
from trainreel.engine.monitoring.baseline_names import is_repeating
from trainreel.engine.tasks.forecast_answers import ForecastErrors, ForecastFit
from trainreel.gui.analysis.baselines import BaselineFinder
from trainreel.gui.analysis.fetcher import AnalysisFetcher
from trainreel.gui.analysis.pages import ResultsPage, Shown
from trainreel.gui.analysis.series_view import LineChooser
from trainreel.gui.plots.chart import Chart
from trainreel.gui.plots.time_chart import TimeChart, role_colour
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, STRETCH, column, label, named, row, set_choices, whole_number


class InTimePage(ResultsPage):
    """For a forecast it stands in for the Scores page, and adds the error at each step ahead."""

    title = "In time"

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.headline, self.verdict = label(bold=True, wrap=True, scale=1.2), label(wrap=True)
        self.trust, self.baselines, self.part = (label(faint=True, wrap=True) for _ in range(3))
        self.chart, self.by_step = TimeChart("Predicted and actual along time"), Chart("Error by steps ahead")
        self.chooser = chooser = LineChooser(session, self, self.chart, self._draw_plot)
        self.ahead = named(whole_number(WHOLE_HORIZON, 1, WHOLE_HORIZON), "Steps ahead", "Which step ahead to draw")
        self.ahead.setSpecialValueText("All steps ahead")
        self.ahead.setPrefix("Ahead by ")
        self.baseline = named(QComboBox(), "Baseline", "A baseline to draw beside the forecast")
        self._finder = BaselineFinder.of(session)
        words = column(self.headline, self.trust, self.baselines, self.verdict, margins=FLUSH, spacing=0)
        controls = row(chooser.series, chooser.column, self.ahead, self.baseline, STRETCH, chooser.fit)
        column(words, controls, (self.chart, 5), self.part, (self.by_step, 3), on=self, margins=FLUSH, spacing=4)
        for changed in (self.ahead.valueChanged, self.baseline.activated):
            changed.connect(self._redisplay)
        self._finder.found.connect(self._redisplay)
        AnalysisFetcher(session, self, self._finder.request, self._finder.take)
        session.replaced.connect(self._reset)

    def suits(self, shown: Shown) -> bool:
        return shown.results.windows is not None

    def forget(self) -> None:
        super().forget()
        self.chooser.offer(None)
        self.chart.show_plot(None, None)

    def display(self, shown: Shown) -> None:
        found, windows, fit = shown.results, shown.results.windows, shown.results.answers.fit
        assert windows is not None
        remarks = remarks_on(found, self._finder.scores(shown.run))
        is_too_early = shown.run.is_live and not found.pooled
        texts = {
            self.headline: headline_text(found, shown.target),
            self.trust: remarks.trust,
            self.baselines: remarks.baselines,
            self.verdict: "" if is_too_early else remarks.verdict,
            self.part: thinning_text(fit) if isinstance(fit, ForecastFit) else "",
        }
        for line, text in texts.items():
            line.setText(text)
            line.setVisible(bool(text))
        columns = fit.targets[shown.target : shown.target + 1] if fit else windows.lines.columns
        self.chooser.offer(windows.lines, windows.series, columns)
        self._show_errors(fit.tallied if isinstance(fit, ForecastFit) else None, shown.target)
        self._draw_plot()

    def _show_errors(self, errors: ForecastErrors | None, target: int) -> None:
        """Offer a forecast's steps and baselines, and draw its errors if there are several steps."""
        names = [name for name in errors.baselines if is_repeating(name)] if errors else []
        set_choices(self.baseline, {"": "No baseline"} | {name: name.capitalize() for name in names} if names else {})
        horizon = errors.squares.shape[1] if errors else 1
        self.ahead.blockSignals(True)
        self.ahead.setMaximum(horizon)
        self.ahead.blockSignals(False)
        for widget in (self.ahead, self.by_step):
            widget.setVisible(horizon > 1)
        if errors is None or horizon == 1:
            return
        lines = errors_by_step(errors, target)
        heights = np.concatenate([[0], *(line.y for line in lines)])
        self.by_step.begin("RMSE", "steps ahead", lines[0].x, heights, padding=0.02, whole_x=True)
        for line in lines:
            self.by_step.trace(line.x, line.y, role_colour(line.role), 3 if line.role == "model" else 1.3)
            self.by_step.key(line.name, role_colour(line.role))
        if self.ahead.value() != WHOLE_HORIZON:
            self.by_step.guide(self.ahead.value(), "", role_colour("actual"), upright=True)

    def _draw_plot(self) -> None:
        if self.shown and (windows := self.shown.results.windows) and (line := self.chooser.line):
            answers, baseline = self.shown.results.answers, self.baseline.currentData() or ""
            plot = answers_plot(answers, windows, line, ahead=self.ahead.value(), baseline=baseline)
            self.chart.show_plot(plot, line.key)

    def _redisplay(self) -> None:
        if self.shown is not None:
            self.display(self.shown)

    def _reset(self) -> None:
        self.ahead.setValue(WHOLE_HORIZON)
        self.baseline.clear()

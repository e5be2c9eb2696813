"""The Layers page: each layer's shape and size, and how it is learning."""

from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtWidgets import QComboBox

from trainreel.engine.errors import shape_text
from trainreel.gui.analysis.fetcher import AnalysisRequest
from trainreel.gui.analysis.view import View
from trainreel.gui.plots.chart import Chart
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, STRETCH, column, label, named, row, set_choices
from trainreel.gui.widgets.tables import Cell, Table
from trainreel.gui.widgets.theme import theme
from trainreel.gui.worker.job import JobContext, Role

if TYPE_CHECKING:
    from trainreel.engine.analysis.layers import Histogram, Layer, Reading

_MEASURES = {
    "update_ratio": "Update ÷ weight",
    "weight_norm": "Weight norm",
    "gradient_norm": "Gradient norm",
    "dead": "Dead units",
}
_NEED_THE_MODEL = ("output", "update_ratio", "dead")
"""What a snapshot alone does not tell."""
_MOST_READINGS = 240
_NO_RUN = "Press New run. Each layer's shape, its size and how well it learns will show here."


class LayersView(View):
    """A table of the layers, with one measure of them over time and the chosen layer's histograms."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.history: dict[int, dict[str, dict[str, float]]] = {}
        """By step, layer and measure."""
        self._chosen: int | None = None
        self.table, self.summary, self.advice = Table("Layers"), label(faint=True), label(wrap=True)
        self.measure = named(QComboBox(), "What is plotted over time")
        set_choices(self.measure, _MEASURES)
        self.over_time, self.weights, self.gradients = Chart("Over time"), Chart("Weights"), Chart("Gradients")
        charts = row((self.over_time, 3), (column(self.weights, self.gradients), 2))
        content = column((charts, 5), (self.table, 4), self.advice, margins=FLUSH)
        self.lay_out([self.measure, STRETCH, self.summary], content)
        self.table.picked.connect(self._choose)
        self.measure.activated.connect(self._draw)
        self.fetcher.started.connect(self._reset)

    def request(self) -> AnalysisRequest | str:
        run = self.session.selected
        reason = run.record.why_not("read_layers") if run else _NO_RUN
        if run is None or reason:
            self.measure.hide()
            self.summary.clear()
            return reason
        set_choices(self.measure, _measures(run))
        return AnalysisRequest(run, _read_layers, moment=self.session.controller.moment_of(run))

    def display(self, answer: list["Reading"]) -> None:
        latest = answer[-1]
        earlier = [(step, layers) for step, layers in self.history.items() if step < answer[0].step]
        self.history = dict(earlier[::2] if len(earlier) > _MOST_READINGS else earlier)
        for reading in answer:
            self.history[reading.step] = {layer.name: layer.measures for layer in reading.layers}
        if self._chosen is None:
            self._chosen = next((place for place, layer in enumerate(latest.layers) if layer.parameters), 0)
        measures = [title.replace(" ", "\n", 1) for title in _MEASURES.values()]
        rows = {place: _cells(place, layer) for place, layer in enumerate(latest.layers)}
        self.table.fill(["Layer", "Kind", "Output", "Parameters", *measures], rows, self._chosen)
        run = self.answered_run
        runs_model = run is None or not run.record.why_not("run_model")
        for place, name in enumerate(["layer", "kind", "output", "parameters", *_MEASURES]):
            self.table.setColumnHidden(place, not runs_model and name in _NEED_THE_MODEL)
        self.gradients.setVisible(runs_model or any(layer.gradients for layer in latest.layers))
        parameters = sum(layer.parameters for layer in latest.layers)
        self.summary.setText(f"{parameters:,} parameters, at step {latest.step:,}")
        self.advice.setText(latest.advice)
        if runs_model and run is not None and run.record.outcome.stop_reason == "diverged":
            step = run.record.outcome.steps
            self.advice.setText(f"The run diverged at step {step:,}, later than this. Spike explains that step.")
        self._draw()

    def _reset(self) -> None:
        self.history = {}
        self._chosen = None

    def _choose(self, place: int) -> None:
        self._chosen = place
        self._draw()

    def _draw(self) -> None:
        if self.answer is None:
            return
        layers = self.answer[-1].layers
        # A layer with no weights of its own stands for the one that feeds it.
        earlier = layers[: (self._chosen or 0) + 1]
        chosen = next((layer for layer in [*reversed(earlier), *layers] if layer.parameters), layers[0])
        self._draw_over_time([layer.name for layer in layers if layer.parameters], chosen.name)
        _draw_histogram(self.weights, f"Weights of layer {chosen.name}", chosen.weights)
        _draw_histogram(self.gradients, f"Gradients of layer {chosen.name}", chosen.gradients)

    def _draw_over_time(self, names: list[str], chosen: str) -> None:
        colours, measure = theme(), self.measure.currentData()
        is_share = measure == "dead"
        steps = np.array(list(self.history))
        curves = {}
        for name in names:
            values = np.array([layers.get(name, {}).get(measure, np.nan) for layers in self.history.values()])
            curves[name] = 100 * values if is_share else values
        everything = np.concatenate([*curves.values(), [0, 100] if is_share else []])
        title = f"{_MEASURES[measure]}{' in %' if is_share else ''}: layer {chosen}, and the others"
        self.over_time.begin(title, "step", steps, everything, log=(False, not is_share), padding=0.03, whole_x=True)
        for values in curves.values():
            self.over_time.line(steps, values, colours.tint(colours.faint, 0.6))
        bold = curves.get(chosen, steps * np.nan)
        self.over_time.line(steps, bold, colours.runs[0], 2)
        self.over_time.dots(steps[-1:], bold[-1:], colours.runs[0], 6)


def _measures(run: OpenRun) -> dict[str, str]:
    lacking = _NEED_THE_MODEL if run.record.why_not("run_model") else ()
    return {name: title for name, title in _MEASURES.items() if name not in lacking}


def _read_layers(context: JobContext) -> list["Reading"]:
    """Read the layers all over the run at first, and at its last step only when the view is renewed."""
    return context.inspector().layers(with_history=context.job.role is not Role.REFRESH)


def _draw_histogram(chart: Chart, title: str, histogram: "Histogram | None") -> None:
    if histogram is None:
        chart.begin(f"{title}: none", "", np.zeros(0), np.zeros(1), padding=0, y_ticks=False)
    else:
        chart.begin(title, "", histogram.edges, np.append(histogram.shares, 0), padding=0, y_ticks=False)
        chart.bars(histogram.edges, histogram.shares, theme().tint(theme().runs[0], 0.7))


def _cells(place: int, layer: "Layer") -> list[Cell]:
    output = Cell("" if layer.output is None else shape_text(layer.output))
    size = Cell(f"{layer.parameters:,}", layer.parameters) if layer.parameters else Cell("")
    cells = [Cell(layer.name, place), Cell(layer.kind), output, size]
    for name in _MEASURES:
        value = layer.measures.get(name)
        cells.append(Cell("") if value is None else Cell(format(value, ".0%" if name == "dead" else ".3g"), value))
    return cells

"""The Layers tab: each layer's shape and size, and how it is learning."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QVBoxLayout

from trainreel.engine.errors import shape_text
from trainreel.gui.analysis.fetcher import AnalysisRequest
from trainreel.gui.analysis.view import View
from trainreel.gui.plots.chart import Chart
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import label, named, set_choices
from trainreel.gui.widgets.tables import Cell, Table
from trainreel.gui.widgets.theme import theme
from trainreel.gui.worker import analysis as work

if TYPE_CHECKING:
    from trainreel.engine.analysis.layers import Layer, Reading

_MEASURES = {
    "update_ratio": "Update ÷ weight",
    "weight_norm": "Weight norm",
    "gradient_norm": "Gradient norm",
    "dead": "Dead units",
}
_MOST_READINGS = 240


class LayersView(View):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.history: dict[int, dict[str, dict[str, float]]] = {}
        """By step, layer and measure."""
        self._chosen: int | None = None
        self.table, self.summary, self.advice = Table("Layers"), label(faint=True), label(wrap=True)
        self.measure = named(QComboBox(), "What is plotted over time")
        set_choices(self.measure, _MEASURES)
        self.course, self.weights, self.gradients = Chart("Over time"), Chart("Weights"), Chart("Gradients")
        self.controls.addWidget(self.measure)
        self.controls.addStretch()
        self.controls.addWidget(self.summary)
        charts, histograms = QHBoxLayout(), QVBoxLayout()
        histograms.addWidget(self.weights)
        histograms.addWidget(self.gradients)
        charts.addWidget(self.course, 3)
        charts.addLayout(histograms, 2)
        column = QVBoxLayout(self.content)
        column.setContentsMargins(0, 0, 0, 0)
        column.addLayout(charts, 5)
        column.addWidget(self.table, 4)
        column.addWidget(self.advice)
        self.table.picked.connect(self._choose)
        self.measure.activated.connect(self._draw)
        self.fetcher.started.connect(self._reset)

    def wish(self) -> AnalysisRequest | str:
        timeline = self.session.selected
        self.measure.setVisible(timeline is not None)
        if timeline is None:
            self.summary.clear()
            return "Press New run. Each layer's shape, its size and how well it learns will show here."
        run, moment = timeline.run, self.session.runner.moment_of(timeline)
        subject = (self.session.path, run.id)
        return AnalysisRequest(subject, partial(work.layers, run.id, self.fetcher.is_new(subject)), moment)

    def display(self, answer: list["Reading"]) -> None:
        latest = answer[-1]
        kept = {step: own for step, own in self.history.items() if step < answer[0].step}
        kept = dict(list(kept.items())[:: 1 + (len(kept) > _MOST_READINGS)])
        self.history = kept | {one.step: {layer.name: layer.measures for layer in one.layers} for one in answer}
        if self._chosen is None:
            self._chosen = next((place for place, layer in enumerate(latest.layers) if layer.parameters), 0)
        heads = [
            "Layer",
            "Kind",
            "Output",
            "Parameters",
            *(title.replace(" ", "\n", 1) for title in _MEASURES.values()),
        ]
        self.table.fill(heads, {place: _cells(place, layer) for place, layer in enumerate(latest.layers)}, self._chosen)
        self.summary.setText(
            f"{sum(layer.parameters for layer in latest.layers):,} parameters, at step {latest.step:,}"
        )
        outcome = self.session.selected.run.outcome if self.session.selected else None
        ending = outcome.steps if outcome and outcome.stop_reason == "diverged" else None
        too_early = f"The run diverged at step {ending or 0:,}, later than this. Spike explains that step."
        self.advice.setText(too_early if ending else latest.advice)
        self._draw()

    def _reset(self) -> None:
        self.history, self._chosen = {}, None

    def _choose(self, place: int) -> None:
        self._chosen = place
        self._draw()

    def _draw(self) -> None:
        if self.answer is None:
            return
        layers, colours, measure = self.answer[-1].layers, theme(), self.measure.currentData()
        # A layer with no weights of its own stands for the one that feeds it.
        earlier = layers[: (self._chosen or 0) + 1]
        chosen = next((layer for layer in [*reversed(earlier), *layers] if layer.parameters), layers[0])
        steps, scale = np.array(list(self.history)), 100 if measure == "dead" else 1
        courses = {
            layer.name: scale
            * np.array([own.get(layer.name, {}).get(measure, np.nan) for own in self.history.values()])
            for layer in layers
            if layer.parameters
        }
        everything = np.concatenate([*courses.values(), [0, 100] if measure == "dead" else []])
        title = f"{_MEASURES[measure]}{' in %' * (measure == 'dead')}: layer {chosen.name}, and the others"
        self.course.begin(title, "step", steps, everything, log=(False, measure != "dead"), padding=0.03, counts=True)
        for values in courses.values():
            self.course.line(steps, values, colours.tint(colours.faint, 0.6))
        self.course.line(steps, own := courses.get(chosen.name, steps * np.nan), colours.runs[0], 2)
        self.course.dots(steps[-1:], own[-1:], colours.runs[0], 6)
        for chart, name, histogram in (
            (self.weights, "Weights", chosen.weights),
            (self.gradients, "Gradients", chosen.gradients),
        ):
            edges, shares = (histogram.edges, histogram.shares) if histogram else (np.zeros(0), np.zeros(0))
            title = f"{name} of layer {chosen.name}{'' if histogram else ': none'}"
            chart.begin(title, "", edges, np.append(shares, 0), padding=0, y_ticks=False)
            if histogram:
                chart.bars(edges, shares, colours.tint(colours.runs[0], 0.7))


def _cells(place: int, layer: "Layer") -> list[Cell]:
    measures = [
        Cell("") if value is None else Cell(f"{value:.0%}" if name == "dead" else f"{value:.3g}", value)
        for name in _MEASURES
        for value in [layer.measures.get(name)]
    ]
    size = Cell(f"{layer.parameters:,}", layer.parameters) if layer.parameters else Cell("")
    return [
        Cell(layer.name, place),
        Cell(layer.kind),
        Cell("" if layer.output is None else shape_text(layer.output)),
        size,
        *measures,
    ]

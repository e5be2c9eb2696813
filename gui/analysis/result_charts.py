"""The pictures of a model's answers: predicted against actual, residuals, and the plane of two inputs."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pyqtgraph as pg
from PySide6.QtGui import QColor

from trainreel.engine.tasks.answers import Answers, Fit
from trainreel.gui.plots.chart import Chart, rgb
from trainreel.gui.widgets.theme import theme

if TYPE_CHECKING:
    from trainreel.engine.analysis.results import Surface

_POINTS = 1500
_SHADES = 16


def draw_fit(fit: Chart, residuals: Chart, answers: Fit, target: int) -> None:
    rows, name, colours = answers.points(target, _POINTS), answers.names[target], theme()
    actual, predicted = answers.actual[rows, target], answers.predicted[rows, target]
    colour, both = colours.tint(colours.runs[0], 0.8), np.concatenate([actual, predicted])
    fit.begin(f"Predicted {name}", f"actual {name}", both, both)
    ends = np.array([actual.min(), actual.max()])
    fit.line(ends, ends, colours.faint, dashed=True)
    fit.dots(actual, predicted, colour)
    errors = actual - predicted
    residuals.begin("Residual: actual − predicted", f"predicted {name}", predicted, np.concatenate([errors, -errors]))
    residuals.guide(0, "", colours.faint, upright=False)
    residuals.dots(predicted, errors, colour)


def draw_surface(chart: Chart, surface: "Surface", answers: Answers, target: int) -> None:
    """The background has the model's answer, and each dot the row's own, in the same colours."""
    colours, grid = theme(), surface.answers
    rows = np.unique(np.linspace(0, len(surface.inputs) - 1, _POINTS).astype(int))
    if answers.confusion and grid.confusion:
        palette, base = (
            rgb([colours.class_colour(code) for code in range(len(answers.confusion.names))]),
            rgb([colours.base]),
        )
        chance = 1 / max(len(answers.confusion.names), 2)
        sureness = np.nan_to_num((grid.confusion.confidence - chance) / (1 - chance))[:, None]
        background, shades = (
            base + (0.12 + 0.4 * sureness) * (palette[grid.confusion.predicted] - base),
            answers.confusion.actual[rows],
        )
        title = "Decision boundary"
    else:
        assert answers.fit
        assert grid.fit
        low, high = answers.fit.actual[:, target].min(), answers.fit.actual[:, target].max()
        scale = pg.colormap.get("viridis").getLookupTable(nPts=256, alpha=False)
        levels = [
            np.clip(np.nan_to_num((own[:, target] - low) / (high - low or 1)), 0, 0.999)
            for own in (grid.fit.predicted, answers.fit.actual[rows])
        ]
        background, shades = scale[(256 * levels[0]).astype(int)], (_SHADES * levels[1]).astype(int)
        palette = scale[128 // _SHADES :: 256 // _SHADES]
        title = f"Fitted {answers.fit.names[target]}: dark {low:.3g} to yellow {high:.3g}"
    chart.begin(title, f"{surface.names[0]} →     {surface.names[1]} ↑", *surface.corners.T, padding=0)
    chart.picture(background.reshape(side := math.isqrt(len(background)), side, 3))
    points = surface.inputs[rows]
    chart.dots(points[:, 0], points[:, 1], colours.base, 7)
    for shade in np.unique(shades).tolist():
        chart.dots(points[shades == shade, 0], points[shades == shade, 1], QColor(*map(int, palette[shade])), 5)

"""The charts of Results: predictions against actual values, and a model's answers over a plane."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pyqtgraph as pg
from PySide6.QtGui import QColor

from trainreel.engine.arrays import Values
from trainreel.engine.tasks.answers import Answers, Fit
from trainreel.gui.plots.chart import Chart, rgb
from trainreel.gui.widgets.theme import theme

if TYPE_CHECKING:
    from trainreel.engine.analysis.surface import Surface

_POINTS = 1500
_SHADES = 16


def draw_fit(fit: Chart, residuals: Chart, answers: Fit, target: int) -> None:
    colours = theme()
    name = answers.names[target]
    rows = answers.points(target, _POINTS)
    actual, predicted = answers.actual[rows, target], answers.predicted[rows, target]
    colour = colours.tint(colours.runs[0], 0.8)
    both = np.concatenate([actual, predicted])
    fit.begin(f"Predicted {name}", f"actual {name}", both, both)
    ends = np.array([actual.min(), actual.max()])
    fit.line(ends, ends, colours.faint, dashed=True)
    fit.dots(actual, predicted, colour)
    errors = actual - predicted
    residuals.begin("Residual: actual − predicted", f"predicted {name}", predicted, np.concatenate([errors, -errors]))
    residuals.guide(0, "", colours.faint, upright=False)
    residuals.dots(predicted, errors, colour)


def draw_surface(chart: Chart, surface: "Surface", answers: Answers, target: int) -> None:
    """Draw the model's answer over the plane, and each row's true answer as a dot, in the same colours."""
    colours, grid = theme(), surface.answers
    rows = np.unique(np.linspace(0, len(surface.inputs) - 1, _POINTS).astype(int))
    if answers.confusion and grid.confusion:
        count = len(answers.confusion.names)
        palette, base = rgb([colours.class_colour(code) for code in range(count)]), rgb([colours.base])
        chance = 1 / max(count, 2)
        sureness = np.nan_to_num((grid.confusion.confidence - chance) / (1 - chance))[:, None]
        background = base + (0.12 + 0.4 * sureness) * (palette[grid.confusion.predicted] - base)
        shades = answers.confusion.actual[rows]
        title = "Decision boundary"
    elif answers.fit and grid.fit:
        actual = answers.fit.actual[:, target]
        low, high = actual.min(), actual.max()
        scale = pg.colormap.get("viridis").getLookupTable(nPts=256, alpha=False)
        background = scale[_levels(grid.fit.predicted[:, target], low, high, 256)]
        shades = _levels(actual[rows], low, high, _SHADES)
        palette = scale[128 // _SHADES :: 256 // _SHADES]
        title = f"Fitted {answers.fit.names[target]}: dark {low:.3g} to yellow {high:.3g}"
    else:
        return
    chart.begin(title, f"{surface.names[0]} →     {surface.names[1]} ↑", *surface.corners.T, padding=0)
    side = math.isqrt(len(background))
    chart.picture(background.reshape(side, side, 3))
    points = surface.inputs[rows]
    chart.dots(points[:, 0], points[:, 1], colours.base, 7)
    for shade in np.unique(shades).tolist():
        chart.dots(points[shades == shade, 0], points[shades == shade, 1], QColor(*map(int, palette[shade])), 5)


def _levels(values: Values, low: float, high: float, count: int) -> Values:
    """Return which of `count` equal levels from `low` to `high` each value falls in."""
    return (count * np.clip(np.nan_to_num((values - low) / (high - low or 1)), 0, 0.999)).astype(int)

"""One recipe over several seeds: the mean of their curves, and the band from the lowest to the highest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.gui.plots.lines import Lines, Points


class Band(NamedTuple):
    """The mean, lowest and highest of several curves, at each x."""

    x: Values
    mean: Values
    low: Values
    high: Values


class Spread:
    """The bands of runs that have ended. They reach as far as all of the runs do."""

    def __init__(self, members: Sequence[Lines]) -> None:
        self.members = members
        self.trained = _band([member.summary(-np.inf, np.inf) for member in members])
        self.measured = _band([member.measured(-np.inf, np.inf) for member in members])


def _band(curves: list[Points]) -> Band:
    if not all(len(curve.x) for curve in curves):
        return Band(*np.zeros((4, 0)))
    x = curves[0].x
    x = x[(x >= max(curve.x[0] for curve in curves)) & (x <= min(curve.x[-1] for curve in curves))]
    heights = np.stack([np.interp(x, *curve) for curve in curves])
    return Band(x, heights.mean(0), heights.min(0), heights.max(0))

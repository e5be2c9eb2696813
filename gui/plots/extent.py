"""The values that a plot's y axis must hold. A blow-up is left out, since it would flatten all else. No Qt."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.monitoring.wording import is_setting
from trainreel.gui.plots.lines import Lines

_FALLING = re.compile(r"loss|nll|mse|perplexity|brier", re.IGNORECASE)
"""Matches the metrics that a healthy run keeps below their first values."""
_FIRST_STEPS = 20
_FEWEST_CALM = 3
"""With fewer calm values in view there is no history to show, so the blow-up itself is shown."""


class _Limits(NamedTuple):
    """Multiples of a run's first level. Once a value is above `blown`, only those up to `calm` are shown."""

    calm: float
    blown: float


_CLOSE, _WIDE = _Limits(1.5, 4), _Limits(30, 1000)


class Extent(NamedTuple):
    """The lowest and the highest value to show, and whether a blow-up lies above them."""

    low: float
    high: float
    is_cut: bool


def extent_of(runs: Sequence[Lines], left: float, right: float, *, log: bool, is_cut: bool = False) -> Extent | None:
    """Return the extent of the curves between two x values. With `is_cut`, a blow-up is known to lie beside them."""
    every, calm = [], []
    has_blown = False
    for lines in runs:
        values = np.concatenate(list(lines.values_within(left, right)))
        values = values[np.isfinite(values) & (values > 0)] if log else values[np.isfinite(values)]
        if len(values):
            limits, level = _WIDE if log or lines.metric == "gradient_norm" else _CLOSE, _first_level(lines)
            blows = bool(values.max() > limits.blown * level)
            has_blown |= blows
            every.append(values)
            calm.append(values[values <= limits.calm * level] if blows or is_cut else values)
    is_cut = is_cut or (has_blown and sum(map(len, calm)) >= _FEWEST_CALM)
    shown = np.concatenate([[], *(calm if is_cut else every)])
    return Extent(float(shown.min()), float(shown.max()), is_cut) if len(shown) else None


def constant_value(runs: Sequence[Lines]) -> float | None:
    """Return the value that these runs have at every step. That is NaN if they have none yet, and None if it varies."""
    extent = extent_of(runs, -math.inf, math.inf, log=False)
    if extent is None:
        return math.nan
    return extent.low if extent.low == extent.high else None


def _first_level(lines: Lines) -> float:
    """Return the level at which a run's metric began, or infinity if a rise in that metric is no blow-up."""
    metric = lines.metric
    if is_setting(metric) or not (metric == "gradient_norm" or _FALLING.search(metric)):
        return math.inf
    first: Values = lines.first_values(_FIRST_STEPS)
    levels = list(lines.measured(-math.inf, math.inf).y[:1])
    if len(first):
        levels.append(np.sort(first)[len(first) // 2])
        # The first step comes before any update, so it is the only guide if the run blew up at once.
        levels = [first[0], *(level for level in levels if level <= _WIDE.blown * first[0])]
    level = float(max(levels, default=math.inf))
    return level if level > 0 else math.inf

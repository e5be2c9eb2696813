"""Where the lines of a signal or a window go in its picture, in the window and in the report alike. No torch."""

from typing import Literal, NamedTuple

import numpy as np

from trainreel.engine.analysis.samples import Sample
from trainreel.engine.arrays import Values

_ROOM = 0.08
"""The share of a lane's height that stays clear above its lines, and again below."""


class TraceLine(NamedTuple):
    """One line of a picture. Its places are shares of the width, and of the height from the bottom."""

    role: Literal["input", "actual", "predicted"]
    x: Values
    y: Values


class Lane(NamedTuple):
    """A band across a picture, in which one channel has its own range."""

    name: str
    top: float
    low: float
    high: float
    """The channel's lowest and highest values."""
    lines: list[TraceLine]

    @property
    def title(self) -> str:
        values = f"{self.low:.4g} to {self.high:.4g}" if self.high > self.low else f"{self.low:.4g}"
        return f"{self.name}: {values}" if self.name else values

    @property
    def span(self) -> Values:
        """The values at its bottom and its top."""
        middle, reach = (self.low + self.high) / 2, ((self.high - self.low) or 1) / (1 - 2 * _ROOM) / 2
        return np.array([middle - reach, middle + reach])


def lanes(sample: Sample) -> list[Lane]:
    """Return a lane for each channel, from the top. A forecast has one, which goes on past its window's end."""
    assert sample.trace is not None
    found, count = [], len(sample.trace)
    for number, trace in enumerate(sample.trace):
        lines = _in_own_units(sample, trace)
        values = np.concatenate([line.y for line in lines])
        name = sample.channels[number] if sample.channels else f"channel {number + 1}" * (count > 1)
        lane = Lane(name, 1 - number / count, float(values.min()), float(values.max()), [])
        bottom, top = lane.span
        placed = [line._replace(y=lane.top - (top - line.y) / (top - bottom) / count) for line in lines]
        found.append(lane._replace(lines=placed))
    return found


def input_share(sample: Sample) -> float:
    """Return the share of a picture's width, from the left, that the model's input takes."""
    sequel = sample.sequel
    return sequel.history / (sequel.history + sequel.horizon) if sequel else 1.0


def _in_own_units(sample: Sample, trace: Values) -> list[TraceLine]:
    """Each point is in the middle of its share of the width. What comes next sets out from the window's last value."""
    if (sequel := sample.sequel) is None:
        return [TraceLine("input", (np.arange(len(trace)) + 0.5) / len(trace), trace)]
    length = sequel.history + sequel.horizon
    past = np.linspace(0.5, sequel.history - 0.5, len(trace)) / length
    ahead = np.append(past[-1], np.linspace(sequel.history + 0.5, length - 0.5, len(sequel.actual)) / length)
    lines = [TraceLine("input", past, trace), TraceLine("actual", ahead, np.append(trace[-1], sequel.actual))]
    if sequel.predicted is not None:
        lines.append(TraceLine("predicted", ahead, np.append(trace[-1], sequel.predicted)))
    return lines

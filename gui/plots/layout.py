"""How the shown runs share the x axis, and which kind of curves each has. No Qt."""

import math
from collections.abc import Sequence

from trainreel.engine.monitoring.status import position_of
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import LOAD_TITLES
from trainreel.gui.plots.lines import Lines
from trainreel.gui.plots.load_lines import LoadLines
from trainreel.gui.plots.log_lines import LogLines
from trainreel.gui.plots.own_lines import OwnLines
from trainreel.gui.plots.positions import OwnPositions, Positions, XAxis

_GROWTH = 1.5
_SECONDS_AHEAD = 4
_LEAST_SPAN = {"Steps": 100.0, "Epochs": 1.0, "Time": 5.0}
_LATE_START = 0.9
"""The axis begins at 0, unless more than this share of it would then be empty."""


def positions_of(shown: Sequence[Timeline], axis: XAxis) -> list[Positions]:
    """Return each run's positions. A branch leaves the steps that it shares to its parent, if that is shown."""
    kinds = [Positions if timeline.run.metadata.kind == "trained" else OwnPositions for timeline in shown]
    return [kind(timeline, axis, _shared(timeline, shown)) for kind, timeline in zip(kinds, shown, strict=True)]


def lines_of(positions: Positions, metric: str, smoothing: float) -> Lines:
    """Return one run's curves of a metric, of the class that suits the run and the metric."""
    kinds: dict[str, type[Lines]] = {"trained": Lines, "watched": OwnLines, "imported": LogLines}
    kind = LoadLines if metric in LOAD_TITLES else kinds[positions.timeline.run.metadata.kind]
    return kind(positions, metric, smoothing)


def x_range(
    runs: Sequence[Positions], live: Timeline | None, axis: XAxis, least_end: float = -math.inf
) -> tuple[float, float]:
    """Return the range that holds all the runs and `least_end`, with room for the live one to grow."""
    spans = [positions.span() for positions in runs if positions.is_known] or [(0, 0)]
    begin, end = min(low for low, _ in spans), max(least_end, *(high for _, high in spans))
    if 0 < begin <= _LATE_START * end:
        begin = 0
    ahead = [_reach(positions, begin) for positions in runs if positions.timeline is live]
    length = max([end - begin, *ahead]) or _LEAST_SPAN[axis]
    length = max(length, 1e-9 * abs(begin))  # floats that large are far apart
    return begin - 0.015 * length, begin + 1.015 * length


def _reach(live: Positions, begin: float) -> float:
    """Return how long the axis must be for a live run. It gets some seconds more, since each jump repaints it all."""
    steps = live.timeline.steps
    growth = max(_GROWTH, 1 + _SECONDS_AHEAD / max(float(steps.seconds[-1]), 0.05)) if len(steps) else 1
    if share := position_of(live.timeline).share:  # but no more than its limit needs
        growth = min(growth, 1 / share) if share < 1 else growth
    return max((live.span()[1] - begin) * growth, _LEAST_SPAN[live.axis])


def _shared(timeline: Timeline, shown: Sequence[Timeline]) -> int:
    origin = timeline.run.metadata.origin
    parent = next((other for other in shown if origin and other.run.id == origin.run), None)
    return min(origin.step, len(parent.steps)) if origin and parent else 0

"""Small charts for the report, worked out in pixels. The page's template draws them as SVG."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.monitoring.ticks import padded_span, round_ticks

WIDTH, HEIGHT = 420, 240
LEFT, TOP, RIGHT, BOTTOM = 58, 10, 408, 202
_LOG_SPAN = 1e3


class Trace(NamedTuple):
    """A line or some dots, in the data's units."""

    style: str
    """A class in the template. `dots` are not joined."""
    x: Values
    y: Values


@dataclass(frozen=True)
class Chart:
    """A chart with everything placed, in pixels."""

    title: str
    x_title: str
    _: KW_ONLY
    traces: list[tuple[str, list[tuple[float, float]]]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    uprights: list[tuple[float, str]]
    """Vertical marks, each with its style."""
    levels: list[tuple[float, str]]
    """Horizontal lines, each with its name."""


def chart(
    title: str,
    x_title: str,
    traces: Sequence[Trace],
    *,
    edits: Sequence[float] = (),
    levels: Sequence[tuple[float, str]] = (),
    percent: bool = False,
    may_be_log: bool = False,
) -> Chart:
    """Lay a chart out. A value that is not finite becomes a vertical mark."""
    broken = [float(x) for trace in traces for x in trace.x[~np.isfinite(trace.y) & np.isfinite(trace.x)][:50]]
    drawn = [Trace(style, x[kept], y[kept]) for style, x, y in traces for kept in [np.isfinite(x) & np.isfinite(y)]]
    xs = np.concatenate([*(trace.x for trace in drawn), broken])
    ys = np.concatenate([*(trace.y for trace in drawn), [level for level, _ in levels]])
    is_log = may_be_log and len(ys) > 0 and ys.min() > 0 and ys.max() / ys.min() > _LOG_SPAN
    lift = np.log10 if is_log else np.asarray
    across, up = padded_span(xs, 0), padded_span(lift(ys), 0.05)

    def x_pixels(x: Values | Sequence[float]) -> list[float]:
        return [round(pixel, 1) for pixel in np.interp(x, across, (LEFT, RIGHT)).tolist()]

    def y_pixels(heights: Values | Sequence[float]) -> list[float]:
        return [round(pixel, 1) for pixel in np.interp(heights, up, (BOTTOM, TOP)).tolist()]

    x_ticks, y_ticks = round_ticks(*across), round_ticks(*up, least=1 if is_log else 0)
    y_names = [f"{100 * tick:.4g}%" if percent else f"{10.0**tick if is_log else tick:.4g}" for tick in y_ticks]
    return Chart(
        f"{title} (log scale)" if is_log else title,
        x_title,
        traces=[(style, list(zip(x_pixels(x), y_pixels(lift(y)), strict=True))) for style, x, y in drawn],
        x_ticks=list(zip(x_pixels(x_ticks), (f"{tick:,.8g}" for tick in x_ticks), strict=True)),
        y_ticks=list(zip(y_pixels(y_ticks), y_names, strict=True)),
        uprights=[*((x, "edit") for x in x_pixels(edits)), *((x, "broken") for x in x_pixels(broken))],
        levels=list(zip(y_pixels(lift([level for level, _ in levels])), (name for _, name in levels), strict=True)),
    )

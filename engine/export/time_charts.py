"""A report's charts of a series: the data with its splits, and the answers along time."""

from typing import NamedTuple

import numpy as np

from trainreel.engine.analysis.results import Results
from trainreel.engine.analysis.time_plots import (
    Periods,
    Span,
    TimePlot,
    answers_plot,
    errors_by_step,
    series_plot,
    shade_names,
    thinning_text,
)
from trainreel.engine.arrays import Values
from trainreel.engine.data.prepare.series.lines import SeriesKey, SeriesLines
from trainreel.engine.export.charts import Chart, Trace
from trainreel.engine.monitoring.ticks import padded_span, round_ticks
from trainreel.engine.monitoring.time_axis import thinned, time_ticks, touched, unbroken
from trainreel.engine.settings.sections import DataSettings
from trainreel.engine.tasks.forecast_answers import ForecastFit

_MOST_SERIES, _MOST_COLUMNS = 3, 8
_STRIP = 18
_CLASS_COLOURS = 7


class Box(NamedTuple):
    """A rectangle in pixels, with its class in the template."""

    style: str
    x: float
    y: float
    width: float
    height: float


class TimeChart:
    """A `TimePlot` with everything placed, in pixels. The page's template draws it as SVG."""

    WIDTH, HEIGHT = 860, 230
    LEFT, TOP, RIGHT, BOTTOM = 66, 8, 850, 206
    _BINS = (RIGHT - LEFT) // 2

    def __init__(self, plot: TimePlot, title: str, *, span: Span | None = None, settings: DataSettings) -> None:
        self.title = title
        self._span = span or plot.span
        extent = plot.extent(self._span)
        self._up, self._floor = padded_span(extent, 0.05), self.BOTTOM - _STRIP * len(plot.strips)
        self.x_ticks = [(round(float(self._x(x)), 1), name) for x, name in time_ticks(plot.timing, *self._span, 7)]
        self.y_ticks = [(round(float(self._y(y)), 1), f"{y:.6g}") for y in round_ticks(*self._up) if len(extent)]
        self.keys = [(f"shade-{shade}", shade_names(settings)[shade]) for shade in plot.shades]
        self.keys += [(line.role, line.name) for line in plot.lines if line.name]
        self.boxes = [
            box
            for shade, periods in plot.shades.items()
            for box in self._boxes(f"shade shade-{shade}", periods, self.TOP, self._floor - self.TOP)
        ]
        self.strip_names = [(self._floor + _STRIP * number, name) for number, name in enumerate(plot.strips)]
        codes = plot.classes_by_length()
        self.keys += [(f"class-{code % _CLASS_COLOURS}", plot.class_names[code]) for code in sorted(codes)]
        for (top, _), periods in zip(self.strip_names, plot.strips.values(), strict=True):
            for code in codes:
                self.boxes += self._boxes(f"class-{code % _CLASS_COLOURS}", periods.of(code), top + 2, _STRIP - 2)
        self.paths: list[tuple[str, str]] = [(line.role, self._line(line.x, line.y)) for line in plot.lines]
        if plot.band is not None:
            self.paths.insert(0, ("interval", self._band(*plot.band)))
            self.keys.append(("interval", "interval"))

    def _boxes(self, style: str, periods: Periods, top: float, height: float) -> list[Box]:
        runs = touched(periods.starts, periods.stops, self._span, self.RIGHT - self.LEFT)
        return [Box(style, self.LEFT + run.start, top, run.stop - run.start, height) for run in runs]

    def _line(self, x: Values, y: Values) -> str:
        x, y = self._in_view(x, y)
        return "".join(self._path(x[part], y[part]) + "h0" for part in unbroken(y))

    def _band(self, times: Values, low: Values, high: Values) -> str:
        (x, low), (_, high) = self._in_view(times, low), self._in_view(times, high)
        outlines = (
            (np.append(x[part], x[part][::-1]), np.append(low[part], high[part][::-1])) for part in unbroken(low)
        )
        return "".join(self._path(*outline) + "Z" for outline in outlines)

    def _in_view(self, x: Values, y: Values) -> tuple[Values, Values]:
        x, y = thinned(x, y, self._span, self._BINS)
        return x, np.where((x >= self._span[0]) & (x <= self._span[1]), y, np.nan)

    def _path(self, x: Values, y: Values) -> str:
        points = zip(self._x(x).tolist(), self._y(y).tolist(), strict=True)
        return "M" + " ".join(f"{across:.1f} {up:.1f}" for across, up in points)

    def _x(self, times: Values | float) -> Values:
        return np.asarray(np.interp(times, self._span, (self.LEFT, self.RIGHT)))

    def _y(self, values: Values | float) -> Values:
        return np.asarray(np.interp(values, self._up, (self._floor, self.TOP)))


class TimeSection(NamedTuple):
    """Some charts along time, any of a forecast's errors by steps ahead, and what they leave out."""

    charts: list[TimeChart]
    by_step: list[Chart]
    note: str


def data_in_time(lines: SeriesLines, settings: DataSettings) -> TimeSection:
    """Chart the first columns of the first series, with their splits."""
    pairs, note = _first_of(list(lines.names), lines.columns)
    plots = ((series_plot(lines, lines.line(key, column)), key) for key, column in pairs)
    return TimeSection([TimeChart(plot, _title(plot, lines, key), settings=settings) for plot, key in plots], [], note)


def answers_in_time(found: Results, settings: DataSettings) -> TimeSection | None:
    """Chart the answers on the first series. A report cannot zoom, so a long one has a close-up of its end too."""
    if (windows := found.windows) is None:
        return None
    lines, fit = windows.lines, found.answers.fit
    pairs, note = _first_of(list(windows.series), fit.targets if fit else lines.columns[:1])
    charts, by_step = [], []
    for key, column in pairs:
        plot = answers_plot(found.answers, windows, lines.line(key, column))
        title = _title(plot, lines, key)
        charts.append(TimeChart(plot, title, settings=settings))
        if plot.close_up:
            charts.append(TimeChart(plot, f"{title}: the end", span=plot.close_up, settings=settings))
    if isinstance(fit, ForecastFit) and fit.tallied is not None:
        note = f"{note} {thinning_text(fit)}".strip()
        for target, name in enumerate(fit.targets[:_MOST_COLUMNS] if fit.horizon > 1 else ()):
            errors = errors_by_step(fit.tallied, target)
            traces = [Trace(line.role, line.x, line.y) for line in errors]
            keys = [(line.role, line.name) for line in errors]
            by_step.append(Chart(f"RMSE of {name}", "steps ahead", traces, levels=[(0, "")], keys=keys, whole_x=True))
    return TimeSection(charts, by_step, note)


def _first_of(keys: list[SeriesKey], columns: tuple[str, ...]) -> tuple[list[tuple[SeriesKey, str]], str]:
    """Return the series and columns that a report has room for, and a sentence if it has none for others."""
    some_keys = keys[:_MOST_SERIES]
    some_columns = columns[: _MOST_COLUMNS // len(some_keys)]
    counts = {"series": (len(some_keys), len(keys)), "columns": (len(some_columns), len(columns))}
    parts = [f"{shown} of {count:,} {what}" for what, (shown, count) in counts.items() if shown < count]
    note = f"These are the first {' and '.join(parts)}. The window shows any of them." if parts else ""
    return [(key, column) for key in some_keys for column in some_columns or ("",)], note


def _title(plot: TimePlot, lines: SeriesLines, key: SeriesKey) -> str:
    return f"{lines.names[key]}: {plot.title}" if len(lines.names) > 1 else plot.title

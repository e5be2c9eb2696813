"""What the plots along time hold, for the window and the report alike. No torch."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SPLITS, SplitName
from trainreel.engine.data.prepare.series.lines import UNUSED_TIME, SeriesLine, SeriesLines, WindowPlaces
from trainreel.engine.data.timing import Timing
from trainreel.engine.data.wording import split_title
from trainreel.engine.monitoring.baseline_names import LAST_PERIOD, LAST_VALUE, LINEAR, repeating_lags
from trainreel.engine.settings.sections import DataSettings
from trainreel.engine.tasks.answers import Answers, Confusion, Fit
from trainreel.engine.tasks.forecast_answers import ForecastErrors, ForecastFit

Role = Literal["actual", "model", "last-value", "last-period", "linear"]
Shade = SplitName | Literal["unused"]
Span = tuple[float, float]

WHOLE_HORIZON = 0
"""The value of `ahead` that draws whole forecasts one after another, rather than one step of each."""

_ROLES: dict[str, Role] = {LAST_VALUE: "last-value", LAST_PERIOD: "last-period", LINEAR: "linear"}
_SHADES: dict[int, Shade] = {**dict(enumerate(SPLITS)), UNUSED_TIME: "unused"}
_LEAD_IN = 0.04
_CLOSE_UP_STEPS, _CLOSE_UP_FORECASTS = 300, 4


class Line(NamedTuple):
    """Values along an axis. A NaN breaks the line."""

    name: str
    role: Role
    x: Values
    y: Values


class Band(NamedTuple):
    """Prediction intervals along time, broken as their line is."""

    x: Values
    low: Values
    high: Values


class Periods(NamedTuple):
    """Spans of time in ascending order, each with the number of a split or a class."""

    starts: Values
    stops: Values
    codes: Values

    def of(self, code: int) -> "Periods":
        return Periods(*(each[self.codes == code] for each in self))


@dataclass(frozen=True, kw_only=True)
class TimePlot:
    """Lines along time, over shaded splits and above strips of classes."""

    title: str
    timing: Timing
    span: Span
    lines: list[Line]
    close_up: Span | None = None
    """The end of the span, if the whole is too long for its lines to be told apart."""
    band: Band | None = None
    shades: dict[Shade, Periods] = field(default_factory=dict)
    strips: dict[str, Periods] = field(default_factory=dict)
    class_names: tuple[str, ...] = ()

    def extent(self, span: Span) -> Values:
        """Return the lowest and the highest value of each line and of the band, within a span of time."""
        curves = [(line.x, line.y) for line in self.lines]
        curves += [(self.band.x, self.band.low), (self.band.x, self.band.high)] if self.band else []
        parts = [y[x.searchsorted(span[0]) : x.searchsorted(span[1], "right")] for x, y in curves]
        ends = [pick.reduce(part) for part in parts if len(part) for pick in (np.fmin, np.fmax)]
        return np.array([end for end in ends if np.isfinite(end)])

    def classes_by_length(self) -> list[int]:
        """Return the classes in the strips, the longest first. Drawn in that order, a short one is not hidden."""
        lengths = np.zeros(len(self.class_names))
        for starts, stops, codes in self.strips.values():
            lengths += np.bincount(codes, stops - starts, len(lengths))
        return [code for code in np.argsort(-lengths, kind="stable").tolist() if lengths[code]]


def shade_names(settings: DataSettings) -> dict[Shade, str]:
    return {"train": "training", "validation": "validation", "test": split_title("test", settings), "unused": "unused"}


def series_plot(lines: SeriesLines, line: SeriesLine) -> TimePlot:
    """Return a column of a series over its splits and, if it has classes, above those."""
    timing = lines.windows.timing
    splits = _periods(line.times, line.splits, line.follows_gap, timing.step)
    labels = {} if line.labels is None else {"class": _periods(line.times, line.labels, line.follows_gap, timing.step)}
    return TimePlot(
        title=line.column,
        timing=timing,
        span=(splits.starts[0], splits.stops[-1]),
        lines=[_whole(line, "")],
        shades={shade: splits.of(code) for code, shade in _SHADES.items() if code in splits.codes},
        strips=labels,
        class_names=lines.class_names,
    )


def answers_plot(
    answers: Answers, windows: WindowPlaces, line: SeriesLine, *, ahead: int = WHOLE_HORIZON, baseline: str = ""
) -> TimePlot:
    """Return a model's answers on one series. If they are numbers, `line` is their target's.

    A forecast is drawn a number of steps `ahead`, and beside a `baseline` that repeats a value.
    """
    places, fit = windows.places - line.first, answers.fit
    if isinstance(fit, ForecastFit):
        return _forecast_plot(fit, windows.lines, line, places, ahead=ahead, baseline=baseline)
    rows = _rows_within(line, places)
    if answers.confusion is not None:
        return _classes_plot(answers.confusion, windows.lines, line, rows, places[rows])
    assert fit is not None
    return _numbers_plot(fit, windows.lines, line, rows, places[rows])


def errors_by_step(errors: ForecastErrors, target: int) -> list[Line]:
    """Return one target's RMSE at each step ahead: the network's, and then the baselines', which go over it."""
    own, *others = np.sqrt(errors.squares[..., target])
    steps = np.arange(1.0, len(own) + 1)
    lines = [_baseline_line(name, steps, rmse) for name, rmse in zip(errors.baselines, others, strict=True)]
    return [Line("network", "model", steps, own), *lines]


def thinning_text(fit: ForecastFit) -> str:
    """Say so if only some of the windows are held, and so drawn. Else return ""."""
    if fit.tallied is None or len(fit.actual) == (count := len(fit.tallied.is_held)):
        return ""
    return f"To save memory, {len(fit.actual):,} evenly spread windows of {count:,} are drawn. The errors are of all."


def _forecast_plot(
    fit: ForecastFit, lines: SeriesLines, line: SeriesLine, places: Values, *, ahead: int, baseline: str
) -> TimePlot:
    target, horizon, timing = fit.targets.index(line.column), fit.horizon, lines.windows.timing
    assert fit.tallied is not None
    places, stride = places[fit.tallied.is_held], lines.windows.stride
    rows = _rows_within(line, places)
    span = _span(line, places[rows], horizon, timing.step)
    close_up = _close_up(span, timing.step * max(horizon, len(fit.tallied.is_held) / len(places) * stride), timing)
    is_whole = ahead == WHOLE_HORIZON and horizon > 1
    last_step = horizon if is_whole else max(ahead, 1)
    if is_whole:
        chosen, steps = _end_to_end(places[rows], horizon)
        rows = rows[chosen]
    else:
        steps = np.full(len(rows), last_step - 1)
    at = places[rows] + steps
    breaks = 1 + np.flatnonzero(np.diff(rows)) if is_whole else _breaks(line, at)
    x = np.insert(line.times[at], breaks, line.times[at[breaks]])
    predicted = fit.by_step(fit.predicted, target)[rows, steps]
    drawn, band = [_whole(line, "actual")], None
    if (lags := repeating_lags(lines.windows).get(baseline)) is not None:
        repeated = line.values[at - lags[steps]]
        drawn.insert(0, _baseline_line(baseline, x, _broken(repeated, breaks)))
    if fit.margins:
        margins = fit.by_step(fit.row_margins, target)[rows, steps]
        band = Band(x, _broken(predicted - margins, breaks), _broken(predicted + margins, breaks))
    drawn.append(Line("predicted", "model", x, _broken(predicted, breaks)))
    reach = timing.steps_in_words(last_step)
    title = f"{line.column}, {reach} at a time" if is_whole else f"{line.column}, {reach} ahead"
    return TimePlot(title=title, timing=timing, span=span, close_up=close_up, lines=drawn, band=band)


def _end_to_end(places: Values, horizon: int) -> tuple[Values, Values]:
    """Return one forecast and its step for each time that is forecast, of the forecasts at these ascending places.

    Where none begins just as the one before it ends, the latest that has begun gives the rest of its steps.
    """
    count = len(places)
    following = np.maximum(places.searchsorted(places + horizon, "right") - 1, np.arange(1, count + 1)).tolist()
    taken, number = [], 0
    while number < count:
        taken.append(number)
        number = following[number]
    chosen = np.array(taken, np.int64)
    first_steps = horizon - np.diff(places[chosen], prepend=-horizon)
    among_chosen, steps = np.nonzero(np.arange(horizon) >= first_steps[:, None])
    return chosen[among_chosen], steps


def _numbers_plot(fit: Fit, lines: SeriesLines, line: SeriesLine, rows: Values, places: Values) -> TimePlot:
    target, timing, breaks = fit.targets.index(line.column), lines.windows.timing, _breaks(line, places)
    x, y = (
        np.insert(line.times[places], breaks, line.times[places[breaks]]),
        _broken(fit.predicted[rows, target], breaks),
    )
    return TimePlot(
        title=line.column,
        timing=timing,
        span=_span(line, places, 1, timing.step),
        lines=[_whole(line, "actual"), Line("predicted", "model", x, y)],
        band=Band(x, y - fit.margins[target], y + fit.margins[target]) if fit.margins else None,
    )


def _classes_plot(confusion: Confusion, lines: SeriesLines, line: SeriesLine, rows: Values, places: Values) -> TimePlot:
    """A window's class is drawn around its last time, as far as to the next window's."""
    timing, stride = lines.windows.timing, lines.windows.stride
    is_apart = np.diff(places, prepend=places[:1]) > stride
    is_apart |= np.diff(line.follows_gap.cumsum()[places], prepend=0) > 0
    classes = {"actual": confusion.actual, "predicted": confusion.predicted}
    width = timing.step * stride
    return TimePlot(
        title=line.column,
        timing=timing,
        span=_span(line, places, 1, timing.step),
        lines=[_whole(line, "")],
        strips={name: _periods(line.times[places], codes[rows], is_apart, width) for name, codes in classes.items()},
        class_names=confusion.names,
    )


def _rows_within(line: SeriesLine, places: Values) -> Values:
    """Return the rows whose places are on this line, in the order of time."""
    rows = np.flatnonzero((places >= 0) & (places < len(line.times)))
    return rows[np.argsort(places[rows], kind="stable")]


def _span(line: SeriesLine, places: Values, horizon: int, step: float) -> Span:
    """Return the times of these places and of their horizon, with a little of what led up to them."""
    first, last = line.times[[places[0], places[-1] + horizon - 1] if len(places) else [0, -1]].tolist()
    return first - max(_LEAD_IN * (last - first), 2 * step), last + step / 2


def _close_up(span: Span, reach: float, timing: Timing) -> Span | None:
    """Return the end of a long span, to be drawn enlarged. `reach` is the time between two drawn forecasts."""
    length = max(_CLOSE_UP_STEPS * timing.step, _CLOSE_UP_FORECASTS * reach)
    return (span[1] - length, span[1]) if span[1] - span[0] > 2 * length else None


def _whole(line: SeriesLine, name: str) -> Line:
    gaps = np.flatnonzero(line.follows_gap)
    if not len(gaps):
        return Line(name, "actual", line.times, line.values)
    return Line(name, "actual", np.insert(line.times, gaps, line.times[gaps]), _broken(line.values, gaps))


def _baseline_line(name: str, x: Values, y: Values) -> Line:
    kind = name.partition(",")[0]
    return Line(kind, _ROLES[kind], x, y)


def _breaks(line: SeriesLine, places: Values) -> Values:
    """Return the entries of ascending places that do not follow on from the one before."""
    return 1 + np.flatnonzero((np.diff(places) > 1) | line.follows_gap[places[1:]])


def _broken(values: Values, breaks: Values) -> Values:
    return np.insert(values.ravel(), breaks, np.nan)


def _periods(times: Values, codes: Values, is_apart: Values, width: float) -> Periods:
    """Join times that follow each other with the same code. Each is this wide, and a negative code is left out."""
    is_first = is_apart.copy()
    is_first[0] = True
    is_first[1:] |= codes[1:] != codes[:-1]
    firsts = np.flatnonzero(is_first)
    lasts = np.append(firsts[1:], len(times)) - 1
    periods = times[firsts] - width / 2, times[lasts] + width / 2, codes[firsts].astype(np.int64)
    return Periods(*(each[periods[2] >= 0] for each in periods))

"""Single rows to show: each as a picture, a trace or a table's row, with its place in the data."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from trainreel.engine.analysis.pictures import Pictures, brightness_range, side_by_side
from trainreel.engine.arrays import Values
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.pictures import as_picture
from trainreel.engine.data.prepare.input_form import MOST_LISTED_VALUES, input_form
from trainreel.engine.data.prepare.prepared import Split
from trainreel.engine.data.prepare.series.cutting import WindowArrays
from trainreel.engine.data.prepare.series.lines import WindowPlaces
from trainreel.engine.data.timing import counted
from trainreel.engine.data.windows import filled
from trainreel.engine.tasks.answers import Answers, Maps
from trainreel.engine.tasks.forecast_answers import ForecastFit

_TRACE_POINTS, _TRACE_CHANNELS = 256, 4
_ROWS_AT_ONCE = 1024
_ROUNDING = 2 * np.finfo(np.float32).eps


class Sequel(NamedTuple):
    """What follows a forecast's window, for the target that has the value that is furthest off."""

    history: int
    horizon: int
    actual: Values
    predicted: Values | None
    """The forecast, or None if the answers of a large split do not hold this window's."""
    step: int | None
    """The step ahead of the value that is furthest off, from 1, if that is known."""


@dataclass(frozen=True)
class Sample:
    """One row with its loss and answers, and one way to show it: `pictures`, `pixels`, `trace` or `columns`."""

    name: str
    """Its file's name, its line or its row. Lines and rows count from 1."""
    place: str
    """Its place in the data in full, such as the file's path within its folder."""
    loss: float
    actual: str = ""
    predicted: str = ""
    _: KW_ONLY
    id: str | None = None
    """Its id, as `samples.exclude` and `samples.relabel` take it, or None if it has none."""
    file: Path | None = None
    """Its own file, if it has one."""
    pictures: Pictures = field(default_factory=dict)
    """Its input, target and output, if the answer is an image."""
    pixels: Values | None = None
    """(height, width, RGB) as uint8."""
    trace: Values | None = None
    """(channels, points)."""
    channels: tuple[str, ...] = ()
    """The names of the trace's channels, if they have any."""
    sequel: Sequel | None = None
    """For a forecast, what follows the window. The trace is then that target's history."""
    when: str = ""
    """A window's series and time, as far as it has those. The time is that of its target's first row."""
    columns: tuple[tuple[str, str], ...] = ()

    @property
    def title(self) -> str:
        return f"{self.when} ({self.name})" if self.when else self.name

    @property
    def answered_at(self) -> str:
        """Which of a forecast's values `actual` and `predicted` are, such as "load at 3 steps ahead", or else ""."""
        if self.sequel is None:
            return ""
        return self.channels[0] + (f" at {counted(self.sequel.step, 'step')} ahead" if self.sequel.step else "")


def worst_first(losses: Values, among: Values | None = None) -> Values:
    """Return the rows in order of falling loss. A loss that is not a number is the worst."""
    rows = np.arange(len(losses)) if among is None else np.flatnonzero(among)
    return rows[np.argsort(-np.nan_to_num(losses[rows], nan=np.inf, posinf=np.inf), kind="stable")]


def spaced_out(rows: Values, windows: WindowPlaces | None, most: int | None = None) -> Values:
    """Return the first `most` of these rows, without any window that overlaps one before it.

    Forecasts overlap if they are of some of the same times, and labelled windows if they read some of the same rows.
    """
    if windows is None or not len(rows):
        return rows[:most]
    form = windows.lines.windows
    if (reach := form.horizon or form.history) <= form.stride:
        return rows[:most]
    is_taken, kept = np.zeros(int(windows.places.max()) + 1, bool), list[int]()
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = rows[start : start + _ROWS_AT_ONCE]
        part = part[~is_taken[windows.places[part]]]
        for row, place in zip(part.tolist(), windows.places[part].tolist(), strict=True):
            if not is_taken[place]:
                is_taken[max(place - reach + 1, 0) : place + reach] = True
                kept.append(row)
        if most is not None and len(kept) >= most:
            break
    return np.array(kept[:most], np.int64)


def read_samples(
    split: Split,
    chosen: Values,
    losses: Values,
    answers: Answers,
    ids: Values | None = None,
    *,
    maps: Mapping[int, Maps] | None = None,
) -> tuple[Sample, ...]:
    """Read the chosen rows of some losses and answers. Those are of the samples with these `ids`, or of the split.

    `maps` has each chosen row's target and answer, as a batch of one, if those are images.
    """
    concat = split.concat
    in_arrays = np.flatnonzero(split.is_member)[chosen if ids is None else ids[chosen]].tolist()
    chunks = concat.single_rows(sorted(set(in_arrays)))
    stored = {chunk.rows.start: (chunk, row) for chunk, row in zip(chunks, concat.read_inputs(chunks), strict=True)}
    samples = []
    for row, number in zip(chosen, in_arrays, strict=True):
        chunk, values = stored[number]
        place = concat.place(chunk, 0)
        name = PurePosixPath(place).name if concat.shards[chunk.shard].files else place.partition(" of ")[0]
        shown = _beside_answer(split, values, maps[row]) if maps else _appearance(split, values)
        if isinstance(concat, WindowArrays):
            shown["when"] = _when(concat, number)
            if isinstance(answers.fit, ForecastFit):
                shown |= _forecast_fields(split, values, number, answers.fit, row)
        if folder := concat.shards[chunk.shard].folder:
            shown["file"] = folder / place
        own_id = split.ids.id_of(number) if concat.shards[0].has_ids else None
        samples.append(replace(Sample(name, place, float(losses[row]), *answers.in_words(row), id=own_id), **shown))
    return tuple(samples)


def _beside_answer(split: Split, stored: Values, maps: Maps) -> dict[str, Any]:
    [inputs] = split.preprocessing.arranged(stored)
    pictures = side_by_side(inputs, maps.actual[0], maps.predicted[0], classes=maps.are_classes)
    return {"pictures": pictures} if "output" in pictures else _appearance(split, stored)


def _appearance(split: Split, stored: Values) -> dict[str, Any]:
    """Return the field of `Sample` that suits a row of this shape."""
    preprocessing = split.preprocessing
    [values] = preprocessing.arranged(stored)
    if values.ndim == 3:
        return {"pixels": as_picture(values, *brightness_range(values))}
    if values.ndim == 1 and not input_form(preprocessing).extent:
        return {"columns": _columns(split, values)[:MOST_LISTED_VALUES]}
    return as_signal(preprocessing, filled(values) if preprocessing.windows else values)


def as_signal(preprocessing: Preprocessing, values: Values) -> dict[str, Any]:
    """Return the fields of `Sample` for a signal. Of a forecast's window they have only the targets."""
    names = preprocessing.recording.channels if preprocessing.recording else ()
    if windows := preprocessing.windows:
        categories = preprocessing.categories
        by_input = [
            [f"{name} = {each}" for each in categories[name]] if name in categories else [name]
            for name in (preprocessing.target if windows.horizon else preprocessing.inputs)
        ]
        names = tuple(name for own in by_input for name in own)
        values = values[: len(names)]
    return {"trace": as_traces(values), "channels": tuple(names[:_TRACE_CHANNELS])}


def as_forecast(
    preprocessing: Preprocessing, window: Values, actual: Values, predicted: Values | None, place: int
) -> dict[str, Any]:
    """Return the fields of `Sample` for a forecast's window, whose value at `place` is the one that is furthest off."""
    windows, count = preprocessing.windows, len(preprocessing.target)
    assert windows is not None
    step, target = divmod(place, count)
    sequel = Sequel(
        windows.history,
        windows.horizon,
        as_traces(actual[target::count])[0],
        None if predicted is None else as_traces(predicted[target::count])[0],
        None if predicted is None else step + 1,
    )
    shown = {"trace": as_traces(window[target]), "channels": (preprocessing.target[target],), "sequel": sequel}
    # Scaling to float32 and back leaves a 0 slightly off.
    is_zero = (np.abs(actual) <= _ROUNDING * np.abs(preprocessing.target_scaling.offset))[place]
    return shown | ({"actual": "0"} if is_zero else {})


def furthest_off(preprocessing: Preprocessing, actual: Values, predicted: Values) -> int:
    """Return the place of one forecast's largest error, with each target scaled as it is for the loss."""
    return int(np.argmax(np.abs(actual - predicted) / preprocessing.target_scaling.scale))


def _forecast_fields(split: Split, stored: Values, number: int, fit: ForecastFit, row: int) -> dict[str, Any]:
    """Return `as_forecast` for the window of this number in the arrays, which is this row of the answers."""
    preprocessing, arrays, tallied = split.preprocessing, split.concat, fit.tallied
    [window] = filled(preprocessing.arranged(stored))
    if tallied is None or tallied.is_held[row]:
        held = row if tallied is None else np.count_nonzero(tallied.is_held[:row])
        actual, predicted = fit.actual[held], fit.predicted[held]
        return as_forecast(preprocessing, window, actual, predicted, furthest_off(preprocessing, actual, predicted))
    actual = next(iter(arrays.shards[0].arrays[arrays.target[0]].read([slice(number, number + 1)]))).ravel()
    return as_forecast(preprocessing, window, actual, None, int(np.abs(actual - tallied.worst[row, 0]).argmin()))


def _when(arrays: WindowArrays, number: int) -> str:
    grid, windows = arrays.series.grid, arrays.windows
    place = arrays.starts[[number]] + (windows.target_rows.start if arrays.target else windows.history - 1)
    time = windows.timing.dates(grid.times[place])[0] if windows.timing.columns else ""
    if time and windows.timing.kind == "numbers":
        time = f"{windows.timing.columns[0]} {time}"
    return ", ".join(filter(None, [grid.names[grid.series_at(place)[0]], time]))


def as_traces(values: Values) -> Values:
    """Return a signal's first channels as (channels, points), with few enough points to draw."""
    traces: Values = np.nan_to_num(
        values.reshape(len(values) if values.ndim > 1 else 1, -1)[:_TRACE_CHANNELS].astype(float)
    )
    if traces.shape[1] > _TRACE_POINTS:  # each stretch's lowest and highest, so that a glitch still shows
        starts = np.linspace(0, traces.shape[1], _TRACE_POINTS // 2, endpoint=False).astype(int)
        extremes = [np.minimum.reduceat(traces, starts, 1), np.maximum.reduceat(traces, starts, 1)]
        traces = np.stack(extremes, 2).reshape(len(traces), -1)
    return traces


def _columns(split: Split, values: Values) -> tuple[tuple[str, str], ...]:
    columns = []
    for name, titles in input_titles(split).items():
        cells, values = np.split(values, [len(titles)])
        if categories := split.preprocessing.categories.get(name):
            columns.append((name, categories[int(cells.argmax())] if cells.any() else ""))
        else:
            columns += zip(titles, ["" if np.isnan(cell) else f"{cell:.6g}" for cell in cells], strict=True)
    return tuple(columns)


def input_titles(split: Split) -> dict[str, list[str]]:
    """Return a title for each value of each input array, such as `x[0]`."""
    widths = {name: split.concat.shards[0].arrays[name].width for name in split.concat.inputs}
    return {name: [name] if width == 1 else [f"{name}[{i}]" for i in range(width)] for name, width in widths.items()}

"""Single rows as a person can judge them: a picture, a trace or a table's row, and where it is in the data."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from trainreel.engine.analysis.pictures import Pictures, brightness_range, side_by_side
from trainreel.engine.arrays import Values
from trainreel.engine.data.prepare.input_form import MOST_LISTED_VALUES, input_form
from trainreel.engine.data.prepare.prepared import Split
from trainreel.engine.data.prepare.preview import as_picture
from trainreel.engine.data.windows import filled
from trainreel.engine.tasks.answers import Answers, Maps

_TRACE_POINTS, _TRACE_CHANNELS = 256, 4


@dataclass(frozen=True)
class Sample:
    """One row with its loss and answers, and one way to show it: `pictures`, `pixels`, `trace` or `columns`."""

    name: str
    """Its file's name, its line or its row. Lines and rows count from 1."""
    place: str
    """The same in full."""
    loss: float
    actual: str = ""
    predicted: str = ""
    _: KW_ONLY
    id: str | None = None
    """As `samples.exclude` and `samples.relabel` take it. It is None for a sample that cannot be named."""
    file: Path | None = None
    """Its own file, if it has one."""
    pictures: Pictures = field(default_factory=dict)
    """Its input, target and output, if the answer is an image."""
    pixels: Values | None = None
    """(height, width, RGB) as uint8."""
    trace: Values | None = None
    """(channels, points)."""
    columns: tuple[tuple[str, str], ...] = ()


def worst_first(losses: Values, among: Values | None = None) -> Values:
    """Return the rows in order of falling loss. A loss that is not a number is the worst."""
    rows = np.arange(len(losses)) if among is None else np.flatnonzero(among)
    return rows[np.argsort(-np.nan_to_num(losses[rows], nan=np.inf, posinf=np.inf), kind="stable")]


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
    in_arrays = np.flatnonzero(split.assignment == split.side)[chosen if ids is None else ids[chosen]].tolist()
    chunks = concat.single_rows(sorted(set(in_arrays)))
    stored = {chunk.rows.start: (chunk, row) for chunk, row in zip(chunks, concat.read_inputs(chunks), strict=True)}
    samples = []
    for row, number in zip(chosen, in_arrays, strict=True):
        chunk, values = stored[number]
        place = concat.place(chunk, 0)
        name = PurePosixPath(place).name if concat.shards[chunk.shard].files else place.partition(" of ")[0]
        shown = _beside_answer(split, values, maps[row]) if maps else _appearance(split, values)
        if folder := concat.shards[chunk.shard].folder:
            shown["file"] = folder / place
        samples.append(
            Sample(
                name,
                place,
                float(losses[row]),
                *answers.in_words(row),
                id=split.ids.id_of(number) if concat.shards[0].has_ids else None,
                **shown,
            )
        )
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
    return {"trace": as_traces(filled(values) if preprocessing.windows else values)}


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

"""A few training images or signals of each class."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.exploring.ranges import spread_over
from trainreel.engine.data.pictures import as_picture
from trainreel.engine.data.prepare.prepared import PreparedData, Split, target_chunks
from trainreel.engine.progress import ProgressCallback

MOST_CLASSES = 120
_MOST_EXAMPLES, _MOST_IN_A_LINE = 240, 12
_UNLABELLED_LINES, _IN_AN_UNLABELLED_LINE = 8, 6
_MOST_LABEL_CHUNKS = 32
_PICTURE_SIDE = 112
_TRACE_CHANNELS, _TRACE_POINTS = 6, 300


@dataclass(frozen=True, eq=False)
class Examples:
    """A line of samples from all over the training rows of one class. Without classes, `name` is empty."""

    name: str
    rows: int
    """The class's samples in all splits."""
    samples: list[Values]
    """Images are (height, width, RGB) as uint8, and signals are (channels, time)."""


def example_form(data: Preprocessing) -> Literal["images", "signals"] | None:
    """Return how a sample is drawn, or None if it is a row, a text or a window of a series."""
    if data.windows is not None or len(data.input_shape) not in (2, 3):
        return None
    return "images" if len(data.input_shape) == 3 else "signals"


def examples_by_class(data: PreparedData, on_progress: ProgressCallback) -> list[Examples]:
    """Return examples as they are scaled for the model. All the images have one range of brightness."""
    train, counts = data.splits["train"], data.description.rows_by_class()
    names = list(counts)[:MOST_CLASSES]
    if names:
        rows, codes = _labelled_rows(train)
        each = min(_MOST_EXAMPLES // len(names), _MOST_IN_A_LINE)
        lines = [_evenly(rows[codes == code], each) for code in range(len(names))]
    else:
        numbers = _evenly(range(data.description.rows["train"]), _UNLABELLED_LINES * _IN_AN_UNLABELLED_LINE)
        chosen = train.rows_of(np.array(numbers)).tolist()
        lines = [chosen[at : at + _IN_AN_UNLABELLED_LINE] for at in range(0, len(chosen), _IN_AN_UNLABELLED_LINE)]
    wanted = sorted(row for line in lines for row in line)
    samples: dict[int, Values] = {}
    for row, (stored, _) in zip(wanted, train.read(train.concat.single_rows(wanted)), strict=True):
        on_progress("Reading examples", len(samples) / len(wanted))
        samples[row] = _reduced(np.nan_to_num(train.model_inputs(stored)[0]))
    if samples and example_form(train.preprocessing) == "images":
        low, high = min(map(np.min, samples.values())), max(map(np.max, samples.values()))
        samples = {row: as_picture(image, float(low), float(high)) for row, image in samples.items()}
    drawn = [[samples[row] for row in line] for line in lines]
    if not names:
        return [Examples("", 0, line) for line in drawn]
    return [Examples(name, sum(counts[name].values()), line) for name, line in zip(names, drawn, strict=True)]


def _labelled_rows(train: Split) -> tuple[Values, Values]:
    """Return training rows with their class numbers. Of millions, these come from blocks all over the data."""
    chunks = target_chunks(train.concat)
    chunks = [chunk for some in spread_over(len(chunks), _MOST_LABEL_CHUNKS) for chunk in chunks[some]]
    rows = np.concatenate([np.arange(chunk.rows.start, chunk.rows.stop) for chunk in chunks])
    codes = np.concatenate([train.encoded(target) for target in train.concat.read_target(chunks)])
    is_trained = train.assignment[rows] == train.side
    return rows[is_trained], codes[is_trained]


def _evenly(rows: Values | range, most: int) -> list[int]:
    return [int(rows[place]) for place in np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]


def _reduced(sample: Values) -> Values:
    """Return a copy with no more channels and points than a thumbnail shows."""
    if sample.ndim == 2:
        return sample[:_TRACE_CHANNELS, :: math.ceil(sample.shape[1] / _TRACE_POINTS)].copy()
    stride = math.ceil(max(sample.shape[1:]) / _PICTURE_SIDE)
    return sample[:3, ::stride, ::stride].copy()

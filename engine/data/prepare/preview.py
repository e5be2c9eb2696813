"""A preview of data, for the Data tab: what it holds, and some images as the network will see them."""

import math
from dataclasses import dataclass

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.names import label_name
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.data.recording_rule import RECORDINGS
from trainreel.engine.data.source import Array, Source
from trainreel.engine.errors import InputError, listing, shape_text

_VALUES_SHOWN = 6
_THUMBNAILS = 20
LARGEST_SIDE = 256


@dataclass(frozen=True)
class ArrayPreview:
    """One column or array in words: what it holds, and its first values."""

    name: str
    holds: str
    first_values: str


@dataclass(frozen=True)
class Thumbnail:
    """A small picture of one training image, with its class if it has one."""

    pixels: Values
    """(height, width, RGB) as uint8."""
    label: str


def array_previews(source: Source, *, read_rows: bool) -> tuple[ArrayPreview, ...]:
    previews = []
    for name, array in source.shards[0].arrays.items():
        holds: str = array.column.holds if array.column else "text"
        if not source.is_table:
            holds = f"{shape_text(array.shape)} {array.dtype.name if array.is_numeric else holds}"
        if source.recording and name == RECORDINGS:
            holds = f"{shape_text(array.shape)}: {listing(source.recording.channels, most=_VALUES_SHOWN)}"
        previews.append(ArrayPreview(name, holds, _first_values(array) if read_rows else ""))
    return tuple(previews)


def thumbnails(data: PreparedData) -> tuple[Thumbnail, ...]:
    """Return images from all over the training rows, as scaled for the model, with one range of brightness."""
    preprocessing = data.description.preprocessing
    if len(preprocessing.input_shape) != 3:
        return ()
    train = data.splits["train"]
    rows = np.flatnonzero(train.assignment == train.side)
    chosen = np.unique(rows[np.linspace(0, len(rows) - 1, _THUMBNAILS).astype(int)])
    stored, target = map(np.concatenate, zip(*train.read(train.concat.single_rows(chosen.tolist())), strict=True))
    images = np.nan_to_num(train.model_inputs(stored))
    low, high = float(images[:, :3].min()), float(images[:, :3].max())
    labels = [preprocessing.classes[code] for code in target] if preprocessing.classes else [""] * len(images)
    return tuple(Thumbnail(as_picture(image, low, high), label) for image, label in zip(images, labels, strict=True))


def as_picture(image: Values, low: float, high: float) -> Values:
    """Turn (channels, height, width) into a small (height, width, RGB). Channels past the third are not shown."""
    stride = math.ceil(max(image.shape[1:]) / LARGEST_SIDE)
    rgb_channels = {1: [0, 0, 0], 2: [0, 1, 0]}.get(len(image), [0, 1, 2])
    shown = image[rgb_channels, ::stride, ::stride].astype(np.float64)
    return np.nan_to_num(255 * (shown - low) / (high - low or 1)).transpose(1, 2, 0).astype(np.uint8, order="C")


def _first_values(array: Array) -> str:
    try:
        values = array.head(_VALUES_SHOWN if array.width == 1 else 1).ravel()[:_VALUES_SHOWN].tolist()
    except InputError as error:
        return str(error)
    return ", ".join(map(_value_text, values)) + ", …"


def _value_text(value: object) -> str:
    if isinstance(value, float) and not math.isnan(value):
        return f"{value:.6g}"
    return label_name(value)[:40] or "–"

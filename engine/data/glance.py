"""A first look at data, for the Data tab: what it holds, and some images as the network will see them."""

from dataclasses import dataclass

import numpy as np

from trainreel.engine.data.dataset import ArrayData
from trainreel.engine.data.source import Array, Source, Values
from trainreel.engine.data.targets import label_name
from trainreel.engine.errors import InputError, shape_text

_VALUES = 6
_THUMBNAILS = 20
_LARGEST_SIDE = 256


@dataclass(frozen=True)
class Entry:
    """A column or an array."""

    name: str
    holds: str
    first_values: str


@dataclass(frozen=True)
class Thumbnail:
    pixels: Values
    """(height, width, RGB) as uint8."""
    label: str


def contents(source: Source, *, read_rows: bool) -> tuple[Entry, ...]:
    entries = []
    for name, array in source.parts[0].arrays.items():
        kind = array.unfit or ("numbers" if array.is_numeric else "text")
        holds = (
            kind if source.is_table else f"{shape_text(array.shape)} {array.dtype.name if array.is_numeric else kind}"
        )
        entries.append(Entry(name, holds, _first_values(array) if read_rows else ""))
    return tuple(entries)


def thumbnails(data: ArrayData) -> tuple[Thumbnail, ...]:
    """From all over the training rows, after scaling, on one grey scale. Channels past the third are not shown."""
    steps, train = data.report.preprocessing, data.splits["train"]
    if len(steps.input_shape) != 3:
        return ()
    rows = np.flatnonzero(train.marks == train.mark)
    chosen = np.unique(rows[np.linspace(0, len(rows) - 1, _THUMBNAILS).astype(int)])
    stored, target = map(np.concatenate, zip(*train.read(train.stack.single_rows(chosen.tolist())), strict=True))
    stride = -(-max(steps.input_shape[1:]) // _LARGEST_SIDE)
    images = np.nan_to_num(train.model_inputs(stored))[:, :3, ::stride, ::stride]
    images = (255 * (images - images.min()) / (np.ptp(images) or 1)).astype(np.uint8)
    channels = {1: [0, 0, 0], 2: [0, 1, 0], 3: [0, 1, 2]}[images.shape[1]]
    labels = [steps.classes[code] for code in target] if steps.classes else [""] * len(images)
    return tuple(
        Thumbnail(image[channels].transpose(1, 2, 0).copy(), label) for image, label in zip(images, labels, strict=True)
    )


def _first_values(array: Array) -> str:
    try:
        values = array.head(_VALUES if array.width == 1 else 1).ravel()[:_VALUES].tolist()
    except InputError as error:
        return str(error)
    return (
        ", ".join(
            f"{value:.6g}" if isinstance(value, float) and value == value else label_name(value)[:40] or "–"
            for value in values
        )
        + ", …"
    )

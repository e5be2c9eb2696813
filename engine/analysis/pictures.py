"""One sample's input, target and output as pictures to set side by side. It takes plain arrays, from any data."""

import math

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.pictures import LARGEST_SIDE, as_picture

NO_CLASS = (128, 128, 128)
# A near-black for class 0, which is usually the background, and then Okabe and Ito's colours for the colour-blind.
_CLASS_COLOURS = np.array(
    [(24, 26, 32), (230, 159, 0), (86, 180, 233), (0, 158, 115),
     (240, 228, 66), (0, 114, 178), (213, 94, 0), (204, 121, 167)]
)  # fmt: skip
_MOST_COLOURS = 4
_LEAST_SIDE = 4

Pictures = dict[str, Values]
"""Pictures by their titles, in the order to show them. Each is (height, width, RGB) as uint8."""


def side_by_side(
    inputs: Values | None, target: Values | None, output: Values | None, *, classes: bool = False
) -> Pictures:
    """Return a picture of each of one sample's arrays that is image-like, titled input, target and output.

    An image is (height, width), or has its channels first, or has up to four last. The target and the output share
    one range of brightness, the target's. With `classes` they are class numbers, or scores with the classes first.
    """
    pictures = {}
    if (image := _channels_first(inputs)) is not None:
        pictures["input"] = as_picture(image, *brightness_range(image))
    given = {"target": target, "output": output}
    if classes:
        maps = {title: _class_numbers(values) for title, values in given.items()}
        return pictures | {title: _in_class_colours(each) for title, each in maps.items() if each is not None}
    images = {title: image for title, values in given.items() if (image := _channels_first(values)) is not None}
    for title, image in images.items():
        low, high = brightness_range(images.get("target", image))
        if low == high:  # an empty mask, beside which any output would be black
            low, high = min(low, 0), max(high, 1)
        pictures[title] = as_picture(np.clip(image.astype(np.float64), low, high), low, high)
    return pictures


def class_colours(numbers: Values) -> Values:
    """Return the RGB of each class number, on a new last axis. After the eighth class the colours recur, darker."""
    count = len(_CLASS_COLOURS) - 1
    rounds, place = np.divmod(np.maximum(numbers, 1) - 1, count)
    colours = _CLASS_COLOURS[place + 1] * (1 - 0.25 * (rounds % 3))[..., None]
    colours[numbers == 0] = _CLASS_COLOURS[0]
    colours[numbers < 0] = NO_CLASS
    rgb: Values = colours.astype(np.uint8)
    return rgb


def brightness_range(values: Values) -> tuple[float, float]:
    """Return the values to show as black and as white."""
    if values.dtype == np.uint8 and values.max() > 1:
        return 0, 255
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0, 1)


def _channels_first(values: Values | None) -> Values | None:
    if values is None or values.dtype.kind not in "biuf" or values.ndim not in (2, 3):
        return None
    if values.ndim == 3 and values.shape[2] <= _MOST_COLOURS < values.shape[0]:
        values = np.moveaxis(values, 2, 0)
    return values.reshape(-1, *values.shape[-2:]) if min(values.shape[-2:]) >= _LEAST_SIDE else None


def _class_numbers(values: Values | None) -> Values | None:
    if values is not None and values.ndim == 3:
        values = values[0] if len(values) == 1 else values.argmax(0)
    image = _channels_first(values)
    return None if image is None else np.rint(np.nan_to_num(image[0].astype(np.float64), nan=-1)).astype(np.int64)


def _in_class_colours(numbers: Values) -> Values:
    stride = math.ceil(max(numbers.shape) / LARGEST_SIDE)
    return class_colours(numbers[::stride, ::stride])

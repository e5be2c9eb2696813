"""An image sample as a small picture to show."""

import math

import numpy as np

from trainreel.engine.arrays import Values

LARGEST_SIDE = 256


def as_picture(image: Values, low: float, high: float) -> Values:
    """Turn (channels, height, width) into a small (height, width, RGB). Channels past the third are not shown."""
    stride = math.ceil(max(image.shape[1:]) / LARGEST_SIDE)
    rgb_channels = {1: [0, 0, 0], 2: [0, 1, 0]}.get(len(image), [0, 1, 2])
    shown = image[rgb_channels, ::stride, ::stride].astype(np.float64)
    return np.nan_to_num(255 * (shown - low) / (high - low or 1)).transpose(1, 2, 0).astype(np.uint8, order="C")

"""A saliency map's colours, and its key. Colour-blind people can tell its orange from its blue. No torch."""

import math

import numpy as np

from trainreel.engine.analysis.reasons.records import SaliencyMap
from trainreel.engine.analysis.traces import input_share
from trainreel.engine.arrays import Values
from trainreel.engine.data.pictures import LARGEST_SIDE
from trainreel.engine.tasks.responses import Responses

RAISES, LOWERS = (255, 128, 0), (0, 128, 255)
_OPACITY = 0.85
_DARKEST, _CONTRAST = 50, 0.6
"""The picture is greyed and flattened, so that the map's colours show on all of it."""


def heat_colours(saliency: SaliencyMap, number: int) -> Values:
    """Return one response's map as uint8 RGBA: the size of the sample's picture or, for a signal, one row."""
    heat = saliency.heat(number)
    stride = math.ceil(max(heat.shape) / LARGEST_SIDE)
    heat = np.atleast_2d(heat)[::stride, ::stride, None]
    after_input = round(heat.shape[1] * (1 / input_share(saliency.sample) - 1))
    heat = np.pad(heat, ((0, 0), (0, after_input), (0, 0)))
    return np.dstack([np.where(heat > 0, RAISES, LOWERS), 255 * _OPACITY * np.abs(heat)]).astype(np.uint8)


def over_picture(saliency: SaliencyMap, number: int) -> Values:
    """Return an image's picture with one response's map over it, as uint8 RGB."""
    assert saliency.sample.pixels is not None, "a signal has a trace"
    return over(_DARKEST + _CONTRAST * saliency.sample.pixels.mean(2, keepdims=True), heat_colours(saliency, number))


def over(ground: Values, colours: Values) -> Values:
    """Return RGBA colours laid over a ground, as uint8 RGB."""
    laid: Values = (ground + colours[..., 3:] / 255 * (colours[..., :3].astype(float) - ground)).astype(np.uint8)
    return laid


def colour_key(responses: Responses, number: int | None = None) -> dict[str, str]:
    """Return what each colour, as hexadecimal text, means: for one response, or for whichever a map is of."""
    up, down = ("speaks for", "speaks against") if responses.are_probabilities else ("raises", "lowers")
    what = "the answer" if number is None else repr(responses.names[number])
    return {f"#{bytes(RAISES).hex()}": f"{up} {what}", f"#{bytes(LOWERS).hex()}": f"{down} it"}

"""Noticing flat rows that look like signals, whose network would make use of the order of their values."""

import math

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.prepare.checks.survey import Survey
from trainreel.engine.data.reading import Reading

_LEAST_ROWS, _LEAST_LENGTH = 10, 20
_MOST_STUDIED_ROWS = 200
_SMOOTH = 0.8
"""In a signal, three quarters of the neighbouring values correlate by more than this over the rows."""
_LEAST_DECAY = 3
"""Values half a row apart differ this many times more than neighbours do, unlike columns that are all alike."""


def offer_of_signals(survey: Survey, preprocessing: Preprocessing, settings: Reading) -> list[Finding]:
    """Offer to read each row as a signal of one channel, if it is a smooth run of numbers and no flattened image."""
    rows, length, _ = survey.sample.shape
    is_flat = preprocessing.input_shape == (length,) and not preprocessing.categories
    is_left_open = settings.shape is None and settings.axes is None
    if not (is_flat and is_left_open) or rows < _LEAST_ROWS or length < _LEAST_LENGTH or _may_be_image(length):
        return []
    if not _is_smooth(survey.sample[:_MOST_STUDIED_ROWS, :, 0]):
        return []
    text = (
        f"The {length:,} values of a row change smoothly from one to the next, as those of a signal do. "
        "A network for signals finds a pattern wherever it lies, and is then often more accurate."
    )
    shape = {"data.shape": [length]} if len(preprocessing.raw_shape) > 1 else {}
    remedy = Remedy.model_validate({"label": "Read each row as a signal", "changes": {**shape, "data.axes": "l"}})
    return [Finding(kind="flat signals", text=text, remedies=(remedy,), is_warning=False, is_offer=True)]


def _may_be_image(length: int) -> bool:
    return any(math.isqrt(length // colours) ** 2 * colours == length for colours in (1, 3))


def _is_smooth(values: Values) -> bool:
    values = values[np.isfinite(values).all(axis=1)]
    if len(values) < _LEAST_ROWS:
        return False
    spread = values.std(axis=0)
    scores = (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)
    near, far = (np.mean(scores[:, :-apart] * scores[:, apart:], axis=0) for apart in (1, scores.shape[1] // 2))
    return bool(np.quantile(near, 0.25) > _SMOOTH and 1 - np.median(far) > _LEAST_DECAY * (1 - np.median(near)))

"""The ways to read a model's output, worked out apart from the tasks' own code so that they can check an export."""

from collections.abc import Iterator

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import Scaling

_ROUNDING = 1e-4


def probability_readings(own: Values, *, is_bounded: bool, may_be_logits: bool) -> Iterator[Values]:
    """Yield each set of probabilities that a model's output can stand for, going by its values alone.

    `is_bounded` says that the output lies between 0 and 1 whatever the weights are.
    """
    own = own.astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        readings = [own] if not ((own < -_ROUNDING) | (own > 1 + _ROUNDING)).any() else []
        if may_be_logits or not is_bounded:
            readings += [1 / (1 + np.exp(-own)), *([] if (own > _ROUNDING).any() else [np.exp(own)])]
            readings += [_softmax(own, axis) for axis in {1, own.ndim - 1} if own.ndim > 1 and own.shape[axis] > 1]
    for reading in readings:
        yield reading
        rows = reading.reshape(len(reading), -1)
        yield rows
        yield np.hstack([1 - rows, rows])  # a single output stands for the second of two classes


def in_units(own: Values, scaling: Scaling) -> Values:
    """Return a model's numbers in the target's units, one row for each sample."""
    numbers: Values = own.reshape(len(own), -1).astype(np.float64) * scaling.scale + scaling.offset
    return numbers


def shaped_like(reading: Values, answers: Values) -> Values | None:
    """Return a reading in the shape of the answers, less any classes that the data lacks, or None if it cannot be."""
    if reading.size == answers.size:
        return reading.reshape(answers.shape)
    if reading.ndim == answers.ndim and all(map(int.__ge__, reading.shape, answers.shape)):
        return reading[tuple(map(slice, answers.shape))]
    return None


def _softmax(logits: Values, axis: int) -> Values:
    powers: Values = np.exp(logits - logits.max(axis, keepdims=True))
    shares: Values = powers / powers.sum(axis, keepdims=True)
    return shares

"""Finding a scaling from the training rows, and applying it."""

from collections.abc import Callable

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import FloatType, Preprocessing, Scaling
from trainreel.engine.data.windows import filled

_VALUES_AT_ONCE = 2**17
_NOWHERE = np.zeros(0, np.intp)


class Moments:
    """The running count, mean, variance and range of each column or channel. NaN is skipped."""

    def __init__(self, columns: int) -> None:
        self._count = np.zeros(columns)
        self._mean = np.zeros(columns)
        self._squares = np.zeros(columns)
        self._low = np.full(columns, np.inf)
        self._high = np.full(columns, -np.inf)

    def add(self, values: Values) -> None:
        """Take in more rows, shaped (rows, columns or channels, …)."""
        rows = max(_VALUES_AT_ONCE * len(values) // max(values.size, 1), 1)
        for start in range(0, len(values), rows):
            piece = np.moveaxis(values[start : start + rows], 1, 0).astype(np.float64, order="C")
            self._merge(piece.reshape(len(self._count), -1))

    @property
    def extremes(self) -> tuple[float, float]:
        """The lowest and the highest value of all."""
        return float(self._low.min()), float(self._high.max())

    def scaling(self, method: str, unscaled: int = 0) -> Scaling:
        """Return the scaling that `data.scale` names. The last `unscaled` columns are one-hot, and are left alone."""
        fill = tuple(self._mean)
        if method == "none":
            return Scaling(fill=fill)
        if method == "unit":
            offset, scale = np.where(self._count > 0, self._low, 0), self._high - self._low
        else:
            offset, scale = self._mean, np.sqrt(self._squares / np.maximum(self._count, 1))
        # A constant column keeps scale 1, so that it stays finite if it varies later.
        varies = (self._high > self._low) & (scale > np.finfo(np.float32).tiny)
        scaled = np.arange(len(scale)) < len(scale) - unscaled
        offset, scale = np.where(scaled, offset, 0), np.where(varies & scaled, scale, 1)
        return Scaling(offset=tuple(offset), scale=tuple(scale), fill=fill)

    def _merge(self, piece: Values) -> None:
        """Merge in (columns, values) by Chan's pairwise update, which stays exact under a large offset."""
        self._low = np.fmin(self._low, np.fmin.reduce(piece, axis=1))
        self._high = np.fmax(self._high, np.fmax.reduce(piece, axis=1))
        missing = np.isnan(piece)
        gaps = np.nonzero(missing) if missing.any() else (_NOWHERE, _NOWHERE)
        count = piece.shape[1] - np.bincount(gaps[0], minlength=len(piece))
        piece[gaps] = 0
        mean = piece.sum(axis=1) / np.maximum(count, 1)
        piece -= mean[:, None]
        piece[gaps] = 0
        shift, share = mean - self._mean, count / np.maximum(self._count + count, 1)
        self._squares += np.einsum("ij,ij->i", piece, piece) + shift**2 * self._count * share
        self._mean += shift * share
        self._count += count


class Scaler:
    """Applies a `Scaling` to values shaped (rows, columns or channels, …), giving `float_type`."""

    def __init__(
        self, scaling: Scaling, axes: int, stored_type: np.dtype[np.generic], float_type: FloatType = "float32"
    ) -> None:
        self._float_type = float_type
        # Wide types are shifted before they are narrowed, or a large offset would take all their digits.
        working_type = np.result_type(stored_type, float_type)
        shape = (-1, *[1] * (axes - 1))
        self._offset = np.array(scaling.offset, working_type).reshape(shape)
        self._scale = np.array(scaling.scale, working_type).reshape(shape)
        needs_fill = scaling.fill is not None and stored_type.kind == "f"  # only floats can be NaN
        self._fill = np.array(scaling.fill, working_type).reshape(shape) if needs_fill else None

    def __call__(self, values: Values) -> Values:
        if self._fill is not None and (missing := np.isnan(values)).any():
            values = np.where(missing, self._fill, values)
        scaled = values.astype(self._offset.dtype, order="C")  # much faster than converting while subtracting
        scaled -= self._offset
        scaled /= self._scale
        return scaled.astype(self._float_type, copy=False)


def input_preparer(preprocessing: Preprocessing, stored_type: np.dtype[np.generic]) -> Callable[[Values], Values]:
    """Return the function that turns stored rows into the model's inputs."""
    if preprocessing.takes_integers:
        return lambda stored: stored.astype(np.int64)
    scaler = Scaler(preprocessing.input_scaling, len(preprocessing.stored_shape), stored_type, preprocessing.float_type)
    if preprocessing.windows is not None:
        return lambda stored: scaler(filled(preprocessing.arranged(stored)))
    return lambda stored: scaler(preprocessing.arranged(stored))

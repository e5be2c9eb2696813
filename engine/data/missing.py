"""Reading the values that `data.missing` lists as missing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.names import label_name
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Array, Source


def with_missing(source: Source, settings: Reading) -> Source:
    if not settings.missing or source.image:
        return source
    shards = [
        replace(
            shard,
            arrays={name: _with_missing(array, settings.missing_in(name)) for name, array in shard.arrays.items()},
        )
        for shard in source.shards
    ]
    return replace(source, shards=shards)


def _with_missing(array: Array, markers: Sequence[float | str]) -> Array:
    """Return the array with the values in `data.missing` read as NaN, or as "" if it holds text."""
    numbers = [marker for marker in markers if isinstance(marker, float)]
    if array.is_numeric and not numbers:
        return array
    dtype = np.result_type(array.dtype, np.float32) if array.is_numeric else np.dtype(object)

    def masked(values: Values) -> Values:
        if not array.is_numeric:
            return np.asarray(np.frompyfunc(partial(_unless_marker, markers), 1, 1)(values))
        floats = values.astype(dtype)
        floats[np.isin(floats, np.array(numbers, dtype))] = np.nan
        return floats

    return replace(array, dtype=dtype, read=lambda ranges: (masked(values) for values in array.read(ranges)))


def _unless_marker(markers: Sequence[float | str], value: object) -> str:
    name = label_name(value)
    with suppress(ValueError):
        if float(name.replace(",", ".")) in markers:
            return ""
    return "" if name in markers else name

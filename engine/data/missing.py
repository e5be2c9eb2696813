"""Reading the values that `data.missing` lists as missing."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from pydantic import JsonValue

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.names import label_name, split_and_words
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Array, Source, Texts
from trainreel.engine.settings.sections import EVERY_COLUMN

Markers = Sequence[float | str]


@dataclass(frozen=True, kw_only=True)
class MaskedArray(Array):
    """An array of numbers in which some values are read as NaN."""

    original: Array


def with_missing(source: Source, settings: Reading) -> Source:
    """Return the source with its markers read as NaN, or as "" among texts."""
    if not settings.missing or source.file_rule:
        return source

    def masked(name: str, array: Array) -> Array:
        markers = settings.missing_in(name if source.is_table else _as_named_in(settings, name))
        return _masked_numbers(array, markers) if array.is_numeric else _masked_texts(array, markers)

    shards = [
        replace(shard, arrays={name: masked(name, array) for name, array in shard.arrays.items()})
        for shard in source.shards
    ]
    return replace(source, shards=shards)


def unmasked(array: Array) -> Array:
    """Return an array of numbers as its file has it."""
    return array.original if isinstance(array, MaskedArray) else array


def with_marker(settings: Reading, columns: Iterable[str], value: float | str) -> dict[str, JsonValue]:
    """Return the change of settings by which `value` is missing in these columns, besides all that already is."""
    given = settings.missing or {}
    by_column = {**given} if isinstance(given, dict) else {EVERY_COLUMN: given}
    for column in columns:
        by_column[column] = (*by_column.get(column, ()), value)
    return {"data.missing": {column: list(markers) for column, markers in by_column.items()}}


def codes_by_column(settings: Reading, preprocessing: Preprocessing) -> list[list[float]] | None:
    """Return the numbers that stand for a missing value in each numeric input column, or in a lone input array.

    The list is empty if there are no such numbers. Return None if they cannot be given by column, because the inputs
    are several arrays with more than one value each.
    """
    names = [] if preprocessing.file_rule else preprocessing.numeric_inputs
    markers = (settings.missing_in(name if preprocessing.is_table else _as_named_in(settings, name)) for name in names)
    codes = [[marker for marker in each if isinstance(marker, float)] for each in markers]
    if not any(codes):
        return []
    return codes if len(names) == 1 or preprocessing.raw_shape == (len(names),) else None


def _as_named_in(settings: Reading, array: str) -> str:
    """Return the name under which `data.missing` has an array's markers. Those of x_train hold for x_test too."""
    names = list(settings.missing) if isinstance(settings.missing, dict) else []
    alike = (name for name in names if split_and_words(name)[1] == split_and_words(array)[1])
    return array if array in names else next(alike, array)


def _masked_numbers(array: Array, markers: Markers) -> Array:
    numbers = [marker for marker in markers if isinstance(marker, float)]
    if not numbers:
        return array
    dtype = np.result_type(array.dtype, np.float32)

    def masked(values: Values) -> Values:
        floats = values.astype(dtype)
        floats[np.isin(floats, np.array(numbers, dtype))] = np.nan
        return floats

    def read(ranges: Sequence[slice]) -> Iterator[Values]:
        return map(masked, array.read(ranges))

    return MaskedArray(array.shape, dtype, read, array.chunk_rows, array.column, original=array)


def _masked_texts(array: Array, markers: Markers) -> Array:
    if not markers:
        return array
    masked = np.frompyfunc(partial(_unless_marker, markers), 1, 1)
    if (column := array.column) is None:
        return replace(array, dtype=np.dtype(object), read=lambda ranges: map(masked, array.read(ranges)))

    @cache
    def texts() -> Texts:
        distinct, codes = column.texts()
        return Texts(np.asarray(masked(distinct)), codes)

    return replace(
        array, read=lambda ranges: texts().array().read(ranges), column=replace(column, texts=texts, encoded=None)
    )


def _unless_marker(markers: Markers, value: object) -> str:
    name = label_name(value)
    with suppress(ValueError):
        if float(name.replace(",", ".")) in markers:
            return ""
    return "" if name in markers else name

"""A table's inputs and target in the order of time. The rows are not copied, but looked up as they are read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk, ConcatArrays
from trainreel.engine.data.source import Array, Texts
from trainreel.engine.data.times.grid import ABSENT, TimeGrid


@dataclass(frozen=True)
class Series:
    """A table's inputs and target with one row for each place of its grid. A place with no row has missing values."""

    grid: TimeGrid
    table: ConcatArrays

    @classmethod
    def of(cls, grid: TimeGrid, table: ConcatArrays) -> Self:
        """Return the series that a grid makes of a table whose rows are in the file's order."""
        [shard], rows = table.shards, grid.rows
        lines = shard.lines if len(shard.lines) else range(1, table.rows + 1)
        if rows is None:
            return cls(grid, replace(table, shards=[replace(shard, lines=lines)]))
        arrays = {name: _in_order(shard.arrays[name], rows) for name in (*table.inputs, *table.target)}
        last_real = np.maximum.accumulate(np.where(rows == ABSENT, 0, np.arange(len(rows))))
        # A place with no row goes by the line before it.
        lines = np.asarray(lines, index_type(lines[-1]))[rows[last_real]]
        return cls(grid, replace(table, shards=[replace(shard, arrays=arrays, lines=lines)]))

    @property
    def places(self) -> int:
        return len(self.grid.times)

    @property
    def lines(self) -> Values:
        """The table's line for each place."""
        lines = np.asarray(self.table.shards[0].lines)
        return lines.astype(index_type(lines.max()), copy=False)

    def inputs(self, first: int, stop: int) -> Values:
        """Return the inputs of these places as stored, shaped (places, columns), with categories one-hot."""
        [values] = self.table.read_inputs([_chunk(first, stop)])
        return values

    def target(self, first: int, stop: int) -> Values:
        """Return the target of these places as stored, shaped (places, columns)."""
        [values] = self.table.read_target([_chunk(first, stop)])
        return values


def index_type(most: int) -> type[np.signedinteger]:
    """Return a type for numbers up to about `most`. A series keeps several of them for each row."""
    return np.int32 if most < 2**30 else np.int64


def _chunk(first: int, stop: int) -> Chunk:
    return Chunk(0, slice(first, stop), slice(first, stop))


def _in_order(array: Array, rows: Values) -> Array:
    whole = cache(array.head)
    missing = {"f": np.nan, "O": ""}.get(array.dtype.kind, 0)  # one-hot columns are integers

    def read(ranges: Sequence[slice]) -> Iterator[Values]:
        for places in ranges:
            values = whole()[rows[places]]
            values[rows[places] == ABSENT] = missing
            yield values

    column = array.column
    if column is not None:
        texts, written = (partial(_texts_in_order, each, rows) for each in (column.texts, column.written))
        column = replace(column, texts=texts, written=written, times=lambda: None, encoded=None)
    return Array((len(rows), *array.shape[1:]), array.dtype, read, column=column)


def _texts_in_order(texts: Callable[[], Texts], rows: Values) -> Texts:
    distinct, codes = texts()
    return Texts(np.append(distinct, ""), np.where(rows == ABSENT, len(distinct), codes[rows]))

"""The inputs and targets of a source's shards, read as one long array of rows, and whether they fit in memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, ClassVar, NamedTuple

import numpy as np
import psutil

from trainreel.engine.arrays import Values
from trainreel.engine.data.source import Array, Shard
from trainreel.engine.errors import InputError, listing, shape_text
from trainreel.engine.settings.sections import DataSettings

LARGEST_VALUE = float(np.finfo(np.float32).max)


class Chunk(NamedTuple):
    """Consecutive rows of one shard, read in one go."""

    shard: int
    in_shard: slice
    rows: slice
    """Where they lie among the rows of all shards."""


@dataclass(frozen=True)
class ConcatArrays:
    """The named arrays of several shards laid end to end, like torch's ConcatDataset. Rows are read by chunk."""

    shards: Sequence[Shard]
    inputs: tuple[str, ...]
    target: tuple[str, ...]
    sample_name: ClassVar[str] = "row"
    """What a user calls one of its rows."""

    def __post_init__(self) -> None:
        for shard in self.shards:
            self._check(shard)
        if not self.rows:
            raise InputError(f"{self.inputs[0]} in {self.shards[0].origin} has no rows. Choose data that has some.")

    @cached_property
    def rows(self) -> int:
        return sum(map(self.rows_in, self.shards))

    @cached_property
    def sample_shape(self) -> tuple[int, ...]:
        """The shape of one row's inputs as stored. Several arrays are flattened and set side by side."""
        arrays = self.arrays(self.inputs)
        return (arrays[0].shape[1:] or (1,)) if len(arrays) == 1 else (sum(array.width for array in arrays),)

    @cached_property
    def input_type(self) -> np.dtype[Any]:
        types = {shard.arrays[name].dtype for shard in self.shards for name in self.inputs}
        return np.result_type(*types).newbyteorder("=")

    @cached_property
    def target_width(self) -> int:
        return sum(array.width for array in self.arrays(self.target))

    @cached_property
    def width(self) -> int:
        """The number of values in a row, inputs and targets together."""
        return sum(array.width for array in self.arrays((*self.inputs, *self.target)))

    @cached_property
    def held_values(self) -> int:
        """The number of values that it takes to hold all the rows."""
        return self.rows * self.width

    def rows_in(self, shard: Shard) -> int:
        """Return the number of rows in one of the shards."""
        return shard.arrays[self.inputs[0]].shape[0]

    def arrays(self, names: Sequence[str]) -> list[Array]:
        """Return the first shard's arrays of these names. Those of the other shards have rows of the same shape."""
        return [self.shards[0].arrays[name] for name in names]

    def column_names(self, names: Sequence[str]) -> list[str]:
        """Return, for each value in a row of these arrays, the name of the array that it comes from."""
        return [name for name in names for _ in range(self.shards[0].arrays[name].width)]

    def chunks(self, rows: int, at_most: int) -> list[Chunk]:
        """Cut all rows into chunks of about `rows`, aligned with the file's own chunks but never over `at_most`."""
        chunks: list[Chunk] = []
        done = 0
        for index, shard in enumerate(self.shards):
            first = shard.arrays[self.inputs[0]]
            size = max(min(max(rows // first.chunk_rows, 1) * first.chunk_rows, at_most), 1)
            for start in range(0, first.shape[0], size):
                stop = min(start + size, first.shape[0])
                chunks.append(Chunk(index, slice(start, stop), slice(done + start, done + stop)))
            done += first.shape[0]
        return chunks

    def single_rows(self, rows: Sequence[int]) -> list[Chunk]:
        """Return a chunk of one row for each of these row numbers, which must be in ascending order."""
        chunks = []
        for around in self.chunks(self.rows, self.rows):
            for row in rows:
                if around.rows.start <= row < around.rows.stop:
                    in_shard = around.in_shard.start + row - around.rows.start
                    chunks.append(Chunk(around.shard, slice(in_shard, in_shard + 1), slice(row, row + 1)))
        return chunks

    def read_inputs(self, chunks: Sequence[Chunk]) -> Iterator[Values]:
        """Yield each chunk's inputs as stored, shaped (rows, *sample_shape)."""
        for values in self._read(self.inputs, chunks):
            yield values.reshape(-1, *self.sample_shape).astype(self.input_type, copy=False)

    def read_target(self, chunks: Sequence[Chunk]) -> Iterator[Values]:
        """Yield each chunk's target as stored, shaped (rows, columns)."""
        for values in self._read(self.target, chunks):
            yield values.reshape(len(values), -1)

    def place(self, chunk: Chunk, row: int) -> str:
        """Return where a user would find a row, which is counted from the start of its chunk."""
        return self.shards[chunk.shard].place(chunk.in_shard.start + row)

    def places(self, rows: Values, most: int = 5) -> str:
        """Return where a user would find the first of these rows, which are ascending, and how many more there are."""
        places = [self.place(chunk, 0) for chunk in self.single_rows(rows[:most].tolist())]
        if len(self.shards) == 1:
            places = [place.removesuffix(f" of {self.shards[0].origin}") for place in places]
        return listing([*places, *([f"{len(rows) - most:,} more"] if len(rows) > most else [])])

    def _read(self, names: Sequence[str], chunks: Sequence[Chunk]) -> Iterator[Values]:
        for index, shard_chunks in groupby(chunks, lambda chunk: chunk.shard):
            ranges = [chunk.in_shard for chunk in shard_chunks]
            for pieces in zip(*(self.shards[index].arrays[name].read(ranges) for name in names), strict=True):
                yield np.hstack([piece.reshape(len(piece), -1) for piece in pieces]) if len(pieces) > 1 else pieces[0]

    def _check(self, shard: Shard) -> None:
        """Refuse a shard that lacks one of the arrays, or whose arrays do not fit each other or the first shard's."""
        for name in (*self.inputs, *self.target):
            if name not in shard.arrays:
                raise InputError(
                    f"{shard.origin} has no {name}, only {listing(shard.arrays)}. Add it, or drop the file."
                )
            array, first = shard.arrays[name], self.shards[0].arrays[name]
            if array.shape[1:] != first.shape[1:] and not array.width == first.width == 1:
                raise InputError(
                    f"Rows of {name} are {shape_text(array.shape[1:])} in {shard.origin}, but "
                    f"{shape_text(first.shape[1:])} in {self.shards[0].origin}. Give every file the same shape."
                )
            if array.shape[0] != (rows := self.rows_in(shard)):
                raise InputError(
                    f"In {shard.origin}, {self.inputs[0]} has {rows:,} rows but {name} has {array.shape[0]:,}. "
                    "Store samples along the first axis, or choose others with data.inputs and data.target."
                )
            if not array.width:
                raise InputError(f"Rows of {name} in {shard.origin} hold no values. Choose another array.")
            if name in self.inputs and not array.is_numeric:
                raise InputError(f"{name} in {shard.origin} does not hold numbers. Choose others with data.inputs.")


def memory_budget(settings: DataSettings) -> int:
    """Return the budget in bytes. Auto goes by installed memory, not free, so that a machine always plans alike."""
    if settings.memory_mb == "auto":
        return psutil.virtual_memory().total // 3
    return round(settings.memory_mb * 2**20)


def exceeds_budget(concats: Iterable[ConcatArrays], settings: DataSettings) -> bool:
    """Return whether the rows, as float32, are too many to hold. Arrays that two splits share count once."""
    sizes = {id(concat): 4 * concat.held_values for concat in concats}
    return sum(sizes.values()) > memory_budget(settings)


def refuse_infinite(values: Values, concat: ConcatArrays, chunk: Chunk, names: tuple[str, ...]) -> None:
    """Raise `InputError`, with the column and the row, if a chunk of the arrays `names` overflows float32."""
    if values.dtype.kind == "f" and (beyond := np.abs(values) > np.float32(LARGEST_VALUE)).any():
        row = int(beyond.reshape(len(values), -1).any(axis=1).argmax())
        raise InputError(
            f"{concat.column_names(names)[int(beyond[row].argmax())]} has a value that is infinite, or too large for "
            f"float32, in {concat.place(chunk, row)}. Correct it, or mark it as missing."
        )

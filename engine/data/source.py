"""What a reader gives: named arrays whose rows are read only when asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from math import prod
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import psutil

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import FileRule, SplitName
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.image_rule import ImageRule
from trainreel.engine.data.recording_rule import RecordingRule
from trainreel.engine.errors import InputError, byte_size

NUMERIC = "biuf"  # NumPy's kinds of dtype: bool, signed, unsigned and float
_ROWS_AT_ONCE = 2**16


class Texts(NamedTuple):
    """A column's cells as text, with each different text held once."""

    distinct: Values
    """An array of str. A missing cell is ""; a text may be listed more than once."""
    codes: Values
    """For each row, its place in `distinct`."""

    def array(self) -> "Array":
        """Return the cells as an array with one str for each row."""
        return Array(
            self.codes.shape, np.dtype(object), lambda ranges: (self.distinct[self.codes[at]] for at in ranges)
        )


@dataclass(frozen=True, kw_only=True)
class Column:
    """What is known of a table's column besides its values, which are float64 if it holds numbers, and else text."""

    holds: Literal["numbers", "text", "dates", "numbers mixed with text", "lists or bytes"]
    texts: Callable[[], Texts]
    """Gives the cells as text. For numbers that may take time, so ask only when it is needed."""
    written: Callable[[], Texts]
    """Like `texts`, but gives the cells as they were written, even those that count as missing."""
    times: Callable[[], Values | None] = lambda: None
    """For dates, gives float64 values that order the rows in time, with NaN for missing; None if that is unclear."""
    encoded: Callable[[], tuple[Any, Values]] | None = None
    """Like `texts`, for the file's own rows, but with a pyarrow array, which takes far less memory than str."""
    zone: str | None = None
    """For dates that the file stores in UTC, the time zone that it says they belong to."""
    unit: str = ""
    """What was taken off each cell to leave a number, such as $ or kg."""
    has_name: bool = True
    """False if the file gives it none, and it is named by its place."""
    is_declared: bool = False
    """Whether the file itself says if it is a measurement or a category, as ARFF does."""
    role: Literal["target", "ignored"] | None = None
    """What the file itself says that it is for."""


@dataclass(frozen=True)
class Array:
    """An array in a file, with its rows on axis 0."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Sequence[slice]], Iterator[Values]]
    """Yields each range of rows in turn. Any thread may call it."""
    chunk_rows: int = 1
    """The rows that are stored together, and so are cheapest to read together."""
    column: Column | None = None
    """Every array of a table has one."""

    @property
    def width(self) -> int:
        """The number of values in a row."""
        return prod(self.shape[1:])

    def head(self, rows: int | None = None) -> Values:
        """Read the first rows, or all of them."""
        [values] = self.read([slice(0, rows)])
        return values

    def pieces(self) -> Iterator[Values]:
        """Yield all the rows, in pieces that take little memory if the rows are narrow."""
        return self.read([slice(start, start + _ROWS_AT_ONCE) for start in range(0, self.shape[0], _ROWS_AT_ONCE)])

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in NUMERIC


@dataclass(frozen=True)
class Shard:
    """The arrays of one file, which is one piece of a data set. `origin` names it in messages."""

    origin: str
    arrays: Mapping[str, Array]
    files: Sequence[str] = ()
    """For images and recordings: each row's file, relative to the folder."""
    lines: Sequence[int] | Values = ()
    """For a table: each row's line."""
    skipped_lines: Sequence[int] = ()
    """For a table: the lines after its header, up to its last row, that gave no row, such as empty ones."""
    has_ids: bool = field(default=True, kw_only=True)
    """False for a Dataset that was read in an order of the user's own, so that its rows are not its indices."""
    folder: Path | None = field(default=None, kw_only=True)
    """Where `files` are."""

    @property
    def file_name(self) -> str:
        """The origin, without the line of the list of files that named it."""
        return self.origin.partition(" (line ")[0]

    @property
    def table_rows(self) -> int:
        """The number of rows of a table, which all its columns share."""
        return next(iter(self.arrays.values())).shape[0]

    def place(self, row: int) -> str:
        """Return where a user would find a row: its own file, its line, or its row number."""
        if self.files:
            return self.files[row]
        return f"line {self.lines[row]:,} of {self.origin}" if len(self.lines) else f"row {row + 1:,} of {self.origin}"


@dataclass(frozen=True)
class Source:
    """A data set as a reader found it: shards that hold the same arrays, to be read one after another."""

    shards: Sequence[Shard]
    files: Sequence[Path] = ()
    """Every file that the values come from, so that a change can be noticed."""
    findings: Sequence[Finding] = ()
    _: KW_ONLY
    is_table: bool = False
    is_sparse: bool = False
    """Whether a table leaves out its zeros, so that a column which it lacks is all zeros."""
    file_rule: FileRule | None = None
    """If each file is one sample."""
    splits: Mapping[SplitName, "Source"] = field(default_factory=dict)
    """Validation and test rows that came with it, as sources of their own."""

    @property
    def image(self) -> ImageRule | None:
        return self.file_rule if isinstance(self.file_rule, ImageRule) else None

    @property
    def recording(self) -> RecordingRule | None:
        return self.file_rule if isinstance(self.file_rule, RecordingRule) else None

    @property
    def is_image_table(self) -> bool:
        """Whether it is images that a table names. That table is then the first of `files`."""
        return self.image is not None and len(self.shards[0].lines) > 0


def column_of(array: Array) -> Column:
    """Return what is known of one of a table's columns."""
    assert array.column is not None, "every array of a table has one"
    return array.column


def in_memory_array(values: Values) -> Array:
    """Return an `Array` that reads from values which are already in memory."""
    return Array(values.shape, values.dtype, lambda ranges: (values[rows] for rows in ranges))


def loaded_whole(origin: str, shape: tuple[int, ...], dtype: np.dtype[Any], load: Callable[[], Values]) -> Array:
    """Wrap an array whose format cannot be read piece by piece. It is loaded at the first read, and kept."""

    @cache
    def values() -> Values:
        refuse_beyond_memory(prod(shape) * dtype.itemsize, origin)
        return load()

    return Array(shape, dtype, lambda ranges: (values()[rows] for rows in ranges))


def refuse_beyond_memory(size: int, what: str) -> None:
    """Raise `InputError` if so many bytes do not fit in the free memory. `what` names the array or the file."""
    if size > psutil.virtual_memory().available:
        raise InputError(
            f"{what} takes {byte_size(size)}, more than the free memory. Save it as HDF5, which is streamed."
        )

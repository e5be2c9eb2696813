"""Cutting the body of delimited text into cells, a block of lines at a time.

pyarrow reads every block of regular rows. It forgives stray quote marks, and does not say which line a row came from,
so Python's csv module reads the rest: a block with a note or an odd row in it, the file's end, and everything from the
first quoted cell that spans lines.
"""

import io
import mmap
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from trainreel.engine.arrays import Values
from trainreel.engine.data.tables.extent import FOOTER_ROWS
from trainreel.engine.data.tables.grid import Grid
from trainreel.engine.data.tables.rows import SPACE, Row, parse_rows
from trainreel.engine.data.tables.typed import Strings

BLOCK_BYTES = 2**20
_FEW_COLUMNS, _MANY_COLUMNS = 16, 128  # a wider table has larger blocks, since each costs some calls for each column
_CELLS_AT_ONCE = 500_000
_MOST_THREADS = 4


class Piece(NamedTuple):
    """Consecutive samples of a table, by column."""

    lines: Values
    columns: list[Any]
    continued: list[int]
    """The lines onto which a sample's quoted cell runs."""


class Body:
    """The reader of a text's lines from its first sample on. It frees each block once read, so it reads only once.

    `convert` turns some rows of a column into what is kept of them. Several threads call it.
    """

    def __init__(self, content: bytes, separator: str, grid: Grid, convert: Callable[[Strings], Any]) -> None:
        self.separator, self.grid, self.convert = separator, grid, convert
        start = line_offset(content, grid.layout.first_line)
        cuts = [start, *self._block_ends(content, start)]
        self._blocks = {number: _set_apart(content, *ends) for number, ends in enumerate(pairwise(cuts))}
        self._end = content[cuts[-1] :]

    def pieces(self, notes: list[int]) -> Iterator[Piece]:
        """Yield all samples, and add the lines of the rows that are none to `notes`."""
        line = self.grid.layout.first_line
        with ThreadPoolExecutor(min(pa.cpu_count(), _MOST_THREADS), "trainreel-reading") as threads:
            for number, (is_whole_rows, rows, columns) in enumerate(threads.map(self._read, list(self._blocks))):
                if not is_whole_rows:
                    threads.shutdown(cancel_futures=True)
                    break
                block = self._blocks.pop(number)
                if columns:
                    yield Piece(np.arange(line, line + rows), columns, [])
                else:
                    parsed = parse_rows(lines_of(block[:]), self.separator, line)
                    yield from self._by_column(self.grid.samples(parsed, notes))
                line += rows
        rest = chain(chain.from_iterable(lines_of(block[:]) for block in self._blocks.values()), lines_of(self._end))
        yield from self._by_column(self.grid.last_samples(parse_rows(rest, self.separator, line), notes))

    def _block_ends(self, content: bytes, start: int) -> Iterator[int]:
        """Cut the text at line ends, as far as where a footer may begin."""
        if self.separator == SPACE or not self.separator.isascii():
            return
        end = tail_offset(content, 2 * FOOTER_ROWS)
        columns = len(self.grid.layout.names)
        size = BLOCK_BYTES * (1 + min(columns // _FEW_COLUMNS, 3) + columns // _MANY_COLUMNS)
        while start < end:
            start = content.index(b"\n", min(start + size, end - 1)) + 1
            yield start

    def _read(self, number: int) -> tuple[bool, int, list[Any]]:
        """Return whether each of a block's lines is one row, their number, and its columns if all rows are regular."""
        block = self._blocks[number][:]
        text = pa.py_buffer(block)
        if b'"' in block and not self._has_plain_quotes(block):
            return False, 0, []
        names = [str(number) for number in range(len(self.grid.layout.names))]
        try:
            table = pyarrow.csv.read_csv(
                text,
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
                pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
            columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table]
        except pa.ArrowInvalid:  # a row of another width
            columns = []
        if not columns or self._may_have_notes(columns):
            return True, block.count(b"\n"), []
        return True, len(table), [self.convert(column) for column in columns]

    def _has_plain_quotes(self, block: bytes) -> bool:
        """Return whether quote marks only ever enclose a whole cell that lies on one line."""
        sign = f"\\x{ord(self.separator):02x}"
        pattern = rf'^(("([^"\n]|"")*"|[^"\n{sign}]*)[\n{sign}])*$'
        return bool(pc.match_substring_regex(pa.scalar(block, pa.large_binary()), pattern).as_py())

    def _may_have_notes(self, columns: list[Strings]) -> bool:
        """Return whether some row is blank after its first cell, or is the header again."""
        blank = [(column, "") for column in columns[1:] or columns]
        return _has_row(blank) or _has_row(zip(columns, self.grid.layout.names, strict=True))

    def _by_column(self, rows: Iterator[Row]) -> Iterator[Piece]:
        width = len(self.grid.layout.names)
        while some := list(islice(rows, max(_CELLS_AT_ONCE // width, 200))):
            lines = np.array([row.line for row in some])
            may_continue = [some[index] for index in (*np.flatnonzero(np.diff(lines) > 1), -1)]
            continued = [line + 1 for row in may_continue for line in range(row.line, row.last_line)]
            columns = zip(*(row.cells for row in some), strict=True)
            yield Piece(lines, [self.convert(pa.array(column, pa.string())) for column in columns], continued)


def _set_apart(content: bytes, start: int, stop: int) -> mmap.mmap:
    """Copy some bytes to memory of their own, which the system gets back when they are dropped. The heap keeps its."""
    block = mmap.mmap(-1, stop - start)
    block.write(memoryview(content)[start:stop])
    return block


def lines_of(content: bytes, start: int = 0) -> Iterator[str]:
    """Yield the lines of UTF-8 text from an offset on, with their ends."""
    file = io.BytesIO(content)
    file.seek(start)
    return map(bytes.decode, file)


def line_offset(content: bytes, line: int) -> int:
    """Return where a line begins, counting from 1."""
    return sum(map(len, islice(io.BytesIO(content), line - 1)))


def tail_offset(content: bytes, lines: int) -> int:
    """Return where the last so many lines begin."""
    position = len(content)
    for _ in range(lines):
        position = max(content.rfind(b"\n", 0, position), 0)
    return position and position + 1


def _has_row(wanted: Iterable[tuple[Strings, str]]) -> bool:
    """Return whether some row has, in each of these columns, just the text that goes with it."""
    rows = None
    for column, text in wanted:
        cells = pc.utf8_trim_whitespace(column if rows is None else column.take(rows))
        found = pc.indices_nonzero(pc.equal(cells, text))
        rows = found if rows is None else rows.take(found)
        if not len(rows):
            return False
    return True

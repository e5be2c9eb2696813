"""Text whose cells are separated by commas, tabs, spaces or another sign."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from statistics import mean

import numpy as np
import pyarrow as pa

from trainreel.engine.data.reading import Reading
from trainreel.engine.data.tables import orange
from trainreel.engine.data.tables.blocks import Body, line_offset, lines_of, tail_offset
from trainreel.engine.data.tables.body import no_rows, skipped_finding
from trainreel.engine.data.tables.cells import is_number
from trainreel.engine.data.tables.dialect import Dialect, heading_of
from trainreel.engine.data.tables.extent import FOOTER_ROWS, locate_table, refuse_late_header, without_footer
from trainreel.engine.data.tables.file import TableFile
from trainreel.engine.data.tables.grid import Grid
from trainreel.engine.data.tables.layout import MAX_COLUMNS, TableLayout
from trainreel.engine.data.tables.plain_numbers import GrowingColumn, plain_numbers
from trainreel.engine.data.tables.rows import (
    NAMED_SEPARATORS,
    SAMPLE_ROWS,
    SPACE,
    find_separator,
    parse_rows,
    usual_width,
)
from trainreel.engine.data.tables.typed import Field, Strings, Table
from trainreel.engine.errors import InputError, byte_size
from trainreel.engine.files import stamp

SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
_KEPT_BYTES = 2**25
"""A larger text is not kept in memory, but read again if its numbers are wanted as they were written."""

_SAMPLE_LETTERS = 2**22
_LONGEST_LINE = 2**24
_TAIL_LINES = 100


def is_plainly_a_table(lines: list[str]) -> bool:
    """Return whether lines are mostly numbers, or have tabs, or are evenly cut into short cells, as prose is not."""
    separator, number_share = find_separator(lines, without_footer)
    if number_share >= (0.3 if separator == SPACE else 0.1) or separator == "\t":
        return True
    rows = [row.cells for row in islice(parse_rows(lines, separator), SAMPLE_ROWS)]
    if separator == SPACE or len(rows) < 5:
        return False
    width = len(rows[len(rows) // 2])
    even = [cells for cells in rows if len(cells) == width]
    if width == 1:
        return mean(is_number(cells[0].strip()) for cells in rows) >= 0.9
    return len(even) >= 0.9 * len(rows) and mean(len(cell.split()) for cells in even for cell in cells) <= 2


def read(file: TableFile, settings: Reading) -> Table:
    return read_like(file, settings, None)[0]


def read_like(file: TableFile, settings: Reading, known: Dialect | None) -> tuple[Table, Dialect]:
    """Return a table and its dialect. `known` is that of another file, read by the same settings, and may fit too."""
    state = stamp(file.path)
    content, findings = file.utf8(settings)
    if known and (alike := known.read_alike(content, findings)):
        return alike, known
    dialect = _find_dialect(content, file, settings)
    separator, layout, declared = dialect.separator, dialect.layout, dialect.declared
    grid = Grid(layout, file.name, settings)
    notes = [*declared.titles] if declared else []
    body = Body(content, separator, grid, lambda cells: plain_numbers(cells) or cells)
    again = partial(bytes, content) if len(content) < _KEPT_BYTES else partial(_read_again, file, state, settings)
    # A row has a line of its own and, but for unnamed columns at its end, a separator after each cell.
    least_bytes = max((number for number, name in enumerate(layout.names) if name), default=0) + 1
    most_rows = min(content.count(b"\n"), len(content) // least_bytes) + 1
    del content  # so that the whole text and all its numbers are never held together
    columns = [GrowingColumn(most_rows) for _ in layout.names]
    lines, continued = [], []
    for piece in body.pieces(notes):
        lines.append(piece.lines)
        continued += piece.continued
        for column, cells in zip(columns, piece.columns, strict=True):
            column.add(cells)
    pa.default_memory_pool().release_unused()
    if not lines:
        raise no_rows(file.name)
    written = _written_columns(again, separator, grid)
    named = enumerate(declared.fields if declared else (Field(name, None) for name in layout.names))
    fields = [replace(field, content=columns[number].whole(partial(written, number))) for number, field in named]
    row_lines = np.concatenate(lines, dtype=np.int32)  # a text has at most a gigabyte
    table = Table(
        fields,
        [*findings, *dialect.findings, *skipped_finding(notes, file.name)],
        lines=row_lines,
        skipped_lines=grid.skipped_lines(row_lines, continued),
        usual_sign=dialect.usual_sign,
        may_end_in_sums=True,
    )
    return table, dialect


def _find_dialect(content: bytes, file: TableFile, settings: Reading) -> Dialect:
    header_row = settings.header_row
    first_line = header_row if isinstance(header_row, int) and header_row else 1
    lines = _sample_lines(lines_of(content, line_offset(content, first_line)), file.name)
    separator = _separator(lines, settings)
    sample = list(islice(parse_rows(lines, separator, first_line), SAMPLE_ROWS))
    if not sample and first_line > 1:
        raise InputError(f"{file.name} ends before line {first_line:,}. Change data.header_row.")
    declared = orange.read_header(sample, separator, file.suffix) if header_row in ("auto", 1) else None
    layout = declared.layout if declared else locate_table(sample, header_row, file.name)
    findings = []
    if not declared and header_row == "auto":
        findings = layout.findings(sample, header_row)
        if len(lines) > SAMPLE_ROWS:
            _check_end(content, layout, separator, settings, file.name)
    return Dialect(separator, layout, findings, declared, heading_of(content, layout))


def _check_end(content: bytes, layout: TableLayout, separator: str, settings: Reading, origin: str) -> None:
    """Refuse a text whose last lines show that its table begins too far down to have been found."""

    def last_lines(count: int) -> list[str]:
        return _sample_lines(lines_of(content, tail_offset(content, count)), origin)

    mostly_no_footer = last_lines(2 * FOOTER_ROWS + 1)
    is_uncut = usual_width(list(parse_rows(mostly_no_footer, separator))) == 1 < len(layout.used)
    if is_uncut or not layout.numeric:
        last = last_lines(_TAIL_LINES)
        refuse_late_header(layout, list(parse_rows(last, _separator(last, settings))), origin, is_uncut=is_uncut)


def _separator(lines: list[str], settings: Reading) -> str:
    if settings.separator != "auto":
        return NAMED_SEPARATORS.get(settings.separator, settings.separator)
    stated = re.fullmatch(r"sep=([^\w\s\"]|\t)\s*", lines[0]) if lines else None  # as Excel reads it
    if stated:
        return stated[1]
    found, _ = find_separator(lines, without_footer)
    # Commas cut amounts such as 1,5 € into numbers, but they do not cut the header.
    return max(",;\t", key=partial(_even_rows, lines)) if found == "," else found


def _even_rows(lines: list[str], separator: str) -> int:
    """Return the most rows that a separator cuts into one number of cells, which is above 1."""
    widths = Counter(len(row.cells) for row in parse_rows(lines, separator))
    return max((rows for width, rows in widths.items() if width > 1), default=0)


def _sample_lines(lines: Iterable[str], origin: str) -> list[str]:
    """Return the first lines, and fewer of them if they are very long."""
    sample: list[str] = []
    letters = 0
    for line in islice(lines, 2 * SAMPLE_ROWS):
        if len(line) > _LONGEST_LINE:
            raise InputError(
                f"{origin} has a line of over {byte_size(_LONGEST_LINE)}. "
                f"Give each row a line, and save more than {MAX_COLUMNS:,} columns as .npz or HDF5."
            )
        sample.append(line)
        letters += len(line)
        if letters > _SAMPLE_LETTERS * (1 if len(sample) > 50 else 8):
            break
    return sample


def _written_columns(content: Callable[[], bytes], separator: str, grid: Grid) -> Callable[[int], Strings]:
    """Return a function that gives a column's cells as text. Its first call reads them all."""

    @cache
    def all_columns() -> list[Strings]:
        pieces = Body(content(), separator, grid, lambda cells: cells).pieces([])
        return [pa.chunked_array(column) for column in zip(*(piece.columns for piece in pieces), strict=True)]

    return lambda number: all_columns()[number]


def _read_again(file: TableFile, state: object, settings: Reading) -> bytes:
    if not file.path.is_file() or stamp(file.path) != state:
        raise InputError(f"{file.name} has changed since it was opened. Open it again.")
    return file.utf8(settings).content

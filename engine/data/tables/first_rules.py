"""The table reader of the first rules, by which the runs and recipes that have those rules read their tables.

What it reads must never change, even where that is wrong.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, time
from itertools import chain, islice
from pathlib import Path
from zipfile import BadZipFile

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from trainreel.engine.data.findings import Finding
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Array, Shard, Source
from trainreel.engine.data.tables.arrow import is_number_type, read_parquet
from trainreel.engine.data.tables.body import TOTAL, fitted, no_rows, skipped_finding
from trainreel.engine.data.tables.cells import Cells, typed_columns
from trainreel.engine.data.tables.file import MAX_BYTES, TableFile
from trainreel.engine.data.tables.layout import TableLayout, check_width, distinct_names, find_layout
from trainreel.engine.data.tables.rows import NAMED_SEPARATORS, SAMPLE_ROWS, SPACE, Row, find_separator, parse_rows
from trainreel.engine.data.tables.typed import ends_in_sums, nested_array, number_array, numbers_of
from trainreel.engine.data.tables.workbook import check_unpacked_size, sheet_named
from trainreel.engine.errors import InputError, as_input_error
from trainreel.engine.files import guess_encoding, read_text

_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".csv", ".tsv", ".tab", ".psv", ".parquet")
_CELLS_AT_ONCE = 500_000


def claims(path: Path, head: bytes) -> bool:
    """Claim a table's suffix, or text that is mostly numbers or has tabs. Commas are not enough: prose has them."""
    if head.startswith(b"PAR1") or (head and path.suffix.lower() in _SUFFIXES):
        return True
    lines = head.decode(guess_encoding(head), "replace").splitlines(keepends=True)
    if len(lines) > 1 and path.is_file() and path.stat().st_size > len(head):
        lines.pop()  # it is cut short
    if not lines or any("\0" in line for line in lines):
        return False
    separator, number_share = find_separator(lines)
    least = 0.3 if separator == SPACE else 0.1
    return number_share >= least or separator == "\t"


def read(path: Path, settings: Reading) -> Source:
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1" or path.suffix.lower() == ".parquet":
        return _parquet(path, settings)
    return _workbook(path, settings) if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0") else _delimited(path, settings)


def _delimited(path: Path, settings: Reading) -> Source:
    text = read_text(path, MAX_BYTES, settings.encoding)
    if "\0" in text:
        raise InputError(f"{path.name} holds binary data, not a table. Save it again as CSV or xlsx.")
    separator = NAMED_SEPARATORS.get(settings.separator, settings.separator)
    lines = io.StringIO(text)
    if separator == "auto":
        separator, _ = find_separator(list(islice(lines, 2 * SAMPLE_ROWS)))
        lines.seek(0)
    # Semicolons come from countries where 1.234 is as likely to be a thousand.
    return _source(path, parse_rows(lines, separator), settings, None if separator == ";" else ".")


def _workbook(path: Path, settings: Reading) -> Source:
    problem = f"{path.name} cannot be read as a workbook"
    with as_input_error(problem, "Save it again as xlsx.", CalamineError, BadZipFile), path.open("rb") as file:
        check_unpacked_size(file, path.name)
        with CalamineWorkbook.from_filelike(file) as workbook:
            sheets = {name: workbook.get_sheet_by_name(name) for name in workbook.sheet_names}
            sizes = {name: sheet.height * sheet.width for name, sheet in sheets.items() if sheet.height > 1}
            filled = sorted(sizes, key=lambda name: 10 * sizes[name] < max(sizes.values()))  # a cover sheet goes last
            if not (filled or settings.sheet):
                raise InputError(f"{path.name} has no sheet with rows in it. Choose another file.")
            name = filled[0] if settings.sheet is None else sheet_named(settings.sheet, list(sheets), path.name)
            cells = sheets[name].to_python(skip_empty_area=False)
    rows = (Row(line, [_cell_text(cell) for cell in row]) for line, row in enumerate(cells, 1))
    source = _source(path, (row for row in rows if row.filled), settings, ".")
    if settings.sheet or len(filled) < 2:
        return source
    guess = Finding(kind="sheet", text=f"Read the sheet {name}.", alternatives=tuple(filled[1:]), setting="data.sheet")
    return replace(source, findings=[guess, *source.findings])


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):  # a true number must never look like thousands
        text = repr(cell).removesuffix(".0")
        return f"{text}0" if re.search(r"\.\d{3}$", text) else text
    if isinstance(cell, bool):
        return str(cell).upper()
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)


def _parquet(path: Path, settings: Reading) -> Source:
    table = read_parquet(TableFile.plain(path))
    arrays: dict[str, Array] = {}
    warnings: list[Finding] = []
    for name, column in zip(distinct_names(table.column_names), table.columns, strict=True):
        kind = column.type
        if is_number_type(kind):
            arrays[name] = number_array(numbers_of(column), name, settings)
        elif pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
            arrays[name] = nested_array(len(column))
        else:
            cells = Cells.of(name, column.cast(pa.large_string()), settings)
            typed, more = typed_columns([cells], settings, ".", Shard(path.name, {}).place)
            arrays |= typed
            warnings += more
    return Source([Shard(path.name, arrays)], [path], warnings, is_table=True)


def _source(path: Path, rows: Iterator[Row], settings: Reading, usual_sign: str | None) -> Source:
    """Find the table among the rows, and type its columns. `usual_sign` is as for `typed_columns`."""
    origin = path.name
    sample = list(islice(rows, SAMPLE_ROWS))
    check_width(max((len(row.cells) for row in sample), default=0), origin)
    layout = find_layout(sample, settings.header_row, origin)
    skipped: list[int] = []
    body = _body((row for row in chain(sample, rows) if row.line >= layout.first_line), layout, origin, skipped)
    lines: list[int] = []
    pieces = []
    while piece := list(islice(body, _CELLS_AT_ONCE // len(layout.names))):
        lines += [row.line for row in piece]
        by_column = zip(*(row.cells for row in piece), strict=True)
        pieces.append([pa.array(column, pa.large_string()) for column in by_column])
    if not lines:
        raise no_rows(origin)
    columns = [Cells.of("", pa.chunked_array(column), settings) for column in zip(*pieces, strict=True)]
    kept = [index for index, name in enumerate(layout.names) if name or columns[index].matching(".").any()]
    names = distinct_names(layout.names[index] for index in kept)
    shard = Shard(origin, {}, lines=lines)
    named = [replace(columns[index], name=name) for name, index in zip(names, kept, strict=True)]
    arrays, warnings = typed_columns(named, settings, usual_sign, shard.place)
    if not settings.is_new_data and ends_in_sums(arrays.values()):
        skipped.append(lines.pop())
        named = [replace(cells, codes=cells.codes[:-1]) for cells in named]
        arrays, warnings = typed_columns(named, settings, usual_sign, shard.place)
    findings = [*layout.findings(sample, settings.header_row), *warnings, *skipped_finding(skipped, origin)]
    gaps = sorted(set(range(layout.first_line, lines[-1])).difference(lines))
    return Source([Shard(origin, arrays, lines=lines, skipped_lines=gaps)], [path], findings, is_table=True)


def _body(rows: Iterator[Row], layout: TableLayout, origin: str, skipped: list[int]) -> Iterator[Row]:
    """Yield the data rows, and add the lines of notes and totals to `skipped`. A row of the wrong width is refused."""
    width = len(layout.names)
    row = next(rows, None)
    while row is not None:
        cells = row.cells
        following = next(rows, None)
        is_note = (width > 1 and len(cells) == 1) or (width > 2 and len(cells[0]) > 20 and not any(cells[1:]))
        is_total = following is None and any(map(TOTAL.fullmatch, cells[:2]))
        is_comment = cells[0].startswith("#") and len(cells) != width
        if not row.is_broken and (is_note or is_total or is_comment or cells == layout.names):
            skipped.append(row.line)
        else:
            yield fitted(row, layout, origin)
        row = following

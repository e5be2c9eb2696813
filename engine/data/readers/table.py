"""Delimited text, workbooks and Parquet."""

import io
import re
from dataclasses import replace
from datetime import date, time
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import label_name, match_column
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Array, Column, Shard, Source, Texts, in_memory_array
from trainreel.engine.data.tables.cells import Cells, typed_columns
from trainreel.engine.data.tables.grid import (
    SAMPLE_ROWS,
    SPACE,
    Row,
    check_width,
    distinct_names,
    find_separator,
    parse_rows,
    table_source,
)
from trainreel.engine.errors import InputError, as_input_error, byte_size, listing, suggestion
from trainreel.engine.files import decode, read_text, stamp
from trainreel.engine.settings.sections import TABLE_SETTINGS

MAX_BYTES = 2**30
MAX_CELLS = 500_000_000
_CACHED_FROM_BYTES = 2**20
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_DELIMITED = (".csv", ".tsv", ".tab", ".psv")
_NAMED_SEPARATORS = {"tab": "\t", "space": SPACE}


def claims(path: Path, head: bytes, settings: Reading) -> bool:
    """Claim a table's suffix, or text that is mostly numbers or has tabs. Commas are not enough: prose has them."""
    if head.startswith(b"PAR1") or (head and path.suffix.lower() in (*_WORKBOOKS, *_DELIMITED, ".parquet")):
        return True
    lines = decode(head, errors="replace").splitlines(keepends=True)
    if len(lines) > 1 and path.is_file() and path.stat().st_size > len(head):
        lines.pop()  # it is cut short
    if not lines or any("\0" in line for line in lines):
        return False
    separator, number_share = find_separator(lines)
    least = 0.3 if separator == SPACE else 0.1
    return number_share >= least or separator == "\t"


def read(path: Path, settings: Reading) -> Source:
    if path.is_dir():
        raise InputError(f"{path.name} is a folder, not a table. Choose the file itself.")
    if path.stat().st_size < _CACHED_FROM_BYTES:
        return _parse(path, settings)
    reading = {name: getattr(settings, name) for name in (*TABLE_SETTINGS, "rules", "is_new_data")}
    return _parse_cached(path, Reading(**reading).model_dump_json(), stamp(path))


@lru_cache(maxsize=3)  # one for each split
def _parse_cached(path: Path, settings: str, file_stamp: object) -> Source:
    """Parse a table, unless it is unchanged. Each new run and each changed setting opens it, which parses it all."""
    return _parse(path, Reading.model_validate_json(settings))


def _parse(path: Path, settings: Reading) -> Source:
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1" or path.suffix.lower() == ".parquet":
        return _parquet(path, settings)
    return _workbook(path, settings) if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0") else _delimited(path, settings)


def _delimited(path: Path, settings: Reading) -> Source:
    text = read_text(path, MAX_BYTES)
    if "\0" in text:
        raise InputError(f"{path.name} holds binary data, not a table. Save it again as CSV or xlsx.")
    separator = _NAMED_SEPARATORS.get(settings.separator, settings.separator)
    lines = io.StringIO(text)
    if separator == "auto":
        separator, _ = find_separator(list(islice(lines, 2 * SAMPLE_ROWS)))
        lines.seek(0)
    # Semicolons come from countries where 1.234 is as likely to be a thousand.
    return table_source(path, parse_rows(lines, separator), settings, None if separator == ";" else ".")


def _workbook(path: Path, settings: Reading) -> Source:
    problem = f"{path.name} cannot be read as a workbook"
    with as_input_error(problem, "Save it again as xlsx.", CalamineError, BadZipFile):
        if is_zipfile(path):
            with ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > 2 * MAX_BYTES:
                    raise InputError(f"{path.name} unpacks to over {byte_size(2 * MAX_BYTES)}. Save it as Parquet.")
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheets = {name: workbook.get_sheet_by_name(name) for name in workbook.sheet_names}
            sizes = {name: sheet.height * sheet.width for name, sheet in sheets.items() if sheet.height > 1}
            filled = sorted(sizes, key=lambda name: 10 * sizes[name] < max(sizes.values()))  # a cover sheet goes last
            name = _sheet_name(path, settings.sheet, list(sheets), filled)
            cells = sheets[name].to_python(skip_empty_area=False)
    rows = (Row(line, [_cell_text(cell) for cell in row]) for line, row in enumerate(cells, 1))
    source = table_source(path, (row for row in rows if any(map(str.strip, row.cells))), settings, ".")
    if settings.sheet or len(filled) < 2:
        return source
    warning = f"Read the sheet {name}, not {listing(filled[1:], 'or')}. data.sheet chooses another."
    return replace(source, findings=[Finding(kind="sheet", text=warning), *source.findings])


def _sheet_name(path: Path, wanted: str | None, names: list[str], filled: list[str]) -> str:
    if wanted is None:
        if not filled:
            raise InputError(f"{path.name} has no sheet with rows in it. Choose another file.")
        return filled[0]
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    if (found := match_column(wanted, names) or by_number.get(wanted)) is None:
        raise InputError(f"{path.name} has no sheet {wanted}. {suggestion(wanted, names)}")
    return found


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):  # a true number must never look like thousands
        text = repr(cell).removesuffix(".0")
        return f"{text}0" if re.search(r"\.\d{3}$", text) else text
    if isinstance(cell, bool):
        return str(cell).upper()
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)


def _parquet(path: Path, settings: Reading) -> Source:
    refusing = as_input_error(f"{path.name} cannot be read as Parquet", "Save it again.", pa.ArrowException, OSError)
    with refusing, pyarrow.parquet.ParquetFile(path) as file:
        check_width(file.metadata.num_columns, path.name)
        if file.metadata.num_rows * file.metadata.num_columns > MAX_CELLS:
            raise InputError(f"{path.name} has over {MAX_CELLS:,} cells. Save it as HDF5, which is streamed.")
        table = file.read()
    arrays: dict[str, Array] = {}
    warnings: list[Finding] = []
    for name, column in zip(distinct_names(table.column_names), table.columns, strict=True):
        kind = column.type
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            values = column.cast(pa.float64(), safe=False).to_numpy()
            spelt = partial(_spelt, values)
            arrays[name] = replace(in_memory_array(values), column=Column(holds="numbers", texts=spelt, written=spelt))
        elif pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
            blank = partial(Texts, np.array([""], object), np.zeros(len(column), np.int32))
            arrays[name] = replace(blank().array(), column=Column(holds="lists or bytes", texts=blank, written=blank))
        else:
            cells = Cells.of(name, column.cast(pa.large_string()), settings)
            typed, more = typed_columns([cells], settings, ".", Shard(path.name, {}).place)
            arrays |= typed
            warnings += more
    return Source([Shard(path.name, arrays)], [path], warnings, is_table=True)


def _spelt(numbers: Values) -> Texts:
    distinct, codes = np.unique(numbers, return_inverse=True)
    return Texts(np.array([label_name(number) for number in distinct.tolist()], object), codes)

"""JSON and JSON Lines: a list of records, or any other of the layouts in which pandas saves a table."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from trainreel.engine.data.reading import Reading
from trainreel.engine.data.tables.blocks import lines_of
from trainreel.engine.data.tables.file import TableFile
from trainreel.engine.data.tables.typed import Field, Table, check_size
from trainreel.engine.data.tables.values import column_of_values
from trainreel.engine.errors import InputError

SUFFIXES = (".json", ".jsonl", ".ndjson")
MAX_BYTES = 256 * 2**20
MAX_CELLS = 100_000_000
_DEEPEST = 8
"""Objects within a record become columns such as address.city, down to this depth."""


def read(file: TableFile, settings: Reading) -> Table:
    content, findings = file.utf8(settings, MAX_BYTES)
    lines: list[int] = []
    try:
        if _has_a_record_on_each_line(content):
            columns = _by_column(_records_by_line(content, file.name, lines), file.name)
        else:
            columns = _columns_of(_parsed(content.decode(), file.name, 1), file.name)
        fields = [Field(name, column_of_values(values)) for name, values in columns]
    except (OverflowError, UnicodeError) as error:
        raise InputError(f"{file.name} has a value that cannot be read ({error}). Correct it.") from error
    skipped = sorted(set(range(1, lines[-1])).difference(lines)) if lines else []
    return Table(fields, findings, lines=lines, skipped_lines=skipped)


def _has_a_record_on_each_line(content: bytes) -> bool:
    filled = (line.strip() for line in lines_of(content) if not line.isspace())
    first = next(filled, "")
    return first[:1] + first[-1:] in ("{}", "[]") and next(filled, None) is not None


def _records_by_line(content: bytes, origin: str, lines: list[int]) -> Iterator[Any]:
    for number, line in enumerate(lines_of(content), 1):
        if not line.isspace():
            lines.append(number)
            yield _parsed(line.rstrip(), origin, number)


def _parsed(text: str, origin: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"Line {line:,} of {origin} is not valid JSON ({error.msg}). Correct it.") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{origin} is nested too deeply, or has too long a number. Save it as CSV.") from error


def _columns_of(document: Any, origin: str) -> list[tuple[str, list[Any]]]:
    if isinstance(document, list):
        return _by_column(document, origin)
    if not isinstance(document, dict) or not document:
        raise _no_table(origin)
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        columns = _by_column(document["data"], origin)
        if len(columns) != len(document["columns"]):
            raise _no_table(origin)
        return [(str(name), values) for name, (_, values) in zip(document["columns"], columns, strict=True)]
    entries = list(document.values())
    tables = [entry for entry in entries if isinstance(entry, list) and entry and isinstance(entry[0], dict)]
    if len(tables) == 1:
        return _by_column(tables[0], origin)
    if all(isinstance(entry, list) for entry in entries) and len(set(map(len, entries))) == 1 and not tables:
        check_size(len(entries[0]), len(entries), origin, MAX_CELLS)
        return list(document.items())
    if all(isinstance(entry, dict) for entry in entries):
        rows = list(dict.fromkeys(key for entry in entries for key in entry))
        if all(map(str.isdecimal, document)) != all(map(str.isdecimal, rows)):  # which of the two are row numbers
            is_by_row = all(map(str.isdecimal, document))
        else:
            is_by_row = len(entries) > len(rows)
        if is_by_row:
            return _by_column(entries, origin)
        check_size(len(rows), len(entries), origin, MAX_CELLS)
        return [(name, [entry.get(row) for row in rows]) for name, entry in document.items()]
    if not any(isinstance(entry, list) for entry in entries):
        return _by_column([document], origin)
    raise _no_table(origin)


def _by_column(records: Iterable[Any], origin: str) -> list[tuple[str, list[Any]]]:
    """Return the columns of records, which are all objects, or all lists of one length. A key may be left out."""
    columns: dict[str | int, list[Any]] = {}
    rows = 0
    for record in records:
        if isinstance(record, list) and (not rows or (0 in columns and len(record) == len(columns))):
            cells: Iterable[tuple[str | int, Any]] = enumerate(record)
        elif isinstance(record, dict) and 0 not in columns:
            cells = _flattened(record, "", _DEEPEST)
        else:
            raise InputError(f"Record {rows + 1:,} of {origin} is not a row like the others. Make each an object.")
        for key, value in cells:
            column = columns.get(key) or columns.setdefault(key, [])
            if len(column) > rows:
                raise InputError(f"Record {rows + 1:,} of {origin} gives {key} twice. Keep one.")
            if len(column) < rows:
                check_size(rows, len(columns), origin, MAX_CELLS)
                column += [None] * (rows - len(column))
            column.append(value)
        rows += 1
    check_size(rows, len(columns), origin, MAX_CELLS)
    return [("" if isinstance(key, int) else key, col + [None] * (rows - len(col))) for key, col in columns.items()]


def _flattened(record: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and depth:
            yield from _flattened(value, f"{prefix}{key}.", depth - 1)
        else:
            yield prefix + key, value


def _no_table(origin: str) -> InputError:
    return InputError(f"{origin} is JSON, but not one table. Save it as a list of records, one for each row.")

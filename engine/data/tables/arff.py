"""Weka's ARFF: declared attributes, and then rows that are dense or sparse."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import pyarrow as pa

from trainreel.engine.data.reading import Reading
from trainreel.engine.data.tables.blocks import lines_of
from trainreel.engine.data.tables.file import TableFile
from trainreel.engine.data.tables.plain_numbers import joined, plain_numbers
from trainreel.engine.data.tables.typed import Field, Strings, Table, check_size
from trainreel.engine.errors import InputError

SUFFIXES = (".arff",)
# Groups are atomic and not possessive, since before 3.11.5 Python matches `(...)*+` wrongly.
START = re.compile(r"(?i)\A(?>(?:[ \t]*+(?:%.*+)?\r?\n)*)\s*@relation\b")
MAX_CELLS = 100_000_000
_CELLS_AT_ONCE = 500_000
_QUOTED = r"""'(?>(?:[^'\\]++|\\.)*)'|"(?>(?:[^"\\]++|\\.)*)\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)")
_CELL = re.compile(rf"""\s*+((?:\d+\s+)?(?:{_QUOTED})|[^,%'"][^,%]*+|)\s*+(,|%.*|$)""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}

_Lines = Iterator[tuple[int, str]]


def read(file: TableFile, settings: Reading) -> Table:
    content, findings = file.utf8(settings)
    stripped = enumerate(map(str.strip, lines_of(content)), 1)
    lines = ((number, line) for number, line in stripped if line and not line.startswith("%"))
    fields = _attributes(lines, file.name)
    check_size(content.count(b"\n"), len(fields), file.name, MAX_CELLS)
    zeros = [field.categories[0] if field.categories else "0" for field in fields]
    numbers: list[int] = []
    pieces = []
    while some := list(islice(lines, max(_CELLS_AT_ONCE // len(fields), 200))):
        numbers += [number for number, _ in some]
        rows = [_row(line, zeros, f"Line {number:,} of {file.name}") for number, line in some]
        pieces.append([pa.array(column, pa.string()) for column in zip(*rows, strict=True)])
    columns = zip(*pieces, strict=True) if pieces else [()] * len(fields)
    filled = [_filled(field, list(column)) for field, column in zip(fields, columns, strict=True)]
    return Table(filled, findings, lines=numbers)


def _attributes(lines: _Lines, origin: str) -> list[Field]:
    """Read the header, up to and with its @data line."""
    fields: list[Field] = []
    for number, line in lines:
        place = f"Line {number:,} of {origin}"
        if line.lower().startswith("@data") and fields:
            return fields
        if line.lower().startswith("@relation"):
            continue
        if (attribute := _ATTRIBUTE.fullmatch(line)) is None:
            raise InputError(f"{place} is not an ARFF declaration such as @attribute age numeric. Correct it.")
        name, kind = _unquoted(attribute[1]), attribute[2]
        if kind.startswith("{"):
            listed = [_unquoted(cell) for cell in _cells(kind[1 : kind.rfind("}")], place)]
            fields.append(Field(name, None, declared="categories", categories=listed))
        elif re.match(r"(?i)numeric|real|integer", kind):
            fields.append(Field(name, None, declared="numbers"))
        elif re.match(r"(?i)string|date", kind):
            fields.append(Field(name, None))
        else:
            raise InputError(f"{place} declares {name} as {kind[:20]}, which is not read. Save the table as CSV.")
    raise InputError(f"{origin} has no attributes followed by @data, as ARFF needs. Save or download it again.")


def _row(line: str, zeros: list[str], place: str) -> list[str]:
    """Return a row's cells. One that a sparse row leaves out is 0, or its attribute's first category."""
    if not line.startswith("{"):
        cells = _cells(line, place)
        if len(cells) == 1 < len(zeros):
            cells = re.findall(rf"{_QUOTED}|\S+", line)
        if len(cells) == len(zeros) + 1 and not cells[-1]:
            cells.pop()
        if len(cells) != len(zeros):
            raise InputError(f"{place} has {len(cells):,} cells, but {len(zeros):,} are declared. Correct it.")
        return list(map(_unquoted, cells))
    row = zeros.copy()
    for cell in filter(None, _cells(line[1 : line.rfind("}")], place)):
        pair = re.fullmatch(r"(\d{1,9})\s+(.+)", cell)
        if pair is None or int(pair[1]) >= len(row):
            raise InputError(f"{place} has {cell[:40]!r}, not an attribute's number and a value. Correct it.")
        row[int(pair[1])] = _unquoted(pair[2])
    return row


def _cells(text: str, place: str) -> list[str]:
    """Cut at the commas that are not quoted."""
    if not re.search("['\"%]", text):
        return [cell.strip() for cell in text.split(",")]
    cells = []
    position = 0
    while match := _CELL.match(text, position):
        cells.append(match[1].strip())
        if match[2] != ",":
            return cells
        position = match.end()
    raise InputError(f"{place} has a stray quote mark. Correct it.")


def _unquoted(cell: str) -> str:
    if not cell.startswith(("'", '"')):
        return cell
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), cell[1:-1])


def _filled(field: Field, pieces: list[Strings]) -> Field:
    strings = partial(pa.chunked_array, pieces, pa.string())
    if field.declared != "numbers":
        return replace(field, content=strings())
    return replace(field, content=joined([plain_numbers(piece) or piece for piece in pieces], strings))

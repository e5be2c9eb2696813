"""Stray cells far from a workbook's table. calamine holds every cell up to the farthest, which may be billions."""

import io
import re
from collections.abc import Iterator
from functools import cache
from typing import IO
from zipfile import ZipFile, is_zipfile

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding
from trainreel.engine.errors import InputError, listing

_MOST_EMPTY_CELLS = 2_000_000
"""That a sheet may span, beyond twenty for each one that is filled."""

_MOST_STRAYS = 100
_PIECE = 2**22
_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>(?!</)')
_LONG_REPEAT = re.compile(rb'number-rows-repeated="\d{6,}"|office:value-type=|</table:table>')


def without_far_cells(file: IO[bytes], origin: str) -> tuple[IO[bytes], list[Finding]]:
    """Return the workbook, or a copy without its few far cells and a warning. If they are many, refuse it."""
    strays: dict[str, list[str]] = {}
    if is_zipfile(file):
        with ZipFile(file) as archive:
            if "content.xml" in archive.namelist():
                _refuse_far_rows(archive, origin)
            sheets = filter(_SHEET.fullmatch, archive.namelist())
            strays = {sheet: far for sheet in sheets if (far := _far_cells(archive, sheet, origin))}
            if strays:
                file = _copy_without(archive, strays)
    file.seek(0)
    names = [name for far in strays.values() for name in far]
    text = f"Skipped cells that lie far from the rest of their sheet: {listing(names)} of {origin}."
    return file, [Finding(kind="far cells", text=text)] if names else []


def _far_cells(archive: ZipFile, sheet: str, origin: str) -> list[str]:
    """Return the names of the cells without which a sheet is of a sensible size."""
    found = [_places(_FILLED_CELL.findall(piece)) for piece in _pieces(archive, sheet, b"row>")]
    rows, columns = np.concatenate([_places([]), *found]).T
    allowed = _MOST_EMPTY_CELLS + 20 * len(rows)
    if not len(rows) or int(rows.max()) * int(columns.max()) <= allowed:
        return []
    is_far = (rows > _end_of_table(rows)) | (columns > _end_of_table(columns))
    names = [_cell_name(row, column) for row, column in zip(rows[is_far], columns[is_far][:_MOST_STRAYS], strict=False)]
    near = int(rows[~is_far].max(initial=0)) * int(columns[~is_far].max(initial=0))
    if near > allowed or np.count_nonzero(is_far) > _MOST_STRAYS:
        corner = _cell_name(rows.max(), columns.max())
        raise InputError(
            f"A sheet of {origin} reaches as far as {corner}, and is nearly all empty. "
            "Copy the table to the top of a new workbook, or save it as CSV."
        )
    return names


def _end_of_table(places: Values) -> int:
    """Return the last row or column before a gap that is larger than all that comes before it."""
    used = np.unique(places)
    gaps = np.flatnonzero(np.diff(used) > np.maximum(used[:-1], 50))
    few_beyond = (used[gap] for gap in gaps if np.count_nonzero(places > used[gap]) <= _MOST_STRAYS)
    return int(next(few_beyond, used[-1]))


def _refuse_far_rows(archive: ZipFile, origin: str) -> None:
    """Refuse an OpenDocument sheet that has a value below a hundred thousand empty rows."""
    is_far = False
    for piece in _pieces(archive, "content.xml", b"row>"):
        for mark in _LONG_REPEAT.findall(piece):
            if is_far and mark.startswith(b"office"):
                raise InputError(f"A sheet of {origin} has a cell far below its table. Delete it, or save it as CSV.")
            is_far = mark.startswith(b"number")


def _copy_without(archive: ZipFile, strays: dict[str, list[str]]) -> IO[bytes]:
    content = io.BytesIO()
    with ZipFile(content, "w") as copy:
        for name in archive.namelist():
            part = archive.read(name)
            if name in strays:
                cells = "|".join(strays[name]).encode()
                part = re.sub(rb'(?s)<((?:\w+:)?c) [^>]*?\br="(?:%b)"[^>]*(?<!/)>.*?</\1>' % cells, b"", part)
            copy.writestr(name, part)
    return content


def _pieces(archive: ZipFile, name: str, ending: bytes) -> Iterator[bytes]:
    """Yield a member's bytes in pieces, each cut after an `ending` where it has one."""
    rest = b""
    with archive.open(name) as file:
        while piece := file.read(_PIECE):
            whole, found, rest = (rest + piece).rpartition(ending)
            if not found:
                whole, rest = rest, b""
            yield whole + found
    yield rest


def _places(cells: list[tuple[bytes, bytes]]) -> Values:
    return np.array([(int(row), _column_number(letters)) for letters, row in cells], np.int32).reshape(-1, 2)


@cache
def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _cell_name(row: int, column: int) -> str:
    letters = ""
    while column:
        column, letter = divmod(column - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{row}"

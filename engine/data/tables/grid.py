"""Finding a table among rows of text (its separator, header and data rows), and making typed columns of it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trainreel.engine.data.findings import Finding
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Array, Shard, Source
from trainreel.engine.data.tables.cells import MISSING_NUMBER, Cells, is_number, typed_columns
from trainreel.engine.errors import InputError, listing

SAMPLE_ROWS = 1000
"""How many of a table's first rows its layout is found from. The header must lie within them."""

MAX_COLUMNS = 20_000
SPACE = " "
_SEPARATORS = ("\t", ";", "|", ",", SPACE)  # ties go to the first
_TAIL = 20
_CELLS_AT_ONCE = 500_000
_TOTAL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum|summe|gesamt|mean|average)\s*:?\s*")


class Row(NamedTuple):
    """The cells of one row, and the line of the file, from 1, on which it begins."""

    line: int
    cells: Sequence[str]


@dataclass(frozen=True)
class TableLayout:
    """A table's column names, the line on which its data begins, and a warning if either is in doubt."""

    names: list[str]
    """One for each column; empty where the header has none."""
    first_line: int
    warning: str = ""


def parse_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Yield the rows that are not blank. `lines` must keep their ends, since a quoted cell may hold one."""
    if separator == SPACE:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    while True:
        try:
            cells = next(reader, None)
        except csv.Error as error:
            cells = [f"\0{error}"]  # harmless above the header, and refused below it
        if cells is None:
            return
        if any(map(str.strip, cells)):
            yield Row(start, cells)
        start = reader.line_num + 1


def find_separator(lines: Sequence[str]) -> tuple[str, float]:
    """Return the separator that cuts the last rows evenly into the most numbers, and their share of the cells."""
    scores = {}
    for separator in _SEPARATORS:
        tail = _tail(list(islice(parse_rows(lines, separator), SAMPLE_ROWS)))
        width = _usual_width(tail)
        even = [row for row in tail if len(row.cells) == width]
        numbers = [cell for row in even for cell in map(str.strip, row.cells) if is_number(cell)]
        if width > 1 and len(even) >= len(tail) * 0.6:
            scores[separator] = (sum(map(len, numbers)) / len(even), len(numbers) / len(even) / width)
    # Spaces also lie within the cells of other tables, so they must give mostly numbers to win.
    if len(scores) > 1 and scores.get(SPACE, (0, 1))[1] < 0.75:
        del scores[SPACE]
    best = max(scores, key=lambda separator: scores[separator][0], default=",")
    return best, scores.get(best, (0, 0))[1]


def find_layout(rows: Sequence[Row], header_row: int | str, origin: str) -> TableLayout:
    """Find the header and the first data row among a table's first rows. `header_row` is `data.header_row`."""
    rows = [Row(row.line, [cell.strip() for cell in row.cells]) for row in rows]
    if not rows:
        raise InputError(f"{origin} has no rows. Choose a table that has some.")
    width = _usual_width(_tail(rows))
    if isinstance(header_row, int) and header_row:
        chosen = [row for row in rows if row.line == header_row]
        if not chosen:
            raise InputError(f"Line {header_row:,} of {origin} is empty or too far down. Change data.header_row.")
        return TableLayout(_header_names(chosen[0], width, rows[-1]), header_row + 1)
    body = [row for row in rows[len(rows) // 2 :] if len(row.cells) == width]
    body = body or [row for row in rows if len(row.cells) == width]
    numeric = [column for column in range(width) if _number_share(row.cells[column] for row in body) >= 0.8]
    used = {column for row in body for column, cell in enumerate(row.cells) if cell}
    start = _first_data_row(rows, numeric, used, width, header_row == "auto")
    if header_row != "auto":
        return TableLayout([""] * width, rows[start].line)
    doubt = not numeric
    if _is_numbered_header(rows[start:], numeric):
        start += 1
        doubt = True
    top = start
    while top and _could_be_header(rows[top - 1], width, used, rows[-1], rows[top] if top < start else None):
        top -= 1
    first_line = rows[start].line if start < len(rows) else rows[-1].line + 1
    if top == start:
        skipped = f", and skipped what lies above line {first_line:,}" if start else ""
        return TableLayout([""] * width, first_line, f"Found no header{skipped}. If there is one, set data.header_row.")
    warning = ""
    if doubt or top or start - top > 1:
        skipped = f", and skipped all else above line {first_line:,}" if start > 1 else ""
        warning = f"Took line {rows[top].line:,} as the header{skipped}. If that is wrong, set data.header_row."
    return TableLayout(_header_names(rows[top], width, rows[-1]), first_line, warning)


def _tail(rows: Sequence[Row]) -> Sequence[Row]:
    return rows[max(len(rows) - _TAIL, len(rows) // 3) :]


def _usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _number_share(cells: Iterable[str]) -> float:
    present = [cell for cell in cells if cell.lower() not in MISSING_NUMBER]
    return sum(map(is_number, present)) / max(len(present), 1)


def _first_data_row(rows: Sequence[Row], numeric: list[int], used: set[int], width: int, has_header: bool) -> int:
    """Return the index of the first data row. `numeric` columns hold numbers, and `used` ones anything."""

    def fits(row: Row) -> bool:
        return len(row.cells) > max(used) and not any(row.cells[width:])

    if not numeric:  # the first full row is the header, unless its words are values that others have too
        full = (index for index, row in enumerate(rows) if fits(row) and all(row.cells[column] for column in used))
        start = next(full, 0)
        first = rows[start].cells
        others = [row.cells for row in rows[start + 1 :] if fits(row) and row.cells != first]
        recurring = sum(
            any(cells[column] == first[column] for cells in others) for column in used if column < len(first)
        )
        return start + 1 if has_header and 2 * recurring <= len(used) else start
    is_data = [fits(row) and _number_share(row.cells[column] for column in numeric) >= 0.5 for row in rows]
    # One row with a number in it may be a title, so it takes a second to confirm.
    confirmed = (index for index in range(len(rows)) if all(is_data[index : index + 2]))
    start = next(confirmed, is_data.index(True) if any(is_data) else 0)

    def belongs(row: Row) -> bool:
        cells = [row.cells[column] for column in numeric] if fits(row) else []
        filled = len([cell for cell in row.cells if cell])
        blank = all(cell.lower() in MISSING_NUMBER for cell in cells) and filled > 1
        return bool(cells) and (blank or (_number_share(cells) >= 0.5 and 2 * filled > len(used)))

    while start and belongs(rows[start - 1]):
        start -= 1
    return start


def _is_numbered_header(rows: Sequence[Row], numeric: list[int]) -> bool:
    """Return whether the first row is a header that looks like data: columns named 0, 1, 2, or by wavelength."""

    def differences(row: Row) -> list[float]:
        cells = [row.cells[column].replace(",", ".") for column in numeric if column < len(row.cells)]
        values = [float(cell) for cell in cells if cell.replace(".", "", 1).isdecimal()]
        return [round(after - before, 6) for before, after in pairwise(values)]

    gaps = differences(rows[0]) if len(rows) >= 3 else []
    if len(gaps) < 2 or not (min(gaps) > 0 or max(gaps) < 0):
        return False
    others = {cell for row in rows[1:] for cell in row.cells if not is_number(cell)}
    named = len(others) < len(rows) / 2 and any(
        cell and not is_number(cell) and cell not in others for cell in rows[0].cells
    )
    evenly_spaced = len(set(gaps)) == 1 and (len(gaps) > 2 or rows[0].cells == ["0", "1", "2"])
    return named or (evenly_spaced and len(set(differences(rows[1]))) > 1)


def _could_be_header(row: Row, width: int, used: set[int], last: Row, below: Row | None) -> bool:
    """Return whether a row could name the columns. If `below` passed for the header, it must be a row of units."""
    names = _header_names(row, width, last)
    filled = [names[column] for column in used if column < len(names) and names[column]]
    if any(names[width:]) or row.cells[0].startswith("\0"):
        return False
    if below is not None:
        is_units = len(set(below.cells)) < len(below.cells) or all(len(cell) <= 6 for cell in below.cells)
        return is_units and below.line == row.line + 1 and len(set(filled)) == len(used) > 2
    return 2 * len(filled) > len(used) or (len(filled) == len(used) - 1 > 0 and not row.cells[0])


def _header_names(row: Row, width: int, last: Row) -> list[str]:
    names = [" ".join(cell.split()) for cell in row.cells]
    if len(names) == width + 1 and (names[0] in ("#", "%") or names[0].endswith(":")):
        names = names[1:]
    if len(names) == width - 1 > 1 and len(last.cells) == width and last.cells[-1]:  # R leaves row names unnamed
        names = ["", *names]
    names[0] = names[0].removeprefix("# ")
    return names + [""] * (width - len(names))


def table_source(path: Path, rows: Iterator[Row], settings: Reading, usual_sign: str | None) -> Source:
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
        raise InputError(f"{origin} has no rows under its header. Add some, or set data.header_row to off.")
    columns = [Cells.of("", pa.chunked_array(column), settings) for column in zip(*pieces, strict=True)]
    kept = [index for index, name in enumerate(layout.names) if name or columns[index].matching(".").any()]
    names = distinct_names(layout.names[index] for index in kept)
    shard = Shard(origin, {}, lines=lines)
    named = [replace(columns[index], name=name) for name, index in zip(names, kept, strict=True)]
    arrays, warnings = typed_columns(named, settings, usual_sign, shard.place)
    if not settings.is_new_data and _ends_in_sums(arrays.values()):
        skipped.append(lines.pop())
        named = [replace(cells, codes=cells.codes[:-1]) for cells in named]
        arrays, warnings = typed_columns(named, settings, usual_sign, shard.place)
    if skipped:
        text = f"Skipped as notes, totals or repeated headers: line {listing(skipped)} of {origin}."
        warnings.append(Finding(kind="skipped lines", text=text))
    if layout.warning:
        warnings.insert(0, Finding(kind="header", text=layout.warning))
    gaps = sorted(set(range(layout.first_line, lines[-1])).difference(lines))
    return Source([Shard(origin, arrays, lines=lines, skipped_lines=gaps)], [path], warnings, is_table=True)


def check_width(columns: int, origin: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{origin} has over {MAX_COLUMNS:,} columns. Save it as .npz or HDF5.")


def distinct_names(names: Iterable[str]) -> list[str]:
    """Make the names unique: a column with none is c1, c2, … by its place, and a repeated one gets a number."""
    found: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        name = name or f"c{number}"
        while name in found:
            name = f"{name}_{number}"
        found[name] = None
    return list(found)


def _ends_in_sums(columns: Iterable[Array]) -> bool:
    """Return whether the last row is the total of the others, in at least two columns and in all but one."""
    is_sum = []
    for column in filter(lambda column: column.is_numeric, columns):
        with suppress(InputError):  # a column that cannot be read
            values = column.head()
            if len(values) > 4 and np.isfinite(values[-1]) and values[-1]:
                is_sum.append(bool(abs(np.nansum(values[:-1]) - values[-1]) <= 1e-3 * abs(values[-1])))
    return is_sum.count(True) >= 2 and is_sum.count(False) <= 1


def _body(rows: Iterator[Row], layout: TableLayout, origin: str, skipped: list[int]) -> Iterator[Row]:
    """Yield the data rows, and add the lines of notes and totals to `skipped`. A row of the wrong width is refused."""
    width = len(layout.names)
    needed = max((column + 1 for column, name in enumerate(layout.names) if name), default=width)
    row = next(rows, None)
    while row is not None:
        cells = row.cells
        following = next(rows, None)
        if cells[0].startswith("\0"):
            raise InputError(f"Line {row.line:,} of {origin} has a stray quote mark ({cells[0][1:]}). Correct it.")
        is_note = (width > 1 and len(cells) == 1) or (width > 2 and len(cells[0]) > 20 and not any(cells[1:]))
        is_total = following is None and any(map(_TOTAL.fullmatch, cells[:2]))
        if is_note or is_total or cells == layout.names or (cells[0].startswith("#") and len(cells) != width):
            skipped.append(row.line)
        elif len(cells) == width:
            yield row
        elif len(cells) >= needed and not any(map(str.strip, cells[width:])):
            yield Row(row.line, [*cells, *[""] * width][:width])
        else:
            raise InputError(
                f"Line {row.line:,} of {origin} has {len(cells):,} cells, but the table has {width:,} columns. "
                "Correct the line, put quotes around cells that hold the separator, or set data.separator."
            )
        row = following

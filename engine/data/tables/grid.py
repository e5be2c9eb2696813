"""Rows of text made into typed columns."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from trainreel.engine.data.source import Array, Shard, Source
from trainreel.engine.data.tables.cells import Cells, typed_columns
from trainreel.engine.data.tables.layout import SAMPLE_ROWS, Row, TableLayout, find_layout
from trainreel.engine.errors import InputError, listing
from trainreel.engine.settings.data import DataSettings

MAX_COLUMNS = 20_000
_CELLS_AT_ONCE = 500_000
_TOTAL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum|summe|gesamt|mean|average)\s*:?\s*")


def table_source(path: Path, rows: Iterator[Row], settings: DataSettings, usual_sign: str | None) -> Source:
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
        pieces.append(
            [pa.array(column, pa.large_string()) for column in zip(*(row.cells for row in piece), strict=True)]
        )
    if not lines:
        raise InputError(f"{origin} has no rows under its header. Add some, or set data.header_row to off.")
    columns = [Cells.of("", pa.chunked_array(column), settings) for column in zip(*pieces, strict=True)]
    kept = [
        (name, cells) for name, cells in zip(layout.names, columns, strict=True) if name or cells.matching(".").any()
    ]
    names = distinct_names([name for name, _ in kept])
    shard = Shard(origin, {}, lines=lines)
    named = [replace(cells, name=name) for name, (_, cells) in zip(names, kept, strict=True)]
    arrays, warnings = typed_columns(named, settings, usual_sign, shard.place)
    if _ends_in_sums(arrays.values()):
        skipped.append(lines.pop())
        named = [replace(cells, codes=cells.codes[:-1]) for cells in named]
        arrays, warnings = typed_columns(named, settings, usual_sign, shard.place)
    if skipped:
        warnings.append(f"Skipped as notes, totals or repeated headers: line {listing(skipped)} of {origin}.")
    if layout.warning:
        warnings.insert(0, layout.warning)
    return Source([Shard(origin, arrays, lines=lines)], [path], warnings, is_table=True)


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

"""The rows under a table's header: which are samples, and which are notes among them."""

import re
from collections.abc import Iterable, Iterator, Sequence

from trainreel.engine.data.findings import Finding
from trainreel.engine.data.tables.cells import is_number
from trainreel.engine.data.tables.layout import TableLayout
from trainreel.engine.data.tables.rows import Row
from trainreel.engine.errors import InputError, listing

TOTAL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum|summe|gesamt|mean|average)\s*:?\s*")
_LONGEST_VALUE = 20


def samples(rows: Iterable[Row], layout: TableLayout, origin: str, notes: list[int]) -> Iterator[Row]:
    """Yield the rows that are samples, each of the table's width, and add the lines of the others to `notes`."""
    for row in rows:
        if _is_note(row, layout):
            notes.append(row.line)
        else:
            yield fitted(row, layout, origin)


def fits(row: Row, layout: TableLayout) -> bool:
    """Return whether a row has a cell for each named column, and nothing beyond the last column."""
    width = len(layout.names)
    if len(row.cells) >= width:
        return not any(map(str.strip, row.cells[width:]))
    return any(layout.names) and not any(layout.names[len(row.cells) :])


def fitted(row: Row, layout: TableLayout, origin: str) -> Row:
    """Return a row with one cell for each column. One that does not fit is refused."""
    width = len(layout.names)
    if row.is_broken:
        raise InputError(f"Line {row.line:,} of {origin} has a stray quote mark ({row.cells[0][1:]}). Correct it.")
    if len(row.cells) == width:
        return row
    if fits(row, layout):
        return Row(row.line, [*row.cells, *[""] * width][:width])
    raise InputError(
        f"Line {row.line:,} of {origin} has {len(row.cells):,} cells, but the table has {width:,} columns. "
        "Correct the line, put quotes around cells that hold the separator, or set data.separator."
    )


def skipped_finding(lines: Sequence[int], origin: str) -> list[Finding]:
    """Return the warning that these lines were skipped, if there are any."""
    text = f"Skipped as notes, totals or repeated headers: line {listing(lines)} of {origin}."
    return [Finding(kind="skipped lines", text=text)] if lines else []


def no_rows(origin: str) -> InputError:
    return InputError(f"{origin} has no rows under its header. Add some, or set data.header_row to off.")


def _is_note(row: Row, layout: TableLayout) -> bool:
    """Say whether a row among the samples is a comment, a repeat of the header, or a sentence alone on its line."""
    cells, width = row.cells, len(layout.names)
    if row.is_broken:
        return False
    if len(cells) != width and (len(cells) == 1 or cells[0].startswith("#")):
        return True
    if cells[0].strip() == layout.names[0] and [" ".join(cell.split()) for cell in cells] == layout.names:
        return True
    return width > 2 and len(cells[0]) > _LONGEST_VALUE and not any(cells[1:]) and not is_number(cells[0].strip())

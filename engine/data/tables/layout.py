"""Finding a table's header and first data row.

Stored runs of every version of the rules depend on what this finds, so it must not change. `extent.py` builds on it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import pairwise

from trainreel.engine.data.findings import Finding
from trainreel.engine.data.tables.cells import MISSING_NUMBER, is_number
from trainreel.engine.data.tables.rows import Row, last_rows, usual_width
from trainreel.engine.errors import InputError

MAX_COLUMNS = 20_000


@dataclass(frozen=True)
class TableLayout:
    """A table's column names, where its header and its data begin, and which columns hold what."""

    names: list[str]
    """One for each column; empty where the header has none."""
    first_line: int
    _: KW_ONLY
    header_line: int | None
    numeric: list[int]
    """The columns that hold numbers."""
    used: set[int]
    """The columns that hold anything."""
    is_doubtful: bool = False

    def findings(self, rows: Sequence[Row], header_row: int | str) -> list[Finding]:
        """Say what was taken for the header, if that is in doubt or other rows were skipped for it."""
        skips = any(row.line < self.first_line and row.line != self.header_line for row in rows)
        if header_row != "auto" or not (skips or self.is_doubtful or self.header_line is None):
            return []
        text = "Found no header" if self.header_line is None else f"Took line {self.header_line:,} as the header"
        if skips:
            text += f", and skipped all {'else ' if self.header_line else ''}above line {self.first_line:,}"
        return [Finding(kind="header", text=f"{text}.", setting="data.header_row")]


def find_layout(rows: Sequence[Row], header_row: int | str, origin: str) -> TableLayout:
    """Find the header and the first data row among a table's first rows. `header_row` is `data.header_row`."""
    rows = [Row(row.line, [cell.strip() for cell in row.cells]) for row in rows]
    if not rows:
        raise InputError(f"{origin} has no rows. Choose a table that has some.")
    width = usual_width(last_rows(rows))
    body = [row for row in rows[len(rows) // 2 :] if len(row.cells) == width]
    body = body or [row for row in rows if len(row.cells) == width]
    numeric = [column for column in range(width) if _number_share(row.cells[column] for row in body) >= 0.8]
    used = {column for row in body for column, cell in enumerate(row.cells) if cell}
    layout = partial(TableLayout, numeric=numeric, used=used)
    if isinstance(header_row, int) and header_row:
        chosen = [row for row in rows if row.line == header_row]
        if not chosen:
            raise InputError(f"Line {header_row:,} of {origin} is empty or too far down. Change data.header_row.")
        return layout(_header_names(chosen[0], width, rows[-1]), header_row + 1, header_line=header_row)
    start = _first_data_row(rows, numeric, used, width, header_row == "auto")
    if header_row != "auto":
        return layout([""] * width, rows[start].line, header_line=None)
    doubt = not numeric
    if _is_numbered_header(rows[start:], numeric):
        start += 1
        doubt = True
    top = start
    while top and _could_be_header(rows[top - 1], width, used, rows[-1], rows[top] if top < start else None):
        top -= 1
    first_line = rows[start].line if start < len(rows) else rows[-1].line + 1
    if top == start:
        return layout([""] * width, first_line, header_line=None)
    return layout(_header_names(rows[top], width, rows[-1]), first_line, header_line=rows[top].line, is_doubtful=doubt)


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
    if any(names[width:]) or row.is_broken:
        return False
    if below is not None:
        is_units = len(set(below.cells)) < len(below.cells) or all(len(cell) <= 6 for cell in below.cells)
        return is_units and below.line == row.line + 1 and len(set(filled)) == len(used) > 2
    return 2 * len(filled) > len(used) or (len(filled) == len(used) - 1 > 0 and not row.cells[0])


def _header_names(row: Row, width: int, last: Row) -> list[str]:
    """Return the names that a header row gives to `width` columns. `last` is the last of the rows that were seen."""
    names = [" ".join(cell.split()) for cell in row.cells]
    if len(names) == width + 1 and (names[0] in ("#", "%") or names[0].endswith(":")):
        names = names[1:]
    if len(names) == width - 1 > 1 and len(last.cells) == width and last.cells[-1]:  # R leaves row names unnamed
        names = ["", *names]
    names[0] = names[0].removeprefix("# ")
    return names + [""] * (width - len(names))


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

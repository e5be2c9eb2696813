"""A text's rows of cells, and the separator that cuts them."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from trainreel.engine.data.tables.cells import is_number

SAMPLE_ROWS = 1000
"""How many of a table's first rows its layout is found from. The header must lie within them."""

SPACE = " "
NAMED_SEPARATORS = {"tab": "\t", "space": SPACE}
_SEPARATORS = ("\t", ";", "|", ",", SPACE)  # ties go to the first
_TAIL = 20


class Row(NamedTuple):
    """The cells of one row, and the line of the file, from 1, on which it begins."""

    line: int
    cells: Sequence[str]

    @property
    def is_broken(self) -> bool:
        """Whether its quote marks do not pair up. Its only cell then says how."""
        return self.cells[0].startswith("\0")

    @property
    def last_line(self) -> int:
        return self.line + sum(cell.count("\n") for cell in self.cells)

    @property
    def filled(self) -> int:
        """The number of cells that are not blank."""
        return sum(map(bool, map(str.strip, self.cells)))


def parse_rows(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Row]:
    """Yield the rows that are not blank. `lines` must keep their ends, since a quoted cell may hold one."""
    if separator == SPACE:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = first_line
    while True:
        try:
            cells = next(reader, None)
        except csv.Error as error:
            cells = [f"\0{error}"]  # harmless above the header, and refused below it
        if cells is None:
            return
        if any(map(str.strip, cells)):
            yield Row(start, cells)
        start = reader.line_num + first_line


def find_separator(lines: Sequence[str], trim: Callable[[list[Row]], Sequence[Row]] = list) -> tuple[str, float]:
    """Return the separator that cuts the last rows evenly into the most numbers, and their share of the cells.

    `trim` takes from the rows what lies below the table.
    """
    scores = {}
    for separator in _SEPARATORS:
        tail = last_rows(trim(list(islice(parse_rows(lines, separator), SAMPLE_ROWS))))
        width = usual_width(tail)
        even = [row for row in tail if len(row.cells) == width]
        numbers = [cell for row in even for cell in map(str.strip, row.cells) if is_number(cell)]
        if width > 1 and len(even) >= len(tail) * 0.6:
            scores[separator] = (sum(map(len, numbers)) / len(even), len(numbers) / len(even) / width)
    # Spaces also lie within the cells of other tables, so they must give mostly numbers to win.
    if len(scores) > 1 and scores.get(SPACE, (0, 1))[1] < 0.75:
        del scores[SPACE]
    best = max(scores, key=lambda separator: scores[separator][0], default=",")
    return best, scores.get(best, (0, 0))[1]


def last_rows(rows: Sequence[Row]) -> Sequence[Row]:
    """Return the last few rows of a sample, which are the least likely to be titles or a header."""
    return rows[max(len(rows) - _TAIL, len(rows) // 3) :]


def usual_width(rows: Sequence[Row]) -> int:
    """Return the commonest number of cells in these rows. A tie goes to the larger."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)

"""A page of a source's rows, as they were read."""

from dataclasses import dataclass

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.exploring.ranges import read_ranges, rows_in
from trainreel.engine.data.names import label_name
from trainreel.engine.data.source import Source

PAGE_ROWS = 100
_MOST_ARRAY_VALUES = 200
"""An array's row with more values than this is left out, as images and signals are."""
_LONGEST_CELL = 200


@dataclass(frozen=True, eq=False, kw_only=True)
class RowPage:
    """Consecutive rows of the data. A cell becomes text only when it is asked for, since a table may be very wide."""

    first: int
    rows: int
    """Of all the pages together."""
    numbers: list[int]
    """Each row's line in its table, or else its number from 1."""
    has_lines: bool
    heads: list[str]
    columns: list[Values]
    left_out: list[str]
    """The arrays that do not fit in such a table."""

    def text(self, row: int, column: int) -> str:
        """Return a cell with all its digits, or "" if it is missing."""
        value = self.columns[column][row]
        if isinstance(value, np.floating):
            return "" if np.isnan(value) else str(value).removesuffix(".0")
        return label_name(value)[:_LONGEST_CELL]


def row_page(source: Source, first: int, beside: str | None = None) -> RowPage:
    """Read a page from the row `first`. It has the arrays with as many rows as `beside`, or else as the first one."""
    shard = source.shards[0]
    rows = rows_in(source, beside if beside and beside in shard.arrays else next(iter(shard.arrays)))
    first = min(first, max(rows - 1, 0) // PAGE_ROWS * PAGE_ROWS)
    wanted = slice(first, min(first + PAGE_ROWS, rows))
    heads, columns, left_out = [], [], []
    if shard.files:
        heads.append("File")
        columns.append(np.array(shard.files[wanted], object))
    for name, array in shard.arrays.items():
        is_picture = np.count_nonzero(np.array(array.shape[1:]) > 1) > 1
        if is_picture or array.width > _MOST_ARRAY_VALUES or rows_in(source, name) != rows:
            left_out.append(name)
        elif rows:
            heads += [name] if array.width == 1 else [f"{name}[{place}]" for place in range(array.width)]
            columns += list(read_ranges(source, name, [wanted]).T)
    has_lines = len(shard.lines) == rows
    numbers = [int(line) for line in shard.lines[wanted]] if has_lines else [*range(first + 1, wanted.stop + 1)]
    return RowPage(
        first=first, rows=rows, numbers=numbers, has_lines=has_lines, heads=heads, columns=columns, left_out=left_out
    )

"""What delimited text and a workbook's sheet share: rows of cells, with a table somewhere among them."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.tables.body import samples
from trainreel.engine.data.tables.extent import FOOTER_ROWS, footer_start
from trainreel.engine.data.tables.layout import TableLayout
from trainreel.engine.data.tables.rows import Row


@dataclass(frozen=True)
class Grid:
    """A table's layout, with the name of its file and the settings that it is read by."""

    layout: TableLayout
    origin: str
    settings: Reading

    def samples(self, rows: Iterable[Row], notes: list[int]) -> Iterator[Row]:
        """Yield the samples among rows from the middle of the table, and add the other rows' lines to `notes`."""
        return samples(rows, self.layout, self.origin, notes)

    def last_samples(self, rows: Iterable[Row], notes: list[int]) -> Iterator[Row]:
        """Yield the samples among rows that reach to the end of the file, and so may end in a footer."""
        held: deque[Row] = deque()

        def all_but_the_last() -> Iterator[Row]:
            for row in rows:
                held.append(row)
                if len(held) > FOOTER_ROWS:
                    yield held.popleft()

        yield from self.samples(all_but_the_last(), notes)
        last = list(held)
        markers = {marker for name in self.layout.names for marker in self.settings.missing_texts(name)}
        end = footer_start(last, self.layout, markers, is_new_data=self.settings.is_new_data)
        yield from self.samples(last[:end], notes)
        notes += [row.line for row in last[end:]]

    def skipped_lines(self, lines: Values, continued: Sequence[int] = ()) -> list[int]:
        """Return the lines from the header to the last sample that neither begin a sample nor continue one."""
        layout = self.layout
        is_skipped = np.ones(max([lines[-1], *continued[-1:]]) + 1, bool)
        is_skipped[: layout.header_line + 1 if layout.header_line else layout.first_line] = False
        is_skipped[lines] = is_skipped[list(continued)] = False
        skipped: list[int] = np.flatnonzero(is_skipped).tolist()
        return skipped

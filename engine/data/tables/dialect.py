"""How a delimited text is cut into a table, and a quick way to read further short texts that are cut alike."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from trainreel.engine.data.findings import Finding
from trainreel.engine.data.tables import orange
from trainreel.engine.data.tables.blocks import line_offset, lines_of
from trainreel.engine.data.tables.layout import TableLayout
from trainreel.engine.data.tables.plain_numbers import joined, plain_numbers
from trainreel.engine.data.tables.rows import parse_rows
from trainreel.engine.data.tables.typed import Field, Numbers, Table

_SHORT_BYTES = 2**20
_DIGITS = re.compile(r"[\d.]")


@dataclass(frozen=True)
class Dialect:
    """A text's separator and layout.

    Finding them takes most of the time of reading a short text, so a folder of recordings reuses them from file to
    file.
    """

    separator: str
    layout: TableLayout
    findings: Sequence[Finding]
    declared: orange.Header | None
    heading: bytes
    """The lines from the header to the first sample."""

    @property
    def usual_sign(self) -> str | None:
        """The decimal sign to assume for 1.234 if no cell proves one. With None, the user has to choose."""
        return None if self.separator == ";" else "."  # semicolons come from where 1.234 may well be a thousand

    def read_alike(self, content: bytes, findings: Sequence[Finding]) -> Table | None:
        """Return the table of a text with this heading and only plain samples below it, and for any other None.

        In plain samples the same columns are numbers, the first cell is filled, and the last row is like the first.
        """
        layout = self.layout
        has_titles_alone = layout.first_line > 1 and not layout.header_line
        if self.declared or has_titles_alone or not layout.numeric or len(content) > _SHORT_BYTES:
            return None
        if heading_of(content, layout) != self.heading:
            return None
        body = lines_of(content, line_offset(content, layout.first_line))
        rows = list(parse_rows(body, self.separator, layout.first_line))
        if not rows or rows[-1].line != layout.first_line + len(rows) - 1:
            return None
        if any(len(row.cells) != len(layout.names) or not row.cells[0] for row in rows):
            return None
        fields = []
        for number, cells in enumerate(zip(*(row.cells for row in rows), strict=True)):
            strings = pa.array(cells, pa.string())
            column = joined([plain_numbers(strings) or strings], partial(pa.chunked_array, [strings]))
            if number in layout.numeric:
                is_plain = isinstance(column, Numbers) and not np.isnan(column.values[[0, -1]]).any()
            else:
                is_plain = _DIGITS.sub("", cells[0]) == _DIGITS.sub("", cells[-1])
            if not is_plain:
                return None
            fields.append(Field(layout.names[number], column))
        lines = np.arange(layout.first_line, rows[-1].line + 1)
        return Table(fields, [*findings, *self.findings], lines=lines, usual_sign=self.usual_sign, may_end_in_sums=True)


def heading_of(content: bytes, layout: TableLayout) -> bytes:
    """Return the lines of a text from its header to just before its first sample."""
    return content[line_offset(content, layout.header_line or 1) : line_offset(content, layout.first_line)]

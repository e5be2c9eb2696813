"""Where a table begins and ends, among the notes that people put above and below it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median_low

from trainreel.engine.data.tables.body import TOTAL, fits
from trainreel.engine.data.tables.cells import MISSING_NUMBER, is_number
from trainreel.engine.data.tables.layout import TableLayout, check_width, find_layout
from trainreel.engine.data.tables.rows import SAMPLE_ROWS, Row
from trainreel.engine.errors import InputError

FOOTER_ROWS = 300
"""The most rows of notes that are looked for below a table."""

_PREAMBLE_ROWS = 200
_STATISTIC = re.compile(
    r"(?i)\s*(min|max|minimum|maximum|median|count|avg|sd|variance|(std?|standard)\.? ?(dev|deviation)?)[.:]?\s*"
)
_FIRST_CELLS = 50  # enough of a row to tell it from a note


def locate_table(sample: Sequence[Row], header_row: int | str, origin: str) -> TableLayout:
    """Find the layout of the table among a file's first rows. `header_row` is `data.header_row`."""
    check_width(max((len(row.cells) for row in sample), default=0), origin)
    rows = [Row(row.line, [cell.strip() for cell in row.cells]) for row in without_footer(sample)]
    layout = find_layout(rows, header_row, origin)
    if header_row == "auto" and (header := _header_below_notes(rows, layout)):
        layout = find_layout(rows[header:], header_row, origin)
    elif header_row == "auto":
        layout = _with_header_above_gaps(rows, layout, origin)
    first = next((row for row in rows if row.line >= layout.first_line), None)
    if layout.header_line and first and not "".join(first.cells).strip("-–—"):  # a rule, or a row of no units
        return replace(layout, first_line=first.line + 1)
    return layout


def without_footer(rows: Sequence[Row]) -> Sequence[Row]:
    """Return the rows up to the last that is as full, and has as many numbers, as most. It may drop real rows too."""
    counts = [(row.filled, sum(is_number(cell.strip()) for cell in row.cells[:_FIRST_CELLS])) for row in rows]
    if len(several := [count for count in counts if count[0] > 1]) < 3:
        return rows
    filled, numbers = (median_low(column) for column in zip(*several, strict=True))
    usual = [index for index, count in enumerate(counts) if count[0] >= filled and count[1] >= numbers]
    return rows[: usual[-1] + 1] if usual and usual[-1] > 1 else rows


def refuse_late_header(layout: TableLayout, last: Sequence[Row], origin: str, *, is_uncut: bool = False) -> None:
    """Refuse a long file whose first rows are all notes. `last` are its last rows, cut by their own separator.

    `is_uncut` says that the first rows' separator does not cut them at all.
    """
    rows = without_footer(last)
    found = 1 if is_uncut else len(layout.used | {column for column, name in enumerate(layout.names) if name})
    is_wider = len(rows) > 2 and found <= 2 and median_low(row.filled for row in rows) > found
    if is_wider and (is_uncut or not layout.numeric) and any(is_number(cell.strip()) for cell in rows[-1].cells):
        raise InputError(
            f"{origin} has no header within its first {SAMPLE_ROWS:,} rows, which is as far as it is looked for. "
            "Delete the notes above the table, or give the header's line in data.header_row."
        )


def footer_start(rows: Sequence[Row], layout: TableLayout, markers: Collection[str], *, is_new_data: bool) -> int:
    """Return the index, among a file's last rows, at which notes and totals begin; their number if there are none.

    `markers` are the texts in `data.missing`, in lower case.
    """
    judge = _FooterJudge(rows, layout, markers, is_new_data=is_new_data)
    start = len(rows)
    while start and not judge.is_sample(rows[start - 1]):
        start -= 1
    after_gap = [False, *(below.line > above.last_line + 1 for above, below in pairwise(rows))]
    is_double_spaced = 2 * sum(after_gap[:start]) > start > 1
    for index in range(start, len(rows)):
        if (after_gap[index] and not is_double_spaced) or judge.is_total(rows[index]) or judge.is_remark(rows[index]):
            return index
    return len(rows)


class _FooterJudge:
    """Tells whether one of a file's last rows is a sample, a total or a remark."""

    def __init__(
        self, rows: Sequence[Row], layout: TableLayout, markers: Collection[str], *, is_new_data: bool
    ) -> None:
        self._layout, self._is_new_data = layout, is_new_data
        self._missing = MISSING_NUMBER.union(markers)
        labels = [cell.strip() for row in rows for cell in row.cells[:2] if _is_summary(cell)]
        once = {label for label in labels if labels.count(label) == 1}  # others are categories, as "average" may be
        self._totals = set(filter(TOTAL.fullmatch, once))
        for pair in pairwise(rows):  # one row alone may well be about someone called Max
            if all(found := [once.intersection(map(str.strip, row.cells[:2])) for row in pair]):
                self._totals.update(*found)

    def is_sample(self, row: Row) -> bool:
        """Return whether a row is, or was meant to be, one of the table's."""
        if row.is_broken:
            return True
        if self.is_total(row) or _is_labelled(row):
            return False
        if not fits(row, self._layout):
            return 2 * sum(is_number(cell.strip()) for cell in row.cells) > len(row.cells)
        numbers, strays = self._numbers_and_strays(row)
        is_full = self._is_new_data or 2 * row.filled > len(self._layout.used)
        return numbers > strays or (not strays and is_full)

    def is_total(self, row: Row) -> bool:
        """Say whether a row is labelled as a total. In new data, the label must be in a column of numbers."""
        labels = [column for column, cell in enumerate(row.cells[:2]) if cell.strip() in self._totals]
        return any(column in self._layout.numeric for column in labels) if self._is_new_data else bool(labels)

    def is_remark(self, row: Row) -> bool:
        """Return whether a row is a note even with no empty line above it."""
        numbers, strays = self._numbers_and_strays(row)
        is_scant = not fits(row, self._layout) or 2 * row.filled <= len(self._layout.used)
        return (is_scant and not numbers and strays > 0) or (_is_labelled(row) and (is_scant or strays > 0))

    def _numbers_and_strays(self, row: Row) -> tuple[int, int]:
        """Count the numbers, and the other texts, that a row has in the columns of numbers."""
        cells = [row.cells[column].strip() for column in self._layout.numeric if column < len(row.cells)]
        are_numbers = [is_number(cell) for cell in cells if cell.lower() not in self._missing]
        return sum(are_numbers), are_numbers.count(False)


def _is_summary(cell: str) -> bool:
    return bool(TOTAL.fullmatch(cell) or _STATISTIC.fullmatch(cell))


def _is_labelled(row: Row) -> bool:
    """Return whether a row begins like "Source:" or "a: the first reading", and holds little else."""
    return ": " in f"{row.cells[0]} " and sum(is_number(cell.strip()) for cell in row.cells[:_FIRST_CELLS]) < 2


def _with_header_above_gaps(rows: Sequence[Row], layout: TableLayout, origin: str) -> TableLayout:
    """Return the layout with a header that was missed because half-empty rows lie between it and the numbers.

    Those rows are a row of units, or samples whose numbers are all missing. Without such a header, return the layout as
    it is.
    """

    def lacks_numbers(row: Row) -> bool:
        is_whole = len(row.cells) == len(layout.names)
        return is_whole and all(row.cells[column].lower() in MISSING_NUMBER for column in layout.numeric)

    top = start = sum(row.line < layout.first_line for row in rows)
    while top and lacks_numbers(rows[top - 1]):
        top -= 1
    first_sample = top
    if not layout.numeric or start == len(rows) or (layout.header_line and top == start):
        return layout
    may_be_units = top > 1 and rows[top - 1].filled < len(layout.used) and rows[top - 1].line == rows[top - 2].line + 1
    if may_be_units and layout.header_line is None:
        top -= 1
    if not 0 < top < start:
        return layout
    found = find_layout([*rows[:top], *rows[start:]], "auto", origin)
    may_lack_a_name = top == first_sample and layout.header_line is None  # as an index does
    if found.header_line is None or rows[top - 1].filled < len(layout.used) - may_lack_a_name:
        return layout
    return replace(found, first_line=rows[first_sample].line)


def _header_below_notes(rows: Sequence[Row], layout: TableLayout) -> int:
    """Return the index of a header that lies below notes with numbers in them, which passed for data; or else 0."""
    found = samples = 0
    for index, row in enumerate(rows[: min(_PREAMBLE_ROWS, len(rows) - 1)]):
        if (samples or row.line >= layout.first_line) and _names_the_columns(index, rows, layout):
            is_apart = index > 0 and row.line > rows[index - 1].last_line + 1 and samples < len(rows) - index
            is_units = found > 0 and found == index - 1
            # An instrument's file may begin with a table of one row, about the site.
            if not is_units and (is_apart or samples <= min(len(layout.numeric) - 1, 1)):
                found = index
        samples += _is_whole_sample(row, layout)
    return found


def _names_the_columns(index: int, rows: Sequence[Row], layout: TableLayout) -> bool:
    """Return whether a row has a different word above each column of numbers, and is like no other row."""
    cells = rows[index].cells
    if not layout.numeric or len(cells) <= max(layout.used) or _is_labelled(rows[index]):
        return False
    words = [cells[column] for column in layout.numeric if column or cells[column]]  # an index has no name
    if not words or any(is_number(word) or word.lower() in MISSING_NUMBER for word in words):
        return False
    below = [row.cells for row in rows[index + 1 :] if len(row.cells) > max(layout.used) and row.cells != cells]
    recurs = any(other[column] == cells[column] != "" for other in below for column in layout.used)
    is_repeated = any(row.cells == cells for row in rows[:index])
    return len(set(words)) == len(words) and not recurs and not is_repeated


def _is_whole_sample(row: Row, layout: TableLayout) -> bool:
    if len(row.cells) <= max(layout.used) or row.cells[0].endswith((":", "=")):
        return False
    return all(row.cells[column] for column in layout.used) and all(
        is_number(row.cells[column]) for column in layout.numeric
    )

"""The quick way to read a column whose texts are all plain numbers, as most are. `cells.py` reads the others."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainreel.engine.arrays import Values
from trainreel.engine.data.tables.cells import MISSING_NUMBER
from trainreel.engine.data.tables.typed import Numbers, Strings

_TRIED_FIRST = 16  # pyarrow is slow to fail on many cells
_MAY_BE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
_MISSING = pa.array(sorted(MISSING_NUMBER))


class PlainNumbers(NamedTuple):
    """Some rows of a column that were read as numbers. Its fields are as in `Numbers`."""

    values: Values
    sign: str | None
    proves_sign: bool


def plain_numbers(cells: Strings) -> PlainNumbers | None:
    """Return the cells as numbers, unless one has thousands, a leading zero, or anything else that needs judging."""
    sign = "."
    if (values := _cast(cells)) is None:
        if len(cells) > _TRIED_FIRST and plain_numbers(cells[:_TRIED_FIRST]) is None:
            return None
        cells = pc.utf8_trim_whitespace(cells)
        cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), _MISSING), None, cells)
        if _any_has(cells, ",") and not _any_has(cells, "."):
            cells, sign = pc.replace_substring(cells, ",", "."), ","
        if (values := _cast(cells)) is None:
            return None
    for some in (cells[:_TRIED_FIRST], cells):
        fractions = some.filter(pc.match_substring(some, "."))
        if len(fractions) and not pc.all(pc.match_substring_regex(fractions, _MAY_BE_THOUSANDS)).as_py():
            return PlainNumbers(values, sign, proves_sign=True)
    if len(fractions):
        return PlainNumbers(values, sign, proves_sign=False)
    has_leading_zero = pc.any(pc.and_(pc.starts_with(cells, "0"), pc.not_equal(cells, "0"))).as_py()
    return None if has_leading_zero else PlainNumbers(values, None, proves_sign=False)


class GrowingColumn:
    """A column that is put together from pieces as they come, so that none is held twice."""

    def __init__(self, most_rows: int) -> None:
        self._values = np.empty(most_rows)  # which takes memory only where it is written
        self._rows = 0
        self._signs: set[str | None] = set()
        self._proves_sign = False
        self._texts: list[Strings] = []

    def add(self, piece: PlainNumbers | Strings) -> None:
        if not isinstance(piece, PlainNumbers):
            self._texts.append(piece)
            return
        self._values[self._rows : self._rows + len(piece.values)] = piece.values
        self._rows += len(piece.values)
        self._signs.add(piece.sign)
        self._proves_sign |= piece.proves_sign

    def whole(self, written: Callable[[], Strings]) -> Numbers | Strings:
        """Return the column. It is numbers only if every piece is, with one decimal sign."""
        if not self._signs:
            return pa.chunked_array(self._texts, pa.string())
        signs = self._signs - {None}
        if self._texts or len(signs) > 1:
            return written()
        return Numbers(self._values[: self._rows], written, next(iter(signs), None), self._proves_sign)


def joined(pieces: Sequence[PlainNumbers | Strings], written: Callable[[], Strings]) -> Numbers | Strings:
    """Return the column that has these pieces."""
    column = GrowingColumn(sum(len(piece.values) for piece in pieces if isinstance(piece, PlainNumbers)))
    for piece in pieces:
        column.add(piece)
    return column.whole(written)


def _cast(cells: Strings) -> Values | None:
    try:
        cells[:_TRIED_FIRST].cast(pa.float64())
        return np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def _any_has(cells: Strings, sign: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, sign)).as_py())

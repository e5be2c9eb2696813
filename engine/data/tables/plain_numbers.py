"""Reading a column of texts that are plainly numbers, which most columns are, without looking at each in turn."""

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
    """Some rows of a column of `Numbers`."""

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


def joined(pieces: Sequence[PlainNumbers | Strings], written: Callable[[], Strings]) -> Numbers | Strings:
    """Join the pieces of a column. It is numbers only if every piece is, with one decimal sign."""
    numbers = [piece for piece in pieces if isinstance(piece, PlainNumbers)]
    if not numbers:
        return pa.chunked_array(pieces, pa.string())
    signs = {piece.sign for piece in numbers if piece.sign}
    if len(numbers) < len(pieces) or len(signs) > 1:
        return written()
    values = np.concatenate([piece.values for piece in numbers])
    return Numbers(values, written, next(iter(signs), None), any(piece.proves_sign for piece in numbers))


def _cast(cells: Strings) -> Values | None:
    try:
        cells[:_TRIED_FIRST].cast(pa.float64())
        return np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def _any_has(cells: Strings, sign: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, sign)).as_py())

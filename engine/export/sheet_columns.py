"""Predictions as the columns of a table on screen. A cell is worded only when it is looked at. No torch."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from trainreel.engine.arrays import Values
from trainreel.engine.data.source import Array, Texts, column_of
from trainreel.engine.errors import InputError

Role = Literal["id", "name", "answer", "actual", "flag", "own", "detail"]


@dataclass(frozen=True)
class SheetColumn:
    """A column's heading, and a number for each row, which it is sorted by and worded from."""

    heading: str
    values: Values
    words: Callable[[Any], str]
    role: Role
    _: KW_ONLY
    texts: Values | None = None
    """For a column of text, its distinct texts. `values` are then indices into these."""

    def text(self, place: int) -> str:
        return self.words(self.values[place])

    def order(self, *, is_falling: bool) -> Values:
        """Return the places sorted by this column. Empty cells come last, and equal ones keep their order."""
        keys = self.values if self.texts is None else _ranks(self.texts)[self.values]
        return np.argsort(-keys.astype(np.float64) if is_falling else keys, kind="stable")


def answer_column(heading: str, values: Values, role: Role, *, is_share: bool = False) -> SheetColumn:
    """Return a column of a model's answers, or of what goes with them."""
    if values.dtype == object:
        coded = pa.array(values, pa.large_string()).dictionary_encode()
        distinct = coded.dictionary.to_numpy(zero_copy_only=False)
        return text_column(heading, Texts(distinct, coded.indices.to_numpy()), role)
    if role == "actual":
        return SheetColumn(heading, values, lambda value: answer_text(value) if value == value else "", role)
    return SheetColumn(heading, values, share_text if is_share else answer_text, role)


def own_column(heading: str, array: Array, rows: Values) -> SheetColumn:
    """Return these rows of one of a table's columns."""
    column = column_of(array)
    if column.holds == "numbers" and array.dtype.kind == "f":
        with suppress(InputError):  # a flaw in a column that the model does not read
            return number_column(heading, array.head()[rows])
    distinct, codes = column.written()
    return text_column(heading, Texts(distinct, codes[rows]), "own")


def text_column(heading: str, cells: Texts, role: Role) -> SheetColumn:
    return SheetColumn(heading, cells.codes, lambda code: cells.distinct[code] or "", role, texts=cells.distinct)


def number_column(heading: str, values: Values) -> SheetColumn:
    return SheetColumn(heading, values, _exact, "own")


def share_text(share: float) -> str:
    """Word a probability. One that is not 0 or 1 is never rounded to that."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "< 0.1%" if share < 0.5 else "> 99.9%"
    return f"{share:.1%}" if share == share else "nan"


def answer_text(value: float) -> str:
    return f"{value:.4g}" if abs(value) < 1e3 or abs(value) >= 1e12 else f"{value:,.0f}"


def _exact(value: Any) -> str:
    """Word a stored number with just the digits that it has."""
    return "" if value != value else str(value + 0).removesuffix(".0")


def _ranks(texts: Values) -> Values:
    """Return a number for each text that sorts it: by its value if all are numbers, and else by its letters."""
    plain = [(text or "").strip().casefold() for text in texts.tolist()]
    with suppress(ValueError):
        return np.array([float(text or "nan") for text in plain])
    ranks = {text: rank for rank, text in enumerate(sorted(set(plain)))}
    return np.array([ranks[text] if text else np.nan for text in plain])

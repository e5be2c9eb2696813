"""What the readers of times share: the columns that they read, and the times that they give."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import words_of
from trainreel.engine.data.source import Column, Shard, column_of
from trainreel.engine.data.timing import DateOrder, Form
from trainreel.engine.errors import InputError

MOST = 0.9
"""The share of a column's cells that must be spelt in some way for the column to be read so."""
_SAMPLE_SIZE = 200


@dataclass(frozen=True, kw_only=True)
class Stamps:
    """Each row's time as it was written, before any zone is applied."""

    times: Values
    """Float64, with NaN for a row that has none."""
    kind: Literal["dates", "numbers"] = "dates"
    form: Form = "text"
    offsets: Values | None = None
    """The seconds by which each time says that it is ahead of UTC, or NaN. None if no time says so."""
    zone: str | None = None
    """The zone that the file itself gives for times that it stores in UTC."""
    date_order: DateOrder | None = None
    findings: Sequence[Finding] = ()


@dataclass(frozen=True)
class TimeColumn:
    """A column that may hold times, or a part of each."""

    table: Shard
    name: str

    @property
    def facts(self) -> Column:
        return column_of(self.table.arrays[self.name])

    @property
    def words(self) -> set[str]:
        return set(words_of(self.name))

    @cached_property
    def numbers(self) -> Values | None:
        """Its values, if they are all numbers, even with leading zeros. Do not change them."""
        array = self.table.arrays[self.name]
        if array.is_numeric:
            try:
                return np.asarray(array.head(), np.float64)
            except InputError:  # some cell is no number, which reading it as text will point out
                return None
        texts, codes = self.encoded
        if not pc.all(pc.match_substring_regex(texts, r"^\d*$")).as_py():
            return None
        values = pc.if_else(pc.equal(texts, ""), "nan", texts).cast(pa.float64())
        return np.asarray(values.to_numpy()[codes])

    @cached_property
    def encoded(self) -> tuple[Any, Values]:
        """Its different texts as a pyarrow array, with "" for missing, and each row's place among them."""
        if self.table.arrays[self.name].is_numeric and (digits := _as_digits(self.numbers)) is not None:
            return digits.dictionary, np.asarray(digits.indices)
        if self.facts.encoded is not None:
            return self.facts.encoded()
        distinct, codes = self.facts.texts()
        return pa.array(distinct, pa.large_string()), codes

    @cached_property
    def sample(self) -> Any:
        """The texts of some rows from all over it, as a pyarrow array, with none missing."""
        texts, codes = self.encoded
        is_present = np.asarray(pc.not_equal(texts, ""))
        return texts.take(spread(codes if is_present.all() else codes[is_present[codes]]))

    def cell(self, row: int) -> str:
        """Return a row's cell and its place, as in "'soon' in line 5 of log.csv"."""
        texts, codes = self.encoded
        return f"{texts[int(codes[row])].as_py()[:40]!r} in {self.table.place(row)}"

    def refuse(self, is_wrong: Values, problem: str, way_out: str = "Correct it, or list it in data.missing.") -> None:
        """Raise an InputError about the first row in this mask, if there is one."""
        if is_wrong.any():
            more = f" The same goes for {others:,} more." if (others := np.count_nonzero(is_wrong) - 1) else ""
            raise InputError(f"Column {self.name}: {self.cell(int(is_wrong.argmax()))} {problem}.{more} {way_out}")


def spread(values: Values) -> Values:
    """Return a few hundred of the values, from all over them."""
    return values[:: len(values) // _SAMPLE_SIZE | 1]


def finite_sample(values: Values) -> Values:
    """Return a few hundred of the finite values, from all over them."""
    some = spread(values)
    return some if np.isfinite(some).all() else spread(values[np.isfinite(values)])


def _as_digits(numbers: Values | None) -> Any:
    """Return whole numbers as dictionary-encoded texts, in which 20240301.0 has no fraction. Others give None."""
    if numbers is None:
        return None
    try:
        return pa.array(numbers, from_pandas=True).cast(pa.int64()).cast(pa.string()).fill_null("").dictionary_encode()
    except pa.ArrowInvalid:
        return None


def are_most(mask: Values) -> bool:
    """Say whether nearly all of a mask is true."""
    return len(mask) > 0 and bool(mask.mean() >= MOST)

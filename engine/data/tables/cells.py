"""What a column's texts are: numbers in either decimal style, dates, categories, or missing.

Stored runs of every version of the rules depend on the values that this gives, so they must not change.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Array, Column, Texts, in_memory_array
from trainreel.engine.data.tables.dates import times_of
from trainreel.engine.errors import InputError

MISSING = {"", "na", "n/a", "nan", "null", "?", "#n/a", "<na>"}
MISSING_NUMBER = MISSING | {"none", "-", "--", "–", "—", ".", "#div/0!", "#value!", "#num!", "#nv", "n.a."}
"""In a column of text, None or a dash may well be a category."""

_GAPS = " \u00a0\u202f'’"  # what may separate thousands in either style
NUMBER_PATTERNS = {
    ".": rf"(?i)^[-+−]?((\d+|[1-9]\d{{0,2}}([,{_GAPS}]\d{{3}})+)(\.\d*)?|\.\d+|inf|infinity)(e[-+]?\d+)?$",
    ",": rf"(?i)^[-+−]?((\d+|[1-9]\d{{0,2}}([.{_GAPS}]\d{{3}})+)(,\d+)?|,\d+|inf|infinity)(e[-+]?\d+)?$",
}
_NUMBER = re.compile("|".join(pattern.removeprefix("(?i)") for pattern in NUMBER_PATTERNS.values()), re.IGNORECASE)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})|\d{4}-\d\d|\d\d?:\d\d(:\d\d)?"
    rf"|(\w+, )?\d\d?\w*[-. ]+{_MONTH}[-., ]+\d+|(\w+, )?{_MONTH}[-. ]+\d+\w*(,? \d+)?)([T ,].*)?$"
)
_WITH_UNIT = r"^[-+(<>~$€£¥ ]{0,3}\d[\d.,' ]*[^\d]{0,5}$"
_FEW_CATEGORIES = 12
_MANY_TIMES, _TRIED_TIMES = 100_000, 1000


def is_number(cell: str) -> bool:
    return _NUMBER.match(cell) is not None


@dataclass(frozen=True)
class Cells:
    """One column of text, dictionary-encoded. Its masks have one entry for each distinct text, not for each row."""

    name: str
    texts: Any
    """A pyarrow array of the different texts. A long column of times is kept as it is, with any repeats."""
    codes: Values
    """For each row, its place in `texts`."""
    markers: Sequence[str]
    """The texts in `data.missing`, in lower case."""
    kept: frozenset[str] = frozenset()
    """Texts such as NA, in lower case, that are values unless they stand among numbers."""

    @classmethod
    def of(cls, name: str, column: Any, settings: Reading) -> "Cells":
        """Return the cells of a pyarrow column of strings, without the spaces around them."""
        texts = pc.utf8_trim_whitespace((column.fill_null("") if column.null_count else column).combine_chunks())
        if _are_many_times(texts):  # finding out that they all differ would take six times their memory
            codes = np.arange(len(texts), dtype=np.int32)
            pa.default_memory_pool().release_unused()
        else:
            encoded = texts.dictionary_encode()
            texts, codes = encoded.dictionary, encoded.indices.to_numpy()
        kept = frozenset(text.strip().lower() for text in settings.not_missing or ())
        return cls(name, texts, codes, settings.missing_texts(name), kept)

    def matching(self, pattern: str) -> Values:
        """Return the mask of the texts that match a regular expression."""
        return np.asarray(pc.match_substring_regex(self.texts, pattern))

    def among(self, words: set[str]) -> Values:
        """Return the mask of the texts that are one of these words or of the `markers`, in any letter case."""
        listed = pa.array([*words, *self.markers], self.texts.type)
        pieces = (self.texts[first : first + _MANY_TIMES] for first in range(0, len(self.texts) or 1, _MANY_TIMES))
        return np.concatenate([np.asarray(pc.is_in(pc.utf8_lower(piece), listed)) for piece in pieces])

    @cached_property
    def words(self) -> Values:
        """The texts as str, with "" for those that count as missing in a column of text."""
        return np.where(self.among(MISSING - self.kept), "", self.texts.to_numpy(zero_copy_only=False))

    def as_read(self) -> Texts:
        """Return the cells, with "" for those that count as missing."""
        return Texts(self.words, self.codes)

    def as_written(self) -> Texts:
        """Return the cells as the file has them, even those that count as missing."""
        return Texts(self.texts.to_numpy(zero_copy_only=False), self.codes)

    @cached_property
    def present(self) -> Values:
        """The mask of the texts that do not count as missing in a column of numbers."""
        return ~self.among(MISSING_NUMBER)

    @cached_property
    def readable(self) -> dict[str, Values]:
        """For each decimal sign, the mask of the texts that are numbers when read with it."""
        return {sign: self.matching(pattern) for sign, pattern in NUMBER_PATTERNS.items()}

    def share(self, which: Values) -> float:
        """Return the share of the rows with a value whose text is in the mask `which`."""
        return float(self._counts[which & self.present].sum() / max(self._counts[self.present].sum(), 1))

    @cached_property
    def _counts(self) -> Values:
        return np.bincount(self.codes, minlength=len(self.texts))

    @cached_property
    def signs(self) -> set[str]:
        """The decimal signs that some cell proves, as 0,5 does and 1,234 does not."""
        point, comma = self.readable["."], self.readable[","]
        if self.share(point | comma) < 0.5:
            return set()
        return {sign for sign, proof in ((".", point & ~comma), (",", comma & ~point)) if proof.any()}


def _are_many_times(texts: Any) -> bool:
    """Return whether a long column has only dates or times, of which the first all differ."""
    first = texts[:_TRIED_TIMES]
    if len(texts) < _MANY_TIMES or len(first.unique()) < len(first):
        return False
    return all(pc.all(pc.match_substring_regex(some, _DATE)).as_py() for some in (first, texts))


def typed_columns(
    columns: Sequence[Cells],
    settings: Reading,
    usual_sign: str | None,
    place: Callable[[int], str],
    other_signs: Iterable[str] = (),
) -> tuple[dict[str, Array], list[Finding]]:
    """Return each column as float64 with NaN for missing, or as text with "" for missing; and the warnings.

    `usual_sign` is the decimal sign to assume for 1.234 if no cell proves one. With None, the user has to choose.
    `other_signs` are those that the table's other columns prove.
    """
    proven = set(other_signs).union(*(cells.signs for cells in columns))
    arrays, warnings = {}, []
    for cells in columns:
        signs = {settings.decimal} if settings.decimal != "auto" else cells.signs or proven
        sign = next(iter(signs)) if len(signs) == 1 else None
        if len(cells.signs) > 1 and sign is None:
            sign = max(NUMBER_PATTERNS, key=lambda candidate: cells.share(cells.readable[candidate]))
        arrays[cells.name], warning = _typed_column(cells, sign, None if proven else usual_sign, place)
        if warning:
            warnings.append(Finding(kind="column", text=warning, column=cells.name))
    return arrays, warnings


def _typed_column(
    cells: Cells, sign: str | None, usual_sign: str | None, place: Callable[[int], str]
) -> tuple[Array, str]:
    """Decide whether a column is numbers, dates, codes or categories, and return it with a warning or ""."""

    def first_of(which: Values) -> str:
        row = int(which[cells.codes].argmax())
        return f"{cells.texts[int(cells.codes[row])].as_py()[:40]!r} in {place(row)}"

    numbers = cells.readable[sign or "."]
    strays = cells.present & ~numbers
    is_code = cells.share(cells.matching(r"^\d+$")) == 1 and cells.matching(r"^0\d").any()
    if not strays.any() and not is_code:
        doubtful = cells.matching("," if usual_sign else "[.,]") & cells.present
        if sign is None and doubtful.any():
            problem = f"{first_of(doubtful)} may be a fraction or thousands"
            return _refused_if_read(cells, problem, "Set data.decimal to a point (.) or a comma (,)"), ""
        values = _numbers(cells, numbers, sign or ".")
        return replace(in_memory_array(values), column=_column_facts(cells, "numbers")), ""
    if cells.share(cells.matching(_DATE)) >= 0.9:
        return _date_array(cells), ""
    array = text_array(cells)
    share = cells.share(cells.readable["."] | cells.readable[","])
    if is_code:
        return array, f"{cells.name} has leading zeros, so it is read as codes, not as numbers."
    # By different values, not by rows: a column that is mostly "ND" still holds measurements.
    distinct, distinct_strays = np.count_nonzero(cells.present), np.count_nonzero(strays)
    many = distinct > _FEW_CATEGORIES
    has_units = cells.share(cells.matching(_WITH_UNIT)) >= 0.9
    if share == 1 or (many and (distinct_strays <= max(3, distinct / 10) or has_units)):
        way_out = "Write numbers with no unit and one decimal sign, or list it in data.missing"
        return _refused_if_read(cells, f"{first_of(strays)} is not a plain number", way_out), ""
    if distinct_strays > distinct / 2 and share < 0.5:
        return array, ""
    if many:
        return replace(array, column=_column_facts(cells, "numbers mixed with text")), ""
    return array, f"{cells.name} is read as categories, because of {first_of(strays)}."


def text_array(cells: Cells) -> Array:
    return replace(cells.as_read().array(), column=_column_facts(cells, "text"))


def _date_array(cells: Cells) -> Array:
    """Return a column of dates as text. Every row may differ, so only the rows that are read are made into str."""

    def read(ranges: Sequence[slice]) -> Iterator[Values]:
        return (replace(cells, texts=cells.texts.take(cells.codes[rows])).words for rows in ranges)

    return Array(cells.codes.shape, np.dtype(object), read, column=_column_facts(cells, "dates"))


def _column_facts(cells: Cells, holds: Any) -> Column:
    return Column(
        holds=holds,
        texts=cells.as_read,
        written=cells.as_written,
        encoded=lambda: (
            cells.texts if cells.present.all() else pc.if_else(cells.present, cells.texts, ""),
            cells.codes,
        ),
        times=lambda: None if (times := times_of(cells.words)) is None else times[cells.codes],
    )


def _numbers(cells: Cells, numbers: Values, sign: str) -> Values:
    """Return each row's number, read with this decimal sign. Texts outside the mask `numbers` give NaN."""
    texts = pc.if_else(pa.array(numbers & cells.present), cells.texts, "nan")
    texts = pc.replace_substring_regex(texts, f"^\\+|[{_GAPS}{'.' if sign == ',' else ','}]", "")
    texts = pc.replace_substring(pc.replace_substring(texts, ",", "."), "−", "-")
    values: Values = pc.cast(texts, pa.float64()).to_numpy()[cells.codes]
    return values


def _refused_if_read(cells: Cells, problem: str, way_out: str) -> Array:
    """Return a column that raises its problem only when it is read, so that an unused one does no harm."""

    def refuse(ranges: Sequence[slice]) -> Iterator[Values]:
        raise InputError(f"Column {cells.name}: {problem}. {way_out}, or leave the column out of data.inputs.")

    return Array((len(cells.codes),), np.dtype(np.float64), refuse, column=_column_facts(cells, "numbers"))

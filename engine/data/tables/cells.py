"""What a column's cells are: numbers in either decimal style, dates, categories, or missing."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainreel.engine.arrays import Values
from trainreel.engine.data.source import Array, in_memory_array
from trainreel.engine.errors import InputError
from trainreel.engine.settings.data import DataSettings

MISSING = {"", "na", "n/a", "nan", "null", "?", "#n/a", "<na>"}
MISSING_NUMBER = MISSING | {"none", "-", "--", "–", "—", ".", "#div/0!", "#value!", "#num!", "#nv", "n.a."}
"""In a column of text, None or a dash may well be a category."""

_GAP = " \u00a0\u202f'’"
_STYLES = {
    ".": rf"(?i)^[-+−]?((\d+|[1-9]\d{{0,2}}([,{_GAP}]\d{{3}})+)(\.\d*)?|\.\d+|inf|infinity)(e[-+]?\d+)?$",
    ",": rf"(?i)^[-+−]?((\d+|[1-9]\d{{0,2}}([.{_GAP}]\d{{3}})+)(,\d+)?|,\d+|inf|infinity)(e[-+]?\d+)?$",
}
_NUMBER = re.compile("|".join(pattern.removeprefix("(?i)") for pattern in _STYLES.values()), re.IGNORECASE)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})|\d{4}-\d\d|\d\d?:\d\d(:\d\d)?"
    rf"|(\w+, )?\d\d?\w*[-. ]+{_MONTH}[-., ]+\d+|(\w+, )?{_MONTH}[-. ]+\d+\w*(,? \d+)?)([T ,].*)?$"
)
_WITH_UNIT = r"^[-+(<>~$€£¥ ]{0,3}\d[\d.,' ]*[^\d]{0,5}$"
_FEW_CATEGORIES = 12


def is_number(cell: str) -> bool:
    return _NUMBER.match(cell) is not None


@dataclass(frozen=True)
class Cells:
    """One column of text. Each different text is looked at once."""

    name: str
    texts: Any
    """A pyarrow array of the different texts."""
    codes: Values
    """For each row, its place in `texts`."""
    markers: Sequence[str]

    @classmethod
    def of(cls, name: str, column: Any, settings: DataSettings) -> "Cells":
        encoded = pc.utf8_trim_whitespace(column.fill_null("")).combine_chunks().dictionary_encode()
        markers = [marker.strip().lower() for marker in settings.missing or () if isinstance(marker, str)]
        return cls(name, encoded.dictionary, encoded.indices.to_numpy(), markers)

    def matching(self, pattern: str) -> Values:
        found: Values = pc.match_substring_regex(self.texts, pattern).to_numpy(zero_copy_only=False)
        return found

    def among(self, words: set[str]) -> Values:
        listed = pa.array([*words, *self.markers], self.texts.type)
        found: Values = pc.is_in(pc.utf8_lower(self.texts), listed).to_numpy(zero_copy_only=False)
        return found

    @cached_property
    def words(self) -> Values:
        return np.where(self.among(MISSING), "", self.texts.to_numpy(zero_copy_only=False))

    @cached_property
    def present(self) -> Values:
        return ~self.among(MISSING_NUMBER)

    @cached_property
    def readable(self) -> dict[str, Values]:
        """Which texts are numbers, for each decimal sign."""
        return {sign: self.matching(pattern) for sign, pattern in _STYLES.items()}

    def share(self, which: Values) -> float:
        """Of the rows that have a value."""
        return float((which & self.present)[self.codes].sum() / max(self.present[self.codes].sum(), 1))

    @cached_property
    def signs(self) -> set[str]:
        """The decimal signs that some cell proves, as 0,5 does and 1,234 does not."""
        point, comma = self.readable["."], self.readable[","]
        if self.share(point | comma) < 0.5:
            return set()
        return {sign for sign, proof in ((".", point & ~comma), (",", comma & ~point)) if proof.any()}


def typed_columns(
    columns: Sequence[Cells], settings: DataSettings, usual_sign: str | None, place: Callable[[int], str]
) -> tuple[dict[str, Array], list[str]]:
    """Each column as float64 with NaN, or as text with "" for missing; and warnings.

    `usual_sign` settles 1.234 when nothing in the file does. With None, that is put to the user.
    """
    proven = set().union(*(cells.signs for cells in columns))
    arrays, warnings = {}, []
    for cells in columns:
        signs = {settings.decimal} if settings.decimal != "auto" else cells.signs or proven
        sign = next(iter(signs)) if len(signs) == 1 else None
        if len(cells.signs) > 1 and sign is None:
            sign = max(_STYLES, key=lambda one: cells.share(cells.readable[one]))
        arrays[cells.name], warning = _typed(cells, sign, None if proven else usual_sign, place)
        warnings += [warning] if warning else []
    return arrays, warnings


def _typed(cells: Cells, sign: str | None, usual_sign: str | None, place: Callable[[int], str]) -> tuple[Array, str]:
    def first(which: Values) -> str:
        row = int(which[cells.codes].argmax())
        return f"{cells.texts[int(cells.codes[row])].as_py()[:40]!r} in {place(row)}"

    numbers = cells.readable[sign or "."]
    strays = cells.present & ~numbers
    is_code = cells.share(cells.matching(r"^\d+$")) == 1 and cells.matching(r"^0\d").any()
    if not strays.any() and not is_code:
        doubtful = cells.matching("," if usual_sign else "[.,]") & cells.present
        if sign is None and doubtful.any():
            return _flawed(cells, f"{first(doubtful)} may be a fraction or thousands. Set data.decimal to . or ,"), ""
        return replace(in_memory_array(_numbers(cells, numbers, sign or ".")), as_text=_texts(cells)), ""
    array, share = _texts(cells), cells.share(cells.readable["."] | cells.readable[","])
    if cells.share(cells.matching(_DATE)) >= 0.9:
        return replace(array, unfit="dates"), ""
    if is_code:
        return array, f"{cells.name} has leading zeros, so it is read as codes, not as numbers."
    # By different values, not by rows: a column that is mostly "ND" still holds measurements.
    kinds, other_kinds = np.count_nonzero(cells.present), np.count_nonzero(strays)
    many, has_units = kinds > _FEW_CATEGORIES, cells.share(cells.matching(_WITH_UNIT)) >= 0.9
    if share == 1 or (many and (other_kinds <= max(3, kinds / 10) or has_units)):
        way_out = "Write numbers with no unit and one decimal sign, or list it in data.missing"
        return _flawed(cells, f"{first(strays)} is not a plain number. {way_out}"), ""
    if other_kinds > kinds / 2 and share < 0.5:
        return array, ""
    if many:
        return replace(array, unfit="numbers mixed with text"), ""
    return array, f"{cells.name} is read as categories, because of {first(strays)}."


def _texts(cells: Cells) -> Array:
    def read(ranges: Sequence[slice]) -> Iterator[Values]:
        return (cells.words[cells.codes[rows]] for rows in ranges)

    return Array((len(cells.codes),), np.dtype(object), read)


def _numbers(cells: Cells, numbers: Values, sign: str) -> Values:
    texts = pc.if_else(pa.array(numbers & cells.present), cells.texts, "nan")
    texts = pc.replace_substring_regex(texts, f"^\\+|[{_GAP}{'.' if sign == ',' else ','}]", "")
    texts = pc.replace_substring(pc.replace_substring(texts, ",", "."), "−", "-")
    values: Values = pc.cast(texts, pa.float64()).to_numpy()[cells.codes]
    return values


def _flawed(cells: Cells, problem: str) -> Array:
    """A column that is refused only if it is used."""

    def refuse(ranges: Sequence[slice]) -> Iterator[Values]:
        raise InputError(f"Column {cells.name}: {problem}, or leave the column out of data.inputs.")

    return Array((len(cells.codes),), np.dtype(np.float64), refuse, as_text=_texts(cells))

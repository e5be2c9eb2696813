"""What a table's column is good for: an input, or nothing to learn from, such as identifiers or free text."""

from collections import Counter
from enum import StrEnum

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.names import is_named_as_identifier, words_of
from trainreel.engine.data.prepare.columns import text_counts
from trainreel.engine.data.source import Array, column_of
from trainreel.engine.errors import InputError

CATEGORIES_UNASKED = 200
_SERIAL_DAYS = (25_569, 73_050)  # 1970 to 2100, as a spreadsheet counts
_DATE_WORDS = {"date", "timestamp", "datetime"}
_WEAK_DATE_WORDS = {"on", "at", "day", "time", "datum", "when", "created", "updated"}
_SAMPLE_ROWS = 2000
_WORDS_IN_A_SENTENCE = 4


class Kind(StrEnum):
    """What a column holds, in the words by which users are told."""

    NUMBERS = "numbers"
    CATEGORIES = "categories"
    TICKS = "ticks and blanks"
    MANY_CATEGORIES = f"over {CATEGORIES_UNASKED} categories"
    ROW_NUMBERS = "row numbers"
    SAVED_INDEX = "a saved index"
    IDENTIFIERS = "identifiers"
    NUMBERED_DAYS = "dates as numbers"
    DATES = "dates"
    FREE_TEXT = "free text"
    MIXED = "numbers mixed with text"
    BINARY = "lists or bytes"
    CONSTANT = "constant"
    EMPTY = "empty"
    IGNORED = "the file says to ignore it"


def kind_of(name: str, array: Array, *, may_be_index: bool = False) -> Kind:
    """Judge a column. `may_be_index` says that it is the first, and alone has no name, as pandas saves an index."""
    column = column_of(array)
    if column.holds not in ("numbers", "text"):
        return Kind(column.holds)
    try:
        kind = _kind_of_numbers(name, array.head()) if array.is_numeric else _kind_of_texts(text_counts(array))
    except InputError:  # its flaw is reported if it is used
        kind = Kind.NUMBERS
    if kind is Kind.FREE_TEXT:
        return kind
    if column.role == "ignored":
        return Kind.IGNORED
    if is_named_as_identifier(name):
        return Kind.IDENTIFIERS
    if may_be_index and kind is Kind.NUMBERS and is_whole(sample_of(array)):
        return Kind.SAVED_INDEX
    return kind


def sample_of(array: Array) -> Values:
    """Return some of a column's numbers, from all over it, with none missing. A column with a flaw gives none."""
    try:
        return _sampled(array.head())
    except InputError:
        return np.zeros(0)


def is_whole(numbers: Values) -> bool:
    return len(numbers) > 0 and bool((numbers == np.floor(numbers)).all())


def is_tick(array: Array) -> bool:
    """Return whether a column of numbers has one value, and blanks."""
    try:
        return _kind_of_numbers("", array.head()) is Kind.TICKS
    except InputError:
        return False


def _sampled(values: Values) -> Values:
    some = values[:: len(values) // _SAMPLE_ROWS | 1]
    present: Values = some[~np.isnan(some)]
    return present


def _kind_of_numbers(name: str, values: Values) -> Kind:
    sample = _sampled(values)
    distinct = len(np.unique(sample))
    words = set(words_of(name))
    all_differ = distinct == len(sample) and is_whole(sample)
    if distinct > 1 and not all_differ and not words & (_DATE_WORDS | _WEAK_DATE_WORDS):
        return Kind.NUMBERS  # most columns, and known without a pass over all their rows
    present = values[~np.isnan(values)]
    if not len(present):
        return Kind.EMPTY
    low, high = present.min(), present.max()
    if low == high:
        return Kind.TICKS if _has_blanks(len(present), len(values)) else Kind.CONSTANT
    if words & _DATE_WORDS or (words & _WEAK_DATE_WORDS and _SERIAL_DAYS[0] < low <= high < _SERIAL_DAYS[1]):
        return Kind.NUMBERED_DAYS
    counts_rows = len(present) >= 10 and low in (0, 1) and high - low == len(present) - 1
    return Kind.ROW_NUMBERS if counts_rows and (np.diff(np.sort(present)) == 1).all() else Kind.NUMBERS


def _kind_of_texts(counts: Counter[str]) -> Kind:
    texts = [text for text in counts if text]
    present = counts.total() - counts[""]
    if not texts:
        return Kind.EMPTY
    if len(texts) == 1:
        return Kind.TICKS if _has_blanks(present, counts.total()) else Kind.CONSTANT
    if len(texts) <= CATEGORIES_UNASKED and (present < 10 or len(texts) <= 0.8 * present):
        return Kind.CATEGORIES
    if np.mean([len(text.split()) for text in texts[:_SAMPLE_ROWS]]) >= _WORDS_IN_A_SENTENCE:
        return Kind.FREE_TEXT
    return Kind.MANY_CATEGORIES if len(texts) <= present / 2 else Kind.IDENTIFIERS


def _has_blanks(present: int, rows: int) -> bool:
    """Say whether a column has enough blanks for them to mean "no". A constant with a rare gap is still a constant."""
    return rows - present > rows / 100

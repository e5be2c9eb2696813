"""Which of a table's columns are inputs and target, and how categories become numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import TARGET_WORDS, class_codes, find_column, hinted, match_column, words_of
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Array, Shard, Source
from trainreel.engine.errors import InputError, listing

MAX_CATEGORIES = 1000
"""Rarer ones count as unseen."""

_GUESSED_CATEGORIES = 200
_SERIAL_DAYS = (25_569, 73_050)  # 1970 to 2100, as a spreadsheet counts
_TARGET_WORDS = (*TARGET_WORDS, "species", "outcome", "diagnosis", "response", "survived")
_IDENTIFIERS = {"id", "uuid", "guid", "identifier", "index", "idx", "unnamed", "rownames"}
_DATE_WORDS = {"date", "timestamp", "datetime"}
_WEAK_DATE_WORDS = {"on", "at", "day", "time", "datum"}

Categories = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class ColumnChoice:
    """The columns or arrays chosen as inputs and target."""

    inputs: tuple[str, ...]
    """The numeric inputs come first, then the categorical."""
    target: tuple[str, ...]
    categories: Categories
    findings: list[Finding]


def choose_columns(shard: Shard, settings: Reading) -> ColumnChoice:
    """Take the columns that the settings name, and guess the rest, leaving out identifiers, dates and free text."""
    arrays, origin = shard.arrays, shard.origin
    target = tuple(find_column(name, arrays, origin) for name in settings.target or ())
    inputs = tuple(dict.fromkeys(find_column(name, arrays, origin) for name in settings.inputs or ()))
    refuse_overlap(inputs, target)
    taken = {*inputs, *target, match_column(settings.group or "", arrays)}
    unfit = {name: _why_unfit(name, array, settings) for name, array in arrays.items() if name not in taken}
    warnings = []
    guessed = False
    if not target:
        target, guessed = _guess_target([name for name in unfit if not unfit[name]] or list(unfit), origin)
        if guessed:
            warnings.append(f"Guessed the target: {listing(target)}. If that is wrong, set data.target.")
    if not inputs:
        free = {name: reason for name, reason in unfit.items() if name not in target}
        fit = [name for name in free if not free[name]] or [name for name in free if free[name] == "row numbers"]
        if left_out := [f"{name} ({reason})" for name, reason in free.items() if name not in fit]:
            warnings.append(f"Left out: {listing(left_out, most=30)}. data.inputs can bring them in.")
        inputs = tuple(fit)
        if not inputs:
            found = f"only {listing(left_out)}" if left_out else "none"
            raise InputError(
                f"Besides {listing(target)}, {origin} needs a column to learn from, and has {found}. "
                "Check data.separator, or name data.inputs."
            )
    categories = {name: _categories(arrays[name]) for name in inputs if not arrays[name].is_numeric}
    gaps = {name: np.count_nonzero(arrays[name].head() == "") for name in categories}
    if counted := listing(f"{name} in {count:,} rows" for name, count in gaps.items() if count):
        warnings.append(f"Empty or NA, and so in no category: {counted}.")
    labels = {name: _categories(arrays[name]) for name in target if not arrays[name].is_numeric}
    for name, values in (categories | labels).items():
        spellings = Counter(map(_without_styling, values))
        if alike := [value for value in values if spellings[_without_styling(value)] > 1]:
            warnings.append(
                f"{name} has {listing(map(ascii, alike))}, which count as different. If not, spell them alike."
            )
    numeric = [name for name in inputs if name not in categories]
    return ColumnChoice(
        (*numeric, *categories),
        target,
        categories,
        [Finding(kind="target" if "Guessed" in text else "column", text=text) for text in warnings],
    )


def refuse_overlap(inputs: Sequence[str], target: Sequence[str]) -> None:
    if both := set(inputs) & set(target):
        raise InputError(f"{listing(both)} is both an input and the target. Take it out of data.inputs.")


def as_trained(source: Source, inputs: Sequence[str], categories: Categories, target: Sequence[str] = ()) -> Source:
    """Return the table with its columns matched by name to those of training, and its categories one-hot."""
    [shard] = source.shards
    found = {name: match_column(name, shard.arrays) for name in (*inputs, *target)}
    if missing := [name for name, column in found.items() if column is None]:
        raise InputError(
            f"{shard.origin} has no column {listing(missing, 'or')}; its columns are {listing(shard.arrays)}. "
            "Name them as in the training data."
        )
    arrays = {name: shard.arrays[str(column)] for name, column in found.items()}
    for name in inputs:
        if name in categories:
            read = partial(_one_hot, arrays[name], {value: number for number, value in enumerate(categories[name])})
            arrays[name] = Array((arrays[name].shape[0], len(categories[name])), np.dtype(np.uint8), read)
        elif not arrays[name].is_numeric:
            arrays[name] = _as_numbers(shard, name, arrays[name])
    return replace(source, shards=[replace(shard, arrays={**shard.arrays, **arrays})])


def _guess_target(names: list[str], origin: str) -> tuple[tuple[str, ...], bool]:
    """Return the likeliest target, by name or else the last column, and whether that is in doubt."""
    if not names:
        raise InputError(f"{origin} has no column left to predict. Name one in data.target.")
    has_coordinates = bool(hinted(names, ["z"]))  # then y is one of them
    if found := hinted(names, [word for word in _TARGET_WORDS if word != "y" or not has_coordinates]):
        return found, found[0].lower() not in ("label", "labels", "target", "class")
    numbered = tuple(name for name in names if re.fullmatch(r"(?i)(y|target)_?\d+", name))
    return numbered if 0 < len(numbered) < len(names) else (names[-1],), True


def _why_unfit(name: str, array: Array, settings: Reading) -> str:
    """Return what a column holds if that is nothing to learn from, such as "identifiers", and otherwise ""."""
    words = words_of(name)
    if array.column and array.column.holds not in ("numbers", "text"):
        return array.column.holds
    if words and (
        words[-1] in _IDENTIFIERS - {"index"} or (words[0] in _IDENTIFIERS and set(words[1:]) <= {"0", "level"})
    ):
        return "identifiers"
    try:
        values = array.head()
    except InputError:  # its flaw is reported if it is used
        return ""
    present = values[~np.isnan(values)] if array.is_numeric else values[values != ""]
    distinct = len(np.unique(present)) if array.is_numeric else len(set(present))
    if distinct <= 1 and not settings.shape:  # a flattened image needs every pixel
        return "constant" if distinct else "empty"
    if array.is_numeric:
        is_serial = len(present) > 0 and _SERIAL_DAYS[0] < present.min() <= present.max() < _SERIAL_DAYS[1]
        if _DATE_WORDS & set(words) or (is_serial and _WEAK_DATE_WORDS & set(words)):
            return "dates"
        return "row numbers" if len(present) >= 10 and present[0] in (0, 1) and (np.diff(present) == 1).all() else ""
    if distinct > _GUESSED_CATEGORIES or (len(present) >= 10 and distinct > 0.8 * len(present)):
        return "free text" if np.mean([" " in value for value in present[:100]]) > 0.5 else "identifiers"
    return ""


def _without_styling(value: str) -> str:
    return unicodedata.normalize("NFKC", value).casefold().strip(" .,;")


def _categories(array: Array) -> tuple[str, ...]:
    counts = Counter(filter(None, array.head().tolist()))
    return tuple(sorted(value for value, _ in counts.most_common(MAX_CATEGORIES)))


def _one_hot(array: Array, index: Mapping[str, int], ranges: Sequence[slice]) -> Iterator[Values]:
    for values in (array.column.texts().array() if array.column and array.is_numeric else array).read(ranges):
        yield (class_codes(values[:, None], index)[:, None] == np.arange(len(index))).view(np.uint8)


def _as_numbers(shard: Shard, name: str, array: Array) -> Array:
    """Read as numbers a column that was numeric in training. With few rows, values such as 007 pass for text."""
    numbers = np.full(array.shape[0], np.nan)
    for row, text in enumerate(array.head().tolist()):
        try:
            numbers[row] = float(text or "nan")
        except ValueError:
            raise InputError(
                f"Column {name} held numbers in training, but has {text[:40]!r} in {shard.place(row)}. "
                "Correct it, or list it in data.missing."
            ) from None
    return replace(array, dtype=numbers.dtype, read=lambda ranges: (numbers[rows] for rows in ranges))

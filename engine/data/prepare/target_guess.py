"""Guessing which of a table's columns is the target."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.names import TARGET_WORDS, hinted, match_column, split_and_words
from trainreel.engine.data.prepare.column_kinds import is_whole, sample_of
from trainreel.engine.data.prepare.columns import text_counts
from trainreel.engine.data.source import Array, Shard, column_of
from trainreel.engine.errors import listing

_TARGET_WORDS = (*TARGET_WORDS, "species", "outcome", "diagnosis", "response", "survived")
_PLAIN_NAMES = ("label", "labels", "target")
_MOST_LABELS = 50
_SHORTEST_SERIES = 8
_MOST_ALTERNATIVES = 3

Names = tuple[str, ...]


def guess_target(shard: Shard, candidates: Sequence[str], test: Shard | None) -> tuple[Names, Finding]:
    """Return the likeliest target, and the record of that guess. `test` is the test file beside the data, if any."""
    arrays = shard.arrays
    if declared := tuple(name for name, array in arrays.items() if column_of(array).role == "target"):
        return _guessed(declared, "the file says so", (), is_sure=True)
    if len(arrays) == 1:  # a series, whose time has been set aside
        return _guessed((*arrays,), "it is the only column of values", (), is_sure=True)
    named = by_name(candidates)
    rivals = [name for name in candidates if _is_named_as_target(name, candidates)]
    is_plain = bool(named) and named[0].lower() in _PLAIN_NAMES
    lacking = [name for name in _lacking_in(test, shard) if name in candidates]
    if test and lacking and not is_plain:
        target = by_name(lacking) or (lacking[-1],)
        return _guessed(target, f"{test.origin} lacks it", [*lacking, *rivals], is_sure=False)
    if named:
        is_only = len(rivals) == 1 or sum(name.lower() in _PLAIN_NAMES for name in rivals) == is_plain == 1
        is_sure = is_only and (is_plain or named[0].lower() == "class")
        last = [] if named[0] in rivals else candidates[-1:]  # a name that only ends in such a word proves less
        return _guessed(named, "of its name", [*rivals, *last], is_sure=is_sure)
    if numbered := by_number(candidates):
        return _guessed(numbered, "of their names" if len(numbered) > 1 else "of its name", (), is_sure=False)
    first, last_name = candidates[0], candidates[-1]
    declared_categories = [name for name in candidates if _is_declared_category(arrays[name])]
    if len(declared_categories) == 1:
        return _guessed((*declared_categories,), "it alone is declared a category", [last_name], is_sure=False)
    first_is_label = _looks_like_labels(arrays[first])
    if first_is_label and _is_series(candidates[1:], arrays, after=first):
        return _guessed((first,), "it alone looks like a label", [last_name], is_sure=False)
    is_rival = first_is_label and not (arrays[first].is_numeric and _looks_like_labels(arrays[last_name]))
    return _guessed((last_name,), "it is the last column", [first] if is_rival else [], is_sure=False)


def by_name(names: Sequence[str]) -> Names:
    """Return, as a tuple of one or none, the column that is named like a target."""
    return hinted(names, _target_words(names))


def by_number(names: Sequence[str]) -> Names:
    """Return the columns named like Y1 and Y2, unless all are."""
    numbered = tuple(name for name in names if re.fullmatch(r"(?i)(y|target)_?\d+", name))
    return numbered if len(numbered) < len(names) else ()


def _target_words(names: Sequence[str]) -> list[str]:
    has_coordinates = bool(hinted(names, ["z"]))  # then y is one of them
    return [word for word in _TARGET_WORDS if word != "y" or not has_coordinates]


def _is_named_as_target(name: str, names: Sequence[str]) -> bool:
    words = split_and_words(name)[1]
    return len(words) == 1 and words[0] in _TARGET_WORDS and words[0] in _target_words(names)


def _guessed(target: Names, reason: str, others: Sequence[str], *, is_sure: bool) -> tuple[Names, Finding]:
    alternatives = tuple(name for name in dict.fromkeys(others) if name not in target)[:_MOST_ALTERNATIVES]
    return target, Finding(
        kind="target",
        text=f"Guessed the target: {listing(target)}.",
        reason=reason,
        alternatives=alternatives,
        setting="data.target",
        remedies=tuple(Remedy(label=f"Predict {name}", changes={"data.target": [name]}) for name in alternatives),
        is_warning=not is_sure,
    )


def _lacking_in(test: Shard | None, train: Shard) -> list[str]:
    """Return the columns that a test file lacks, if it has most of the others by name."""
    if test is None or not any(column_of(array).has_name for array in test.arrays.values()):
        return []
    lacking = [name for name in train.arrays if match_column(name, test.arrays) is None]
    return lacking if 2 * len(lacking) <= len(train.arrays) else []


def _is_declared_category(array: Array) -> bool:
    return column_of(array).is_declared and not array.is_numeric


def _looks_like_labels(array: Array) -> bool:
    if array.is_numeric:
        sample = sample_of(array)
        return is_whole(sample) and 2 <= len(np.unique(sample)) <= min(_MOST_LABELS, len(sample) / 2)
    counts = text_counts(array)
    return 2 <= len(counts) <= min(_MOST_LABELS, counts.total() / 2)


def _is_series(names: Sequence[str], arrays: Mapping[str, Array], after: str) -> bool:
    """Return whether these columns are the steps of a series: measurements, with no names or with numbered ones."""

    def stem(name: str) -> str | None:
        return re.sub(r"[\d.]+", "", name) if column_of(arrays[name]).has_name else None

    stems = set(map(stem, names))
    are_alike = len(stems) == 1 and (stems == {None} or stem(after) not in stems)
    return len(names) >= _SHORTEST_SERIES and are_alike and not any(_looks_like_labels(arrays[name]) for name in names)

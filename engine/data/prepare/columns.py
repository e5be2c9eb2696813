"""A table's columns as a model was trained on them: found by name, with categories one-hot."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import label_name, match_column
from trainreel.engine.data.prepare.spelling import TRUTH_VALUES, respellings, spelling_findings
from trainreel.engine.data.source import Array, Column, Shard, Source, Texts, column_of, in_memory_array
from trainreel.engine.errors import InputError, listing

MAX_CATEGORIES = 1000
"""Rarer ones count as unseen."""

Categories = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class ColumnChoice:
    """The columns or arrays chosen as inputs and target, and what was guessed on the way."""

    inputs: tuple[str, ...]
    """The numeric inputs come first, then the categorical."""
    target: tuple[str, ...]
    categories: Categories
    findings: list[Finding]


def text_counts(array: Array) -> Counter[str]:
    """Return the rows that have each of a column's texts, in the order in which the texts first come. "" is missing."""
    distinct, codes = column_of(array).texts()
    rows = np.bincount(codes, minlength=len(distinct))
    first_row = np.zeros(len(distinct), np.int64)
    first_row[codes[::-1]] = np.arange(len(codes))[::-1]
    counts: Counter[str] = Counter()
    for code in np.argsort(first_row).tolist():
        counts[distinct[code]] += int(rows[code])
    return +counts


def commonest(counts: Counter[str], most: int = MAX_CATEGORIES) -> tuple[str, ...]:
    """Return a column's categories, from its `text_counts`."""
    return tuple(sorted([value for value, _ in counts.most_common(most + 1) if value][:most]))


def refuse_overlap(inputs: Sequence[str], target: Sequence[str]) -> None:
    if both := set(inputs) & set(target):
        raise InputError(f"{listing(both)} is both an input and the target. Take it out of data.inputs.")


def as_trained(
    source: Source, inputs: Sequence[str], categories: Categories, target: Sequence[str] = (), *, respell: bool = True
) -> Source:
    """Return the table with its columns matched by name to those of training, and its categories one-hot.

    With `respell`, other spellings of a category are matched too, and added to the findings.
    """
    [shard] = source.shards
    if source.is_sparse:
        zeros = _zeros(shard.table_rows)
        shard = replace(shard, arrays=dict.fromkeys(inputs, zeros) | dict(shard.arrays))
    found = {name: match_column(name, shard.arrays) for name in (*inputs, *target)}
    if missing := [name for name, column in found.items() if column is None]:
        raise InputError(
            f"{shard.origin} has no column {listing(missing, 'or')}; its columns are {listing(shard.arrays)}. "
            "Name them as in the training data."
        )
    arrays = {name: shard.arrays[str(column)] for name, column in found.items()}
    findings = list(source.findings)
    for name in inputs:
        if name in categories:
            texts = column_of(arrays[name]).texts()
            respelt = respellings(texts.distinct.tolist(), categories[name]) if respell else {}
            arrays[name] = _one_hot(arrays[name], texts, categories[name], respelt)
            findings += spelling_findings(name, shard.origin, respelt)
        elif not arrays[name].is_numeric:
            arrays[name] = as_numbers(shard, name, arrays[name])
    return replace(source, shards=[replace(shard, arrays={**shard.arrays, **arrays})], findings=findings)


def with_categories(shard: Shard, categories: Categories) -> Shard:
    """Return a table that `as_trained` gave, with its one-hot columns made again for these categories."""
    arrays = {name: shard.arrays[name] for name in categories}
    remade = {name: _one_hot(array, column_of(array).texts(), categories[name], {}) for name, array in arrays.items()}
    return replace(shard, arrays={**shard.arrays, **remade})


def _zeros(rows: int) -> Array:
    texts = partial(Texts, np.array(["0"], object), np.zeros(rows, np.int32))
    return replace(in_memory_array(np.zeros(rows)), column=Column(holds="numbers", texts=texts, written=texts))


def _one_hot(array: Array, texts: Texts, known: Sequence[str], respelt: Mapping[str, str]) -> Array:
    matched = Texts(np.array([respelt.get(text, text) for text in texts.distinct.tolist()], object), texts.codes)
    index = {value: number for number, value in enumerate(known)}
    numbers = np.array([index.get(text, -1) for text in matched.distinct.tolist()], np.int32)

    def read(ranges: Sequence[slice]) -> Iterator[Values]:
        for rows in ranges:
            yield (numbers[matched.codes[rows], None] == np.arange(len(known))).view(np.uint8)

    column = replace(column_of(array), texts=lambda: matched)
    return Array((array.shape[0], len(known)), np.dtype(np.uint8), read, column=column)


def as_numbers(shard: Shard, name: str, array: Array) -> Array:
    """Read as numbers a column that was numeric in training. With few rows, values such as 007 pass for text."""
    numbers = np.full(array.shape[0], np.nan)
    for row, text in enumerate(map(label_name, array.head().tolist())):
        try:
            numbers[row] = float(TRUTH_VALUES.get(text.lower(), text or "nan"))
        except ValueError:
            raise InputError(
                f"Column {name} held numbers in training, but has {text[:40]!r} in {shard.place(row)}. "
                "Correct it, or list it in data.missing."
            ) from None
    return replace(array, dtype=numbers.dtype, read=lambda ranges: (numbers[rows] for rows in ranges))

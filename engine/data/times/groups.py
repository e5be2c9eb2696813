"""Telling apart the series of one table."""

from collections.abc import Container
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.names import label_name, match_column
from trainreel.engine.data.source import Array, Shard, column_of
from trainreel.engine.errors import InputError, suggestion

NO_SERIES = -1
_MOST_STUDIED_ROWS = 50_000
_FEWEST_ROWS = 10  # of a series, on average, for its steps to be judged


class Groups(NamedTuple):
    """The series that each row is in."""

    names: tuple[str, ...]
    """In ascending order, by size if they are numbers."""
    numbers: Values
    """For each row, its place among `names`, or `NO_SERIES` if its cell is empty."""


def group_column(table: Shard, name: str, time: Container[str]) -> str:
    """Return the column that `data.group` names."""
    if (found := match_column(name, table.arrays)) is None:
        raise InputError(
            f"For windows, data.group names the column that tells the series apart, and {table.origin} has no column "
            f"{name}. {suggestion(name, table.arrays)}"
        )
    if found in time:
        raise InputError(f"{found} is both the time and the group. Change data.time or data.group.")
    return found


def read_groups(array: Array) -> Groups:
    """Return the series that a column's values put the rows in."""
    if array.is_numeric:
        with suppress(InputError):  # some cell is no number, so they are names
            values = array.head()
            distinct = np.unique(values[~np.isnan(values)])
            numbers = np.where(np.isnan(values), NO_SERIES, distinct.searchsorted(values)).astype(np.int32)
            return Groups(tuple(map(label_name, distinct.tolist())), numbers)
    texts, codes = column_of(array).texts()
    names = sorted(set(texts[np.bincount(codes, minlength=len(texts)) > 0].tolist()) - {""})
    places = {name: place for place, name in enumerate(names)}
    return Groups(tuple(names), np.array([places.get(text, NO_SERIES) for text in texts.tolist()], np.int32)[codes])


def group_of_repeats(table: Shard, rows: Values, times: Values, taken: Container[str]) -> str | None:
    """Return the column with the fewest values that tells apart those of these rows that have the same time.

    `rows` are in the order of their `times`.
    """
    rows, times = rows[:_MOST_STUDIED_ROWS], times[:_MOST_STUDIED_ROWS]
    _, moments, sharing = np.unique(times, return_inverse=True, return_counts=True)
    for name, numbers in _candidates(table, rows, taken, most=min(2 * sharing.max(), len(rows) // 2)):
        left = len(rows) - len(np.unique(moments * (numbers.max() + 1) + numbers))
        if left <= (len(rows) - len(sharing)) / 20:
            return name
    return None


def group_of_uneven(table: Shard, rows: Values, times: Values, taken: Container[str]) -> str | None:
    """Return the column with the fewest values that parts uneven rows into even series, as when sensors take turns.

    `rows` are in the order of their `times`, and `taken` are the columns that cannot be the one.
    """
    rows, times = rows[:_MOST_STUDIED_ROWS], times[:_MOST_STUDIED_ROWS]
    if len(rows) < 2 * _FEWEST_ROWS or _even_share(np.diff(times)) > 0.8:
        return None
    for name, numbers in _candidates(table, rows, taken, most=len(rows) // _FEWEST_ROWS):
        order = np.argsort(numbers, kind="stable")
        steps = np.diff(times[order])[np.diff(numbers[order]) == 0]
        take_turns = np.mean(np.diff(numbers) != 0) > 0.5
        if take_turns and _even_share(steps) > 0.9:
            return name
    return None


def group_of_gaps(table: Shard, rows: Values, gaps: Values, taken: Container[str]) -> str | None:
    """Return the column that changes only at gaps, as the subject does where recordings are laid end to end.

    `rows` are in the order of time, and each of `gaps` is the place among them of the row before one.
    """
    for name, numbers in _candidates(table, rows, taken, most=min(len(gaps) + 1, len(rows) // _FEWEST_ROWS)):
        if np.isin(np.flatnonzero(np.diff(numbers)), gaps).all():
            return name
    return None


def _candidates(table: Shard, rows: Values, taken: Container[str], most: int) -> list[tuple[str, Values]]:
    """Return the columns with 2 to `most` values in these rows, the fewest first, with each row's value numbered."""
    found = []
    for name, array in table.arrays.items():
        if name not in taken and array.column is not None and array.column.holds in ("numbers", "text"):
            with suppress(InputError):  # a column that cannot be read
                values = array.head()[rows] if array.is_numeric else array.column.texts().codes[rows]
                if len(np.unique(values[:_MOST_STUDIED_ROWS])) > most:
                    continue
                distinct, numbers = np.unique(values, return_inverse=True)
                if 2 <= len(distinct) <= most:
                    found.append((name, numbers))
    return sorted(found, key=lambda candidate: int(candidate[1].max()))


def _even_share(steps: Values) -> float:
    usual = np.median(steps)
    return float(np.mean(np.abs(steps - usual) <= usual / 4))

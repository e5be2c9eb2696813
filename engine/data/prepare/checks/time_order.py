"""Rows whose targets are similar to their neighbours' in time. A random split flatters them, and windows suit them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from pydantic import JsonValue

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.names import LEFT_OUT, words_of
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Array, Shard
from trainreel.engine.data.times.columns import find_time_columns
from trainreel.engine.errors import InputError, listing

_FIRST_VALUES = 100_000
_FEWEST_TIMES = 30
_ALIKE = 0.25  # the correlation of neighbours' targets
_STEADY = 0.8  # the share of the steps that go one way, less the share of the others
_CALENDAR = {"year": 12 * 31 * 1440, "month": 31 * 1440, "day": 1440, "hour": 60, "minute": 1}  # at most, in minutes
_TIME_WORDS = {
    *("time", "times", "timestamp", "timestep", "datetime", "date", "t", "ts", "elapsed", "unix", "utc", "epoch"),
    *("year", "quarter", "month", "week", "day", "days", "hour", "hours", "minute", "minutes"),
    *("second", "seconds", "sec", "secs", "ms", "millis", "frame", "cycle", "zeit", "datum"),
}
_UNIX_SECONDS = (6e8, 4e9)  # about 1990 to 2100


class TimeOrder(NamedTuple):
    """A column that tells the time, such that rows which are close in it have similar targets."""

    name: str
    is_sorted: bool
    """Whether the rows follow it, the earliest first."""


def find_time_order(arrays: Mapping[str, Array], train: ConcatArrays, classes: Values | None) -> TimeOrder | None:
    """Return the time in which close rows have similar targets, if there is one. Only the first rows are read.

    `arrays` is all that the first file holds, used or not. `classes` has each row's class, if there are classes.
    """
    [chunk, *_] = train.chunks(rows := max(_FIRST_VALUES // train.target_width, 1), rows)
    is_whole = chunk.rows.stop == train.rows
    for name, times, is_date in _time_columns(_beside_target(arrays, train), chunk.rows.stop):
        if classes is None:
            [target] = train.read_target([chunk])
        else:
            target = np.where(classes[chunk.rows] == LEFT_OUT, np.nan, classes[chunk.rows])[:, None]
        is_known = ~np.isnan(times) & ~np.isnan(target).any(axis=1)
        times, target = times[is_known], target[is_known]
        distinct = len(np.unique(times))
        if distinct < _FEWEST_TIMES:
            continue
        order = np.argsort(times, kind="stable")
        in_order = np.corrcoef(order, np.arange(len(order)))[0, 1]
        if abs(in_order) > 0.99 or (np.diff(times) <= 0).all():
            # Where each time has several rows, such as one for each shop, a row's neighbour is that many rows on.
            lags = {1, round(len(times) / distinct)}
            if any(_are_alike(target, lag, has_classes=classes is not None) for lag in lags):
                return TimeOrder(name, is_sorted=in_order > 0 and not (np.diff(times) <= 0).all())
        # A number that is in no order is more likely a duration than a time.
        elif np.mean(np.diff(times) > 0) > 0.9 or (is_date and is_whole and 2 * distinct > len(times)):
            is_several_series = np.mean(np.diff(times) > 0) > 0.9
            if _are_alike(target if is_several_series else target[order], 1, has_classes=classes is not None):
                return TimeOrder(name, is_sorted=False)
    return None


def random_split_finding(order: TimeOrder) -> Finding:
    """Warn that a random split of such rows flatters the score."""
    text = f"Rows that are close in {order.name} have similar targets, and fall on both sides of the split."
    text += " So the validation score is better than later data will give."
    if not order.is_sorted:
        return _unsorted(text, order.name)
    remedy = Remedy(label="Split in time", changes={"data.split": "ordered"})
    return Finding(kind="time order", text=text, remedies=(remedy,), flatters=True)


def offers_of_windows(table: Shard, preprocessing: Preprocessing, settings: Reading) -> list[Finding]:
    """Offer to read such a table in windows: to forecast its numbers, or to tell its classes from the recent past."""
    time, target = find_time_columns(table, preprocessing.target), listing(preprocessing.target)
    if not time or preprocessing.traits.target not in ("numbers", "classes") or settings.shape:
        return []
    changes: dict[str, JsonValue] = {"data.task": "forecast"}
    text = f"This table follows {listing(time)}, so {target} could be forecast from the rows before it."
    label = "Forecast it"
    if preprocessing.classes is not None:
        changes = {"data.task": preprocessing.task, "data.time": list(time)}
        text = f"This table follows {listing(time)}, so {target} could be predicted from a window of the latest rows."
        label = "Use windows"
    if settings.split == "random":
        changes["data.split"] = "auto"
    text += " As it is, the model sees one row at a time."
    remedy = Remedy(label=label, changes=changes)
    return [Finding(kind="series", text=text, remedies=(remedy,), is_warning=False, is_offer=True)]


def backwards_findings(arrays: Mapping[str, Array], train: ConcatArrays) -> list[Finding]:
    """Warn, for an ordered split, if the latest rows come first. The arguments are as for `find_time_order`."""
    falling = []
    rows = min(_FIRST_VALUES, train.rows_in(train.shards[0]))
    for name, times, _ in _time_columns(_beside_target(arrays, train), rows):
        steps = np.sign(np.diff(times[~np.isnan(times)]))
        moves = steps[steps != 0]
        trend = moves.mean() if len(moves) >= _FEWEST_TIMES else 0
        if trend > _STEADY:
            return []  # so any falling column is a countdown
        if trend < -_STEADY:
            falling.append(name)
    effect = "so the model trains on later rows and is scored on earlier ones"
    return [_unsorted(f"The rows run backwards in {name}, {effect}.", name) for name in falling[:1]]


def _unsorted(text: str, name: str) -> Finding:
    advice = f"Sort the rows by {name}, the earliest first, and then split them in order."
    return Finding(kind="time order", text=f"{text} {advice}", flatters=True)


def _beside_target(arrays: Mapping[str, Array], train: ConcatArrays) -> dict[str, Array]:
    """Return the arrays that have a value for each row, without the target."""
    total = train.rows_in(train.shards[0])
    return {name: array for name, array in arrays.items() if array.shape[0] == total and name not in train.target}


def _time_columns(arrays: Mapping[str, Array], rows: int) -> Iterator[tuple[str, Values, bool]]:
    """Yield each column that may tell the time: its name, its first rows as numbers, and whether they are dates."""
    numeric = {}
    for name, array in arrays.items():
        if array.column and array.column.holds == "dates":
            if (times := array.column.times()) is not None:
                yield name, times[:rows], True
        elif array.is_numeric and array.width == 1:
            with suppress(InputError):  # a column that cannot be read, and is not used
                first = abs(float(array.head(1).item()))
                is_unix = any(_UNIX_SECONDS[0] < first / per_second < _UNIX_SECONDS[1] for per_second in (1, 1e3))
                if is_unix or not _TIME_WORDS.isdisjoint(words_of(name)):
                    values = array.head(rows).ravel().astype(np.float64)
                    numeric[name] = np.where(np.abs(values) < 1e30, values, np.nan)
    parts = [name for name in numeric if name.lower() in _CALENDAR]
    if len(parts) > 1:
        minutes = [numeric[name] * _CALENDAR[name.lower()] for name in parts]
        yield listing(parts), np.sum(minutes, axis=0), False
    for name, values in numeric.items():
        yield name, values, False


def _are_alike(target: Values, lag: int, *, has_classes: bool) -> bool:
    """Return whether targets that are `lag` rows apart agree clearly more than chance would have them."""
    least = max(_ALIKE, 4 / np.sqrt(len(target)))
    for column in target.T[:8]:
        _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        if len(counts) < 2:
            continue
        if has_classes:
            chance = np.sum((counts / len(codes)) ** 2)
            agreement = (np.mean(codes[lag:] == codes[:-lag]) - chance) / (1 - chance)
        else:
            ranks = (np.cumsum(counts) - counts / 2)[codes] - len(codes) / 2
            agreement = ranks[lag:] @ ranks[:-lag] / (ranks @ ranks)
        if agreement > least:
            return True
    return False

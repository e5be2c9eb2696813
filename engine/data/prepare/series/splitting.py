"""Sharing a series' rows among the splits, by time or in whole series. That comes before any window is cut."""

import math

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.prepare.splits import HELD_OUT, KEPT, TESTED, refuse_one_group
from trainreel.engine.data.prepare.splitting import Splitter, refuse_unnamed_groups, sets_rows_aside
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.times.grid import TimeGrid
from trainreel.engine.data.windows import Windows

_MOST_TRIED_ROWS = 10**6


def with_split_chosen(settings: Reading, *, forecasts: bool) -> Reading:
    """Return the settings with `split` as `ordered` or `group`. Auto holds out whole recordings of a labelled log."""
    refuse_unnamed_groups(settings)
    by_group = settings.split == "group" or (settings.split == "auto" and settings.group and not forecasts)
    return settings.model_copy(update={"split": "group" if by_group else "ordered"})


def assign_places(grid: TimeGrid, codes: Values, settings: Reading, seed: int, *, validates: bool) -> Values:
    """Return the side of every place, whether or not it has a target. `codes` is as for `Splitter.assign`."""
    if settings.split == "group":
        refuse_one_group(len(grid.names), settings.group)
        series = np.repeat(grid.series, np.diff(grid.bounds))
        by_series = np.zeros(len(grid.names), np.uint8)
        np.maximum.at(by_series, series, Splitter(settings, seed, series).assign(codes, validates=validates))
        return by_series.take(series)
    in_time_order = _in_time_order(len(codes), settings, validates=validates)
    if len(grid.names) == 1:
        return in_time_order
    # All series are cut at the same times, or one could give away what happens later to another.
    sides: Values = in_time_order[np.sort(grid.times).searchsorted(grid.times)]
    return sides


def _in_time_order(rows: int, settings: Reading, *, validates: bool) -> Values:
    return Splitter(settings, 0).assign(np.zeros(rows, np.int16), validates=validates)


def needs_validation_window(settings: Reading) -> bool:
    """Say whether a validation share must have a window. An early fold's may be too short, and it then goes without."""
    return settings.validation_fraction > 0 and settings.folds == "off"


def held_out_rows(windows: Windows) -> int:
    """Return the rows that a validation or test split needs for one window."""
    return (windows.horizon or windows.history) + windows.stride - 1


def rows_needed(windows: Windows, settings: Reading, *, validates: bool) -> int:
    """Return how long one unbroken series has to be, if it is split by time, for each split to have a window."""
    left, test = 1 - settings.test_fraction, settings.test_fraction
    validation = settings.validation_fraction / left if validates else 0
    if settings.folds != "off":
        test = left / (settings.folds + 1)
        left = test * settings.fold
    shares = {
        KEPT: left * (1 - validation),
        HELD_OUT: left * validation * needs_validation_window(settings),
        TESTED: test,
    }
    held_out = held_out_rows(windows)
    least = {side: windows.length + windows.stride if side == KEPT else held_out for side in shares if shares[side]}
    rows = max(math.ceil(least[side] / shares[side]) for side in least)
    while rows < _MOST_TRIED_ROWS and sets_rows_aside(settings):  # a fold's size is rounded down
        counts = np.bincount(_in_time_order(rows, settings, validates=validates), minlength=TESTED + 1)
        if all(counts[side] >= least[side] for side in least):
            break
        rows += 1
    return rows

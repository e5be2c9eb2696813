"""Single rows that are unlike the training rows: a number outside their range, or a category that none of them has."""

from collections.abc import Mapping
from math import prod, sqrt
from typing import NamedTuple

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk, ConcatArrays
from trainreel.engine.data.description import DataDescription, ValueRange
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.prepare.checks.categories import cells_of
from trainreel.engine.data.prepare.checks.ranges import range_details, ranges_from_scaling
from trainreel.engine.data.prepare.checks.survey import input_channels
from trainreel.engine.errors import listing

MARGIN = 0.1
"""How far past the training range a value may lie, as a share of it. Ordinary new rows often lie just outside."""
_MOST_STRICT_CHANNELS = 50
"""Among more, some value that training seldom varied is always new, so each range gets its `leeway`."""
_MOST_NAMED = 5
_HIGH, _LOW, _UNSEEN = 1, 2, 3
_FAULTS = {_HIGH: "too high", _LOW: "too low", _UNSEEN: "unseen"}


class Flags(NamedTuple):
    """How each of some rows compares with the training rows."""

    texts: Values
    """Which inputs are outside, as in "mass too high and soil unseen", or ""."""
    reach: Values
    """How far its furthest number lies from the middle of the range, whose ends are at 1. Unseen is infinite."""


def _known_ranges(trained: DataDescription) -> tuple[ValueRange | None, ...]:
    """Return the range of each numeric column or channel. For a run that stored none, they are estimated."""
    preprocessing = trained.preprocessing
    if trained.input_ranges is not None:
        return trained.input_ranges
    return ranges_from_scaling(preprocessing.input_scaling)[: prod(preprocessing.raw_shape)]


class OutsideRange:
    """Flags the rows that lie outside the training range, chunk by chunk, and gathers a warning about them."""

    def __init__(self, rows: ConcatArrays, trained: DataDescription) -> None:
        self.rows = rows
        self.channels, self._by_channel = input_channels(rows, trained.preprocessing)
        ranges = _known_ranges(trained)
        self.ranges = ranges if len(ranges) == len(self.channels) else (None,) * len(self.channels)
        known = [each or ValueRange(np.nan, np.nan, 0, 1) for each in self.ranges]
        low, high, _, leeway = np.array(known, float).reshape(-1, len(ValueRange._fields)).T
        share = MARGIN * (leeway if len(known) > _MOST_STRICT_CHANNELS else 1)
        if trained.input_ranges is None:  # an estimate is 6 SD wide, and no one of n values is over √n SD out
            share = sqrt(trained.rows["train"] + trained.rows["validation"]) / 6
        # A constant must not seem to have moved because it was stored with fewer digits.
        margin = np.maximum(share * (high - low), 1e-6 * np.abs(low))
        self._bounds, self._ends = (low - margin, high + margin), (low, high)
        self._unseen = {}
        for name, categories in trained.preprocessing.categories.items():
            cells, is_known = cells_of(rows, name), {"", *categories}
            self._unseen[name] = np.array([text not in is_known for text in cells.distinct.tolist()])[cells.codes]
        self._titles = [*(channel.title for channel in self.channels), *self._unseen]
        self._outside: list[Values] = [np.zeros(0, np.int64)]
        self._first_values: dict[int, str] = {}
        """By channel, the first value that was outside, and where it is."""

    @property
    def can_tell(self) -> bool:
        """Whether anything is known of the training rows to compare with."""
        return any(self.ranges) or bool(self._unseen)

    def findings(self, among: int, shifted: Mapping[int, str] | None = None) -> list[Finding]:
        """Warn of the rows flagged so far for a number, out of `among` rows in all.

        `shifted` has the channels that are on another scale as a whole, each with its range in words.
        """
        rows, origin = np.concatenate(self._outside), self.rows.shards[0].origin
        counted = f" in {len(rows):,} of {among:,} rows ({self.rows.places(rows)})" if len(rows) else ""
        if not (details := range_details(self.channels, self.ranges, {**self._first_values, **(shifted or {})})):
            return []
        text = f"{origin} has values outside the training range{counted}: {details}. "
        text += "The model saw none like them in training."
        if shifted:
            text = (
                f"{origin} has values far outside the training range{counted}, or in only a tiny part of it: "
                f"{details}. The model cannot be trusted there. Check their units."
            )
        return [Finding(kind="out of range", text=text)]

    def unseen_rows(self, name: str) -> Values:
        return np.flatnonzero(self._unseen[name])

    def flags(self, chunk: Chunk, stored: Values, chosen: Values | None = None) -> Flags:
        """Flag a chunk's rows. If `stored` is only some of them, `chosen` has their numbers within the chunk."""
        faults, reach = self._faults(chunk, stored, np.arange(len(stored)) if chosen is None else chosen)
        texts, flagged = np.full(len(stored), "", object), np.flatnonzero(faults.any(1))
        if len(flagged):
            patterns, where = np.unique(faults[flagged], axis=0, return_inverse=True)
            texts[flagged] = np.array([self._in_words(each) for each in patterns], object)[where.ravel()]
            reach[flagged] = np.where(reach[flagged] > 1, reach[flagged], np.inf)  # a category, or a constant
        return Flags(texts, reach)

    def _faults(self, chunk: Chunk, stored: Values, chosen: Values) -> tuple[Values, Values]:
        """Return each row's fault in each input, or 0, and the reach of its numbers."""
        faults, reach = np.zeros((len(stored), len(self._titles)), np.int8), np.zeros(len(stored))
        if count := len(self.channels):
            values = self._by_channel(stored)
            lowest, highest = np.fmin.reduce(values, 2).astype(float), np.fmax.reduce(values, 2).astype(float)
            faults[:, :count] = np.select([highest > self._bounds[1], lowest < self._bounds[0]], [_HIGH, _LOW])
            middle, half = np.mean(self._ends, 0), (self._ends[1] - self._ends[0]) / 2
            distances = np.fmax(highest - middle, middle - lowest) / np.where(half > 0, half, np.nan)
            reach = np.fmax.reduce(distances, 1, initial=0)
            self._outside.append(chunk.rows.start + chosen[faults.any(1)])
            for channel in set(np.flatnonzero(faults.any(0)).tolist()) - self._first_values.keys():
                row = int(np.flatnonzero(faults[:, channel])[0])
                value = (highest if faults[row, channel] == _HIGH else lowest)[row, channel]
                self._first_values[channel] = f"{value:.6g} in {self.rows.place(chunk, int(chosen[row]))}"
        for column, is_unseen in enumerate(self._unseen.values(), count):
            faults[:, column] = _UNSEEN * is_unseen[chunk.rows][chosen]
        return faults, reach

    def _in_words(self, faults: Values) -> str:
        columns = np.flatnonzero(faults).tolist()
        return listing((f"{self._titles[column]} {_FAULTS[faults[column]]}" for column in columns), most=_MOST_NAMED)

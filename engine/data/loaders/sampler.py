"""Which rows each step takes. It is arithmetic on a position, so a run can start anywhere."""

import math
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.fixes import Gaps
from trainreel.engine.settings.sections import LastBatch


class Position(NamedTuple):
    """How far a run has come through its training rows."""

    epoch: int = 0
    """Whole epochs done."""
    row: int = 0
    """Rows used in this epoch, and excluded ones that have been passed."""
    shuffled: bool = False
    """Fixed for an epoch when its first row is used."""
    length: int = 1
    """The rows in this epoch. It is fixed likewise, so a new batch size cannot move an epoch's end."""

    @property
    def epochs(self) -> Fraction:
        return self.epoch + Fraction(self.row, self.length)


class Span(NamedTuple):
    """Places `start` to `stop` in one epoch's order of rows, which does not have the excluded ones."""

    epoch: int
    shuffled: bool
    start: int
    stop: int


@dataclass(frozen=True)
class BatchSampler:
    """Cuts each epoch into batches. It has no state: it maps a position to the next batch and the next position."""

    rows: int
    batch_size: int
    last_batch: LastBatch = "keep"
    _: KW_ONLY
    join_lone_row: bool = False
    """Batch norm cannot train on one row, so a lone last row joins the batch before it."""
    in_order: bool = False
    """Text is read in order, and a full batch has none, whatever `shuffle` says."""
    full_batch: bool = False
    """Each step takes all the rows, even if an epoch had been begun."""
    accumulate: int = 1
    """The batches that a step's `batch_size` rows are cut into."""

    @property
    def rows_at_once(self) -> int:
        """The rows that the model is given in one call."""
        return self.batch_size // self.accumulate

    @cached_property
    def usable(self) -> int:
        """The rows in an epoch."""
        if self.last_batch == "drop" and self.rows >= self.batch_size:
            return self.rows - self.rows % self.batch_size
        return self.rows

    @property
    def epochs_per_step(self) -> Fraction:
        """The share of an epoch that a step takes, on average."""
        if self.last_batch == "wrap":
            return Fraction(self.batch_size, self.rows)
        rows = self.usable - 1 if self.join_lone_row else self.usable
        return Fraction(1, max(math.ceil(rows / self.batch_size), 1))

    def steps_to(self, position: Position, epochs: Fraction) -> int:
        """Return the steps that reach `epochs`. Past the end of this epoch it is only a bound."""
        length = position.length if position.row else self.usable
        return math.ceil((epochs - position.epochs) * length / self.batch_size)

    def full_batches(self, position: Position, size: int) -> int:
        """Return how many consecutive steps from here take exactly `size` rows, all from this epoch."""
        if size != (self.batch_size if self.last_batch == "wrap" else min(self.batch_size, self.rows)):
            return 0
        start, end = self.rest_of_epoch(position)
        count, rest = divmod(end - start, size)
        joins_last = self.join_lone_row and self.last_batch != "wrap" and rest == 1
        return max(count - 1, 0) if joins_last else count

    def next_batch(self, position: Position, shuffle: bool) -> tuple[list[Span], Position]:
        """Return the next batch's spans, and the position after it. `shuffle` applies to epochs that it starts."""
        spans, wanted = [], self.batch_size
        while wanted:
            position = self.begun(position, shuffle)
            start, end = self.rest_of_epoch(position)
            stop = min(start + wanted, end)
            if self.join_lone_row and self.last_batch != "wrap" and stop == end - 1:
                stop += 1
            epoch, _, shuffled, length = position
            spans.append(Span(epoch, shuffled, start, stop))
            wanted = wanted - (stop - start) if self.last_batch == "wrap" else 0
            row = length if stop == end else int(self._row_after(position, stop))
            position = Position(epoch + row // length, row % length, shuffled, length)
        return spans, position

    def begun(self, position: Position, shuffle: bool) -> Position:
        """Return the position with its epoch's order and length, which are settled now if it has not begun."""
        if position.row and not self.full_batch:
            return position
        return Position(position.epoch, 0, shuffle and not self.in_order, self._epoch_length)

    def rest_of_epoch(self, position: Position) -> tuple[int, int]:
        """Return the place at which the next span starts, and the one at which the epoch's last span stops."""
        return (position.row, position.length) if position.row else (0, self.usable)

    def rows_after(self, begun: Position, stops: Values) -> Values:
        """Return the `row` of the position after each of some spans of one epoch. At its end, that is its length."""
        rows: Values = np.where(stops == self.rest_of_epoch(begun)[1], begun.length, self._row_after(begun, stops))
        return rows

    @property
    def _epoch_length(self) -> int:
        return self.usable

    def _row_after(self, position: Position, stop: Any) -> Any:
        return stop

    def cut(self, spans: list[Span]) -> list[list[Span]]:
        """Cut a step's spans into the batches whose gradients it adds up."""
        if self.accumulate == 1:
            return [spans]
        rows = sum(span.stop - span.start for span in spans)
        starts = range(0, max(rows - 1, 1) if self.join_lone_row else rows, self.rows_at_once)
        return [part_of(spans, start, stop) for start, stop in pairwise([*starts, rows])]

    def coming(self, position: Position, shuffle: bool) -> Iterator[list[Span]]:
        """Yield, without end, the batches that follow a position if nothing is edited."""
        while True:
            spans, position = self.next_batch(position, shuffle)
            yield from self.cut(spans)


@dataclass(frozen=True, kw_only=True)
class SkippingSampler(BatchSampler):
    """A sampler for a run that excludes samples. Its `rows` are those that are left, and its batches stay full.

    An epoch keeps the order that it would have with all the samples, and a position counts them all. So an edit moves
    no position, a sample comes at most once in an epoch, and the fractional epoch never goes back.
    """

    excluded: int
    gaps: Callable[[int, bool], Gaps]
    """Gives the places of the excluded samples in an epoch, shuffled or not."""

    def steps_to(self, position: Position, epochs: Fraction) -> int:
        if epochs >= position.epoch + 1:
            return self.rows
        if not position.row:  # whose order is not settled yet
            return 1
        row = math.ceil((epochs - position.epoch) * position.length)
        stop = int(self._gaps(position).closed(row - 1)) + 1
        return max(math.ceil((stop - self.rest_of_epoch(position)[0]) / self.batch_size), 1)

    def rest_of_epoch(self, position: Position) -> tuple[int, int]:
        """Return the places at which the next span starts and the epoch's last one stops.

        If an edit has left too few samples for another batch, the epoch's last full batch is taken again to end it.
        """
        if not position.row:
            return 0, self.usable
        start, end = self._gaps(position).closed(np.array([position.row, position.length])).tolist()
        if self.last_batch == "drop" and self.rows >= self.batch_size:
            end -= (end - start) % self.batch_size
        if end - start < (2 if self.join_lone_row and self.last_batch != "wrap" else 1):
            return max(self.rows - self.batch_size, 0), self.rows
        return start, end

    @property
    def _epoch_length(self) -> int:
        return self.rows + self.excluded if self.excluded else self.usable

    def _row_after(self, position: Position, stop: Any) -> Any:
        return self._gaps(position).opened(stop - 1) + 1

    def _gaps(self, position: Position) -> Gaps:
        return self.gaps(position.epoch, position.shuffled)


def part_of(spans: list[Span], start: int, stop: int) -> list[Span]:
    """Return the spans of a batch's rows from `start` to `stop`."""
    parts = []
    for span in spans:
        length = span.stop - span.start
        first, last = max(start, 0), min(stop, length)
        if first < last:
            parts.append(span._replace(start=span.start + first, stop=span.start + last))
        start, stop = start - length, stop - length
    return parts

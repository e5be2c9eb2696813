"""Which rows each step takes. It is arithmetic on a position, so a run can start anywhere."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from trainreel.engine.settings.sections import LastBatch


class Position(NamedTuple):
    """How far a run has come through its training rows."""

    epoch: int = 0
    """Whole epochs done."""
    row: int = 0
    """Rows used in this epoch."""
    shuffled: bool = False
    """Fixed for an epoch when its first row is used."""
    length: int = 1
    """The rows in this epoch. It is fixed likewise, so a new batch size cannot move an epoch's end."""

    @property
    def epochs(self) -> Fraction:
        return self.epoch + Fraction(self.row, self.length)


class Span(NamedTuple):
    """Places `start` to `stop` in one epoch's order of rows."""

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
        """Return how many steps in a row take just `size` rows, all from this epoch."""
        if size != (self.batch_size if self.last_batch == "wrap" else min(self.batch_size, self.rows)):
            return 0
        count, rest = divmod(position.length - position.row if position.row else self.usable, size)
        joins_last = self.join_lone_row and self.last_batch != "wrap" and rest == 1
        return max(count - 1, 0) if joins_last else count

    def next_batch(self, position: Position, shuffle: bool) -> tuple[list[Span], Position]:
        """Return the next batch's spans, and the position after it. `shuffle` applies to epochs that it starts."""
        epoch, row, shuffled, length = position
        spans, wanted = [], self.batch_size
        while wanted:
            if not row or self.full_batch:
                row, shuffled, length = 0, shuffle and not self.in_order, self.usable
            stop = min(row + wanted, length)
            if self.join_lone_row and self.last_batch != "wrap" and stop == length - 1:
                stop += 1
            spans.append(Span(epoch, shuffled, row, stop))
            wanted = wanted - (stop - row) if self.last_batch == "wrap" else 0
            epoch, row = (epoch + 1, 0) if stop == length else (epoch, stop)
        return spans, Position(epoch, row, shuffled, length)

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

"""Which rows each step takes. It is arithmetic on a position, so a run can start anywhere."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from trainreel.engine.settings.sections import LastBatch


class Position(NamedTuple):
    epoch: int = 0
    """Whole passes done."""
    row: int = 0
    """Rows used in this pass."""
    shuffled: bool = False
    """Fixed for a pass when its first row is used."""


class Span(NamedTuple):
    """Places `start` to `stop` in one epoch's order of rows."""

    epoch: int
    shuffled: bool
    start: int
    stop: int


@dataclass(frozen=True)
class BatchOrder:
    rows: int
    batch_size: int
    last_batch: LastBatch = "keep"
    join_lone_row: bool = False
    """Batch norm cannot train on one row, so a lone last row joins the batch before it."""
    in_order: bool = False
    """Text is read in order, and a full batch has none, whatever `shuffle` says."""

    @cached_property
    def usable(self) -> int:
        """The rows in a pass."""
        if self.last_batch == "drop" and self.rows >= self.batch_size:
            return self.rows - self.rows % self.batch_size
        return self.rows

    @property
    def epochs_per_step(self) -> Fraction:
        """On average."""
        if self.last_batch == "wrap":
            return Fraction(self.batch_size, self.rows)
        return Fraction(1, max(math.ceil((self.usable - self.join_lone_row) / self.batch_size), 1))

    def epochs(self, position: Position) -> Fraction:
        return position.epoch + Fraction(position.row, self.usable)

    def steps_to(self, position: Position, epochs: Fraction) -> int:
        """The steps that reach `epochs`. Past the end of this pass it is only a bound."""
        return math.ceil((epochs - self.epochs(position)) * self.usable / self.batch_size)

    def take(self, position: Position, shuffle: bool) -> tuple[list[Span], Position]:
        """The next batch, and the position after it. `shuffle` applies to passes that it starts."""
        epoch, row, shuffled = position
        spans, wanted = [], self.batch_size
        while wanted:
            shuffled = shuffled if row else shuffle and not self.in_order
            stop = min(row + wanted, self.usable)
            if self.join_lone_row and self.last_batch == "keep" and stop == self.usable - 1:
                stop += 1
            spans.append(Span(epoch, shuffled, row, stop))
            wanted = wanted - (stop - row) if self.last_batch == "wrap" else 0
            epoch, row = (epoch + 1, 0) if stop == self.usable else (epoch, stop)
        return spans, Position(epoch, row, shuffled)

"""Reading an IterableDataset at any place. Getting to a place means reading all the samples before it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from trainreel.engine.data.datasets.given import GivenSplit
from trainreel.engine.data.datasets.reading import collated, collating_seed, sample_seeds, seed_all
from trainreel.engine.data.seeding import seeded
from trainreel.engine.errors import InputError
from trainreel.engine.progress import ProgressCallback

LONGEST_PASS = 100_000
"""A stream with no length is counted up to here. One that is longer goes on from each epoch into the next."""

_END = object()


@dataclass
class _Cursor:
    """An iterator of the stream, with the pass that it is on and the samples that it has given."""

    number: int
    base: int
    samples: Iterator[Any] | None = None
    place: int = 0


class Stream:
    """An IterableDataset whose samples can be read at any place of any epoch.

    It keeps two iterators, so that a view which reads from the start does not set training back.
    """

    def __init__(self, split: GivenSplit, seed: int, on_progress: ProgressCallback) -> None:
        self._split = split
        self._seed = seed
        self._on_progress = on_progress
        self._cursors: list[_Cursor] = []
        self.is_endless = False
        """Whether it is longer than an epoch."""
        self.rows = len(split.dataset) if hasattr(split.dataset, "__len__") else self._count()

    def read(self, epoch: int, start: int, stop: int) -> list[Any]:
        """Return the samples at these places of an epoch."""
        number, offset = (0, epoch * self.rows) if self.is_endless else (epoch, 0)
        cursor = self._cursor(number, offset + start)
        with torch.random.fork_rng(devices=[]):
            while cursor.place < offset + start:
                if cursor.place % 1024 == 1023:
                    self._on_progress("Finding the place in the stream", cursor.place / (offset + start))
                self._next_or_again(cursor)
            return [self._next_or_again(cursor) for _ in range(start, stop)]

    def collate(self, samples: list[Any], seed: int) -> Any:
        with torch.random.fork_rng(devices=[]):
            seed_all(collating_seed(seed))
            return collated(self._split, samples)

    def _count(self) -> int:
        cursor = self._new_cursor(0)
        with torch.random.fork_rng(devices=[]):
            while cursor.place <= LONGEST_PASS and self._next(cursor) is not _END:
                if cursor.place % 256 == 0:
                    self._on_progress("Counting the stream's samples", cursor.place / LONGEST_PASS)
        self.is_endless = cursor.place > LONGEST_PASS
        return min(cursor.place, LONGEST_PASS)

    def _cursor(self, number: int, place: int) -> _Cursor:
        behind = [cursor for cursor in self._cursors if cursor.number == number and cursor.place <= place]
        found = max(behind, key=lambda cursor: cursor.place) if behind else self._new_cursor(number)
        others = [cursor for cursor in self._cursors if cursor is not found]
        self._cursors = [found, *sorted(others, key=lambda cursor: (cursor.number, cursor.place))[-1:]]
        return found

    def _new_cursor(self, number: int) -> _Cursor:
        return _Cursor(number, int(seeded(self._seed, "stream", number).randint(2**31)))

    def _next(self, cursor: _Cursor) -> Any:
        seed_all(*sample_seeds(cursor.base, cursor.place, cursor.place + 1))
        if cursor.samples is None:
            cursor.samples = iter(self._split.dataset)
        if (sample := next(cursor.samples, _END)) is not _END:
            cursor.place += 1
        return sample

    def _next_or_again(self, cursor: _Cursor) -> Any:
        """Return the next sample. A stream that ends before its epoch does starts again."""
        if (sample := self._next(cursor)) is _END:
            cursor.samples = None
            if (sample := self._next(cursor)) is _END:
                raise InputError(
                    "The IterableDataset gives its samples only once. Have __iter__ start from the beginning."
                )
        return sample

"""A run's splits within the user's Datasets: which sample is at each place of an epoch, and with which seed."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch

from trainreel.engine.arrays import Values
from trainreel.engine.data.datasets.given import GivenSplit
from trainreel.engine.data.datasets.reading import Request, sample_seeds, seed_all
from trainreel.engine.data.datasets.streams import Stream
from trainreel.engine.data.datasets.workers import ReaderPool
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.fixes import Gaps
from trainreel.engine.data.seeding import seeded
from trainreel.engine.errors import InputError

Places = tuple[int, bool, int, int]
"""An epoch, whether it is shuffled, and the start and stop of some places in it: the fields of a sampler's `Span`."""


_BATCH_ROOM = 2**12
"""The seeds set aside for each of a batch sampler's batches. A larger one shares some with the next."""


class _Epoch(NamedTuple):
    """One pass over a split: the number of the sample at each place, and the seed that theirs come from."""

    order: Any
    seed: int
    gaps: Gaps
    """Where the excluded samples would have come."""


@dataclass(eq=False)
class DatasetSplit:
    """The training, validation or test samples: all of the Dataset given as `home`, or those that are `chosen`."""

    home: SplitName
    given: GivenSplit
    seed: int
    stream: Stream | None = None
    chosen: Values | None = None
    _: KW_ONLY
    excluded: Gaps = field(default_factory=Gaps)
    """The numbers that the samples had which fixes have taken out of `chosen`."""
    _epochs: dict[tuple[int, bool], _Epoch] = field(default_factory=dict, init=False)

    @property
    def rows(self) -> int:
        if self.stream is not None:
            return self.stream.rows
        if self.given.sampler is not None:
            return len(self._epoch(0, False).order)
        return len(self.given.dataset if self.chosen is None else self.chosen)

    @property
    def has_ids(self) -> bool:
        """Whether each sample has one number in its Dataset, and comes once in an epoch."""
        return self.stream is None and self.given.sampler is None and not self.given.has_own_batches

    def without(self, excluded: Gaps) -> "DatasetSplit":
        """Return the split without the samples of these numbers. The others keep their order in each epoch."""
        if not len(excluded):
            return self
        indices = np.arange(self.rows) if self.chosen is None else self.chosen
        return replace(self, chosen=np.delete(indices, excluded.missing), excluded=excluded)

    def numbers_of(self, indices: Sequence[int]) -> dict[int, int]:
        """Return the number of each of these samples of the Dataset that is in this split."""
        if self.chosen is None:
            return {index: index for index in indices}
        numbers = self.chosen.searchsorted(indices).clip(max=len(self.chosen) - 1).tolist()
        return {index: number for index, number in zip(indices, numbers, strict=True) if self.chosen[number] == index}

    def gaps(self, epoch: int, shuffled: bool) -> Gaps:
        """Return the places at which the excluded samples would have come in an epoch."""
        return self._epoch(epoch, shuffled).gaps

    def request(self, spans: Sequence[Places]) -> tuple[Request, list[int]]:
        """Return what to read for a batch, and the ids of its samples."""
        ids: list[Any] = []
        seeds: list[int] = []
        for number, shuffled, start, stop in spans:
            epoch = self._epoch(number, shuffled)
            picked = epoch.order[start:stop]
            if self.given.samples_batches:
                picked = [*chain.from_iterable(picked)]
                start, stop = (start * _BATCH_ROOM, start * _BATCH_ROOM + len(picked))
            ids += picked.tolist() if isinstance(picked, np.ndarray) else picked
            seeds += sample_seeds(epoch.seed, start, stop)
        return Request(self.home, ids if self.chosen is None else self.chosen[ids].tolist(), seeds), ids

    def from_stream(self, spans: Sequence[Places]) -> Any:
        """Return the batch at these places of an IterableDataset."""
        assert self.stream is not None
        samples = [sample for epoch, _, start, stop in spans for sample in self.stream.read(epoch, start, stop)]
        return self.stream.collate(samples, self.request(spans)[0].seeds[0])

    def in_order(self, size: int, most: int | None = None) -> list[list[Places]]:
        """Return the batches of a pass that scores the split. Its random transforms are the same each time.

        With `most`, only enough for about that many samples are taken: evenly spread, or a stream's first.
        """
        rows, size = self.rows, 1 if self.given.has_own_batches else size
        starts = range(0, rows, size)
        if most is not None and self.stream is not None:
            starts = starts[: -(-most // size)]
        elif most is not None:
            starts = starts[:: -(-rows // most)]
        return [[(0, False, start, min(start + size, rows))] for start in starts]

    def first_batch(self, size: int) -> list[Places]:
        return self.in_order(size, most=1)[0]

    def _epoch(self, number: int, shuffled: bool) -> _Epoch:
        if (number, shuffled) not in self._epochs:
            if len(self._epochs) > 2:  # the first, this one, and the next that workers read ahead into
                del self._epochs[[*self._epochs][1]]
            seed = int(seeded(self.seed, f"{self.home} samples", number).randint(2**31))
            self._epochs[number, shuffled] = self._new_epoch(number, shuffled, seed)
        return self._epochs[number, shuffled]

    def _new_epoch(self, epoch: int, shuffled: bool, seed: int) -> _Epoch:
        excluded = self.excluded
        if self.given.sampler is not None:
            return _Epoch(self._sampled(epoch, seed), seed, excluded)
        if not shuffled or self.stream is not None:
            return _Epoch(range(self.rows), seed, excluded)
        order = seeded(self.seed, "order", epoch).permutation(self.rows + len(excluded))
        gaps = excluded.within(order)
        return _Epoch(excluded.closed(np.delete(order, gaps.missing)) if len(gaps) else order, seed, gaps)

    def _sampled(self, epoch: int, seed: int) -> list[Any]:
        """Return an epoch's order as the user's sampler gives it, with its random numbers seeded."""
        sampler = copy.copy(self.given.sampler)
        if isinstance(getattr(sampler, "generator", None), torch.Generator):  # whose state no snapshot has
            sampler.generator = torch.Generator().manual_seed(seed)
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)
        with torch.random.fork_rng(devices=[]):
            seed_all(seed)
            order = list(sampler)
        if epoch and len(order) != self.rows:
            raise InputError(
                f"The DataLoader's sampler gives {len(order):,} items in epoch {epoch + 1:,}, and gave {self.rows:,} "
                "in the first. Have it give the same number each time."
            )
        return order


def read_batches(split: DatasetSplit, batches: Sequence[Sequence[Places]], pool: ReaderPool) -> Iterator[Any]:
    """Yield these batches of a split, as its collate function gives them."""
    if split.stream is not None:
        return map(split.from_stream, batches)
    return pool.read(split.request(spans)[0] for spans in batches)


Splits = Mapping[SplitName, DatasetSplit]

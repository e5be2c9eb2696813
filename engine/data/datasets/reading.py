"""Reading a batch from a user's Dataset, with Python's, NumPy's and torch's generators seeded for each sample."""

import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import default_collate, get_worker_info

from trainreel.engine.data.datasets.given import GivenSplit
from trainreel.engine.data.description import SplitName
from trainreel.engine.errors import InputError, first_line

_STRIDE = 0x9E3779B1  # odd, so that no two of 2³² places share a seed
_COLLATING = 2**31
"""Added to a batch's first seed for its collate function, which may draw too."""


class Request(NamedTuple):
    """One batch to be read: its samples' numbers in a split's Dataset, and the seed of each."""

    split: SplitName
    indices: list[Any]
    seeds: list[int]


def sample_seeds(base: int, start: int, stop: int) -> list[int]:
    """Return the seeds of these places in a pass over a split, whose own seed is `base`."""
    seeds: list[int] = ((np.arange(start, stop, dtype=np.uint64) * _STRIDE + base) % 2**32).tolist()
    return seeds


class _Generator(NamedTuple):
    """A global generator. NumPy's gets another seed than torch's, or the two would draw alike."""

    seed: Callable[[int], object]
    draw: Callable[[], object]


def _seed_numpy(seed: int) -> None:
    np.random.seed((seed + 1) % 2**32)


def _torch_state() -> bytes:
    return torch.default_generator.get_state().numpy().tobytes()


GENERATORS = (
    _Generator(random.seed, random.random),
    _Generator(_seed_numpy, np.random.random),
    _Generator(torch.default_generator.manual_seed, _torch_state),
)


def seed_all(seed: int) -> None:
    for generator in GENERATORS:
        generator.seed(seed)


class BatchReader:
    """Maps a `Request` to its collated batch, in this process or in a worker. It leaves torch's generator as it was.

    Seeding takes longer than reading a small sample. So a generator is seeded for each sample only once the Dataset
    has been seen to draw on it, and those batches are then read again. The result is as if all were always seeded.
    """

    def __init__(self, splits: Mapping[SplitName, GivenSplit]) -> None:
        self._splits = splits
        self._used: list[int] = []
        self._untouched: dict[int, object] = {}
        """What each of the other generators draws if nothing has drawn on it since it was given the seed 0."""

    def __getitem__(self, request: Request) -> Any:
        return self.read([request])[0]

    def read(self, requests: Sequence[Request]) -> list[Any]:
        """Return several batches of one split, for the cost in seeding of one."""
        split = self._splits[requests[0].split]
        if split.is_tensors:
            return [split.dataset.take(request.indices) for request in requests]
        state = torch.default_generator.get_state()
        try:
            if not self._used and not self._untouched:
                self._untouched = {number: _first_draw(each) for number, each in enumerate(GENERATORS)}
            while True:
                for number in self._untouched:
                    GENERATORS[number].seed(0)
                batches = [self._read(split, request) for request in requests]
                drawn = [number for number, draw in self._untouched.items() if GENERATORS[number].draw() != draw]
                if not drawn:
                    return batches
                self._used += drawn
                self._untouched = {number: draw for number, draw in self._untouched.items() if number not in drawn}
        finally:
            torch.default_generator.set_state(state)

    def _read(self, split: GivenSplit, request: Request) -> Any:
        seeders = [GENERATORS[number].seed for number in self._used]
        if not seeders:
            return collated(split, _samples(split.dataset, request.indices))
        dataset, samples = split.dataset, []
        read_several = getattr(dataset, "__getitems__", None)
        for index, seed in zip(request.indices, request.seeds, strict=True):
            for seeder in seeders:
                seeder(seed)
            samples.append(read_several([index])[0] if read_several else dataset[index])
        for seeder in seeders:
            seeder(collating_seed(request.seeds[0]))
        return collated(split, samples)


def collating_seed(first: int) -> int:
    """Return the seed for a batch's collate function, from that of its first sample."""
    return (first + _COLLATING) % 2**32


def collated(split: GivenSplit, samples: list[Any]) -> Any:
    """Return samples as one batch, made by the split's collate function."""
    if split.gives_batches:
        return split.collate(samples[0])
    try:
        # The same as default_collate gives, but sooner. In a worker, that stacks straight into shared memory.
        if split.collate is default_collate and get_worker_info() is None and _are_tuples_of_tensors(samples):
            return [torch.stack(parts) for parts in zip(*samples, strict=True)]
        return split.collate(samples)
    except (RuntimeError, TypeError, ValueError) as error:
        if split.collate is not default_collate:
            raise
        raise InputError(
            f"The Dataset's samples cannot be stacked into a batch: {first_line(error)}. "
            "Give a collate_fn, which may pad them."
        ) from error


def _are_tuples_of_tensors(samples: list[Any]) -> bool:
    return type(samples[0]) is tuple and all(type(part) is torch.Tensor for part in samples[0])


def _first_draw(generator: _Generator) -> object:
    generator.seed(0)
    return generator.draw()


def _samples(dataset: Any, indices: Sequence[Any]) -> list[Any]:
    if read_several := getattr(dataset, "__getitems__", None):
        return list(read_several(indices))
    return [dataset[index] for index in indices]

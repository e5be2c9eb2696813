"""A batch, and what the trainer asks of a loader."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map, tree_map_only

from trainreel.engine.data.description import SplitName
from trainreel.engine.data.fixes import Gaps
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.data.prepare.prepared import PreparedData


class Batch(NamedTuple):
    """The samples of one step."""

    tensors: Any
    """Any tree of tensors, or whatever a user's Dataset gave. Only the task knows its structure."""
    ids: Tensor
    """Each sample's number within its split, from 0. Excluded samples are not counted."""

    @property
    def size(self) -> int:
        return self.ids.shape[0]

    def clone(self) -> "Batch":
        """Return a copy for one forward pass, since a model may change its input in place."""
        return Batch(*tree_map_only(Tensor, Tensor.clone, tuple(self)))


def concatenate(batches: Sequence[Batch]) -> Batch:
    """Return one batch with the samples of all these."""
    return batches[0] if len(batches) == 1 else tree_map(lambda *pieces: torch.cat(pieces), *batches)


class BatchLoader(ABC):
    """The source of a run's batches, on its device. A training batch depends only on its span and the fixes."""

    @abstractmethod
    def rows(self, split: SplitName) -> int:
        """Return the size of a split, which may be 0."""

    @abstractmethod
    def get_batch(self, span: Span) -> Batch:
        """Return training samples. The caller may change their tensors."""

    @abstractmethod
    def follow(self, data: PreparedData) -> None:
        """Switch to the same data with other fixes. From then on, spans do not count its excluded samples."""

    @abstractmethod
    def gaps(self, epoch: int, shuffled: bool) -> Gaps:
        """Return the places of the excluded samples in an epoch's order of all the training samples."""

    def batch_of(self, spans: Sequence[Span]) -> Batch:
        """Return one batch with the training samples of all these spans."""
        return self.get_batch(spans[0]) if len(spans) == 1 else concatenate([self.get_batch(span) for span in spans])

    def expect(self, coming: Iterator[list[Span]], certain: int) -> None:  # noqa: B027 - few loaders need to know
        """Take note of the batches that will probably be asked for next, in order to read them ahead.

        No more than `certain` of them are asked for before something else runs, which may change the Dataset.
        """

    @property
    def holds_batches(self) -> bool:
        """Whether it has read batches ahead, which the next `expect` would throw away."""
        return False

    @abstractmethod
    def batches(self, split: SplitName, size: int) -> Iterator[Batch]:
        """Yield all of a split in order, without disturbing the training batches."""

    def wait_for(self, spans: Sequence[Span]) -> int:
        """Wait until a batch's rows have been read, so that a file's error is raised before the step begins.

        Return how many rows, from the first of these on, can be given without waiting for a file again.
        """
        return sys.maxsize

    def close(self) -> None:  # noqa: B027 - most loaders hold nothing but memory
        """Stop any threads that read ahead."""

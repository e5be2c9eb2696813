"""A batch, and what the trainer asks of a loader."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from trainreel.engine.data.description import SplitName
from trainreel.engine.data.loaders.sampler import Span


class Batch(NamedTuple):
    """The samples of one step."""

    tensors: Any
    """Any tree of tuples, lists and dicts of tensors. Only the task knows its structure."""
    ids: Tensor
    """Each sample's number within its split, from 0."""

    @property
    def size(self) -> int:
        return self.ids.shape[0]

    def clone(self) -> "Batch":
        """Return a copy for one forward pass, since a model may change its input in place."""
        return Batch(*tree_map(Tensor.clone, tuple(self)))


def concatenate(batches: Sequence[Batch]) -> Batch:
    """Return one batch with the samples of all these."""
    return batches[0] if len(batches) == 1 else tree_map(lambda *pieces: torch.cat(pieces), *batches)


class BatchLoader(ABC):
    """Gives batches on the training device. A training batch depends on its span alone."""

    @abstractmethod
    def rows(self, split: SplitName) -> int:
        """Return the size of a split, which may be 0."""

    @abstractmethod
    def get_batch(self, span: Span) -> Batch:
        """Return training samples. The caller may change their tensors."""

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

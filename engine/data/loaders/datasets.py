"""Batches from a user's Datasets, as their collate function gives them."""

import copy
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from itertools import chain, islice
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map
from torch.utils.data import default_collate

from trainreel.engine.data.datasets.reading import Request
from trainreel.engine.data.datasets.splits import Places, read_batches
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.fixes import Gaps, SplitFixes
from trainreel.engine.data.loaders.base import Batch, BatchLoader
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.data.prepare.datasets import SCORED_SAMPLES, DatasetData, as_pair
from trainreel.engine.data.prepare.prepared import PreparedData

_BURST_SECONDS, _LONGEST_BURST = 0.04, 32


class DatasetLoader(BatchLoader):
    """A loader that holds no samples. What was read ahead, and by how many workers, changes no batch."""

    def __init__(self, data: DatasetData, device: torch.device) -> None:
        self._data = data
        self._train = data.datasets["train"]
        self._device = device
        self._coming: Iterator[list[Span]] = iter(())
        self._certain = 0
        self._held: deque[tuple[list[Span], Batch]] = deque()
        """The batches that this process has read ahead."""
        self._burst = 0.0, 1
        """When it last did so, and how many it read."""
        self._asked: deque[tuple[list[Span], list[int]]] = deque()
        """The training batches that the workers have been asked for, with their ids."""
        self._ahead: Iterator[Any] = iter(())
        self._series = -1

    def rows(self, split: SplitName) -> int:
        return self._data.description.rows[split]

    def follow(self, data: PreparedData) -> None:
        assert isinstance(data, DatasetData)
        self._data, self._train = data, data.datasets["train"]
        self._coming, self._series = iter(()), -1
        self._held.clear()

    def gaps(self, epoch: int, shuffled: bool) -> Gaps:
        return self._train.gaps(epoch, shuffled)

    def expect(self, coming: Iterator[list[Span]], certain: int) -> None:
        self._coming, self._certain = coming, certain
        self._held.clear()

    @property
    def holds_batches(self) -> bool:
        return bool(self._held)

    def get_batch(self, span: Span) -> Batch:
        return self.batch_of([span])

    def batch_of(self, spans: Sequence[Span]) -> Batch:
        train = self._train
        if train.stream is not None:
            return self._batch("train", train.from_stream(spans), train.request(spans)[1])
        if self._data.pool.workers:
            return self._from_workers(list(spans))
        if not (self._held and self._held[0][0] == spans):
            self._read_burst(list(spans))
        return self._held.popleft()[1]

    def batches(self, split: SplitName, size: int) -> Iterator[Batch]:
        """Yield all of a split in order. A validation or test DataLoader keeps its own batch size."""
        source = self._data.datasets[split]
        own = source.given.settings.get("training.batch_size") if source.home != "train" else None
        most = SCORED_SAMPLES if split == "train" and self._data.has_step else None
        return self.read(split, source.in_order(own or size, most))

    def read(self, split: SplitName, batches: Sequence[Sequence[Places]]) -> Iterator[Batch]:
        """Yield the batches at these places of any split."""
        source = self._data.datasets[split]
        for spans, tensors in zip(batches, read_batches(source, batches, self._data.pool), strict=True):
            yield self._batch(split, tensors, source.request(spans)[1])

    def _read_burst(self, spans: list[Span]) -> None:
        """Read this batch and, if steps are quick, some of the next.

        Reading and training then each run for longer at a time, which keeps the processor's caches warm.
        """
        began, count = self._burst
        fitting = int(count * _BURST_SECONDS / max(perf_counter() - began, 1e-6))
        wanted = [spans]
        # A collate function of the user's may fill the same memory for each batch.
        if self._train.given.collate is default_collate and next(self._coming, None) == spans:
            for following in islice(self._coming, max(min(fitting, 2 * count, _LONGEST_BURST, self._certain) - 1, 0)):
                if following[0].epoch != spans[0].epoch:
                    break
                wanted.append(following)
        self._certain -= len(wanted)
        self._burst = perf_counter(), len(wanted)
        requests, ids = zip(*map(self._train.request, wanted), strict=True)
        batches = map(partial(self._batch, "train"), self._data.pool.reader.read(requests), ids)
        self._held = deque(zip(wanted, batches, strict=True))

    def _from_workers(self, spans: list[Span]) -> Batch:
        pool = self._data.pool
        if not (self._series == pool.series and self._asked and self._asked[0][0] == spans):
            following, self._coming = self._coming, iter(())
            is_expected = next(following, None) == spans
            self._asked = deque()
            self._ahead = pool.read(self._requests(chain([spans], following if is_expected else ())))
            self._series = pool.series
        tensors = next(self._ahead)
        return self._batch("train", tensors, self._asked.popleft()[1])

    def _requests(self, batches: Iterable[list[Span]]) -> Iterator[Request]:
        asked = self._asked
        for spans in batches:
            request, ids = self._train.request(spans)
            asked.append((spans, ids))
            yield request

    def _batch(self, name: SplitName, tensors: Any, ids: list[int]) -> Batch:
        split, fixes = self._data.datasets[name], self._data.fixes_of(name)
        if split.given.gives_batches:
            first = next((leaf for leaf in tree_leaves(tensors) if isinstance(leaf, Tensor) and leaf.ndim), None)
            ids = ids * (1 if first is None else len(first))
        if self._data.is_converted:
            tensors = self._converted(*as_pair(tensors))
        if len(fixes.relabelled):
            tensors = self._relabelled(tensors, fixes, ids)
        is_in_place = self._device.type == "cpu" and not split.given.is_tensors
        return Batch(tensors if is_in_place else _moved(tensors, self._device), torch.from_numpy(np.array(ids)))

    def _relabelled(self, pair: Any, fixes: SplitFixes, ids: list[int]) -> Any:
        """Return a batch with the new labels, in the form of its own. The target is copied: it may be the user's."""
        rows, found = fixes.find(fixes.excluded.opened(np.array(ids)))
        places, labels = torch.from_numpy(rows), torch.from_numpy(fixes.targets[found])
        if not len(places):
            return pair
        (inputs, target), structure = tree_flatten(pair)
        width = target[0].numel()
        labels = labels if width == 1 else torch.nn.functional.one_hot(labels, width)
        has_fractions = labels.is_floating_point() and not target.is_floating_point()
        target = target.to(labels.dtype if has_fractions else target.dtype, copy=True)
        target[places.to(target.device)] = labels.to(target).reshape(-1, *target.shape[1:])
        return structure.unflatten([inputs, target])

    def _converted(self, inputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Return a pair in the types that it would have if it had been read into arrays."""
        preprocessing = self._data.description.preprocessing
        floats = getattr(torch, preprocessing.float_type)
        inputs = inputs.long() if preprocessing.takes_integers else inputs.to(floats)
        inputs = inputs if inputs.ndim > 1 else inputs[:, None]
        if preprocessing.classes is None:
            return inputs, target.long() if preprocessing.traits.target == "class maps" else target.to(floats)
        rows = target.reshape(len(target), -1)
        return inputs, rows[:, 0].long() if rows.shape[1] == 1 else rows.argmax(1)


def _moved(tree: Any, device: torch.device) -> Any:
    """Return a batch on the device. Whatever has a `to` of its own, as a PackedSequence does, is left to that."""

    def move(part: Any) -> Any:
        if callable(getattr(part, "to", None)):
            return part.to(device)
        if is_dataclass(part) and not isinstance(part, type):
            part = copy.copy(part)
            for each in fields(part):
                object.__setattr__(part, each.name, _moved(getattr(part, each.name), device))
        return part

    if type(tree) in (tuple, list):  # the usual batch, which is quicker to take apart so
        return type(tree)([part.to(device) if isinstance(part, Tensor) else _moved(part, device) for part in tree])
    return tree_map(move, tree, is_leaf=lambda part: hasattr(part, "to"))

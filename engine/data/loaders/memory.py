"""Batches from data that is held whole on the training device."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_structure

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.fixes import Gaps
from trainreel.engine.data.loaders.base import Batch, BatchLoader
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.data.prepare.prepared import PreparedData, Split
from trainreel.engine.data.seeding import seeded
from trainreel.engine.progress import ProgressCallback


class InMemoryLoader(BatchLoader):
    """A loader whose splits are trees of tensors, with the samples on axis 0."""

    def __init__(self, splits: Mapping[SplitName, Any], seed: int) -> None:
        self.splits = splits
        self._leaves, structure = tree_flatten(splits["train"])
        is_tuple = structure == tree_structure(tuple(self._leaves))  # the usual tree, which is quicker to make so
        self._tree_of: Callable[[list[Tensor]], Any] = tuple if is_tuple else structure.unflatten
        self._seed = seed
        self._order_key: tuple[int, bool] | None = None
        self._order = torch.empty(0)
        self._gaps = Gaps()
        self._excluded: dict[SplitName, Gaps] = {}
        self._numbers: Tensor | None = None
        """If any are excluded: the number of the sample in each row of the training tensors."""
        self._overwritten: list[tuple[Tensor, Tensor, Tensor]] = []
        """For each target with new labels: that tensor, their rows, and what the data has there."""

    def rows(self, split: SplitName) -> int:
        stored = len(tree_leaves(self.splits[split])[0]) if split in self.splits else 0
        return stored - len(self._excluded.get(split, ()))

    def follow(self, data: PreparedData) -> None:
        """Apply the data's fixes in place, since a compiled step reads these very tensors.

        New labels overwrite the old ones. Excluded samples stay in the tensors, and are left out of each epoch's order.
        """
        for target, rows, labels in self._overwritten:
            target[rows] = labels
        self._overwritten = []
        for split, fixes in data.fixes.items():
            if len(fixes.relabelled):
                _, target = self.splits[split]
                rows = self._on_device(fixes.relabelled)
                self._overwritten.append((target, rows, target[rows]))
                target[rows] = self._on_device(fixes.targets).to(target.dtype).reshape(-1, *target.shape[1:])
        self._excluded = {split: fixes.excluded for split, fixes in data.fixes.items() if len(fixes.excluded)}
        excluded = self._excluded.get("train")
        self._numbers = None if excluded is None else self._on_device(excluded.closed(np.arange(len(self._leaves[0]))))
        self._order_key = None

    def gaps(self, epoch: int, shuffled: bool) -> Gaps:
        self.order(epoch, shuffled)
        return self._gaps

    def order(self, epoch: int, shuffled: bool) -> Tensor:
        """Return the rows of the training tensors in the order in which this epoch uses them."""
        if self._order_key != (epoch, shuffled):
            rows = len(self._leaves[0])
            order = seeded(self._seed, "order", epoch).permutation(rows) if shuffled else np.arange(rows)
            self._gaps = self._excluded.get("train", Gaps()).within(order)
            self._order = self._on_device(np.delete(order, self._gaps.missing) if len(self._gaps) else order)
            self._order_key = (epoch, shuffled)
        return self._order

    def get_batch(self, span: Span) -> Batch:
        rows = self.order(span.epoch, span.shuffled)[span.start : span.stop]
        ids = rows if self._numbers is None else self._numbers.index_select(0, rows)
        return Batch(self._tree_of([leaf.index_select(0, rows) for leaf in self._leaves]), ids)

    def batches(self, split: SplitName, size: int) -> Iterator[Batch]:
        leaves, structure = tree_flatten(self.splits[split])
        count, excluded = self.rows(split), self._excluded.get(split)
        kept = None if excluded is None else self._on_device(excluded.opened(np.arange(count)))
        for start in range(0, count, size):
            ids = torch.arange(start, min(start + size, count), device=leaves[0].device)
            if kept is None:
                tensors = [leaf[start : start + size].clone() for leaf in leaves]
            else:
                tensors = [leaf.index_select(0, kept[start : start + size]) for leaf in leaves]
            yield Batch(structure.unflatten(tensors), ids)

    def _on_device(self, values: Values) -> Tensor:
        return torch.from_numpy(values).to(self._leaves[0].device)


def in_memory_loader(
    data: PreparedData, seed: int, device: torch.device, on_progress: ProgressCallback
) -> InMemoryLoader:
    """Read every split onto the device, as `(inputs, target)`."""
    rows = data.description.rows
    splits = {name: _read(split, rows[name], device, on_progress) for name, split in data.splits.items()}
    return InMemoryLoader(splits, seed)


def _read(split: Split, rows: int, device: torch.device, on_progress: ProgressCallback) -> tuple[Tensor, ...]:
    whole: list[Tensor] = []
    done = 0
    for stored, target in split.read(split.chunks(at_most=split.concat.rows)):
        on_progress("Loading the data", done / rows)
        pieces = torch.from_numpy(split.model_inputs(stored)), torch.from_numpy(target)
        whole = whole or [piece.new_empty(rows, *piece.shape[1:], device=device) for piece in pieces]
        for tensor, piece in zip(whole, pieces, strict=True):
            tensor[done : done + len(piece)] = piece
        done += len(stored)
    return tuple(whole)

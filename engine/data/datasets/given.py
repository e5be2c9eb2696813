"""One split as the user gave it, in a single form: a Dataset, how its samples are collated, and in what order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    Dataset,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    Subset,
    TensorDataset,
    default_collate,
)

from trainreel.engine.errors import InputError

Collate = Callable[[Any], Any]


class TensorRows(Dataset[Any]):
    """A tree of tensors with the samples on axis 0. A batch is taken from each tensor at once."""

    def __init__(self, tree: Any, chosen: Tensor | None = None) -> None:
        """Hold the tree's tensors. With `chosen`, only the rows of those numbers are samples."""
        self.leaves, self._structure = tree_flatten(tree)
        self.chosen = chosen

    def __len__(self) -> int:
        return len(self.leaves[0] if self.chosen is None else self.chosen)

    def __getitem__(self, index: int) -> Any:
        row = index if self.chosen is None else self.chosen[index]
        return self._structure.unflatten([leaf[row] for leaf in self.leaves])

    def take(self, indices: Sequence[int]) -> Any:
        """Return the samples with these indices as one batch."""
        rows = torch.from_numpy(np.array(indices, np.int64))
        rows = rows if self.chosen is None else self.chosen[rows]
        return self._structure.unflatten([leaf.index_select(0, rows.to(leaf.device)) for leaf in self.leaves])


@dataclass(frozen=True, kw_only=True)
class GivenSplit:
    """A Dataset, with what its DataLoader said of it, if it came in one."""

    dataset: Any
    collate: Collate = default_collate
    sampler: Any = None
    """An order of the user's own, such as a `WeightedRandomSampler`. With `samples_batches`, it gives lists."""
    samples_batches: bool = False
    gives_batches: bool = False
    """Whether each of the Dataset's items is a whole batch already."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What its DataLoader says of the run's settings, by key."""

    @property
    def is_stream(self) -> bool:
        return isinstance(self.dataset, IterableDataset)

    @property
    def is_tensors(self) -> bool:
        """Whether a batch can be taken straight from tensors, with no sample read by itself."""
        return isinstance(self.dataset, TensorRows) and self.collate is default_collate and not self.gives_batches

    @property
    def has_own_batches(self) -> bool:
        """Whether the user has cut the batches. The run then counts each as one row."""
        return self.samples_batches or self.gives_batches


def is_dataset(given: Any) -> bool:
    """Say whether this is a DataLoader, or anything but tensors that one would take."""
    if isinstance(given, Dataset | DataLoader):
        return True
    is_values = isinstance(given, Mapping | tuple | list | str | bytes) or hasattr(given, "__array__")
    return not is_values and hasattr(given, "__getitem__") and hasattr(given, "__len__")


def is_plain_pair(given: Any) -> bool:
    """Say whether this is `(inputs, target)` held in memory, so that nothing is lost by reading it as arrays."""
    if not is_dataset(given):
        return isinstance(given, tuple | list) and len(given) == 2 and not any(map(_is_tree, given))
    split = given_split(given, None)
    return split.is_tensors and split.sampler is None and len(split.dataset.leaves) == 2


def given_split(given: Any, collate: Collate | None) -> GivenSplit:
    """Return a DataLoader, a Dataset or a tree of tensors as a split. `collate` serves one that has none of its own."""
    if not isinstance(given, DataLoader):
        dataset = _quickest(given) if is_dataset(given) else TensorRows(_as_tensors(given))
        return GivenSplit(dataset=dataset, collate=collate or default_collate)
    batches = given.batch_sampler
    samples_batches = batches is not None and type(batches) is not BatchSampler
    sampler = batches if samples_batches else getattr(batches, "sampler", given.sampler)
    settings: dict[str, Any] = {"training.workers": given.num_workers} if given.num_workers else {}
    if isinstance(batches, BatchSampler) and not samples_batches:
        settings |= {"training.batch_size": batches.batch_size}
        settings |= {"training.last_batch": "drop"} if batches.drop_last else {}
    if is_usual := isinstance(given.dataset, IterableDataset) or _takes_each_once(sampler, given.dataset):
        settings["training.shuffle"] = isinstance(sampler, RandomSampler)
    return GivenSplit(
        dataset=given.dataset if batches is None else _quickest(given.dataset),
        collate=collate if collate and given.collate_fn is default_collate else given.collate_fn,
        sampler=None if is_usual else sampler,
        samples_batches=samples_batches,
        gives_batches=batches is None,
        settings=settings,
    )


def _takes_each_once(sampler: Any, dataset: Any) -> bool:
    if type(sampler) not in (SequentialSampler, RandomSampler) or getattr(sampler, "replacement", False):
        return False
    return len(sampler) == len(sampler.data_source) == len(dataset)


def _quickest(dataset: Any) -> Any:
    """Return a TensorDataset, or a Subset of one, as `TensorRows`. A subclass may do more, and is left as it is."""
    if type(dataset) is TensorDataset:
        return TensorRows([*dataset.tensors])  # a list, as default_collate gives
    if type(dataset) is Subset and isinstance(whole := _quickest(dataset.dataset), TensorRows):
        chosen = torch.as_tensor(dataset.indices, dtype=torch.int64)
        return TensorRows(whole.leaves, chosen if whole.chosen is None else whole.chosen[chosen])
    return dataset


def _is_tree(part: Any) -> bool:
    """Say whether a part of the data is several arrays, and not one, which may be written as a list of rows."""
    return isinstance(part, Mapping) or (isinstance(part, tuple) and all(hasattr(item, "shape") for item in part))


def _as_tensors(given: Any) -> Any:
    problem = InputError(
        f"The data is a {type(given).__name__}. Give a Dataset, a DataLoader, or tensors or arrays of numbers that "
        "have the same number of rows, alone or in a tuple or a dict."
    )
    try:
        tree = tree_map(lambda leaf: leaf if isinstance(leaf, Tensor) else torch.tensor(np.asarray(leaf)), given)
    except (TypeError, ValueError) as error:
        raise problem from error
    lengths = {leaf.shape[:1] for leaf in tree_leaves(tree)}
    if len(lengths) != 1 or () in lengths:
        raise problem
    return tree

"""Pairs of `(inputs, target)` that a user has handed over, read through once into arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, default_collate

from trainreel.engine.arrays import Values
from trainreel.engine.data.datasets.given import Collate, given_split, is_dataset
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.source import NUMERIC, Array, Shard, Source, in_memory_array
from trainreel.engine.errors import InputError


def as_source(splits: Mapping[SplitName, Any], collate: Collate | None = None) -> Source:
    """Return the splits as one source. Each is `(inputs, target)`, or a Dataset or DataLoader of such pairs."""
    arrays = {
        name if split == "train" else f"{split}_{name}": array
        for split, rows in splits.items()
        for name, array in zip(("inputs", "target"), _arrays(rows, collate), strict=True)
    }
    given = [given_split(rows, collate) for rows in splits.values() if is_dataset(rows)]
    has_ids = all(each.sampler is None and each.collate is default_collate and not each.gives_batches for each in given)
    return Source([Shard("the given data", arrays, has_ids=has_ids)])


def as_values(given: Any) -> Values:
    if not isinstance(given, Tensor):
        return np.asarray(given)
    return (given.float() if given.dtype == torch.bfloat16 else given).numpy(force=True)  # NumPy has no bfloat16


def _arrays(rows: Any, collate: Collate | None) -> list[Array]:
    if is_dataset(rows):
        split = given_split(rows, collate)
        is_own = split.sampler is not None or split.gives_batches
        batches = list(rows if is_own else DataLoader(split.dataset, batch_size=256, collate_fn=split.collate))
        if not batches or not isinstance(batches[0], tuple | list) or len(batches[0]) != 2:
            raise InputError(
                "A built-in network needs a Dataset of (input, target) pairs, and at least one. "
                "For any other, give your own model and a training_step."
            )
        rows = [np.concatenate([as_values(piece) for piece in pieces]) for pieces in zip(*batches, strict=True)]
    if not isinstance(rows, tuple | list) or len(rows) != 2 or not all(as_values(part).ndim for part in rows):
        raise InputError(
            f"The data is a {type(rows).__name__}. Give (inputs, target) as tensors or arrays, or a Dataset."
        )
    parts = map(as_values, rows)
    return [in_memory_array(values if values.dtype.kind in NUMERIC else values.astype(str)) for values in parts]

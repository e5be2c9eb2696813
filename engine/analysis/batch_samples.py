"""Samples to show, taken from a batch. This serves for data that only the user's code can read."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_leaves

from trainreel.engine.analysis.pictures import side_by_side
from trainreel.engine.analysis.samples import Sample
from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.data.loaders.datasets import DatasetLoader
from trainreel.engine.data.prepare.datasets import DatasetData
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.errors import InputError, shape_text
from trainreel.engine.tasks.answers import Answers
from trainreel.engine.tasks.step import StepResult
from trainreel.engine.tasks.user_steps import one_sample

_VALUES_SHOWN = 6
_MOST_PARTS = 12
_LETTERS_SHOWN = 200


def sample_in_batch(data: PreparedData, split: SplitName, batch: Batch, result: StepResult | None, row: int) -> Sample:
    """Return one of a batch's samples, with no loss or answers yet. Only one from a Dataset has a name."""
    own = one_sample(batch, row)
    inputs = next((_values(leaf[0]) for leaf in tree_leaves(own) if isinstance(leaf, Tensor)), None)
    sample = _named(data, split, int(batch.ids[row]))
    if result is not None and inputs is not None:
        target = next(_rows_of(result.target, batch.size, row), None)
        for output in _rows_of(result.output, batch.size, row):
            output = output.reshape(inputs.shape) if output.shape == (inputs.size,) else output  # a flattened image
            is_map = target is not None and target.dtype.kind in "biu" and output.size > target.size > 1
            if "output" in (pictures := side_by_side(inputs, target, output, classes=is_map)):
                return replace(sample, pictures=pictures)
    if inputs is not None and inputs.ndim == 3 and (pictures := side_by_side(inputs, None, None)):
        return replace(sample, pixels=pictures["input"])
    parts, _ = tree_flatten_with_path(own, is_leaf=_is_lone_object)
    columns = tuple((f"batch{keystr(path)}", _in_words(part)) for path, part in parts[:_MOST_PARTS])
    return replace(sample, columns=columns)


def judged(sample: Sample, row: int, losses: Values, answers: Answers) -> Sample:
    """Return the sample with the loss and the answers of this row."""
    actual, predicted = answers.in_words(row)
    return replace(sample, loss=float(losses[row]), actual=actual, predicted=predicted)


def dataset_samples(
    data: DatasetData, split: SplitName, rows: Values, losses: Values, answers: Answers
) -> tuple[Sample, ...]:
    """Read these rows of a pass over a split again."""
    source = data.datasets[split]
    if source.given.has_own_batches:
        raise InputError("The DataLoader cuts its own batches, so single samples cannot be read from it again.")
    if len(losses) < source.rows and source.stream is None:
        raise InputError("These results are of only some of the samples. Pick a cell among the validation rows.")
    in_order = sorted(rows.tolist())  # since a stream cannot go back
    batches = DatasetLoader(data, torch.device("cpu")).read(split, [[(0, False, row, row + 1)] for row in in_order])
    found = {row: sample_in_batch(data, split, batch, None, 0) for row, batch in zip(in_order, batches, strict=True)}
    return tuple(judged(found[row], row, losses, answers) for row in rows.tolist())


def _named(data: PreparedData, split: SplitName, number: int) -> Sample:
    """Name a sample by its row, which counts from 1 as ids do, and by the index that the user's Dataset knows."""
    if not isinstance(data, DatasetData):
        return Sample("", "", np.nan)
    source = data.datasets[split]
    index = number if source.chosen is None else int(source.chosen[number])
    id_ = data.ids[source.home].id_of(index) if source.home in data.ids else None
    return Sample(f"row {index + 1:,}", f"row {index + 1:,} of the {source.home} data, index {index}", np.nan, id=id_)


def _rows_of(tree: Any, rows: int, row: int) -> Iterator[Values]:
    return (_values(leaf[row]) for leaf in tree_leaves(tree) if isinstance(leaf, Tensor) and leaf.shape[:1] == (rows,))


def _values(tensor: Tensor) -> Values:
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy()


def _is_lone_object(part: Any) -> bool:
    """Say whether this is one sample's text or number, in the list that a collate function makes of such values."""
    return isinstance(part, list | tuple) and len(part) == 1 and isinstance(part[0], str | int | float)


def _in_words(part: Any) -> str:
    if not isinstance(part, Tensor):
        return str(part[0] if isinstance(part, list | tuple) else part)[:_LETTERS_SHOWN]
    values = _values(part[0])
    first = " ".join(
        f"{value:.3g}" if values.dtype.kind == "f" else str(value) for value in values.flat[:_VALUES_SHOWN]
    )
    return first if values.size <= _VALUES_SHOWN else f"{first} … ({shape_text(values.shape)})"

"""Samples read by their ids, as the data has them. So one that is excluded or relabelled can still be looked at."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from trainreel.engine.analysis.batch_samples import sample_in_batch
from trainreel.engine.analysis.samples import Sample, read_samples
from trainreel.engine.data.datasets.splits import DatasetSplit
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.ids import ArrayIds
from trainreel.engine.data.loaders.datasets import DatasetLoader
from trainreel.engine.data.prepare.datasets import DatasetData
from trainreel.engine.data.prepare.fixing import Fixer
from trainreel.engine.data.prepare.prepared import PreparedData, Split
from trainreel.engine.data.prepare.splits import KEPT
from trainreel.engine.settings.values import spell
from trainreel.engine.tasks.answers import Answers


class NamedSample(NamedTuple):
    """A sample with the split that it falls in."""

    sample: Sample
    """The sample, with no loss or prediction. Its `actual` is the data's own label, if that is a class or a number."""
    split: SplitName | None
    """Its split, or None if the run does not use it, as a fold's run does not use the test share."""


def samples_by_id(data: PreparedData, ids: Sequence[str]) -> tuple[NamedSample, ...]:
    """Read these samples, whatever fixes the data has. An id that names none raises `InputError`."""
    fixer = Fixer(data)
    found = fixer.find(ids, "The list of samples")
    wanted = [found[id_].rows[0] for id_ in ids]
    by_home: dict[SplitName, set[int]] = defaultdict(set)
    for row in wanted:
        by_home[row.home].add(row.row)
    read = {home: _read(fixer.data, home, sorted(rows)) for home, rows in by_home.items()}
    samples = (read[row.home][row.row] for row in wanted)
    return tuple(
        NamedSample(replace(sample, actual=spell(row.label) or sample.actual), row.split)
        for sample, row in zip(samples, wanted, strict=True)
    )


def _read(data: PreparedData, home: SplitName, rows: list[int]) -> dict[int, Sample]:
    """Read these rows of one home, which are in ascending order."""
    if isinstance(data, DatasetData):
        return dict(zip(rows, _from_dataset(data, home, rows), strict=True))
    ids = data.ids[home]
    assert isinstance(ids, ArrayIds)
    assignment = np.zeros(ids.concat.rows, np.uint8)
    assignment[rows] = KEPT
    chosen = Split(ids.concat, assignment, KEPT, data.description.preprocessing, ids=ids)
    samples = read_samples(chosen, np.arange(len(rows)), np.full(len(rows), np.nan), Answers())
    return dict(zip(rows, samples, strict=True))


def _from_dataset(data: DatasetData, home: SplitName, rows: list[int]) -> list[Sample]:
    chosen = DatasetSplit(home, data.homes[home], data.datasets["train"].seed, chosen=np.array(rows))
    data = replace(data, datasets={**data.datasets, home: chosen})
    batches = DatasetLoader(data, torch.device("cpu")).read(home, chosen.in_order(1))
    has_label = not data.description.why_not_relabelled
    return [
        replace(
            sample_in_batch(data, home, batch, None, 0),
            actual=spell(float(str(batch.tensors[1].flatten().numpy()[0]))) if has_label else "",
        )
        for batch in batches
    ]

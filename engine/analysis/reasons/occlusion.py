"""Saliency maps by occlusion: each patch of an image or a signal is covered in turn, to see what the answer loses.

It needs only the model's answers, so it works with no gradient, and its cost does not grow with the count of pixels.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from trainreel.engine.analysis.calibrating import calibrated
from trainreel.engine.analysis.pictures import brightness_range
from trainreel.engine.analysis.reasons.probe import Probe
from trainreel.engine.analysis.reasons.records import SaliencyMap
from trainreel.engine.analysis.samples import Sample, as_forecast, as_signal, furthest_off
from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.pictures import as_picture
from trainreel.engine.data.seeding import seeded
from trainreel.engine.tasks.responses import ForecastResponses, responses_of

_CELLS = {1: 64, 2: 16}
"""The most cells along each axis, by the number of axes: 1 for a signal, 2 for an image."""
_PATCHES = {1: (32, 16, 8, 4), 2: (8, 4)}
"""How many patches of each size fit along an axis, by the number of axes.

Small patches locate the evidence, and large ones find what a model can still see when only a part of it is covered.
"""
_LEAST_AVERAGED, _MOST_AVERAGED, _AVERAGED_VALUES = 10, 200, 2**24

_Patch = tuple[slice, ...]


def saliency_maps(
    probe: Probe, split: SplitName, count: int, rows: Values, samples: Sequence[Sample]
) -> list[SaliencyMap]:
    """Return a map for each of these rows of a split of `count`. `samples` gives their names."""
    extent = probe.form.extent
    cell = tuple(math.ceil(size / _CELLS[len(extent)]) for size in extent)
    grid = tuple(math.ceil(size / each) for size, each in zip(extent, cell, strict=True))
    by_size = [list(_patches(grid, across)) for across in _PATCHES[len(extent)]]
    inputs, target, cover = _read_with_cover(probe, split, count, rows)

    probe.begin("Covering each patch", len(rows) * (2 + sum(map(len, by_size))))
    answers = calibrated(probe.answers(inputs, target), probe.calibration)
    responses, uncovered = responses_of(answers), probe.responses(inputs, target)
    assert responses is not None, "the results had some"
    evidence, maps = responses.evidence(uncovered), []
    for row, sample in enumerate(samples):
        covered = [_covered(probe, (inputs[row], target[row]), cover, patches, cell) for patches in by_size]
        losses = [evidence[row] - responses.evidence(given) for given in covered]
        answered = actual = int(uncovered[row].argmax()) if responses.are_probabilities else 0
        if answers.confusion is not None:
            answered, actual = int(answers.confusion.predicted[row]), int(answers.confusion.actual[row])
        judged = Sample(sample.name, sample.place, sample.loss, *answers.in_words(row), when=sample.when)
        values = _unscaled(probe, inputs[row])
        if isinstance(responses, ForecastResponses):
            pair = responses.actual[row], uncovered[row]
            answered = actual = furthest_off(probe.preprocessing, *pair)
            happened, predicted = (responses.text(each[answered]) for each in pair)
            shown = as_forecast(probe.preprocessing, values, *pair, answered)
            judged = replace(replace(judged, actual=happened, predicted=predicted), **shown)
        elif values.ndim == 3:
            judged = replace(judged, pixels=as_picture(values, *brightness_range(values)))
        else:
            judged = replace(judged, **as_signal(probe.preprocessing, values))
        maps.append(
            SaliencyMap(
                sample=judged,
                extent=extent,
                cell=cell,
                cells=np.mean([_shared_out(*each, grid) for each in zip(losses, by_size, strict=True)], axis=0),
                uncovered=uncovered[row],
                lowest=np.concatenate(covered).min(0),
                highest=np.concatenate(covered).max(0),
                answered=answered,
                actual=actual,
            )
        )
    return maps


def _read_with_cover(probe: Probe, split: SplitName, count: int, rows: Values) -> tuple[Tensor, Tensor, Tensor]:
    """Return these rows' inputs and targets, and the input whose patches take the place of theirs.

    That is the average sample, since a flat grey would itself be a sight that the model has never seen.
    """
    most = min(max(_AVERAGED_VALUES // math.prod(probe.form.shape), _LEAST_AVERAGED), _MOST_AVERAGED)
    (inputs, target), (others, _) = probe.read(split, rows, seeded(0, "cover").permutation(count)[:most])
    if count < _LEAST_AVERAGED:  # their average would be too like each of them
        return inputs, target, torch.zeros_like(inputs[0])
    # Whole numbers may be codes, which have no mean.
    cover = others.mean(0) if others.is_floating_point() else others.cpu().median(0).values.to(others.device)
    return inputs, target, cover


def _patches(grid: tuple[int, ...], across: int) -> Iterator[_Patch]:
    """Yield patches of one size, in cells, each of which overlaps its neighbours by half."""

    def along(cells: int) -> list[slice]:
        size = max(round(cells / across), 1)
        starts = sorted({*range(0, cells - size, max(size // 2, 1)), cells - size})
        return [slice(start, start + size) for start in starts]

    return product(*map(along, grid))


def _covered(
    probe: Probe, sample: tuple[Tensor, Tensor], cover: Tensor, patches: Sequence[_Patch], cell: tuple[int, ...]
) -> Values:
    """Return the responses to an input and its target with each patch covered, in all its channels."""
    (inputs, target), responses = sample, []
    for chosen in np.array_split(np.arange(len(patches)), math.ceil(len(patches) / probe.rows_at_once)):
        copies = torch.stack([inputs] * len(chosen))
        for copy, number in zip(copies, chosen, strict=True):
            parts = zip(patches[number], cell, strict=True)
            area = [slice(part.start * size, part.stop * size) for part, size in parts]
            in_all_channels = (slice(None),) * (copy.ndim - len(area)) + tuple(area)
            copy[in_all_channels] = cover[in_all_channels]
        responses.append(probe.responses(copies, target.expand(len(chosen), *target.shape)))
    return np.concatenate(responses)


def _shared_out(losses: Values, patches: Sequence[_Patch], grid: tuple[int, ...]) -> Values:
    """Share each patch's loss of evidence among its cells, and return each cell's mean, as (responses, *grid)."""
    sums, counts = np.zeros((*grid, losses.shape[1])), np.zeros((*grid, 1))
    for loss, patch in zip(losses, patches, strict=True):
        sums[patch] += loss / counts[patch].size
        counts[patch] += 1
    return np.moveaxis(sums / counts, -1, 0)


def _unscaled(probe: Probe, inputs: Tensor) -> Values:
    """Return one sample's input as it was before its scaling."""
    scaling = probe.preprocessing.input_scaling
    values: Values = (inputs.cpu().double().numpy().T * scaling.scale + scaling.offset).T
    return values

"""Response curves, or partial dependence: a model's answer as one column is set to value after value."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from trainreel.engine.analysis.reasons.columns import InputColumn, input_columns
from trainreel.engine.analysis.reasons.probe import Probe
from trainreel.engine.analysis.reasons.records import ResponseCurve
from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.seeding import seeded

_MOST_CURVES = 100
_POINTS, _MOST_CATEGORIES = 20, 30
_LEAST_ROWS, _MOST_ROWS, _SINGLE_ROWS = 50, 300, 20
_SURVEYED_ROWS = 2000
"""The rows that show where a column's values lie. The model is asked about fewer."""
_ANSWERS = 100_000
_DIGITS = 6


class _Grid(NamedTuple):
    """The values that a column is set to."""

    values: Values
    """The values in the column's own units, or the categories' names."""
    unscaled: Values
    """The values as the model's inputs before their scaling, shaped (values, the column's places)."""
    shares: Values
    left_out: int = 0


def response_curves(probe: Probe, split: SplitName, rows: int, ranked: Sequence[str]) -> dict[str, ResponseCurve]:
    """Return the curves of the first of these columns, on a split of so many rows. A signal's channels have none."""
    if not probe.form.is_flat:
        return {}
    by_name = {column.name: column for column in input_columns(probe)}
    columns = [by_name[name] for name in ranked if name in by_name][:_MOST_CURVES]
    drawn = seeded(probe.built.header.recipe.training.seed, "curves").permutation(rows)[:_SURVEYED_ROWS]
    count = min(max(_ANSWERS // (_POINTS * len(columns)), _LEAST_ROWS), _MOST_ROWS)
    (inputs, target), (surveyed, _) = probe.read(split, drawn[:count], drawn)

    scaling = probe.preprocessing.input_scaling
    offset, scale = (np.broadcast_to(each, probe.form.shape) for each in (scaling.offset, scaling.scale))
    grids = []
    for _, places, categories in columns:
        own = surveyed[:, places].cpu().double().numpy() * scale[places] + offset[places]
        is_whole = not surveyed.is_floating_point()
        grids.append(_numbers(own[:, 0], is_whole) if categories is None else _categories(own, categories))

    def curve(column: InputColumn, grid: _Grid) -> ResponseCurve:
        changed, places, answers = inputs.clone(), column.places, []
        for setting in torch.from_numpy((grid.unscaled - offset[places]) / scale[places]).to(inputs.dtype):
            changed[:, places] = setting.to(inputs.device)
            answers.append(probe.responses(changed, target))
        singles = np.stack(answers, axis=1)
        low, high = np.quantile(singles, [0.1, 0.9], axis=0)
        return ResponseCurve(
            values=grid.values,
            shares=grid.shares,
            mean=singles.mean(0),
            low=low,
            high=high,
            singles=singles[:_SINGLE_ROWS].copy(),
            rows=len(inputs),
            left_out=grid.left_out,
        )

    probe.begin("Tracing the response curves", len(inputs) * sum(len(grid.values) for grid in grids))
    return {column.name: curve(column, grid) for column, grid in zip(columns, grids, strict=True) if len(grid.values)}


def _numbers(own: Values, is_whole: bool) -> _Grid:
    """Take the column's own values if they are few, or else even steps over all but its outermost 1% on each side."""
    # Scaling to float32 and back has blurred the last digits.
    own = own.round(_DIGITS - int(np.ceil(np.log10(np.ptp(own) or np.abs(own).max() or 1))))
    values = np.unique(own)
    if len(values) > _POINTS:
        low, high = np.quantile(own, [0.01, 0.99])
        values = np.linspace(low, high, _POINTS) if high > low else np.linspace(values[0], values[-1], _POINTS)
        values = np.unique(values.round()) if is_whole or (own == own.round()).all() else values
    nearest = np.searchsorted((values[1:] + values[:-1]) / 2, own)
    return _Grid(values, values[:, None], np.bincount(nearest, minlength=len(values)) / len(own))


def _categories(one_hot: Values, names: tuple[str, ...]) -> _Grid:
    shares = (one_hot > 0.5).mean(0)
    kept = np.sort(np.argsort(-shares, kind="stable")[:_MOST_CATEGORIES])
    unscaled = kept[:, None] == np.arange(len(names))
    return _Grid(np.array(names, object)[kept], unscaled, shares[kept], len(names) - len(kept))

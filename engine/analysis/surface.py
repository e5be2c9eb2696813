"""What a model of two inputs answers all over their plane, to be drawn behind its rows."""

from dataclasses import dataclass

import numpy as np
import torch

from trainreel.engine.analysis.judging import answer_columns
from trainreel.engine.analysis.samples import input_titles
from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.runs.building import BuiltRun
from trainreel.engine.tasks.answers import Answers
from trainreel.engine.training.torch_state import preserve_rng_and_modes

_GRID = 80
_MARGIN = 0.08
_ROWS_AT_ONCE = 1600


@dataclass(frozen=True)
class Surface:
    """What a model of two inputs answers all over their plane."""

    names: list[str]
    inputs: Values
    """Each row's two inputs, in their own units."""
    corners: Values
    """The plane's lowest corner and its highest, in the inputs' own units."""
    answers: Answers
    """The answers on a square grid, the first input changing fastest. Only their predictions mean anything."""


def surface_of(built: BuiltRun, split: SplitName) -> Surface | None:
    """Return the model's answers over the plane of a split's rows, or None unless it takes just two numbers."""
    trainer = built.trainer
    preprocessing = trainer.task.preprocessing
    if preprocessing.input_shape != (2,) or preprocessing.categories or preprocessing.takes_integers:
        return None
    inputs, targets = zip(*(batch.tensors for batch in trainer.loader.batches(split, _ROWS_AT_ONCE)), strict=True)
    scaled = torch.cat(inputs).cpu().numpy()
    span = np.ptp(scaled, axis=0)
    margin = _MARGIN * np.where(span > 0, span, 1)
    corners = np.stack([scaled.min(0) - margin, scaled.max(0) + margin])
    centres = corners[0] + (np.arange(_GRID)[:, None] + 0.5) / _GRID * (corners[1] - corners[0])
    grid = torch.tensor(np.stack(np.meshgrid(*centres.T), axis=2).reshape(-1, 2), dtype=inputs[0].dtype)
    with preserve_rng_and_modes(trainer.model, trainer.device), torch.no_grad():
        output = torch.cat([trainer.model.eval()(points.to(trainer.device)) for points in grid.split(_ROWS_AT_ONCE)])
    blank = targets[0].new_zeros(len(grid), *targets[0].shape[1:])
    names = [title for titles in input_titles(built.data.splits[split]).values() for title in titles]
    scaling = preprocessing.input_scaling
    in_units, corners = (values.astype(np.float64) * scaling.scale + scaling.offset for values in (scaled, corners))
    return Surface(names, in_units, corners, trainer.task.answers(*answer_columns(trainer.task, output, blank)))

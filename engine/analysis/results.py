"""A model's answer and loss for each row of a split and, with two inputs, for the whole plane."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from trainreel.engine.analysis.samples import Sample, answered_samples, input_names, worst_first
from trainreel.engine.analysis.trained import read_output
from trainreel.engine.arrays import Values
from trainreel.engine.data.description import Preprocessing, Scaling, SplitName
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.errors import InputError
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.rig import Rig
from trainreel.engine.tasks.answers import Answers, Confusion, Fit
from trainreel.engine.training.devices import preserve_rng_and_modes

WORST = 30
_GRID = 80
_MARGIN = 0.08


@dataclass(frozen=True)
class Surface:
    names: list[str]
    inputs: Values
    """Each row's two, in their own units."""
    corners: Values
    """The lowest pair and the highest."""
    answers: Answers
    """At each point of a square grid, the first input changing fastest. Only the predictions mean anything."""


@dataclass(frozen=True)
class Results:
    step: int
    split: SplitName
    losses: Values
    answers: Answers
    worst: tuple[Sample, ...]
    surface: Surface | None


def results(rig: Rig, split: SplitName, step: int, on_progress: ProgressCallback) -> Results:
    """With the weights that the rig's model has now, which are those of `step`."""
    evaluator, data = rig.parts.evaluator, rig.parts.data
    if not data.splits:
        raise InputError("A language model has no rows to judge one by one. See Generated text, beside the log.")
    steps, rows = data.description.preprocessing, data.description.rows[split]
    is_plane = steps.input_shape == (2,) and not steps.categories and not steps.takes_integers
    pieces: list[list[Values]] = []
    with preserve_rng_and_modes(model := evaluator.model, rig.device), torch.no_grad():
        model.eval()
        for inputs, target in evaluator.loader.batches(split, evaluator.batch_size):
            on_progress(f"Scoring the {split} rows", len(pieces) * evaluator.batch_size / rows)
            plane = [inputs.cpu().numpy().copy()] if is_plane else []
            losses = evaluator.objective.row_losses(output := model(inputs), target)
            pieces.append([losses.cpu().numpy(), *in_units(output, target, steps), *plane])
        each_loss, actual, predicted, confidence, *scaled = map(np.concatenate, zip(*pieces, strict=True))
        surface = _surface(rig, data, scaled[0]) if is_plane else None
    answers = as_answers(steps, actual, predicted, confidence)
    worst = answered_samples(data.splits[split], worst_first(each_loss)[:WORST], each_loss, answers)
    return Results(step, split, each_loss, answers, worst, surface)


def in_units(output: Tensor, target: Tensor, steps: Preprocessing) -> tuple[Values, Values, Values]:
    """A batch's actual answers, its predicted ones, and for classes their probability."""
    if not isinstance(output, Tensor):
        raise InputError(
            f"The model gives a {type(output).__name__}, which cannot be read as answers. Return a tensor."
        )
    read, wanted = read_output(output.detach().cpu(), steps, torch.float64).numpy(), target.cpu().numpy()
    if steps.classes:
        return wanted.reshape(-1).astype(np.int64), read.argmax(1), read.max(1)
    return _unscaled(wanted.reshape(len(read), -1), steps.target_scaling), read, np.zeros(len(read))


def as_answers(steps: Preprocessing, actual: Values, predicted: Values, confidence: Values) -> Answers:
    if steps.classes:
        return Answers(Confusion(steps.classes, actual, predicted, confidence))
    return Answers(fit=Fit(steps.target_columns, actual, predicted))


def _surface(rig: Rig, data: PreparedData, scaled: Values) -> Surface:
    steps, stack = data.description.preprocessing, data.splits["train"].stack
    margin = _MARGIN * np.where((span := np.ptp(scaled, axis=0)) > 0, span, 1)
    corners = np.stack([scaled.min(0) - margin, scaled.max(0) + margin])
    centres = corners[0] + (np.arange(_GRID)[:, None] + 0.5) / _GRID * (corners[1] - corners[0])
    grid = torch.tensor(np.stack(np.meshgrid(*centres.T), axis=2).reshape(-1, 2), dtype=torch.float32)
    output = torch.cat([rig.parts.evaluator.model(part.to(rig.device)) for part in grid.split(1600)])
    blank = torch.zeros(len(grid), 1 if steps.classes else steps.outputs)
    names = [
        own
        for name, array in zip(stack.inputs, stack.arrays(stack.inputs), strict=True)
        for own in input_names(name, array.width)
    ]
    inputs, corners = (_unscaled(own, steps.input_scaling) for own in (scaled, corners))
    return Surface(names, inputs, corners, as_answers(steps, *in_units(output, blank, steps)))


def _unscaled(values: Values, scaling: Scaling) -> Values:
    restored: Values = values.astype(np.float64) * np.array(scaling.scale) + np.array(scaling.offset)
    return restored

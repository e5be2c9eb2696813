"""A model's answer and loss for each row of a split and, with two inputs, for the whole plane."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from trainreel.engine.analysis.samples import Sample, input_titles, read_samples, worst_first
from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.errors import InputError
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.building import BuiltRun
from trainreel.engine.tasks.answers import Answers, GivesMaps, Maps, PooledFit
from trainreel.engine.tasks.base import StepResult, Task
from trainreel.engine.training.torch_state import preserve_rng_and_modes

_WORST = 30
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
    """The lowest pair and the highest."""
    answers: Answers
    """At each point of a square grid, the first input changing fastest. Only the predictions mean anything."""


@dataclass(frozen=True, kw_only=True)
class Results:
    """How the weights of one step do on each row of a split."""

    step: int
    split: SplitName
    losses: Values
    answers: Answers
    worst: tuple[Sample, ...]
    surface: Surface | None


def results(built: BuiltRun, split: SplitName, step: int, on_progress: ProgressCallback) -> Results:
    """Evaluate the weights that the model has now, which are those of `step`."""
    task = built.trainer.task
    if not task.traits.answers_rows:
        raise InputError("A language model has no rows to judge one by one. See Generated text, beside the log.")

    worst_maps = _WorstMaps()

    def keep(result: StepResult) -> list[Tensor | Values]:
        losses = task.sample_losses(result)[0].cpu().double().numpy()
        predicted, target = _read(task, result.output, result.target)
        if isinstance(task, GivesMaps) and (maps := task.maps(predicted, target)):
            worst_maps.add(losses, maps)
        return [losses, *task.answer_columns(predicted, target)]

    losses, *columns = built.trainer.evaluator.evaluate(split, on_progress, keep=keep).kept
    answers = task.answers(*columns)
    worst = read_samples(
        built.data.splits[split], worst_first(losses)[:_WORST], losses, answers, maps=worst_maps.by_row
    )
    surface = (
        _surface(built, split)
        if answers.confusion or (answers.fit and not isinstance(answers.fit, PooledFit))
        else None
    )
    return Results(step=step, split=split, losses=losses, answers=answers, worst=worst, surface=surface)


class _WorstMaps:
    """Keeps the image-like answers of the worst rows so far, since those of a whole split would not fit in memory."""

    def __init__(self) -> None:
        self.by_row: dict[int, Maps] = {}
        self._losses: dict[int, float] = {}
        self._rows_seen = 0

    def add(self, losses: Values, maps: Maps) -> None:
        """Take in the next batch."""
        for place in worst_first(losses)[:_WORST].tolist():
            row = self._rows_seen + place
            self._losses[row] = losses[place]
            self.by_row[row] = Maps(maps.actual[[place]], maps.predicted[[place]], maps.are_classes)
        self._rows_seen += len(losses)
        rows = sorted(self._losses)
        for place in worst_first(np.array([self._losses[row] for row in rows]))[_WORST:]:
            del self._losses[rows[place]], self.by_row[rows[place]]


def answer_columns(task: Task, output: object, target: Tensor) -> tuple[Values, ...]:
    """Return the task's `answer_columns` for a model's output, or refuse one that cannot be read."""
    return task.answer_columns(*_read(task, output, target))


def _read(task: Task, output: object, target: Tensor) -> tuple[Values, Values]:
    if not isinstance(output, Tensor):
        kind = type(output).__name__
        raise InputError(f"The model gives a {kind}, which cannot be read as answers. Return a tensor.")
    target = target.detach().cpu()
    target = target.float() if target.dtype == torch.bfloat16 else target  # NumPy has no such type
    return task.read_output(output.detach().cpu(), torch.float64).numpy(), target.numpy()


def _surface(built: BuiltRun, split: SplitName) -> Surface | None:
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

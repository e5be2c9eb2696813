"""One pass of a model over a split, which gives each row's loss and answer."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from trainreel.engine.analysis.batch_samples import sample_in_batch
from trainreel.engine.analysis.samples import Sample, worst_first
from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.records import Scores
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.runs.building import BuiltRun
from trainreel.engine.tasks.answers import GivesMaps, Maps
from trainreel.engine.tasks.base import Task
from trainreel.engine.tasks.step import StepResult

WORST = 30
_Kept = TypeVar("_Kept")


class Judged(NamedTuple):
    """What one pass found: the scores, each row's loss, the task's `answer_columns`, and details of the worst rows."""

    scores: Scores
    losses: Values
    columns: list[Values]
    maps: dict[int, Maps]
    seen: dict[int, Sample]
    """Samples as they were in their batches, where the data or the answers cannot show them."""


def judge_rows(built: BuiltRun, split: SplitName, on_progress: ProgressCallback) -> Judged:
    """Take the model over a split, with the weights that it has now."""
    task, data = built.trainer.task, built.data
    if not task.traits.judges_rows:
        raise InputError("A language model has no rows to judge one by one. See Generated text, beside the log.")
    maps, seen = _Worst[Maps](), _Worst[Sample]()
    latest: deque[Batch] = deque(maxlen=1)
    tally = task.tally(data, split, on_progress, keeps_answers=True)

    def see(batch: Batch) -> None:
        latest.append(batch)
        if tally is not None:
            tally.see(batch)

    def keep(result: StepResult) -> list[Tensor | Values]:
        losses = task.sample_losses(result)[0].cpu().double().numpy()
        read = _read_if_possible(task, result)
        if read is None or split not in data.splits:
            seen.add(losses, partial(sample_in_batch, data, split, latest[0], result))
        if read is None:
            return [losses]
        if tally is not None:
            return [losses, *tally.add(result)]
        predicted, target = read
        if isinstance(task, GivesMaps) and (found := task.maps(predicted, target)):
            maps.add(losses, lambda row: Maps(found.actual[[row]], found.predicted[[row]], found.are_classes))
        return [losses, *task.answer_columns(predicted, target)]

    found = built.trainer.evaluator.evaluate(split, on_progress, keep=keep, on_batch=see)
    losses, *columns = found.kept
    return Judged(found.scores, losses, tally.columns() if tally else columns, maps.by_row, seen.by_row)


class _Worst(Generic[_Kept]):
    """Keeps a large value, such as a picture, for the worst rows so far only. A whole split's would not fit."""

    def __init__(self) -> None:
        self.by_row: dict[int, _Kept] = {}
        self._rows = self._losses = np.zeros(0, np.int64)
        self._rows_seen = 0

    def add(self, losses: Values, make: Callable[[int], _Kept]) -> None:
        """Take in the next batch. `make` gives what to keep of its row of this number."""
        first, self._rows_seen = self._rows_seen, self._rows_seen + len(losses)
        rows, losses = np.append(self._rows, np.arange(first, self._rows_seen)), np.append(self._losses, losses)
        kept = np.sort(worst_first(losses)[:WORST])
        self._rows, self._losses = rows[kept], losses[kept]
        self.by_row = {row: self.by_row[row] if row < first else make(row - first) for row in self._rows.tolist()}


def answer_columns(task: Task, output: object, target: Tensor) -> tuple[Values, ...]:
    """Return the task's `answer_columns` for a model's output, or refuse one that cannot be read."""
    return task.answer_columns(*_read(task, output, target))


def _read_if_possible(task: Task, result: StepResult) -> tuple[Values, Values] | None:
    """Return a step's answers and target as arrays, or None if only the user's own loss or step understands them."""
    if not task.traits.answers_rows or task.output_kind == "raw":
        return None
    try:
        return _read(task, result.output, result.target)
    except InputError:
        return None


def _read(task: Task, output: object, target: Tensor) -> tuple[Values, Values]:
    if not isinstance(output, Tensor) or not isinstance(target, Tensor):
        kind = type(output).__name__
        raise InputError(f"The model gives a {kind}, which cannot be read as answers. Return a tensor.")
    target = target.detach().cpu()
    target = target.float() if target.dtype == torch.bfloat16 else target  # NumPy has no such type
    return task.read_output(output.detach().cpu(), torch.float64).numpy(), target.numpy()

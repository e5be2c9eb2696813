"""What a task sums up during a pass over a split, to say whether the model beats its baselines."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from torch import Tensor

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.tasks.step import StepResult

Totals = Mapping[SplitName, Sequence[Values]]
"""For each split, the sums of its batches' `target_totals`."""


class Tally(Protocol):
    """Follows one pass over a split, and sums the model's errors beside those of the task's baselines."""

    def see(self, batch: Batch) -> None:
        """Take a batch before its step, since a model may change its input in place."""

    def add(self, result: StepResult) -> Sequence[Tensor]:
        """Take the result of that batch's step. Return nothing, in the form that `Task.target_totals` has."""

    def columns(self) -> list[Values]:
        """Return what `Task.answers` takes, or nothing if the model's output could not be read."""

    def verdict(self) -> str:
        """Return a warning if the model is no better than a baseline, or else ""."""


def split_rows_text(split: SplitName) -> str:
    """Return a split as a verdict names it, such as "the training rows"."""
    return f"the {'training' if split == 'train' else split} rows"

"""The records that pass into and out of a task's step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from torch import Tensor

from trainreel.engine.data.description import SplitName

Purpose = Literal["train", "validate", "score"]
Model = Callable[..., Any]


@dataclass
class StepContext:
    """What the steps of one pass over a split share."""

    purpose: Purpose = "train"
    split: SplitName = "train"
    carried: Any = None
    """What the task keeps from one batch to the next, such as an LSTM's hidden state. Training's is in snapshots."""


class StepResult(NamedTuple):
    """A batch's mean loss, and what it was computed from."""

    loss: Tensor
    output: Any
    target: Tensor
    each_loss: Callable[[], Tensor] | None = None
    """Works out each sample's loss, where that does not follow from the output and the target."""

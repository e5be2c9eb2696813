"""A user's steps, loss and metrics functions, which stand in for a task's or join them."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from trainreel.engine.errors import InputError, shape_text
from trainreel.engine.tasks.metrics import Metrics, claim_metric_name

LossFunction = Callable[[Tensor, Tensor], Tensor]
MetricsFunction = Callable[[Tensor, Tensor], Mapping[str, Any]]
StepFunction = Callable[..., Any]
"""A function of the model, a batch and perhaps `knobs`. It gives the loss, or a dict of the loss and metrics."""


@dataclass(frozen=True)
class UserFunctions:
    """The functions that a user gave for the task to call."""

    loss: LossFunction | None = None
    metrics: MetricsFunction | None = None
    test_metrics: MetricsFunction | None = None
    _: KW_ONLY
    split_metrics: MetricsFunction | None = None
    training_step: StepFunction | None = None
    validation_step: StepFunction | None = None
    knobs: dict[str, float] | None = None
    """The user's own dict, which a run keeps at the present values."""
    around_split: Callable[[nn.Module], AbstractContextManager[dict[str, float]]] | None = None
    """A context for each pass over a split, whose dict has more metrics afterwards. A LightningModule has one."""

    def __post_init__(self) -> None:
        if isinstance(self.loss, type):
            raise InputError(f"The loss is the class {self.loss.__name__}. Give an instance of it, or a function.")

    @property
    def has_loss(self) -> bool:
        """Whether the loss that is trained on is the user's."""
        return self.loss is not None or self.training_step is not None

    def step_for(self, *, is_training: bool) -> StepFunction | None:
        return self.training_step if is_training else self.validation_step or self.training_step

    @property
    def modules(self) -> list[nn.Module]:
        """The functions that are modules, and so may hold tensors, as a loss with class weights does."""
        return [function for function in vars(self).values() if isinstance(function, nn.Module)]


def record_user_metrics(
    function: MetricsFunction, output: Any, target: Tensor, metrics: Metrics, claimed: set[str]
) -> None:
    """Call a metrics function, and record what it gives. `claimed` gathers the names that the user has used."""
    metrics.keep_for_split(function, output, target)
    values = function(output.detach() if isinstance(output, Tensor) else output, target)
    if not isinstance(values, Mapping):
        raise InputError(f"A metrics function gave a {type(values).__name__}. Return a dict of names and numbers.")
    for name, given in values.items():
        value, weight = given if isinstance(given, tuple) else (given, len(tree_leaves(target)[0]))
        claim_metric_name(name, claimed)
        if isinstance(value, Tensor) and value.numel() != 1:
            raise InputError(f"The metric {name} has the shape {shape_text(value.shape)}. Return its mean.")
        metrics.record(name, value if isinstance(value, Tensor) else float(value), float(weight))


def user_sample_losses(loss: LossFunction, output: Any, target: Tensor) -> Tensor:
    """Return each sample's loss, by giving the function one sample at a time. `output` may be a tuple of tensors."""
    rows: Any = output.split(1) if isinstance(output, Tensor) else zip(*(part.split(1) for part in output), strict=True)
    return torch.stack([loss(row, wanted).reshape(()) for row, wanted in zip(rows, target.split(1), strict=True)])

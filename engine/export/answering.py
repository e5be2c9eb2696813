"""A stored run's model at work on rows as they are stored, for predictions and for the checks of exports."""

import torch
from torch import Tensor, nn

from trainreel.engine.arrays import Values
from trainreel.engine.data.prepare.scaling import input_preparer
from trainreel.engine.models.code import user_errors
from trainreel.engine.tasks.base import Task


def examine_stored(model: nn.Module, task: Task, stored: Values) -> None:
    """Have the task find out what the model gives. The model must be a copy, since its weights are unfrozen."""
    for parameter in model.parameters():  # a frozen model records no operations
        parameter.requires_grad_(parameter.is_floating_point())
    with user_errors("The model failed"):
        task.examine_stored(model, _prepared(task, stored))


@torch.no_grad()
def predict_rows(model: nn.Module, task: Task, stored: Values) -> Values:
    """Return the model's answers for rows as they are stored, before any preprocessing."""
    with user_errors("The model failed"):
        answers: Values = task.predict(model, _prepared(task, stored), torch.float64).numpy()
    return answers


def _prepared(task: Task, stored: Values) -> Tensor:
    return torch.from_numpy(input_preparer(task.preprocessing, stored.dtype)(stored))

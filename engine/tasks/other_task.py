"""Correcting a task that was guessed from the data alone, once the model shows what it is for."""

from typing import Any

import torch
from torch import Tensor, nn

from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.data.target_layout import squeezed
from trainreel.engine.errors import InputError, listing, shape_text
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.base import Task
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.outputs import looking_at
from trainreel.engine.tasks.user_steps import UserSteps


class OtherTask(InputError):
    """The model is for another task than the one that was guessed. Build the run again, with that as `data.task`."""

    def __init__(self, task: str, reason: str) -> None:
        super().__init__(f"The task should be {task}, because {reason}. Set data.task to {task}.")
        self.task = task
        self.note = f"The task is {task}, because {reason}. If that is wrong, set data.task."
        """What the log of the run that is built again should say."""


def may_be_corrected(recipe: Recipe) -> bool:
    """Say whether the task was only guessed, under code rules that let the model overrule the guess."""
    return recipe.data.task == "auto" and recipe.code_rules > 1


def class_axis(output: tuple[int, ...], target: tuple[int, ...]) -> int | None:
    """Return the axis of a batch's output that holds the classes of each position of its target, if there is one.

    Both shapes are those of one sample. The second axis is torch's convention, and the last that of sequence models.
    """
    positions = squeezed(target)
    if len(output) > len(positions) and squeezed(output[1:]) == positions:
        return 1
    return -1 if len(output) > len(positions) and squeezed(output[:-1]) == positions else None


def ignored_class(task: Task) -> int | None:
    """Return the class number that the user's loss skips, if it says so as torch's losses do."""
    number = getattr(task.functions.loss, "ignore_index", None)
    return number if isinstance(number, int) else None


def classes_to_score(task: Task) -> int:
    """Return how many classes a model must score at each position. A last class that the loss skips is not counted."""
    classes = layout.classes if (layout := task.preprocessing.target_layout) else 0
    return classes - 1 if classes > 2 and ignored_class(task) == classes - 1 else classes


def refuse_class_scores(task: Task, model: nn.Module, batch: Batch) -> None:
    """Raise `OtherTask` if the target could be class numbers, and the model scores the classes at each position."""
    layout = task.preprocessing.target_layout
    if layout is None or not layout.classes:
        return
    inputs, target = batch.clone().tensors
    with looking_at(model), torch.no_grad():
        try:
            output = model(inputs)
        except Exception:
            return
        if not isinstance(output, Tensor) or (axis := class_axis(output.shape[1:], layout.shape)) is None:
            return
        shape = layout.shape if task.preprocessing.verbatim else squeezed(layout.shape)
        numbers = target.new_zeros(len(target), *shape, dtype=torch.int64)
        is_wide_enough = output.shape[axis] >= classes_to_score(task)
        if is_wide_enough and _loss_works_on(task, model, Batch((inputs, numbers), batch.ids), output):
            raise OtherTask(
                "segmentation",
                f"{listing(task.preprocessing.target)} holds {shape_text(shape)} class numbers for a sample, and the "
                f"model gives {output.shape[axis]:,} scores for each",
            )


def _loss_works_on(task: Task, model: nn.Module, batch: Batch, output: Any) -> bool:
    """Say whether the user's loss or step works on this batch. One that was written for floats may not."""
    functions = task.functions
    try:
        if functions.training_step is not None:
            UserSteps(functions, set()).take(functions.training_step, model, batch, Metrics(), "train")
        elif functions.loss is not None:
            functions.loss(output, batch.tensors[1])
    except Exception:
        return False
    return True

"""Finding how a user's step calls the model, on a few batches, for an export to take the same arguments."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from trainreel.engine.data.loaders.building import example_batch
from trainreel.engine.data.loaders.datasets import DatasetLoader
from trainreel.engine.data.prepare.datasets import DatasetData
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.experiment.records import ModelCall
from trainreel.engine.models.calls import describe_call, main_call, watching_calls
from trainreel.engine.tasks.base import Task
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.step import StepContext
from trainreel.engine.training.torch_state import preserve_rng_and_modes

_SIZES = (2, 3, 2, 4)


def find_calls(model: nn.Module, task: Task, data: DatasetData) -> tuple[ModelCall, ...]:
    """Return the calls for small batches from all over the data or, if the step takes none, for a usual one."""
    train = data.datasets["train"]
    sizes = [1 if train.given.has_own_batches else min(size, train.rows) for size in _SIZES]
    # A stream has to be read up to each place.
    reach = min(train.rows, 64) if train.stream else train.rows
    starts = [max(reach - size, 0) * number // len(sizes) for number, size in enumerate(sizes)]
    small = [[(0, False, start, start + size)] for start, size in zip(starts, sizes, strict=True)]
    loader, found = DatasetLoader(data, task.device), list[ModelCall]()
    with preserve_rng_and_modes(model, task.device), torch.no_grad():
        model.eval()
        for spans in [*small, train.first_batch(data.batch_size)]:
            if found and spans not in small:
                break
            with suppress(Exception), watching_calls(model) as calls:  # the run does not depend on it
                [batch] = loader.read("train", [spans])
                task.step(model, batch.clone(), Metrics(), StepContext("validate"))
                if not any(call.layer == "" for call in calls):
                    _try_forward(model, batch.tensors)
                call = main_call(model, calls)
                found += filter(None, [call and describe_call(call)])
    return tuple(found)


def warning_on_inputs(model: nn.Module, task: Task, data: PreparedData) -> str:
    """Return a warning if a user's step gives the model other inputs than the task's exports and predictions would."""
    is_exported_as_called = isinstance(data, DatasetData) and not task.traits.answers_rows
    if task.functions.training_step is None or is_exported_as_called or task.traits.generates_text:
        return ""
    batch = example_batch(data, _SIZES[0], task.device)
    with preserve_rng_and_modes(model, task.device), torch.no_grad(), watching_calls(model) as calls:
        model.eval()
        task.step(model, batch.clone(), Metrics(), StepContext("validate"))
    inputs, call = tree_leaves(batch.tensors)[0], main_call(model, calls)
    given = tree_leaves((call.args, call.kwargs))[:1] if call else []
    if not given or (isinstance(given[0], Tensor) and torch.equal(given[0].flatten().to(inputs), inputs.flatten())):
        return ""
    return (
        "The step changes the inputs before the model gets them, and exports and predictions do not. "
        "Make the same change to what you give those, or move it into the model's forward."
    )


def _try_forward(model: nn.Module, tensors: Any) -> None:
    """Call a `forward` that the step passes over, as a LightningModule's often does, with the batch's first tensor."""
    with suppress(Exception):
        model(next(leaf for leaf in tree_leaves(tensors) if isinstance(leaf, Tensor)))

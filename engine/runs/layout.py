"""Trying a model with its parameters in one buffer, as they will be in the run."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.devices.choosing import kind_of
from trainreel.engine.optim.parameters import FlatParameters, can_be_flat
from trainreel.engine.tasks.base import Task
from trainreel.engine.training.dry_run import FirstBatchFailed, dry_run
from trainreel.engine.training.torch_state import preserve_rng_and_modes


def takes_channels_last(model: nn.Module, task: Task, data: PreparedData) -> bool:
    """Say whether the model has 2D convolutions to train, and works on its device with their channels last."""
    has_kernels = any(parameter.ndim == 4 and parameter.requires_grad for parameter in model.parameters())
    if not (has_kernels and can_be_flat(model) and kind_of(task.device).takes_channels_last):
        return False
    try:
        with _laid_out(model, task, channels_last=True):
            dry_run(model, task, data)
    except FirstBatchFailed:
        return False
    return True


def moved_by_forward(model: nn.Module, task: Task, data: PreparedData) -> list[str]:
    """Return the names of the parameters that a batch takes out of the buffer."""
    with _laid_out(model, task, channels_last=False) as flat:
        dry_run(model, task, data)
        return [flat.names[index] for index in flat.places.moved()]


@contextmanager
def _laid_out(model: nn.Module, task: Task, *, channels_last: bool) -> Iterator[FlatParameters]:
    flat = FlatParameters(model, channels_last=channels_last)
    try:
        with preserve_rng_and_modes(model, task.device):
            yield flat
    finally:
        flat.release()

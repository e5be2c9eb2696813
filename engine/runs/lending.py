"""Borrowing a user's modules and optimizers for a run, and handing them back as they came."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from trainreel.engine.models.modes import is_frozen_norm
from trainreel.engine.optim.configured import Configured
from trainreel.engine.training.torch_state import restore_modes


@contextmanager
def lent(module: nn.Module, device: torch.device, *, restores_values: bool) -> Iterator[None]:
    """Move a module to the device. Afterwards it is where it was, in its modes, and frozen as it was."""
    with ExitStack() as undo:
        undo.callback(restore_modes, [(layer, layer.training) for layer in module.modules()])
        for parameter in module.parameters():
            undo.callback(setattr, parameter, "requires_grad", parameter.requires_grad)
            undo.callback(setattr, parameter, "grad", parameter.grad if restores_values else None)
            parameter.grad = None
        if restores_values:
            values = {name: tensor.detach().clone() for name, tensor in _tensors(module).items() if not is_lazy(tensor)}
            undo.callback(_restore_values, module, values)
        if (first := next(iter(_tensors(module).values()), None)) is not None:
            undo.callback(module.to, first.device)
        module.to(device)
        yield


@contextmanager
def optimizers_left_alone(configured: Configured, outside: Sequence[Tensor]) -> Iterator[None]:
    """Let optimizers and schedulers work on copies of their state, since the user may have made them beforehand."""
    with ExitStack() as undo:
        for tensor in outside:
            undo.callback(tensor.detach().copy_, tensor.detach().clone())
        for optimizer in configured.optimizers:
            undo.callback(vars(optimizer).update, dict(vars(optimizer)))
            optimizer.state = defaultdict(dict, {key: deepcopy(state) for key, state in optimizer.state.items()})
            optimizer.param_groups = [dict(group) for group in optimizer.param_groups]
        for each in configured.schedulers:
            undo.callback(each.scheduler.load_state_dict, deepcopy(each.scheduler.state_dict()))
        yield


def start_training(model: nn.Module, *, keeps_eval_layers: bool) -> None:
    """Put a model in training mode, but for the layers that its author has put in eval mode.

    A model that comes wholly in eval mode, as after a test, tells nothing of that. Only its frozen norm layers stay.
    """
    if model.training:
        kept = [layer for layer in model.modules() if not layer.training]
    else:
        kept = [layer for layer in model.modules() if is_frozen_norm(layer)]
    model.train()
    for layer in kept if keeps_eval_layers else ():
        layer.training = False


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(chain(module.named_parameters(), module.named_buffers()))


def _restore_values(module: nn.Module, values: dict[str, Tensor]) -> None:
    for name, tensor in _tensors(module).items():
        if name in values:
            tensor.detach().copy_(values[name])

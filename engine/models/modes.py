"""The training and eval modes of a model's layers."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn


@contextmanager
def modes_kept(model: nn.Module) -> Iterator[None]:
    """Put each layer's mode back after the block. This never calls `train`, which a layer may override."""
    modes = [(layer, layer.training) for layer in model.modules()]
    try:
        yield
    finally:
        for layer, mode in modes:
            layer.training = mode


@contextmanager
def in_mode(model: nn.Module, *, training: bool) -> Iterator[None]:
    """Put every layer in one mode for the length of the block."""
    with modes_kept(model):
        for layer in model.modules():
            layer.training = training
        yield


def is_frozen_norm(layer: nn.Module) -> bool:
    """Say whether this is a norm layer whose parameters are all frozen. Such a layer stays in eval mode."""
    trains = [parameter.requires_grad for parameter in layer.parameters()]
    return isinstance(layer, nn.modules.batchnorm._NormBase) and bool(trains) and not any(trains)

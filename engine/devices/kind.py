"""What the engine has to know about a kind of device. Outside this folder, nothing asks which accelerator it has."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import psutil
import torch
from torch import nn
from torch.utils._pytree import tree_map

Tree = TypeVar("Tree")
"""Any tuples, lists and dicts of tensors."""

CPU = torch.device("cpu")


class Copier:
    """Copies batches from the host to a device. This one waits for each copy, which is safe on any device."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def send(self, tensors: Tree) -> Tree:
        """Begin the copy. Its result may be used only after `receive`."""
        sent: Tree = tree_map(lambda leaf: leaf.to(self.device), tensors)
        return sent

    def receive(self, sent: Tree) -> Tree:
        return sent


class DeviceKind:
    """One kind of device. To add one, subclass this, list it in `KINDS`, and allow its name in `training.device`."""

    name: str
    """The device type, as torch names it."""
    least_products = 0.0
    """The multiplications in a batch's forward pass below which the CPU is faster, and `auto` takes that."""
    takes_channels_last = True
    """Whether convolutions may be laid out with the channels last, which is faster."""
    has_own_memory = False
    """Whether it has memory apart from the host's. If so, data that would fill it stays on the host."""
    captures_graphs = False
    """Whether it has a `capture`."""
    ranks_backend = ""
    """The backend of torch.distributed that carries its tensors, if there is one."""

    def count(self) -> int:
        """Return how many of these devices PyTorch finds."""
        module = torch.get_device_module(self.name)
        return int(module.device_count()) if module.is_available() else 0

    def advice(self) -> str:
        """Return why a device of this kind that the machine has cannot be used, and the way out, if that is known."""
        return ""

    def processor(self, device: torch.device) -> str:
        """Return the name by which a plan knows the processor. Kernels are chosen by it, and round differently."""
        return torch.backends.cpu.get_cpu_capability()

    def describe(self, device: torch.device) -> str:
        """Return what a report of a fault should say about the device."""
        return self.processor(device)

    def memory(self, device: torch.device) -> int:
        """Return the installed bytes, not the free ones, so that a machine always plans alike."""
        return psutil.virtual_memory().total

    def inexact_layer(self, layer: nn.Module) -> str:
        """Return a name for this layer if it does not repeat exactly here, though torch gives no warning."""
        return ""

    def run_context(self, device: torch.device, *, deterministic: bool) -> AbstractContextManager[object]:
        """Return a context that sets the device's libraries up for a run."""
        return nullcontext()

    def full_float32(self) -> AbstractContextManager[object]:
        """Return a context in which float32 operations use all their digits."""
        return nullcontext()

    def copier(self, device: torch.device) -> Copier:
        return Copier(device)

    def capture(self, work: Callable[[], object], before_each: Callable[[], object]) -> Callable[[], object]:
        """Return a function that launches the kernels of `work` again, with no Python between them.

        It calls `work` a few times, with `before_each` before each, and raises if `work` waits for the device.
        """
        raise NotImplementedError


def has_inner_dropout(layer: nn.Module) -> bool:
    """Say whether this is a stack of recurrent layers with dropout between them, which one GPU kernel does."""
    return isinstance(layer, nn.RNNBase) and layer.num_layers > 1 and layer.dropout > 0

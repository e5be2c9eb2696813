"""Apple's GPUs. A reference such as pytorch#175189 is to PyTorch's own report of a fault."""

import platform
import sys

import torch
from torch import nn

from trainreel.engine.devices.cpu import cpu_name
from trainreel.engine.devices.kind import DeviceKind, has_inner_dropout


class Mps(DeviceKind):
    """A GPU that shares the host's memory, and on which each kernel takes long to launch."""

    name = "mps"
    least_products = 100e6
    """An estimate: a CPU needs about as long for this many as MPS needs to launch a small model's kernels."""
    takes_channels_last = False
    """In that layout batch norm's gradient can be wrong (pytorch#175189), and pooling's can abort (pytorch#175190)."""

    def advice(self) -> str:
        if (sys.platform, platform.machine()) != ("darwin", "arm64") or self.count():
            return ""
        return "This Mac's GPU is not used, since PyTorch needs macOS 14 or later for it. Update macOS."

    def describe(self, device: torch.device) -> str:
        return f"the GPU of the {cpu_name()}"

    def inexact_layer(self, layer: nn.Module) -> str:
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag) and layer.weight.requires_grad:
            return "Embedding"  # pytorch#195404
        return f"{type(layer).__name__} with dropout" if has_inner_dropout(layer) else ""  # pytorch#190059

"""The parts of the network for signals: its convolutions' sizes, and the layers before and after them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

_MOST_POSITIONS = 256
"""Strides shorten a longer signal to this, so that the dilated convolutions' work does not grow with its length."""
_MOST_FIRST_POSITIONS = 1024
_USUAL_STRIDE = 4
"""The largest stride, except for a first one that would otherwise leave over `_MOST_FIRST_POSITIONS`."""
_FIRST_KERNEL, _KERNEL = 7, 3
_PEAK_GAIN = 0.1
"""The factor on each feature's peak. At its full size, a peak lets a network learn a few signals by heart."""


class Convolution(NamedTuple):
    """The sizes of one convolution, in the order that `nn.Conv1d` takes them."""

    inputs: int
    outputs: int
    kernel: int
    stride: int = 1
    dilation: int = 1

    @property
    def padding(self) -> int:
        """The padding that leaves one output position for each stride."""
        return self.dilation * (self.kernel // 2)


def convolutions(channels: int, length: int, widths: Sequence[int]) -> tuple[list[Convolution], int]:
    """Return the convolutions for signals of this shape, and the positions that are left after them.

    Any with strides come first. Then there is one for each width, whose dilation doubles as far as the signal has room.
    """
    layers: list[Convolution] = []
    while length > _MOST_POSITIONS:
        stride = min(math.ceil(length / _MOST_POSITIONS), _USUAL_STRIDE)
        stride = max(stride, math.ceil(length / _MOST_FIRST_POSITIONS))
        layers.append(Convolution(channels, widths[0], max(2 * stride + 1, _FIRST_KERNEL), stride))
        channels, length = widths[0], math.ceil(length / stride)
    for number, width in enumerate(widths):
        dilation = max(min(2**number, length // 4), 1)
        layers.append(Convolution(channels, width, _KERNEL if layers else _FIRST_KERNEL, dilation=dilation))
        channels = width
    return layers, length


class Position(nn.Module):
    """Adds a channel that rises from -1 to 1 along the signal. Convolutions cannot otherwise tell where they are."""

    ramp: Tensor

    def __init__(self, length: int) -> None:
        super().__init__()
        self.register_buffer("ramp", torch.linspace(-1, 1, length))

    def forward(self, signals: Tensor) -> Tensor:
        return torch.cat([signals, self.ramp.expand_as(signals[:, :1])], 1)


class Summary(nn.Module):
    """Maps (rows, features, positions) to each feature's peak, and its mean over each span of the last positions."""

    weights: Tensor

    def __init__(self, positions: int, spans: tuple[int, ...]) -> None:
        super().__init__()
        weights = [(torch.arange(positions) >= positions - span) / span for span in spans]
        self.register_buffer("weights", torch.stack(weights, 1))

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([(features @ self.weights).flatten(1), _PEAK_GAIN * features.amax(2)], 1)


POSITION_CODE = """class Position(nn.Module):
    def __init__(self, length):
        super().__init__()
        self.register_buffer("ramp", torch.linspace(-1, 1, length))
    def forward(self, signals):
        return torch.cat([signals, self.ramp.expand_as(signals[:, :1])], 1)
"""
SUMMARY_CODE = f"""class Summary(nn.Module):
    def __init__(self, positions, spans):
        super().__init__()
        weights = [(torch.arange(positions) >= positions - span) / span for span in spans]
        self.register_buffer("weights", torch.stack(weights, 1))
    def forward(self, features):
        return torch.cat([(features @ self.weights).flatten(1), {_PEAK_GAIN} * features.amax(2)], 1)
"""

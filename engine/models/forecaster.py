"""The network for forecasts: the last value, plus a linear map of each target's own past, plus an MLP of all inputs.

Both additions start at 0, so an untrained network repeats the last value. The linear map reads each window less its
own mean, so it holds at any level. One map serves all the targets, as in RLinear (Li et al., 2023).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from trainreel.engine.models.soft_clip import soft_clip

_RECENT_ROWS, _BIN_GROWTH = 8, 1.5
"""The MLP reads this many of a window's last rows one by one. Before them it reads the means of ever longer bins."""
_FADING_AGE = 4
"""A bin that is older than this many rows counts for less and less, so that the recent past is learnt from first."""
_ROWS_GAIN, _SPANS_GAIN, _LAYERS_GAIN = 2, 3, 0.3
"""Adam moves all weights alike, so these say how fast each part learns. The MLP overfits soonest, and is slowest."""
_CLIP = 3
"""What the MLP reads is bent softly to stay within this of 0, so that a level that it has not seen does little harm."""
_LEAST_VARIANCE = 1e-8
"""The least variance of a window, in scaled units. Below it, float32's rounding would pass for a pattern."""
_FIRST_FIXED_LOGIT, _FIXED_GAIN = -6, 10
"""The share of a fixed unit in the MLP's output starts near 0, and can rise to 1 within some hundred steps."""


@dataclass(frozen=True, kw_only=True)
class ForecastSizes:
    """The sizes of a forecast's window and answer. The targets are the first of the columns."""

    columns: int
    history: int
    targets: int
    horizon: int
    has_many_series: bool

    @property
    def outputs(self) -> int:
        return self.horizon * self.targets

    @property
    def bin_ages(self) -> list[int]:
        """The ends of the MLP's bins, in rows back from the window's end."""
        ages = list(range(min(_RECENT_ROWS, self.history) + 1))
        while ages[-1] < self.history:
            ages.append(min(math.ceil(ages[-1] * _BIN_GROWTH), self.history))
        return ages

    @property
    def bins(self) -> int:
        return len(self.bin_ages) - 1

    @property
    def spans(self) -> int:
        """How often one row has to be doubled to cover the history."""
        return max((self.history - 1).bit_length(), 1)

    @property
    def features(self) -> int:
        """The number of the MLP's inputs: each column's bins, as they are and centred, and each target's spread."""
        return 2 * self.columns * self.bins + self.targets

    @property
    def layers_gain(self) -> float:
        """The factor on the MLP's output. It is lower for many outputs, which give the MLP more to overfit."""
        return _LAYERS_GAIN / math.sqrt(self.outputs)


class Forecaster(nn.Module):
    """Maps (samples, columns, history) to (samples, horizon × targets).

    `layers` is the MLP, which ends in a Linear. Without any, each target is forecast from its own past alone.
    """

    spans: Tensor

    def __init__(self, sizes: ForecastSizes, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        self._sizes = sizes
        # The steps between the means of the last 1, 2, 4, … rows. A few weights on these can smooth a noisy series.
        recent = [_mean_over(sizes.history, 0, min(2**power, sizes.history)) for power in range(sizes.spans + 1)]
        self.register_buffer("spans", _SPANS_GAIN * torch.stack(recent, 1).diff(dim=1))
        self.linear = nn.Linear(sizes.history + sizes.spans, sizes.horizon, bias=False)
        nn.init.zeros_(self.linear.weight)
        self.mlp = WindowMLP(sizes, layers) if layers else None

    def forward(self, windows: Tensor) -> Tensor:
        targets = self._sizes.targets
        last = windows[:, :, -1:]
        changes = windows - last  # first, so that a constant window gives exactly 0, however its mean is rounded
        shift = changes.mean(2, keepdim=True)
        centred = changes - shift
        own = centred[:, :targets]
        features = torch.cat([own * (_ROWS_GAIN / math.sqrt(self._sizes.history)), own @ self.spans], 2)
        forecast: Tensor = last[:, :targets] + self.linear(features)
        if self.mlp is not None:
            forecast = forecast + self.mlp(centred, last + shift)
        return forecast.transpose(1, 2).flatten(1)


class WindowMLP(nn.Module):
    """The part of a forecaster that reads all the columns, and their levels.

    It answers in units of the window's spread, so that it serves series of any size. Where the other inputs act by a
    fixed amount instead, or a window is constant, it learns to mix in a fixed unit. Among many series it does not,
    since the large ones would choose that unit, and it would swamp the small ones.
    """

    bins: Tensor
    fading: Tensor

    def __init__(self, sizes: ForecastSizes, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        self._sizes = sizes
        ages = sizes.bin_ages
        self.register_buffer("bins", torch.stack([_mean_over(sizes.history, *ends) for ends in pairwise(ages)], 1))
        self.register_buffer("fading", (1 + torch.tensor(ages[:-1]) / _FADING_AGE).rsqrt())
        self.layers = nn.Sequential(*layers)
        self.fixed_unit = None if sizes.has_many_series else nn.Parameter(torch.zeros(sizes.targets))
        for parameter in layers[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, centred: Tensor, means: Tensor) -> Tensor:
        """Map windows less their means, and those means, to (samples, targets, horizon)."""
        sizes, targets = self._sizes, self._sizes.targets
        # The least variance is not simply added, since the ONNX exporter takes so small a constant for 0, and drops it.
        spread = (centred.square().mean(2, keepdim=True) / _LEAST_VARIANCE + 1).sqrt() * math.sqrt(_LEAST_VARIANCE)
        binned = centred @ self.bins
        columns = torch.cat([soft_clip(binned + means, _CLIP), soft_clip(binned / spread, _CLIP) / 2], 1) * self.fading
        features = torch.cat([columns.flatten(1), soft_clip(spread[:, :targets, 0].log(), _CLIP) / _CLIP], 1)
        unit = spread[:, :targets] - math.sqrt(_LEAST_VARIANCE)
        if self.fixed_unit is not None:
            unit = unit + (1 - unit) * (_FIRST_FIXED_LOGIT + _FIXED_GAIN * self.fixed_unit[:, None]).sigmoid()
        added: Tensor = sizes.layers_gain * unit * self.layers(features).unflatten(1, (targets, sizes.horizon))
        return added


def _mean_over(history: int, youngest: int, oldest: int) -> Tensor:
    """Return the weights that average a window's rows between two ages. The last row has the age 0."""
    weights = torch.zeros(history)
    weights[history - oldest : history - youngest] = 1 / (oldest - youngest)
    return weights


def forecaster_code(sizes: ForecastSizes, layers: Sequence[str]) -> str:
    """Return plain PyTorch that takes a forecaster's weights and gives its answers. `layers` is the code of each."""
    history, targets = sizes.history, sizes.targets
    return f"""import torch
from torch import nn
{_mlp_code(sizes, layers) if layers else ""}class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("spans", torch.zeros({history}, {sizes.spans}))
        self.linear = nn.Linear({history + sizes.spans}, {sizes.horizon}, bias=False)
        self.mlp = {"WindowMLP()" if layers else None}
    def forward(self, windows):
        last = windows[:, :, -1:]
        shift = (windows - last).mean(2, keepdim=True)
        centred = windows - last - shift
        own = centred[:, :{targets}]
        features = torch.cat([own * {_ROWS_GAIN} / {history} ** 0.5, own @ self.spans], 2)
        forecast = last[:, :{targets}] + self.linear(features)
        if self.mlp is not None:
            forecast = forecast + self.mlp(centred, last + shift)
        return forecast.transpose(1, 2).flatten(1)
model = Forecaster()"""


def _mlp_code(sizes: ForecastSizes, layers: Sequence[str]) -> str:
    targets, listed = sizes.targets, "".join(f"            {layer},\n" for layer in layers)
    return f"""def bent(values):
    return values / (1 + (values / {_CLIP}) ** 2).sqrt()
class WindowMLP(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("bins", torch.zeros({sizes.history}, {sizes.bins}))
        self.register_buffer("fading", torch.zeros({sizes.bins}))
        self.layers = nn.Sequential(
{listed}        )
        self.fixed_unit = {None if sizes.has_many_series else f"nn.Parameter(torch.zeros({targets}))"}
    def forward(self, centred, means):
        spread = (centred.square().mean(2, keepdim=True) + {_LEAST_VARIANCE}).sqrt()
        binned = centred @ self.bins
        columns = torch.cat([bent(binned + means), bent(binned / spread) / 2], 1) * self.fading
        features = torch.cat([columns.flatten(1), bent(spread[:, :{targets}, 0].log()) / {_CLIP}], 1)
        unit = spread[:, :{targets}] - {math.sqrt(_LEAST_VARIANCE)}
        if self.fixed_unit is not None:
            unit = unit + (1 - unit) * ({_FIRST_FIXED_LOGIT} + {_FIXED_GAIN} * self.fixed_unit[:, None]).sigmoid()
        return {sizes.layers_gain} * unit * self.layers(features).unflatten(1, ({targets}, {sizes.horizon}))
"""

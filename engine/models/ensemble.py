"""The network for tables: many small MLPs, each with its own embeddings of the columns, computed as one.

Between layers a tensor is (rows, members × units), so that torch's activations, dropout and batch norm apply to it.
In memory its rows come last, which lets one batched product serve all members without a copy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from trainreel.engine.models.soft_clip import soft_clip

Pooling = Literal["classes", "labels", "numbers"]

_CLIP = 3
"""Scaled numbers are bent softly, so that they stay within this of 0."""
_LINEAR_CLIP = 10
"""The linear path's wider limit, so that a trend does not level off where the training rows end."""
_LINEAR_GAIN = 3
"""The linear path's output is multiplied by this, so that it learns a trend before the layers do."""
_FAR = 1e4
"""Numbers are clamped to this, since a larger one's square might overflow."""
_NARROWEST_BIN = 2e-3
"""The least width of a bin, in scaled units. In a narrower one, float32's rounding would change the answer."""
_FIRST_SPREAD = 1.5
"""The spread of an embedding's first weights. Each member starts from its own curves, so their errors differ."""
_MOST_CURVE_GAIN = 2.25
"""The gain of the last member's curves; the first's is near 0. Low gains suit few rows, and high ones find steps."""
_FEW_CATEGORIES = 20
"""A column with up to this many categories stays one-hot. One with more is embedded in `_CATEGORY_UNITS`."""
_CATEGORY_UNITS = 8


@dataclass(frozen=True, kw_only=True)
class Columns:
    """A table's inputs, and what each member makes of them."""

    numbers: int
    units: int
    """The size of each number's embedding. With 0 there is none."""
    knots: Sequence[Sequence[float]]
    """The ends of each number's bins."""
    categories: Sequence[int]
    """How many one-hot values follow the numbers, for each column of categories."""

    @property
    def width(self) -> int:
        """The number of values that a member's first layer reads."""
        return self.plain_width + self.numbers * self.units + len(self.embedded_categories) * _CATEGORY_UNITS

    @property
    def plain_width(self) -> int:
        """The number of values that all members read alike: the numbers, and the categories that stay one-hot."""
        return self.numbers + sum(size for size in self.categories if size <= _FEW_CATEGORIES)

    @property
    def embedded_categories(self) -> list[int]:
        return [size for size in self.categories if size > _FEW_CATEGORIES]


class PackedLinear(nn.Module):
    """A linear layer for each member, which starts as `nn.Linear` does."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(members, outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members * outputs).uniform_(-bound, bound))

    def forward(self, values: Tensor) -> Tensor:
        members, outputs, inputs = self.weight.shape
        by_member = values.t().reshape(members, inputs, -1)
        return torch.baddbmm(self.bias.view(members, outputs, 1), self.weight, by_member).flatten(0, 1).t()


class NumberEmbedding(nn.Module):
    """Maps each number to some units for each member, by learnt curves that are straight within each bin."""

    lows: Tensor
    slopes: Tensor
    gains: Tensor

    def __init__(self, members: int, units: int, knots: Sequence[Sequence[float]]) -> None:
        super().__init__()
        ends = torch.tensor(knots, dtype=torch.float32).clamp(-_FAR, _FAR)[:, :, None]
        self.register_buffer("lows", ends[:, :-1].clone())
        self.register_buffer("slopes", 1 / ends.diff(dim=1).clamp_min(_NARROWEST_BIN))
        gains = _MOST_CURVE_GAIN * ((torch.arange(members) + 0.5) / members).square()
        self.register_buffer("gains", gains.repeat_interleave(units)[:, None])
        self.weight = nn.Parameter(_FIRST_SPREAD * torch.randn(len(knots), members * units, len(knots[0]) - 1))

    def forward(self, numbers: Tensor) -> Tensor:
        """Map (rows, numbers) to (rows, numbers × members × units)."""
        passed = ((numbers.t()[:, None] - self.lows) * self.slopes).clamp(0, 1)
        return torch.bmm(self.weight * self.gains, passed - 0.5).flatten(0, 1).t()


class Ensemble(nn.Module):
    """Answers with the mean of its members' numbers, or with logits of the mean of their probabilities.

    A member's output is that of its layers plus a linear function of the columns, which starts at 0.
    """

    def __init__(self, members: int, columns: Columns, layers: nn.Sequential, outputs: int, pooling: Pooling) -> None:
        super().__init__()
        self.members = members
        self._pooling = pooling
        self._sizes = [columns.numbers, *columns.categories]
        is_embedded = columns.numbers and columns.units
        self.numbers = NumberEmbedding(members, columns.units, columns.knots) if is_embedded else None
        many = columns.embedded_categories
        self.linear = nn.Linear(columns.plain_width, members * outputs, bias=False) if columns.plain_width else None
        if self.linear is not None:
            nn.init.zeros_(self.linear.weight)
        self.categories = nn.ModuleList(nn.Linear(size, members * _CATEGORY_UNITS, bias=False) for size in many)
        self.layers = layers

    def forward(self, inputs: Tensor, with_members: bool = False) -> Any:
        """Return the answer. `with_members`, also return each member's output, as (members, rows, outputs)."""
        numbers, *one_hot = inputs.flatten(1).t().contiguous().split(self._sizes)
        numbers = numbers.clamp(-_FAR, _FAR)
        few = [column for column in one_hot if column.shape[0] <= _FEW_CATEGORIES]
        many = [column for column in one_hot if column.shape[0] > _FEW_CATEGORIES]
        outputs = self.layers(self._features(numbers, few, many))
        if self.linear is not None:
            outputs = outputs + _LINEAR_GAIN * self.linear(torch.cat([soft_clip(numbers, _LINEAR_CLIP), *few]).t())
        each = outputs.unflatten(1, (self.members, -1)).transpose(0, 1)
        return (self._pooled(each.detach()), each) if with_members else self._pooled(each)

    def _features(self, numbers: Tensor, few: list[Tensor], many: list[Tensor]) -> Tensor:
        """Return what the first layer reads. The numbers and the two kinds of categories have their rows last."""
        parts = [torch.cat([soft_clip(numbers, _CLIP), *few]).expand(self.members, -1, -1)]
        if self.numbers is not None:
            embedded = self.numbers(numbers.t()).t().unflatten(0, (self._sizes[0], self.members, -1))
            parts.append(embedded.transpose(0, 1).flatten(1, 2))
        for embedding, column in zip(self.categories, many, strict=True):
            parts.append(embedding(column.t()).t().unflatten(0, (self.members, -1)))
        return torch.cat(parts, 1).flatten(0, 1).t()

    def _pooled(self, each: Tensor) -> Tensor:
        if self._pooling == "numbers" or self.members == 1:
            return each.mean(0)
        if self._pooling == "classes":
            return each.log_softmax(2).logsumexp(0)
        return logsigmoid(each).logsumexp(0) - logsigmoid(-each).logsumexp(0)


_POOLING_CODE = {
    "numbers": "each.mean(1)",
    "classes": "each.log_softmax(2).logsumexp(1)",
    "labels": "nn.functional.logsigmoid(each).logsumexp(1) - nn.functional.logsigmoid(-each).logsumexp(1)",
}


def ensemble_code(members: int, columns: Columns, layers: Sequence[str], outputs: int, pooling: Pooling) -> str:
    """Return plain PyTorch that takes an ensemble's weights and gives its answers. `layers` is the code of each."""
    numbers, few = columns.numbers, _FEW_CATEGORIES
    building, reading, adding = [], [], []
    if numbers and columns.units:
        bins = len(columns.knots[0]) - 1
        building += [
            "self.numbers = nn.Module()",
            f"self.numbers.weight = nn.Parameter(torch.zeros({numbers}, {members * columns.units}, {bins}))",
            f'self.numbers.register_buffer("lows", torch.zeros({numbers}, {bins}, 1))',
            f'self.numbers.register_buffer("slopes", torch.zeros({numbers}, {bins}, 1))',
            f'self.numbers.register_buffer("gains", torch.zeros({members * columns.units}, 1))',
        ]
        reading += [
            "bins = ((numbers.T[:, None] - self.numbers.lows) * self.numbers.slopes).clamp(0, 1) - 0.5",
            f"curves = (self.numbers.weight * self.numbers.gains @ bins).unflatten(1, ({members}, -1))",
            "parts.append(curves.permute(3, 1, 0, 2).flatten(2))",
        ]
    if columns.plain_width:
        building.append(f"self.linear = nn.Linear({columns.plain_width}, {members * outputs}, bias=False)")
        adding.append(f"outputs = outputs + {_LINEAR_GAIN} * self.linear(plain({_LINEAR_CLIP}))")
    if many := columns.embedded_categories:
        linear = f"nn.Linear(size, {members * _CATEGORY_UNITS}, bias=False)"
        building.append(f"self.categories = nn.ModuleList({linear} for size in {many})")
        reading += [
            f"for layer, column in zip(self.categories, [each for each in one_hot if each.shape[1] > {few}]):",
            f"    parts.append(layer(column).unflatten(1, ({members}, -1)))",
        ]
    building += ["self.layers = nn.Sequential(", *(f"    {layer}," for layer in layers), ")"]
    more = "\n        "
    return f"""import torch
from torch import nn
class PackedLinear(nn.Module):
    def __init__(self, members, inputs, outputs):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(members, outputs, inputs))
        self.bias = nn.Parameter(torch.zeros(members * outputs))
    def forward(self, values):
        return torch.einsum("moi,rmi->rmo", self.weight, values.unflatten(1, ({members}, -1))).flatten(1) + self.bias
class Ensemble(nn.Module):
    def __init__(self):
        super().__init__()
        {more.join(building)}
    def forward(self, inputs):
        numbers, *one_hot = inputs.flatten(1).clamp(-{_FAR}, {_FAR}).split({[numbers, *columns.categories]}, 1)
        def plain(limit):
            bent = numbers / (1 + (numbers / limit) ** 2).sqrt()
            return torch.cat([bent, *(each for each in one_hot if each.shape[1] <= {few})], 1)
        {more.join([f"parts = [plain({_CLIP})[:, None].expand(-1, {members}, -1)]", *reading])}
        {more.join(["outputs = self.layers(torch.cat(parts, 2).flatten(1))", *adding])}
        each = outputs.unflatten(1, ({members}, -1))
        return {_POOLING_CODE["numbers" if members == 1 else pooling]}
model = Ensemble()"""

"""The object in which train and test steps record whatever they measure."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from trainreel.engine.experiment.metrics import Mean, Series

HEALTH = ""
"""The name under which a step records the sum of the weights, which shows whether they are all finite."""


@dataclass
class _Entries:
    mean: Mean
    summed: bool
    steps: list[int] = field(default_factory=list)
    values: list[Tensor | float] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)


class Metrics:
    """Gathers named values for a block of steps. Values on a GPU stay there until the block ends."""

    def __init__(self) -> None:
        self.steps = 0
        self._entries: dict[str, _Entries] = {}

    def record(
        self, name: str, value: Tensor | float, weight: float = 1, *, mean: Mean = "plain", summed: bool = False
    ) -> None:
        """`value` is a mean over `weight` rows or tokens, or their sum if `summed`."""
        entries = self._entries.get(name) or self._entries.setdefault(name, _Entries(mean, summed))
        if isinstance(value, Tensor):
            value = value.item() if value.is_cpu else value.detach().reshape(()).float()
        entries.steps.append(self.steps)
        entries.values.append(value)
        entries.weights.append(weight)

    def end_step(self) -> None:
        self.steps += 1

    def collect(self) -> dict[str, Series]:
        collected = {}
        for name, entries in self._entries.items():
            values, weights = np.full(self.steps, np.nan), np.zeros(self.steps, np.float32)
            values[entries.steps] = _on_host(entries.values)
            weights[entries.steps] = entries.weights
            if entries.summed:
                values[entries.steps] /= entries.weights
            collected[name] = Series(values, weights, entries.mean)
        return collected


def _on_host(values: list[Tensor | float]) -> list[float]:
    tensors = [value for value in values if isinstance(value, Tensor)]
    fetched = iter(torch.stack(tensors).tolist() if tensors else ())
    return [next(fetched) if isinstance(value, Tensor) else value for value in values]

"""An exponential moving average of a model's weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn


class WeightAverage:
    """Averages the trainable parameters and the statistics of norm layers. It starts from the first step's weights."""

    def __init__(self, model: nn.Module, decay: float) -> None:
        self._model = model
        self._decay = decay
        self._has_begun = False
        norms = [layer for layer in model.modules() if isinstance(layer, nn.modules.batchnorm._NormBase)]
        statistics = [each for layer in norms for each in (layer.running_mean, layer.running_var) if each is not None]
        self._tensors = [*(parameter for parameter in model.parameters() if parameter.requires_grad), *statistics]
        # In bfloat16 a small share of a difference would be rounded away.
        self._averages = [t.detach().to(torch.promote_types(t.dtype, torch.float32), copy=True) for t in self._tensors]

    @torch.no_grad()
    def update(self) -> None:
        present = [tensor.to(average.dtype) for tensor, average in zip(self._tensors, self._averages, strict=True)]
        torch._foreach_lerp_(self._averages, present, 1 - self._decay if self._has_begun else 1)
        self._has_begun = True

    @contextmanager
    def in_model(self) -> Iterator[None]:
        """Give the model the averaged weights for the length of the block."""
        tensors = [tensor.detach() for tensor in self._tensors]
        own = [tensor.clone() for tensor in tensors]
        _copy(tensors, self._averages)
        try:
            yield
        finally:
            _copy(tensors, own)

    def state_dict(self) -> dict[str, Any]:
        """`weights` has the averages under each of their names in the model's state dict."""
        averages = dict(zip(self._tensors, self._averages, strict=True))
        named = self._model.state_dict(keep_vars=True).items()
        weights = {name: averages[tensor] for name, tensor in named if tensor in averages}
        return {"has_begun": self._has_begun, "weights": weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._has_begun = state["has_begun"]
        for name, average in self.state_dict()["weights"].items():
            average.copy_(state["weights"][name])


def _copy(targets: list[Tensor], sources: list[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)

"""A model's trainable parameters as views of one buffer, so that an update is a few large operations."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from trainreel.engine.errors import InputError


class FlatParameters:
    def __init__(self, model: nn.Module) -> None:
        named = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
        if not named:
            raise InputError("The model has no parameters to train. Take some out of model.freeze.")
        for name, parameter in named.items():
            if parameter.dtype != torch.float32:
                raise InputError(f"The parameter {name} is {parameter.dtype}. Call model.float() first.")
        self.names = list(named)
        self.parameters = list(named.values())
        self.values = torch.cat([parameter.detach().reshape(-1) for parameter in self.parameters])
        self.gradient = torch.zeros_like(self.values)
        for parameter, view in zip(self.parameters, self.split(self.values), strict=True):
            parameter.data = view
        self._gradient_views = self.split(self.gradient)

    def split(self, flat: Tensor) -> list[Tensor]:
        """Views of a buffer like `values`, one for each parameter."""
        pieces = flat.split([parameter.numel() for parameter in self.parameters])
        return [piece.view(parameter.shape) for piece, parameter in zip(pieces, self.parameters, strict=True)]

    def differentiate(self, loss: Tensor) -> Sequence[int] | None:
        """Fills `gradient`. If only some parameters got one, it returns which; the rest have zeros."""
        found = torch.autograd.grad(loss, self.parameters, allow_unused=True)
        reached = [index for index, gradient in enumerate(found) if gradient is not None]
        if len(reached) == len(found):
            torch._foreach_copy_(self._gradient_views, found)
            return None
        self.gradient.zero_()
        for index in reached:
            self._gradient_views[index].copy_(found[index])
        return reached

    def release(self) -> None:
        """Gives each parameter memory of its own again, as other tools expect."""
        for parameter in self.parameters:
            parameter.data = parameter.data.clone()

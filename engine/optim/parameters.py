"""A model's trainable parameters as views of one buffer, so that an update is a few large operations."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from trainreel.engine.errors import InputError


class FlatParameters:
    def __init__(self, model: nn.Module, *, channels_last: bool = False) -> None:
        """With `channels_last`, so are the kernels of 2D convolutions, and with them all that those give."""
        self.channels_last = channels_last
        named = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
        if not named:
            raise InputError("The model has no parameters to train. Take some out of model.freeze.")
        for name, parameter in named.items():
            if parameter.dtype != torch.float32:
                raise InputError(f"The parameter {name} is {parameter.dtype}. Call model.float() first.")
        self.names = list(named)
        self.parameters = list(named.values())
        self.values = self.joined([parameter.detach() for parameter in self.parameters])
        self.gradient = torch.zeros_like(self.values)
        for parameter, view in zip(self.parameters, self.split(self.values), strict=True):
            parameter.data = view
        self._gradient_views = self.split(self.gradient)

    def split(self, flat: Tensor) -> list[Tensor]:
        """Views of a buffer like `values`, one for each parameter."""
        pieces = flat.split([parameter.numel() for parameter in self.parameters])
        return [
            piece.view(own.shape[0], *own.shape[2:], own.shape[1]).permute(0, 3, 1, 2)
            if self._turns(own)
            else piece.view(own.shape)
            for piece, own in zip(pieces, self.parameters, strict=True)
        ]

    def joined(self, parts: Sequence[Tensor]) -> Tensor:
        """A new buffer like `values`, from a tensor for each parameter."""
        return torch.cat([(part.permute(0, 2, 3, 1) if self._turns(part) else part).reshape(-1) for part in parts])

    def backward(self, loss: Tensor) -> Sequence[int] | None:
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
            parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)

    def _turns(self, tensor: Tensor) -> bool:
        return self.channels_last and tensor.ndim == 4

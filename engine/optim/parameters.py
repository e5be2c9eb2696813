"""A model's trainable parameters and their gradients, as the optimizers see them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.autograd.graph import _engine_run_backward

from trainreel.engine.errors import InputError
from trainreel.engine.optim.places import Places


class Parameters:
    """Trainable parameters of any floating type, each left in its own memory.

    Optimizers work on segments: tensors that together hold all the parameters. Here each parameter is one.
    """

    def __init__(self, model: nn.Module, outside: Mapping[str, Tensor] | None = None) -> None:
        """`outside` are tensors that may train with the model's, such as a loss's own."""
        everything = dict(model.named_parameters()) | dict(outside or {})
        named = {name: parameter for name, parameter in everything.items() if parameter.requires_grad}
        if not named:
            raise InputError("The model has no parameters to train. Take some out of model.freeze.")
        if complex_names := [name for name, parameter in named.items() if parameter.is_complex()]:
            raise InputError(f"The parameter {complex_names[0]} is complex. Store it with torch.view_as_real.")
        self.names = list(named)
        self.tensors = list(named.values())
        self.segments = self._lay_out()
        self.places = Places(named)

    @cached_property
    def gradient_segments(self) -> list[Tensor]:
        """The gradients, shaped like `segments`. They are made on demand, since a user's optimizer keeps its own."""
        return [torch.zeros_like(segment) for segment in self.segments]

    @cached_property
    def gradients(self) -> list[Tensor]:
        return self.by_parameter(self.gradient_segments)

    def by_parameter(self, segments: list[Tensor]) -> list[Tensor]:
        """Return views of tensors that are shaped like `segments`, one for each parameter."""
        return segments

    def backward(self, loss: Tensor) -> Sequence[int] | None:
        """Fill the gradients. If only some parameters got one, return which; the rest have zeros."""
        # This is what autograd.grad calls, after checks of its arguments that take a tenth of a small model's step.
        found = _engine_run_backward(
            (loss,), (torch.ones_like(loss),), False, False, tuple(self.tensors), True, accumulate_grad=False
        )
        if all(gradient is not None and not gradient.is_sparse for gradient in found):
            torch._foreach_copy_(self.gradients, found)
            return None
        reached = [index for index, gradient in enumerate(found) if gradient is not None]
        torch._foreach_zero_(self.gradient_segments)
        for index in reached:
            self.gradients[index].copy_(found[index].to_dense())
        return reached if len(reached) < len(found) else None

    def accumulate(self, losses: Iterable[Tensor]) -> Sequence[int] | None:
        """Fill the gradients for the sum of some losses, computing one at a time. Return what `backward` does."""
        total = [torch.zeros_like(segment) for segment in self.gradient_segments]
        everything, reached = range(len(self.tensors)), set[int]()
        for loss in losses:
            found = self.backward(loss)
            reached.update(everything if found is None else found)
            torch._foreach_add_(total, self.gradient_segments)
        torch._foreach_copy_(self.gradient_segments, total)
        return sorted(reached) if len(reached) < len(everything) else None

    def gradient_norm(self) -> Tensor:
        return torch.stack([gradient.float().square().sum() for gradient in self.gradients]).sum().sqrt()

    def sum(self) -> Tensor:
        """Return the sum of all values, which is finite only if they all are."""
        return torch.stack([segment.sum(dtype=torch.float32) for segment in self.segments]).sum()

    def of_copy(self, model: nn.Module, outside: Mapping[str, Tensor]) -> "Parameters":
        """Return the parameters of a copy of the model, laid out like these."""
        return Parameters(model, outside)

    def _lay_out(self) -> list[Tensor]:
        return [parameter.detach() for parameter in self.tensors]


class FlatParameters(Parameters):
    """The fast path: float32 parameters as views of one buffer, so that an update is a few large operations."""

    def __init__(self, model: nn.Module, *, channels_last: bool = False) -> None:
        """With `channels_last`, the kernels of 2D convolutions are laid out so, and with them their outputs."""
        self._channels_last = channels_last
        super().__init__(model)
        [self.values], [self.gradient] = self.segments, self.gradient_segments

    def by_parameter(self, segments: list[Tensor]) -> list[Tensor]:
        return self.split(*segments)

    def split(self, flat: Tensor) -> list[Tensor]:
        """Return views of a buffer like `values`, one for each parameter."""
        pieces = flat.split([parameter.numel() for parameter in self.tensors])
        return [
            piece.view(parameter.shape[0], *parameter.shape[2:], parameter.shape[1]).permute(0, 3, 1, 2)
            if self._is_permuted(parameter)
            else piece.view(parameter.shape)
            for piece, parameter in zip(pieces, self.tensors, strict=True)
        ]

    def flatten(self, tensors: Sequence[Tensor]) -> Tensor:
        """Return a new buffer like `values`, from a tensor for each parameter."""
        return torch.cat([(t.permute(0, 2, 3, 1) if self._is_permuted(t) else t).reshape(-1) for t in tensors])

    def gradient_norm(self) -> Tensor:
        return self.gradient.dot(self.gradient).sqrt_()

    def sum(self) -> Tensor:
        return self.values.sum()

    def of_copy(self, model: nn.Module, outside: Mapping[str, Tensor]) -> Parameters:
        return FlatParameters(model, channels_last=self._channels_last)

    def release(self) -> None:
        """Give each parameter memory of its own again, as other tools expect."""
        for parameter in self.tensors:
            parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)

    def _lay_out(self) -> list[Tensor]:
        values = self.flatten([parameter.detach() for parameter in self.tensors])
        for parameter, view in zip(self.tensors, self.split(values), strict=True):
            parameter.data = view
        return [values]

    def _is_permuted(self, tensor: Tensor) -> bool:
        return self._channels_last and tensor.ndim == 4


def can_be_flat(model: nn.Module) -> bool:
    return all(parameter.dtype == torch.float32 for parameter in model.parameters() if parameter.requires_grad)


def require_flat(parameters: Parameters, what: str) -> FlatParameters:
    """Return the parameters if they are flat, and otherwise refuse `what`, which needs them so."""
    if not isinstance(parameters, FlatParameters):
        raise InputError(
            f"{what} needs all trainable parameters in float32, inside the model, and not in an optimizer of your own. "
            "Call model.float() first, or train in another way."
        )
    return parameters

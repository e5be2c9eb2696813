"""Tensors like those that a user's step gave the model. A run stores only their shapes and ranges."""

from collections.abc import Sequence

import torch
from torch import Tensor

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.records import TensorForm


def dtype_of(form: TensorForm) -> torch.dtype:
    dtype = vars(torch).get(form.dtype)
    if not isinstance(dtype, torch.dtype):
        raise InputError(f"The run's model took a tensor of the unknown type {form.dtype!r}. Export .safetensors.")
    return dtype


def is_mask(seen: Sequence[TensorForm]) -> bool:
    """Say whether an argument, in all the calls that were `seen`, can be a mask with a row for each sample."""
    extremes = {value for form in seen for value in (form.low, form.high)}
    return len(seen[0].shape) > 1 and extremes <= {0, 1} and not dtype_of(seen[0]).is_floating_point


def make_up(form: TensorForm, seen: Sequence[TensorForm], generator: torch.Generator) -> Tensor:
    """Return random values of this form, which make sense as lengths, offsets, a mask or tokens if it may be those."""
    dtype, shape = dtype_of(form), form.shape
    if dtype.is_floating_point:
        shares = torch.rand(shape, generator=generator, dtype=torch.float64)
        return (form.low + shares * (form.high - form.low)).to(dtype)
    low, high = int(form.low), int(form.high)
    values = torch.randint(low, high + 1, shape, generator=generator)
    if low == high or not values.ndim or not values.numel():
        return values.to(dtype)
    if is_mask(seen):
        return _mask(shape, seen, generator).to(dtype)
    if values.ndim > 1:
        values[..., -1:] = values[..., -1:].where(torch.rand((*shape[:-1], 1), generator=generator) < 0.5, low)
        values[..., 0] = (low + high + 1) // 2  # a token that pads is at one end of the range, and must not fill a row
        return values.to(dtype)
    may_be_offsets = not any(each.low for each in seen)
    values = values.sort(descending=not may_be_offsets).values
    values[0] = low if may_be_offsets else high
    return values.to(dtype)


def _mask(shape: tuple[int, ...], seen: Sequence[TensorForm], generator: torch.Generator) -> Tensor:
    """Return rows that begin with one value and end with the other, so that none is all masked, whichever masks."""
    # A batch with no padding shows which value keeps a place. Otherwise it is taken to be the commoner.
    keeps = next((form.low > 0 for form in seen if form.low == form.high), sum(f.mean for f in seen) > len(seen) / 2)
    lengths = torch.randint(1, max(shape[-1], 2), (*shape[:-1], 1), generator=generator)
    return (torch.arange(shape[-1]) < lengths) == keeps

"""What a model's last layer gives, and how to turn each kind into probabilities and losses without repeating it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy, nll_loss

OutputKind = Literal["logits", "probabilities", "log_probabilities", "raw"]

_ROUNDING = 1e-4
_SHAKES = (3.0, -3.0, 10.0, -10.0)
# These are the names of autograd's nodes, without "Backward0".
_REARRANGING = {
    *("View", "UnsafeView", "ReshapeAlias", "Squeeze", "Unsqueeze", "Expand", "Permute", "Transpose", "T"),
    *("Select", "Slice", "Index", "Split", "Unbind", "Cat", "Stack", "Clone", "ToCopy", "Alias", "AsStrided"),
    *("Clamp", "ClampMin", "ClampMax", "NanToNum", "UpsampleNearest2D", "UpsampleBilinear2D", "ConstantPadNd"),
}
_MIXING = {"Add", "Rsub", "Mul", "Div", "Mean", "Sum", "Amax", "Max"}
"""What an ensemble does with its members' probabilities, or `1 - p` with one."""
_SQUASHING = {"Sigmoid", "Hardsigmoid", "Softmax", "SafeSoftmax"}
_LOG_SQUASHING = {"LogSigmoid", "LogSoftmax"}
_LINEAR = {"Addmm", "Mm", "Bmm", "Linear", "Convolution", "Embedding"}


def kind_of_output(output: Tensor) -> OutputKind:
    """Say whether an output is logits, probabilities or their logarithms. Compute it inside `looking_at`.

    The operations that made it decide, since a few logits may well lie between 0 and 1. Where those say nothing,
    values that add up to 1 over the classes do.
    """
    values, ends = output.detach().cpu().double(), _last_operations(output.grad_fn, _REARRANGING)
    if is_linear(output):
        return "logits"
    if ends and ends <= _LOG_SQUASHING:
        return "log_probabilities"
    if ends and ends <= _SQUASHING:
        return "probabilities"
    mixed = _last_operations(output.grad_fn, _REARRANGING | _MIXING)
    if can_be(values, "probabilities") and ((mixed and mixed <= _SQUASHING) or add_up_to_one(values)):
        return "probabilities"
    if can_be(values, "log_probabilities") and ((mixed and mixed <= _LOG_SQUASHING) or add_up_to_one(values.exp())):
        return "log_probabilities"
    return "logits"


def is_linear(output: Tensor) -> bool:
    """Say whether an output comes straight from a linear layer, and so is surely logits."""
    ends = _last_operations(output.grad_fn, _REARRANGING - {"Clamp", "ClampMax"})
    return bool(ends) and ends <= _LINEAR


@torch.no_grad()
def is_bounded(model: nn.Module, run: Callable[[], Tensor]) -> bool:
    """Say whether what `run` gives lies between 0 and 1 even with the model's weights shaken, as no logits do."""
    weights = [weight for weight in model.parameters() if weight.is_floating_point()]
    if not weights or not can_be(run(), "probabilities"):
        return False
    before = [weight.clone() for weight in weights]
    try:
        outputs = []
        for size in _SHAKES:
            generator = torch.Generator().manual_seed(int(abs(size)))
            for weight in weights:
                weight.copy_(size * torch.randn(weight.shape, generator=generator))
            outputs.append(run().flatten())
    finally:
        for weight, kept in zip(weights, before, strict=True):
            weight.copy_(kept)
    values = torch.cat(outputs)
    return can_be(values, "probabilities") and bool((values > 0).any())


def ends_in_binary_loss(loss: Tensor) -> bool:
    """Say whether a loss, which still has its autograd graph, is a binary cross-entropy."""
    return any(name.startswith("BinaryCrossEntropy") for name in _last_operations(loss.grad_fn, _REARRANGING | _MIXING))


def can_be(output: Tensor, kind: OutputKind) -> bool:
    """Say whether all the values lie in the range of this kind."""
    if kind == "probabilities":
        return not ((output < -_ROUNDING) | (output > 1 + _ROUNDING)).any()
    return kind != "log_probabilities" or not (output > _ROUNDING).any()


def add_up_to_one(values: Tensor) -> bool:
    """Say whether the values add up to 1 along an axis that can hold classes: the second or the last."""
    axes = [axis for axis in (1, -1) if values.ndim > 1 and values.shape[axis] > 1]
    return any(bool(((values.sum(axis) - 1).abs() < _ROUNDING).all()) for axis in axes)


@contextmanager
def looking_at(model: nn.Module, *, training: bool = False) -> Iterator[None]:
    """Have the model record its operations, and afterwards put back its modes and running statistics."""
    modes = [(layer, layer.training) for layer in model.modules()]
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers()] if training else []
    try:
        for layer, _ in modes:
            layer.training = training
        with torch.enable_grad():
            yield
    finally:
        for layer, mode in modes:
            layer.training = mode
        with torch.no_grad():
            for buffer, before in buffers:
                buffer.copy_(before)


def as_probabilities(output: Tensor, kind: OutputKind, axis: int | None) -> Tensor:
    """Return probabilities. `axis` holds classes of which one is true; with None, each value is a yes or no."""
    if kind == "probabilities":
        return output
    if kind == "log_probabilities":
        return output.exp()
    return output.sigmoid() if axis is None else output.softmax(axis)


def says_yes(output: Tensor, kind: OutputKind) -> Tensor:
    """Return where a yes is more likely than a no."""
    return output > 0 if kind in ("logits", "raw") else as_probabilities(output, kind, None) > 0.5


def class_loss(output: Tensor, target: Tensor, kind: OutputKind, *, each: bool = False) -> Tensor:
    """Return the cross-entropy of class numbers, for an output that has the classes on its second axis."""
    reduction = "none" if each else "mean"
    if kind in ("logits", "raw"):
        return cross_entropy(output, target, reduction=reduction)
    return nll_loss(_log(output) if kind == "probabilities" else output, target, reduction=reduction)


def yes_or_no_losses(output: Tensor, target: Tensor, kind: OutputKind) -> Tensor:
    """Return each value's binary cross-entropy, for a target of zeros and ones with the output's shape."""
    output = _at_least_float32(output)
    target = target.to(output.dtype)
    if kind in ("logits", "raw"):
        return binary_cross_entropy_with_logits(output, target, reduction="none")
    yes = as_probabilities(output, kind, None)  # torch's binary_cross_entropy refuses to run under autocast
    return -(target * _log(yes) + (1 - target) * _log(1 - yes))


def is_torchs_binary_loss(loss: object) -> bool:
    """Say whether a loss is torch's own binary cross-entropy, which needs a float target of the output's shape."""
    is_module = type(loss) in (nn.BCELoss, nn.BCEWithLogitsLoss)
    return is_module or loss is binary_cross_entropy or loss is binary_cross_entropy_with_logits


def _log(probabilities: Tensor) -> Tensor:
    """Return logarithms that are finite, with finite gradients, even where a probability has rounded to 0."""
    return _at_least_float32(probabilities).clamp_min(1e-30).log()


def _at_least_float32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _last_operations(last: Any, passing: set[str]) -> set[str]:
    """Return the names of the operations that an autograd node comes from, looking through those in `passing`."""
    names, seen, waiting = set(), set(), [last]
    while waiting:
        node = waiting.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        if (name := _operation(node)) in passing:
            waiting += [earlier for earlier, _ in node.next_functions]
        else:
            names.add(name)
    return names


def _operation(node: Any) -> str:
    """Return a node's name or, if it completes a squashing that is written out by hand, the name of that."""
    name: str = node.name().partition("Backward")[0]
    if name not in ("Exp", "Log", "Reciprocal"):
        return name
    before = _last_operations(node.next_functions[0][0], _REARRANGING | _MIXING)
    if name == "Exp" and before and before <= _LOG_SQUASHING:
        return "Softmax"
    if name == "Log" and before and before <= _SQUASHING:
        return "LogSoftmax"
    return "Sigmoid" if name == "Reciprocal" and before == {"Exp"} else name

"""Finding out what a model's last layer gives: logits, probabilities, their logarithms, or a raw output."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import torch
from torch import Tensor, nn

from trainreel.engine.errors import InputError
from trainreel.engine.models.modes import in_mode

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
"""The operations that combine probabilities, as an ensemble's mean or `1 - p` does."""
_SQUASHING = {"Sigmoid", "Hardsigmoid", "Softmax", "SafeSoftmax"}
_LOG_SQUASHING = {"LogSigmoid", "LogSoftmax"}
_LINEAR = {"Addmm", "Mm", "Bmm", "Linear", "Convolution", "Embedding"}


class OutputFinder:
    """Decides which kind of output one model gives, from `model.output` or, where that is auto, by trying the model."""

    def __init__(self, declared: OutputKind | Literal["auto"], *, wants_probabilities: bool) -> None:
        self._declared = declared
        self._wants_probabilities = wants_probabilities
        self._is_bounded = False

    def try_model(self, model: nn.Module, run: Callable[[], Any]) -> Any:
        """Return what `run` gives. If its operations leave its kind open, also test whether it is bounded."""
        output = run()
        is_open = self._wants_probabilities and self._declared == "auto" and isinstance(output, Tensor)
        is_unclear = is_open and kind_of_output(output) == "logits" and not is_linear(output)
        self._is_bounded = is_unclear and is_bounded(model, run)
        return output

    def kind_in_eval(self, output: Any) -> OutputKind:
        """Return the kind of the output that `try_model` gave, or refuse one that cannot be what was declared."""
        declared = self._declared
        if not isinstance(output, Tensor) or declared == "raw":
            return "raw"
        if not self._wants_probabilities:
            return "logits"
        if declared == "auto":
            return "probabilities" if self._is_bounded else kind_of_output(output)
        if not can_be(output, declared):
            raise InputError(
                f"model.output is set to {declared}, but the model gives values from {output.min().item():.3g} to "
                f"{output.max().item():.3g}. Set it to auto, or change the model's last layer."
            )
        return declared

    def kind_in_training(self, output: Any, in_eval: OutputKind) -> OutputKind:
        """Return the kind of an output in training mode, in which some models leave out their softmax."""
        is_guessed = self._declared == "auto" and not self._is_bounded
        if isinstance(output, Tensor) and (is_guessed or not can_be(output, in_eval)):
            return kind_of_output(output)
        return in_eval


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
    """Say whether `run` gives values between 0 and 1 even with random weights, which logits would not."""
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
    """Run the model in one mode with autograd on, and afterwards put back its modes and running statistics."""
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers()] if training else []
    try:
        with in_mode(model, training=training), torch.enable_grad():
            yield
    finally:
        with torch.no_grad():
            for buffer, before in buffers:
                buffer.copy_(before)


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

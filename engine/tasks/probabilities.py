"""Turning each kind of output into probabilities and losses, without applying a sigmoid or softmax twice."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy, nll_loss

from trainreel.engine.tasks.outputs import OutputKind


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

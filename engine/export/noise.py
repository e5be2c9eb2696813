"""Holding a model's random draws still, so that a file and the model can be compared although both draw noise."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

# Off their means, so that whatever scales the noise is checked too.
NORMAL_DRAW = 0.5
UNIFORM_DRAW = 0.25

_OTHER_DRAWS = {"bernoulli", "native_dropout", "multinomial", "randint", "randint_like", "randperm", "random"}
_OTHER_DRAWS |= {"exponential", "poisson", "geometric", "cauchy", "log_normal", "_standard_gamma", "_sample_dirichlet"}


class HeldNoise(TorchDispatchMode):
    """Gives every normal and every uniform draw a fixed value, and notes which operations draw."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.held: set[str] = set()
        self.not_held: set[str] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if torch.Tag.nondeterministic_seeded not in func.tags:
            return result
        name = func.overloadpacket.__name__.removesuffix("_")
        given = dict(zip((argument.name for argument in func._schema.arguments), args, strict=False)) | (kwargs or {})
        if name in ("randn", "randn_like", "normal"):
            value = given.get("mean", 0) + NORMAL_DRAW * given.get("std", 1)
        elif name in ("rand", "rand_like", "uniform"):
            value = (1 - UNIFORM_DRAW) * given.get("from", 0) + UNIFORM_DRAW * given.get("to", 1)
        else:
            self.not_held |= {name} & _OTHER_DRAWS  # attention and recurrent layers have the tag, for their dropout
            return result
        self.held.add(name)
        return result.copy_(torch.as_tensor(value, dtype=result.dtype))


@contextmanager
def repeatably() -> Iterator[HeldNoise]:
    """Run a model for a check: with its noise held or, where it cannot be, drawn from a fixed seed."""
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)  # it blanks padded places, as neither training nor a file does
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]), HeldNoise() as noise:
            torch.default_generator.manual_seed(0)
            yield noise
    finally:
        torch.backends.mha.set_fastpath_enabled(had_fast_path)


def hold_in_onnx(node: Any) -> None:
    """If an ONNX node draws noise, have it give the value that `HeldNoise` does."""
    from onnx import helper

    if not node.op_type.startswith(("RandomNormal", "RandomUniform")):
        return
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    if node.op_type.startswith("RandomNormal"):
        mean = attributes.get("mean", 0.0) + NORMAL_DRAW * attributes.get("scale", 1.0)
        attributes |= {"mean": mean, "scale": 1e-20}  # C++ leaves a spread of 0 undefined
    else:
        value = (1 - UNIFORM_DRAW) * attributes.get("low", 0.0) + UNIFORM_DRAW * attributes.get("high", 1.0)
        attributes |= {"low": value, "high": value}
    node.ClearField("attribute")
    node.attribute.extend(helper.make_attribute(name, value) for name, value in attributes.items())

"""A module that is ready to be written as a file that runs by itself, with the cases that the file is checked on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from trainreel.engine.arrays import Values
from trainreel.engine.errors import InputError

TOLERANCE = 1e-4
BATCH = "batch"
"""The name of the axis that counts samples."""

_LEAST_SCALE = 0.01


@dataclass(frozen=True)
class Port:
    """One of a file's inputs. `shape` and `value` are those of the example in the lines that use the file."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    axes: Mapping[int, str]
    """The names of the axes that take any size."""
    _: KW_ONLY
    value: int = 0
    categories: tuple[str, ...] = ()
    """The input's categories, if any. The module then takes a category's number, and an ONNX file its text."""
    column: str = ""

    def example(self, library: str) -> str:
        """Return Python that makes an input with `library`, which is `np` or `torch`."""
        dtype = "bool" if self.dtype == "bool" and library == "np" else f"{library}.{self.dtype}"
        if self.value:
            return f"{library}.full({self.shape}, {self.value}, dtype={dtype})"
        return f"{library}.zeros({self.shape}, dtype={dtype})"


class Case(NamedTuple):
    """One check of a file: a tensor for each input, and a function that measures the error in its outputs."""

    tensors: Sequence[Tensor]
    difference: Callable[[Sequence[Values]], float]


@dataclass(frozen=True, kw_only=True)
class Exportable:
    """One way to export a model. An export tries several in turn, until a file passes its check."""

    module: nn.Module
    example: tuple[Any, ...]
    """The arguments to trace the module with. Their tensors are the `inputs`, and none has a free axis of size 1."""
    inputs: Sequence[Port]
    outputs: Sequence[str]
    cases: Sequence[Case]
    comments: Sequence[str]
    """Comments for the Python that uses the file. Names in them are shown by `repr`."""
    facts: Mapping[str, Any]
    """Facts to add to the file's description."""
    metadata: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()


def named_outputs(output: Any) -> dict[str, Tensor]:
    """Return the tensors in a model's output by the names that a file gives them. Whatever else it holds is dropped."""
    found = list(_tensors_in(output, ()))
    if not found:
        raise InputError(f"The model gives no tensor, but {type(output).__name__}. Return what the file should give.")
    if len(found) == 1:
        return {"output": found[0][1]}
    if _as_mapping(output) is None:
        return {f"output_{number}": tensor for number, (_, tensor) in enumerate(found)}
    named: dict[str, Tensor] = {}
    for path, tensor in found:
        named[free_name("_".join(path), named)] = tensor
    return named


def as_returned(output: Any) -> Any:
    """Return what a traced module gives for a model's output: one tensor, a tuple of them, or a dict."""
    named = named_outputs(output)
    if len(named) == 1:
        return named["output"]
    return tuple(named.values()) if _as_mapping(output) is None else named


def as_arrays(output: Any) -> list[Values]:
    return [tensor.detach().numpy() for tensor in named_outputs(output).values()]


def free_name(name: str, taken: Any) -> str:
    while not name or name in taken:
        name += "_"
    return name


def largest_difference(got: Sequence[Values], expected: Sequence[Values]) -> float:
    """Return how far apart two sets of outputs are, each as a share of its largest value."""
    if [values.shape for values in got] != [values.shape for values in expected]:
        return np.inf
    worst = 0.0
    for values, wanted in zip(got, expected, strict=True):
        is_finite = np.isfinite(wanted)
        if (np.isfinite(values) != is_finite).any():
            return np.inf
        values, wanted = (each[is_finite].astype(np.float64) for each in (values, wanted))
        worst = max(worst, np.abs(values - wanted).max(initial=0) / np.abs(wanted).max(initial=_LEAST_SCALE))
    return float(worst)


def float_type(model: nn.Module) -> torch.dtype:
    """Return the type that a model computes in, which is that of its first weights."""
    return next((weight.dtype for weight in model.parameters() if weight.is_floating_point()), torch.float32)


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _as_mapping(value: Any) -> Mapping[Any, Any] | None:
    if is_dataclass(value) and not isinstance(value, Mapping):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    return value if isinstance(value, Mapping) else None


def _tensors_in(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Tensor]]:
    mapping = _as_mapping(value)
    if isinstance(value, Tensor):
        yield path, value
    elif mapping is not None or isinstance(value, tuple | list):
        for key, item in enumerate(value) if mapping is None else mapping.items():
            yield from _tensors_in(item, (*path, str(key)))
    elif not (value is None or isinstance(value, int | float | str)):
        raise InputError(
            f"The model gives a {type(value).__name__}, which an exported file cannot. "
            "Return tensors, or export .safetensors."
        )

"""How a user's step calls the model. An export of such a run takes the same arguments."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, NamedTuple

from pydantic import JsonValue
from torch import Tensor, nn

from trainreel.engine.experiment.records import ModelCall, TensorForm


class Call(NamedTuple):
    """One call of the model's `forward` or, if `layer` names one, of a child's."""

    layer: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    output: Any


@contextmanager
def watching_calls(model: nn.Module) -> Iterator[list[Call]]:
    """Gather the calls of the model and of its children, in the order in which they return."""
    calls: list[Call] = []
    with ExitStack() as undo:
        for name, layer in [("", model), *model.named_children()]:
            undo.enter_context(_watching(name, layer, calls))
        yield calls


def main_call(model: nn.Module, calls: list[Call]) -> Call | None:
    """Return the model's first call. A model that only wraps one network may be passed over, for that network."""
    networks = [name for name, child in model.named_children() if next(child.parameters(), None) is not None]
    for name in ["", *networks] if len(networks) == 1 else [""]:
        if found := next((call for call in calls if call.layer == name), None):
            return found
    return None


def describe_call(call: Call) -> ModelCall | None:
    """Return the form of a call's arguments, without their values. It is None if one cannot be described."""
    tensors: list[TensorForm] = []

    def describe(value: Any) -> JsonValue:
        match value:
            case Tensor() if not (value.is_sparse or value.is_nested or value.is_complex()):
                tensors.append(_form(value))
                return {"tensor": len(tensors) - 1}
            case Mapping() if all(isinstance(key, str) for key in value):
                return {"dict": {key: describe(item) for key, item in value.items()}}
            case tuple() | list() if type(value) in (tuple, list):
                return {type(value).__name__: [describe(item) for item in value]}
            case None | int() | float():
                return value
        raise TypeError

    try:
        args = [describe(value) for value in call.args]
        kwargs = {name: describe(value) for name, value in call.kwargs.items()}
    except TypeError:
        return None
    return ModelCall(layer=call.layer, args=args, kwargs=kwargs, tensors=tuple(tensors))


def _form(tensor: Tensor) -> TensorForm:
    values = tensor.detach().cpu().double()
    values = values[values.isfinite()]
    low, mean, high = (
        (float(each) for each in (values.min(), values.mean(), values.max())) if len(values) else (0, 0, 0)
    )
    dtype = str(tensor.dtype).removeprefix("torch.")
    return TensorForm(shape=tuple(tensor.shape), dtype=dtype, low=low, mean=mean, high=high)


@contextmanager
def _watching(name: str, layer: nn.Module, calls: list[Call]) -> Iterator[None]:
    """Stand in for `forward` itself, since a hook would miss `self.forward(x)`."""
    forward, own = layer.forward, vars(layer).get("forward")

    @wraps(forward)
    def watched(*args: Any, **kwargs: Any) -> Any:
        output = forward(*args, **kwargs)
        calls.append(Call(name, args, kwargs, output))
        return output

    vars(layer)["forward"] = watched
    try:
        yield
    finally:
        del vars(layer)["forward"]
        if own is not None:
            vars(layer)["forward"] = own

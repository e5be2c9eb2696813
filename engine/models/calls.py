"""How a user's step calls the model. An export of such a run takes the same arguments."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Slot:
    """Stands for a tensor in the arguments of a described call, by its place in the call's `tensors`."""

    number: int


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
                # A batch may bring texts, such as file names. They are the user's data, and no file can take them.
                return {"dict": {key: describe(item) for key, item in value.items() if not _is_text(item)}}
            case tuple() | list() if type(value) in (tuple, list) and not _is_text(value):
                return {type(value).__name__: [describe(item) for item in value]}
            case None | int() | float() | str():  # a text on its own is an option, since a batch has several
                return value
        raise TypeError

    try:
        args = [describe(value) for value in call.args]
        kwargs = {name: describe(value) for name, value in call.kwargs.items()}
    except TypeError:
        return None
    return ModelCall(layer=call.layer, args=args, kwargs=kwargs, tensors=tuple(tensors))


def arguments_of(call: ModelCall) -> tuple[list[Any], dict[str, Any]]:
    """Return a described call's positional and named arguments, with a `Slot` for each tensor."""

    def built(value: Any) -> Any:
        match value:
            case {"tensor": int(number)} if 0 <= number < len(call.tensors):
                return Slot(number)
            case {"dict": items}:
                return {key: built(item) for key, item in items.items()}
            case {"tuple": items}:
                return tuple(map(built, items))
            case {"list": items}:
                return list(map(built, items))
        return value

    return list(map(built, call.args)), {name: built(value) for name, value in call.kwargs.items()}


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, tuple | list) and any(map(_is_text, value)))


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
    """Record a layer's calls by replacing its `forward`, since a hook would miss `self.forward(x)`."""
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

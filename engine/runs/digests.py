"""Hashes of a user's functions and modules, by which a resume notices that it has been handed other code.

They go by compiled code, so comments, layout and line numbers do not count. What a function finds among its globals,
other than numbers and its neighbours' code, is not seen.
"""

import hashlib
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from torch import Tensor, nn

_DEPTH = 4
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}:"
"""Another version compiles the same source to other code."""
_LAZY_SIZES = ("in_features", "in_channels", "num_features")
_LIBRARIES = ("torch", "lightning", "pytorch_lightning", "builtins")


def digest_of(name: str, given: Any) -> str:
    """Return the hash of one of the objects. A model's numbers are left out, since training may change them."""
    facts = list(_facts(given, _DEPTH, with_numbers=name != "model"))
    return _PYTHON + hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def differing(stored: Mapping[str, str], present: Mapping[str, str]) -> list[str]:
    """Return the names whose hashes can be compared, and differ."""
    return [name for name, digest in stored.items() if digest.startswith(_PYTHON) and present.get(name) != digest]


def _facts(given: Any, depth: int, *, with_numbers: bool) -> Iterator[object]:
    inner = partial(_facts, depth=depth - 1, with_numbers=with_numbers)
    if isinstance(given, None | int | float | str):
        yield given if with_numbers else None
    elif not depth:
        return
    elif isinstance(given, nn.Module):
        for layer in given.modules():
            yield from _of_layer(layer, with_numbers=with_numbers)
    elif isinstance(given, partial):
        yield from ([*inner(part)] for part in (given.func, *given.args, *given.keywords.values()))
    elif isinstance(given, MethodType):
        yield from inner(given.__func__)
    elif isinstance(given, FunctionType) and not _is_library(given):
        yield _of_code(given.__code__)
        closed = [cell.cell_contents for cell in given.__closure__ or () if cell != type(cell)()]
        named = [given.__globals__.get(name) for name in given.__code__.co_names]
        near = [each for each in named if isinstance(each, float) or getattr(each, "__module__", 0) == given.__module__]
        for part in (*(given.__defaults__ or ()), *(given.__kwdefaults__ or {}).values(), *closed, *near):
            # An int that it closes over is often a counter, and a module the model.
            yield from inner(part) if isinstance(part, float | FunctionType | nn.modules.loss._Loss) else ()
    else:
        yield getattr(given, "__qualname__", type(given).__qualname__)
        if callable(given) and not isinstance(given, type | FunctionType):
            yield from inner(type(given).__call__)


def _of_layer(layer: nn.Module, *, with_numbers: bool) -> Iterator[object]:
    # A lazy layer must hash as what it becomes. Sizes are checked with the weights.
    yield (getattr(layer, "cls_to_become", None) or type(layer)).__name__
    yield [getattr(layer, name, None) for name in getattr(layer, "__constants__", ()) if name not in _LAZY_SIZES]
    for kind in type(layer).__mro__:
        methods = [] if _is_library(kind) else [each for each in vars(kind).values() if isinstance(each, FunctionType)]
        yield from (_of_code(method.__code__) for method in methods)
    if with_numbers:
        is_torchs = _is_library(type(layer))
        arguments = (int, float, str) if is_torchs else (float, str)
        yield [(name, value) for name, value in vars(layer).items() if type(value) in arguments]
        if is_torchs and isinstance(layer, nn.modules.loss._Loss):  # such as its class weights
            yield [Tensor.tolist(buffer) for buffer in layer.buffers()]


def _of_code(code: CodeType) -> object:
    constants = [_of_code(each) if isinstance(each, CodeType) else _in_order(each) for each in code.co_consts]
    return code.co_code, code.co_names, constants


def _in_order(constant: object) -> object:
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


def _is_library(given: Any) -> bool:
    return str(given.__module__).partition(".")[0] in _LIBRARIES

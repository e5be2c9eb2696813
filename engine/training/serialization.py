"""State as bytes, with no pickling: tensors as safetensors, and the tree around them as JSON."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

from trainreel.engine.errors import InputError

Weights = dict[str, Tensor]


def cpu_copy(tensor: Tensor) -> Tensor:
    """Return a contiguous copy on the CPU that shares no memory, as safetensors needs."""
    return tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True).contiguous()


def weights_sha256(weights: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(weights.items()):
        digest.update(f"{name}\0{tensor.dtype}\0{tuple(tensor.shape)}\0".encode())
        digest.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


@dataclass(frozen=True)
class Packed:
    """A copy of some state, as the bytes of a safetensors file."""

    content: memoryview
    tensors: Weights
    """Views of `content`."""

    def unpacked(self) -> Any:
        """Return the state without copying it. It must not be changed."""
        return _decoded(self.tensors)


def pack(state: Any) -> Packed:
    """Copy state, once. It is made of dicts, lists, tuples, tensors, arrays, numbers, text and None."""
    tensors: Weights = {}

    def encode(value: Any) -> Any:
        match value:
            case Tensor():
                name = str(len(tensors))
                tensors[name] = value.detach()
                return {"tensor": name}
            case np.ndarray():
                return {"array": encode(torch.tensor(value.copy()))["tensor"]}
            case Mapping():
                return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
            case tuple():
                return {"tuple": [encode(item) for item in value]}
            case list():
                return [encode(item) for item in value]
            case np.generic():
                return value.item()
            case None | int() | float() | str():
                return value
        raise InputError(
            f"A snapshot cannot hold a {type(value).__name__}. Keep state to dicts, lists, tensors, numbers and text."
        )

    tree = bytearray(json.dumps(encode(state)).encode())
    return _laid_out({**tensors, "tree": torch.frombuffer(tree, dtype=torch.uint8)})


def unpack(content: bytes) -> Any:
    return _decoded(load(content))


def _laid_out(tensors: Weights) -> Packed:
    """Copy each tensor straight to its place in a file. The library's `save` copies thrice, twice holding the GIL."""
    index: dict[str, dict[str, Any]] = {}
    size = 0
    for name, tensor in sorted(tensors.items(), key=lambda item: -item[1].itemsize):  # which keeps each one aligned
        offsets = [size, size + tensor.nbytes]
        index[name] = {"dtype": _type_name(tensor.dtype), "shape": list(tensor.shape), "data_offsets": offsets}
        size += tensor.nbytes
    text = json.dumps(index, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 64)
    header = len(text).to_bytes(8, "little") + text
    content = np.empty(len(header) + size, np.uint8)
    content[: len(header)] = np.frombuffer(header, np.uint8)
    body, views = torch.from_numpy(content)[len(header) :], {}
    for name, tensor in tensors.items():
        start, stop = index[name]["data_offsets"]
        views[name] = body[start:stop].view(tensor.dtype).view(tensor.shape).copy_(tensor)
    return Packed(content.data, views)


@cache
def _type_name(dtype: torch.dtype) -> str:
    """Return what safetensors calls a type, as read from a file that it has written."""
    file = save({"sample": torch.zeros(1, dtype=dtype, device="cpu")})
    return str(json.loads(file[8 : 8 + int.from_bytes(file[:8], "little")])["sample"]["dtype"])


def _decoded(tensors: Weights) -> Any:
    def decode(node: dict[str, Any]) -> Any:
        [(kind, value)] = node.items()
        if kind in ("tensor", "array"):
            return tensors[value] if kind == "tensor" else tensors[value].numpy()
        return dict(value) if kind == "dict" else tuple(value)

    return json.loads(tensors["tree"].numpy().tobytes(), object_hook=decode)

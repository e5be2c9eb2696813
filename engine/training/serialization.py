"""State as bytes, with no pickling: tensors as safetensors, and the tree around them as JSON."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from trainreel.engine.errors import InputError

Weights = dict[str, Tensor]


def cpu_copy(tensor: Tensor) -> Tensor:
    """Return a contiguous copy on the CPU that shares no memory, as safetensors needs."""
    return tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True).contiguous()


def weights_of(model: nn.Module) -> Weights:
    return {name: cpu_copy(value) for name, value in model.state_dict().items()}


def weights_sha256(weights: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(weights.items()):
        digest.update(f"{name}\0{tensor.dtype}\0{tuple(tensor.shape)}\0".encode())
        digest.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def pack(state: Any) -> bytes:
    """Return state as bytes. It is made of dicts, lists, tuples, tensors, arrays, numbers, text and None."""
    tensors: Weights = {}

    def encode(value: Any) -> Any:
        match value:
            case Tensor():
                name = str(len(tensors))
                tensors[name] = cpu_copy(value)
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
    return save({**tensors, "tree": torch.frombuffer(tree, dtype=torch.uint8)})


def unpack(content: bytes) -> Any:
    tensors = load(content)

    def decode(node: dict[str, Any]) -> Any:
        [(kind, value)] = node.items()
        if kind in ("tensor", "array"):
            return tensors[value] if kind == "tensor" else tensors[value].numpy()
        return dict(value) if kind == "dict" else tuple(value)

    return json.loads(tensors["tree"].numpy().tobytes(), object_hook=decode)

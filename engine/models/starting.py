"""A model's first weights from a file, and which of its parameters stay as they are."""

from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from trainreel.engine.errors import InputError, listing, suggestion
from trainreel.engine.models import caffe_layout
from trainreel.engine.models.modes import is_frozen_norm

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def load_first_weights(model: nn.Module, path: Path) -> str:
    """Load the tensors that fit by name and shape, and return a note on those that did not, or ""."""
    found = _read_tensors(path)
    wanted = model.state_dict()
    for prefix in ("module.", "_orig_mod."):  # left by DataParallel and torch.compile
        if not found.keys() & wanted.keys():
            found = {name.removeprefix(prefix): tensor for name, tensor in found.items()}
    fitting = {name: tensor for name, tensor in found.items() if name in wanted and wanted[name].shape == tensor.shape}
    if not fitting:
        raise InputError(
            f"No tensor in {path.name} ({listing(found, most=3)}) has a name and shape of the model's "
            f"({listing(wanted, most=3)}). Choose weights of the same network."
        )
    model.load_state_dict(fitting, strict=False)
    problems = []
    if fresh := [name for name in wanted if name not in fitting]:
        problems.append(f"has nothing that fits {listing(fresh)}, which start afresh")
    if unused := [name for name in found if name not in wanted]:
        problems.append(f"has {listing(unused)}, which the model lacks")
    if not problems:
        return ""
    note = f"{path.name} {', and '.join(problems)}."
    if _has_batch_norm(found) != _has_batch_norm(wanted):
        note += " Only one of the two has batch norm, which can renumber the layers: check model.batch_norm."
    return note


def freeze(model: nn.Module, patterns: tuple[str, ...]) -> None:
    """Stop the matching parameters from training. A norm layer that is wholly frozen keeps its statistics too."""
    named = dict(model.named_parameters())
    for pattern in patterns:
        names = [name for name in named if fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")]
        if not names and pattern == "backbone" and callable(classifier := getattr(model, "get_classifier", None)):
            heads = classifier()  # a distilled transformer has two
            head = set(nn.ModuleList(heads if isinstance(heads, tuple) else [heads]).parameters())
            names = [name for name, parameter in named.items() if parameter not in head]
        if not names:
            raise InputError(f"model.freeze has {pattern}, which matches no parameter. {suggestion(pattern, named)}")
        for name in names:
            named[name].requires_grad_(False)
    for layer in model.modules() if patterns else ():
        if is_frozen_norm(layer):
            layer.eval()


def _has_batch_norm(names: Iterable[str]) -> bool:
    return any(name.endswith("running_mean") for name in names)


def _read_tensors(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise InputError(f"There is no weights file {path}. Check model.weights.")
    if _is_hdf5(path):
        return caffe_layout.read(path)
    try:
        is_safetensors = path.suffix.lower() == ".safetensors"
        content: Any = load_file(path) if is_safetensors else torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch's loader raises many kinds for a file that is not its own
        raise InputError(
            f"{path.name} is damaged, or holds pickled objects, which are never opened. "
            "Save it with torch.save(model.state_dict(), …), or as .safetensors."
        ) from error
    for key in ("state_dict", "model_state_dict", "model"):  # a checkpoint with more in it
        if isinstance(content, dict) and isinstance(content.get(key), dict):
            content = content[key]
    items = content.items() if isinstance(content, dict) else ()
    return {str(name): tensor for name, tensor in items if isinstance(tensor, Tensor)}


def _is_hdf5(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE
    return False

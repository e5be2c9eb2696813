"""Tensors saved by `torch.save`. They are loaded with `weights_only`, which runs no code."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import NUMERIC, Shard, Source, in_memory_array, refuse_beyond_memory
from trainreel.engine.errors import InputError
from trainreel.engine.file_names import readable

MAX_ARRAYS = 10_000
OLD_MAGIC = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"
"""What follows the pickle's protocol in a file from before torch 1.6, which is no zip archive."""

_MAX_DEPTH = 8
_MAX_NEIGHBOURS = 12
_MOST_PARTS = 6  # a longer list is one of samples, since three splits of inputs and target make six
_ARCHIVE = re.compile(rb"(?s)PK\x03\x04.{26,300}/data\.pkl")
_NAMES_WEIGHTS = re.compile(r"\.(weight|bias|running_mean)\w*$|(^|/)(bias|(\w+_)?state_dict)(/|$)")


def claims(path: Path, head: bytes, settings: Reading) -> bool:
    return settings.rules > 1 and (bool(_ARCHIVE.match(head)) or head.startswith(OLD_MAGIC, 2))


def read(path: Path, settings: Reading) -> Source:
    """Read a file's tensors. One that has a single tensor, like X.pt, is read with others like it in its folder."""
    if path.is_dir():
        raise InputError(f"{path.name} is a folder, not a file of tensors. Choose the file itself.")
    arrays = _arrays(path)
    files = [path]
    if list(arrays) == [path.stem] and not settings.is_new_data:
        neighbours = sorted(other for other in path.parent.iterdir() if other.suffix == path.suffix and other != path)
        for other in neighbours if len(neighbours) <= _MAX_NEIGHBOURS else ():
            with suppress(InputError):  # a neighbour that cannot be read is missed only if it is needed
                if list(more := _arrays(other)) == [other.stem]:
                    arrays |= more
                    files.append(other)
    named = {readable(name): in_memory_array(values) for name, values in arrays.items()}
    return Source([Shard(path.name, named)], files)


def _arrays(path: Path) -> dict[str, Values]:
    saved = _load(path)
    items = dict(islice(_items(saved, "", path, _MAX_DEPTH), MAX_ARRAYS + 1))
    if len(items) > MAX_ARRAYS:
        raise InputError(f"{path.name} holds over {MAX_ARRAYS:,} objects. Store all samples as rows of one tensor.")
    if hasattr(saved, "_metadata") or any(map(_NAMES_WEIGHTS.search, items)):  # a module's state dict has _metadata
        raise InputError(f"{path.name} is a set of saved weights, not training data. Choose the data file itself.")
    arrays = {name or path.stem: _values(item, name or path.stem, path) for name, item in items.items()}
    return {name: values for name, values in arrays.items() if values.ndim and values.dtype.kind in NUMERIC + "U"}


def _load(path: Path) -> Any:
    from pickle import UnpicklingError  # noqa: TID251 - only the error that torch raises

    import torch

    try:
        size = path.stat().st_size
        if is_zipfile(path):
            with ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
                if any(name.endswith("/constants.pkl") for name in archive.namelist()):  # TorchScript
                    raise InputError(f"{path.name} is a saved model, not training data. Choose the data file itself.")
        refuse_beyond_memory(size, path.name)
        with warnings.catch_warnings(action="ignore"), torch.sparse.check_sparse_tensor_invariants():
            return torch.load(path, map_location="cpu", weights_only=True)
    except InputError:
        raise
    except UnpicklingError as error:
        raise InputError(
            f"{path.name} holds Python objects, such as a model, a Dataset or NumPy arrays, which can run code and are "
            'never opened. Save plain tensors, as in torch.save({"x": x, "y": y}, path).'
        ) from error
    except Exception as error:  # a damaged pickle raises errors of every kind
        raise InputError(
            f"{path.name} cannot be read as tensors saved by torch. It may be cut short or damaged; save it again."
        ) from error


def _items(saved: Any, name: str, path: Path, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield each tensor or list of samples by name: train/inputs for the first of {"train": (x, y)}."""
    if not depth:
        raise InputError(f"{path.name} nests its contents over {_MAX_DEPTH} deep. Save one dict of tensors.")
    parts = _parts(saved)
    if not parts:
        yield name, saved
    for key, part in parts.items():
        yield from _items(part, f"{name}/{key}" if name else str(key), path, depth - 1)


def _parts(saved: Any) -> Mapping[Any, Any]:
    """Return what a container holds, by name. A tensor, or a list with one entry for each sample, has no parts."""
    if isinstance(saved, Mapping):
        return saved
    if not isinstance(saved, tuple | list) or not saved or isinstance(saved[0], str | int | float):
        return {}
    if len(saved) == 2:
        first, second = (getattr(part, "ndim", 1) for part in saved)
        if first >= second:
            return {"inputs": saved[0], "target": saved[1]}
    if len(saved) <= _MOST_PARTS:
        return {f"item{number}": part for number, part in enumerate(saved, 1)}
    if all(isinstance(sample, dict) and sample.keys() == saved[0].keys() for sample in saved):
        return {key: [sample[key] for sample in saved] for key in saved[0]}
    if all(isinstance(sample, tuple | list) and len(sample) == 2 and hasattr(sample[0], "ndim") for sample in saved):
        return {"inputs": [sample[0] for sample in saved], "target": [sample[1] for sample in saved]}
    return {}


def _values(item: Any, name: str, path: Path) -> Values:
    """Return a tensor, or a list of samples, as an array. Anything else gives an array with no axes."""
    import torch

    if isinstance(item, tuple | list) and item:
        if all(isinstance(sample, str | int | float) for sample in item):
            return np.array(item)
        if all(isinstance(sample, torch.Tensor) for sample in item):
            if len({sample.shape for sample in item}) > 1:
                raise InputError(f"The samples of {name} in {path.name} differ in shape. Pad or cut them to one.")
            refuse_beyond_memory(len(item) * item[0].numel() * item[0].element_size(), f"{name} in {path.name}")
            item = torch.stack(list(item))
    if not isinstance(item, torch.Tensor) or item.is_meta or item.is_nested:
        return np.array(0)
    # A sparse or expanded tensor can be far larger than its file.
    refuse_beyond_memory(item.numel() * item.element_size(), f"{name} in {path.name}")
    if item.is_quantized:
        item = item.dequantize()
    if item.is_floating_point() and item.element_size() < 4:  # NumPy has no bfloat16
        item = item.float()
    values: Values = item.to_dense().numpy(force=True)
    return values

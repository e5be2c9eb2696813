"""MATLAB's .mat files, v5 to v7 and v7.3. Shapes are as MATLAB shows them, with the samples moved first."""

import zlib
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import psutil

from trainreel.engine.arrays import Values
from trainreel.engine.data.readers import hdf5
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import NUMERIC, Shard, Source, in_memory_array
from trainreel.engine.errors import InputError, as_input_error

_MAX_DEPTH = 8  # of structs within structs


def claims(path: Path, head: bytes, settings: Reading) -> bool:
    return head.startswith(b"MATLAB ") and head[126:128] in (b"IM", b"MI")


def read(path: Path, settings: Reading) -> Source:
    if h5py.is_hdf5(path):
        with hdf5.opened(path, path.name) as file:
            variables = _all_of(_from_hdf5(file, path, _MAX_DEPTH, settings.rules > 1), path, settings)
    else:
        from scipy.io import loadmat
        from scipy.io.matlab import MatReadError

        kinds = MatReadError, ValueError, TypeError, OSError, IndexError, zlib.error
        with as_input_error(f"{path.name} cannot be read", "Save it again from MATLAB.", *kinds):
            variables = _all_of(_from_v5(loadmat(path, simplify_cells=True), "", _MAX_DEPTH), path, settings)
    arrays = {name: in_memory_array(values) for name, values in _samples_first(variables).items()}
    return Source([Shard(path.name, arrays)], [path])


def _all_of(variables: Iterator[tuple[str, Values]], path: Path, settings: Reading) -> dict[str, Values]:
    """Return the variables by name, and refuse a file that has too many. Rules 1 had no such limit."""
    if settings.rules == 1:
        return dict(variables)
    found = dict(islice(variables, hdf5.MAX_OBJECTS + 1))
    if len(found) > hdf5.MAX_OBJECTS:
        raise InputError(f"{path.name} holds over {hdf5.MAX_OBJECTS:,} arrays. Store all samples as rows of one.")
    return found


def _from_v5(variables: Mapping[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Values]]:
    for name, value in variables.items():
        if isinstance(value, dict) and depth:
            yield from _from_v5(value, f"{prefix}{name}/", depth - 1)
        elif isinstance(value, np.ndarray) and value.size > 1 and not name.startswith("__"):
            if value.dtype.kind in NUMERIC + "U":
                yield prefix + name, value
            elif value.dtype.kind == "O" and all(isinstance(item, str) or not np.size(item) for item in value.flat):
                yield prefix + name, np.array([item if isinstance(item, str) else "" for item in value.flat])


def _from_hdf5(group: Any, path: Path, depth: int, knows_empty: bool) -> Iterator[tuple[str, Values]]:
    """Yield the variables of a v7.3 file, which stores every array with its axes reversed.

    An empty one, such as `[]`, is stored as its shape. Without `knows_empty` that is taken for data, as under rules 1.
    """
    for name, item in group.items():
        if name.startswith("#") or item is None or "MATLAB_sparse" in item.attrs:
            continue
        if knows_empty and "MATLAB_empty" in item.attrs:
            continue
        if isinstance(item, h5py.Group):
            yield from _from_hdf5(item, path, depth - 1, knows_empty) if depth else ()
            continue
        if item.nbytes > psutil.virtual_memory().available:
            raise InputError(f"{name} in {path.name} exceeds the free memory. Write it with h5write, to be streamed.")
        kind = item.attrs.get("MATLAB_class", b"")
        key = item.name.lstrip("/")
        is_numeric = kind != b"char" and item.dtype.kind in NUMERIC and "MATLAB_object_decode" not in item.attrs
        if kind == b"char" and item.ndim == 2 and item.shape[1] > 1:
            yield key, np.array([_text(row) for row in item[()].T])
        elif kind == b"cell":
            cells = [group.file[reference] for reference in item[()].ravel()]
            filled = [cell for cell in cells if not (knows_empty and "MATLAB_empty" in cell.attrs)]
            if filled and all(cell.attrs.get("MATLAB_class") == b"char" for cell in filled):
                yield key, np.array(["" if "MATLAB_empty" in cell.attrs else _text(cell[()]) for cell in cells])
        elif is_numeric and item.size > 1:
            yield key, item[()].T.squeeze()


def _text(codes: Values) -> str:
    return codes.astype("<u2").tobytes().decode("utf-16-le", "replace")


def _samples_first(variables: dict[str, Values]) -> dict[str, Values]:
    """Move the samples to axis 0. MATLAB often has them last; their axis is one that another variable shares."""
    lengths = {len(values) for values in variables.values() if values.ndim == 1}

    def has_samples_last(shape: tuple[int, ...]) -> bool:
        if shape[0] in lengths or shape[-1] in lengths:
            return shape[0] not in lengths
        others = [values.shape for values in variables.values() if values.shape[:-1] != shape[:-1]]
        return any(other[-1] == shape[-1] for other in others) and not any(other[0] == shape[0] for other in others)

    moved = {name: np.moveaxis(values, -1, 0) for name, values in variables.items() if has_samples_last(values.shape)}
    return variables | moved

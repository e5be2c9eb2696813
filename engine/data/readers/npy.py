"""NumPy's .npy files. Inputs and target are separate files, so choosing one reads all in its folder."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import NUMERIC, Array, Shard, Source
from trainreel.engine.data.watching import WatchedFiles
from trainreel.engine.errors import InputError
from trainreel.engine.file_names import readable

MAX_FILES = 1000


def claims(path: Path, head: bytes, settings: Reading) -> bool:
    return head.startswith(b"\x93NUMPY") or (path.is_dir() and bool(_members(path)))


def read(path: Path, settings: Reading) -> Source:
    folder = path if path.is_dir() else path.parent
    members = list(dict.fromkeys([*([] if path.is_dir() else [path]), *_members(folder)]))
    if len(members) > MAX_FILES:
        raise InputError(f"{folder} has over {MAX_FILES:,} .npy files. Store all samples as rows of one.")
    arrays = {}
    for member in members:
        watched = WatchedFiles([member])
        try:
            values = _mapped(member)
        except InputError:
            if member == path:
                raise
            continue  # a neighbour that cannot be read is missed only if it is needed
        if values.ndim and values.dtype.kind in NUMERIC + "SU":
            layout = values.shape, values.dtype, values.offset
            rows = partial(_read_rows, member, *layout) if values.flags.c_contiguous else partial(_gather_rows, member)
            arrays[readable(member.stem)] = watched.guard(Array(values.shape, values.dtype, rows))
    return Source([Shard(folder.name, arrays)], members)


def _members(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix.lower() == ".npy" and not path.name.startswith("."))


def _mapped(path: Path) -> np.memmap[Any, Any]:
    try:
        values: np.memmap[Any, Any] = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, OSError, EOFError, TokenError) as error:
        raise InputError(
            f"{path.name} is cut short, or holds pickled Python objects, which are never opened. "
            "Save plain numbers or strings with numpy.save."
        ) from error
    return values


def _read_rows(
    path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], offset: int, ranges: Sequence[slice]
) -> Iterator[Values]:
    """Read without mapping, since a mapped file that is saved over while it is read kills the process."""
    with path.open("rb") as file:
        for rows in ranges:
            start, stop, _ = rows.indices(shape[0])
            values = np.empty((stop - start, *shape[1:]), dtype)
            file.seek(offset + start * prod(shape[1:]) * dtype.itemsize)
            if file.readinto(values.reshape(-1).view(np.uint8).data) != values.nbytes:
                raise InputError(f"{readable(path.name)} is cut short. Save it again.")
            yield values


def _gather_rows(path: Path, ranges: Sequence[slice]) -> Iterator[Values]:
    """Read an array that is stored in Fortran's order, where each row is spread over the whole file."""
    for rows in ranges:  # mapped afresh each time, so that what has been read leaves memory
        yield np.array(_mapped(path)[rows])

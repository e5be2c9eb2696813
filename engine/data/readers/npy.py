"""NumPy's .npy files. Inputs and target are separate files, so choosing one reads all in its folder."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tokenize import TokenError

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import NUMERIC, Array, Shard, Source
from trainreel.engine.errors import InputError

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
        try:
            values = _mapped(member)
        except InputError:
            if member == path:
                raise
            continue  # a neighbour that cannot be read is missed only if it is needed
        if values.ndim and values.dtype.kind in NUMERIC + "SU":
            arrays[member.stem] = Array(values.shape, values.dtype, partial(_read_rows, member))
    return Source([Shard(folder.name, arrays)], members)


def _members(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix.lower() == ".npy" and not path.name.startswith("."))


def _mapped(path: Path) -> Values:
    try:
        values: Values = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, OSError, EOFError, TokenError) as error:
        raise InputError(
            f"{path.name} is cut short, or holds pickled Python objects, which are never opened. "
            "Save plain numbers or strings with numpy.save."
        ) from error
    return values


def _read_rows(path: Path, ranges: Sequence[slice]) -> Iterator[Values]:
    for rows in ranges:  # mapped afresh each time, so that what has been read leaves memory
        yield np.array(_mapped(path)[rows])

"""IDX files, as MNIST comes: a folder of them, gzipped or not."""

import gzip
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedIOBase
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Shard, Source, loaded_whole
from trainreel.engine.data.watching import WatchedFiles
from trainreel.engine.errors import InputError, as_input_error
from trainreel.engine.file_names import readable

_NAME = re.compile(r"(?i)([^.].*?)[-._]idx\d(?:[-._]\w+)?(?:\.gz)?")
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def claims(path: Path, head: bytes, settings: Reading) -> bool:
    return bool(_members(path) if path.is_dir() else _NAME.fullmatch(path.name))


def read(path: Path, settings: Reading) -> Source:
    """Read all IDX files of the folder, even if `path` is one of them, since images and labels are separate files."""
    folder = path if path.is_dir() else path.parent
    members = _members(folder)
    if not members:
        raise InputError(f"{folder} has no IDX files. Name them like train-images-idx3-ubyte.")
    arrays = {}
    for name, member in members.items():
        load = partial(_load, member, WatchedFiles([member]))
        with _opened(member) as file:
            shape, dtype = _header(file)
        arrays[readable(name)] = loaded_whole(readable(member.name), shape, dtype, load)
    return Source([Shard(folder.name, arrays)], list(members.values()))


def _members(folder: Path) -> dict[str, Path]:
    """Return a folder's IDX files by array name. Of one that is there both packed and unpacked, take the unpacked."""
    paths = sorted(folder.iterdir(), reverse=True)
    members = {match[1]: path for path in paths if (match := _NAME.fullmatch(path.name)) and path.is_file()}
    return dict(sorted(members.items()))


@contextmanager
def _opened(path: Path) -> Iterator[BufferedIOBase]:
    kinds = EOFError, OSError, ValueError, struct.error, zlib.error
    with as_input_error(f"{path.name} cannot be read as IDX", "Download it again.", *kinds), path.open("rb") as file:
        yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file


def _header(file: BufferedIOBase) -> tuple[tuple[int, ...], np.dtype[Any]]:
    zeros, kind, axes = struct.unpack(">HBB", file.read(4))
    if zeros or kind not in _TYPES or not axes:
        raise ValueError("it does not start as one")
    return struct.unpack(f">{axes}I", file.read(4 * axes)), np.dtype(_TYPES[kind])


def _load(path: Path, watched: WatchedFiles) -> Values:
    with watched.reading(), _opened(path) as file:
        shape, dtype = _header(file)
        size = prod(shape) * dtype.itemsize
        content = file.read(size + 1)
        if len(content) != size:
            raise ValueError("it is cut short" if len(content) < size else "it is longer than its header says")
    return np.frombuffer(content, dtype).reshape(shape)

"""NumPy's .npz archives."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile, ZipFile

from numpy.lib import format as npy

from trainreel.engine.arrays import Values
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import NUMERIC, Shard, Source, loaded_whole
from trainreel.engine.data.watching import WatchedFiles
from trainreel.engine.errors import InputError, as_input_error

MAX_ARRAYS = 10_000


def claims(path: Path, head: bytes, settings: Reading) -> bool:
    return head.startswith(b"PK\x03\x04") and b".npy" in head[:1024]


def read(path: Path, settings: Reading) -> Source:
    arrays = {}
    watched = WatchedFiles([path])
    with _opened(path) as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
        if len(members) > MAX_ARRAYS:
            raise InputError(f"{path.name} holds over {MAX_ARRAYS:,} arrays. Store all samples as rows of one.")
        for member in members:
            with archive.open(member) as file:
                header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
                shape, _, dtype = header(file)
            name = member.removesuffix(".npy")
            if shape and dtype.kind in NUMERIC + "SUO":
                load = partial(_load, path, member, dtype.hasobject, watched)
                arrays[name] = loaded_whole(f"{name} in {path.name}", shape, dtype, load)
    return Source([Shard(path.name, arrays)], [path])


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile]:
    advice = "It may be cut short or damaged; save it again."
    kinds = BadZipFile, EOFError, OSError, KeyError, RuntimeError, TokenError, ValueError, zlib.error
    with as_input_error(f"{path.name} cannot be read as a NumPy archive", advice, *kinds), ZipFile(path) as archive:
        yield archive


def _load(path: Path, member: str, is_pickled: bool, watched: WatchedFiles) -> Values:
    if is_pickled:
        raise InputError(
            f"{member.removesuffix('.npy')} in {path.name} holds pickled Python objects, which are never opened. "
            "Convert it with astype(str) or astype(float), and save it again."
        )
    with watched.reading(), _opened(path) as archive, archive.open(member) as file:
        return npy.read_array(file, allow_pickle=False)

"""HDF5 files. A file is open only while rows are read from it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import NUMERIC, Array, Shard, Source
from trainreel.engine.errors import InputError, as_input_error

MAX_OBJECTS = 10_000


def claims(path: Path, head: bytes, settings: Reading) -> bool:
    return bool(head) and bool(h5py.is_hdf5(path))


def read(path: Path, settings: Reading) -> Source:
    return read_file(path, path.name, settings)


def read_file(path: Path, origin: str, settings: Reading) -> Source:
    arrays: dict[str, Array] = {}
    files = [path]
    with opened(path, origin) as file:
        if "model_weights" in file or "layer_names" in file.attrs or "trainreel" in file.attrs:
            raise InputError(f"{origin} is a saved model, not training data. Choose the data file itself.")
        for name in _link_names(file, origin):
            if (dataset := file.get(name)) is None:
                raise InputError(f"{origin}: {name} links to data that is missing. Put the linked file beside it.")
            if not isinstance(dataset, h5py.Dataset) or not dataset.shape:
                continue
            is_text = h5py.check_string_dtype(dataset.dtype) is not None
            if is_text or dataset.dtype.kind in NUMERIC:
                files += _backing_files(dataset, origin)
                dtype = np.dtype(object) if is_text else dataset.dtype
                rows = partial(_read_rows, path, origin, name, is_text)
                arrays[name] = Array(dataset.shape, dtype, rows, dataset.chunks[0] if dataset.chunks else 1)
    return Source([Shard(origin, arrays)], list(dict.fromkeys(files)))


@contextmanager
def opened(path: Path, origin: str) -> Iterator[Any]:
    advice = "It may be cut short, damaged or still being written; save or copy it again."
    refusing = as_input_error(f"{origin} cannot be read as HDF5", advice, OSError, KeyError, RuntimeError, UnicodeError)
    with refusing, h5py.File(path, "r", rdcc_nbytes=0) as file:  # chunks are read once, so a cache only takes memory
        yield file


def _link_names(file: Any, origin: str) -> list[str]:
    names: list[str] = []

    def note(name: str) -> bool | None:
        names.append(name)
        return len(names) > MAX_OBJECTS or None  # anything but None ends the walk

    if file.visit_links(note):
        raise InputError(f"{origin} holds over {MAX_OBJECTS:,} objects. Store all samples as rows of one dataset.")
    return names


def _backing_files(dataset: Any, origin: str) -> list[Path]:
    """Return the files that hold a dataset. A virtual one whose source is gone would silently read as zeros."""
    home = Path(dataset.file.filename)
    files = [home]
    for source in dataset.virtual_sources() if dataset.is_virtual else ():
        path = home if source.file_name == "." else home.parent / source.file_name
        if path.is_file():
            with opened(path, path.name) as file:
                if source.dset_name in file:
                    files.append(path)
                    continue
        raise InputError(
            f"{origin}: the virtual dataset {dataset.name} needs {source.dset_name} in {path}, "
            "which is missing. Put that file back."
        )
    return files


def _read_rows(path: Path, origin: str, name: str, is_text: bool, ranges: Sequence[slice]) -> Iterator[Values]:
    with opened(path, origin) as file:
        dataset = file[name].asstr("utf-8") if is_text else file[name]
        for rows in ranges:
            yield dataset[rows]

"""HDF5 files. A file is open only while rows are read from it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import INPUT_WORDS, TARGET_WORDS, hinted, split_and_words
from trainreel.engine.data.readers.hdf5_storage import Storage, storage_of
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import NUMERIC, Array, Shard, Source
from trainreel.engine.data.watching import WatchedFiles
from trainreel.engine.errors import InputError, as_input_error

MAX_OBJECTS = 10_000
_LEAST_WRITTEN = 0.5
"""A dataset with a smaller share of written rows is no data. Above it, a writer may have skipped chunks of zeros."""


def claims(path: Path, head: bytes, settings: Reading) -> bool:
    return bool(head) and bool(h5py.is_hdf5(path))


def read(path: Path, settings: Reading) -> Source:
    return read_file(path, path.name, settings)


def read_file(path: Path, origin: str, settings: Reading) -> Source:
    arrays: dict[str, Array] = {}
    storages: dict[str, Storage] = {}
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
                storages[name] = storage_of(dataset, origin, in_depth=settings.rules > 1)
                dtype = np.dtype(object) if is_text else dataset.dtype
                rows = partial(_read_rows, path, origin, name, is_text)
                array = Array(dataset.shape, dtype, rows, dataset.chunks[0] if dataset.chunks else 1)
                arrays[name] = WatchedFiles([path, *storages[name].files]).guard(array)
    written = {name: storage.written for name, storage in storages.items()}
    findings = [_unwritten(name, origin, written, settings) for name in arrays if written[name] < 1]
    usable = {name: array for name, array in arrays.items() if written[name] >= _LEAST_WRITTEN}
    files = [path, *(file for storage in storages.values() for file in storage.files)]
    return Source([Shard(origin, usable)], list(dict.fromkeys(files)), findings)


@contextmanager
def opened(path: Path, origin: str) -> Iterator[Any]:
    import hdf5plugin  # noqa: F401 - importing it registers Zstd, Blosc, LZ4 and other filters with h5py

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


def _unwritten(name: str, origin: str, written: dict[str, float], settings: Reading) -> Finding:
    """Warn of a dataset that is not fully written, or refuse the file if one that is needed is mostly unwritten."""
    share = written[name]
    percent = min(max(round(100 * (1 - share)), 1), 99)
    problem = f"{f'About {percent}% of ' if share else ''}{name} in {origin} was never written"
    if share >= _LEAST_WRITTEN:
        text = f"{problem}, and reads as its fill value, usually 0. If its writing was cut short, write it again."
        return Finding(kind="unwritten", text=text, column=name)
    roles = [(settings.inputs, INPUT_WORDS), *([] if settings.is_new_data else [(settings.target, TARGET_WORDS)])]
    is_needed = any(
        split_and_words(name)[1] in [split_and_words(one)[1] for one in named] if named else hinted([name], words)
        for named, words in roles
    )
    if is_needed or sum(other >= _LEAST_WRITTEN for other in written.values()) < len(roles):
        raise InputError(
            f"{problem}: the file has room for it, but not its values. "
            "Write all its rows, zeros too, or shrink it to those that are written."
        )
    return Finding(kind="unwritten", text=f"{problem}, so it is skipped.")


def _read_rows(path: Path, origin: str, name: str, is_text: bool, ranges: Sequence[slice]) -> Iterator[Values]:
    with opened(path, origin) as file:
        dataset = file[name].asstr("utf-8") if is_text else file[name]
        try:
            for rows in ranges:
                yield dataset[rows]
        except OSError as error:
            if unknown := [code for code in file[name].filter_ids if not h5py.h5z.filter_avail(code)]:
                raise InputError(
                    f"{name} in {origin} is compressed with HDF5 filter {unknown[0]}, which Trainreel does not have. "
                    "Save it with gzip, Zstd, Blosc or LZ4."
                ) from error
            raise

"""Where an HDF5 dataset's values lie, and how many of them exist. HDF5 silently reads the others as zeros."""

from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import h5py

from trainreel.engine.errors import InputError

_MAX_DEPTH = 8  # of virtual datasets that are made of virtual datasets
_LARGE_BYTES = 2**30


class Storage(NamedTuple):
    """The files that hold a dataset, and the share of it that has been written."""

    files: list[Path]
    written: float


def storage_of(dataset: Any, origin: str, *, in_depth: bool, depth: int = 0) -> Storage:
    """Return where a dataset is stored, and refuse a virtual one that lacks a source.

    Without `in_depth`, as under rules 1, the sources of its sources are not followed, and it counts as fully written.
    """
    home = Path(dataset.file.filename)
    if not dataset.is_virtual:
        return Storage([home], _written_share(dataset) if in_depth else 1.0)
    if depth == _MAX_DEPTH:
        raise InputError(f"{origin}: virtual datasets are nested over {_MAX_DEPTH} deep. Save a plain dataset.")
    files, values = [home], 0.0
    for source in dataset.virtual_sources():
        path = home if source.file_name == "." else home.parent / source.file_name
        files.append(path)
        if not path.is_file():
            raise _missing(dataset, source, path, origin)
        with h5py.File(path, "r") as file:
            if source.dset_name not in file:
                raise _missing(dataset, source, path, origin)
            if in_depth:
                inner = storage_of(file[source.dset_name], origin, in_depth=True, depth=depth + 1)
                files += inner.files
                values += inner.written * _mapped_values(source, file[source.dset_name])
    return Storage(files, min(values / dataset.size, 1.0) if in_depth and dataset.size else 1.0)


def _missing(dataset: Any, source: Any, path: Path, origin: str) -> InputError:
    return InputError(
        f"{origin}: the virtual dataset {dataset.name} needs {source.dset_name} in {path}, "
        "which is missing. Put that file back."
    )


def _mapped_values(source: Any, dataset: Any) -> int:
    """Return how many values a source gives. A mapping that grows with its source has no count of its own."""
    space = source.vspace
    is_regular = space.get_select_type() == h5py.h5s.SEL_HYPERSLABS and space.is_regular_hyperslab()
    if is_regular and any(h5py.h5s.UNLIMITED in sizes for sizes in space.get_regular_hyperslab()):
        return int(dataset.size)
    return int(min(space.get_select_npoints(), dataset.size))


def _written_share(dataset: Any) -> float:
    """Return the share of rows of which anything is stored, to the nearest chunk."""
    if not dataset.size or dataset.external:
        return 1.0
    if dataset.chunks is None:
        return float(dataset.id.get_storage_size() > 0)
    stored: int = dataset.id.get_num_chunks()
    room: int = prod(-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))
    if stored >= room or (stored < room / 100 and dataset.nbytes > _LARGE_BYTES):
        return min(stored / room, 1.0)
    starts: set[int] = set()
    dataset.id.chunk_iter(lambda chunk: starts.add(chunk.chunk_offset[0]))
    rows: int = dataset.shape[0]
    return float(sum(min(dataset.chunks[0], rows - start) for start in starts) / rows)

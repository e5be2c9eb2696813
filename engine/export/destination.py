"""Keeps what is written from taking the place of somebody's data."""

from dataclasses import dataclass
from pathlib import Path

import h5py

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.records import Run
from trainreel.engine.export.formats import METADATA_KEY
from trainreel.engine.settings.recipe_files import file_paths


@dataclass(frozen=True)
class Written:
    """A file about a run, other than its model."""

    run: int
    path: Path
    verdict: str
    warnings: tuple[str, ...] = ()


def refuse_overwriting_data(out: Path, run: Run, *others: str) -> None:
    if out.resolve() in (Path(path).resolve() for path in (*file_paths(run.header.recipe).values(), *others)):
        raise InputError(f"{out.name} is the run's own data or input. Write under another name.")
    if out.is_file() and h5py.is_hdf5(out):
        with h5py.File(out) as file:
            is_export = METADATA_KEY in file.attrs
        if not is_export:
            raise InputError(f"{out.name} holds HDF5 data that is no export. Write under another name, or delete it.")

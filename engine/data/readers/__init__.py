"""One reader for each format. To add one, write `claims` and `read`, and list it in `READERS`."""

from pathlib import Path
from typing import Protocol

from trainreel.engine.data.readers import examples, hdf5, hdf5_list, idx, npz
from trainreel.engine.data.readers.impostors import refuse_impostor
from trainreel.engine.data.source import Source
from trainreel.engine.errors import InputError
from trainreel.engine.settings.recipe_files import example_name
from trainreel.engine.settings.sections import DataSettings

HEAD_BYTES = 2**16
TEXT_SUFFIXES = (".txt", ".text", ".md", ".rst", "")


class Reader(Protocol):
    def claims(self, path: Path, head: bytes) -> bool:
        """Whether this is its format. `head` is the start of a file, and empty for a folder."""

    def read(self, path: Path) -> Source:
        """Reads names, shapes and types, but no rows."""


READERS: dict[str, Reader] = {"hdf5": hdf5, "npz": npz, "idx": idx, "hdf5_list": hdf5_list}


def find_format(location: str, settings: DataSettings) -> str:
    """A key of `READERS`, `text` or `example`."""
    if example_name(location):
        return "example"
    path = Path(location)
    head = _head(path)
    if settings.format != "auto":
        return settings.format
    if settings.task == "language" and head:
        return "text"
    for name, reader in READERS.items():
        if reader.claims(path, head):
            return name
    refuse_impostor(path, head)
    if path.is_file() and path.suffix.lower() in TEXT_SUFFIXES:
        return "text"
    raise InputError(
        f"{path.name} is not data that Trainreel reads. Use an HDF5 file, a list of them, an .npz file, "
        "a folder of IDX files, or a .txt file; data.format overrides the guess."
    )


def read_source(location: str, settings: DataSettings) -> Source:
    if name := example_name(location):
        return examples.read(name)
    if (found := find_format(location, settings)) == "text":
        raise InputError(f"{location} is a text, but data.path holds arrays. Give arrays for every split.")
    return READERS[found].read(Path(location))


def _head(path: Path) -> bytes:
    if path.is_dir():
        return b""
    if not path.is_file():
        raise InputError(f"There is no file or folder {path}. Check the path.")
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    if not head:
        raise InputError(f"{path.name} is empty. Save or download it again.")
    return head

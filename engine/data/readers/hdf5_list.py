"""Caffe's list files: a text file that names one HDF5 file on each line."""

import re
from pathlib import Path

from trainreel.engine.data.readers import hdf5
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Source
from trainreel.engine.errors import InputError
from trainreel.engine.files import read_text

MAX_BYTES = 16 * 2**20
MAX_FILES = 100_000
_NAMES_HDF5 = re.compile(rb"""(?im)\.(h5|hdf5?|he5)["'\s,;]*$""")


def claims(path: Path, head: bytes, settings: Reading) -> bool:
    # Without its zero bytes, UTF-16 can be searched like any other encoding.
    return any(map(_NAMES_HDF5.search, head.replace(b"\0", b"").strip().splitlines()[:10]))


def read(path: Path, settings: Reading) -> Source:
    if path.is_dir():
        raise InputError(f"{path.name} is a folder, not a list of HDF5 files. Choose the list itself.")
    lines = [line.strip(" \t,;").strip("\"'") for line in read_text(path, MAX_BYTES).split("\n")]
    entries = [(number, line) for number, line in enumerate(lines, 1) if line and not line.startswith("#")]
    if not 0 < len(entries) <= MAX_FILES:
        raise InputError(f"{path.name} lists {len(entries):,} files. List from 1 to {MAX_FILES:,}, one on each line.")
    sources = []
    for number, entry in entries:
        place = f"line {number} of {path.name}"
        if (found := _find(entry, path.resolve().parent)) is None:
            raise InputError(
                f"{entry[:200]} ({place}) was not found beside the list or from any folder above it. "
                "Correct the line, or start it with # to skip it."
            )
        sources.append(hdf5.read_file(found, f"{found.name} ({place})", settings))
    files = [path, *(file for source in sources for file in source.files)]
    findings = [finding for source in sources for finding in source.findings]
    return Source([shard for source in sources for shard in source.shards], files, findings)


def _find(entry: str, folder: Path) -> Path | None:
    written = Path(entry.replace("\\", "/"))
    places = [*(root / written for root in (folder, *folder.parents)), folder / written.name]
    try:
        return next((place for place in places if place.is_file()), None)
    except OSError:  # too long to be a file's name
        return None

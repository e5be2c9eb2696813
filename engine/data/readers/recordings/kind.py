"""Which files are recordings, and whether a folder is one of recordings."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from trainreel.engine.data.readers.folders import listing
from trainreel.engine.data.readers.folders.file_set import classes_by_split
from trainreel.engine.data.readers.folders.listing import FileKind, Listing, first_files, list_folder
from trainreel.engine.data.readers.table import is_table
from trainreel.engine.data.tables import arrow, delimited, workbook
from trainreel.engine.errors import InputError

_ANY_TEXT = (".txt", ".dat")
"""Such a file may as well be a note."""
RECORDING_FILES = FileKind(
    plural="recordings",
    formats="CSV, TSV, TXT, Excel or Parquet",
    suffixes=(*delimited.SUFFIXES, ".csv.gz", *_ANY_TEXT, *workbook.SUFFIXES, *arrow.PARQUET_SUFFIXES),
)
_FEWEST_RECORDINGS = 4
_NEVER_RECORDINGS = re.compile(r"(?i)(readme|licen[sc]e)\b|~\$")  # the last is Excel's lock on an open workbook


def without_notes(found: Listing) -> Listing:
    """Return a listing with its notes moved from the recordings to the other files.

    Where most recordings are .txt files, all those count, so that a damaged one is refused rather than skipped.
    """
    named = [name for name in found.files if not _NEVER_RECORDINGS.match(PurePosixPath(name).name)]
    are_most_text = 2 * sum(map(_is_any_text, named)) > len(named)
    kept = (name for name in named if are_most_text or not _is_any_text(name) or _holds_table(found.folder / name))
    return found.without(set(found.files).difference(kept))


def enough_files(folder: Path) -> list[str]:
    """Return enough of a folder's files to tell whether they are recordings. The first may all be of one class."""
    try:
        names = first_files(folder, RECORDING_FILES)
    except InputError:  # a folder of other data need not be readable all through
        return []
    if 2 * sum(map(RECORDING_FILES.matches, names)) <= listing.FILES_LOOKED_AT:
        return names
    found = list_folder(folder, RECORDING_FILES)
    return [*found.files, *found.others]


def count_in_classes(folder: Path, names: Sequence[str], *, with_text: bool = True) -> int:
    """Return how many of a folder's files are training recordings, or 0 if they are too few or of one class."""
    candidates = sorted(
        name for name in names if RECORDING_FILES.matches(name) and (with_text or not _is_any_text(name))
    )
    classes = classes_by_split(candidates)[0].get("train", {})
    if len(classes) < _FEWEST_RECORDINGS or len(set(classes.values())) < 2:
        return 0
    some = list(classes)[:: len(classes) // _FEWEST_RECORDINGS]
    tables = sum(not _is_any_text(name) or _holds_table(folder / name) for name in some)
    return len(classes) if 2 * tables >= len(some) else 0


def _is_any_text(name: str) -> bool:
    return name.lower().endswith(_ANY_TEXT)


def _holds_table(path: Path) -> bool:
    try:
        return is_table(path)
    except InputError:
        return False

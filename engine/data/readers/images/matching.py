"""Finding the image file that a table's cell names, however it is written."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from trainreel.engine.data.description import SplitName
from trainreel.engine.data.names import composed, words_of
from trainreel.engine.data.readers.folders.file_set import split_named
from trainreel.engine.data.readers.folders.listing import folder_of
from trainreel.engine.data.readers.images.kind import is_image
from trainreel.engine.errors import InputError, listing
from trainreel.engine.file_names import readable

_IMAGE_WORDS = {"image", "images", "img", "imgs", "photo", "photos", "pictures", "pics", "jpg", "jpeg", "png", "data"}

Key = tuple[str, ...]


def is_named_for_images(folder: str) -> bool:
    return not _IMAGE_WORDS.isdisjoint(words_of(folder))


class ImageIndex:
    """An index of the images below a folder, which finds one by any ending of its path.

    Letter case, the suffix, the kind of slash and a number's leading zeros count only where two files differ in them.
    """

    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        self.folder = folder
        self.names = names
        self._by_ending: dict[Key, list[str]] = {}
        for name in names:
            key = _key(name)
            for start in range(len(key)):
                self._by_ending.setdefault(key[start:], []).append(name)

    def candidates(self, cells: Sequence[str]) -> list[list[str]]:
        """Return the files that each cell could mean."""
        found = [self._files_for(cell) for cell in cells]
        if not any(found):  # the table was made when the folder had another name
            return [self._files_for(re.split(r"[\\/]", cell)[-1]) for cell in cells]
        return found

    def _files_for(self, cell: str) -> list[str]:
        if not (key := _key(cell)):
            return []
        files = self._by_ending.get(key, [])
        if not files and len(key) > 1:
            written = cell.strip().replace("\\", "/")
            if is_image(written) and _is_file(self.folder / written):
                return [written]
            for start in range(len(key) - 1, 0, -1):  # a path from higher up, or from another machine
                whole = [name for name in self._by_ending.get(key[start:], ()) if _is_whole(name, key[start:])]
                files = whole or files
        if len(files) > 1 and len(key) > 1:
            files = [name for name in files if _is_whole(name, key)] or files
        return files


def one_file_each(
    cells: Sequence[str], candidates: Sequence[list[str]], split: SplitName, labels: Sequence[str], origin: str
) -> list[str]:
    """Return the file that each cell means, or "" for none. `labels` are the rows' targets, as written.

    Where names are found in several folders, such as train and test, one folder is taken for all rows. A row whose
    file is missing there must not get its namesake.
    """
    if any(len({folder_of(name) for name in files}) > 1 for files in candidates):
        in_class = [
            [name for name in files if label in name.split("/")[:-1]]
            for files, label in zip(candidates, labels, strict=True)
        ]
        if 2 * sum(map(bool, in_class)) > len(cells):
            candidates = in_class
    shared = {folder_of(name) for files in candidates if len(set(map(folder_of, files))) > 1 for name in files}
    if shared:
        counts = Counter(folder_of(name) for files in candidates for name in files)
        ranks = {folder: _rank(folder, split, counts[folder] / len(cells)) for folder in shared}
        best = max(ranks.values())
        passed_over = {folder for folder in shared if ranks[folder] < best}
        candidates = [[name for name in files if folder_of(name) not in passed_over] for files in candidates]
    return [_only_one(cell, files, origin) for cell, files in zip(cells, candidates, strict=True)]


def _rank(folder: str, split: SplitName, share: float) -> tuple[bool, ...]:
    """Return how likely a folder is to be the one that is meant, given the share of the names that it has."""
    named_for = split_named(folder)
    return share >= 0.5, named_for == split, named_for is None, not folder, is_named_for_images(folder)


def _only_one(cell: str, files: list[str], origin: str) -> str:
    if len(files) > 1:
        written = re.split(r"[\\/]", cell.strip())[-1]
        files = [name for name in files if written in (PurePosixPath(name).name, PurePosixPath(name).stem)] or files
    if len(files) > 1:
        raise InputError(
            f"{cell} in {origin} could be {readable(listing(files, 'or', most=4))}. "
            "Write each name with its folder and its suffix."
        )
    return files[0] if files else ""


def _key(name: str) -> Key:
    """Return a path's parts in the form in which they are compared: in lower case, with no suffix or leading zeros."""
    text = composed(name.strip()).casefold().replace("\\", "/")
    parts = [part for part in text.split("/") if part not in ("", ".")]
    if not parts:
        return ()
    stem = parts[-1].rpartition(".")[0] if is_image(parts[-1]) else parts[-1]
    return *parts[:-1], (stem.lstrip("0") or "0") if stem.isdecimal() else stem


def _is_whole(name: str, key: Key) -> bool:
    """Say whether a key that matches the end of a file's path is all of that path."""
    return name.count("/") + 1 == len(key)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # too long to be a file's name
        return False

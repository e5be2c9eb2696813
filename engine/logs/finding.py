"""Finding the logs in a folder and its sub-folders."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from trainreel.engine.errors import InputError
from trainreel.engine.files import refuse_other_machine

CSV_NAME = "metrics.csv"
MAX_DEPTH = 12
MAX_ENTRIES = 200_000
MAX_LOGS = 1000
_GLANCE_ENTRIES = 2000
_SAMPLES_PER_LOG = 10
"""A log may have a few pictures beside it. A folder with more than this for each log holds data to train on."""
_SAMPLE = re.compile(r"(?i)\.(png|jpe?g|bmp|gif|tiff?|webp|avif|h5|hdf5|npy|npz|parquet)$")


@dataclass(frozen=True)
class Log:
    """The files that make one run: a folder's event files in the order of their names, or one CSV file."""

    source: Path
    """The folder or, if the log is not all of a folder's event files, the file. It tells this log from all others."""
    name: str
    files: tuple[Path, ...]

    @property
    def is_csv(self) -> bool:
        return not is_event_file(self.files[0])


def is_event_file(path: Path) -> bool:
    """Say whether a file has the name of an event file. A hidden one is rsync's scratch copy, or macOS's record."""
    return "tfevents" in path.name and not (path.name.startswith(".") or path.name.endswith(".profile-empty"))


def find_logs(root: Path) -> tuple[list[Log], list[str]]:
    """Return the logs in a folder, or the one that a file is, and warnings about what could not be searched."""
    if root.is_file():
        return [_single(root.resolve())], []
    if not root.is_dir():
        refuse_other_machine(root)
        raise InputError(f"There is no folder {root}. Check the path.")
    root = root.resolve()
    warnings: list[str] = []
    folders: dict[Path, list[Path]] = {}
    for count, (path, is_file) in enumerate(_walk(root, warnings, MAX_ENTRIES + 1), 1):
        if is_file and (is_event_file(path) or path.name == CSV_NAME):
            folders.setdefault(path.parent, []).append(path)
        if count > MAX_ENTRIES or len(folders) > MAX_LOGS:
            excess = f"{MAX_ENTRIES:,} files and folders" if count > MAX_ENTRIES else f"{MAX_LOGS:,} logs"
            raise InputError(f"{root} holds over {excess}. Choose a folder inside it.")
    logs = []
    for folder in sorted(folders, key=_natural_order):
        name = root.name if folder == root else folder.relative_to(root).as_posix()
        events = tuple(sorted(filter(is_event_file, folders[folder]), key=str))
        if events:
            logs.append(Log(folder.resolve(), name, events))
        if (table := folder / CSV_NAME) in folders[folder]:
            logs.append(Log(folder.resolve() / CSV_NAME, f"{name} (CSV)" if events else name, (table,)))
    return logs, warnings


def holds_logs(path: Path) -> bool:
    """Say, from a quick look, whether what a user has opened is logs rather than data to train on."""
    if is_event_file(path):
        return True
    files = [found for found, is_file in islice(_walk(path, [], _GLANCE_ENTRIES), _GLANCE_ENTRIES) if is_file]
    logs = {file.parent for file in files if is_event_file(file) or (file.name == CSV_NAME and _has_steps(file))}
    return sum(_SAMPLE.search(file.name) is not None for file in files) < _SAMPLES_PER_LOG * len(logs)


def _single(file: Path) -> Log:
    """Return the log of one file. A folder's only event file stands for the folder, so it is not imported twice."""
    if is_event_file(file):
        is_alone = [other for other in file.parent.iterdir() if is_event_file(other)] == [file]
        return Log(file.parent, file.parent.name, (file,)) if is_alone else Log(file, file.name, (file,))
    if file.suffix.lower() != ".csv":
        raise InputError(f"{file.name} is neither an event file nor a CSV log. Choose the folder that holds the logs.")
    return Log(file, file.parent.name if file.name == CSV_NAME else file.stem, (file,))


def _walk(root: Path, warnings: list[str], most_in_folder: int) -> Iterator[tuple[Path, bool]]:
    """Yield each path, the shallow ones first, and whether it is a plain file. No folder is entered twice."""
    waiting = deque([(root, 0)])
    entered = set()
    while waiting:
        folder, depth = waiting.popleft()
        if (place := os.path.realpath(folder)) in entered:
            continue
        entered.add(place)
        if depth > MAX_DEPTH:
            warnings.append(f"{folder} was not searched, since it is over {MAX_DEPTH} folders deep. Import it alone.")
            continue
        try:
            with os.scandir(folder) as listed:
                entries = list(islice(listed, most_in_folder))
        except OSError as error:
            warnings.append(f"{folder} cannot be read: {error.strerror}. Any logs in it are left out.")
            continue
        # Links come last, so that a run is named after its own folder, and not after a link such as `latest`.
        for entry in sorted(entries, key=lambda entry: (entry.is_symlink(), entry.name)):
            with suppress(OSError):  # a link that leads round in a circle
                if entry.is_dir() and not entry.name.startswith("."):
                    waiting.append((Path(entry.path), depth + 1))
                yield Path(entry.path), entry.is_file()


def _has_steps(table: Path) -> bool:
    with suppress(OSError), table.open("rb") as file:
        return re.search(rb"(^|[,;])step(,|;|\r|\n)", file.readline(2**16)) is not None
    return False


def _natural_order(path: Path) -> list[str]:
    """Put version_2 before version_10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]

"""Finding the files of one kind below a folder, and naming whatever is skipped."""

import os
from collections import deque
from collections.abc import Iterator, Sequence, Set
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import NoReturn, Self

from trainreel.engine.data.findings import Finding
from trainreel.engine.errors import InputError, listing
from trainreel.engine.file_names import readable
from trainreel.engine.files import refuse_other_machine

MAX_FILES = 2_000_000
MAX_DEPTH = 8

_HIDDEN = (".", "__MACOSX", "@eaDir")
_NEVER_DATA = ("._", "__MACOSX", "@eaDir", ".DS_Store")  # what macOS and Synology keep about other files
_BYSTANDERS = (
    *(".txt", ".md", ".pdf", ".html", ".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".json", ".jsonl", ".xml"),
    *(".yaml", ".yml", ".toml", ".ini", ".db", ".xmp", ".py", ".ipynb", ".zip", ".reel", ".lock", "-journal"),
    *("license", "licence", "readme"),
    *(".png", ".jpg"),
)
"""Files that often lie among samples of another kind, and are plainly none."""
_NEARBY_FOLDERS = 100
FILES_LOOKED_AT = 10_000


@dataclass(frozen=True, kw_only=True)
class FileKind:
    """The files that are a folder's samples, going by their names, and what they are called."""

    plural: str
    formats: str
    """The formats in words, such as "PNG or JPEG"."""
    suffixes: tuple[str, ...]

    def matches(self, name: str) -> bool:
        return name.lower().endswith(self.suffixes)


@dataclass
class Listing:
    """What lies below a folder, as paths relative to it, in the order of their names."""

    folder: Path
    kind: FileKind
    files: list[str] = field(default_factory=list)
    """Those of the `kind`."""
    _: KW_ONLY
    others: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    """Hidden files and folders. These and the next are not looked into."""
    too_deep: list[str] = field(default_factory=list)

    def refuse_too_deep(self) -> None:
        for name in self.too_deep:
            if nearby(self.folder / name, self.kind):
                raise InputError(
                    f"{readable(self.folder)} has {self.kind.plural} over {MAX_DEPTH} folders deep, in "
                    f"{readable(name)}. Move them higher up."
                )

    def refuse_if_empty(self, chosen: Path) -> None:
        """Refuse new data that has no file of the kind. `chosen` is the folder, or its one file."""
        if not self.files:
            raise InputError(
                f"The model reads {self.kind.plural}, and {readable(chosen)} has none. "
                f"Choose a {self.kind.formats} file, or a folder."
            )

    def without(self, names: Set[str]) -> Self:
        """Return the listing with these of its files among the others."""
        files = [name for name in self.files if name not in names]
        return replace(self, files=files, others=sorted([*self.others, *names]))

    def skipped(self) -> list[Finding]:
        """Name what is skipped. Only what is or may be a sample deserves a warning."""
        kind = self.kind
        hidden = [name for name in self.hidden if kind.matches(name) or nearby(self.folder / name, kind)]
        unknown = [name for name in self.others if not name.lower().endswith(_BYSTANDERS)]
        known = [name for name in self.others if name.lower().endswith(_BYSTANDERS)]
        return [
            *skipping(f"Hidden {kind.plural} and folders of {kind.plural}", hidden),
            *skipping(f"Files that are not named as {kind.formats} {kind.plural}", unknown),
            *skipping(f"Files that are not {kind.plural}", known, is_warning=False),
        ]


def skipping(what: str, names: Sequence[str], *, is_warning: bool = True) -> list[Finding]:
    """Return the finding that these are skipped, if there are any."""
    text = f"{what} are skipped: {readable(listing(names, most=5))}."
    return [Finding(kind="skipped", text=text, is_warning=is_warning)] if names else []


def list_folder(folder: Path, kind: FileKind) -> Listing:
    if not folder.is_dir():
        raise InputError(
            f"{folder} is not a folder of {kind.plural}. Choose the folder that holds the classes' folders."
        )
    found = Listing(folder, kind)
    names = list(islice(walk(found), MAX_FILES + 1))
    if len(names) > MAX_FILES:
        raise InputError(f"{folder} holds over {MAX_FILES:,} files. Save the {kind.plural} as HDF5.")
    for name in sorted(names):
        (found.files if kind.matches(name) else found.others).append(name)
    found.hidden.sort()
    return found


def list_file_or_folder(path: Path, kind: FileKind) -> Listing:
    """List new data, which is one file or all in a folder. Refuse it if it has no file of the kind."""
    if not path.exists():
        refuse_absent(path)
    found = (
        list_folder(path, kind) if path.is_dir() else Listing(path.parent, kind, [*filter(kind.matches, [path.name])])
    )
    found.refuse_too_deep()
    found.refuse_if_empty(path)
    return found


def refuse_absent(path: Path) -> NoReturn:
    """Raise the `InputError` for a path at which there is no data."""
    refuse_other_machine(path)
    raise InputError(f"There is no file or folder {path}. Check the path.")


def folder_of(name: str) -> str:
    """Return the folder of a path in a `Listing`, which is "" for a file at the top."""
    return name.rpartition("/")[0]


def first_files(folder: Path, kind: FileKind) -> list[str]:
    """Return the first files of any kind that are found below a folder, which are enough to tell what it holds."""
    return list(islice(walk(Listing(folder, kind)), FILES_LOOKED_AT))


def refuse_too_deep(folder: Path, kind: FileKind) -> None:
    """Name the limit on depth, if that is why no files of the kind were found in a folder."""
    found = Listing(folder, kind)
    deque(islice(walk(found), FILES_LOOKED_AT), maxlen=0)
    found.refuse_too_deep()


def walk(found: Listing, prefix: str = "") -> Iterator[str]:
    """Yield each file below the listing's folder, and note in the listing what is not looked into."""
    folder = found.folder / prefix
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                name = prefix + entry.name
                if entry.name.startswith(_HIDDEN):
                    found.hidden += [] if entry.name.startswith(_NEVER_DATA) else [name]
                elif not entry.is_dir():
                    yield name
                elif entry.is_symlink() and folder.resolve().is_relative_to(Path(entry).resolve()):
                    continue  # it leads back up
                elif prefix.count("/") < MAX_DEPTH:
                    yield from walk(found, f"{name}/")
                else:
                    found.too_deep.append(name)
    except OSError as error:
        raise InputError(f"Cannot read {readable(folder)}: {error.strerror}. Check its permissions.") from error


def nearby(folder: Path, kind: FileKind) -> list[str]:
    """Return the files of a kind in the few folders nearest below this one. It is quick even in a home folder."""
    names: list[str] = []
    waiting = deque([""])
    for _ in range(_NEARBY_FOLDERS):
        if not waiting:
            break
        prefix = waiting.popleft()
        try:
            with os.scandir(folder / prefix) as entries:
                shown = [entry for entry in islice(entries, MAX_FILES) if not entry.name.startswith(_HIDDEN)]
            waiting += sorted(f"{prefix}{entry.name}/" for entry in shown if entry.is_dir())
        except OSError:  # nobody chose this folder, so it need not be readable
            continue
        names += [prefix + entry.name for entry in shown if kind.matches(entry.name)]
    return sorted(names)

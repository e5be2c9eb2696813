"""Finding the image files below a folder, and naming whatever is skipped."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from trainreel.engine.data.findings import Finding
from trainreel.engine.errors import InputError, listing
from trainreel.engine.file_names import readable

MAX_FILES = 2_000_000
MAX_DEPTH = 8
FORMATS_IN_WORDS = "PNG, JPEG, WebP, AVIF, GIF, BMP, TIFF or PPM"
RULES_1_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
SUFFIXES = (*RULES_1_SUFFIXES, ".jfif", ".jpe", ".mpo", ".webp", ".avif", ".gif", ".ppm", ".pgm", ".pbm", ".pnm")

_HIDDEN = (".", "__MACOSX", "@eaDir")
_NEVER_DATA = ("._", "__MACOSX", "@eaDir", ".DS_Store")  # what macOS and Synology keep about other files
_NOT_IMAGES = (
    *(".txt", ".md", ".pdf", ".html", ".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".json", ".jsonl", ".xml"),
    *(".yaml", ".yml", ".toml", ".ini", ".db", ".xmp", ".py", ".ipynb", ".zip", ".reel", ".lock", "-journal"),
    *("license", "licence", "readme"),
)
_NEARBY_FOLDERS = 100


def is_image(name: str, suffixes: tuple[str, ...] = SUFFIXES) -> bool:
    return name.lower().endswith(suffixes)


@dataclass
class Listing:
    """What lies below a folder, as paths relative to it, in the order of their names."""

    folder: Path
    images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    """Hidden files and folders. These and the next are not looked into."""
    too_deep: list[str] = field(default_factory=list)

    def refuse_too_deep(self) -> None:
        for name in self.too_deep:
            if nearby_images(self.folder / name):
                raise InputError(
                    f"{readable(self.folder)} has images over {MAX_DEPTH} folders deep, in {readable(name)}. "
                    "Move them higher up."
                )

    def skipped(self) -> list[Finding]:
        """Name what is skipped. Only what is or may be an image deserves a warning."""
        hidden = [name for name in self.hidden if is_image(name) or nearby_images(self.folder / name)]
        unknown = [name for name in self.others if not name.lower().endswith(_NOT_IMAGES)]
        known = [name for name in self.others if name.lower().endswith(_NOT_IMAGES)]
        return [
            *skipping("Hidden images and folders of images", hidden),
            *skipping(f"Files that are not named as {FORMATS_IN_WORDS} images", unknown),
            *skipping("Files that are not images", known, is_warning=False),
        ]


def skipping(what: str, names: Sequence[str], *, is_warning: bool = True) -> list[Finding]:
    """Return the finding that these are skipped, if there are any."""
    text = f"{what} are skipped: {readable(listing(names, most=5))}."
    return [Finding(kind="skipped", text=text, is_warning=is_warning)] if names else []


def list_folder(folder: Path, suffixes: tuple[str, ...] = SUFFIXES) -> Listing:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of images. Choose the folder that holds the classes' folders.")
    found = Listing(folder)
    names = list(islice(walk(found), MAX_FILES + 1))
    if len(names) > MAX_FILES:
        raise InputError(f"{folder} holds over {MAX_FILES:,} files. Save the images as HDF5.")
    for name in sorted(names):
        (found.images if is_image(name, suffixes) else found.others).append(name)
    found.hidden.sort()
    return found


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


def nearby_images(folder: Path) -> list[str]:
    """Return the images in the few folders nearest below this one. It is quick even in a home folder."""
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
        names += [prefix + entry.name for entry in shown if is_image(entry.name)]
    return sorted(names)

"""One reader for each format. To add one, write `claims` and `read`, and list it in `READERS`."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from trainreel.engine.data.description import SPLITS, FileRule, SplitName
from trainreel.engine.data.image_rule import ImageRule
from trainreel.engine.data.missing import with_missing
from trainreel.engine.data.names import split_and_words
from trainreel.engine.data.readers import (
    examples,
    hdf5,
    hdf5_list,
    idx,
    images,
    matlab,
    npy,
    npz,
    pt,
    recordings,
    table,
)
from trainreel.engine.data.readers.folders.listing import refuse_absent, refuse_too_deep
from trainreel.engine.data.readers.images.kind import IMAGE_FILES
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.recording_rule import RecordingRule
from trainreel.engine.data.source import Source
from trainreel.engine.data.tables.file import HEAD_BYTES
from trainreel.engine.errors import InputError, listing
from trainreel.engine.file_names import readable, refuse_unless_utf8
from trainreel.engine.settings.recipe_files import example_name

TEXT_SUFFIXES = (".txt", ".text", ".md", ".rst", "")
_FOLDER_FILES = 50
_MANY_TABLES = 4

_NOT_DATA_BY_CONTENT = {
    rb"version https://git-lfs": "a Git LFS pointer, not the file itself. Fetch the file with git lfs pull",
    rb"(?i)\s*<(!doctype html|html)": "a web page. Download the raw file, not the page that shows it",
    rb"\x80[\x02-\x05](?!%s)" % re.escape(pt.OLD_MAGIC): (
        "a Python pickle, which can run code and is never opened. Save the arrays with numpy.savez"
    ),
    rb"SQLite format 3\x00": "a database or an experiment, not training data. Choose the data file itself",
    rb'(?s).{4}\x00{4}\{"': "a set of saved weights, not training data. Choose the data file itself",
    rb"\x89PNG|\xff\xd8\xff|II\*\x00|MM\x00\*|GIF8[79]a|RIFF[\s\S]{4}WEBP": (
        "one image. Choose a folder that has a folder of images for each class"
    ),
    rb"%PDF": "a PDF document. Save its table as CSV or xlsx",
}
_MODEL_SUFFIXES = (".onnx", ".pt", ".pth", ".pt2", ".ckpt", ".keras")
_NOT_DATA_BY_SUFFIX = {
    (".h5", ".hdf5", ".hdf"): "not an HDF5 file, or its start is damaged. Save or download it again",
    _MODEL_SUFFIXES: "a saved model, not training data. Choose the data file itself",
    (".zip", ".gz", ".bz2", ".xz"): "an archive, and not of one table. Unpack it, and choose what is inside",
    (".tar", ".tgz", ".7z", ".rar"): "an archive. Unpack it, and choose what is inside",
    (".npz",): "not a NumPy archive, or its start is damaged. Save it again with numpy.savez",
}


class Reader(Protocol):
    """What each format's module provides."""

    def claims(self, path: Path, head: bytes, settings: Reading) -> bool:
        """Return whether the path is in this format. `head` is the start of a file, and empty for a folder.

        A claim that is new since a stored run was made must not hold under its `settings.rules`.
        """

    def read(self, path: Path, settings: Reading) -> Source:
        """Return the file's arrays, reading no more than it takes to know their names, shapes and types."""


READERS: dict[str, Reader] = {
    "matlab": matlab,  # before hdf5, which v7.3 is too
    "hdf5": hdf5,
    "torch": pt,
    "npz": npz,
    "npy": npy,
    "idx": idx,
    "recordings": recordings,  # before images, which claims a folder for a single plot in it
    "images": images,
    "hdf5_list": hdf5_list,
    "table": table,
}


def identify(location: str, settings: Reading) -> tuple[Path, str]:
    """Return the file or folder to read, and its format: a key of `READERS`, `text` or `example`."""
    path = Path(location)
    if example_name(location):
        return path, "example"
    refuse_unless_utf8(location)
    head = _head(path)
    if settings.format != "auto":
        return path, settings.format
    if settings.task == "language" and head:
        return path, "text"
    _refuse_what_is_not_data(path, head, by_suffix=False)
    if found := _format_of(path, head, settings):
        if found == "recordings":
            with suppress(InputError):  # a data file at the folder's top goes first, and `read_source` offers these
                return _main_file(path, settings)
        return path, found
    _refuse_what_is_not_data(path, head, by_suffix=True)
    if path.is_dir():
        return _main_file(path, settings)
    if path.suffix.lower() in TEXT_SUFFIXES:
        if settings.rules > 1 and _is_mostly_figures(head):
            raise InputError(
                f"{path.name} looks like data, but no table was found in it. Set data.format to table, and "
                "data.separator. To train a language model on it, set data.task to language."
            )
        return path, "text"
    raise InputError(
        f"{path.name} is not data that Trainreel reads. Use a table, a folder of images or recordings, HDF5, NumPy, "
        "MATLAB, IDX or .pt files, or a .txt file; data.format overrides the guess."
    )


def read_source(location: str, settings: Reading, rule: FileRule | None = None) -> Source:
    """Open a file, a folder or an example. For another split of images or recordings, `rule` is that of training."""
    if isinstance(rule, RecordingRule):
        return recordings.read(Path(location), settings, rule)
    path, found = identify(location, settings)
    source = _read(location, path, found, settings, rule)
    offer = [] if source.recording or rule else recordings.offer(Path(location), settings)
    return replace(source, findings=[*offer, *source.findings]) if offer else source


def _read(location: str, path: Path, found: str, settings: Reading, image: ImageRule | None) -> Source:
    if found == "text":
        raise InputError(f"{path.name} reads as a text, not as a table or arrays. If it is one, set data.format.")
    if found == "example":
        return with_missing(examples.read(str(example_name(location))), settings)
    if found == "images":
        return images.read(path, settings, image)
    source = with_missing(READERS[found].read(path, settings), settings)
    return images.named_by(source, path, settings, image) if source.is_table else source


def read_unlabelled(path: Path, settings: Reading, rule: FileRule) -> Source:
    """Open new images or recordings, which are one file or all in a folder, to be read by a run's `rule`."""
    if isinstance(rule, RecordingRule):
        return recordings.read_unlabelled(path, settings, rule)
    return images.read_unlabelled(path, rule)


def read_labelled(path: Path, settings: Reading, rule: FileRule) -> Source | None:
    """Open only those new images or recordings that have labels. Return None if none has."""
    if isinstance(rule, RecordingRule):
        return recordings.read_labelled(path, settings, rule)
    return images.read_labelled(path, settings, rule)


def companions(path: Path) -> dict[SplitName, Path]:
    """Find the validation and test files beside a training file: test.csv for train.csv, or x.tes for x.tra."""
    named_for, words = split_and_words(path.name)
    if named_for != "train" or not path.is_file():
        return {}
    beside = {split_and_words(other.name): other for other in sorted(path.parent.iterdir())}
    return {split: beside[split, words] for split in SPLITS[1:] if (split, words) in beside}


def _format_of(path: Path, head: bytes, settings: Reading) -> str | None:
    return next((name for name, reader in READERS.items() if reader.claims(path, head, settings)), None)


def _is_mostly_figures(head: bytes) -> bool:
    """Return whether a text has more digits than letters, as no prose has."""
    return len(re.findall(rb"\d", head)) > len(re.findall(rb"[A-Za-z\x80-\xff]", head))


def _main_file(folder: Path, settings: Reading) -> tuple[Path, str]:
    """Return the one data file in a folder, or the one that is named for training, with its format."""
    files = sorted(path for path in folder.iterdir() if path.is_file() and path.stat().st_size and path.name[0] != ".")
    found = {path: name for path in files[:_FOLDER_FILES] if (name := _format_of(path, _head(path), settings))}
    training = [path for path in found if split_and_words(path.name)[0] == "train"] or list(found)
    if not training:
        refuse_too_deep(folder, IMAGE_FILES)
        raise InputError(
            f"{folder.name} has no data that Trainreel reads. Choose a file, or a folder of images or recordings."
        )
    if len(training) > 1:  # formats that later rules read are also those of settings and models, so they give way
        first_rules = settings.model_copy(update={"rules": 1})
        training = [path for path in training if _format_of(path, _head(path), first_rules)] or training
    if len(training) > 1:
        names = listing(readable(path.name) for path in training)
        are_many = len(training) >= _MANY_TABLES and all(found[path] == "table" for path in training)
        way_out = " If each is a recording, put them into a folder for each class." if are_many else ""
        raise InputError(f"{folder.name} holds {names}. Choose one of them.{way_out}")
    if settings.rules > 1:
        refuse_unless_utf8(str(training[0]))
    return training[0], found[training[0]]


def _head(path: Path) -> bytes:
    if path.is_dir():
        return b""
    if not path.is_file():
        refuse_absent(path)
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    if not head:
        raise InputError(f"{path.name} is empty. Save or download it again.")
    return head


def _refuse_what_is_not_data(path: Path, head: bytes, *, by_suffix: bool) -> None:
    """Say what the file is, if it is known not to be data. Use `by_suffix` only once no reader has claimed it."""
    for pattern, nature in _NOT_DATA_BY_CONTENT.items():
        if re.match(pattern, head):
            raise InputError(f"{path.name} is {nature}.")
    for suffixes, nature in _NOT_DATA_BY_SUFFIX.items():
        if by_suffix and head and path.suffix.lower() in suffixes:
            raise InputError(f"{path.name} is {nature}.")

"""A folder of images with a folder for each class, with or without train, val and test above them."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from math import prod
from pathlib import Path, PurePosixPath

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.budget import memory_budget
from trainreel.engine.data.description import ImageRule, SplitName
from trainreel.engine.data.names import SPLIT_WORDS, words_of
from trainreel.engine.data.readers.pixels import SUFFIXES, read_header, read_pixels, rule_for
from trainreel.engine.data.source import Array, Shard, Source, in_memory_array
from trainreel.engine.errors import InputError, listing
from trainreel.engine.settings.data import DataSettings

MAX_IMAGES = 2_000_000
MAX_DEPTH = 8
_OTHER_IMAGES = (".gif", ".webp", ".heic", ".avif", ".dcm")


def claims(path: Path, head: bytes) -> bool:
    return path.is_dir() and any(name.lower().endswith(SUFFIXES) for name in islice(_files(path), 10_000))


def read(path: Path, settings: DataSettings, rule: ImageRule | None = None) -> Source:
    """List the images and their classes. Pass the training images' `rule` to read another split like them."""
    everything = _listed(path)
    names = [name for name in everything if name.lower().endswith(SUFFIXES)]
    top_folders = {top: _split_named(top) for top in {name.partition("/")[0] for name in names if "/" in name}}
    is_split = "train" in top_folders.values()
    labelled: dict[SplitName, dict[str, str]] = {}
    for name in names:
        *folders, _ = name.split("/")
        split: SplitName | None = "train"
        if is_split and folders:
            split = top_folders[folders.pop(0)]
        if split and folders:
            labelled.setdefault(split, {})[name] = folders[0]
    if "train" not in labelled:
        raise InputError(f"{path.name} has no folders of images. Put each class's images into a folder named after it.")
    used = dict.fromkeys(name for labels in labelled.values() for name in labels)
    warnings: list[str] = []
    if rule is None:
        rule, warnings = rule_for({name: read_header(path / name) for name in labelled["train"]}, settings)
    if strays := [name for name in names if name not in used]:
        warnings.append(f"{len(strays):,} images lie in no class's folder, and are skipped: {listing(strays, most=3)}.")
    if others := [name for name in everything if name.lower().endswith(_OTHER_IMAGES)]:
        warnings.append(
            f"{len(others):,} images are not PNG, JPEG, BMP or TIFF, and are skipped: {listing(others, most=3)}."
        )
    keep = 4 * len(used) * prod(rule.shape) <= memory_budget(settings)
    shards = {}
    for split, labels in labelled.items():
        pixels = _images(path, list(labels), rule, keep=keep)
        arrays = {"images": pixels, "label": in_memory_array(np.array(list(labels.values())))}
        shards[split] = Shard(path.name, arrays, list(labels))
    splits: dict[SplitName, Source] = {
        split: Source([shard], image=rule) for split, shard in shards.items() if split != "train"
    }
    return Source([shards["train"]], [path / name for name in used], warnings, image=rule, splits=splits)


def read_unlabelled(path: Path, rule: ImageRule) -> Source:
    """List every image in a folder, in the order of their names, or a single image."""
    folder, names = (path, _listed(path)) if path.is_dir() else (path.parent, [path.name])
    names = [name for name in names if name.lower().endswith(SUFFIXES)]
    if not names:
        raise InputError(
            f"The model reads images, and {path} has none. Choose a PNG, JPEG, BMP or TIFF file, or a folder."
        )
    return Source([Shard(path.name, {"images": _images(folder, names, rule, keep=False)}, names)], image=rule)


def subfolder_of(name: str, label: str) -> str:
    """Return the folders between an image's class folder and the image: a/b for cat/a/b/1.png."""
    folders = PurePosixPath(name).parts[:-1]
    return "/".join(folders[folders.index(label) + 1 :])


def _split_named(folder: str) -> SplitName | None:
    return next((SPLIT_WORDS[word] for word in words_of(folder) if word in SPLIT_WORDS), None)


def _listed(folder: Path) -> list[str]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of images. Choose the folder that holds the classes' folders.")
    names = list(islice(_files(folder), MAX_IMAGES + 1))
    if len(names) > MAX_IMAGES:
        raise InputError(f"{folder} holds over {MAX_IMAGES:,} files. Save the images as HDF5.")
    return sorted(names)


def _files(folder: Path, prefix: str = "") -> Iterator[str]:
    """Yield the relative path of each file below, but not hidden ones or the __MACOSX of an unpacked archive."""
    try:
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith((".", "__MACOSX", "@eaDir"))]
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}. Check its permissions.") from error
    for entry in entries:
        if not entry.is_dir():
            yield prefix + entry.name
        elif prefix.count("/") < MAX_DEPTH and not folder.resolve().is_relative_to(Path(entry).resolve()):
            yield from _files(Path(entry), f"{prefix}{entry.name}/")


def _images(folder: Path, names: Sequence[str], rule: ImageRule, *, keep: bool) -> Array:
    """Return the images as an array that decodes them when read. With `keep`, each is decoded only once."""
    kept: dict[str, Values] = {}

    def pixels(name: str) -> Values:
        values = kept[name] if name in kept else read_pixels(folder / name, rule)
        if keep:
            kept[name] = values
        return values

    def read(ranges: Sequence[slice]) -> Iterator[Values]:
        return (np.stack([pixels(name) for name in names[rows]]) for rows in ranges)

    return Array((len(names), *rule.shape), np.dtype(rule.depth), read)

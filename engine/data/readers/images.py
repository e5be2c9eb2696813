"""A folder of images for each class, with or without train, val and test above them, decoded to one size."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from math import prod
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import memory_budget
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.image_rule import ImageRule
from trainreel.engine.data.names import SPLIT_WORDS, words_of
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Array, Shard, Source, in_memory_array
from trainreel.engine.errors import InputError, as_input_error, listing

MAX_IMAGES = 2_000_000
MAX_DEPTH = 8
MAX_PAGES = 512
LARGEST_AUTO_SIDE = 128
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
_OTHER_IMAGES = (".gif", ".webp", ".heic", ".avif", ".dcm")

Depth = Literal["uint8", "uint16", "float32"]
_DEPTHS: tuple[Depth, ...] = ("uint8", "uint16", "float32")
_BITS_PER_SAMPLE = 258  # a TIFF tag


def claims(path: Path, head: bytes, settings: Reading) -> bool:
    return path.is_dir() and any(name.lower().endswith(SUFFIXES) for name in islice(_files(path), 10_000))


def read(path: Path, settings: Reading, rule: ImageRule | None = None) -> Source:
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
        examples = listing(others, most=3)
        warnings.append(f"{len(others):,} images are not PNG, JPEG, BMP or TIFF, and are skipped: {examples}.")
    keep = 4 * len(used) * prod(rule.shape) <= memory_budget(settings)
    shards: dict[SplitName, Shard] = {}
    for split, labels in labelled.items():
        pixels = _images(path, list(labels), rule, keep=keep)
        arrays = {"images": pixels, "label": in_memory_array(np.array(list(labels.values())))}
        shards[split] = Shard(path.name, arrays, list(labels))
    train = shards.pop("train")
    splits = {split: Source([shard], image=rule) for split, shard in shards.items()}
    findings = [Finding(kind="images", text=text) for text in warnings]
    return Source([train], [path / name for name in used], findings, image=rule, splits=splits)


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


class ImageHeader(NamedTuple):
    """What is known of an image file without decoding it. `size` is (height, width)."""

    size: tuple[int, int]
    colour: bool
    pages: int
    depth: Depth
    narrowed: bool
    """Whether it has 16-bit colour, which Pillow reads as 8-bit."""


def read_header(path: Path) -> ImageHeader:
    with _opened(path) as image:
        width, height = image.size
        if image.format == "JPEG" and image.getexif().get(ExifTags.Base.Orientation, 1) > 4:
            width, height = height, width
        palette = np.reshape(image.getpalette() or (), (-1, 3)) if image.mode in ("P", "PA") else None
        colour = Image.getmodebase(image.mode) == "RGB" if palette is None else bool(np.ptp(palette, axis=1).any())
        narrowed = colour and np.max(getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE, 8)) > 8
        return ImageHeader((height, width), colour, _pages(image), _depth(image), bool(narrowed))


def rule_for(headers: Mapping[str, ImageHeader], settings: Reading) -> tuple[ImageRule, list[str]]:
    """Choose the commonest size, colour if any file has it, and the greatest depth; and warn of what that changes."""
    sizes = Counter(header.size for header in headers.values())
    (height, width), _ = sizes.most_common(1)[0]
    if settings.image_size != "auto":
        height, width = settings.image_size[0], settings.image_size[-1]
    elif (shrink := LARGEST_AUTO_SIDE / max(height, width)) < 1:
        height, width = max(round(height * shrink), 1), max(round(width * shrink), 1)
    depths = {header.depth for header in headers.values()}
    rule = ImageRule(
        height=height,
        width=width,
        colour=any(header.colour for header in headers.values()),
        pages=Counter(header.pages for header in headers.values()).most_common(1)[0][0],
        depth=max(depths, key=_DEPTHS.index),
        resize=settings.resize,
    )
    warnings = []
    others = len(headers) - sizes[height, width]
    if others and settings.image_size == "auto":
        warnings.append(
            f"{others:,} images are brought to {height}×{width}, by {rule.resize}. data.image_size sets another size."
        )
    if rule.colour and (grey := sum(not header.colour for header in headers.values())):
        warnings.append(f"{grey:,} grey images are read as RGB, since others have colour.")
    if len(depths) > 1:
        warnings.append(f"The images mix {listing(sorted(depths))}, and are all read as {rule.depth}.")
    if narrowed := [name for name, header in headers.items() if header.narrowed]:
        warnings.append(
            f"16-bit colour is scaled to 8 bits, as in {narrowed[0]}. Save the channels as pages to keep it all."
        )
    return rule, warnings


def read_pixels(path: Path, rule: ImageRule) -> Values:
    """Decode an image file to (channels, height, width), in the rule's size and type."""
    with _opened(path) as image:
        if (pages := _pages(image)) != rule.pages:
            raise InputError(
                f"{path} has {pages} pages, but the other images have {rule.pages}. Give all the same channels."
            )
        if _DEPTHS.index(_depth(image)) > _DEPTHS.index(rule.depth):
            raise InputError(f"{path} is {_depth(image)}, but the training images were {rule.depth}. Convert it.")
        frames = ImageSequence.Iterator(image) if pages > 1 else [image]
        planes = [_resized(plane, rule) for frame in frames for plane in _planes(ImageOps.exif_transpose(frame), rule)]
    return np.stack(planes)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    kinds = OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError
    refusing = as_input_error(f"{path} cannot be read as an image", "Replace it, or take it out of the folder.", *kinds)
    with refusing, Image.open(path, formats=("PNG", "JPEG", "BMP", "TIFF")) as image:
        yield image


def _pages(image: Image.Image) -> int:
    pages: int = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
    if pages > MAX_PAGES:
        raise ValueError(f"it has over {MAX_PAGES} pages")
    return pages


def _depth(image: Image.Image) -> Depth:
    if image.mode.startswith("I;16"):
        return "uint16"
    return "float32" if image.mode in ("I", "F") else "uint8"


def _planes(image: Image.Image, rule: ImageRule) -> list[Values]:
    if _depth(image) != "uint8":  # convert would clip these at 255
        return [np.asarray(image)] * (3 if rule.colour else 1)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    bands = [np.asarray(band) for band in image.convert("RGB" if rule.colour else "L").split()]
    return [band * np.uint16(257) for band in bands] if rule.depth == "uint16" else bands


def _resized(plane: Values, rule: ImageRule) -> Values:
    wanted = np.array([rule.height, rule.width])
    if plane.shape == tuple(wanted):
        return plane.astype(rule.depth)
    size = wanted
    if rule.resize != "stretch":
        factors = wanted / plane.shape
        factor = factors.min() if rule.resize == "pad" else factors.max()
        size = np.maximum(np.rint(np.multiply(plane.shape, factor)), 1).astype(int)
    image = Image.fromarray(plane.astype(np.float32))
    values = np.asarray(image.resize((int(size[1]), int(size[0])), Image.Resampling.BILINEAR))
    top, left = np.abs(wanted - size) // 2
    if rule.resize == "pad":
        values = np.pad(values, [(top, rule.height - size[0] - top), (left, rule.width - size[1] - left)])
    else:
        values = values[top : top + rule.height, left : left + rule.width]
    return (values if rule.depth == "float32" else np.rint(values)).astype(rule.depth)

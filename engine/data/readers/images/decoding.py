"""One image file: what its header says, and its pixels as a rule wants them."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence, UnidentifiedImageError

from trainreel.engine.arrays import Values
from trainreel.engine.data.image_rule import BACKGROUND_LEVELS, Depth, ImageRule
from trainreel.engine.data.readers.images.kind import IMAGE_FILES
from trainreel.engine.errors import InputError, as_input_error
from trainreel.engine.file_names import readable

MAX_PAGES = 512
MAX_PIXELS = 65_000_000
MAX_WEB_PIXELS = 30_000_000  # the decoders of WebP and AVIF hold several copies
DEPTHS: tuple[Depth, ...] = ("uint8", "uint16", "float32")

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF")
_BITS_PER_SAMPLE = 258  # a TIFF tag
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations
_STRIP_PIXELS = 2**20
_EXIF_BYTES = 2**16

# Our own limit is lower, and has its own message.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True, kw_only=True)
class ImageHeader:
    """What is known of an image file without decoding it. `size` is (height, width), once it is upright."""

    size: tuple[int, int]
    colour: bool
    pages: int
    depth: Depth
    narrowed: bool
    """Whether it has 16-bit colour, which Pillow reads as 8-bit."""
    may_be_transparent: bool
    is_animated: bool


def read_header(path: Path, rules: int) -> ImageHeader:
    with opened(path, rules) as image:
        width, height = image.size
        if _was_sideways_by_rules_1(image) if rules == 1 else _is_sideways(image, path):
            width, height = height, width
        palette = np.reshape(image.getpalette() or (), (-1, 3)) if image.mode in ("P", "PA") else None
        colour = Image.getmodebase(image.mode) == "RGB" if palette is None else bool(np.ptp(palette, axis=1).any())
        narrowed = colour and np.max(getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE, 8)) > 8
        return ImageHeader(
            size=(height, width),
            colour=colour,
            pages=_pages(image),
            depth=_depth(image),
            narrowed=bool(narrowed),
            may_be_transparent=image.has_transparency_data,
            is_animated=image.format not in ("TIFF", "MPO") and getattr(image, "is_animated", False),
        )


def read_pixels(path: Path, rule: ImageRule, rules: int) -> Values:
    """Decode an image file to (channels, height, width), in the rule's size and type."""
    with opened(path, rules) as image:
        if (pages := _pages(image)) != rule.pages:
            raise InputError(
                f"{readable(path)} has {pages} pages, but the other images have {rule.pages}. "
                "Give all the same channels."
            )
        if DEPTHS.index(_depth(image)) > DEPTHS.index(rule.depth):
            raise InputError(
                f"{readable(path)} is {_depth(image)}, but the training images were {rule.depth}. Convert it."
            )
        planes: list[Values] = []
        for frame in ImageSequence.Iterator(image) if pages > 1 else [image]:
            ImageOps.exif_transpose(frame, in_place=True)
            if rules > 1 and rule.resize == "crop" and _scaled_size(frame, rule).prod() > MAX_PIXELS:
                raise InputError(f"{readable(path)} is too long and thin to crop. Set data.resize to pad or stretch.")
            planes += _planes(frame, rule)
    return np.stack(planes)


@contextmanager
def opened(path: Path, rules: int) -> Iterator[Image.Image]:
    """Open an image by its content, whatever its suffix. Rules 1 had no limit on its size but Pillow's."""
    problem, advice = f"{readable(path)} cannot be read as an image", "Replace it, or take it out of the folder."
    with as_input_error(problem, advice, OSError, ValueError, SyntaxError, EOFError, RuntimeError):
        try:
            # Given a path, as under rules 1, Pillow maps an uncompressed file, and scrambles one that lies sideways.
            with path.open("rb") as file, Image.open(path if rules == 1 else file, formats=_FORMATS) as image:
                limit = MAX_WEB_PIXELS if image.format in ("WEBP", "AVIF") else MAX_PIXELS
                if rules > 1 and image.width * image.height > limit:
                    raise _too_large(path, limit)
                yield image
        except Image.DecompressionBombError as error:
            raise _too_large(path, MAX_PIXELS) from error
        except UnidentifiedImageError as error:
            raise ValueError(f"it is damaged, or is not {IMAGE_FILES.formats}") from error


def strips(image: Image.Image) -> Iterator[tuple[int, Image.Image]]:
    """Yield an image as RGBA a few rows at a time, each with its top row, so that a large one is never copied whole."""
    rows = max(_STRIP_PIXELS // image.width, 1)
    for top in range(0, image.height, rows):
        yield top, image.crop((0, top, image.width, min(top + rows, image.height))).convert("RGBA")


def _too_large(path: Path, limit: int) -> InputError:
    return InputError(
        f"{readable(path)} has over {limit // 10**6} million pixels. Scale it down, or take it out of the folder."
    )


def _was_sideways_by_rules_1(image: Image.Image) -> bool:
    return image.format == "JPEG" and image.getexif().get(ExifTags.Base.Orientation, 1) > 4


def _is_sideways(image: Image.Image, path: Path) -> bool:
    if image.format == "TIFF":  # Pillow gives its size upright
        return False
    # A PNG may have its EXIF after its pixels, so Pillow decodes it all to look. Few need that.
    exif = Image.Image.getexif(image) if image.format == "PNG" and not _ends_with_exif(path) else image.getexif()
    return exif.get(ExifTags.Base.Orientation) in _SIDEWAYS


def _ends_with_exif(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _EXIF_BYTES, 0))
        return b"eXIf" in file.read()


def _pages(image: Image.Image) -> int:
    if image.format != "TIFF" or not getattr(image, "is_animated", False):
        return 1
    pages = sum(1 for _ in islice(ImageSequence.Iterator(image), MAX_PAGES + 1))  # n_frames counts on without end
    if pages > MAX_PAGES:
        raise ValueError(f"it has over {MAX_PAGES} pages")
    image.seek(0)
    return pages


def _depth(image: Image.Image) -> Depth:
    if image.mode.startswith("I;16"):
        return "uint16"
    return "float32" if image.mode in ("I", "F") else "uint8"


def _planes(image: Image.Image, rule: ImageRule) -> list[Values]:
    """Return an upright page's channels in the rule's size. Only one at a time is held at full size."""
    fits = image.size == (rule.width, rule.height)
    if _depth(image) != "uint8":  # convert would clip these at 255
        if fits:
            plane = np.asarray(image).astype(rule.depth)
        else:
            plane = _resized(Image.fromarray(np.asarray(image).astype(np.float32, copy=False)), rule)
        return [plane] * (3 if rule.colour else 1)
    mode = "RGB" if rule.colour else "L"
    if image.has_transparency_data:
        image = _laid_on_background(image, rule)
    if image.mode != mode and (image.mode, mode) != ("RGBA", "RGB"):
        image = image.convert(mode)
    factor = 257 if rule.depth == "uint16" else 1
    bands = (image.getchannel(band) for band in range(len(mode)))
    if fits:
        return [np.asarray(band).astype(rule.depth) * factor for band in bands]
    return [_resized(band.point([level * factor for level in range(256)], "F"), rule) for band in bands]


def _laid_on_background(image: Image.Image, rule: ImageRule) -> Image.Image:
    """Return the image as RGBA with nothing transparent. One that is RGBA already is changed in place."""
    opaque = image if image.mode == "RGBA" else Image.new("RGBA", image.size)
    colour = (BACKGROUND_LEVELS[rule.background],) * 3
    for top, strip in strips(image):
        opaque.paste(Image.alpha_composite(Image.new("RGBA", strip.size, colour), strip), (0, top))
    return opaque


def _scaled_size(image: Image.Image, rule: ImageRule) -> Values:
    """Return the (height, width) to which an image is scaled, before it is padded or cropped."""
    wanted, own = np.array([rule.height, rule.width]), np.array([image.height, image.width])
    if rule.resize == "stretch":
        return wanted
    factor = (wanted / own).min() if rule.resize == "pad" else (wanted / own).max()
    size: Values = np.maximum(np.rint(own * factor), 1).astype(int)
    return size


def _resized(plane: Image.Image, rule: ImageRule) -> Values:
    """Bring one channel, in Pillow's mode F, to the rule's size and type."""
    size = _scaled_size(plane, rule)
    values = np.asarray(plane.resize((int(size[1]), int(size[0])), Image.Resampling.BILINEAR))
    top, left = np.abs(np.array([rule.height, rule.width]) - size) // 2
    if rule.resize == "pad":
        padding = [(top, rule.height - size[0] - top), (left, rule.width - size[1] - left)]
        values = np.pad(values, padding)
    else:
        values = values[top : top + rule.height, left : left + rule.width]
    return (values if rule.depth == "float32" else np.rint(values)).astype(rule.depth)

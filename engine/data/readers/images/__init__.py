"""Image files, labelled by their folders or by a table, and decoded to one size."""

from collections import deque
from dataclasses import replace
from itertools import islice
from pathlib import Path

from trainreel.engine.data.image_rule import ImageRule
from trainreel.engine.data.readers.images import pairing
from trainreel.engine.data.readers.images.folders import by_class_folder, subfolder_of
from trainreel.engine.data.readers.images.listing import (
    FORMATS_IN_WORDS,
    RULES_1_SUFFIXES,
    Listing,
    is_image,
    list_folder,
    walk,
)
from trainreel.engine.data.readers.images.samples import ImageSet, Samples
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Source
from trainreel.engine.errors import InputError
from trainreel.engine.file_names import readable

__all__ = ["claims", "named_by", "read", "read_labelled", "read_unlabelled", "refuse_too_deep", "subfolder_of"]

_FILES_LOOKED_AT = 10_000
_FEWEST_IMAGES = 4
"""Of the formats that rules 1 did not read. A folder of other data may well have a GIF or two for its README."""


def claims(path: Path, head: bytes, settings: Reading) -> bool:
    if not path.is_dir():
        return False
    others = 0
    for name in islice(walk(Listing(path)), _FILES_LOOKED_AT):
        others += settings.rules > 1 and is_image(name)
        if is_image(name, RULES_1_SUFFIXES) or others >= _FEWEST_IMAGES:
            return True
    return False


def refuse_too_deep(folder: Path) -> None:
    """Name the limit on depth, if that is why no images were found in a folder."""
    found = Listing(folder)
    deque(islice(walk(found), _FILES_LOOKED_AT), maxlen=0)
    found.refuse_too_deep()


def read(path: Path, settings: Reading, rule: ImageRule | None = None) -> Source:
    """List a folder's or a table's images. Pass the training images' `rule` to read another split like them."""
    images = _labelled(path, settings, is_training=rule is None)
    if images is None:
        raise InputError(
            f"{path.name} has no folders of images. Put each class's images into a folder named after it, "
            "or add a table with each file's name and its label."
        )
    return images.source(settings, rule)


def read_labelled(path: Path, settings: Reading, rule: ImageRule) -> Source | None:
    """List those of the images of `read_unlabelled` that their folders or a table label. None if nothing does."""
    images = None if path.is_file() and is_image(path.name) else _labelled(path, settings, is_training=False)
    return None if images is None else images.source(settings, rule)


def _labelled(path: Path, settings: Reading, *, is_training: bool) -> ImageSet | None:
    if settings.rules == 1:
        return by_class_folder(list_folder(path, RULES_1_SUFFIXES))
    if path.is_file():
        return _named_in(path, pairing.read_table(path, settings), settings, is_training=is_training)
    found = list_folder(path)
    found.refuse_too_deep()
    return pairing.chosen_folder(found, by_class_folder(found), settings, is_training=is_training)


def named_by(table: Source, path: Path, settings: Reading, rule: ImageRule | None) -> Source:
    """Return the images that a table names, if they are what it is about, and otherwise the table itself."""
    if settings.rules == 1 or settings.format != "auto" or settings.is_new_data:
        return table
    table = pairing.with_every_row(path, table, settings)
    if rule is not None:
        return _named_in(path, table, settings, is_training=False).source(settings, rule)
    chosen = pairing.chosen_table(path, table, settings)
    return chosen if isinstance(chosen, Source) else chosen.source(settings, None)


def read_unlabelled(path: Path, rule: ImageRule) -> Source:
    """List new images: one file, all in a folder in the order of their names, or those that a table names."""
    settings = Reading(is_new_data=True)
    if path.is_file() and path.suffix.lower() in pairing.TABLE_SUFFIXES:
        images = _named_in(path, pairing.read_table(path, settings), settings, is_training=False)
        return replace(images, splits={"train": replace(images.splits["train"], labels={})}).source(settings, rule)
    found = list_folder(path) if path.is_dir() else Listing(path.parent, [path.name] if is_image(path.name) else [])
    found.refuse_too_deep()
    if not found.images:
        raise InputError(
            f"The model reads images, and {readable(path)} has none. Choose a {FORMATS_IN_WORDS} file, or a folder."
        )
    return ImageSet(found.folder, {"train": Samples(found.images, {})}, found.skipped()).source(settings, rule)


def _named_in(path: Path, table: Source, settings: Reading, *, is_training: bool) -> ImageSet:
    found = pairing.images_beside(path, table, is_asked=True)
    if found is None:
        raise pairing.no_images(path, table)
    if is_training:
        return pairing.with_other_splits(found, settings)
    return found.images(settings, guesses_target=False, spoken_for=found.index.names)

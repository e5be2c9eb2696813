"""Image files, labelled by their folders or by a table, and decoded to one size."""

from dataclasses import replace
from pathlib import Path

from trainreel.engine.data.image_rule import ImageRule
from trainreel.engine.data.readers.folders.listing import first_files, list_file_or_folder, list_folder
from trainreel.engine.data.readers.images import pairing
from trainreel.engine.data.readers.images.kind import IMAGE_FILES, RULES_1_FILES, is_image
from trainreel.engine.data.readers.images.samples import ImageSet
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Source
from trainreel.engine.errors import InputError

_FEWEST_IMAGES = 4
"""Of the formats that rules 1 did not read. A folder of other data may well have a GIF or two for its README."""


def claims(path: Path, head: bytes, settings: Reading) -> bool:
    """Claim a folder that has images anywhere below it."""
    if not path.is_dir():
        return False
    names = first_files(path, IMAGE_FILES)
    return any(map(RULES_1_FILES.matches, names)) or (
        settings.rules > 1 and sum(map(is_image, names)) >= _FEWEST_IMAGES
    )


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
    """List only those new images that their folders or a table label. Return None if nothing labels any."""
    images = None if path.is_file() and is_image(path.name) else _labelled(path, settings, is_training=False)
    return None if images is None else images.source(settings, rule)


def _labelled(path: Path, settings: Reading, *, is_training: bool) -> ImageSet | None:
    """Return the images of a folder or a table with their labels, or None if nothing labels them."""
    if settings.rules == 1:
        return ImageSet.by_class_folder(list_folder(path, RULES_1_FILES))
    if path.is_file():
        return _named_in(path, pairing.read_table(path, settings), settings, is_training=is_training)
    found = list_folder(path, IMAGE_FILES)
    found.refuse_too_deep()
    return pairing.chosen_folder(found, ImageSet.by_class_folder(found), settings, is_training=is_training)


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
    return ImageSet.unlabelled(list_file_or_folder(path, IMAGE_FILES)).source(settings, rule)


def _named_in(path: Path, table: Source, settings: Reading, *, is_training: bool) -> ImageSet:
    """Return the images that a table names, or refuse the table if they are not found."""
    found = pairing.images_beside(path, table, is_asked=True)
    if found is None:
        raise pairing.no_images(path, table)
    if is_training:
        return pairing.with_other_splits(found, settings)
    return found.images(settings, guesses_target=False, spoken_for=found.index.names)

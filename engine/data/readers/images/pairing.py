"""Deciding whether a table labels some images. The user may have chosen either the table or the folder."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from trainreel.engine.data.description import SplitName
from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.missing import with_missing
from trainreel.engine.data.names import TARGET_WORDS, hinted, match_column, words_of
from trainreel.engine.data.readers import table as table_reader
from trainreel.engine.data.readers.folders.file_set import LABEL
from trainreel.engine.data.readers.folders.listing import Listing, folder_of, list_folder, nearby
from trainreel.engine.data.readers.images.kind import IMAGE_FILES, is_image
from trainreel.engine.data.readers.images.label_table import (
    LabelTable,
    cells_of,
    first_cells,
    has_suffixes,
    holds_numbers,
    label_table,
    possible_names,
    split_of,
)
from trainreel.engine.data.readers.images.matching import ImageIndex, is_named_for_images
from trainreel.engine.data.readers.images.samples import IMAGES, ImageSet
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Source
from trainreel.engine.errors import InputError, listing
from trainreel.engine.file_names import readable

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl")
_MOST_TABLES = 20
_MOST_MEASUREMENTS = 5
"""A table with more columns of numbers is data in its own right, even if it says which image each row came from."""
_LABEL_FOLDERS = {"annotations", "annotation", "labels", "metadata", "meta", "csv", "splits"}


def read_table(path: Path, settings: Reading) -> Source:
    return with_every_row(path, with_missing(table_reader.read(path, settings), settings), settings)


def with_every_row(path: Path, source: Source, settings: Reading) -> Source:
    """Read a table again if its first row, which names an image, was taken for a header."""
    arrays = source.shards[0].arrays
    if settings.header_row == "auto" and any(is_image(name) and has_suffixes(array) for name, array in arrays.items()):
        return read_table(path, settings.model_copy(update={"header_row": "off"}))
    return source


def images_beside(path: Path, source: Source, *, is_asked: bool) -> LabelTable | None:
    """Find the images that a chosen table names, below its folder or the one above. Most tables name none."""
    columns = dict(possible_names(source))
    if not columns:
        return None
    is_plain = any(map(has_suffixes, columns.values()))
    rows = next(iter(columns.values())).shape[0]
    home = path.absolute().parent
    looks_up = is_asked or is_plain or not _LABEL_FOLDERS.isdisjoint(words_of(home.name))
    for folder in (home, home.parent) if looks_up else (home,):
        names = nearby(folder, IMAGE_FILES)
        if not (is_asked or is_plain or 2 * len(names) >= rows):
            continue
        found = label_table(path, source, ImageIndex(folder, names))
        if (found and not all(found.candidates)) or (not found and is_asked and folder == home):
            with suppress(InputError):  # the others may lie further down
                found = label_table(path, source, ImageIndex(folder, list_folder(folder, IMAGE_FILES).files))
        if found and (is_asked or not _matches_by_chance(found)):
            return found
    return None


def chosen_table(path: Path, source: Source, settings: Reading) -> ImageSet | Source:
    """Return the images that a table names, if they are what it is about, and otherwise the table."""
    arrays = source.shards[0].arrays
    named = [name for name, array in arrays.items() if has_suffixes(array)]
    heads = [first_cells(array) for array in arrays.values() if holds_numbers(array)]
    has_measurements = sum(not np.isin(head, (-1, 0, 1)).all() for head in heads) > _MOST_MEASUREMENTS
    if len(settings.inputs or ()) > 1 or (has_measurements and not named and not settings.inputs):
        return source
    found = images_beside(path, source, is_asked=False)
    if found is None:
        if named and len(arrays) == 2:
            raise no_images(path, source)
        return source
    if settings.inputs:
        is_wanted = match_column(settings.inputs[0], [found.column, IMAGES]) is not None
        return with_other_splits(found, settings) if is_wanted else source
    if has_measurements:
        offer = _other_reading(f"The images that {found.column} names are not used.", "Train on the images", "images")
        return replace(source, findings=[*source.findings, offer])
    images = with_other_splits(found, settings)
    if unused := [name for name in found.others if name not in images.splits["train"].labels]:
        text = f"The inputs are the images that {found.column} names, and not {listing(unused)}."
        offer = _other_reading(text, "Train on the columns", "table")
        is_doubtful = any(holds_numbers(found.others[name]) for name in unused) and len(unused) < len(found.others)
        return replace(images, findings=[offer.model_copy(update={"is_warning": is_doubtful}), *images.findings])
    return images


def chosen_folder(
    found: Listing, by_folder: ImageSet | None, settings: Reading, *, is_training: bool
) -> ImageSet | None:
    """Return a folder's images as a table in it labels them, unless their class folders are the better labels."""
    tables = list(_tables_in(found, settings, must_read=by_folder is None))
    tables = [table for table in tables if split_of(table.path) == "train"] or tables
    if not tables:
        return by_folder
    names = readable(listing(table.path.name for table in tables))
    if by_folder is not None and (classes := _classes(by_folder)):
        if any(_agrees(table, by_folder, settings) for table in tables):
            return by_folder
        if not all(map(is_named_for_images, classes)) and not any(_has_target(table, settings) for table in tables):
            text = f"The classes are the folders' names. For labels from {names}, choose that file instead."
            return replace(by_folder, findings=[Finding(kind="target", text=text), *by_folder.findings])
    if len(tables) > 1:
        raise InputError(f"{found.folder.name} holds {names}, which all name its images. Choose one of them.")
    [table] = tables
    images = with_other_splits(table, settings) if is_training else table.images(settings, guesses_target=False)
    source = Finding(kind="labels", text=f"The labels come from {names}.", is_warning=False)
    skipped = replace(found, others=[name for name in found.others if found.folder / name not in images.tables])
    return replace(images, findings=[source, *images.findings, *skipped.skipped()])


def with_other_splits(table: LabelTable, settings: Reading) -> ImageSet:
    """Return a table's images, and those of tables like it in other splits' folders, as test/metadata.csv is."""
    others: dict[SplitName, ImageSet] = {}
    spoken_for: list[str] = []
    for path in _other_tables(table):
        with suppress(InputError):  # if it is a companion, it is told of when it is read as one
            if other := label_table(path, read_table(path, settings), table.index):
                spoken_for += other.files()
                if path.parent != table.path.parent and (split := split_of(path)):
                    others[split] = other.images(settings, guesses_target=False)
    images = table.images(settings, guesses_target=True, spoken_for=spoken_for)
    for split, more in others.items():
        if split not in images.splits and images.splits["train"].labels.keys() <= more.splits["train"].labels.keys():
            findings = [*images.findings, *(finding for finding in more.findings if finding.is_warning)]
            splits = {**images.splits, split: more.splits["train"]}
            images = ImageSet(images.folder, splits, findings, [*images.tables, *more.tables])
    return images


def no_images(path: Path, source: Source) -> InputError:
    examples = [first_cells(array)[0] for array in source.shards[0].arrays.values() if has_suffixes(array)]
    if not examples:
        return InputError(f"No column of {path.name} names the images beside it. Add one with each file's name.")
    return InputError(
        f"{path.name} names images, such as {examples[0]}, that were not found. Put them, or their folder, beside it."
    )


def _other_reading(text: str, label: str, format_name: str) -> Finding:
    """Return a finding that offers to read the same data in another format."""
    remedy = Remedy(label=label, changes={"data.format": format_name})
    return Finding(kind="inputs", text=text, setting="data.format", remedies=(remedy,))


def _matches_by_chance(table: LabelTable) -> bool:
    """Return whether plain numbers match only a few of the images, as any table's row numbers might."""
    if not holds_numbers(table.source.shards[0].arrays[table.column]):
        return False
    files = {name for candidates in table.candidates for name in candidates}
    folders = {folder_of(name) for name in files}
    return 2 * len(files) < sum(folder_of(name) in folders for name in table.index.names)


def _tables_in(found: Listing, settings: Reading, *, must_read: bool) -> Iterator[LabelTable]:
    """Yield the tables near the top of a folder that name its images and have something to say of them."""
    names = [name for name in found.others if name.lower().endswith(TABLE_SUFFIXES) and name.count("/") < 2]
    names = [name for name in names if "submission" not in name.lower()]
    if len(names) > _MOST_TABLES:  # there is a .txt or .json for each image
        names = [name for name in names if not name.lower().endswith((".txt", ".json"))][:_MOST_TABLES]
    index = ImageIndex(found.folder, found.files if names else [])
    for name in names:
        try:
            source = read_table(found.folder / name, settings)
        except InputError:
            if must_read and len(names) == 1 and not name.lower().endswith((".txt", ".json")):
                raise
            continue
        if (table := label_table(found.folder / name, source, index)) and table.others:
            yield table


def _other_tables(table: LabelTable) -> list[Path]:
    """Return the tables of other splits: beside a training table, or of its name in the folders beside its own."""
    path = table.path
    if split_of(path) != "train":
        return []
    near = list(path.parent.glob(f"*{path.suffix}"))
    if path.parent.parent == table.index.folder:
        near += [folder / path.name for folder in table.index.folder.iterdir()]
    return sorted(other for other in near if split_of(other) in ("validation", "test") and other.is_file())


def _classes(by_folder: ImageSet) -> list[str]:
    """Return the classes that the folders give, or none if they give only one."""
    classes: list[str] = np.unique(by_folder.splits["train"].labels[LABEL].head()).tolist()
    return classes if len(classes) > 1 else []


def _has_target(table: LabelTable, settings: Reading) -> bool:
    if settings.target:
        return all(match_column(name, table.others) for name in settings.target)
    return bool(hinted([*table.others], TARGET_WORDS))


def _agrees(table: LabelTable, by_folder: ImageSet, settings: Reading) -> bool:
    """Return whether the table only repeats the classes that the folders give, by whatever names."""
    if settings.target and _has_target(table, settings) and settings.target != (LABEL,):
        return False
    train = by_folder.splits["train"]
    class_of = dict(zip(train.names, train.labels[LABEL].head().tolist(), strict=True))
    if all(map(is_named_for_images, set(class_of.values()))):
        return False
    for name in hinted([*table.others], TARGET_WORDS) or table.others:
        try:
            files = table.files(name)
        except InputError:  # its names are in several class folders, so it cannot be the labels
            return True
        labels = cells_of(table.others[name])
        pairs = {(class_of[file], label) for file, label in zip(files, labels, strict=True) if file in class_of}
        if len(pairs) == len(dict(pairs)) == len({label for _, label in pairs}):
            return True
    return False

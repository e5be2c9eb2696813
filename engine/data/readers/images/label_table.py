"""Images that are labelled by a table: one column names each file, and another is the target."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SPLITS, SplitName
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import SPLIT_WORDS, TARGET_WORDS, find_column, hinted, label_name, match_column
from trainreel.engine.data.readers.folders.file_set import LABEL, Samples, split_named
from trainreel.engine.data.readers.folders.listing import folder_of, skipping
from trainreel.engine.data.readers.images.kind import is_image
from trainreel.engine.data.readers.images.matching import ImageIndex, one_file_each
from trainreel.engine.data.readers.images.samples import IMAGES, ImageSet
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import NUMERIC, Array, Source, column_of, in_memory_array
from trainreel.engine.errors import InputError, listing

_HEAD_ROWS = 50


@dataclass(frozen=True)
class LabelTable:
    """A table, the column of it that names images, and the files that each of its cells could mean."""

    path: Path
    source: Source
    column: str
    index: ImageIndex
    candidates: Sequence[list[str]]

    @cached_property
    def others(self) -> dict[str, Array]:
        """The columns that could be the target: not the names, a saved index or the split."""
        arrays = self.source.shards[0].arrays
        left_out = (self.column, self._split_column, IMAGES)
        return {name: array for name, array in arrays.items() if name not in left_out and not _is_index(name, arrays)}

    def files(self, label: str | None = None) -> list[str]:
        """Return each row's file, or "" if it has none. A folder named after a row's `label` settles a doubt."""
        arrays = self.source.shards[0].arrays
        cells = cells_of(arrays[self.column])
        labels = cells_of(arrays[label]) if label else [""] * len(cells)
        return one_file_each(cells, self.candidates, split_of(self.path) or "train", labels, self.path.name)

    def images(self, settings: Reading, *, guesses_target: bool, spoken_for: Sequence[str] = ()) -> ImageSet:
        """Return the rows that have a file. `spoken_for` are the images that tables of other splits name.

        Without `guesses_target` every column is a label, for the target of the training rows to be found among them.
        """
        shard = self.source.shards[0]
        target, guesses = self._target(settings) if guesses_target else ([*self.others], [])
        labels = {name: shard.arrays[name] for name in target}
        if not settings.target and (classes := self._one_hot_classes()) is not None:
            labels, guesses = {LABEL: in_memory_array(classes)}, []
        files = self.files(target[0] if target else None)
        if guesses_target:
            self._refuse_conflicts(files, labels)
            labels |= self._group(files, settings.group)
        lines = np.asarray(shard.lines) if len(shard.lines) else np.arange(1, len(files) + 1)
        sides = np.array(["train"] * len(files))
        if guesses_target and self._split_column:
            sides = np.array([SPLIT_WORDS[cell.strip().lower()] for cell in cells_of(shard.arrays[self._split_column])])
        splits = {}
        for split in SPLITS:
            if len(rows := np.flatnonzero((sides == split) & (np.array(files) != ""))):
                kept = {name: _rows_of(array, rows) for name, array in labels.items()}
                splits[split] = Samples([files[row] for row in rows], kept, lines[rows].tolist())
        if "train" not in splits:
            raise InputError(f"None of the training images that {self.path.name} names was found. Put them beside it.")
        findings = [  # a wrong header would show as a row with no image, or an image with no row
            finding.model_copy(update={"is_warning": False}) if finding.kind == "header" else finding
            for finding in self.source.findings
            if finding.column in (None, *labels)
        ]
        findings += [*guesses, *self._unmatched(files, spoken_for)]
        return ImageSet(self.index.folder, splits, findings, [self.path])

    @cached_property
    def _split_column(self) -> str | None:
        for name, array in self.source.shards[0].arrays.items():
            words = set() if holds_numbers(array) else {cell.strip().lower() for cell in cells_of(array)}
            if words <= SPLIT_WORDS.keys() and "train" in map(SPLIT_WORDS.get, words):
                return name
        return None

    def _target(self, settings: Reading) -> tuple[list[str], list[Finding]]:
        if settings.target:
            return [find_column(name, self.others, self.path.name) for name in settings.target], []
        free = [name for name in self.others if name != match_column(settings.group or "", self.others)]
        if not free:
            raise InputError(f"{self.path.name} names images, but has no column of labels. Add one.")
        if len(free) == 1:
            return free, []
        named = hinted(free, TARGET_WORDS) or [name for name in free if hinted([name], ("category", "species"))]
        target = named[0] if named else free[-1]
        guess = Finding(
            kind="target",
            text=f"Took {target} as the target.",
            reason="it is named like one" if named else "it is the last column",
            alternatives=tuple(name for name in free if name != target),
            setting="data.target",
            is_warning=not named or hinted([target], ("y",)) != (),  # among images, y is often a coordinate
        )
        return [target], [guess]

    def _one_hot_classes(self) -> Values | None:
        """Return each row's class, if the table has a column for each class with a 1 in just one of them."""
        if len(self.others) < 2 or not all(map(holds_numbers, self.others.values())):
            return None
        marks = np.column_stack([array.head() for array in self.others.values()])
        is_one_hot = np.isin(marks, (0, 1)).all() and (marks.sum(axis=1) == 1).all()
        return np.array([*self.others])[marks.argmax(axis=1)] if is_one_hot else None

    def _group(self, files: Sequence[str], group: str | None) -> dict[str, Array]:
        if group is not None and (name := match_column(group, self.others)):
            return {name: self.others[name]}
        if group == "subfolder":
            return {group: in_memory_array(np.array([folder_of(name) for name in files]))}
        return {}

    def _refuse_conflicts(self, files: Sequence[str], labels: Mapping[str, Array]) -> None:
        shard = self.source.shards[0]
        columns = [array.head() for array in labels.values()]
        first_rows: dict[str, int] = {}
        for row, name in enumerate(files):
            first = first_rows.setdefault(name, row)
            if name and first != row and any(label_name(one[first]) != label_name(one[row]) for one in columns):
                raise InputError(
                    f"{shard.place(first)} and {shard.place(row)} give the same image different values of "
                    f"{listing(labels)}. Keep one row for each image."
                )

    def _unmatched(self, files: Sequence[str], spoken_for: Sequence[str]) -> list[Finding]:
        """Name the rows that have no file, and the images that have no row though they lie among those that do."""
        shard = self.source.shards[0]
        cells = cells_of(shard.arrays[self.column])
        lost = [f"{cells[row] or 'no name'} ({shard.place(row)})" for row, name in enumerate(files) if not name]
        folders = {folder_of(name) for name in files if name}
        named = {*files, *spoken_for}
        unnamed = [name for name in self.index.names if name not in named]
        among = [name for name in unnamed if folder_of(name) in folders]
        elsewhere = sorted({folder_of(name) for name in unnamed} - folders)
        return [
            *skipping("Rows whose image was not found", lost),
            *skipping(f"Images that have no row in {self.path.name}", among),
            *skipping("The images in other folders", [f"{name or '.'}/" for name in elsewhere], is_warning=False),
        ]


def label_table(path: Path, source: Source, index: ImageIndex) -> LabelTable | None:
    """Return the table with its column of file names, or None if no column names these images."""
    matches = {}
    for name, array in possible_names(source):
        candidates = index.candidates(cells := cells_of(array))
        found = len({(files[0], cell) for files, cell in zip(candidates, cells, strict=True) if files})
        # Row numbers and labels match files such as 1.png by chance, so names with no suffix must nearly all match.
        if found and (has_suffixes(array) or 2 * found >= len(cells)):
            is_named = bool(re.search(r"(?i)file|im(a?g|age)|path|name|photo|pic", name))
            is_index = _is_index(name, source.shards[0].arrays)
            matches[name] = (has_suffixes(array), not is_index, not holds_numbers(array), is_named, found), candidates
    if not matches:
        return None
    column = max(matches, key=lambda name: matches[name][0])
    return LabelTable(path, source, column, index, matches[column][1])


def possible_names(source: Source) -> Iterator[tuple[str, Array]]:
    """Yield the columns whose first cells could name files: with a suffix, or as different texts or whole numbers."""
    for name, array in source.shards[0].arrays.items():
        head = first_cells(array)
        is_whole = not holds_numbers(array) or bool((np.isnan(head) | (head == np.floor(head))).all())
        if has_suffixes(array) or (is_whole and 2 * len(set(head.tolist())) > len(head)):
            yield name, array


def has_suffixes(array: Array) -> bool:
    """Return whether most of a column's first cells end like an image's name. A web address is no file."""
    cells = [] if holds_numbers(array) else [cell.strip() for cell in first_cells(array)]
    return 2 * sum(is_image(cell) and "://" not in cell for cell in cells) > len(cells)


def holds_numbers(array: Array) -> bool:
    """Return whether a column is all numbers."""
    return first_cells(array).dtype.kind in NUMERIC


def first_cells(array: Array) -> Values:
    """Return the start of any column: its values, or its cells as they were written if it has a flaw."""
    try:
        return array.head(_HEAD_ROWS)
    except InputError:  # names such as 1.png pass for numbers with a flaw
        return np.array(cells_of(array, _HEAD_ROWS), object)


def cells_of(array: Array, rows: int | None = None) -> list[str]:
    """Return a table's column, or its first rows, as it was written."""
    cells: list[str] = column_of(array).texts().array().head(rows).tolist()
    return cells


def split_of(table: Path) -> SplitName | None:
    """Return the split that a table is named for, or else its folder."""
    return split_named(table.stem) or SPLIT_WORDS.get(table.parent.name.lower())


def _rows_of(array: Array, rows: Values) -> Array:
    """Return some rows of a column. It is not read until it is needed, so a flaw in an unused one does no harm."""

    def read(ranges: Sequence[slice]) -> Iterator[Values]:
        values = array.head()
        return (values[rows[at]] for at in ranges)

    return Array((len(rows),), array.dtype, read)


def _is_index(name: str, arrays: Mapping[str, Array]) -> bool:
    """Return whether a column is a saved index: the first, and numbering the rows or alone in having no name."""
    array = arrays[name]
    if name != next(iter(arrays)) or not holds_numbers(array):
        return False
    nameless = [other for other, values in arrays.items() if values.column and not values.column.has_name]
    return nameless == [name] or np.array_equal(array.head(), np.arange(array.shape[0]))

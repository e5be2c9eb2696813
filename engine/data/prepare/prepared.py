"""Prepared data: its splits, which read their rows as the model and the loss take them, and its fixes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from itertools import accumulate, groupby, islice, pairwise
from typing import Any, Self

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk, ConcatArrays
from trainreel.engine.data.description import SPLITS, DataDescription, FloatType, Preprocessing, SplitName
from trainreel.engine.data.fixes import NO_FIXES, Gaps, SplitFixes
from trainreel.engine.data.ids import ArrayIds, SampleIds
from trainreel.engine.data.names import LEFT_OUT, class_codes
from trainreel.engine.data.prepare.scaling import Scaler, input_preparer
from trainreel.engine.data.prepare.splits import KEPT, UNUSED, locate_split
from trainreel.engine.data.target_layout import squeezed
from trainreel.engine.settings.fixes import Label

CHUNK_VALUES = 2**18  # the values that are read in one go
TARGET_VALUES = 2**16  # the same, when only the target is read


def scan_chunks(concat: ConcatArrays, budget: int) -> list[Chunk]:
    """Return the chunks for a pass over all the rows. The last digits of a scaling depend on their size."""
    return concat.chunks(CHUNK_VALUES // concat.width, budget // (4 * concat.width * concat.input_type.itemsize))


def target_chunks(concat: ConcatArrays) -> list[Chunk]:
    """Return the chunks for a pass that reads only the target."""
    rows = max(TARGET_VALUES // concat.target_width, 1)
    return concat.chunks(rows, rows)


@dataclass(frozen=True, kw_only=True)
class SampleRow:
    """One row of the data as it was given, and where a run has it."""

    home: SplitName
    row: int
    """Among all the rows of its home's arrays or Dataset."""
    split: SplitName | None = None
    """None if the run does not use it."""
    number: int = 0
    """Within that split."""
    label: Label | None = None
    """The data's own, if that is a class or one number, and is known without reading the sample."""
    has_target: bool = True


@dataclass(frozen=True)
class Split:
    """The training, validation or test rows: those of `concat` whose entry in `assignment` is `side`."""

    concat: ConcatArrays
    assignment: Values
    side: int
    preprocessing: Preprocessing
    _: KW_ONLY
    ids: ArrayIds
    """Names the rows of `concat`."""
    new_labels: SplitFixes = NO_FIXES
    """Its samples go by their rows in `concat`."""

    @property
    def is_member(self) -> Values:
        """Whether each row of `concat` is in this split."""
        found: Values = self.assignment == self.side
        return found

    def fixed(self, fixes: SplitFixes) -> Self:
        """Return this split, which has no fixes yet, with these."""
        excluded, relabelled = self.rows_of(fixes.excluded.missing), self.rows_of(fixes.relabelled)
        assignment = self.assignment.copy()
        assignment[excluded] = UNUSED
        return replace(self, assignment=assignment, new_labels=replace(fixes, excluded=Gaps(), relabelled=relabelled))

    def rows_of(self, numbers: Values) -> Values:
        """Return the rows in `concat` of the samples with these numbers, which are in ascending order."""
        rows, done = [], 0
        for start in range(0, len(self.assignment), CHUNK_VALUES):  # streamed data may have very many rows
            own = start + np.flatnonzero(self.assignment[start : start + CHUNK_VALUES] == self.side)
            rows.append(own[numbers[slice(*numbers.searchsorted([done, done + len(own)]))] - done])
            done += len(own)
        return np.concatenate(rows)

    def numbers_of(self, rows: Sequence[int]) -> dict[int, int]:
        """Return the number of each of these rows of `concat` that is in this split. They are in ascending order."""
        own = [row for row in rows if self.assignment[row] == self.side]
        between = (np.count_nonzero(self.assignment[start:stop] == self.side) for start, stop in pairwise([0, *own]))
        return dict(zip(own, map(int, accumulate(between)), strict=True))

    def with_every_row(self) -> "Split":
        """Return it with all the rows of its arrays, so that a row's number in it is its number in those."""
        return replace(self, assignment=np.full_like(self.assignment, self.side))

    def count(self, chunk: Chunk) -> int:
        """Return how many of a chunk's rows are in this split."""
        return int(np.count_nonzero(self.assignment[chunk.rows] == self.side))

    def chunks(self, at_most: int, rows: int | None = None) -> list[Chunk]:
        """Return the chunks that hold any of this split's rows. See `ConcatArrays.chunks` for the sizes."""
        chunks = self.concat.chunks(rows or CHUNK_VALUES // self.concat.width, at_most)
        return [chunk for chunk in chunks if self.count(chunk)]

    def read(self, chunks: Sequence[Chunk]) -> Iterator[tuple[Values, Values]]:
        """Yield this split's rows of each chunk: the inputs as stored, and the targets as the loss takes them."""
        inputs = self._select(chunks, self.concat.read_inputs(chunks))
        # Targets are encoded many chunks at a time: each small NumPy call waits for the GIL while a run trains.
        rows = max(TARGET_VALUES // self.concat.target_width, 1)
        ends = accumulate(chunk.rows.stop - chunk.rows.start for chunk in chunks)
        for _, grouped in groupby(zip(chunks, ends, strict=True), lambda pair: (pair[0].shard, pair[1] // rows)):
            group = [chunk for chunk, _ in grouped]
            target = self.encoded(np.concatenate(list(self._select(group, self.concat.read_target(group)))))
            if self.new_labels:
                in_concat = (np.arange(chunk.rows.start, chunk.rows.stop) for chunk in group)
                self.new_labels.relabel(target, np.concatenate(list(self._select(group, in_concat))))
            for piece in islice(inputs, len(group)):
                yield piece, target[: len(piece)]
                target = target[len(piece) :]

    def _select(self, chunks: Sequence[Chunk], pieces: Iterator[Values]) -> Iterator[Values]:
        for chunk, piece in zip(chunks, pieces, strict=True):
            selected = self.assignment[chunk.rows] == self.side
            yield piece if selected.all() else piece[selected]

    @cached_property
    def model_inputs(self) -> Callable[[Values], Values]:
        """The function that turns the stored inputs that `read` yields into the model's inputs."""
        return input_preparer(self.preprocessing, self.concat.input_type)

    def encoded(self, target: Values) -> Values:
        """Return stored targets as the loss takes them."""
        preprocessing = self.preprocessing
        if preprocessing.classes is not None:
            return class_codes(target, self._class_index)
        kind, layout = preprocessing.traits.target, preprocessing.target_layout
        if kind == "class maps" or (kind == "as stored" and target.dtype.kind in "iu"):
            encoded = target.astype(np.int64)
        else:
            encoded = Scaler(preprocessing.target_scaling, 1, target.dtype, preprocessing.float_type)(target)
        if preprocessing.verbatim:
            return encoded.reshape(-1, *self.concat.arrays(self.concat.target)[0].shape[1:])
        is_flat = layout is None or len(squeezed(layout.shape)) == 1  # Caffe stores columns as (K, 1, 1)
        return encoded if layout is None or is_flat else layout.arranged(encoded)

    @cached_property
    def _class_index(self) -> dict[str, int]:
        return self.preprocessing.class_numbers


def whole_split(rows: ConcatArrays, preprocessing: Preprocessing) -> Split:
    """Return a split that has all these rows."""
    return Split(rows, np.full(rows.rows, KEPT, np.uint8), KEPT, preprocessing, ids=ArrayIds("train", {"train": rows}))


@dataclass(frozen=True)
class PreparedData:
    """Data that is ready for a loader: rows of arrays, or a text's tokens."""

    description: DataDescription
    splits: Mapping[SplitName, Split] = field(default_factory=dict)
    """The splits that have rows. A text has only `tokens`."""
    tokens: Mapping[SplitName, Values] = field(default_factory=dict)
    _: KW_ONLY
    ids: Mapping[SplitName, SampleIds] = field(default_factory=dict)
    """For the training data, and for any validation or test data that came apart from it: the homes of the rows."""
    without_ids: tuple[SplitName, ...] = ()
    """The homes whose samples have none."""
    fixes: Mapping[SplitName, SplitFixes] = field(default_factory=dict)
    """Those that the splits and the description's counts follow. Samples are numbered without the excluded ones."""
    unfixed: "PreparedData | None" = None

    @property
    def as_given(self) -> "PreparedData":
        """The data without any fixes."""
        return self.unfixed or self

    def fixes_of(self, split: SplitName) -> SplitFixes:
        return self.fixes.get(split, NO_FIXES)

    def fixed(self, fixes: Mapping[SplitName, SplitFixes]) -> "PreparedData":
        """Return the data with these fixes in place of any that it has. No row is read."""
        given, fixes = self.as_given, {split: each for split, each in fixes.items() if each}
        if not fixes:
            return given
        description = given.description
        rows = {split: description.rows[split] - len(each.excluded) for split, each in fixes.items()}
        class_rows = {split: each.class_rows for split, each in fixes.items() if each.class_rows}
        counts = {"rows": description.rows | rows, "class_rows": description.class_rows | class_rows}
        fixed = replace(given, description=description.model_copy(update=counts), fixes=fixes, unfixed=given)
        return fixed._with_fixed_splits()

    def sample_rows(self, home: SplitName, rows: Sequence[int]) -> dict[int, SampleRow]:
        """Return these rows of one home, which are in ascending order. It reads their targets."""
        ids = self.ids[home]
        assert isinstance(ids, ArrayIds)
        places: dict[int, dict[str, Any]] = {
            row: {"split": name, "number": number}
            for name, split in self.as_given.splits.items()
            if split.ids.home == home
            for row, number in split.numbers_of(rows).items()
        }
        labels = _stored_labels(ids.concat, np.array(rows), self.description.preprocessing)
        return {
            row: SampleRow(home=home, row=row, label=label, has_target=has_target, **places.get(row, {}))
            for row, (label, has_target) in zip(rows, labels, strict=True)
        }

    def _with_fixed_splits(self) -> "PreparedData":
        fixed = {name: self.splits[name].fixed(fixes) for name, fixes in self.fixes.items()}
        return replace(self, splits={**self.splits, **fixed})


@dataclass(frozen=True)
class RowsToScore(PreparedData):
    """New data as a test split. Nothing trains on it, but it is also the "train" split, which a model is tried on."""


def _stored_labels(
    concat: ConcatArrays, rows: Values, preprocessing: Preprocessing
) -> Iterator[tuple[Label | None, bool]]:
    """Yield each of these rows' label, if that is a class or one number, and whether it has a target."""
    classes, index = preprocessing.classes, preprocessing.class_numbers
    bounds = [(chunk, rows.searchsorted([chunk.rows.start, chunk.rows.stop])) for chunk in target_chunks(concat)]
    wanted = [(chunk, rows[first:last] - chunk.rows.start) for chunk, (first, last) in bounds if first < last]
    for (_, places), values in zip(wanted, concat.read_target([chunk for chunk, _ in wanted]), strict=True):
        if classes is not None:
            codes = class_codes(values[places], index).tolist()
            yield from ((None, False) if code == LEFT_OUT else (classes[code], True) for code in codes)
        else:
            # By way of its text, a float32 keeps the digits that it was written with.
            yield from (
                (float(str(row[0] + 0)) if len(row) == 1 else None, not np.isnan(row).any()) for row in values[places]
            )


def split_as_assigned(
    description: DataDescription, concats: Mapping[SplitName, ConcatArrays], assignments: dict[SplitName, Values]
) -> PreparedData:
    """Return the data whose splits are the rows of `concats` that a scan's `assignments` give to each."""
    ids = {home: ArrayIds(home, concats) for home in concats}
    splits = {}
    for split in SPLITS:
        if description.rows[split]:
            home, side = locate_split(assignments, split)
            splits[split] = Split(concats[home], assignments[home], side, description.preprocessing, ids=ids[home])
    return PreparedData(description, splits, ids=ids)


def with_float_type(data: PreparedData, float_type: FloatType) -> PreparedData:
    """Return the data with its batches in this type, which is that of the model's parameters. No row is read."""
    preprocessing = data.description.preprocessing.model_copy(update={"float_type": float_type})
    splits = {name: replace(split, preprocessing=preprocessing) for name, split in data.splits.items()}
    return replace(
        data, description=data.description.model_copy(update={"preprocessing": preprocessing}), splits=splits
    )

"""The rows that are predicted, a piece at a time: those of new data, of a split's arrays, or of a user's Dataset."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from trainreel.engine.analysis.batch_samples import dataset_samples
from trainreel.engine.analysis.samples import Sample, read_samples
from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk, ConcatArrays, memory_budget
from trainreel.engine.data.datasets.arrays import as_values
from trainreel.engine.data.description import DataDescription, SplitName
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.ids import DatasetIds, SampleIds
from trainreel.engine.data.loaders.datasets import DatasetLoader
from trainreel.engine.data.prepare.actual import actual_answers
from trainreel.engine.data.prepare.checks.of_new_data import NewDataChecks
from trainreel.engine.data.prepare.checks.outside import Flags, OutsideRange
from trainreel.engine.data.prepare.datasets import DatasetData, as_pair
from trainreel.engine.data.prepare.new_data import NewData
from trainreel.engine.data.prepare.prepared import CHUNK_VALUES, Split, whole_split
from trainreel.engine.data.source import Array, Shard, Texts, column_of
from trainreel.engine.export.sheet_columns import SheetColumn
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.tasks.answers import Answers


class Piece(NamedTuple):
    """Some rows that follow each other."""

    rows: Values
    """Their numbers among all the rows of their file or Dataset, from 0."""
    stored: Values
    """Their samples' inputs, before any preprocessing."""
    actual: Values | None
    """Their targets in words or numbers, as (rows, columns), if they have any."""
    flags: Flags


class RowSource(ABC):
    """Rows to predict, and how a person knows each of them."""

    count: int
    rows_per_sample = 1
    """The rows that are answered from one sample. A forecast has one for each step ahead."""
    origin: str
    ids: SampleIds
    id_title = "Row"
    """The heading of the column of ids."""
    table: Shard | None = None
    """The table that the rows come from, with all its columns, or None if they come from no table."""
    has_ranges: bool = False
    """Whether anything is known of the training rows to compare them with."""

    @abstractmethod
    def pieces(self, at_least: int) -> Iterator[Piece]:
        """Yield all the rows in order, in pieces of `at_least` where memory allows."""

    @abstractmethod
    def samples(self, rows: Values) -> tuple[Sample, ...]:
        """Read these rows again to be looked at. They have no loss or answers."""

    @property
    def why_no_columns(self) -> str:
        """The reason that it has no `table`."""
        return f"{self.origin} is not a table, so it has no columns to keep."

    def table_rows(self, rows: Values) -> Values:
        """Return the row of the `table` that goes with each of these."""
        return rows

    @cached_property
    def own_columns(self) -> dict[str, Array]:
        """A table's columns by name. One that was matched to training's under another name is listed once."""
        found: dict[object, tuple[str, Array]] = {}
        for name, array in self.table.arrays.items() if self.table else ():
            found.setdefault(column_of(array).written, (name, array))
        return dict(found.values())

    @cached_property
    def written_cells(self) -> dict[str, Texts]:
        """The cells of `own_columns`, as the file has them."""
        return {name: column_of(array).written() for name, array in self.own_columns.items()}

    @cached_property
    def lines(self) -> Values:
        """The line of each of a table's rows. A table with no lines has its rows numbered."""
        assert self.table is not None
        rows = self.table.table_rows
        return np.asarray(self.table.lines) if len(self.table.lines) else np.arange(1, rows + 1)

    def names(self, rows: Values) -> list[tuple[str, Values]]:
        """Return the columns that go before the answers, to say which rows these are."""
        return [("id", np.array([self.ids.id_of(row) for row in rows.tolist()], object))]

    def name_columns(self, rows: Values) -> list[SheetColumn]:
        """Return the columns that say which rows these are in the window's table."""
        return [SheetColumn(self.id_title, rows, lambda row: self.ids.id_of(int(row)), "id")]

    def findings(self, on_progress: ProgressCallback) -> list[Finding]:
        """Return what there is to say of the rows, once all their pieces have been read."""
        return []


class SplitRows(RowSource):
    """The rows of a split that lies in arrays."""

    def __init__(self, split: Split, outside: OutsideRange, budget: int) -> None:
        """`budget` is the data's, in bytes."""
        self._split, self._outside, self._budget = split, outside, budget
        self.count = int(np.count_nonzero(split.is_member))
        first = split.concat.shards[0]
        self.origin, self.ids, self.has_ranges = first.origin, split.ids, self._outside.can_tell
        self.id_title = "File" if first.files else "Line" if len(first.lines) else "Row"
        self.table = first if split.preprocessing.is_table else None

    def pieces(self, at_least: int) -> Iterator[Piece]:
        split, concat = self._split, self._split.concat
        chunks = split.chunks(
            self._budget // (16 * concat.width), max(CHUNK_VALUES // concat.width // at_least, 1) * at_least
        )
        targets = concat.read_target(chunks)
        for chunk, stored in zip(chunks, concat.read_inputs(chunks), strict=True):
            chosen = np.flatnonzero(split.assignment[chunk.rows] == split.side)
            stored = stored if len(chosen) == len(stored) else stored[chosen]
            actual = actual_answers(next(targets)[chosen], split.preprocessing) if concat.target else None
            if actual is not None and split.new_labels:
                places, found = split.new_labels.find(chunk.rows.start + chosen)
                actual[places, 0] = split.new_labels.labels[found]
            yield Piece(chunk.rows.start + chosen, stored, actual, self._flags(chunk, stored, chosen))

    def _flags(self, chunk: Chunk, stored: Values, chosen: Values) -> Flags:
        return self._outside.flags(chunk, stored, chosen)

    def samples(self, rows: Values) -> tuple[Sample, ...]:
        every_row = self._split.with_every_row()
        return read_samples(every_row, rows, _no_losses(every_row.concat.rows), Answers())

    def findings(self, on_progress: ProgressCallback) -> list[Finding]:
        return self._outside.findings(self.count)


class NewRows(SplitRows):
    """All the rows of new data, which are checked as they go by."""

    def __init__(self, new: NewData, trained: DataDescription, with_target: ConcatArrays | None = None) -> None:
        """`with_target` is the same rows, if their target has been found."""
        split = whole_split(with_target or new.rows, trained.preprocessing)
        self._new, self._checks = new, NewDataChecks(new.rows, trained, new.settings)
        super().__init__(split, self._checks.outside, memory_budget(new.settings))
        self.table = new.table

    def _flags(self, chunk: Chunk, stored: Values, chosen: Values) -> Flags:
        return self._checks.add(chunk, stored)

    def names(self, rows: Values) -> list[tuple[str, Values]]:
        files = self._new.rows.shards[0].files
        return [("file", np.array([files[row] for row in rows.tolist()], object))] if files else []

    def findings(self, on_progress: ProgressCallback) -> list[Finding]:
        return [*self._new.findings, *self._checks.finish(on_progress)]


class DatasetRows(RowSource):
    """The samples of a split that stays in the user's Dataset."""

    def __init__(self, data: DatasetData, split: SplitName) -> None:
        self._data, self._name, self._split = data, split, data.datasets[split]
        self.count, self.origin = self._split.rows, f"the {self._split.home} Dataset"
        self.ids = data.ids.get(self._split.home) or DatasetIds(self._split.home, self.count)

    def pieces(self, at_least: int) -> Iterator[Piece]:
        chosen, done = self._split.chosen if self._split.has_ids else None, 0
        for batch in DatasetLoader(self._data, torch.device("cpu")).read(self._name, self._split.in_order(at_least)):
            inputs, target = (as_values(tensor) for tensor in as_pair(batch.tensors))
            rows, done = np.arange(done, done + len(inputs)), done + len(inputs)
            actual = actual_answers(target.reshape(len(rows), -1), self._data.description.preprocessing)
            flags = Flags(np.full(len(rows), "", object), np.zeros(len(rows)))
            yield Piece(rows if chosen is None else chosen[rows], inputs, actual, flags)

    def names(self, rows: Values) -> list[tuple[str, Values]]:
        """Samples that come in an order of their own have no ids, and are only counted."""
        return super().names(rows) if self._split.has_ids else [("row", rows + 1)]

    def samples(self, rows: Values) -> tuple[Sample, ...]:
        whole = replace(self._split, chosen=None)
        data = replace(self._data, datasets={**self._data.datasets, self._name: whole}, fixes={})
        return dataset_samples(data, self._name, rows, _no_losses(whole.rows), Answers())


def _no_losses(rows: int) -> Values:
    return np.broadcast_to(np.nan, rows)

"""Samples' ids: the names by which a user finds them in the data, and the rows that those names stand for.

An id does not depend on the seed, the split or the fixes. Data that came apart from the training data has the name of
its split in front, as in `test:12`.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate, islice

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.names import composed
from trainreel.engine.data.source import Shard
from trainreel.engine.errors import InputError, suggestion
from trainreel.engine.settings.fixes import plain_id

_MOST_COMPARED = 2000


class SampleIds(ABC):
    """The ids of the data that was given for one split, which is called its `home`.

    Rows count from 0 in that data. Validation rows that were held out of the training data keep "train" as their home.
    """

    def __init__(self, home: SplitName) -> None:
        self.home = home

    @property
    def prefix(self) -> str:
        """What stands in front of each id, such as "test:"."""
        return "" if self.home == "train" else f"{self.home}:"

    @abstractmethod
    def id_of(self, row: int) -> str:
        """Return a row's id."""

    @abstractmethod
    def rows_of(self, name: str) -> list[int]:
        """Return the rows that an id without its prefix names, or raise `InputError`.

        They are several only for an image that a table lists more than once.
        """

    def has_file(self, path: str) -> bool:
        """Say whether one of the samples is the file at this path."""
        return False


class DatasetIds(SampleIds):
    """The ids of a user's Dataset: its indices plus one."""

    def __init__(self, home: SplitName, rows: int) -> None:
        super().__init__(home)
        self._rows = rows

    def id_of(self, row: int) -> str:
        return f"{self.prefix}{row + 1}"

    def rows_of(self, name: str) -> list[int]:
        return [_numbered_row(name, self._rows, f"the {self.home} Dataset")]


class ArrayIds(SampleIds):
    """The ids of a table's lines, of files that are samples, or of arrays' rows. Among shards, one is `FILE:ROW`."""

    def __init__(self, home: SplitName, concats: Mapping[SplitName, ConcatArrays]) -> None:
        super().__init__(home)
        self.concat = concats[home]
        self._shards = self.concat.shards
        self._others = [concat.shards[0] for name, concat in concats.items() if name != home]
        self._train = concats["train"].shards[0]

    @cached_property
    def prefix(self) -> str:
        """What stands in front of each id. Files in the one data folder need nothing, since their paths differ."""
        first = self._shards[0]
        if self.home == "train":
            return ""
        if first.files and first.origin == self._train.origin:
            files = set(first.files)
            if all(files.isdisjoint(other.files) for other in self._others):
                return ""
        return f"{self.home}:"

    def id_of(self, row: int) -> str:
        number = bisect_right(self._starts, row) - 1
        shard, row = self._shards[number], row - self._starts[number]
        if shard.files:
            return self.prefix + plain_id(shard.files[row])
        file = f"{self._file_names[number]}:" if len(self._shards) > 1 else ""
        return f"{self.prefix}{file}{shard.lines[row] if len(shard.lines) else row + 1}"

    def rows_of(self, name: str) -> list[int]:
        first = self._shards[0]
        if first.files:
            return self._file_rows(name)
        if len(self._shards) == 1:
            return [self._row_in(first, name)]
        file, _, place = name.rpartition(":")
        if not file:
            raise InputError(f"The data is several files, so name the file too, as in {self.id_of(0)}.")
        if file not in self._file_numbers:
            raise InputError(f"The data has no file {file}. {suggestion(file, self._file_names[:_MOST_COMPARED])}")
        number = self._file_numbers[file]
        return [self._starts[number] + self._row_in(self._shards[number], place)]

    def has_file(self, path: str) -> bool:
        return path in self._files

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(self.concat.rows_in, self._shards[:-1]))]

    @cached_property
    def _file_names(self) -> list[str]:
        """The name of each shard's file. Files of one name are told apart by their order, as a.h5#1 and a.h5#2."""
        names = [shard.file_name for shard in self._shards]
        totals, seen = Counter(names), Counter[str]()
        for number, name in enumerate(names):
            seen[name] += 1
            names[number] = f"{name}#{seen[name]}" if totals[name] > 1 else name
        return names

    @cached_property
    def _file_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self._file_names)}

    @cached_property
    def _files(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, file in enumerate(self._shards[0].files):
            rows[plain_id(file)].append(row)
        return dict(rows)

    @cached_property
    def _files_in_any_case(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in self._files:
            paths[_folded(path)].append(path)
        return dict(paths)

    def _file_rows(self, path: str) -> list[int]:
        if path in self._files:
            return self._files[path]
        if len(alike := self._files_in_any_case.get(_folded(path), [])) == 1:
            return self._files[alike[0]]
        ending = (known for known in self._files if known.endswith(f"/{path}") or path.endswith(f"/{known}"))
        nearest = [*islice(ending, 1), *alike]
        example = self.id_of(self._files[nearest[0]][0] if nearest else 0)
        way_out = f"Did you mean {example}?" if nearest else f"An id is a path within the folder, such as {example}."
        raise InputError(f"{self._shards[0].origin} has no such file. {way_out}")

    def _row_in(self, shard: Shard, name: str) -> int:
        if not len(shard.lines):
            return _numbered_row(name, self.concat.rows_in(shard), shard.origin)
        lines, rows = self._rows_by_line
        span = f"Its {self.concat.sample_name}s are on lines {lines[0]:,} to {lines[-1]:,}."
        if not name.isdecimal():
            raise InputError(f"The ids of {shard.origin} are its line numbers. {span}")
        place = bisect_left(lines, int(name))
        if place == len(lines) or lines[place] != int(name):
            raise InputError(f"Line {int(name):,} of {shard.origin} holds no {self.concat.sample_name} of data. {span}")
        return int(rows[place])

    @cached_property
    def _rows_by_line(self) -> tuple[Values, Values]:
        """A table's lines in ascending order, and the row on each. A series has its rows in the order of time."""
        [table] = self._shards
        lines = np.asarray(table.lines)
        rows = np.argsort(lines, kind="stable")
        return lines[rows], rows


def _numbered_row(name: str, rows: int, origin: str) -> int:
    if not name.isdecimal() or not 1 <= int(name) <= rows:
        raise InputError(f"The ids of {origin} are its row numbers, from 1 to {rows:,}.")
    return int(name) - 1


def _folded(path: str) -> str:
    return composed(path).casefold()

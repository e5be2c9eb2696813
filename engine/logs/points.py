"""What a reader of logs gives: the logged values, and a bookmark from which to read on."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from pydantic import Field

from trainreel.engine.arrays import Values
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.metrics import MetricBlock, Series
from trainreel.engine.experiment.records import Record
from trainreel.engine.monitoring.tags import epoch_tag

MAX_TAGS = 2000
MAX_CELLS = 100_000_000
"""The limit on a log's rows times its tags. A viewer needs 12 bytes for each."""
_BLOCK_CELLS = 2**18
_OWN_COLUMNS = ("step", "seconds")


class FilePlace(Record):
    """How far a file has been read."""

    offset: int
    checksum: int
    """A checksum of the bytes before the offset, by which another file of the same name is noticed."""
    modified: int = 0
    """When a CSV file was last written, since an edit may leave its size as it was."""


class Bookmark(Record):
    """How far a log has been read, and what a reader must remember of that part. It is stored with the run."""

    places: dict[str, FilePlace] = Field(default_factory=dict)
    began: float | None = None
    """The time of the first event, which tells a log from a later one in the same folder."""
    version: float = 0
    latest_step: int = -1
    highest_step: int | None = None
    has_restarts: bool = False
    plugins: dict[str, str] = Field(default_factory=dict)
    """Which of TensorBoard's plugins each tag of a tensor is for. Only its first event says."""
    text_columns: tuple[str, ...] = ()
    """The columns of a CSV log that have text, and no numbers."""


class Points:
    """Logged values in the order of the log, in compact arrays. A new row begins at another step or a repeated tag."""

    def __init__(self) -> None:
        self.tags: dict[str, int] = {}
        self._tag_numbers, self._rows, self._values = array("i"), array("i"), array("d")
        self._steps, self._times = array("q"), array("d")
        self._row_tags: set[str] = set()
        self._drops: dict[str | None, list[tuple[int, int]]] = {}

    def add(self, tag: str, step: int, time: float, value: float) -> None:
        if not self._row_tags or step != self._steps[-1] or tag in self._row_tags:
            self._steps.append(step)
            self._times.append(time)
            self._row_tags.clear()
        if tag not in self.tags:
            check_size(0, len(self.tags) + 1)
            self.tags[tag] = len(self.tags)
        self._row_tags.add(tag)
        self._tag_numbers.append(self.tags[tag])
        self._rows.append(len(self._steps) - 1)
        self._values.append(value)

    def drop_from(self, step: int, tag: str | None = None) -> None:
        """Drop the values so far whose step is this one or higher: those of one tag, or of all."""
        self._drops.setdefault(tag, []).append((len(self._values), step))
        self._row_tags.clear()

    def table(self) -> "LogTable":
        """Return the values that are left. No more can be added afterwards."""
        tags, rows, values = np.asarray(self._tag_numbers), np.asarray(self._rows), np.asarray(self._values)
        steps, times = np.asarray(self._steps), np.asarray(self._times)
        abandoned = []
        if self._drops:
            kept = np.ones(len(values), bool)
            for tag, drops in self._drops.items():
                places = np.arange(len(values)) if tag is None else np.flatnonzero(tags == self.tags.get(tag, -1))
                ends, limits = np.array(drops).T
                lowest_from_here = np.minimum.accumulate(limits[::-1])[::-1]
                places = places[places < ends[-1]]
                kept[places] &= steps[rows[places]] < lowest_from_here[ends.searchsorted(places, "right")]
            left, rows = np.unique(rows[kept], return_inverse=True)
            abandoned = self._abandoned(kept, rows)
            tags, values, steps, times = tags[kept], values[kept], steps[left], times[left]
        names = [f"{tag} (tag)" if tag in _OWN_COLUMNS else tag for tag in self.tags]
        if len(set(names)) < len(names):
            raise InputError("It has tags such as both step and step (tag), which would share a name. Rename one.")
        return LogTable(names, steps, times, tags=tags, rows=rows, values=values, abandoned=abandoned)

    def _abandoned(self, kept: Values, rows: Values) -> list[tuple[int, int]]:
        """Return the stretches of rows that are left between a dropped value and the next restart."""
        stretches = []
        before = np.append(0, kept.cumsum())
        for start, end in pairwise([0, *(end for end, _ in self._drops.get(None, []))]):
            if not kept[start:end].all():
                left = rows[before[start + kept[start:end].argmin()] : before[end]]
                stretches += [(int(left[0]), int(left[-1]) + 1)] if len(left) else []
        return stretches


@dataclass(frozen=True)
class LogTable:
    """A log as a sparse table. Each row has a step and a time, and each value has a row and its tag's number."""

    names: list[str]
    steps: Values
    times: Values
    tags: Values = field(kw_only=True)
    rows: Values = field(kw_only=True)
    values: Values = field(kw_only=True)
    abandoned: list[tuple[int, int]] = field(kw_only=True)
    """The start and stop of the rows that are left of each stretch that a restart dropped."""

    def blocks(self, first: int, began: float) -> Iterator[MetricBlock]:
        """Yield the rows as a run's steps, counted on from `first`, and timed from `began`."""
        size = max(_BLOCK_CELLS // (len(self.names) + 1), 1)
        for start in range(0, len(self.steps), size):
            steps = self.steps[start : start + size].astype(np.float64)
            part = slice(*self.rows.searchsorted(np.array([start, start + size], self.rows.dtype)))
            present, columns = np.unique(self.tags[part], return_inverse=True)
            shape, cells = (len(present), len(steps)), (columns, self.rows[part] - start)
            values, weights = np.full(shape, np.nan), np.zeros(shape, np.float32)
            values[cells], weights[cells] = self.values[part], 1
            metrics = {"step": Series(steps, np.ones(len(steps), np.float32))}
            metrics |= {self.names[tag]: Series(values[at], weights[at]) for at, tag in enumerate(present)}
            counter = epoch_tag(metrics)
            epochs = metrics[counter].values if counter else np.full(len(steps), np.nan)
            yield MetricBlock(first + start, epochs, self.times[start : start + size] - began, metrics)


@dataclass(frozen=True)
class LogNews:
    """What was read of a log after a bookmark, or all of it."""

    table: LogTable
    bookmark: Bookmark
    notes: list[str]
    """What stays true of the log, such as that it has images."""
    problems: list[str]
    """What keeps a part of it from being read now, such as an end that is cut short."""


def check_size(rows: int, tags: int) -> None:
    if tags > MAX_TAGS:
        raise InputError(f"It has over {MAX_TAGS:,} tags. Log fewer, or spread them over several folders.")
    if rows * tags > MAX_CELLS:
        raise InputError(
            f"Its {rows:,} rows of {tags:,} tags make over {MAX_CELLS:,} cells. Import its files one at a time."
        )

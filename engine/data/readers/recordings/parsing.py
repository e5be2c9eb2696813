"""Reading recordings' files into columns of numbers in the order of time. Each is parsed once, until it changes."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path, PurePosixPath

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.missing import with_missing
from trainreel.engine.data.names import match_column
from trainreel.engine.data.readers.table import AlikeTables
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.source import Array, Shard, Source, column_of
from trainreel.engine.data.times.columns import find_time_columns
from trainreel.engine.data.times.grid import ABSENT, TimeGrid, lay_out
from trainreel.engine.data.timing import Timing
from trainreel.engine.data.watching import file_state
from trainreel.engine.errors import InputError, listing
from trainreel.engine.file_names import readable
from trainreel.engine.settings.sections import TABLE_SETTINGS

MAX_RECORDINGS = 100_000
MAX_VALUES = 250_000_000
"""The numbers in all of a folder's recordings. They are held in memory, at 8 bytes each."""
_FILES_ASKED_FOR_TIME = 5
_FILE_SETTINGS = (*TABLE_SETTINGS, "time", "date_order", "time_zone", "gaps", "rules")


@dataclass(frozen=True, kw_only=True)
class Recording:
    """One file's columns, with a row for each step of its time."""

    length: int
    columns: tuple[str, ...]
    numbers: Mapping[str, Values]
    """The columns that hold numbers, as float64 with NaN for missing."""
    problems: Mapping[str, str]
    """For each other column, a sentence on why it cannot be a channel."""
    findings: Sequence[Finding]
    timing: Timing | None = None
    """None if its rows are in the file's order."""
    why_untimed: str = ""
    """Why its times, which it should have, could not be used."""
    was_unsorted: bool = False
    added_rows: int = 0
    """The rows of missing values that stand for short gaps."""
    long_gaps: int = 0

    @property
    def size(self) -> int:
        return self.length * len(self.numbers)


class _Cache:
    """The recordings that were read last, as many as one folder may have. Any thread may use it."""

    def __init__(self) -> None:
        self._recordings: OrderedDict[object, Recording] = OrderedDict()
        self._values = 0
        self._lock = threading.Lock()

    def take(self, key: object) -> Recording | None:
        """Remove a recording and return it, if it is there."""
        with self._lock:
            found = self._recordings.pop(key, None)
            self._values -= found.size if found else 0
            return found

    def put(self, key: object, recording: Recording) -> None:
        with self._lock:
            if self._recordings.setdefault(key, recording) is recording:
                self._values += recording.size
            while self._values > MAX_VALUES or len(self._recordings) > MAX_RECORDINGS:
                self._values -= self._recordings.popitem(last=False)[1].size


_CACHE = _Cache()


def guess_time(folder: Path, names: Sequence[str], settings: Reading) -> tuple[str, ...]:
    """Return the columns that tell the time in most of the first few files, or none."""
    votes = Counter[tuple[str, ...]]()
    tables = AlikeTables(_for_tables(settings))
    for name in names[:_FILES_ASKED_FOR_TIME]:
        with suppress(InputError):  # it is refused when all are read
            votes[find_time_columns(tables.read(folder / name).shards[0])] += 1
    return votes.most_common(1)[0][0] if votes else ()


def read_recordings(folder: Path, names: Sequence[str], settings: Reading) -> dict[str, Recording]:
    """Return the recordings by name, each in the order of `settings.time`, or refuse those that cannot be read."""
    if len(names) > MAX_RECORDINGS:
        raise InputError(f"{readable(folder)} has over {MAX_RECORDINGS:,} recordings. Save them as one array in HDF5.")
    settings = _for_tables(settings)
    tables, way = AlikeTables(settings), settings.model_dump_json()
    recordings, refusals, values = {}, {}, 0
    for name in names:
        path = (folder / name).absolute()
        key = str(path), file_state(path), way
        try:
            recordings[name] = _CACHE.take(key) or _recording(with_missing(tables.read(path), settings), settings)
        except InputError as error:
            refusals[name] = str(error)
            continue
        _CACHE.put(key, recordings[name])
        if (values := values + recordings[name].size) > MAX_VALUES:
            raise InputError(
                f"The recordings in {readable(folder)} have over {MAX_VALUES:,} values. "
                "Save them as one array in HDF5, which is streamed."
            )
    refuse(refusals)
    return recordings


def refuse(refusals: Mapping[str, str]) -> None:
    """Raise `InputError` with the first of some files' messages, if there are any, and name the other files."""
    if refusals:
        first, *others = refusals
        more = f" Check {listing(others, most=5)} too." if others else ""
        raise InputError(readable(with_path(refusals[first], first) + more))


def with_path(text: str, name: str) -> str:
    """Return a text about a file with its path in place of its bare name, which every class's folder may have."""
    bare = PurePosixPath(name).name
    return text.replace(bare, name, 1) if bare in text else f"{name}: {text}"


def _for_tables(settings: Reading) -> Reading:
    """Return only those settings that decide what a file gives. New data is read just as training data is."""
    return Reading(**{name: getattr(settings, name) for name in _FILE_SETTINGS})


def _recording(source: Source, settings: Reading) -> Recording:
    [table] = source.shards
    numbers, problems = {}, {}
    for name, array in table.arrays.items():
        try:
            numbers[name] = _numbers(table, name, array)
        except InputError as error:
            problems[name] = str(error)
    length = table.table_rows
    recording = Recording(
        columns=tuple(table.arrays), numbers=numbers, problems=problems, findings=source.findings, length=length
    )
    return _in_time_order(recording, table, settings) if settings.time and length > 1 else recording


def _numbers(table: Shard, name: str, array: Array) -> Values:
    """Return a column as float64. The table reader takes an empty column, or numbers such as 007, for text."""
    if array.is_numeric:
        return array.head().astype(np.float64, copy=False)
    distinct, codes = column_of(array).texts()
    numbers = np.empty(len(distinct))
    for code, text in enumerate(distinct.tolist()):
        try:
            numbers[code] = float(text or "nan")
        except ValueError:
            place = table.place(int((codes == code).argmax()))
            raise InputError(
                f"Column {name} has {text[:40]!r} in {place}, which is not a number. "
                "Correct it, or list it in data.missing."
            ) from None
    return numbers[codes]


def _in_time_order(recording: Recording, table: Shard, settings: Reading) -> Recording:
    """Return a recording with its rows in the order of their times, and with rows put in for short gaps.

    If the times cannot be read, all the rows stay as they are, and `why_untimed` says why.
    """
    if missing := [name for name in settings.time or () if match_column(name, table.arrays) is None]:
        return replace(recording, why_untimed=f"it has no column {listing(missing, 'or')}")
    if (grid := _whole_grid(table, settings, recording.length)) is None:
        return replace(recording, why_untimed="some of its times cannot be read")
    rows = np.arange(recording.length) if grid.rows is None else grid.rows
    real = rows[rows != ABSENT]
    return replace(
        recording,
        numbers={name: np.where(rows == ABSENT, np.nan, values[rows]) for name, values in recording.numbers.items()},
        length=len(rows),
        timing=grid.timing,
        was_unsorted=bool((np.diff(real) < 0).any()),
        added_rows=len(rows) - len(real),
        long_gaps=len(grid.series) - 1,
    )


def _whole_grid(table: Shard, settings: Reading, rows: int) -> TimeGrid | None:
    """Return a grid that has all the table's rows, or None.

    A clock may tick only once in several rows, which then stay in their order. And few recordings last long enough to
    show whether the day or the month comes first, or for that to matter.
    """
    for gaps, order in dict.fromkeys(product((settings.gaps, "ignore"), (settings.date_order, "dmy"))):
        with suppress(InputError):
            grid = lay_out(table, settings.model_copy(update={"gaps": gaps, "date_order": order}))
            if grid.rows is None or np.count_nonzero(grid.rows != ABSENT) == rows:
                return grid
    return None

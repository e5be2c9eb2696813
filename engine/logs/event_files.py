"""Reading the scalars in TensorBoard's event files, by the rules of TensorBoard's own `EventAccumulator`.

That reader is not used itself, since it cannot go on from a stored offset, keeps every image in memory, takes a bad
checksum for the end of the file without a word, and works checksums out in Python.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import google_crc32c

from trainreel.engine.errors import InputError, byte_size
from trainreel.engine.files import pip_install
from trainreel.engine.logs.finding import Log
from trainreel.engine.logs.points import Bookmark, FilePlace, LogNews, Points
from trainreel.engine.progress import ProgressCallback

MAX_RECORD_BYTES = 64 * 2**20
_HEADER = struct.Struct("<QI")
"""A record's length, and the checksum of that. The content follows, and then its checksum."""
_CHECKSUM_BYTES = 4
_RECOGNISED_BYTES = 64
_RECORDS_PER_REPORT = 10_000
_LONGEST_NOTE = 2000
_KINDS = {"image": "images", "histo": "histograms", "obsolete_old_style_histogram": "histograms"}


class NeedsTensorBoard(InputError):
    """The optional package that defines the events' format is not installed."""

    def __init__(self) -> None:
        super().__init__(f'Event files need TensorBoard. In the checkout, run: {pip_install()} ".[tensorboard]"')


class _MustReadAll(Exception):
    """What is new takes back values from before the bookmark."""


def read_events(log: Log, bookmark: Bookmark, on_progress: ProgressCallback) -> LogNews | None:
    """Return what follows the bookmark, or None if the log has to be read from its start."""
    known = [file for file in log.files if file.name in bookmark.places]
    if bookmark.places and not (known and all(_is_unchanged(file, bookmark.places[file.name]) for file in known)):
        return None
    reader = _Reader(bookmark)
    places = dict(bookmark.places)
    total, done = sum(file.stat().st_size for file in log.files) or 1, 0
    try:
        for path in log.files:
            start = places[path.name].offset if path.name in places else 0
            reader.is_out_of_turn = any(name > path.name for name in bookmark.places)
            with path.open("rb") as file:
                end = start
                for count, end in enumerate(reader.read(file, path.name, start)):
                    if count % _RECORDS_PER_REPORT == 0:
                        on_progress(f"Reading {log.name}", min((done + end) / total, 1))
                if end:
                    places[path.name] = FilePlace(offset=end, checksum=_checksum_before(file, end))
            done += end
    except _MustReadAll:
        return None
    return reader.news(places)


class _Reader:
    """Takes the events of one log, file after file."""

    def __init__(self, bookmark: Bookmark) -> None:
        try:
            from google.protobuf.message import DecodeError
            from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        except ImportError as error:
            raise NeedsTensorBoard from error
        self._parse, self._parse_error, self._start = Event.FromString, DecodeError, SessionLog.START
        self.is_out_of_turn = False
        """Whether a later file has been read before this one, which matters once the run has been restarted."""
        self._bookmark = bookmark
        self._began = bookmark.began
        self._version = bookmark.version
        self._latest_step = bookmark.latest_step
        self._has_restarts = bookmark.has_restarts
        self._plugins = dict(bookmark.plugins)
        self._points = Points()
        self._notes: dict[str, None] = {}
        self._problems: list[str] = []

    def read(self, file: BinaryIO, name: str, offset: int) -> Iterator[int]:
        """Take a file's sound records from this offset on, and yield the offset after each."""
        size = file.seek(0, 2)
        file.seek(offset)
        lengths: dict[bytes, int] = {}  # most records have one of a few headers, which need checking only once
        while offset + _HEADER.size <= size:
            header = file.read(_HEADER.size)
            if (length := lengths.get(header)) is None:
                length, checksum = _HEADER.unpack(header.ljust(_HEADER.size))
                if checksum != masked_crc(header[:8]):
                    return self._note_damage(name, offset, "fails its checksum")
                lengths[header] = length
            end = offset + _HEADER.size + length + _CHECKSUM_BYTES
            if end > size:
                break
            if length > MAX_RECORD_BYTES:
                self._notes[f"Records of over {byte_size(MAX_RECORD_BYTES)} are left out."] = None
                file.seek(end)
            else:
                content = file.read(length)
                if int.from_bytes(file.read(_CHECKSUM_BYTES), "little") != masked_crc(content):
                    return self._note_damage(name, offset, "fails its checksum")
                try:
                    self._take(self._parse(content))
                except self._parse_error:
                    return self._note_damage(name, offset, "is not an event")
            offset = end
            yield offset
        if offset < size:
            self._problems.append(f"{name} is cut short or still being written. It is read up to byte {offset:,}.")
        return None

    def news(self, places: dict[str, FilePlace]) -> LogNews:
        table = self._points.table()
        highest = [self._bookmark.highest_step, int(table.steps.max()) if len(table.steps) else None]
        bookmark = Bookmark(
            places=places,
            began=self._began,
            version=self._version,
            latest_step=self._latest_step,
            highest_step=max((step for step in highest if step is not None), default=None),
            has_restarts=self._has_restarts,
            plugins=self._plugins,
        )
        return LogNews(table, bookmark, list(self._notes), self._problems)

    def _take(self, event: Any) -> None:
        kind, step = event.WhichOneof("what"), event.step
        if self._began is None and math.isfinite(event.wall_time):
            self._began = event.wall_time
        if self.is_out_of_turn and self._has_restarts:
            raise _MustReadAll
        if kind == "file_version":
            self._version = _version_number(event.file_version)
        if self._version >= 2:
            if kind == "session_log" and event.session_log.status == self._start:
                self._restart(step)
        elif kind == "summary" and step < self._latest_step:  # older files show a restart only by going back
            for value in event.summary.value:
                self._restart(step, value.tag)
        else:
            self._latest_step = step
        if kind == "summary":
            for value in event.summary.value:
                held = value.WhichOneof("value")
                if held == "simple_value":
                    self._points.add(value.tag, step, event.wall_time, value.simple_value)
                else:
                    self._take_other(value, held, event)
        elif kind in ("graph_def", "meta_graph_def"):
            self._leave_out("graphs")

    def _take_other(self, value: Any, held: str | None, event: Any) -> None:
        """Take a value that is not a plain scalar. TensorFlow 2 writes its scalars as tensors."""
        plugin = value.metadata.plugin_data
        if plugin.plugin_name == "hparams":
            self._note_hyperparameters(plugin.content)
        elif held == "tensor":
            tag = value.tag or value.node_name
            name = self._plugins.setdefault(tag, plugin.plugin_name) if plugin.plugin_name else self._plugins.get(tag)
            number = _number_in(value.tensor) if name == "scalars" else None
            if number is None:
                self._leave_out(name if name and name != "scalars" else "tensors")
            else:
                self._points.add(tag, event.step, event.wall_time, number)
        elif held is not None:
            self._leave_out(_KINDS.get(held, held))

    def _restart(self, step: int, tag: str | None = None) -> None:
        stored = self._bookmark.highest_step
        if self.is_out_of_turn or (stored is not None and stored >= step):
            raise _MustReadAll
        self._has_restarts = True
        self._points.drop_from(step, tag)
        if tag is None and self._points.tags:
            text = (
                f"The run restarted at step {step:,}. As in TensorBoard, earlier values from that step on are dropped."
            )
            self._notes[text] = None

    def _leave_out(self, kind: str) -> None:
        self._notes[f"Left out, since only scalars are imported: {kind[:80]}."] = None

    def _note_hyperparameters(self, content: bytes) -> None:
        from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

        given = HParamsPluginData.FromString(content).session_start_info.hparams
        values = {key: getattr(given[key], given[key].WhichOneof("kind") or "null_value") for key in sorted(given)}
        # The format keeps every number as a float.
        pairs = [f"{key} = {f'{value:.15g}' if isinstance(value, float) else value}" for key, value in values.items()]
        if pairs:
            self._notes[f"Hyperparameters: {', '.join(pairs)[:_LONGEST_NOTE]}."] = None

    def _note_damage(self, name: str, offset: int, fault: str) -> None:
        self._problems.append(
            f"{name} is damaged: the record at byte {offset:,} {fault}. The rest of that file is left out. "
            "Import again once there is a sound copy."
        )


def _number_in(tensor: Any) -> float | None:
    """Return the one real number that a tensor holds, or None if it holds anything else."""
    from tensorboard.util.tensor_util import make_ndarray

    if any(dimension.size != 1 for dimension in tensor.tensor_shape.dim):
        return None
    try:
        array = make_ndarray(tensor)
        return None if array.dtype.kind in "OSc" else float(array.item())
    except (KeyError, TypeError, ValueError):
        return None


def _version_number(text: str) -> float:
    try:
        return float(text.rpartition("brain.Event:")[2])
    except ValueError:
        return 0


def masked_crc(content: bytes) -> int:
    """Return a checksum as the format stores it: CRC-32C, rotated by 15 bits, plus a constant."""
    crc: int = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _checksum_before(file: BinaryIO, offset: int) -> int:
    start = file.seek(max(offset - _RECOGNISED_BYTES, 0))
    return zlib.crc32(file.read(offset - start))


def _is_unchanged(path: Path, place: FilePlace) -> bool:
    with path.open("rb") as file:
        return _checksum_before(file, place.offset) == place.checksum

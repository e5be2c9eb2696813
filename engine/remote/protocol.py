"""What the two sides say to each other, and its limits. The other side starts quickly, so this imports little.

The other side writes a greeting, and then answers each message with one. A message is a JSON object and a payload:
a frame with the payload's size and the object, and then the payload in frames. A frame begins with its size and CRC-32.
"""

import json
import re
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple

from trainreel.engine.errors import byte_size
from trainreel.engine.experiment.tables import StepTable

VERSION = 1
COMMAND = "serve"
GREETING = b"\ntrainreel-protocol %d\n" % VERSION
MOST_FRAME_BYTES = 4 * 2**20
MOST_PAYLOAD_BYTES = 2**31
MOST_ROWS = 5_000_000
"""The most rows that one message may hold."""
MOST_CHATTER_BYTES = 2**16
"""What a login script may print before the greeting."""
RECORDS: tuple[StepTable, ...] = ("headers", "outcomes", "labels")
LOGS: tuple[StepTable, ...] = ("edits", "measurements", "notes", "metrics")
TABLES = RECORDS + LOGS
"""The tables that are mirrored. A message names one only by its place here."""

_FRAME = struct.Struct(">II")
_PAYLOAD_SIZE = struct.Struct(">Q")
_ROW = struct.Struct(">BqqIII")
_ANY_GREETING = re.compile(rb"\ntrainreel-protocol (\d{1,9})\n")

Head = dict[str, Any]
Payload = bytes | bytearray
Read = Callable[[int], bytes]
"""Returns from one byte up to this many, or none at the end of the stream."""


class Malformed(Exception):
    """The other side has sent what no Trainreel sends. The message is a phrase that says what."""


class Row(NamedTuple):
    """A row of a .reel file, as it is stored."""

    step: int
    part: int
    checksum: int
    body: bytes | memoryview


def read_greeting(read: Read, chatter: bytearray) -> int:
    """Return the other side's version of the protocol. What comes before its greeting is left in `chatter`."""
    while not (found := _ANY_GREETING.search(chatter)):
        if len(chatter) > MOST_CHATTER_BYTES:
            raise Malformed("too much text before its greeting")
        if not (piece := read(4096)):
            raise EOFError
        chatter += piece
    return int(found[1])


def send(stream: IO[bytes], head: Head, payload: Payload = b"") -> None:
    _write_frame(stream, _PAYLOAD_SIZE.pack(len(payload)) + json.dumps(head).encode())
    for start in range(0, len(payload), MOST_FRAME_BYTES):
        _write_frame(stream, memoryview(payload)[start : start + MOST_FRAME_BYTES])
    stream.flush()


def receive(read: Read) -> tuple[Head, bytearray]:
    """Return the next message, or raise `EOFError`. Memory is taken as bytes arrive, and not as they are announced."""
    first, payload = bytearray(), bytearray()
    _read_frame(read, first, MOST_FRAME_BYTES)
    try:
        (size,) = _PAYLOAD_SIZE.unpack_from(first)
        head = json.loads(first[_PAYLOAD_SIZE.size :])
    except (struct.error, ValueError, RecursionError) as error:
        raise Malformed("a message that is not JSON") from error
    if not isinstance(head, dict):
        raise Malformed("a message that is not a JSON object")
    if size > MOST_PAYLOAD_BYTES:
        raise Malformed(f"a message of more than {byte_size(MOST_PAYLOAD_BYTES)}")
    while len(payload) < size:
        _read_frame(read, payload, min(size - len(payload), MOST_FRAME_BYTES))
    return head, payload


def pack_rows(payload: bytearray, run: int, table: StepTable, rows: Iterable[Row]) -> None:
    for row in rows:
        payload += _ROW.pack(TABLES.index(table), run, row.step, row.part, row.checksum, len(row.body))
        payload += row.body


def unpack_rows(payload: Payload) -> Iterator[tuple[int, StepTable, Row]]:
    """Yield each row with its run and its table."""
    view, place, count = memoryview(payload), 0, 0
    while place < len(view):
        if (count := count + 1) > MOST_ROWS:
            raise Malformed(f"more than {MOST_ROWS:,} rows at once")
        if place + _ROW.size > len(view):
            raise Malformed("a row that is cut short")
        table, run, step, part, checksum, size = _ROW.unpack_from(view, place)
        place += _ROW.size + size
        if place > len(view):
            raise Malformed("a row that is cut short")
        if table >= len(TABLES):
            raise Malformed("a row of an unknown table")
        yield run, TABLES[table], Row(step, part, checksum, view[place - size : place])


def _write_frame(stream: IO[bytes], body: bytes | memoryview) -> None:
    stream.write(_FRAME.pack(len(body), zlib.crc32(body)))
    stream.write(body)


def _read_frame(read: Read, into: bytearray, most: int) -> None:
    prefix = bytearray()
    _read_exactly(read, prefix, _FRAME.size)
    size, checksum = _FRAME.unpack(prefix)
    if not 0 < size <= most:
        raise Malformed(f"a frame of {size:,} bytes")
    _read_exactly(read, into, size)
    with memoryview(into) as view:
        if zlib.crc32(view[-size:]) != checksum:
            raise Malformed("a frame that fails its checksum")


def _read_exactly(read: Read, into: bytearray, size: int) -> None:
    end = len(into) + size
    while len(into) < end:
        if not (piece := read(end - len(into))):
            raise EOFError
        into += piece

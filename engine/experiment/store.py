"""The .reel file as a store of checksummed rows: one SQLite database. docs/file-format.md describes it."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, get_args

from trainreel.engine.errors import InputError
from trainreel.engine.files import replacing

SUFFIX = ".reel"
APPLICATION_ID = 0x5265656C  # "Reel"
FORMAT_VERSION = 1
Table = Literal["headers", "outcomes", "labels", "edits", "measurements", "notes", "metrics", "snapshots", "commands"]

_PART_BYTES = 64 * 2**20  # SQLite caps a value at 1 GB
_BUSY_SECONDS = 60
_SCHEMA = [
    "CREATE TABLE runs (id INTEGER PRIMARY KEY AUTOINCREMENT)",
    "CREATE TABLE drafts (recipe TEXT NOT NULL)",
    *(
        statement
        for table in get_args(Table)
        for statement in (
            f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, run INTEGER NOT NULL, step INTEGER NOT NULL, "
            "part INTEGER NOT NULL, checksum INTEGER NOT NULL, body BLOB NOT NULL)",
            f"CREATE INDEX {table}_by_step ON {table} (run, step)",
        )
    ),
]


class Damaged(InputError):
    """Part of a file does not hold what was written."""

    def __init__(self, path: Path, detail: object, way_out: str = "Open another copy of it.") -> None:
        super().__init__(f"{path.name} is damaged or cut short: {detail}. {way_out}")


class CannotWrite(InputError):
    """The disk is full, or has gone. The file is as its last commit left it."""


class Transaction:
    """Rows by table, run and step. A large body is cut into numbered parts."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self.execute = connection.execute

    def put(self, table: Table, run: int, step: int, body: bytes) -> None:
        for part, start in enumerate(range(0, len(body), _PART_BYTES)):
            piece = memoryview(body)[start : start + _PART_BYTES]
            row = (run, step, part, _checksum(table, run, step, part, piece), piece)
            self.execute(f"INSERT INTO {table} (run, step, part, checksum, body) VALUES (?, ?, ?, ?, ?)", row)

    def get(self, table: Table, run: int, first: int = 0, last: int = 2**62) -> list[bytes]:
        query = (
            f"SELECT step, part, checksum, body FROM {table} WHERE run = ? AND step BETWEEN ? AND ? ORDER BY step, id"
        )
        bodies: list[list[bytes]] = []
        for step, part, checksum, piece in self.execute(query, (run, first, last)).fetchall():
            follows = part == 0 or (bodies and part == len(bodies[-1]))
            if not (follows and isinstance(piece, bytes) and checksum == _checksum(table, run, step, part, piece)):
                raise Damaged(self.path, f"the {table} of run {run} fail their checksum at step {step}")
            if part == 0:
                bodies.append([])
            bodies[-1].append(piece)
        return [b"".join(pieces) for pieces in bodies]

    def one(self, table: Table, run: int, step: int = 0) -> bytes:
        if len(bodies := self.get(table, run, step, step)) != 1:
            raise Damaged(self.path, f"the {table} of run {run} lack step {step}")
        return bodies[0]

    def sizes(self, table: Table, run: int) -> dict[int, int]:
        """The bytes stored at each step, in order."""
        query = f"SELECT step, sum(length(body)) FROM {table} WHERE run = ? GROUP BY step ORDER BY step"
        return dict(self.execute(query, (run,)).fetchall())

    def tally(self, run: int) -> tuple[int, ...]:
        """Checksums show a changed row. This shows a lost one, and edits that are out of order."""
        query = "SELECT count(*) FROM {} WHERE run = ?"
        counts = [self.execute(query.format(table), (run,)).fetchone()[0] for table in ("measurements", "notes")]
        return zlib.crc32(b"".join(self.get("edits", run))), *counts

    def drop(self, table: Table, run: int, first: int = 0, last: int = 2**62) -> None:
        self.execute(f"DELETE FROM {table} WHERE run = ? AND step BETWEEN ? AND ?", (run, first, last))


def create(path: Path) -> None:
    with replacing(path) as scratch, _translated(path), closing(sqlite3.connect(scratch)) as connection:
        connection.executescript(
            f"PRAGMA auto_vacuum = FULL; PRAGMA application_id = {APPLICATION_ID};"
            f"PRAGMA user_version = {FORMAT_VERSION}; BEGIN; {';'.join(_SCHEMA)}; COMMIT"
        )


@contextmanager
def transaction(path: Path, *, write: bool = False) -> Iterator[Transaction]:
    """All or nothing. Keep it short: a reader holds up the trainer's next commit."""
    with _connected(path) as connection:
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        yield Transaction(path, connection)
        connection.execute("COMMIT")


def copy(path: Path, destination: Path) -> None:
    """A consistent copy, even of a file that is being written."""
    with _connected(path) as source, _translated(destination), closing(sqlite3.connect(destination)) as target:
        source.backup(target)


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    if not path.is_file():
        raise InputError(f"There is no experiment file {path}. Check the path.")
    # Readers open it read-write too, since only then can SQLite roll back a killed writer's journal.
    uri = f"{path.resolve().as_uri()}?mode=rw"
    with _translated(path), closing(sqlite3.connect(uri, _BUSY_SECONDS, isolation_level=None, uri=True)) as connection:
        if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise _not_an_experiment(path)
        if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise InputError(
                f"{path.name} was saved by a newer Trainreel, in format {version}; this one reads up to "
                f"{FORMAT_VERSION}. Upgrade Trainreel to open it."
            )
        # This also keeps out views and triggers, which would run as they are read or written.
        schema = connection.execute("SELECT sql FROM sqlite_master WHERE name != 'sqlite_sequence'").fetchall()
        if {sql for (sql,) in schema} != set(_SCHEMA):
            raise Damaged(path, "its tables are not those of an experiment")
        yield connection


@contextmanager
def _translated(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            raise _not_an_experiment(path) from error
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
            raise CannotWrite(f"Cannot use {path}: {error}. Check the disk's free space and permissions.") from error
        if code == sqlite3.SQLITE_BUSY:
            raise InputError(f"Another program keeps {path.name} busy. Close it, and try again.") from error
        raise Damaged(path, error) from error


def _not_an_experiment(path: Path) -> InputError:
    return InputError(f"{path.name} is not a Trainreel experiment. Choose a {SUFFIX} file that Trainreel wrote.")


def _checksum(table: str, run: int, step: int, part: int, body: bytes | memoryview) -> int:
    return zlib.crc32(body, zlib.crc32(f"{table} {run} {step} {part} ".encode()))

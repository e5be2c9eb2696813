"""The tables of a .reel file, and their checksummed rows. docs/file-format.md describes them."""

import sqlite3
import zlib
from pathlib import Path
from typing import Any, Literal, get_args

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.lock import is_held

FORMAT_VERSION = 2
StepTable = Literal[
    "headers", "outcomes", "labels", "edits", "measurements", "notes", "metrics", "snapshots", "commands"
]
Table = StepTable | Literal["artifacts", "groups"]
Key = int | str
Body = bytes | memoryview
KEY_COLUMNS: dict[Table, str] = dict.fromkeys(get_args(StepTable), "step") | {"artifacts": "name", "groups": "name"}
SCHEMA = [
    "CREATE TABLE runs (id INTEGER PRIMARY KEY AUTOINCREMENT)",
    "CREATE TABLE drafts (recipe TEXT NOT NULL)",
    "CREATE TABLE unfinished (run INTEGER PRIMARY KEY)",
    *(
        f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, run INTEGER NOT NULL, {key} "
        f"{'TEXT' if key == 'name' else 'INTEGER'} NOT NULL, "
        "part INTEGER NOT NULL, checksum INTEGER NOT NULL, body BLOB NOT NULL)"
        for table, key in KEY_COLUMNS.items()
    ),
    *(f"CREATE INDEX {table}_by_{key} ON {table} (run, {key})" for table, key in KEY_COLUMNS.items()),
]

_PART_BYTES = 4 * 2**20  # Python holds the GIL while it hands SQLite a value


class Damaged(InputError):
    """Part of a file does not hold what was written."""

    def __init__(self, path: Path, detail: object, way_out: str = "Open another copy of it.") -> None:
        super().__init__(f"{path.name} is damaged or cut short: {detail}. {way_out}")


class Transaction:
    """An open transaction that reads and writes bodies by table, run and key. A large body is stored in parts."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self.execute = connection.execute

    def check_schema(self, expected: list[str]) -> None:
        """Refuse any other table, and any view or trigger, which would run as it is read or written."""
        found = self.execute("SELECT sql FROM sqlite_master WHERE name != 'sqlite_sequence'").fetchall()
        if {sql for (sql,) in found} != set(expected):
            raise Damaged(self.path, "its tables are not those of an experiment")

    def put(self, table: Table, run: int, key: Key, body: Body) -> None:
        for part, start in enumerate(range(0, len(body), _PART_BYTES)):
            piece = memoryview(body)[start : start + _PART_BYTES]
            row = (run, key, part, row_checksum(table, run, key, part, piece), piece)
            self.execute(f"INSERT INTO {table} VALUES (NULL, ?, ?, ?, ?, ?)", row)

    def get(self, table: Table, run: int, first: Key = 0, last: Key = 2**62, *, after_id: int = 0) -> list[bytes]:
        """Return the bodies whose keys are from `first` to `last`, ordered by key and then as they were written."""
        column = KEY_COLUMNS[table]
        query = f"SELECT {column}, part, checksum, body FROM {table} WHERE run = ? AND {column} BETWEEN ? AND ?"
        found = self.execute(f"{query} AND +id > ? ORDER BY {column}, id", (run, first, last, after_id)).fetchall()
        bodies: list[list[bytes]] = []
        for key, part, checksum, piece in found:
            follows = part == 0 or (bodies and part == len(bodies[-1]))
            if not (follows and isinstance(piece, bytes) and checksum == row_checksum(table, run, key, part, piece)):
                raise Damaged(self.path, f"the {table} of run {run} fail their checksum at {column} {key}")
            if part == 0:
                bodies.append([])
            bodies[-1].append(piece)
        return [b"".join(pieces) for pieces in bodies]

    def get_one(self, table: Table, run: int, key: Key = 0) -> bytes:
        """Return the one body with this key, or raise `Damaged`."""
        bodies = self.get(table, run, key, key)
        if len(bodies) != 1:
            raise Damaged(self.path, f"the {table} of run {run} lack {KEY_COLUMNS[table]} {key}")
        return bodies[0]

    def sizes(self, table: Table, run: int) -> dict[Any, int]:
        """Return the number of bytes stored under each key, in order."""
        query = f"SELECT {KEY_COLUMNS[table]}, sum(length(body)) FROM {table} WHERE run = ? GROUP BY 1 ORDER BY 1"
        return dict(self.execute(query, (run,)).fetchall())

    def check_pages(self) -> None:
        """Refuse a file whose logs fail SQLite's own check. A write could lose rows there, and the tally hide that."""
        for table in ("edits", "measurements", "notes"):
            if self.execute(f"PRAGMA integrity_check({table})").fetchall() != [("ok",)]:
                raise Damaged(self.path, f"its table of {table} fails SQLite's check")

    def tally(self, run: int) -> tuple[int, ...]:
        """Return numbers that change when a row is lost or the edits are reordered, which no checksum shows."""
        query = "SELECT count(*) FROM {} WHERE run = ?"
        counts = [self.execute(query.format(table), (run,)).fetchone()[0] for table in ("measurements", "notes")]
        return zlib.crc32(b"".join(self.get("edits", run))), *counts

    def drop(self, table: Table, run: int, key: Key | None = None) -> None:
        """Delete the run's rows with this key, or all of them."""
        self.execute(f"DELETE FROM {table} WHERE run = ? AND coalesce({KEY_COLUMNS[table]} = ?, TRUE)", (run, key))

    def runs(self) -> list[int]:
        """Return the numbers of the file's runs, oldest first."""
        return [run for (run,) in self.execute("SELECT id FROM runs ORDER BY id").fetchall()]

    def drop_run(self, run: int) -> None:
        """Delete a run, with its rows in every table."""
        for table in KEY_COLUMNS:
            self.drop(table, run)
        self.execute("DELETE FROM runs WHERE id = ?", (run,))
        self.mark_unfinished(run, False)

    def mark_unfinished(self, run: int, is_unfinished: bool) -> None:
        """Put a run on the list that `unfinished` reads, or take it off."""
        self.execute("DELETE FROM unfinished WHERE run = ?", (run,))
        if is_unfinished:
            self.execute("INSERT INTO unfinished VALUES (?)", (run,))

    def unfinished(self) -> list[int]:
        """Return the runs that have no stop reason, without reading the others."""
        return [run for (run,) in self.execute("SELECT run FROM unfinished ORDER BY run").fetchall()]

    def has_writer(self, run: int) -> bool:
        """Return whether some process holds the run's lock, and so is recording it now."""
        return is_held(self.path, run)


def row_checksum(table: str, run: int, key: Key, part: int, body: Body) -> int:
    return zlib.crc32(body, zlib.crc32(f"{table} {run} {key} {part} ".encode()))

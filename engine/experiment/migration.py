"""Format 1 files: read as if they were format 2, and migrated by their first write. No other module knows format 1.

Format 2 adds three tables and changes the JSON of headers. Every other row stays where it is, with the checksum that it
had, so damage stays damage. A snapshot says its own layout, and is upgraded by whoever reads it.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.lock import holding, is_held, is_held_here
from trainreel.engine.experiment.tables import FORMAT_VERSION, SCHEMA, Body, Damaged, Key, Table, Transaction

_TABLES = ("headers", "outcomes", "labels", "edits", "measurements", "notes", "metrics", "snapshots", "commands")
_SCHEMA = [
    "CREATE TABLE runs (id INTEGER PRIMARY KEY AUTOINCREMENT)",
    "CREATE TABLE drafts (recipe TEXT NOT NULL)",
    *(
        f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, run INTEGER NOT NULL, step INTEGER NOT NULL, "
        "part INTEGER NOT NULL, checksum INTEGER NOT NULL, body BLOB NOT NULL)"
        for table in _TABLES
    ),
    *(f"CREATE INDEX {table}_by_step ON {table} (run, step)" for table in _TABLES),
]
_EXTENSION_PREFIX = "the extension "
_SEEDS_GROUP = b'{"kind": "seeds", "definition": {}}'
_NOT_UNDERSTOOD = (ValueError, KeyError, TypeError, AttributeError)


@contextmanager
def in_current_format(
    path: Path, connection: sqlite3.Connection, version: int, *, write: bool
) -> Iterator[Transaction]:
    """Check the file's tables, and yield the transaction that has begun on it. Commit before this context ends.

    A write migrates a format 1 file within that same transaction, so a kill, a full disk or a refusal undoes both. The
    exception is a file that another process holds: that may be the first release, which must be able to go on.
    """
    current, old = Transaction(path, connection), Format1Transaction(path, connection)
    if version == FORMAT_VERSION:
        current.check_schema(SCHEMA)
        yield current
        return
    old.check_schema(_SCHEMA)
    with ExitStack() as until_committed:
        if write and _hold(path, until_committed):
            _migrate(old, current)
            yield current
        else:
            yield old


class Format1Transaction(Transaction):
    """Shows a format 1 file as format 2. It writes only labels and commands, which both formats store alike."""

    def get(self, table: Table, run: int, first: Key = 0, last: Key = 2**62, *, after_id: int = 0) -> list[bytes]:
        if table == "groups":
            return [_SEEDS_GROUP] if first in self.sizes(table, run) else []
        bodies = super().get(table, run, first, last, after_id=after_id)
        return [_upgraded_header(body) for body in bodies] if table == "headers" else bodies

    def sizes(self, table: Table, run: int) -> dict[Any, int]:
        if table == "groups":
            names = {header["group"] for header in self.sound_headers().values() if header["group"]}
            return dict.fromkeys(sorted(names), len(_SEEDS_GROUP))
        return super().sizes(table, run)

    def put(self, table: Table, run: int, key: Key, body: Body) -> None:
        self._check_writable(table)
        super().put(table, run, key, body)

    def drop(self, table: Table, run: int, key: Key | None = None) -> None:
        self._check_writable(table)
        super().drop(table, run, key)

    def unfinished(self) -> list[int]:
        """Return the runs that are not known to have ended. That includes one whose outcome is damaged."""
        return [run for run in self.runs() if not self._has_ended(run)]

    def has_writer(self, run: int) -> bool:
        """Return whether another process holds the file. Format 1 has no lock for each run."""
        return is_held(self.path) and not is_held_here(self.path)

    def sound_headers(self) -> dict[int, dict[str, Any]]:
        """Return each run's header as format 2 has it, leaving out any that is damaged or not understood."""
        headers = {}
        for run in self.runs():
            with suppress(Damaged, *_NOT_UNDERSTOOD):
                header = json.loads(self.get_one("headers", run))
                if header["kind"] == "trained":
                    headers[run] = header
        return headers

    def _has_ended(self, run: int) -> bool:
        with suppress(Damaged, *_NOT_UNDERSTOOD):
            return json.loads(self.get_one("outcomes", run))["stop_reason"] is not None
        return False

    def _check_writable(self, table: Table) -> None:
        if table not in ("labels", "commands"):
            raise InputError(f"{self.path.name} is being trained elsewhere, in an older format. Stop that run first.")


def _hold(path: Path, stack: ExitStack) -> bool:
    """Make sure that this process holds the file's lock. Return False if another one does."""
    if is_held_here(path):
        return True
    if is_held(path):
        return False
    stack.enter_context(holding(path))
    return True


def _migrate(old: Format1Transaction, new: Transaction) -> None:
    headers, groups, unfinished = old.sound_headers(), old.sizes("groups", 0), old.unfinished()
    for statement in SCHEMA:
        if statement not in _SCHEMA:
            new.execute(statement)
    for run, header in headers.items():
        new.drop("headers", run, 0)
        new.put("headers", run, 0, json.dumps(header).encode())
    for name in groups:
        new.put("groups", 0, name, _SEEDS_GROUP)
    for run in unfinished:
        new.mark_unfinished(run, True)
    new.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _upgraded_header(body: bytes) -> bytes:
    """Return a header as format 2 has it. One that is not understood stays as it is, and its reader refuses it."""
    with suppress(*_NOT_UNDERSTOOD):
        header = json.loads(body)
        given = header.pop("given", [])
        extensions = [name for name in given if name.startswith(_EXTENSION_PREFIX)]
        group = header.pop("repeat", None)
        header |= {
            "kind": "trained",
            "given": [name for name in given if name not in extensions],
            "extensions": [name.removeprefix(_EXTENSION_PREFIX) for name in extensions],
            "group": group,
            "place": {"seed": header["recipe"]["training"]["seed"]} if group else {},
        }
        return json.dumps(header).encode()
    return body

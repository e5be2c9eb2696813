"""Creating, opening and copying a .reel file, which is one SQLite database."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePath
from typing import Literal
from urllib.parse import quote

from trainreel.engine import files
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.journal import remove_foreign_journal, remove_journals
from trainreel.engine.experiment.lock import is_held
from trainreel.engine.experiment.migration import in_current_format
from trainreel.engine.experiment.tables import FORMAT_VERSION, SCHEMA, Transaction
from trainreel.engine.experiment.tables import Damaged as Damaged

SUFFIX = ".reel"
APPLICATION_ID = 0x5265656C  # "Reel"
_BUSY_SECONDS = 60


class CannotWrite(InputError):
    """The disk is full or has gone, or the file is busy. The file is as its last commit left it."""


def uri(path: PurePath, mode: Literal["ro", "rw", "rwc"]) -> str:
    """Return the URI by which SQLite opens a file, to read, to write too, or to create it if need be.

    Separators are escaped too, so SQLite gets the name just as the system spells it. `Path.as_uri` would make the
    server of a Windows network drive the URI's host, which SQLite refuses.
    """
    return f"file:{quote(os.fsencode(path), safe='')}?mode={mode}"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path for an experiment, which takes the place of `path` only if the block succeeds."""
    with files.replacing(path) as scratch:
        yield scratch
        # Reading the old file rolls its journal back, so it is whole even if a kill comes before it is replaced.
        if Path(f"{path}-journal").exists():
            with suppress(InputError), transaction(path):
                pass
        remove_journals(path)


def create(path: Path) -> None:
    """Write an experiment with no runs, in place of any file at this path."""
    with replacing(path) as scratch, _translated(path), closing(_creating(scratch)) as connection:
        connection.executescript(
            f"PRAGMA auto_vacuum = FULL; PRAGMA application_id = {APPLICATION_ID};"
            f"PRAGMA user_version = {FORMAT_VERSION}; BEGIN; {';'.join(SCHEMA)}; COMMIT"
        )


@contextmanager
def transaction(path: Path, *, write: bool = False) -> Iterator[Transaction]:
    """Open a transaction that commits whole or not at all. Keep it short: a reader holds up the next commit."""
    with _connected(path) as connection:
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise _not_an_experiment(path)
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path.name} was saved by a newer Trainreel, in format {version}; this one reads up to "
                f"{FORMAT_VERSION}. Upgrade Trainreel to open it."
            )
        with in_current_format(path, connection, version, write=write) as opened:
            yield opened
            connection.execute("COMMIT")


def copy(path: Path, destination: Path) -> None:
    """Make a consistent copy, even of a file that is being written."""
    with _connected(path) as source:
        back_up(source, destination)


def back_up(source: sqlite3.Connection, destination: Path) -> None:
    """Copy an open database into a new file."""
    with _translated(destination), closing(_creating(destination)) as target:
        source.backup(target)


def _creating(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(uri(path, "rwc"), uri=True)


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    with existing(path):
        if Path(f"{path.resolve()}-journal").exists() and not is_held(path):
            remove_foreign_journal(path)
        # Readers open it read-write too, since only then can SQLite roll back a killed writer's journal.
        name = uri(path.resolve(), "rw")
        with closing(sqlite3.connect(name, _BUSY_SECONDS, isolation_level=None, uri=True)) as connection:
            yield connection


@contextmanager
def existing(path: Path) -> Iterator[None]:
    """Refuse a file that is missing, or that goes missing in the block, and translate SQLite's errors about it."""
    _check_exists(path)
    try:
        with _translated(path):
            yield
    except (CannotWrite, FileNotFoundError):
        _check_exists(path)  # SQLite reports a file that has been moved as one that it cannot open or write
        raise


def _check_exists(path: Path) -> None:
    if not path.is_file():
        files.refuse_other_machine(path)
        raise InputError(f"There is no experiment file {path}. Check the path.")


@contextmanager
def _translated(path: Path) -> Iterator[None]:
    """Turn SQLite's errors about this file into messages for the user."""
    try:
        yield
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            raise _not_an_experiment(path) from error
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
            raise CannotWrite(f"Cannot use {path}: {error}. Check the disk's free space and permissions.") from error
        if code == sqlite3.SQLITE_BUSY:
            raise CannotWrite(f"Another program keeps {path.name} busy. Close it, and try again.") from error
        raise Damaged(path, error) from error


def _not_an_experiment(path: Path) -> InputError:
    return InputError(f"{path.name} is not a Trainreel experiment. Choose a {SUFFIX} file that Trainreel wrote.")

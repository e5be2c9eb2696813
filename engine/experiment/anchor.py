"""Keeping hold of an experiment's file, whatever happens to its name."""

import os
import sqlite3
import weakref
from contextlib import suppress
from pathlib import Path

from trainreel.engine.errors import InputError
from trainreel.engine.experiment import store
from trainreel.engine.experiment.store import CannotWrite

_RUN_CHECKSUMS = "SELECT run, checksum FROM headers UNION ALL SELECT run, checksum FROM outcomes"


class FileGone(CannotWrite):
    """An open experiment's name no longer leads to its file."""

    def __init__(self, fact: str, way_out: str = "Put it back, or use Save as.") -> None:
        super().__init__(f"{fact} {way_out}".strip())
        self.fact = fact


class Anchor:
    """Holds a file open, so that it can be told from another of its name, and be read once it is renamed or deleted.

    It lets go when it is dropped. Until then, Windows refuses to rename or delete the file.
    """

    def __init__(self, path: Path) -> None:
        self.home = path.resolve()
        """The file's absolute path when it was opened, which holds even if the working folder changes."""
        self._path = path
        # Closing a plain handle would drop SQLite's locks, so this is a connection.
        # It is read-only, so that it never plays back the journal of another file with this name.
        with store.existing(path):
            self._connection = sqlite3.connect(store.uri(self.home, "ro"), uri=True, check_same_thread=False)
            weakref.finalize(self, self._connection.close)
            self._identity = path.stat()

    @property
    def is_in_place(self) -> bool:
        """Whether its path still leads to the file that is held open."""
        with suppress(OSError):
            return os.path.samestat(self._path.stat(), self._identity)
        return False

    def matches_file_in_place(self) -> bool:
        """Return whether the file of that name has the same runs in the same state, as a copy that was put back has."""
        with suppress(InputError, OSError, sqlite3.Error), store.transaction(self._path) as transaction:
            return transaction.execute(_RUN_CHECKSUMS).fetchall() == self._connection.execute(_RUN_CHECKSUMS).fetchall()
        return False

    def loss(self) -> FileGone:
        """Return the error that says what has become of the file."""
        name = self._path.name
        if os.path.lexists(self._path):
            return FileGone(f"Another file has taken the place of {name}.")
        return FileGone(f"{name}, or its folder, has been renamed, moved or deleted.")

    def copy(self, destination: Path) -> None:
        """Copy the file that is held open, whatever its name is now."""
        store.back_up(self._connection, destination)

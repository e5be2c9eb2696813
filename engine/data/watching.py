"""Noticing that a data file has changed between being opened and being read."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from trainreel.engine.arrays import Values
from trainreel.engine.data.source import Array
from trainreel.engine.errors import InputError
from trainreel.engine.file_names import readable


class FileChanged(InputError):
    """A data file is no longer as it was when it was opened. Nothing that was read from it since has been used."""


def file_state(path: Path) -> int | None:
    """Return a number that changes when a file is written to or replaced, or None if the file is not there."""
    try:
        stat = path.stat()
    except OSError:
        return None
    # A copy can keep the old size and modification time, but not the time of the last change of status.
    return hash((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


def refuse_if_changed(path: Path, state: int | None) -> None:
    """Raise `FileChanged` unless the file is still in the `state` that `file_state` gave."""
    if (now := file_state(path)) != state:
        raise FileChanged(
            f"{readable(path)} was {'deleted or moved' if now is None else 'changed or replaced'} while it was in use. "
            "Put it back as it was and resume, or start again to use the data as it is now."
        )


class WatchedFiles:
    """The state of some files, against which later reads are checked. Make it before anything is read from them."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._states = {path: file_state(path) for path in paths}

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Raise `FileChanged` after the block, and in place of any error in it, if a file has changed by then."""
        try:
            yield
        finally:
            self._check()

    def guard(self, array: Array) -> Array:
        """Return the array, with a read that cannot be completed once a file has changed.

        Only the first and last pieces of a read are checked, which makes it free: a shuffle buffer or a split's score
        is not used before its last piece has come.
        """

        def read(ranges: Sequence[slice]) -> Iterator[Values]:
            try:
                for number, values in enumerate(array.read(ranges), 1):
                    if number in (1, len(ranges)):
                        self._check()
                    yield values
            except Exception:
                self._check()
                raise

        return replace(array, read=read)

    def _check(self) -> None:
        for path, state in self._states.items():
            refuse_if_changed(path, state)

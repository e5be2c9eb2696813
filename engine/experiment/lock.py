"""OS locks, which end with their process: one for the process that writes a file, and one for each live run."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.journal import remove_foreign_journal
from trainreel.engine.files import refuse_other_machine

_PATIENCE_SECONDS = 0.5  # long enough to outwait an `is_held` in another process
_held_here: set[Path] = set()


def check_folder_of(path: Path) -> None:
    """Raise `InputError` unless the folder that this file is to be in exists."""
    if not path.resolve().parent.is_dir():
        refuse_other_machine(path)
        raise InputError(f"There is no folder {path.parent}. Create it, or choose another place.")


@contextmanager
def holding(path: Path, run: int | None = None) -> Iterator[None]:
    """Hold the lock of this file, or of one of its runs."""
    check_folder_of(path)
    file = _lock_file(path, run)
    lock = FileLock(file, timeout=_PATIENCE_SECONDS, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{path.name} is being trained elsewhere. Stop that run, or use another file.") from None
    except OSError as error:
        raise InputError(f"Cannot write beside {path}: {error.strerror}. Choose another place.") from error
    _held_here.add(file)
    try:
        if run is None:
            remove_foreign_journal(path)
        yield
    finally:
        _held_here.discard(file)
        with suppress(OSError):  # Windows refuses, and there filelock removes the file itself
            file.unlink()
        lock.release()


@contextmanager
def moving_lock(held: ExitStack, old: Path, new: Path, run: int | None = None) -> Iterator[None]:
    """Hold the new place's lock too. If the block succeeds, `held` keeps that one in place of the old place's."""
    if old.resolve() == new.resolve():
        if not is_held(new, run):  # the lock's file went with its folder
            held.close()
            held.enter_context(holding(new, run))
        yield
        return
    with ExitStack() as lock:
        lock.enter_context(holding(new, run))
        yield
        held.close()
        held.enter_context(lock.pop_all())


def is_held(path: Path, run: int | None = None) -> bool:
    """Return whether any process, this one included, holds the lock of this file or of one of its runs."""
    if not _lock_file(path, run).exists():
        return False
    with suppress(PermissionError, Timeout), FileLock(_lock_file(path, run), timeout=0):
        return False
    return True


def is_held_here(path: Path) -> bool:
    """Return whether this process holds the file's lock."""
    return _lock_file(path) in _held_here


def _lock_file(path: Path, run: int | None = None) -> Path:
    # Not the database itself: closing any handle on it would drop SQLite's own POSIX locks.
    return Path(f"{path.resolve()}.lock" if run is None else f"{path.resolve()}.{run}.lock")

"""One trainer at a time holds a file, by an OS lock that ends with its process."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from trainreel.engine.errors import InputError

_PATIENCE_SECONDS = 0.5  # long enough to outwait an `is_held` in another process


@contextmanager
def holding(path: Path) -> Iterator[None]:
    if not path.resolve().parent.is_dir():
        raise InputError(f"There is no folder {path.parent}. Create it, or choose another place.")
    lock = FileLock(_beside(path), timeout=_PATIENCE_SECONDS, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{path.name} is being trained elsewhere. Stop that run, or use another file.") from None
    except OSError as error:
        raise InputError(f"Cannot write beside {path}: {error.strerror}. Choose another place.") from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows refuses, and there filelock removes the file itself
            Path(lock.lock_file).unlink()
        lock.release()


def is_held(path: Path) -> bool:
    if not _beside(path).exists():
        return False
    with suppress(PermissionError):
        try:
            with FileLock(_beside(path), timeout=0):
                return False
        except Timeout:
            pass
    return True


def _beside(path: Path) -> Path:
    # Not the database itself: closing any handle on it would drop SQLite's own POSIX locks.
    real = path.resolve()
    return real.with_name(f"{real.name}.lock")

"""Reading text and replacing files, the same way everywhere."""

import errno
import locale
import os
import re
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import chardet
from filelock import FileLock

from trainreel.engine.errors import InputError, byte_size

_SCRATCH_PREFIX = ".trainreel-"
_ABANDONED_AFTER_SECONDS = 24 * 3600
_open_scratch_folders: set[Path] = set()


def stamp(path: Path) -> tuple[str, int, int, int]:
    """Return a file's path, size and times, which together change when the file does."""
    stat = path.stat()
    return str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def guess_encoding(content: bytes, *, is_prose: bool = True) -> str:
    """Return the encoding of a text. Anything but prose has too few letters to tell more than the usual ones apart."""
    usual = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", locale.getencoding()]
    found = chardet.detect(
        content,
        encoding_era=chardet.EncodingEra.MODERN_WEB if is_prose else chardet.EncodingEra.ALL,
        include_encodings=None if is_prose else usual,
        max_bytes=len(content) + 1,
    )
    return found["encoding"] or "utf-8"


def read_text(path: Path, limit: int, encoding: str = "auto", *, is_prose: bool = True) -> str:
    """Return a file's text, in whatever encoding it was saved, with `\\n` line ends. `limit` is in bytes."""
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path} is larger than {byte_size(limit)}, the limit for such a file. Shorten it.")
        content = path.read_bytes()
        text = content.decode(guess_encoding(content, is_prose=is_prose) if encoding == "auto" else encoding)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not readable text. Save it as UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def quoted_for_shell(word: str) -> str:
    """Return a path or a value as one word of a command to paste. Windows' prompt knows only double quotes."""
    quoted = shlex.quote(word)
    return '"{}"'.format(word.replace('"', '""')) if os.name == "nt" and quoted != word else quoted


@contextmanager
def replacing(path: Path, *, make_folder: bool = False) -> Iterator[Path]:
    """Yield a scratch path to write to, which takes the place of `path` only if the block succeeds.

    Any exception, Ctrl+C included, leaves nothing behind. What a kill leaves goes with the next write to that folder.
    """
    try:
        with ExitStack() as undo:
            for folder in reversed(path.parents) if make_folder else ():
                if not folder.is_dir():
                    folder.mkdir(exist_ok=True)
                    undo.callback(_remove_if_empty, folder)
            with _scratch_folder(path.parent) as folder:
                scratch = folder / path.name
                yield scratch
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
                scratch.replace(path)
    except OSError as error:
        way_out = "Free some space, or choose" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Choose"
        raise InputError(f"Cannot write {path}: {error.strerror or error}. {way_out} another place.") from error


def remove_scratch_folders() -> None:
    """Remove the scratch folders that any thread has open. It is for a process that must end without unwinding."""
    for folder in _open_scratch_folders.copy():
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield an empty folder. Its lock ends with the process, which tells other writers when it may be removed."""
    for other in parent.glob(f"{_SCRATCH_PREFIX}*"):
        if _is_abandoned(other):
            shutil.rmtree(other, ignore_errors=True)
    with TemporaryDirectory(dir=parent, prefix=_SCRATCH_PREFIX) as name, ExitStack() as cleanup:
        folder = Path(name)
        _open_scratch_folders.add(folder)
        cleanup.callback(_open_scratch_folders.discard, folder)
        with suppress(OSError, NotImplementedError):  # some network drives have no locks
            cleanup.enter_context(FileLock(folder / "lock"))
            (folder / "locked").touch()
        (folder / "new").mkdir()
        yield folder / "new"


def _is_abandoned(folder: Path) -> bool:
    with suppress(OSError, NotImplementedError):  # filelock's Timeout is an OSError
        if not (folder / "locked").exists():  # it is being made just now, or its writer had no lock
            is_ours = re.fullmatch(r"\w{8}", folder.name.removeprefix(_SCRATCH_PREFIX)) is not None
            return is_ours and time.time() - folder.stat().st_mtime > _ABANDONED_AFTER_SECONDS
        with FileLock(folder / "lock", timeout=0):
            return True
    return False


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()

"""Reading text and replacing files, the same way everywhere."""

import errno
import locale
import os
import re
import secrets
import shlex
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import chardet
from filelock import FileLock

from trainreel.engine.errors import InputError, byte_size

_SCRATCH_PREFIX = ".trainreel-"
_SCRATCH_NAME = re.compile(r"\.trainreel-\w{8}(\.part|\.lock)?")
_ABANDONED_AFTER_SECONDS = 24 * 3600
_SCP_PLACE = re.compile(r"((?:\w[\w.+-]*@)?\w[\w.-]+)(?<!\.py):(?!//)(.+)", re.ASCII)
"""`host:path`. One letter before the colon is a Windows drive, and `file.py:name` is a model."""
_open_scratches: set[Path] = set()


def stamp(path: Path) -> tuple[str, int, int, int]:
    """Return a file's path, size and times, which together change when the file does."""
    stat = path.stat()
    return str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def guess_encoding(content: bytes, *, is_prose: bool = True) -> str:
    """Return the encoding of a text. Anything but prose has too few letters to tell more than the usual ones apart."""
    if not is_prose and content.isascii() and b"\0" not in content:  # asking chardet is slow for many small tables
        return "ascii"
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
    refuse_address(path)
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


def scp_as_address(text: str) -> str | None:
    """Return the `ssh://` address of a place that is written as scp has it, or None for any other text."""
    found = _SCP_PLACE.fullmatch(text)
    if found is None or found[1].lower() == "ssh":
        return None
    machine, path = found.groups()
    return f"ssh://{machine}{path}" if path.startswith("/") else f"ssh://{machine}/~/{path.removeprefix('~/')}"


def refuse_address(path: Path) -> None:
    """Raise `InputError` if a path was made from an `ssh://` address, and perhaps made absolute since."""
    for folder in path.parents:
        if folder.name.lower() == "ssh:" and not folder.exists():
            machine, _, there = path.relative_to(folder).as_posix().partition("/")
            host = f"ssh://{machine}" if ":" in machine else machine  # only in this form does ssh take a port
            there = there.removeprefix("~/") if there.startswith("~/") else f"/{there}"
            raise InputError(
                f"Only `trainreel open` takes an ssh:// address. Do this on that machine, with the path {there}, as in "
                f"`ssh {host} trainreel steer …`, or open the experiment and fetch a copy with Save as."
            )


def refuse_other_machine(missing: Path) -> None:
    """Raise `InputError` if a path that leads nowhere here looks like a place on another machine."""
    refuse_address(missing)
    typed = missing.relative_to(Path.cwd()) if missing.is_relative_to(Path.cwd()) else missing
    if address := scp_as_address(typed.as_posix()):
        raise InputError(
            f"There is no {typed} here. If it is on another machine, write it as {address}. "
            "Only `trainreel open` takes such an address."
        )


def quoted_for_shell(word: str) -> str:
    """Return a path or a value as one word of a command to paste. Windows' prompt knows only double quotes."""
    quoted = shlex.quote(word)
    return '"{}"'.format(word.replace('"', '""')) if os.name == "nt" and quoted != word else quoted


def pip_install() -> str:
    """Return how a command starts that installs into this very Python, which a bare `pip` may not."""
    return "pip install" if getattr(sys, "frozen", False) else f"{quoted_for_shell(sys.executable)} -m pip install"


@contextmanager
def replacing(path: Path, *, make_folder: bool = False) -> Iterator[Path]:
    """Yield a scratch path beside `path` to write to, which takes its place only if the block succeeds.

    The scratch has a suffix of its own, so that nothing takes it for data or for an experiment.
    Any exception, Ctrl+C included, leaves nothing behind. What a kill leaves goes with the next write to that folder.
    """
    refuse_address(path)
    try:
        with ExitStack() as undo:
            for folder in reversed(path.parents) if make_folder else ():
                if not folder.is_dir():
                    folder.mkdir(exist_ok=True)
                    undo.callback(_remove_if_empty, folder)
            with _scratch_beside(path) as scratch:
                yield scratch
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
                scratch.replace(path)
    except OSError as error:
        way_out = "Free some space, or choose" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Choose"
        raise InputError(f"Cannot write {path}: {error.strerror or error}. {way_out} another place.") from error


def remove_scratch_files() -> None:
    """Remove the scratch files that any thread has open. It is for a process that must end without unwinding."""
    for scratch in _open_scratches.copy():
        _remove_scratch(scratch)


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    """Yield a free name. Its lock ends with the process, which tells other writers when it may be removed.

    `tempfile` will not do. On Windows, what it makes is its owner's alone, even once moved into a shared folder, and
    in a folder that cannot be written it tries two billion names.
    """
    _remove_abandoned(path.parent)
    scratch = path.parent / f"{_SCRATCH_PREFIX}{secrets.token_hex(4)}.part"
    lock = _lock_of(scratch)
    lock.touch(exist_ok=False)
    with ExitStack() as cleanup:
        cleanup.callback(_remove_scratch, scratch)
        _open_scratches.add(scratch)
        cleanup.callback(_open_scratches.discard, scratch)
        try:
            cleanup.enter_context(FileLock(lock, timeout=0))
        except (OSError, NotImplementedError):  # some network drives have no locks
            lock.unlink(missing_ok=True)
        try:
            yield scratch
        except InputError as error:  # the user knows the file by the name that they gave it
            error.args = (str(error).replace(scratch.name, path.name),)
            raise


def _lock_of(scratch: Path) -> Path:
    return scratch.with_suffix(".lock")


def _remove_scratch(scratch: Path) -> None:
    """Remove a scratch file, its lock, and whatever its writer kept beside it, such as SQLite's journal."""
    for file in (scratch, Path(f"{scratch}-journal"), Path(f"{scratch}.lock"), _lock_of(scratch)):
        with suppress(OSError):
            file.unlink()


def _remove_abandoned(folder: Path) -> None:
    for path in list(folder.glob(f"{_SCRATCH_PREFIX}*")):
        with suppress(OSError, NotImplementedError):  # filelock's Timeout is an OSError
            if _SCRATCH_NAME.fullmatch(path.name) and _is_abandoned(path):
                _remove_scratch(path.with_suffix(".part"))
                if not path.suffix:  # the first release wrote in a folder
                    shutil.rmtree(path, ignore_errors=True)


def _is_abandoned(path: Path) -> bool:
    """Say whether nobody writes there any more. A lock is held before its scratch file is made."""
    if _lock_of(path).exists() and path.with_suffix(".part").exists():
        with FileLock(_lock_of(path), timeout=0):
            return True
    return time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()

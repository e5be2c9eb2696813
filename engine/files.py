"""Reading text and replacing files, the same way everywhere."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import chardet

from trainreel.engine.errors import InputError, byte_size


def stamp(path: Path) -> tuple[str, int, int, int]:
    """Return a file's path, size and times, which together change when the file does."""
    stat = path.stat()
    return str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def decode(content: bytes, errors: str = "strict") -> str:
    found = chardet.detect(content, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(content) + 1)
    return content.decode(found["encoding"] or "utf-8", errors)


def read_text(path: Path, limit: int) -> str:
    """Return a file's text, in whatever encoding it was saved, with `\\n` line ends. `limit` is in bytes."""
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path} is larger than {byte_size(limit)}, the limit for such a file. Shorten it.")
        text = decode(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not readable text. Save it as UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def replacing(path: Path, *, make_folder: bool = False) -> Iterator[Path]:
    """Yield a scratch path to write to, which takes the place of `path` only if the block succeeds."""
    try:
        if make_folder:
            path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent, prefix=".trainreel-") as folder:
            scratch = Path(folder, path.name)
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error

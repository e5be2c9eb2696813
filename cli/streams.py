"""Standard output and error as the commands write to them: with control characters escaped, and safe to close."""

import errno
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO, cast

from trainreel.engine.errors import escaped

_READER_HAS_GONE = (errno.EPIPE, errno.EIO)  # a closed pipe, as after `| head`, and a closed terminal


class _Stream:
    """A text stream that passes every call on to another."""

    def __init__(self, inner: TextIO) -> None:
        self.inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)


class _Escaping(_Stream):
    """A stream in which no name from a user's file can move the cursor, or retitle the terminal."""

    def write(self, text: str) -> int:
        self.inner.write(escaped(text))
        return len(text)


class _Droppable(_Stream):
    """A stream that drops what is written once its reader has gone. With `is_log`, it does so after any error."""

    def __init__(self, inner: TextIO, *, is_log: bool) -> None:
        super().__init__(inner)
        self.on_closed_pipe: Callable[[], None] = lambda: None
        self._is_log = is_log

    def write(self, text: str) -> int:
        with self._dropping():
            self.inner.write(text)
        return len(text)

    def flush(self) -> None:
        with self._dropping():
            self.inner.flush()

    @contextmanager
    def _dropping(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Python flushes the stream again as it exits, and would then complain.
            with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self.inner.fileno())
            if error.errno == errno.EPIPE:
                self.on_closed_pipe()
            elif not self._is_log and error.errno not in _READER_HAS_GONE:
                raise


@contextmanager
def guarded_streams() -> Iterator[None]:
    """Guard both standard streams for the length of a command."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class's name must not fail in a narrow encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    with redirect_stdout(_guarded(sys.stdout, is_log=False)), redirect_stderr(_guarded(sys.stderr, is_log=True)):
        yield


def say(text: str) -> None:
    """Print a line that is not part of the result, on standard error."""
    print(text, file=sys.stderr, flush=True)


def unescaped(stream: TextIO) -> TextIO:
    """Return the stream for a writer that draws with control characters, and escapes users' names itself."""
    given: object = stream
    return given.inner if isinstance(given, _Escaping) else stream


@contextmanager
def printing_to_log(on_closed_pipe: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Send what a user's code prints to standard error, where it spoils no JSON, with its colours and bars intact."""
    log: Any = unescaped(sys.stderr)
    if isinstance(log, _Droppable):
        log.on_closed_pipe = on_closed_pipe
    with redirect_stdout(cast(TextIO, log)), redirect_stderr(cast(TextIO, log)):
        yield


def _guarded(stream: TextIO | None, *, is_log: bool) -> TextIO:
    """Return a standard stream with both guards. It is None in a program that was started without it."""
    droppable = _Droppable(stream or io.StringIO(), is_log=is_log)
    return cast(TextIO, _Escaping(cast(TextIO, droppable)))

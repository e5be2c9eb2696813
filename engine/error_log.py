"""A log of unexpected errors, for a user to attach to a bug report. It never leaves the machine by itself."""

import faulthandler
import platform
import traceback
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from platformdirs import user_log_path

from trainreel.engine.errors import Cancelled, CheckFailed, InputError

MAX_BYTES = 2**20


def log_path() -> Path:
    return user_log_path("trainreel", appauthor=False) / "errors.log"


def logged(error: BaseException) -> str:
    """Write an unexpected error to the log, and return a sentence that says where. An expected one gives ""."""
    if isinstance(error, InputError | CheckFailed | Cancelled | SystemExit | KeyboardInterrupt):
        return ""
    from importlib.metadata import version  # it is slow to import, and every command imports this module

    versions = ", ".join(f"{name} {version(name)}" for name in ("trainreel", "torch", "numpy"))
    heading = f"{datetime.now().astimezone():%F %T %z}: {versions}, Python {platform.python_version()}"
    entry = f"\n{heading}, {platform.platform()}\n{''.join(traceback.format_exception(error))}"
    with suppress(OSError):  # the disk may be what is wrong
        with _trimmed_log().open("a", encoding="utf-8", errors="backslashreplace") as log:
            log.write(entry)
        return f"\nTo report this, attach {log_path()}."
    return ""


def log_hard_crashes() -> None:
    """Have a crash in native code leave each thread's traceback in the log."""
    with suppress(OSError):
        faulthandler.enable(_trimmed_log().open("a"))


def _trimmed_log() -> Path:
    path = log_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and path.stat().st_size > MAX_BYTES:
        path.write_bytes(path.read_bytes()[-MAX_BYTES // 2 :])
    return path

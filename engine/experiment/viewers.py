"""Whether a window of this user's has an experiment open, so that a script that is run again opens no second one."""

import hashlib
import os
from contextlib import ExitStack, suppress
from pathlib import Path

from platformdirs import user_cache_path

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.lock import holding, is_held


def mark_as_shown(path: Path) -> ExitStack:
    """Say that this process shows the experiment, until the result is closed. That is never worth an error."""
    marked = ExitStack()
    with suppress(OSError, InputError):
        if not is_shown(path):
            _mark(path).parent.mkdir(parents=True, exist_ok=True)
            marked.enter_context(holding(_mark(path)))
    return marked


def is_shown(path: Path) -> bool:
    return is_held(_mark(path))


def _mark(path: Path) -> Path:
    """Return the name that is locked. It is not beside the experiment, whose folder viewing must not change."""
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:24]
    return user_cache_path("trainreel", appauthor=False) / "shown" / name

"""The folder where experiments wait until the user gives them a name."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from platformdirs import user_data_path

from trainreel.engine.experiment.lock import is_held
from trainreel.engine.experiment.store import SUFFIX


def new_unsaved_path(title: str) -> Path:
    name = re.sub(r"[^\w-]+", "-", title)[:40]
    _unsaved_folder().mkdir(parents=True, exist_ok=True)
    return _unsaved_folder() / f"{name} {datetime.now():%Y-%m-%d %H.%M.%S.%f}{SUFFIX}"


def is_unsaved(path: Path) -> bool:
    return path.parent == _unsaved_folder()


def unsaved_title(path: Path) -> str:
    return re.sub(r" (\d{4}-\d\d-\d\d \d\d)\.(\d\d)[.\d]*$", r", \1:\2", path.stem)


def unsaved_experiments() -> list[Path]:
    """Return the unsaved experiments, newest first, without those that another window is training."""
    return newest_first([path for path in _unsaved_folder().glob(f"*{SUFFIX}") if not is_held(path)])


def newest_first(paths: list[Path]) -> list[Path]:
    changed_at = {}
    for path in paths:
        with suppress(FileNotFoundError):  # a Save as may be moving it just now
            changed_at[path] = path.stat().st_mtime
    return sorted(changed_at, key=changed_at.__getitem__, reverse=True)


def _unsaved_folder() -> Path:
    return user_data_path("trainreel", appauthor=False) / "unsaved"

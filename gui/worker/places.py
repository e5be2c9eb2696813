"""Where the window keeps things between launches: unsaved experiments, recent files and its layout."""

import re
from datetime import datetime
from pathlib import Path

from platformdirs import user_config_path, user_data_path
from PySide6.QtCore import QSettings

from trainreel.engine.experiment.lock import is_held
from trainreel.engine.experiment.store import SUFFIX

_RECENT_FILES = 8


def preferences() -> QSettings:
    return QSettings(str(user_config_path("trainreel", appauthor=False) / "window.ini"), QSettings.Format.IniFormat)


def new_unsaved_path(title: str) -> Path:
    name = re.sub(r"[^\w-]+", "-", title)[:40]
    _unsaved_folder().mkdir(parents=True, exist_ok=True)
    return _unsaved_folder() / f"{name} {datetime.now():%Y-%m-%d %H.%M.%S.%f}{SUFFIX}"


def is_unsaved(path: Path) -> bool:
    return path.parent == _unsaved_folder()


def unsaved_title(path: Path) -> str:
    return re.sub(r" (\d{4}-\d\d-\d\d \d\d)\.(\d\d)[.\d]*$", r", \1:\2", path.stem)


def unsaved_experiments() -> list[Path]:
    """The newest first, without those that another window is training."""
    found = [path for path in _unsaved_folder().glob(f"*{SUFFIX}") if not is_held(path)]
    return sorted(found, key=lambda path: path.stat().st_mtime, reverse=True)


def recent_files() -> list[Path]:
    listed = str(preferences().value("recent", "")).split("\n")
    return [Path(line) for line in listed if line and Path(line).is_file()]


def remember_file(path: Path) -> None:
    if not is_unsaved(path):
        paths = dict.fromkeys([path.resolve(), *recent_files()])
        preferences().setValue("recent", "\n".join(map(str, list(paths)[:_RECENT_FILES])))


def _unsaved_folder() -> Path:
    return user_data_path("trainreel", appauthor=False) / "unsaved"

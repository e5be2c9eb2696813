"""What the window remembers between launches: its layout, its theme and recent files."""

from pathlib import Path

from platformdirs import user_config_path
from PySide6.QtCore import QSettings

_RECENT_FILES = 8


def preferences() -> QSettings:
    return QSettings(str(user_config_path("trainreel", appauthor=False) / "window.ini"), QSettings.Format.IniFormat)


def recent_files() -> list[Path]:
    listed = str(preferences().value("recent", "")).split("\n")
    return [Path(line) for line in listed if line and Path(line).is_file()]


def remember_file(path: Path) -> None:
    paths = dict.fromkeys([path.resolve(), *recent_files()])
    preferences().setValue("recent", "\n".join(map(str, list(paths)[:_RECENT_FILES])))

"""What the window remembers between launches: its layout, its theme and recent files."""

from contextlib import suppress
from pathlib import Path

from platformdirs import user_config_path
from PySide6.QtCore import QSettings

from trainreel.engine.errors import InputError
from trainreel.engine.remote.address import Address, is_address

_RECENT_FILES = 8


def preferences() -> QSettings:
    return QSettings(str(user_config_path("trainreel", appauthor=False) / "window.ini"), QSettings.Format.IniFormat)


def recent_places() -> list[Path | Address]:
    """Return the experiments that were opened last, here or on other machines."""
    places: list[Path | Address] = []
    for line in str(preferences().value("recent", "")).split("\n"):
        if is_address(line):
            with suppress(InputError):
                places.append(Address.parse(line))
        elif line and Path(line).is_file():
            places.append(Path(line))
    return places


def recent_files() -> list[Path]:
    return [place for place in recent_places() if isinstance(place, Path)]


def remember_file(place: Path | Address) -> None:
    places = dict.fromkeys([place.resolve() if isinstance(place, Path) else place, *recent_places()])
    preferences().setValue("recent", "\n".join(map(str, list(places)[:_RECENT_FILES])))

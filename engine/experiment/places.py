"""Where an experiment is kept when the user has given it no place, or has taken its place away."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

from platformdirs import user_data_path

from trainreel.engine.experiment.store import SUFFIX


def unsaved_folder() -> Path:
    """Return the folder whose experiments the start page lists."""
    return user_data_path("trainreel", appauthor=False) / "unsaved"


def places_to_recover(lost: Path) -> Iterator[Path]:
    """Yield free names for an experiment whose file has gone: beside it, and then in the user's data folder."""
    if lost.parent.is_dir():
        yield _free_name(lost.parent, lost.stem)
    unsaved_folder().mkdir(parents=True, exist_ok=True)
    yield _free_name(unsaved_folder(), lost.stem)


def _free_name(folder: Path, stem: str) -> Path:
    paths = (folder / f"{stem}-recovered{'' if number == 1 else f'-{number}'}{SUFFIX}" for number in count(1))
    return next(path for path in paths if not path.exists())

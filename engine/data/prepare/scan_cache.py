"""A cache on disk for scans of streamed data, which are too slow to repeat."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import cast
from zipfile import BadZipFile

import numpy as np
from platformdirs import user_cache_path

from trainreel.engine.data.description import SPLITS, DataDescription
from trainreel.engine.data.prepare.scan import Scanned
from trainreel.engine.errors import InputError
from trainreel.engine.files import replacing, stamp
from trainreel.engine.settings.recipe import Recipe

MAX_ENTRIES = 50


def scan_key(recipe: Recipe, files: Iterable[Path]) -> str:
    """Return a hash of all that a scan depends on: the version, the data's settings, the seed and the files."""
    stamps = [stamp(path) for path in files]
    settings = recipe.data.model_dump_json(exclude={"memory_mb"})
    return hashlib.sha256(repr((version("trainreel"), settings, recipe.training.seed, stamps)).encode()).hexdigest()


def recall(key: str) -> Scanned | None:
    try:
        with _entry(key).open("rb") as file, np.load(file) as saved:
            description = DataDescription.model_validate_json(saved["report"].tobytes())
            return Scanned(description, {split: cast(np.ndarray, saved[split]) for split in SPLITS if split in saved})
    except (OSError, EOFError, ValueError, KeyError, BadZipFile):
        return None


def remember(key: str, scanned: Scanned) -> None:
    """Store a scan, and delete the oldest. A cache that cannot be written costs only time, so failure is silent."""
    entry = _entry(key)
    description = np.frombuffer(scanned.description.model_dump_json().encode(), np.uint8)
    assignments = {str(split): assignment for split, assignment in scanned.assignments.items()}
    with suppress(OSError, InputError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with replacing(entry) as scratch:
            np.savez(scratch, allow_pickle=False, report=description, **assignments)
        for old in sorted(entry.parent.glob("*.npz"), key=lambda path: path.stat().st_mtime)[:-MAX_ENTRIES]:
            old.unlink()


def _entry(key: str) -> Path:
    return user_cache_path("trainreel", appauthor=False) / "scans" / f"{key}.npz"

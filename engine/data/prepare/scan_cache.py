"""The cache of the scans of streamed data, which spares a second run the pass over all its rows."""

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
from trainreel.engine.data.reading import Reading
from trainreel.engine.errors import InputError
from trainreel.engine.files import replacing, stamp

MAX_CACHED_SCANS = 50


def scan_key(settings: Reading, seed: int, files: Iterable[Path]) -> str:
    """Return a hash of all that a scan depends on: the version, the data's settings, the split's seed and the files."""
    stamps = [stamp(path) for path in files]
    reading = settings.model_dump_json(exclude={"memory_mb"})
    return hashlib.sha256(repr((version("trainreel"), reading, seed, stamps)).encode()).hexdigest()


def load_scan(key: str) -> Scanned | None:
    try:
        with _cache_file(key).open("rb") as file, np.load(file) as saved:
            description = DataDescription.model_validate_json(saved["report"].tobytes())
            return Scanned(description, {split: cast(np.ndarray, saved[split]) for split in SPLITS if split in saved})
    except (OSError, EOFError, ValueError, KeyError, BadZipFile):
        return None


def save_scan(key: str, scanned: Scanned) -> None:
    """Store a scan, and delete the oldest. A cache that cannot be written costs only time, so failure is silent."""
    entry = _cache_file(key)
    description = np.frombuffer(scanned.description.model_dump_json().encode(), np.uint8)
    assignments = {str(split): assignment for split, assignment in scanned.assignments.items()}
    with suppress(OSError, InputError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with replacing(entry) as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, report=description, **assignments)
        for old in sorted(entry.parent.glob("*.npz"), key=lambda path: path.stat().st_mtime)[:-MAX_CACHED_SCANS]:
            old.unlink()


def _cache_file(key: str) -> Path:
    return user_cache_path("trainreel", appauthor=False) / "scans" / f"{key}.npz"

"""A sweep's experiment file, which is made only once a run has been built."""

import threading
from pathlib import Path

from trainreel.engine.experiment import store
from trainreel.engine.experiment.anchor import Anchor, FileGone
from trainreel.engine.experiment.reel import Reel


class SweepFile:
    """The one file that all of a sweep's runs go into. Any thread may call it."""

    def __init__(self, path: Path) -> None:
        self.reel = Reel(path)
        self._anchor = Anchor(path) if path.exists() else None
        self._lock = threading.Lock()

    def ready(self) -> Path:
        """Return the path to write to. A file that has gone is not made anew, nor is another of its name taken."""
        path = self.reel.path
        with self._lock:
            if self._anchor is None:
                store.create(path)
                self._anchor = Anchor(path)
            elif not self._anchor.is_in_place:
                raise FileGone(self._anchor.loss().fact, "Resume the sweep from where the file is now.")
        return path

    def close(self) -> None:
        self._anchor = None  # Windows keeps a file that is open from being renamed or deleted

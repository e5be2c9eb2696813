"""Importing the logs in a folder, and importing again what they have gained."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from trainreel.engine.errors import InputError
from trainreel.engine.experiment import store
from trainreel.engine.experiment.lock import check_folder_of, holding
from trainreel.engine.experiment.reel import Reel, check_experiment_name
from trainreel.engine.experiment.tables import Damaged
from trainreel.engine.files import stamp
from trainreel.engine.logs.csv_logs import read_csv
from trainreel.engine.logs.event_files import NeedsTensorBoard, read_events
from trainreel.engine.logs.finding import CSV_NAME, Log, find_logs
from trainreel.engine.logs.points import Bookmark, Points
from trainreel.engine.logs.storing import LogWrite, StoredLog, agree, stored_logs
from trainreel.engine.progress import ProgressCallback, ignore_progress

_LEAST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 30.0
_BUSY_SHARE = 0.1
"""The share of the time that following may take. A folder that is slow to look through is looked at less often."""


@dataclass
class Imported:
    """What one look at a folder found."""

    runs: list[int] = field(default_factory=list)
    """The runs of all its logs."""
    changed: list[int] = field(default_factory=list)
    """The runs that are new, or have changed."""
    warnings: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    """Those of the warnings that say why a log has just been refused. No run's notes have them."""

    def then(self, later: "Imported") -> "Imported":
        """Return what this look and a later one have found together."""
        changed = [run for run in later.runs if run in self.changed or run in later.changed]
        return Imported(later.runs, changed, later.warnings)


def pause_after(seconds: float) -> float:
    """Return how long a follower waits after a look that took this long."""
    return min(max(seconds / _BUSY_SHARE, _LEAST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)


class Importer:
    """Brings the logs under one path into an experiment. Each `update` opens only the logs that have changed."""

    def __init__(self, root: Path, *, since: float | None = None) -> None:
        """With `since`, a log that has no run and has not been written since that time is left alone."""
        self.root = root
        self._since = since
        self._states: dict[Path, object] = {}
        """The sizes and times of each log's files when it was last read."""
        self._warnings: dict[Path, list[str]] = {}
        self._had_runs: set[Path] = set()

    def update(self, path: Path, on_progress: ProgressCallback = ignore_progress) -> Imported:
        """Add what is new to the experiment, which is created once there is something to put in it.

        A log that cannot be read gives a warning, and the others are still imported.
        """
        check_experiment_name(path)
        check_folder_of(path)
        logs, warnings = find_logs(self.root)
        stored = stored_logs(Reel(path)) if path.exists() else {}
        imported = Imported(warnings=warnings)
        for log in logs:
            found = stored.get(str(log.source))
            run = found.run if found else None
            state = None
            try:
                state = [stamp(file) for file in log.files]
                is_due = self._states.get(log.source) != state and self._is_wanted(log, found)
                if is_due and (changed := self._update_log(path, log, found, on_progress)):
                    run = changed
                    imported.changed.append(run)
            except (NeedsTensorBoard, store.CannotWrite, Damaged):
                raise
            except (InputError, OSError) as error:
                reason = f"It cannot be read: {error.strerror}." if isinstance(error, OSError) else error
                imported.refusals.append(f"{log.name} is not imported{' any further' if found else ''}. {reason}")
                self._warnings[log.source] = imported.refusals[-1:]
            self._states[log.source] = state
            imported.warnings += self._warnings.get(log.source, [])
            if run is not None:
                imported.runs.append(run)
                self._had_runs.add(log.source)
        return imported

    def import_all(self, path: Path, on_progress: ProgressCallback = ignore_progress) -> Imported:
        """Update the experiment, and raise `InputError` if no log has given a run."""
        imported = self.update(path, on_progress)
        if not imported.runs:
            none = f"{self.root} holds no event files and no {CSV_NAME}. Choose the folder that the logs went to."
            raise InputError(" ".join(imported.warnings[:3]) or none)
        return imported

    def follow(self, path: Path, on_progress: ProgressCallback = ignore_progress) -> Iterator[Imported]:
        """Update the experiment again and again, with pauses. Only the first time is progress reported."""
        yield self.update(path, on_progress)
        seconds = 0.0
        while True:
            time.sleep(pause_after(seconds))
            began = time.monotonic()
            # A script may remove its folder before it starts to write there again.
            imported = self.update(path) if self.root.exists() else None
            seconds = time.monotonic() - began
            if imported is not None:
                yield imported

    def _is_wanted(self, log: Log, found: StoredLog | None) -> bool:
        """Say whether to look at a log. A run that the user has deleted must not come back by itself."""
        if found is not None:
            return True
        is_old = self._since is not None and all(file.stat().st_mtime <= self._since for file in log.files)
        return not is_old and log.source not in self._had_runs

    def _update_log(self, path: Path, log: Log, found: StoredLog | None, on_progress: ProgressCallback) -> int | None:
        """Store what a log has gained, and return its run if that has changed."""
        write = self._read(Reel(path), log, found, on_progress)
        is_empty = write.run is None and not len(write.news.table.steps)
        self._warnings[log.source] = []
        if write.news.problems:
            self._warnings[log.source] = [f"{log.name}: {' '.join(write.news.problems)}"]
        elif is_empty:
            no_run = f"The log in {log.name} gives no run, since it has no scalars so far."
            self._warnings[log.source] = [" ".join([no_run, *write.news.notes])]
        if is_empty or not write.changes_anything:
            return None
        _create(path)
        if run := write.commit(path):
            return run
        # Another importer was quicker, or the run has been deleted.
        found = stored_logs(Reel(path)).get(str(log.source))
        return self._update_log(path, log, found, on_progress) if found else None

    def _read(self, reel: Reel, log: Log, found: StoredLog | None, on_progress: ProgressCallback) -> LogWrite:
        """Read what is new if possible, and else all of the log. If another has taken its place, that is a new run."""
        read = read_csv if log.is_csv else read_events
        write = partial(LogWrite, log=log, root=self.root.resolve(), found=found)
        if found and (news := read(log, found.link.bookmark, on_progress)):
            return write(news=news, run=found.run, is_whole=False)
        news = read(log, Bookmark(), on_progress)
        assert news is not None, "a log can always be read from its start"
        if found is None:
            return write(news=news, run=None, is_whole=True)
        is_same = news.bookmark.began == found.link.bookmark.began
        if log.is_csv:  # it has no times
            stored = reel.history(found.run).steps
            is_same = agree(stored, news.table)
            count = sum(np.count_nonzero(series.weights) for tag, series in stored.metrics.items() if tag != "step")
            if is_same and len(news.table.values) <= count:  # it is unchanged, or Lightning is amid rewriting it
                nothing = replace(news, table=Points().table(), bookmark=found.link.bookmark)
                return write(news=nothing, run=found.run, is_whole=False)
        return write(news=news, run=found.run if is_same else None, is_whole=True)


def _create(path: Path) -> None:
    if not path.exists():
        with holding(path):
            if not path.exists():
                store.create(path)

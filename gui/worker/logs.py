"""Jobs that import other tools' logs into an experiment, and keep them up to date."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from trainreel.engine.experiment.anchor import Anchor
from trainreel.engine.experiment.following import Follower
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.logs.importer import Imported, Importer
from trainreel.engine.logs.storing import stored_logs
from trainreel.gui.worker.files import new_unsaved_path
from trainreel.gui.worker.following import RunNews, Seen
from trainreel.gui.worker.job import JobContext


@dataclass(frozen=True)
class LogsRead:
    """What a look at logs found, with the news of the runs that it changed."""

    imported: Imported
    news: list[RunNews]
    seconds: float


class LogJobs:
    """The importers of one open experiment, by the path that each follows. Only jobs use them."""

    def __init__(self) -> None:
        self._importers: dict[Path, Importer] = {}

    def add(self, root: Path, seen: Mapping[int, Seen], context: JobContext) -> LogsRead:
        """Import a folder that the user has named. An experiment with no file yet gets an unsaved one."""
        file, began = context.job.file, time.monotonic()
        file.refuse_if_remote()
        importer = Importer(root.resolve())
        path = new_unsaved_path(importer.root.name) if file.path is None else context.path
        try:
            imported = importer.import_all(path, context.on_progress)
        finally:  # even a cancelled import may have stored some runs
            if path.exists():
                file.path, file.anchor = path, file.anchor or Anchor(path)
        self._importers[importer.root] = importer
        return _read(imported, imported.runs, seen, Reel(path), began)

    def look(self, seen: Mapping[int, Seen], context: JobContext) -> LogsRead:
        """Import what is new in every folder that the experiment has imported, if it is still there."""
        reel, began = Reel(context.path), time.monotonic()
        for root in {Path(found.link.root) for found in stored_logs(reel).values()} - self._importers.keys():
            self._importers[root] = Importer(root, since=reel.path.stat().st_mtime)
        total = Imported()
        for root, importer in self._importers.items():
            with suppress(OSError):  # the experiment may have come from another machine
                if root.exists():
                    found = importer.update(reel.path, context.on_progress)
                    total.changed += found.changed
                    total.refusals += found.refusals
        return _read(total, total.changed, seen, reel, began)


def _read(imported: Imported, runs: list[int], seen: Mapping[int, Seen], reel: Reel, began: float) -> LogsRead:
    followers = [Follower(reel, run, seen[run].cursor if run in seen else None) for run in sorted(set(runs))]
    return LogsRead(imported, [RunNews(each.run, each.earlier) for each in followers], time.monotonic() - began)

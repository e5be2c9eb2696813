"""The thread on which a sweep waits for its workers, and which sweep a file is being used for."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from trainreel.engine.error_log import logged
from trainreel.engine.errors import CheckFailed, explain
from trainreel.engine.experiment.lock import is_held
from trainreel.engine.experiment.records import Group
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.sweep_record import defines_sweep
from trainreel.engine.monitoring.sweeps import SweepReport, read_sweep
from trainreel.engine.settings.sweeps import Sweep
from trainreel.engine.sweeps.events import Notice, RunAdvanced, RunBegan
from trainreel.engine.sweeps.sweeper import Sweeper

if TYPE_CHECKING:
    from trainreel.engine.runs.handed import HandedObjects

_PATIENCE_SECONDS = 20
"""How long a worker may take to stop when the window waits for it. Then it is ended, and its run keeps its snapshot."""


@dataclass(frozen=True)
class StoredSweeps:
    """A file's groups by name, and the sweep that some process is running in it, if any is."""

    groups: dict[str, Group] = field(default_factory=dict)
    running: str | None = None


@dataclass(frozen=True)
class SweepEnded:
    """The last news of a sweep: its report, or why it has none."""

    result: SweepReport | Exception | None


SweepNews = SweepEnded | Notice | None
"""None says that a run has begun or ended, which the file shows."""


class Home(Protocol):
    """What a sweep needs to know of the experiment that it runs in."""

    path: Path | None
    trust_code: bool
    handed: "HandedObjects | None"


class BackgroundSweep:
    """A sweep on a thread of its own, which leaves the engine thread free for views.

    The window reads its runs from the file, as it does another process's. Jobs begin it and wait for it.
    """

    def __init__(
        self, what: Sweep | str, jobs: int | None, tell: Callable[["BackgroundSweep", SweepNews], None]
    ) -> None:
        """`what` is a new sweep, or the name of a stored one. `tell` is called on the sweep's thread."""
        self.name = what if isinstance(what, str) else None
        """None until a new sweep is in the file."""
        self.stops = 0
        self._what = what
        self._jobs = jobs
        self._tell = tell
        self._sweeper: Sweeper | None = None
        self._thread: threading.Thread | None = None
        self._is_set_aside = self._has_ended = False
        self._result: SweepReport | Exception | None = None

    @property
    def is_alive(self) -> bool:
        """Whether it still runs. Its thread lives on for a moment after it has told of its end."""
        return self._thread is not None and self._thread.is_alive() and not self._has_ended

    def begin(self, file: Home) -> None:
        assert file.path is not None, "the job has given the experiment a file"
        objects = None
        if file.handed is not None:
            objects = file.handed.for_new(self._sweep_in(Reel(file.path)).recipe)
        self._sweeper = Sweeper(
            file.path, self._listen, jobs=self._jobs, trust_code=file.trust_code, can_ask=True, objects=objects
        )
        if self.stops:  # it was pressed before there was anything to stop
            self._sweeper.stop()
        self._thread = threading.Thread(target=self._run, args=[self._sweeper], name="sweep")
        self._thread.start()

    def stop(self) -> None:
        """Stop in good order or, the second time, at once. Any thread may call this."""
        self.stops += 1
        if self._sweeper is not None:
            self._sweeper.stop()

    def wait(self) -> None:
        """Stop, and return once the file is free and no worker is left."""
        if self._sweeper is None or self._thread is None:
            return
        if not self._sweeper.stops:
            self._sweeper.stop()
        self._thread.join(_PATIENCE_SECONDS)
        if self._thread.is_alive():
            self._sweeper.stop()
            self._thread.join()

    @contextmanager
    def set_aside(self, file: Home) -> Iterator[None]:
        """Stop for the block, and then go on in the experiment's file, wherever that is by then."""
        self._is_set_aside = True
        self.wait()
        try:
            yield
        finally:
            self._is_set_aside = False
            is_finished = isinstance(self._result, SweepReport) and self._result.is_finished
            if self.stops or is_finished or self._has_ended:
                self._end()
            else:
                self._what = self.name or self._what
                self.begin(file)

    def _sweep_in(self, reel: Reel) -> Sweep:
        return self._what if isinstance(self._what, Sweep) else read_sweep(reel, self._what).sweep

    def _run(self, sweeper: Sweeper) -> None:
        try:
            self._result = sweeper.resume(self._what) if isinstance(self._what, str) else sweeper.start(self._what)
        except Exception as error:
            self._result = CheckFailed(explain(error) + where) if (where := logged(error)) else error
        if not self._is_set_aside:
            self._end()

    def _end(self) -> None:
        if not self._has_ended:
            self._has_ended = True
            self._tell(self, SweepEnded(self._result))

    def _listen(self, event: object) -> None:
        if isinstance(event, RunBegan):
            self.name = event.run.metadata.group
        if not isinstance(event, RunAdvanced):
            self._tell(self, event if isinstance(event, Notice) else None)


def stored_sweeps(reel: Reel, here: BackgroundSweep | None, *, is_mirror: bool) -> StoredSweeps:
    """Return the file's sweeps, of which one may run `here`.

    Between the runs of another process's sweep, only the file's lock shows that it goes on. A mirror's is always held.
    """
    groups = reel.groups()
    if here is not None:
        return StoredSweeps(groups, here.name)
    unfinished = [
        name for name, each in groups.items() if defines_sweep(each) and not each.definition.get("is_finished")
    ]
    if not unfinished or not is_held(reel.path):
        return StoredSweeps(groups)
    latest = reel.runs((reel.live_runs() or ([] if is_mirror else reel.run_ids()))[-1:])
    return StoredSweeps(groups, next((run.metadata.group for run in latest if run.metadata.group in unfinished), None))

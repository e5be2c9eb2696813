"""What a run in progress needs of whatever records it."""

from collections.abc import Callable
from typing import Protocol

from trainreel.engine.experiment.following import Recorded
from trainreel.engine.experiment.records import Outcome
from trainreel.engine.experiment.tables import Body


class RunRecorder(Protocol):
    """The methods of `Recorder` that a run calls. In a sweep's worker, they are passed on to a real one."""

    @property
    def has_committed(self) -> bool: ...

    def add(self, item: Recorded) -> None: ...

    def add_snapshot(self, step: int, state: Body) -> None: ...

    def snapshot(self, outcome: Outcome, state: Body, hash_weights: Callable[[], str]) -> None: ...

    def read_snapshot(self, step: int) -> bytes: ...

    def keep_in_touch(self, *, paused: bool) -> None: ...

    def commit(self) -> None: ...

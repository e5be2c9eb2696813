"""A run's time. It drives display, pacing, snapshots and `max_seconds`, and never the weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter


class Clock:
    """A stopwatch of the seconds since step 0, across resumes and without pauses. It starts stopped."""

    def __init__(self) -> None:
        self._before = 0.0
        self._since: float | None = None
        self._validating = 0.0

    def seconds(self) -> float:
        return self._before if self._since is None else self._before + perf_counter() - self._since

    def training_seconds(self) -> float:
        return self.seconds() - self._validating

    def set_running(self, running: bool) -> None:
        self._before = self.seconds()
        self._since = perf_counter() if running else None

    @contextmanager
    def validating(self) -> Iterator[None]:
        start = self.seconds()
        try:
            yield
        finally:
            self._validating += self.seconds() - start

    def set(self, seconds: float) -> None:
        """Stop the clock at this time. Validation keeps its share of it."""
        self._validating *= seconds / self._before if self._before else 0
        self._before = seconds
        self._since = None

    def state_dict(self) -> dict[str, float]:
        return {"seconds": self.seconds(), "validating": self._validating}

    def load_state_dict(self, state: dict[str, float]) -> None:
        self._before = state["seconds"]
        self._validating = state["validating"]

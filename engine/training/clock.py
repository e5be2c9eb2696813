"""A run's time. It drives display, pacing, snapshots and `max_seconds`, and never the weights."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

_BURST_SECONDS = 0.05


class Clock:
    """Seconds since step 0, across resumes and without pauses. It starts stopped."""

    def __init__(self) -> None:
        self._before = 0.0
        self._since: float | None = None
        self._validating = 0.0

    def seconds(self) -> float:
        return self._before if self._since is None else self._before + perf_counter() - self._since

    def training_seconds(self) -> float:
        return self.seconds() - self._validating

    def run(self, running: bool) -> None:
        self._before, self._since = self.seconds(), perf_counter() if running else None

    @contextmanager
    def validating(self) -> Iterator[None]:
        start = self.seconds()
        try:
            yield
        finally:
            self._validating += self.seconds() - start

    def set(self, seconds: float) -> None:
        """Validation keeps its share of the time."""
        self._validating *= seconds / self._before if self._before else 0
        self._before, self._since = seconds, None

    def state(self) -> list[float]:
        return [self.seconds(), self._validating]

    def restore(self, state: list[float]) -> None:
        self._before, self._validating = state


class Pace:
    """Keeps a run to a number of steps a second."""

    def __init__(self) -> None:
        self._paid_until = -math.inf

    def allowance(self, rate: float) -> float:
        """The steps that may run now; under 1 means wait."""
        now = perf_counter()
        self._paid_until = max(self._paid_until, now - 1 / rate - _BURST_SECONDS)
        return (now - self._paid_until) * rate

    def spend(self, steps: int, rate: float) -> None:
        self._paid_until = min(self._paid_until + steps / rate, perf_counter())

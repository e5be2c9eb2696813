"""A run's time. It drives display, pacing, snapshots and `max_seconds`, and never the weights."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Literal

_BURST_SECONDS = 0.05

Rate = float | Literal["off"]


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


class Stopwatch:
    """Adds up the seconds spent in its `with` blocks. It is a plain class, for speed, since each step enters it."""

    def __init__(self) -> None:
        self.seconds = self._since = 0.0

    def __enter__(self) -> None:
        self._since = perf_counter()

    def __exit__(self, *error: object) -> None:
        self.seconds += perf_counter() - self._since


class Pacer:
    """Holds a run back, for a pause or for `training.max_steps_per_second`."""

    def __init__(self) -> None:
        self.paused = False
        self.single_steps = 0
        """The single steps that were asked for during a pause, and have not been taken yet."""
        self._paid_until = -math.inf

    def allowance(self, rate: Rate) -> float:
        """Return the steps that may run now. Under 1 means wait."""
        if self.paused:
            return self.single_steps
        if rate == "off":
            return math.inf
        now = perf_counter()
        self._paid_until = max(self._paid_until, now - 1 / rate - _BURST_SECONDS)
        return (now - self._paid_until) * rate

    def spend(self, steps: int, rate: Rate) -> None:
        if self.paused:
            self.single_steps -= steps
        elif rate != "off":
            self._paid_until = min(self._paid_until + steps / rate, perf_counter())

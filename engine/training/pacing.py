"""How many steps a run may take now: none while it is paused, one for each Step, or a number a second."""

import math
from time import perf_counter
from typing import Literal

_BURST_SECONDS = 0.05

Rate = float | Literal["off"]


class Pacer:
    """Holds a run back, for a pause or for `training.max_steps_per_second`."""

    def __init__(self) -> None:
        self.paused = False
        self.single_steps = 0
        """Those asked for during a pause, and not yet taken."""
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

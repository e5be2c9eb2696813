"""The machine's load during a run: processor, memory, GPU, and the share of time spent waiting for data."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

from trainreel.engine.devices.nvml import CardMeter

LEAST_SECONDS = 1.0
"""The time between two readings in a run's first minutes."""
_SHARE_OF_AGE = 1 / 300
"""Later they are this share of the run's age apart, which gives about 2,000 in a day and 3,000 in a month."""
_GB = 2**30
_UNREADABLE = (OSError, psutil.Error)


class _Totals(NamedTuple):
    """Running totals at one moment, in seconds. A reading's shares come from two of them."""

    seconds: float
    waited: float | None
    busy: float
    idle: float


class LoadGauge:
    """Reads the machine's load now and then. It needs no torch, makes no CUDA call and starts no process.

    Any one thread may use it. What cannot be read on this machine is left out of a reading.
    """

    def __init__(self, device: str, clock: Callable[[], float] | None = None) -> None:
        """`device` is as torch spells it. `clock` gives the run's age in seconds; by default it is the gauge's age."""
        made = time.monotonic()
        self._clock = clock or (lambda: time.monotonic() - made)
        kind, _, index = device.partition(":")
        self._card = CardMeter(int(index or 0)) if kind == "cuda" else None
        self._last: _Totals | None = None

    def read_if_due(self, waited_seconds: float | None) -> dict[str, float] | None:
        """Return the values for a `Measurement` of the machine, or None, at almost no cost, if it is too soon.

        `waited_seconds` is the running total of the time spent waiting for data, if that is known. The first call
        only starts the count. `processor`, `gpu` and `data_wait` are shares from 0 to 1.
        """
        now, last = self._clock(), self._last
        if last is not None and now - last.seconds < max(LEAST_SECONDS, now * _SHARE_OF_AGE):
            return None
        self._last = totals = _Totals(now, waited_seconds, *_processor_seconds())
        if last is None:
            return None
        values = {}
        busy, idle = totals.busy - last.busy, totals.idle - last.idle
        if busy + idle > 0:
            values["processor"] = _share(busy, busy + idle)
        with suppress(*_UNREADABLE):
            memory = psutil.virtual_memory()
            values["memory_gb"] = (memory.total - memory.available) / _GB
        if self._card is not None:
            if (use := self._card.use()) is not None:
                values["gpu"] = use
            if (used_bytes := self._card.used_bytes()) is not None:
                values["gpu_memory_gb"] = used_bytes / _GB
        if waited_seconds is not None and last.waited is not None:
            values["data_wait"] = _share(waited_seconds - last.waited, now - last.seconds)
        return {name: round(value, 4) for name, value in values.items()} or None

    def pause(self) -> None:
        """Leave the time until the next `read_if_due` out of the readings, since the run is not training."""
        self._last = None


def _processor_seconds() -> tuple[float, float]:
    """Return the busy and the idle seconds of all cores. Calling `psutil.cpu_percent` would disturb a user's calls."""
    try:
        times = psutil.cpu_times()._asdict()
    except _UNREADABLE:
        return 0, 0
    busy = sum(times.get(name, 0) for name in ("user", "nice", "system", "irq", "softirq", "steal"))
    return busy, times["idle"] + times.get("iowait", 0)


def _share(part: float, whole: float) -> float:
    return min(max(part / whole, 0.0), 1.0)

"""The workers of a sweep: how many there are, and the threads that attend to them."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

import psutil

from trainreel.engine.sweeps.agenda import Agenda
from trainreel.engine.sweeps.events import SweepEvent, SweepListener
from trainreel.engine.sweeps.links import Link
from trainreel.engine.sweeps.messages import Built
from trainreel.engine.sweeps.station import Shared, Station
from trainreel.engine.sweeps.sweep_file import SweepFile

Connect = Callable[[], Link]

_LOOK_SECONDS = 0.1
_MEMORY_MARGIN = 1.5
"""A worker takes more memory in training than when its run has just been built."""


class Crew:
    """Runs a station for each worker until the agenda is done. The listener is called from `work`."""

    def __init__(self, agenda: Agenda, file: SweepFile, listener: SweepListener, stops: "Stops") -> None:
        self._agenda = agenda
        self._listener = listener
        self._stops = stops
        self._news: SimpleQueue[SweepEvent | Built | BaseException | Station] = SimpleQueue()
        """What the stations send to `work`. A station sends itself when its thread ends."""
        self._shared = Shared(
            agenda=agenda, file=file, tell=self._news.put, on_built=self._news.put, stop_all=stops.add_first
        )
        self._working: set[Station] = set()

    def work(self, workers: Sequence[Connect], add: Callable[[int], Link] | None) -> None:
        """Train with these workers. With `add`, which starts one in a slot, the first run shows how many more fit.

        An error in a station or in the listener stops the others in good order, and is then raised.
        """
        for connect in workers[: max(self._agenda.left, 1)]:
            self._start(connect)
        errors: list[BaseException] = []
        obeyed = 0
        while self._working:
            try:
                if (stops := max(self._stops.count, bool(errors)) + _interruptions(errors[1:])) > obeyed:
                    obeyed = stops
                    for station in self._working:
                        station.stop(at_once=stops > 1)
                with suppress(Empty):
                    match news := self._news.get(timeout=_LOOK_SECONDS):
                        case Station():
                            self._working.remove(news)
                        case BaseException():
                            errors.append(news)
                        case Built():
                            if add is not None and not obeyed:
                                for slot in range(1, min(fitting_workers(news), self._agenda.left + 1)):
                                    self._start(partial(add, slot))
                            add = None
                        case _:
                            self._listener(news)
            except BaseException as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def _start(self, connect: Connect) -> None:
        station = Station(self._shared, connect)

        def attend() -> None:
            try:
                station.work()
            except BaseException as error:
                self._news.put(error)
            finally:
                self._news.put(station)

        self._working.add(station)
        threading.Thread(target=attend, name="trainreel-station", daemon=True).start()


class Stops:
    """Counts how often a sweep has been asked to stop. It takes no lock, so a signal handler may add to it."""

    def __init__(self) -> None:
        self.count = 0

    def add_first(self) -> None:
        """Ask for a stop, unless one has been asked for. A second would end the workers at once."""
        self.count = max(self.count, 1)


def fitting_workers(first: Built) -> int:
    """Return how many runs like this one the machine can train side by side: one for each GPU, or as cores allow."""
    plan = first.header.plans[-1]
    if plan.device == "cpu":
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        by_device = (allowed or 1) // plan.threads
    else:
        by_device = 1 if ":" in plan.device else first.gpus
    by_memory = 1 + int(psutil.virtual_memory().available / (_MEMORY_MARGIN * first.memory))
    return max(min(by_device, by_memory), 1)


def _interruptions(errors: Sequence[BaseException]) -> int:
    return sum(isinstance(error, KeyboardInterrupt) for error in errors)

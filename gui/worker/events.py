"""Gathering a job's events on the engine thread. Queued signals are neither merged nor bounded, so few are sent."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from trainreel.engine.experiment.events import Activity, Event, Stalled, Started
from trainreel.engine.experiment.records import Note, Run

_SIGNAL_SECONDS = 0.085
"""With the rest of a block, that makes ten signals a second."""


@dataclass(frozen=True)
class Ended:
    """The last event of a run, with its final record."""

    run: Run


class EventBuffer:
    """Holds one job's events, and hands them to `send` about ten times a second with the id of their run."""

    def __init__(self, send: Callable[[int, list[Event | Ended]], None]) -> None:
        self._send = send
        self._run = 0
        self._gathered: list[Event | Ended] = []
        self._activity: Activity | None = None
        self._sent_activity: Activity | None = None
        self._sent_at = 0.0

    def add(self, event: Event | Ended) -> None:
        if isinstance(event, Activity):
            self._activity = event
            is_new = self._sent_activity is None or self._sent_activity.name != event.name
            if is_new and not self._run:
                self.flush()  # nothing more may come for a while
            elif event.share is not None:
                self.flush_if_due()
        elif isinstance(event, Started | Note | Stalled | Ended):
            self.flush()
            if isinstance(event, Started):
                self._run = event.run.id
            self._send(self._run, [event])
            if isinstance(event, Ended):
                self._run = 0
        else:
            self._gathered.append(event)

    def flush_if_due(self) -> None:
        if time.monotonic() - self._sent_at >= _SIGNAL_SECONDS:
            self.flush()

    def flush(self) -> None:
        events, self._gathered = self._gathered, []
        self._sent_at = time.monotonic()
        if self._activity is not None and self._activity != self._sent_activity:
            events.append(self._activity)
            self._sent_activity = self._activity
        self._send(self._run, events)

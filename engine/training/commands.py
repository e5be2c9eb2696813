"""Steering a run from another thread. Commands only queue; the loop reads them between blocks."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, Literal


@dataclass(frozen=True)
class Change:
    """A request to edit a live setting. It becomes an `Edit` once the trainer has given it a step."""

    setting: str
    value: Any


Command = Change | Literal["pause", "proceed", "step", "wake"]
"""What another thread can ask of a run. `wake` does nothing but end a wait."""


class CommandQueue:
    """Carries commands to one run. The training thread calls `between_blocks`, also while the run waits."""

    def __init__(self, between_blocks: Callable[[], None] = lambda: None, *, attended: bool = False) -> None:
        self.attended = attended
        """Whether someone is there to make room for the run's file, put it back, or choose another place."""
        self.between_blocks = between_blocks
        self.stops = 0
        """How often a stop was asked for.

        The first ends the run in good order; a second also skips the closing scores.
        """
        self._commands: SimpleQueue[Command] = SimpleQueue()

    def send(self, command: Command) -> None:
        self._commands.put(command)

    def stop(self) -> None:
        self.stops += 1
        self.send("wake")

    def received(self, wait: float) -> Iterator[Command]:
        """Yield the commands so far, waiting up to `wait` seconds for the first."""
        with suppress(Empty):
            if wait:
                yield self._commands.get(timeout=wait)
            while not self._commands.empty():
                yield self._commands.get()

"""Steering a run from another thread. Commands only queue; the loop reads them between blocks."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from trainreel.engine.experiment.following import Request


@dataclass(frozen=True)
class Change:
    """A request to edit a live setting. It becomes an `Edit` once the trainer has given it a step."""

    setting: str
    value: Any


Command = Change | Literal["pause", "proceed", "step", "wake"]
"""`wake` only ends a wait."""


class CommandQueue:
    """Carries commands to one run. The training thread calls `between_blocks`, also while the run waits."""

    def __init__(self, between_blocks: Callable[[], None] = lambda: None, *, attended: bool = False) -> None:
        self.attended = attended
        """Whether someone is there to make room for the run's file, put it back, or choose another place."""
        self.between_blocks = between_blocks
        self.stops = 0
        """The first stop ends the run in good order. A second also skips the closing scores."""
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


@dataclass(frozen=True)
class RemoteCommands:
    """Passes the commands that other processes leave in the file on to the trainer's queue."""

    commands: CommandQueue
    edited: set[str] = field(default_factory=set)
    """The settings that they have asked to edit. A refusal of one goes into the file, for them to read."""

    def obey(self, request: "Request") -> None:
        """Queue a request. It is called on the recorder's thread."""
        if request.command == "stop":
            self.commands.stop()
        elif request.command == "edit":
            self.edited.add(request.setting)
            self.commands.send(Change(request.setting, request.value))
        elif request.command != "roll_back":  # which only a watched loop is sent
            self.commands.send(request.command)

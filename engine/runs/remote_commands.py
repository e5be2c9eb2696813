"""Commands that reach a run from another process. This loads no torch."""

from dataclasses import dataclass, field

from trainreel.engine.experiment.following import Request
from trainreel.engine.training.commands import Change, CommandQueue


@dataclass(frozen=True)
class RemoteCommands:
    """Passes the commands that other processes leave in the file on to the trainer's queue."""

    commands: CommandQueue
    edited: set[str] = field(default_factory=set)
    """The settings that they have asked to edit. A refusal of one goes into the file, for them to read."""

    def obey(self, request: Request) -> None:
        """Queue a request. It is called on the recorder's thread."""
        if request.command == "stop":
            self.commands.stop()
        elif request.command == "edit":
            self.edited.add(request.setting)
            self.commands.send(Change(request.setting, request.value))
        elif request.command != "roll_back":  # which only a watched loop is sent
            self.commands.send(request.command)

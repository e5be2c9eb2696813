"""One worker's place in a sweep: a thread that gives it runs, and records what it sends."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.following import Request
from trainreel.engine.sweeps.agenda import Agenda, Turn
from trainreel.engine.sweeps.events import Notice, SweepListener
from trainreel.engine.sweeps.links import Link
from trainreel.engine.sweeps.messages import Built, Ended, Gone, Message, Order, Refusal
from trainreel.engine.sweeps.refusals import error_for_all
from trainreel.engine.sweeps.sweep_file import SweepFile
from trainreel.engine.sweeps.transcript import Transcript


@dataclass(frozen=True, kw_only=True)
class Shared:
    """What all the stations of a sweep have in common. Each calls these on its own thread."""

    agenda: Agenda
    file: SweepFile
    tell: SweepListener
    on_built: Callable[[Built], None]
    stop_all: Callable[[], None]


class Station:
    """Trains runs on one worker until the agenda has none left. A worker that dies is replaced."""

    def __init__(self, shared: Shared, connect: Callable[[], Link]) -> None:
        self._shared = shared
        self._connect = connect
        self._link: Link | None = None
        self._transcript: Transcript | None = None
        self._is_stopping = False
        self._lock = threading.RLock()
        """Keeps a stop from coming between the look at `_is_stopping` and the sending of an assignment."""

    def work(self) -> None:
        """Do all the station's work on this thread, and leave no worker behind."""
        try:
            while not self._is_stopping and (turn := self._shared.agenda.take()):
                self._train(turn)
        finally:
            self._dismiss()

    def stop(self, *, at_once: bool) -> None:
        """End the present run, from another thread. A worker that has nothing to save is not waited for."""
        with self._lock:
            was_stopping, self._is_stopping = self._is_stopping, True
            link, transcript = self._link, self._transcript
        if link is None:
            return
        if at_once or transcript is None or not transcript.has_begun:
            link.kill()
        elif not was_stopping:
            link.send(Message.of(Order(request=Request(command="stop"))))

    def _train(self, turn: Turn) -> None:
        shared = self._shared
        transcript = Transcript(turn, shared.agenda, shared.file, shared.tell, self._pass_on)
        assignment = transcript.assignment()
        link = self._link or self._connect()
        with self._lock:
            self._link, self._transcript = link, transcript
            if self._is_stopping:
                return
        link.send(assignment)
        try:
            self._follow(turn, link, transcript)
        except InputError:  # so that the file says that it was stopped, if it can still be written
            with suppress(InputError):
                transcript.cut_short("stopped", "The run was stopped with its sweep")
            raise
        finally:
            transcript.close()

    def _follow(self, turn: Turn, link: Link, transcript: Transcript) -> None:
        """Record the worker's messages until the run is over."""
        while True:
            message = link.receive()
            match content := message.content():
                case Built():
                    transcript.open(content.header)
                    self._shared.on_built(content)
                case Ended():
                    transcript.end(content.outcome)
                    return
                case Refusal():
                    if error := error_for_all(content):
                        raise error
                    self._lose(turn, transcript, content.text, is_refused=content.cause == "input")
                    return
                case Gone():
                    self._link = None
                    self._lose(turn, transcript, f"The run's worker process {content.how}.", is_refused=False)
                    return
                case _:
                    transcript.record(content, message.payload)

    def _lose(self, turn: Turn, transcript: Transcript, reason: str, *, is_refused: bool) -> None:
        """Deal with a run that did not come to its own end."""
        if self._is_stopping:
            transcript.cut_short("stopped", "The run was stopped")
        elif transcript.has_begun:
            transcript.cut_short("failed", f"{reason} The run failed")
        else:
            self._shared.agenda.refused(turn.place, reason, is_bad_input=is_refused)
            if self._shared.agenda.has_runs:  # or the reason may yet end the sweep, and would be told twice
                self._shared.tell(Notice(f"{turn.title.capitalize()} could not be trained. {reason}"))

    def _pass_on(self, request: Request, *, is_from_outside: bool) -> None:
        """Give the worker a command. A stop from another process is meant for the whole sweep."""
        if request.command == "stop" and is_from_outside:
            self._shared.stop_all()
        elif (link := self._link) is not None:
            link.send(Message.of(Order(request=request)))

    def _dismiss(self) -> None:
        if (link := self._link) is not None:
            link.kill()
            while not isinstance(link.receive().content(), Gone):
                pass
            self._link = None

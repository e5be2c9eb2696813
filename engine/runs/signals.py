"""Ctrl+C, a polite kill and a closed terminal: each ends what Trainreel is doing in good order."""

import _thread
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import FrameType
from typing import TYPE_CHECKING, NoReturn

from trainreel.engine import user_frames
from trainreel.engine.training.commands import CommandQueue
from trainreel.engine.user_frames import CallWatch

if TYPE_CHECKING:
    from trainreel.engine.runs.live import LiveRun

_LOOK_SECONDS, _JOIN_SECONDS = 0.1, 2
_HANG_UP = getattr(signal, "SIGHUP", None)  # Windows has none

Quit = Callable[["LiveRun | None"], NoReturn]
"""A function that escapes from the user's stuck code, by raising or by ending the process. The run is saved first."""


def ending_signals() -> list[signal.Signals]:
    """Return the signals that ask Trainreel to end. SIGHUP is left to nohup, or to a program that handles it."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if _HANG_UP is not None and signal.getsignal(_HANG_UP) in (signal.SIG_DFL, _interrupt):
        numbers.append(_HANG_UP)
    return numbers


@contextmanager
def interrupting_on_signals() -> Iterator[None]:
    """Have each of the ending signals raise KeyboardInterrupt, so that what is half written is cleared away."""
    with handled(_interrupt):
        yield


class Stopper:
    """Turns the ending signals into a stop, so that none lands in the middle of a step.

    If the user's code then does not return, `say` is given an offer to quit, on another thread. A further signal
    takes the offer. So does a longer wait, unless the first signal was a person's Ctrl+C.
    """

    def __init__(self, commands: CommandQueue, say: Callable[[str], None], quit_now: Quit) -> None:
        self.live: LiveRun | None = None
        """The run to save before quitting. Its owner sets it."""
        self._commands = commands
        self._say = say
        self._quit_now = quit_now
        self._watch = CallWatch(threading.get_ident())
        self._received: list[int] = []
        self._is_over = threading.Event()
        self._watcher: threading.Thread | None = None

    @property
    def was_signalled(self) -> bool:
        """Whether a signal came. A run may also be stopped from another process, which is no interruption."""
        return bool(self._received)

    @contextmanager
    def handling_signals(self) -> Iterator[None]:
        with handled(self._on_signal):
            try:
                yield
            finally:
                self._is_over.set()
                # If it outlived the run, it would free the run's tensors. That aborts a process that is exiting.
                if self._watcher is not None:
                    self._watcher.join(_JOIN_SECONDS)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self._is_over.is_set() or (number == _HANG_UP and number in self._received):
            return  # a closed terminal gives two hang-ups, and a second stop would skip the scores
        self._received.append(number)
        self._commands.stop()
        if len(self._received) == 1:
            self._watcher = threading.Thread(target=self._keep_watch, name="trainreel-watch", daemon=True)
            self._watcher.start()
        elif self._watch.seconds_in_call() >= user_frames.PATIENCE_SECONDS:
            self._is_over.set()
            with self.live.abandoned(self._watch.line) if self.live else nullcontext():
                self._quit_now(self.live)

    def _keep_watch(self) -> None:
        has_offered = False
        while not self._is_over.wait(_LOOK_SECONDS):
            seconds = self._watch.seconds_in_call()
            if seconds >= user_frames.PATIENCE_SECONDS and not has_offered:
                has_offered = True
                self._say(
                    f"Your code has not returned{self._watch.line}. "
                    "Press Ctrl+C again to quit, which keeps the last snapshot."
                )
            elif seconds >= user_frames.UNATTENDED_SECONDS and self._received != [signal.SIGINT]:
                _signal_main_thread()


@contextmanager
def handled(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Give the ending signals to this handler for the block. Off the main thread, nothing is changed."""
    numbers = ending_signals() if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def _interrupt(number: int, frame: FrameType | None) -> None:
    is_clearing_up = isinstance(sys.exception(), KeyboardInterrupt)
    if number == signal.SIGINT or not is_clearing_up:
        raise KeyboardInterrupt


def _signal_main_thread() -> None:
    if sys.platform == "win32":
        _thread.interrupt_main()
    else:  # a real signal, which also ends a sleep or a wait for a lock
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

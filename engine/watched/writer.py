"""The thread that records a watched loop, so that the loop never waits for a disk or a GPU on Trainreel's account."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from itertools import groupby
from typing import Any

from trainreel.engine.error_log import logged
from trainreel.engine.errors import InputError, escaped, explain
from trainreel.engine.monitoring.load import LoadGauge
from trainreel.engine.watched.data_wait import DataWait
from trainreel.engine.watched.recording import Recording
from trainreel.engine.watched.values import Step

_log = logging.getLogger("trainreel")
_TICK_SECONDS = 0.25

Work = Callable[[Recording], Any]


class Writer:
    """Records what the loop hands over, in order, on a thread of its own.

    It goes on committing while the loop is busy with something else, so a kill loses little even then. With no
    recording, as on the other ranks or after a fault, it takes everything and does nothing.
    """

    def __init__(self) -> None:
        self.is_leading = False
        """Whether this is the rank that records, which alone remarks on the user's code."""
        self.is_paused = False
        self.waiting: deque[Step | Work] = deque(maxlen=0)
        """The steps and the work that the thread has still to do. The loop appends to it without a lock."""
        self._has_warned = False
        self._recording: Recording | None = None
        self._thread: threading.Thread | None = None
        self._woken = threading.Event()
        self._is_closing = False

    @property
    def is_in_touch(self) -> bool:
        """Whether other processes can reach the loop."""
        recording = self._recording
        return recording is not None and not recording.is_failing

    def start(self, recording: Recording, gauge: LoadGauge, data_wait: DataWait) -> None:
        self._recording, self.waiting = recording, deque()
        self._thread = threading.Thread(
            target=self._run, args=(recording, gauge, data_wait), name="trainreel-writer", daemon=True
        )
        self._thread.start()

    def tell(self, text: str) -> None:
        """Warn the user through `logging`, on the leading rank only."""
        if self.is_leading:
            _log.warning("%s", escaped(text))

    def warn(self, text: str) -> None:
        """Tell the user that something failed on Trainreel's side, if it is the first such thing. Any thread may."""
        if not self._has_warned:
            self._has_warned = True
            _log.warning("%s", escaped(text))

    def report_fault(self, error: Exception) -> None:
        self.warn(f"Trainreel cannot record this run, and your training goes on. {explain(error)}{logged(error)}")

    def ask(self, work: Work, *, at_once: bool = False) -> None:
        """Queue work for the thread. With `at_once`, wake it, and have it commit."""
        self.waiting.append(work)
        if at_once:
            self._woken.set()

    def call(self, work: Work) -> Any:
        """Do the work in its turn, and return its result or raise its `InputError`. With no recording, return None."""
        done: Future[Any] = Future()

        def attempt(recording: Recording) -> None:
            try:
                done.set_result(work(recording))
            except InputError as error:
                done.set_exception(error)

        self.ask(attempt, at_once=True)
        while not done.done() and self._thread is not None and self._thread.is_alive():
            self._thread.join(0.005)
        return done.result() if done.done() else None

    def close(self) -> None:
        """Wait until all that was asked for is done, and let go of the file."""
        self._is_closing = True
        self._woken.set()
        if self._thread is not None:
            self._thread.join()

    def _run(self, recording: Recording, gauge: LoadGauge, data_wait: DataWait) -> None:
        try:
            with closing(recording):
                while True:
                    at_once = self._woken.wait(_TICK_SECONDS)
                    self._woken.clear()
                    is_closing = self._is_closing  # read first, so that all that came before it is done
                    self._do_waiting(recording)
                    if is_closing:
                        return
                    if self.is_paused:
                        gauge.pause()
                    elif load := gauge.read_if_due(data_wait.seconds):
                        recording.measure("machine", load)
                    recording.keep_in_touch(paused=self.is_paused, at_once=at_once)
        except Exception as error:
            self.report_fault(error)
        finally:
            self._recording, self.waiting = None, deque(maxlen=0)

    def _do_waiting(self, recording: Recording) -> None:
        items: list[Any] = [self.waiting.popleft() for _ in range(len(self.waiting))]
        for kind, alike in groupby(items, type):
            if kind is tuple:
                recording.add_steps(list(alike))
            else:
                for work in alike:
                    work(recording)

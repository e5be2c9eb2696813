"""The sweep's end of a worker: what any link to one can do, and the link to a process on this machine."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Protocol

from trainreel.engine.sweeps.messages import Gone, Message, Setup, read_message, write_message


class Link(Protocol):
    """A way to one worker. One thread receives, and any may send or kill."""

    def send(self, message: Message) -> None:
        """Send a message. If the worker has gone, that shows in `receive`."""

    def receive(self) -> Message:
        """Wait for the worker's next message. The last is always `Gone`, and must be received."""

    def kill(self) -> None:
        """End the worker at once."""


class ProcessLink:
    """Starts a worker on this machine, and talks to it through its standard streams."""

    def __init__(self, setup: Setup, objects: bytes, *, shares_cores: bool) -> None:
        command = ["worker"] if hasattr(sys, "frozen") else ["-P", "-m", "trainreel", "worker"]
        self._process = subprocess.Popen(
            [sys.executable, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_environment(shares_cores),
            # Ctrl+C is for the sweep's process, which then stops each run in good order.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._to_worker, self._from_worker = self._process.stdin, self._process.stdout
        self._lock = threading.Lock()
        self.send(Message.of(setup, objects))

    def send(self, message: Message) -> None:
        with self._lock, suppress(OSError, ValueError):  # the second is for a stream that is closed
            write_message(self._to_worker, message)
            self._to_worker.flush()

    def receive(self) -> Message:
        try:
            return read_message(self._from_worker)
        except EOFError:
            status = self._process.wait()
        self._from_worker.close()
        with self._lock, suppress(OSError):
            self._to_worker.close()
        return Message.of(Gone(how=_ending(status)))

    def kill(self) -> None:
        if sys.platform == "win32":
            self._process.kill()
        elif self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):  # with any workers of its DataLoaders
                os.killpg(self._process.pid, signal.SIGKILL)


def _environment(shares_cores: bool) -> dict[str, str]:
    """Return the environment in which a run plans and computes as it would alone."""
    environment = dict(os.environ)
    if "TORCHELASTIC_RUN_ID" in environment:
        for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID"):
            environment.pop(name, None)
        if environment.get("OMP_NUM_THREADS") == "1":  # torchrun sets it, and the number of threads changes the weights
            del environment["OMP_NUM_THREADS"]
    if shares_cores:  # a thread that spins while it waits would take another run's core
        environment.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    return environment


def _ending(status: int) -> str:
    if status >= 0:
        return f"ended with status {status}"
    was_killed = -status == getattr(signal, "SIGKILL", None)
    return "was killed, as happens when memory runs out" if was_killed else f"crashed ({signal.strsignal(-status)})"

"""One run of the user's ssh, with Trainreel at its other end, and what to say when that fails."""

import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from functools import partial
from io import BufferedWriter, FileIO
from typing import Any, TypeVar, cast

from trainreel.engine.errors import Cancelled, InputError, escaped
from trainreel.engine.remote import protocol
from trainreel.engine.remote.address import Address
from trainreel.engine.remote.background import in_background
from trainreel.engine.remote.protocol import Head, Malformed, Payload

SILENCE_SECONDS = 10.0
"""After this long a silence the link counts as down. The other side speaks every two seconds while it works."""
_QUIET_SECONDS = 3.0
_LOGIN_SECONDS, _ATTENDED_LOGIN_SECONDS = 30.0, 180.0
_PIPE_BYTES = 2**20
_COMPLAINT_BYTES = 4096
_SSH_FAILED, _NOT_RUNNABLE = 255, (126, 127, 9009)  # exit statuses: ssh's own, a POSIX shell's, and cmd.exe's
_OPTIONS = ("-T", "-a", "-x", "-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none", "-o", "ControlMaster=no")
"""No terminal, agent, display or port is passed on, whatever the user's configuration does for a login.

A shared connection is used if there is one. None is made, since the user's own logins would end with it.
"""

Result = TypeVar("Result")


class LinkDown(InputError):
    """The other machine cannot be reached just now. Trying again may help."""


class RemoteError(InputError):
    """Trainreel on the other side could not do what it was asked. The link itself is sound."""


class NotYetMade(RemoteError):
    """A process there holds the experiment's lock, and has not made its file yet."""


class Connection:
    """Starts ssh, and asks the other side one thing at a time, from any thread."""

    def __init__(self, address: Address, command: str, cancelled: threading.Event, *, may_ask: bool) -> None:
        """`may_ask` lets ssh ask for a password or about a host key, if it has a terminal or an SSH_ASKPASS."""
        self._host, self._command, self._cancelled = address.host, command, cancelled
        has_terminal = may_ask and _owns_terminal()
        self._is_attended = has_terminal or (may_ask and "SSH_ASKPASS" in os.environ)
        self._process = _start_ssh(ssh_arguments(address, command, may_ask=self._is_attended), has_terminal)
        self._input = BufferedWriter(cast(FileIO, self._process.stdin))
        self._output = cast(FileIO, self._process.stdout)
        self._complaints = in_background(partial(_last_bytes, cast(FileIO, self._process.stderr)))
        self._lock = threading.Lock()
        self._heard_at = time.monotonic()
        self._exchange: futures.Future[Any] | None = None
        self._is_closed = False

    @property
    def is_quiet(self) -> bool:
        """Whether the other side has been silent for longer than usual, if not yet for long enough to give up."""
        return time.monotonic() - self._heard_at > _QUIET_SECONDS

    def greet(self) -> None:
        """Wait for the login, and for Trainreel to start there."""
        chatter = bytearray()
        patience = _ATTENDED_LOGIN_SECONDS if self._is_attended else _LOGIN_SECONDS
        try:
            version = self._await(partial(protocol.read_greeting, self._read, chatter), patience)
        except Malformed:
            raise InputError(
                f"{self._host} printed more than {protocol.MOST_CHATTER_BYTES // 1024} KB before Trainreel started "
                f"there, beginning “{printable(chatter[:80])}”. Have its login scripts print only to a terminal."
            ) from None
        except (EOFError, OSError):
            raise self._why_not_started(chatter) from None
        if version != protocol.VERSION:
            older = "there" if version < protocol.VERSION else "here"
            raise InputError(
                f"Trainreel on {self._host} speaks version {version} of the protocol, and this one version "
                f"{protocol.VERSION}. Upgrade the Trainreel {older}."
            )

    def ask(self, head: Head, payload: Payload = b"") -> tuple[Head, bytearray]:
        """Send a message, and return the answer. Raise `LinkDown` if none comes, or `RemoteError` if it is an error."""

        def exchange() -> tuple[Head, bytearray]:
            protocol.send(self._input, head, payload)
            while (answer := protocol.receive(self._read))[0].get("is_working"):
                pass
            return answer

        with self._lock:
            try:
                # Nothing is heard while a long message goes out, so it gets time for a slow line.
                answer, rows = self._await(exchange, SILENCE_SECONDS + len(payload) / 20_000)
            except LinkDown:
                raise
            except (EOFError, OSError, ValueError):  # the last is for a pipe that another thread has just closed
                raise LinkDown(f"The link to {self._host} was closed.") from None
        if "error" in answer:
            kind = NotYetMade if answer.get("is_held") else RemoteError
            raise kind(f"On {self._host}: {printable(str(answer['error']), 1000)}")
        return answer, rows

    def close(self) -> None:
        """End ssh. The other side then reads the end of its input, and ends too."""
        self._is_closed = True
        self._process.terminate()  # not a kill, so that it puts the terminal right and ends its jump hosts
        try:
            self._process.wait(1)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        if self._exchange is None:
            self._close_pipes()
        else:  # an ssh that shares its connection may keep the pipes open, and a thread waiting on them
            self._exchange.add_done_callback(lambda _: self._close_pipes())

    def _close_pipes(self) -> None:
        for pipe in (self._input, self._output):
            with suppress(OSError):
                pipe.close()

    def _read(self, most: int) -> bytes:
        piece = self._output.read(min(most, _PIPE_BYTES))
        self._heard_at = time.monotonic()
        return piece

    def _await(self, work: Callable[[], Result], patience: float) -> Result:
        if self._is_closed or not (self._exchange is None or self._exchange.done()):
            raise EOFError
        self._heard_at = time.monotonic()
        self._exchange = exchange = in_background(work)
        while not futures.wait([exchange], 0.1).done:
            if self._cancelled.is_set():
                raise Cancelled
            if time.monotonic() - self._heard_at > patience:
                raise LinkDown(f"{self._host} has not answered for {patience:.0f} seconds.")
        return exchange.result()

    def _why_not_started(self, chatter: bytearray) -> InputError:
        status, complaints = None, b""
        with suppress(subprocess.TimeoutExpired, TimeoutError):
            status = self._process.wait(2)
            complaints = self._complaints.result(1)
        return why_not_started(self._host, self._command, status, bytes(complaints.strip() or chatter.strip()))


def ssh_arguments(address: Address, command: str, *, may_ask: bool) -> list[str]:
    """Return ssh's arguments. The path is not among them: it goes in a message, which no shell reads."""
    arguments = [*_OPTIONS, *([] if may_ask else ["-o", "BatchMode=yes"])]
    arguments += ["-l", address.user] if address.user else []
    arguments += ["-p", str(address.port)] if address.port else []
    return [*arguments, "--", address.host, f"{command} {protocol.COMMAND}"]


def why_not_started(host: str, command: str, status: int | None, said: bytes) -> InputError:
    """Return the error for an ssh that ended before Trainreel had greeted us, from its status and its last words."""
    last_line = printable(said.splitlines()[-1]) if said else ""
    quoted = f" It said: “{last_line.rstrip('.')}”." if last_line else ""
    if status == _SSH_FAILED and b"HOST IDENTIFICATION HAS CHANGED" in said:
        return InputError(f"The host key of {host} has changed. Run ssh to it in a terminal, and read its warning.")
    if status == _SSH_FAILED and b"Host key verification failed" in said:
        return InputError(f"ssh does not know the host key of {host}. Connect to it once in a terminal, to check it.")
    if status == _SSH_FAILED and (b"Permission denied (" in said or b"Too many authentication" in said):
        return InputError(
            f"{host} did not let you in. Give ssh a key for it, or add yours to ssh-agent. For ssh to ask for a "
            f"password, start Trainreel from a terminal or set SSH_ASKPASS.{quoted}"
        )
    if status is None or status == _SSH_FAILED or status < 0:
        return LinkDown(f"ssh could not reach {host}.{quoted}")
    way_out = "Give its whole path there, such as ~/venv/bin/trainreel, as the remote command (--remote-command)."
    if status in _NOT_RUNNABLE:
        return InputError(f"{host} cannot find or run “{command}”. {way_out}")
    if b"No such command" in said:
        return InputError(f"The Trainreel on {host} is too old to be followed. Upgrade it.")
    return InputError(f"“{command}” did not start Trainreel on {host}. {way_out}{quoted}")


def printable(text: str | Payload, most: int = 300) -> str:
    """Return the other side's words, short and without control characters."""
    return escaped((text if isinstance(text, str) else text.decode(errors="replace")).strip()[:most])


def _start_ssh(arguments: list[str], has_terminal: bool) -> "subprocess.Popen[bytes]":
    program = shutil.which("ssh")
    if program is None:
        raise InputError("There is no ssh on this computer's PATH. Install OpenSSH's client.")
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # In a session of its own, neither ssh nor a jump host's ssh can wait at a terminal that nobody looks at.
    flags = 0 if has_terminal else getattr(subprocess, "CREATE_NO_WINDOW", 0)
    line, environment = [program, *arguments], dict(os.environ)
    if getattr(sys, "frozen", False):  # ssh must load the system's libraries, and not the bundle's
        environment["LD_LIBRARY_PATH"] = environment.get("LD_LIBRARY_PATH_ORIG", "")
    try:
        process = subprocess.Popen(
            line, bufsize=0, env=environment, start_new_session=not has_terminal, creationflags=flags, **pipes
        )
    except OSError as error:
        raise InputError(f"Cannot start {program}: {error.strerror}. Check that it runs in a terminal.") from error
    if sys.platform == "linux" and process.stdout:
        import fcntl

        with suppress(OSError):  # each read must win the GIL back, so fewer and larger ones are much quicker
            fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return process


def _owns_terminal() -> bool:
    """Return whether ssh could ask at a terminal. From a background job, that would stop the window too."""
    if sys.platform == "win32":
        return os.isatty(0)
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _last_bytes(stream: FileIO) -> bytes:
    last = b""
    with stream:
        while piece := stream.read(_COMPLAINT_BYTES):
            last = (last + piece)[-_COMPLAINT_BYTES:]
    return last

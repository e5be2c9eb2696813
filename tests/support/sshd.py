"""A real sshd on loopback, with keys and settings of its own, and an `ssh` that uses only those."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

SSHD = shutil.which("sshd", path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))
TRAINREEL = shlex.join([sys.executable, "-m", "trainreel"])


def why_no_sshd():
    if os.name != "posix" or not (SSHD and shutil.which("ssh") and shutil.which("ssh-keygen")):
        return "OpenSSH's server and client are not installed"
    return ""


class Sshd:
    """The host `box`, whose home folder is `home`. Put `bin` first on PATH to reach it."""

    def __init__(self, folder):
        self.folder, self.home, self.bin = folder, folder / "home", folder / "bin"
        for own in (self.home, self.bin):
            own.mkdir()
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.known_hosts = folder / "known_hosts"
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {(folder / 'host.pub').read_text()}")
        self.authorized_keys = Path(shutil.copy(folder / "user.pub", folder / "authorized_keys"))
        passed_on = {name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "XDG_"))}
        environment = " ".join(f'"{name}={value}"' for name, value in (passed_on | {"HOME": self.home}).items())
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nAuthorizedKeysFile {self.authorized_keys}\n"
            f"PidFile none\nStrictModes no\nUsePAM no\nPermitUserRC no\nPasswordAuthentication no\n"
            f"KbdInteractiveAuthentication no\nSetEnv {environment}\n"
        )
        (folder / "ssh_config").write_text(
            f"HostName 127.0.0.1\nPort {self.port}\nIdentityFile {folder}/user\nIdentitiesOnly yes\n"
            f"IdentityAgent none\nUserKnownHostsFile {self.known_hosts}\nGlobalKnownHostsFile none\n"
        )
        ssh = shlex.join([shutil.which("ssh"), "-F", str(folder / "ssh_config")])
        (self.bin / "ssh").write_text(f'#!/bin/sh\nexec {ssh} "$@"\n')
        (self.bin / "ssh").chmod(0o755)
        if os.geteuid() == 0:  # sshd's service makes this folder, which it needs when root runs it
            with suppress(OSError):
                Path("/run/sshd").mkdir(0o755, exist_ok=True)
        self._process = None

    def start(self):
        log = self.folder / "log"
        log.write_text("")
        self._process = subprocess.Popen([SSHD, "-D", "-f", self.folder / "sshd_config", "-E", log])
        while "Server listening" not in log.read_text():
            assert self._process.poll() is None, log.read_text()
            time.sleep(0.01)

    def sessions(self):
        """The processes that serve its connections, with the commands that they run."""
        return psutil.Process(self._process.pid).children(recursive=True)

    @contextmanager
    def silent(self):
        """Leave its connections open but silent for good, and keep new ones waiting until the block ends."""
        listener = psutil.Process(self._process.pid)
        for process in (listener, *self.sessions()):
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        yield
        listener.resume()

    def stop(self):
        """Cut every connection, and take no more."""
        if self._process.poll() is None:
            sessions = self.sessions()
            self._process.kill()
            self._process.wait()
            for process in sessions:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

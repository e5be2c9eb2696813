"""Where an experiment is on another machine, and the command that starts Trainreel there."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from platformdirs import user_config_path

from trainreel.engine.errors import InputError
from trainreel.engine.files import replacing, scp_as_address

SCHEME = "ssh://"
FORM = "ssh://[USER@]HOST[:PORT]/PATH"
DEFAULT_COMMAND = "trainreel"
_MOST_CHARACTERS = 4096
# No name may begin with a dash, or hold what a shell obeys: ssh puts both names into a user's ProxyCommand.
_MACHINE = re.compile(
    r"(?:(?P<user>\w[\w.@+-]*)@)?(?:(?P<host>\w[\w.-]*)|\[(?P<ipv6>[0-9a-f:][\w:.%]*)\])(?::(?P<port>\d{1,5}))?",
    re.ASCII | re.IGNORECASE,
)


def is_address(text: str) -> bool:
    return text.lower().startswith(SCHEME)


@dataclass(frozen=True, kw_only=True)
class Address:
    """An `ssh://` address. What it leaves out is left to the user's ssh configuration."""

    user: str | None
    host: str
    port: int | None
    path: str
    """Absolute, or from `~/`. It is taken letter for letter, with no percent escapes."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if spelled := scp_as_address(text):
            raise InputError(f"That is how scp writes it. Write it as {spelled}")
        machine, _, path = text[len(SCHEME) :].partition("/")
        if ":" in machine.rpartition("@")[0]:
            raise InputError("An address cannot hold a password, and Trainreel stores none. Leave it out.")
        if len(text) > _MOST_CHARACTERS or not text.isprintable():
            raise InputError(f"An address is one line of at most {_MOST_CHARACTERS:,} characters. Write it as {FORM}.")
        found = _MACHINE.fullmatch(machine) if is_address(text) else None
        if found is None or not 0 < int(found["port"] or 22) < 2**16:
            raise InputError(f"{text or 'That'} is not an address that ssh can use. Write it as {FORM}.")
        if not path.strip("/~") or path.endswith("/"):
            raise InputError(f"{text} names no file. Add the experiment's path, as in {SCHEME}{machine}/~/run.reel.")
        port = int(found["port"]) if found["port"] else None
        path = path if path.startswith("~/") else "/" + path.lstrip("/")
        return cls(user=found["user"], host=found["host"] or found["ipv6"], port=port, path=path)

    @property
    def machine(self) -> str:
        """The user, host and port, as the address spells them."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{f'{self.user}@' if self.user else ''}{host}{f':{self.port}' if self.port else ''}"

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    def __str__(self) -> str:
        return f"{SCHEME}{self.machine}/{self.path.removeprefix('/')}"


def checked_command(command: str) -> str:
    """Return the command that the other side's shell is to run. Only the user gives it, and never an address."""
    command = command.strip() or DEFAULT_COMMAND
    if command.startswith("-") or not command.isprintable():
        raise InputError(f"{command!r} is not a command. Give one such as ~/venv/bin/trainreel.")
    return command


def remembered_command(address: Address) -> str:
    """Return the command that last started Trainreel on this machine."""
    return _commands().get(address.machine, DEFAULT_COMMAND)


def remember_command(address: Address, command: str) -> None:
    if command != remembered_command(address):
        with suppress(InputError), replacing(_commands_file(), make_folder=True) as scratch:
            scratch.write_text(json.dumps(_commands() | {address.machine: command}, indent=1), encoding="utf-8")


def _commands_file() -> Path:
    return user_config_path("trainreel", appauthor=False) / "remote-commands.json"


def _commands() -> dict[str, str]:
    with suppress(OSError, ValueError, AttributeError):
        stored = json.loads(_commands_file().read_bytes())
        return {machine: command for machine, command in stored.items() if isinstance(command, str)}
    return {}

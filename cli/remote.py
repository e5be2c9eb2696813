"""The two ends of `trainreel open ssh://…`."""

import atexit
import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from trainreel.cli import BAD_INPUT

if TYPE_CHECKING:
    from trainreel.engine.remote.link import Link

RemoteCommand = Annotated[
    str | None,
    typer.Option(
        metavar="COMMAND",
        help="With an ssh:// address, the command that starts Trainreel there, such as '~/venv/bin/trainreel'. "
        "It is remembered for that machine.",
    ),
]


def connect(address: str, command: str | None) -> "Link":
    """Begin to connect. Call it before importing Qt, so that the login and the first curves overlap with that."""
    from trainreel.engine.remote.address import Address
    from trainreel.engine.remote.link import Link

    link = Link(Address.parse(address), command)
    atexit.register(link.close)  # no window may open, as with no display, and ssh may be asking at the terminal
    return link


def serve() -> int:
    """Answer a window on another machine, on standard input and output. Its ssh runs this."""
    if os.isatty(0):
        print("Error: ssh runs this command for a window. Use: trainreel open ssh://HOST/PATH", file=sys.stderr)
        return BAD_INPUT
    from trainreel.engine.remote.serving import serve_standard_streams

    serve_standard_streams()
    return 0

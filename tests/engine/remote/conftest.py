from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from piped_ssh import PipedSsh

from trainreel.engine.remote import link as links
from trainreel.engine.remote.address import Address


@pytest.fixture
def ssh(monkeypatch):
    return PipedSsh(monkeypatch)


@pytest.fixture
def connect(monkeypatch):
    """Opens a link to a file of the test's folder, or to an address."""
    monkeypatch.setattr(links, "_POLL_SECONDS", 0.01)
    monkeypatch.setattr(links, "_RETRY_SECONDS", (0.01,))

    def connect(name="a.reel", command=None):
        address = name if name.startswith("ssh://") else f"ssh://box/{Path(name).resolve().as_posix()}"
        link = opened.enter_context(closing(links.Link(Address.parse(address), command)))
        link.wait_until_open()
        return link

    with ExitStack() as opened:
        yield connect

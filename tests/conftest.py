import gc
import os
import signal
import sqlite3
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # a thread that spins while it waits slows the tests beside it
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # the same for NumPy's threads
os.environ["DBUS_SESSION_BUS_ADDRESS"] = "disabled:"  # so that no notice reaches the developer's desktop
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure():
    """Undo what `nohup` and `&` do, since the tests' own processes would ignore those signals too, and never end."""
    for name, handler in {"SIGINT": signal.default_int_handler, "SIGHUP": signal.SIG_DFL}.items():
        if (number := getattr(signal, name, None)) and signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, handler)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the tests import lasts to the end, so the garbage collector is spared going through it again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.collect()
        gc.freeze()
        gc.enable()


@pytest.fixture
def switch_user(tmp_path_factory, monkeypatch):
    """Each call gives this process, and those that it starts, new folders for settings, trust, caches and logs."""

    def switch_user():
        home = tmp_path_factory.mktemp("home")
        for kind in ("DATA", "CONFIG", "CACHE", "STATE"):
            monkeypatch.setenv(f"XDG_{kind}_HOME", str(home / kind.lower()))
        monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(home))  # what platformdirs reads on Windows
        if sys.platform == "darwin":  # its logs ignore the XDG variables
            monkeypatch.setenv("HOME", str(home))

    return switch_user


@pytest.fixture(autouse=True)
def _private_folders(switch_user, tmp_path, monkeypatch):
    """Each test works in its own folder, and never sees the user's settings, cache or unsaved experiments."""
    switch_user()
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _seeded_torch():
    """A module that a test builds has the same first weights, whichever tests ran before."""
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture
def disk(monkeypatch):
    """A file whose name is in `disk.full` cannot grow: SQLite then fails as it does on a full disk."""
    connect, disk = sqlite3.connect, SimpleNamespace(full=set())

    def limited(database, *arguments, **options):
        connection = connect(database, *arguments, **options)
        if Path(unquote(str(database).partition("?")[0])).name in disk.full:
            connection.execute("PRAGMA max_page_count = 1")
        return connection

    monkeypatch.setattr(sqlite3, "connect", limited)
    return disk

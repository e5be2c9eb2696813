"""Starts to migrate copies of a format 1 file, and has each attempt die at another point. It needs POSIX.

    python dying_migration.py kill FILE    SIGKILL before each SQL statement, and at moments within the commit
    python dying_migration.py full FILE    the system refuses to let any file grow past a size, as on a full disk

Each attempt renames run 1 in a folder of its own. This runs apart from the tests, since it forks.
"""

import itertools
import os
import resource
import shutil
import signal
import sqlite3
import sys
import threading
from functools import partial
from pathlib import Path

from trainreel.engine.experiment.records import Label
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import CannotWrite

REFUSED = 3


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def before_each_statement(act):
    connect = sqlite3.connect

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA cache_size = 1")  # so changed pages reach the file before the commit
        connection.set_trace_callback(act)
        return connection

    sqlite3.connect = traced


def die_at_statement(number):
    count = itertools.count()
    before_each_statement(lambda statement: next(count) == number and die())


def die_in_commit(seconds):
    before_each_statement(lambda statement: statement == "COMMIT" and threading.Timer(seconds, die).start())


def limit_files(size):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def attempt(source, folder, prepare):
    """Return the exit code of a process that calls `prepare` and then writes to a copy of the file."""
    Path(folder).mkdir()
    path = Path(shutil.copy(source, folder))
    child = os.fork()
    if child == 0:
        status = 1
        try:
            prepare()
            Reel(path).relabel(1, Label(name="renamed"))
            status = 0
        except CannotWrite:
            status = REFUSED
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def attempt_until_one_succeeds(source, prepare, points, failure):
    for point in points:
        status = attempt(source, f"attempt-{point}", partial(prepare, point))
        assert status in (0, failure), status
        if status == 0:
            return


if __name__ == "__main__":
    how, file = sys.argv[1:]
    if how == "full":
        attempt_until_one_succeeds(file, limit_files, itertools.count(0, 8192), REFUSED)
    else:
        attempt_until_one_succeeds(file, die_at_statement, itertools.count(), -signal.SIGKILL)
        for delay in range(20):
            attempt(file, f"attempt-commit-{delay}", partial(die_in_commit, delay * 1e-4))

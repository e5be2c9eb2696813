"""A file of many runs costs no more to train in, or to read one run of, than a file of few."""

import sqlite3
from pathlib import Path

import pytest
from samples import SMALL, npz

from trainreel.engine import InputError, train
from trainreel.engine.experiment import reel as reels
from trainreel.engine.experiment import store
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.tables import KEY_COLUMNS

SHORT = SMALL | {"stop.max_steps": 2}
REEL = Reel(Path("a.reel"))


def add_copies(count):
    with store.transaction(REEL.path, write=True) as transaction:
        for _ in range(count):
            run = transaction.execute("INSERT INTO runs DEFAULT VALUES").lastrowid
            for table in KEY_COLUMNS:
                for key in transaction.sizes(table, 1):
                    for body in transaction.get(table, 1, key, key):
                        transaction.put(table, run, key, body)


def test_reading_one_run_takes_no_more_of_sqlites_steps_among_many(monkeypatch):
    connect, steps = sqlite3.connect, []

    def counting(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: steps.append(None), 1)
        return connection

    def cost():
        steps.clear()
        assert (REEL.run(2).id, len(REEL.history(REEL.run().id).steps), REEL.live_runs()) == (2, 2, [])
        return len(steps)

    train(npz(), REEL.path, SHORT)
    add_copies(2)
    monkeypatch.setattr(sqlite3, "connect", counting)
    among_few = cost()
    add_copies(50)
    assert cost() == among_few > 0


def test_runs_are_read_in_batches_without_those_that_are_gone(monkeypatch):
    train(npz(), REEL.path, SHORT)
    add_copies(5)
    monkeypatch.setattr(reels, "_RUNS_AT_ONCE", 2)
    REEL.delete(3)
    assert REEL.runs() == [REEL.run(number) for number in (1, 2, 4, 5, 6)]
    assert [run.id for run in REEL.runs([6, 3, 1])] == [6, 1]
    for missing in (0, 3, -1, 10**30):
        with pytest.raises(InputError, match=f"has no run {missing}. Choose 1, 2, 4, 5 or 6"):
            REEL.run(missing)

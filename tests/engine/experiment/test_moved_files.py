"""A file that is moved just as it is being used is said to be missing, and the disk is not blamed."""

import sqlite3
from pathlib import Path

import pytest
from piped_ssh import recording

from trainreel.engine import InputError
from trainreel.engine.experiment import store
from trainreel.engine.experiment.anchor import Anchor
from trainreel.engine.experiment.records import Label
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.remote.news import NewsFinder

REEL = Path("a.reel")
USES = {
    "writing": lambda: Reel(REEL).relabel(1, Label(name="best")),
    "copying": lambda: store.copy(REEL, Path("copy.reel")),
    "anchoring": lambda: Anchor(REEL),
    "serving": lambda: NewsFinder(REEL, []).news(),
}


@pytest.mark.parametrize(
    ("use", "moment"),
    [*((use, "before") for use in USES), *((use, "after") for use in USES if use != "copying")],
)
def test_a_file_that_is_moved_as_it_is_opened_is_missing(monkeypatch, use, moment):
    def connect_and_move(*arguments, **options):
        monkeypatch.setattr(sqlite3, "connect", connect)
        if moment == "before":
            REEL.rename("moved.reel")
        connection = connect(*arguments, **options)
        try:
            REEL.rename("moved.reel")
        except PermissionError:
            connection.close()
            pytest.skip("Windows moves no open file")
        return connection

    with recording(REEL) as (_, add):
        add(1, 3)
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", connect_and_move)
    with pytest.raises(InputError, match=r"There is no experiment file a\.reel"):
        USES[use]()
    assert Reel(Path("moved.reel")).run_ids() == [1]

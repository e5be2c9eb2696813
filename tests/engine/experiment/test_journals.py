import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from samples import SMALL, npz

from trainreel.engine import read_summary, train
from trainreel.engine.experiment.reel import Reel

RECIPE = SMALL | {"stop.max_steps": 8}


@pytest.fixture
def killed():
    """Leaves a.reel and its journal as a kill inside a commit does, and gives the run's summary from before."""
    train(npz(), "source.reel", RECIPE | {"model.hidden": [64, 64]})
    before = train(npz(), "source.reel", RECIPE)
    with closing(sqlite3.connect("source.reel", isolation_level=None)) as connection:
        connection.executescript("PRAGMA cache_size = 1; BEGIN; DELETE FROM snapshots; DELETE FROM outcomes")
        for ending in ("", "-journal"):
            shutil.copy(f"source.reel{ending}", f"a.reel{ending}")
    assert Path("a.reel").read_bytes() != Path("source.reel").read_bytes()
    return before


def test_a_journal_is_played_back_into_its_own_file(killed):
    assert read_summary("a.reel") == killed


@pytest.mark.parametrize("how", ["trained", "saved as", "copied"])
def test_a_journal_is_kept_out_of_a_new_file_of_the_same_name(killed, how):
    recipe = RECIPE | {"training.seed": 1}
    other = train(npz(), "other.reel", recipe)
    if how == "trained":
        Path("a.reel").unlink()
        train(npz(), "a.reel", recipe)
    elif how == "saved as":
        Reel(Path("other.reel")).save_as(Path("a.reel"))
    else:
        shutil.copy("other.reel", "a.reel")
    found = read_summary("a.reel")
    assert (found["run"], found["weights_sha256"]) == (1, other["weights_sha256"])
    assert [path.name for path in Path().glob("a.reel*")] == ["a.reel"]
    with closing(sqlite3.connect("a.reel")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

import gc
from pathlib import Path

import pytest
from ledger import Ledger
from monkeying import Monkey
from samples import SMALL, blobs, npz

from trainreel.engine import train
from trainreel.engine.experiment.reel import Reel
from trainreel.gui.app import prepare
from trainreel.gui.panels.status import StatusBar

SHORT = SMALL | {"stop.max_steps": 5}


@pytest.fixture
def monkey(qapp, qtbot, preset_for_data):
    prepare(qapp)
    gc.disable()  # as in the app, only the GUI thread may collect
    yield Monkey(qtbot, seed=1)
    gc.collect()
    gc.enable()


def test_random_commands_at_random_moments_lose_and_misplace_no_run(monkey):
    def is_enough():
        has_verified = monkey.ledger.checked["runs replayed and verified"] > 0
        return has_verified and {"starting", "training", "leaving"} <= set(monkey.phases)

    monkey.run(300, is_enough=is_enough)
    assert is_enough()


def test_the_monkey_notices_an_error_in_the_window(monkey, monkeypatch):
    monkeypatch.setattr(StatusBar, "_saved", lambda *_: 1 / 0)
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        monkey.run(50)


@pytest.mark.parametrize(
    ("mischief", "complaint"),
    [
        (lambda: Reel(Path("a.reel")).delete(1), r"a lists \[1\], not \[\]"),
        (lambda: train(npz(), "a.reel", SHORT), r"a lists \[1\], not \[1, 2\]"),
        (lambda: Path("b.reel").replace("a.reel"), "not the one in its file"),
        (lambda: Reel(Path("b.reel")).delete(1), "run 1 has vanished from b.reel"),
        (lambda: npz(x=blobs(seed=1)[0], y=blobs()[1]), "Not verified"),
    ],
)
def test_the_ledger_notices_a_run_that_is_lost_misplaced_or_does_not_verify(app, mischief, complaint):
    for seed, name in enumerate(["a.reel", "b.reel"]):
        train(npz(), name, SHORT | {"training.seed": seed})
    ledger = Ledger(Path.cwd())
    app.drop("a.reel")
    mischief()
    with pytest.raises(AssertionError, match=complaint):
        ledger.check(app.window)


def test_the_ledger_follows_an_unsaved_run_to_the_file_from_which_it_is_deleted(app):
    train(npz(), "a.reel", SHORT)
    ledger, session = Ledger(Path.cwd()), app.session
    session.runsChanged.connect(lambda: ledger.note_listed(session.experiment))
    app.train(npz(), SHORT | {"training.seed": 7})
    app.drop("a.reel")
    app.click(app.window.banner.offer)
    app.settle()
    app.press("save")
    ledger.note_saved_as(session.experiment, Path("c.reel").resolve())
    app.answer("c.reel")
    app.settle()
    app.drop("a.reel")
    app.drop("c.reel")
    ledger.note_deleted(session.selected)
    app.press("delete")
    app.confirm("Delete")
    app.settle()
    ledger.check(app.window)
    assert Reel(Path("c.reel")).run_ids() == []

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import BUSY, EDITS, npz, untimed_metrics

from trainreel.engine import InputError, read_summary, train, verify
from trainreel.engine.experiment import recorder
from trainreel.engine.experiment.events import Stalled
from trainreel.engine.experiment.places import unsaved_folder
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.runs import stalling
from trainreel.engine.runs.building import Builder
from trainreel.engine.runs.launch import Launcher
from trainreel.engine.training.commands import CommandQueue

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps an open file in its place")

RECIPE = BUSY | {"stop.max_steps": 24, "training.snapshot_period": 4}
PATH = Path("runs/a.reel")


@pytest.fixture(autouse=True)
def first_run(monkeypatch):
    monkeypatch.setattr(stalling, "GRACE_SECONDS", 0)
    PATH.parent.mkdir()
    train(npz(), PATH, RECIPE, edits=EDITS)


def at_step_12(accident):
    return lambda facts: facts["step"][-1] == 12 and accident()


def assert_has_both_runs(path):
    first, second = (read_summary(path, run=run) for run in (1, 2))
    assert all(first[key] == second[key] for key in ("weights_sha256", "steps", "edits", "validation"))
    np.testing.assert_equal(untimed_metrics(path, run=1), untimed_metrics(path, run=2))
    assert verify(path)["verified"]


@pytest.mark.parametrize("accident", [PATH.unlink, lambda: PATH.rename("b.reel")], ids=["deleted", "renamed"])
def test_with_nobody_to_ask_a_lost_experiment_is_saved_whole_under_a_new_name(accident, caplog):
    train(npz(), PATH, RECIPE, edits=EDITS, post_batch=at_step_12(accident))
    assert [path.name for path in PATH.parent.iterdir()] == ["a-recovered.reel"]
    assert_has_both_runs("runs/a-recovered.reel")
    assert "has been saved as" in caplog.text


def test_a_file_that_takes_the_name_is_left_alone():
    shutil.copy(PATH, "backup.reel")
    backup = Path("backup.reel").read_bytes()
    train(npz(), PATH, RECIPE, edits=EDITS, post_batch=at_step_12(lambda: Path("backup.reel").replace(PATH)))
    assert PATH.read_bytes() == backup
    assert_has_both_runs("runs/a-recovered.reel")


def test_a_file_that_is_overwritten_ends_the_run_and_says_so(monkeypatch):
    backup, commit = PATH.read_bytes(), recorder.RunFile.commit

    def commit_and_overwrite(*arguments):
        commit(*arguments)
        if read_summary(PATH)["saved_step"] >= 12:
            PATH.write_bytes(backup)

    monkeypatch.setattr(recorder.RunFile, "commit", commit_and_overwrite)
    with pytest.raises(InputError, match=r"a\.reel has been overwritten"):
        train(npz(), PATH, RECIPE)
    assert PATH.read_bytes() == backup


def test_a_folder_deleted_in_the_middle_of_a_commit_loses_and_repeats_nothing(monkeypatch):
    def thin(sizes, *arguments):
        if max(sizes) >= 12 and PATH.exists():
            shutil.rmtree(PATH.parent)
        return []

    monkeypatch.setattr(recorder, "surplus", thin)
    train(npz(), PATH, RECIPE, edits=EDITS)
    assert_has_both_runs(unsaved_folder() / "a-recovered.reel")


@pytest.mark.parametrize("put_back", [shutil.move, shutil.copy])
def test_a_held_run_goes_on_when_its_file_or_a_faithful_copy_is_put_back(put_back, monkeypatch):
    stalls = []

    def take_away():
        if live.step >= 12 and not stalls and PATH.exists():
            PATH.rename("away.reel")

    def on_event(event):
        if isinstance(event, Stalled):
            stalls.append(event.is_gone)
            if event.is_gone:
                put_back("away.reel", PATH)

    monkeypatch.setattr(stalling, "RETRY_SECONDS", 0)
    launcher = Launcher(Builder(CommandQueue(take_away, attended=True), on_event))
    with launcher.start(Reel(PATH).run().header.recipe, PATH) as live:
        live.train()
    assert stalls == [True, False]
    assert [path.name for path in PATH.parent.iterdir()] == ["a.reel"]
    assert_has_both_runs(PATH)

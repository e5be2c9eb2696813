from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from samples import BUSY, EDITS, blobs, npz

from trainreel.engine import branch, read_summary, train, verify
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.runs.building import Builder
from trainreel.engine.runs.launch import Launcher
from trainreel.engine.settings.recipe_files import recipe_for
from trainreel.engine.training.commands import CommandQueue
from trainreel.gui.app import Opening, carry_out
from trainreel.gui.state.live import Phase
from trainreel.gui.widgets.preferences import remember_file
from trainreel.gui.worker.files import new_unsaved_path

RECIPE = BUSY | {"stop.max_steps": 40}


def digest(app, run=None):
    return read_summary(app.path, run=run)["weights_sha256"]


def test_a_click_on_a_curve_branches_from_that_very_step(app):
    fresh = train(npz(), "fresh.reel", RECIPE, edits=[EDITS[0], (9, "optimizer.learning_rate", 0.005)])
    parent = train(npz(), "a.reel", RECIPE, edits=EDITS)
    app.drop("a.reel")
    app.click_step(9)
    assert app.window.curves.picked.text() == "Step 9"
    app.click(app.window.curves.branch)
    dialog = app.dialog()
    assert dialog.later.text() == "learning rate → 0.01 at step 10\nshuffle → false at step 16"
    app.fill(dialog.rate, "fast")
    app.click(dialog.go)
    assert "at least 0" in dialog.warning.text()
    app.fill(dialog.rate, ".005")
    app.click(dialog.go)
    app.settle()
    assert (digest(app, 1), digest(app, 2)) == (parent["weights_sha256"], fresh["weights_sha256"])
    assert app.window.runs.items[2].parent() is app.window.runs.items[1]
    assert [(edit.step, edit.value) for edit in app.timeline.edits] == [(3, 0.5), (9, 0.005)]


def test_a_run_steered_in_the_window_verifies_rewinds_and_saves_as_a_recipe(app):
    app.start_paced(npz(), BUSY)
    app.type("optimizer.learning_rate", 0.02)
    app.run_on()
    app.tick("training.shuffle")
    app.run_on(10)
    app.press("rewind")
    dialog = app.dialog()
    app.qtbot.keyClicks(dialog.focusWidget(), "1")
    app.qtbot.keyClick(dialog.keep, Qt.Key.Key_Space)
    app.click(dialog.go)
    app.until(lambda: 2 in app.session.experiment.runs)
    app.settle()
    assert digest(app, 2) == digest(app, 1)
    assert verify(app.path, run=1)["verified"]
    app.press("verify")
    app.settle()
    assert "Run 2 is verified" in app.message
    app.press("save_run")
    app.answer("again.toml")
    app.settle()
    assert train("again.toml", "b.reel")["weights_sha256"] == digest(app)


def test_the_rewind_dialog_warns_when_the_replay_cannot_be_exact(app, monkeypatch):
    train(npz(), "a.reel", RECIPE)
    monkeypatch.setattr("torch.__version__", "9.9")
    app.drop("a.reel")
    app.press("rewind")
    app.until(lambda: "PyTorch was 2" in app.dialog().warning.text())
    app.dialog().reject()


def test_one_click_recovers_from_divergence(app):
    x, _ = blobs()
    app.start_paced(npz(x=x, y=x[:, 0]), {"optimizer.kind": "sgd"})
    app.type("optimizer.learning_rate", 5000)
    app.settle()
    [mistake] = app.timeline.edits
    assert app.window.banner.offer.text() == f"Go back to step {mistake.step} with a rate of 0.01"
    app.click(app.window.banner.offer)
    app.until(lambda: app.timeline.run.id == 2)
    app.run_on(30)
    assert np.isfinite(app.timeline.steps.metrics["loss"].values).all()


def test_a_trial_shows_both_branches_and_leaves_the_choice_to_the_user(app):
    app.start_paced(npz(), BUSY | {"training.max_steps_per_second": 300})
    app.press("try_edit")
    app.fill(app.dialog().steps, 20)
    app.click(app.dialog().go)
    app.until(lambda: "95% interval" in app.message)
    parent, control, changed = app.session.experiment.shown
    assert len(control.steps) == len(changed.steps) == len(parent.steps) + 20
    assert (control.run.label.name, changed.run.label.name) == ("control", "learning rate → 0.00033")
    app.click(app.window.banner.alternative)
    assert (app.timeline, app.session.experiment.shown) == (control, [parent, control])
    app.settle()
    assert Reel(app.path).run(3).label.hidden
    app.press("proceed")
    app.run_on()
    assert app.live.run.id == 2


def test_runs_are_named_compared_sorted_and_deleted(app):
    train(npz(), "a.reel", RECIPE)
    branch("a.reel", 5, {"optimizer.learning_rate": 10})
    last = branch("a.reel", 9, {"optimizer.learning_rate": 9})
    app.drop("a.reel")
    app.click_run(2)
    app.press("relabel")
    app.fill(app.dialog().name, "<b>bold</b>")
    app.fill(app.dialog().notes, "too fast")
    app.click(app.dialog().go)
    app.settle()
    assert [read_summary("a.reel", run=2)[key] for key in ("name", "remarks")] == ["<b>bold</b>", "too fast"]
    assert app.window.runs.items[2].text(0) == "2 <b>bold</b>"
    app.window.stages.open(app.window.compare)
    table = app.window.compare.table
    app.until(lambda: table.topLevelItemCount() == 3)
    heads = [" ".join(table.headerItem().text(column).split()) for column in range(table.columnCount())]
    assert heads == ["Run", "Name", "Val. accuracy", "Val. loss", "Learning rate", "Steps", "Ended by", "Edits"]
    place = QPoint(table.header().sectionViewportPosition(4) + 20, 8)
    app.qtbot.mouseClick(table.header().viewport(), Qt.MouseButton.LeftButton, pos=place)
    assert [table.topLevelItem(row).text(4).strip() for row in range(3)] == ["0.001", "9", "10"]
    app.press("delete")
    app.confirm("Delete")
    app.settle()
    assert app.window.runs.items[3].parent() is app.window.runs.items[1]
    assert (list(app.session.experiment.runs), digest(app)) == ([1, 3], last["weights_sha256"])


@pytest.mark.parametrize("way_out", ["save as", "free space", "give up"])
def test_a_full_disk_holds_the_run_until_there_is_a_way_out(app, disk, way_out):
    app.start_paced(npz(), BUSY | {"training.snapshot_period": 5})
    disk.full.add(app.path.name)
    app.until(lambda: "disk is full" in app.message)
    app.qtbot.wait(250)
    held_at = app.steps
    app.qtbot.wait(250)
    assert (app.steps, app.window.status.phase.text()) == (held_at, "Waiting for disk space on CPU")
    if way_out == "save as":
        app.click(app.window.banner.offer)
        app.answer("roomy.reel")
    elif way_out == "give up":
        app.click(app.window.banner.alternative)
        app.settle()
        assert "goes on from its snapshot" in app.message
        disk.full.clear()
        app.press("proceed")
    else:
        disk.full.clear()
    app.until(lambda: app.steps > held_at + 5 and app.session.phase is Phase.TRAINING)
    assert app.message == ""
    app.press("stop")
    app.settle()
    assert (app.path.name == "roomy.reel") == (way_out == "save as")
    assert digest(app) == train(npz(), "whole.reel", BUSY | {"stop.max_steps": app.steps})["weights_sha256"]


@pytest.mark.parametrize("named", [False, True])
def test_the_next_launch_offers_to_resume_what_a_crash_cut_short(app, named):
    def crash():
        if live.step >= 15:
            live.save()
            raise KeyboardInterrupt

    path = Path("named.reel").resolve() if named else new_unsaved_path("data")
    launching = Launcher(Builder(CommandQueue(crash), lambda event: None)).start(recipe_for(npz(), RECIPE), path)
    with pytest.raises(KeyboardInterrupt), launching as live:
        live.train()
    if named:
        remember_file(path)
    carry_out(Opening(), app.session)
    app.until(lambda: "run 1 was interrupted" in app.message)
    app.click(app.window.banner.offer)
    app.until(lambda: app.steps == 40)
    app.settle()
    assert digest(app) == train(npz(), "whole.reel", RECIPE)["weights_sha256"]

import csv
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from PySide6.QtCore import Qt
from safetensors.torch import load_file
from samples import QUARTILE, SMALL, blobs, hdf5, noisy_line, npz, prose
from torch import nn

from trainreel.engine import read_summary, train
from trainreel.engine.settings.tasks import TASKS, TaskTraits
from trainreel.engine.training.updaters.eager import Updater
from trainreel.gui.dialogs.export import ExportDialog
from trainreel.gui.worker.files import unsaved_experiments

SHORT = SMALL | {"stop.max_steps": 12}


def export(app, name, which="best"):
    app.press("export")
    dialog = app.window.findChild(ExportDialog)
    app.qtbot.keyClick(getattr(dialog, which), Qt.Key.Key_Space)
    dialog.format.setCurrentIndex(dialog.format.findData(".safetensors"))
    app.click(dialog.export)
    app.answer(name)
    app.until(lambda: "difference from the app is 0." in dialog.verdict.text())
    dialog.close()


def test_an_example_starts_paced_and_runs_until_stopped(app):
    app.click(app.window.welcome.examples["spirals"])
    app.run_on()
    six = ["learning_rate", "rho", "epsilon", "momentum"], ["shuffle", "display_period"]
    keys = [
        f"{section}.{name}" for section, names in zip(("optimizer", "training"), six, strict=True) for name in names
    ]
    assert all(app.window.form.fields[key].editor.isEnabled() for key in keys)
    app.until(lambda: app.window.runs.items[1].text(1).endswith("%"))
    assert not app.window.form.fields["model.hidden"].editor.isEnabled()
    assert (
        app.live.settings.training.max_steps_per_second,
        app.live.settings.stop.max_epochs,
    ) == (
        60,
        "off",
    )
    assert app.window.minimumSizeHint().width() <= 1280
    assert app.window.minimumSizeHint().height() <= 720


def test_save_reopen_continue_and_export_give_the_score_that_the_app_showed(launch):
    (x, y), (x_test, y_test) = blobs(), blobs(300, seed=1)
    data, first = npz(x=x, y=y, x_test=x_test, y_test=y_test), launch()
    first.start_paced(data, SMALL | {"data.scale": "none"})
    first.type("optimizer.rho", 0.9)
    first.run_on()
    first.press("save")
    first.answer("mine")
    first.until(lambda: first.window.windowTitle() == "mine – Trainreel")
    first.run_on()
    first.window.close()
    first.until(first.window.isHidden)
    stopped = read_summary("mine.reel")
    assert (stopped["stop_reason"], stopped["saved_step"], unsaved_experiments()) == (
        "stopped",
        stopped["steps"],
        [],
    )

    app = launch()
    app.window.welcome.recent.setCurrentRow(0)
    app.qtbot.keyClick(app.window.welcome.recent, Qt.Key.Key_Return)
    app.settle()
    assert (app.steps, len(app.timeline.edits)) == (stopped["steps"], 1)
    assert app.field("optimizer.rho").editor.line.text() == "0.9"
    app.type("training.max_steps_per_second", "off")
    app.type("stop.max_steps", total := stopped["steps"] + 100)
    app.press("proceed")
    app.settle()
    edits = [(stopped["edits"][0]["step"], "optimizer.rho", 0.9)]
    unbroken = train(data, "b.reel", SMALL | {"data.scale": "none", "stop.max_steps": total}, edits=edits)
    assert read_summary("mine.reel")["weights_sha256"] == unbroken["weights_sha256"]

    assert "Test" not in app.window.runs.result.text()
    app.qtbot.keyClick(app.window.runs.show_test, Qt.Key.Key_Space)
    accuracy, loss = map(
        float, re.search(r"Test\s+Accuracy (\S+)%\s+Loss (\S+)", app.window.runs.result.text()).groups()
    )
    export(app, "w")
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
    model.load_state_dict(load_file("w.safetensors"))
    output = model(torch.tensor(x_test))
    assert 100 * np.mean(output.argmax(1).numpy() == y_test) == pytest.approx(accuracy, abs=0.005)
    assert nn.functional.cross_entropy(output, torch.tensor(y_test)).item() == pytest.approx(loss, rel=1e-3)


def test_exporting_during_a_run_does_not_change_it(app):
    app.start_paced(npz(), recipe := SMALL | {"model.dropout": 0.2})
    export(app, "w", "last")
    app.run_on()
    app.press("stop")
    app.settle()
    run = read_summary(app.path)
    assert train(npz(), "b.reel", recipe | {"stop.max_steps": run["steps"]})["weights_sha256"] == run["weights_sha256"]


def test_an_experiment_that_was_never_named_waits_on_the_start_page(launch):
    first = launch()
    first.start_paced(npz())
    first.window.close()
    first.until(first.window.isHidden)
    app = launch()
    unsaved = app.window.welcome.unsaved
    assert unsaved.item(0).text().startswith("data, ")
    app.qtbot.keyClick(unsaved, Qt.Key.Key_Return)
    app.settle()
    assert app.steps == first.steps > 0


def test_settings_are_saved_with_no_run_and_as_recipes(app):
    app.drop(npz())
    app.type("optimizer.rho", 0.7)
    app.press("save")
    app.answer("plan.reel")
    app.settle()
    app.press("save_recipe")
    app.answer("plan.json")
    app.type("optimizer.rho", 0.6)
    app.press("new")
    assert app.window.welcome.isVisible()
    app.drop("plan.reel")
    assert app.field("optimizer.rho").editor.line.text() == "0.6"
    app.press("load_recipe")
    app.answer("plan.json")
    assert app.field("optimizer.rho").editor.line.text() == "0.7"


def test_metrics_and_plots_are_saved(app):
    app.train(npz(), SHORT)
    for command, name in (("save_metrics", "m.csv"), ("save_plots", "p.png"), ("save_plots", "p.svg")):
        app.press(command)
        app.answer(name)
        app.until(lambda name=name: name in app.message)
    assert len(list(csv.DictReader(Path("m.csv").read_text().splitlines()))) == 12
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    assert all(word in Path("p.svg").read_text() for word in ("polyline", "Accuracy"))


@pytest.mark.parametrize(
    ("name", "words"), [("bad.reel", "not a Trainreel experiment"), ("bad.toml", "not valid TOML")]
)
def test_a_bad_file_leaves_the_open_experiment_as_it_was(app, name, words):
    app.train(npz(), SHORT)
    Path(name).write_text("nonsense, of some length, that is neither a database nor a recipe")
    app.drop(name)
    assert (words in app.message, app.steps) == (True, 12)


def test_bad_data_a_bad_model_divergence_and_a_crash_each_get_a_message(app, monkeypatch):
    Path("bad.h5").write_text("nonsense")
    app.drop("bad.h5")
    assert "not an HDF5 file" in app.message
    app.train(npz(), SHORT)
    app.choose("model.kind", "cnn")
    app.press("start")
    app.settle()
    assert "A CNN needs images" in app.message
    app.choose("model.kind", "mlp")
    app.type("optimizer.learning_rate", "1e39")
    app.press("start")
    app.settle()
    assert ("diverged at step 1" in app.message, app.window.commands.proceed.isEnabled()) == (True, False)
    app.type("optimizer.learning_rate", "1")
    with monkeypatch.context() as patch:
        patch.setattr(Updater, "advance", lambda *_: 1 / 0)
        app.press("start")
        app.settle()
    assert "ZeroDivisionError" in app.message
    app.press("proceed")
    app.settle()
    assert [read_summary(app.path, run=n)["stop_reason"] for n in (1, 2, 3)] == [
        "max_steps",
        "diverged",
        "max_steps",
    ]


def test_moved_data_can_be_located(app):
    train(npz(), "a.reel", SHORT)
    Path("data.npz").rename("moved.npz")
    app.drop("a.reel")
    assert (app.steps, app.message) == (12, "")
    app.type("stop.max_steps", 20)
    app.press("proceed")
    app.settle()
    app.click(app.window.banner.offer)
    app.answer("moved.npz")
    app.settle()
    assert app.steps == 20


def test_continuing_never_drops_a_changed_setting_in_silence(app):
    app.train(npz(), SHORT)
    app.type("model.hidden", "4, 4")
    app.type("stop.max_steps", 20)
    app.press("proceed")
    assert "cannot take a change of “Hidden sizes”" in app.message
    app.click(app.window.banner.offer)
    app.settle()
    assert (app.steps, app.field("model.hidden").editor.line.text()) == (20, "8")


def test_runs_overlay_and_selecting_one_shows_its_settings(app):
    app.train(npz(), SHORT)
    app.type("optimizer.rho", 0.5)
    app.press("start")
    app.settle()
    assert len(app.window.curves.board.plots["loss"].canvas.lines) == 2
    app.click_run(1)
    assert app.field("optimizer.rho").editor.line.text() == "0.95"
    app.qtbot.keyClick(app.window.runs.tree, Qt.Key.Key_Space)
    assert [lines.timeline.run.id for lines in app.window.curves.board.plots["loss"].canvas.lines] == [2]


def test_a_text_gets_its_own_defaults_plots_and_samples(app):
    app.train(prose(), {"model.hidden": [8], "training.batch_size": 4, "stop.max_steps": 5})
    assert app.field("optimizer.kind").editor.box.currentText() == "Adam"
    assert {"accuracy", "perplexity"} <= set(app.window.curves.board.plots)
    app.until(lambda: "step 5" in app.window.sample.view.toPlainText())


def test_a_task_that_the_window_has_never_heard_of_is_trained_shown_continued_and_exported(app, monkeypatch):
    monkeypatch.setitem(TASKS, "quartile", TaskTraits(implementation="toy_task:UpperQuartile", target="numbers"))
    app.train(noisy_line(), QUARTILE | {"stop.max_steps": 110})
    app.until(lambda: "coverage" in app.window.curves.board.plots)
    assert len(app.window.curves.board.plots["coverage"].canvas.lines[0].every_step(0, 110).y) == 110
    app.window.stages.open(app.window.results)
    app.until(lambda: app.window.results.is_showing_content)
    assert (app.window.results.scores.fit.title, app.window.results.scores.fit.isVisible()) == ("Predicted y", True)
    app.type("stop.max_steps", 300)
    app.press("proceed")
    app.settle()
    unbroken = train(noisy_line(), "b.reel", QUARTILE | {"stop.max_steps": 300})
    assert read_summary(app.path)["weights_sha256"] == unbroken["weights_sha256"]
    export(app, "w")
    assert load_file("w.safetensors")


def test_streamed_data_is_not_scanned_until_a_run_starts(app):
    x, y = blobs(600)
    Path("r.toml").write_text(f"data.path = '{hdf5(x=x, y=y)}'\ndata.memory_mb = 0.004\nstop.max_steps = 3")
    app.drop("r.toml")
    assert (app.session.previewer.preview.data, app.session.previewer.preview.outline) == (
        None,
        "600 rows of x (4) and y",
    )
    app.press("start")
    app.settle()
    assert (app.steps, app.session.previewer.preview.data.rows["train"]) == (3, 540)


def test_a_reopened_log_shows_its_last_row(app):
    train(npz(), "a.reel", SHORT | {"training.display_period": 1})
    app.drop("a.reel")
    app.qtbot.wait(100)
    bar = app.window.log.verticalScrollBar()
    app.until(lambda: bar.value() == bar.maximum() > 0)


def test_the_layout_is_remembered(launch):
    first = launch()
    first.window.resize(1100, 650)
    first.window.close()
    assert launch().window.size().toTuple() == (1100, 650)

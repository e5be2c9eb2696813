from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from samples import BUSY, SMALL, blobs, image_folders, npz, untimed_metrics

from trainreel.engine import read_summary, train, verify
from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.experiment.events import PAUSED
from trainreel.gui.analysis.matrix import Matrix
from trainreel.gui.state.live import Phase
from trainreel.gui.widgets.theme import theme

LEFT = Qt.MouseButton.LeftButton


def show(app, name, ready=True):
    view = getattr(app.window, name)
    app.go_to(view.page if name == "results" else view)
    app.until(lambda: view.is_showing_content if ready else view.notice.text())
    return view


def plane():
    x, y = blobs(200)
    return npz(x=x[:, :2], y=y)


def test_each_view_says_what_to_do_before_there_is_a_run(app):
    app.drop(npz())
    for name, words in {"results": "New run", "layers": "New run", "spike": "New run", "rate": "Find a rate"}.items():
        assert f"Press {words}" in show(app, name, ready=False).notice.text()


@pytest.mark.parametrize("data", [plane, image_folders])
def test_a_run_with_every_view_open_and_the_rate_finder_used_ends_with_the_same_weights(app, data):
    app.start_paced(source := data(), BUSY)
    app.until(lambda: app.window.curves.board.baselines)
    for name, step_of in (("results", lambda answer: answer.step), ("layers", lambda answer: answer[-1].step)):
        view = show(app, name)
        first = step_of(view.answer)
        app.until(lambda view=view, step_of=step_of, first=first: step_of(view.answer) > first)
    results = show(app, "results")
    for page in (results.decisions, results.samples):
        results.pages.open(page)
        app.until(lambda page=page: page.isVisible())
        app.run_on()
    app.until(lambda: results.samples.gallery.samples and not results.samples.is_reading)
    app.window.stages.open(predictions := app.window.predictions)
    app.until(lambda: predictions.rows.is_showing_content)
    spike = show(app, "spike", ready=False)
    app.click(spike.largest)
    app.until(lambda: spike.is_showing_content)
    rate = show(app, "rate", ready=False)
    app.click(rate.find_rate)
    app.until(lambda: rate.is_showing_content)
    app.click(rate.apply)
    app.press("save_report")
    app.answer("report.html")
    app.until(lambda: "Wrote the report" in app.message)
    Path("logs").mkdir()
    app.press("save_events")
    app.answer("logs")
    app.until(lambda: "tensorboard --logdir" in app.message)
    app.run_on()
    app.press("stop")
    app.settle()
    [edit] = app.timeline.edits
    assert edit.value == rate.answer.suggestion
    ignore_progress = train(
        source, "b.reel", BUSY | {"stop.max_steps": app.steps}, edits=[(edit.step, edit.setting, edit.value)]
    )
    assert read_summary(app.path)["weights_sha256"] == ignore_progress["weights_sha256"]


def test_a_view_is_worked_out_only_while_it_shows(app, monkeypatch):
    calls, results = [], RunInspector.results
    monkeypatch.setattr(RunInspector, "results", lambda *given: calls.append(1) or results(*given))
    app.start_paced(npz())
    assert not calls
    show(app, "results")
    app.window.stages.open(app.window.curves)
    app.run_on(10)
    before = len(calls)
    app.run_on(60)
    assert len(calls) == before > 0


def test_a_renewed_view_is_painted_once(app, monkeypatch):
    paints, paint = [], Matrix.paintEvent
    monkeypatch.setattr(Matrix, "paintEvent", lambda *given: paints.append(1) or paint(*given))
    app.start_paced(npz())
    app.press("pause")
    app.until(lambda: app.session.activity == PAUSED)
    view = show(app, "results")
    app.qtbot.wait(300)
    step = view.answer.step
    paints.clear()
    app.press("step")
    app.until(lambda: view.answer.step > step)
    app.qtbot.wait(100)
    assert len(paints) == 1


def test_a_cell_of_the_matrix_opens_its_samples_in_a_reopened_run(app):
    x, y = blobs(300)
    run = train(npz(x=x, y=y), "a.reel", SMALL | {"stop.max_steps": 5, "data.validation_fraction": 0.5})
    app.drop("a.reel")
    view = show(app, "results")
    assert f"Accuracy {run['validation']['accuracy']:.2%}" in view.scores.headline.text()
    app.qtbot.wait(30)
    app.qtbot.mouseClick(view.scores.matrix, LEFT, pos=view.scores.matrix.cell_box(1, 2).center().toPoint())
    app.settle()
    samples = view.scores.gallery.samples
    assert len(samples) == view.scores.matrix.counts[1, 2] > 0
    assert {(one.actual, one.predicted, y[int(one.name.removeprefix("row ")) - 1]) for one in samples} == {
        ("1", "2", 1)
    }
    app.qtbot.keyClick(view.scores.matrix, Qt.Key.Key_Left)
    app.until(lambda: {one.predicted for one in view.scores.gallery.samples} == {"1"})
    app.click(view.scores.back)
    assert view.scores.gallery.samples == view.answer.worst


def test_two_hundred_classes_show_the_most_confused_or_all(app):
    train(
        npz(x=blobs(2000)[0], y=np.array([f"kind {row % 200}" for row in range(2000)])), "a.reel", {"stop.max_steps": 3}
    )
    app.drop("a.reel")
    view = show(app, "results")
    assert (view.scores.matrix.counts.shape, len(view.scores.classes.rows)) == ((14, 14), 200)
    view.scores.classes.setCurrentItem(view.scores.classes.rows[150])
    app.until(lambda: 150 in view.scores.matrix.classes and "taken for something else" in view.scores.caption.text())
    app.qtbot.keyClick(view.scores.whole, Qt.Key.Key_Space)
    assert view.scores.matrix.counts.sum() == 200


def test_a_click_on_a_spike_names_its_sample(app):
    x = blobs(3000)[0]
    y = x[:, 0].copy()
    y[2221] = 80
    train(
        npz(x=x, y=y), "a.reel", SMALL | {"stop.max_epochs": 1, "data.validation_fraction": 0, "training.batch_size": 4}
    )
    step = untimed_metrics("a.reel")["loss"].argmax() + 1
    app.drop("a.reel")
    app.click_step(step + 1)
    app.click(app.window.curves.explain)
    app.until(lambda: app.window.spike.is_showing_content)
    assert "row 2,222 of data.npz" in app.window.spike.verdict.text()
    app.click(app.window.spike.rewind)
    assert app.dialog().step.value() == step - 1
    app.dialog().reject()


def test_the_baselines_are_drawn_and_can_be_turned_off(app):
    app.train(npz(), SMALL | {"stop.max_steps": 20})
    canvas = app.window.curves.board.plots["accuracy"].canvas
    assert (list(canvas.levels), canvas.levels["majority"]) == (["majority", "linear"], pytest.approx(1 / 3))
    faint = np.abs(app.pixels("accuracy") - QColor(theme().faint).getRgb()[:3]).max(axis=2) < 12
    lines = np.flatnonzero(faint.mean(axis=1) > 0.2)
    assert sorted(canvas.frame.pixel_y(np.array(list(canvas.levels.values())))) == pytest.approx(lines, abs=2)
    app.window.curves.metrics.aboutToShow.emit()
    app.window.curves.metrics.actions()[-1].trigger()
    assert not canvas.levels


def test_a_view_of_a_run_whose_data_has_gone_asks_for_it_and_the_file_remembers(app):
    train(npz(), "a.reel", SMALL | {"stop.max_steps": 5})
    Path("data.npz").rename("moved.npz")
    app.drop("a.reel")
    view = show(app, "layers", ready=False)
    app.until(lambda: "no longer at" in view.notice.text())
    app.click(view.button)
    app.answer(npz("other.npz", x=blobs(seed=1)[0], y=blobs()[1]))
    app.until(lambda: "data has changed" in app.message)
    app.click(view.button)
    app.answer("moved.npz")
    app.until(lambda: view.is_showing_content)
    assert verify("a.reel")["verified"]
    assert (min(view.history), max(view.history), app.session.phase) == (0, 5, Phase.IDLE)

"""The Curves page as a whole: its use of room, its scores and keys, and its offer to go back."""

import numpy as np
import pytest
from outside_run import outside_run
from PySide6.QtCore import Qt
from samples import SMALL, blobs, npz

from trainreel.engine import train
from trainreel.engine.monitoring.wording import metric_text

RATE = "optimizer.learning_rate"


def test_a_short_run_has_a_curve_named_scores_and_a_strip_for_its_rate_until_that_changes(app):
    app.train(npz(), SMALL | {"stop.max_steps": 150, "stop.max_epochs": "off", "training.display_period": 100})
    plots, outcome = app.window.curves.board.plots, app.timeline.run.outcome
    loss, rate = plots["loss"].canvas, plots["learning_rate"].canvas
    x, y = loss.lines[0].bold(0, 150)
    steps = app.timeline.steps.metrics["loss"]
    assert (len(x), x[0], y[0]) == (38, 2.5, pytest.approx(steps[:4].overall()))
    assert app.timeline.rows.ends.tolist() == [100, 150]
    app.until(lambda: rate.height() < 15 < 80 < loss.height())
    accuracy = metric_text("accuracy", outcome.scores["validation"]["accuracy"])
    latest = metric_text("accuracy", app.timeline.measurements[-1].values["accuracy"])
    first = [("Validation accuracy at the best step", accuracy), ("At the latest", latest)]
    first.append(("Best step", str(outcome.best_step)))
    app.until(lambda: list(app.window.curves.headline.figures.items())[:3] == first)
    app.session.draft.set({RATE: 0.005, "stop.max_steps": 160})
    app.press("proceed")
    app.settle()
    app.until(lambda: 30 < rate.height() < loss.height())


def test_keys_pick_a_step_without_moving_the_plots_and_tab_leaves_them(app):
    app.train(npz(), SMALL | {"stop.max_steps": 40, "stop.max_epochs": "off"})
    curves, board, key = app.window.curves, app.window.curves.board, Qt.Key
    app.qtbot.wait(30)
    place = board.mapToGlobal(board.rect().topLeft()), board.size(), curves.branch.pos()
    board.setFocus()
    picked = []
    for each in (key.Key_End, key.Key_Left, key.Key_PageUp, key.Key_Home, key.Key_Left, key.Key_Escape, key.Key_End):
        app.qtbot.keyClick(board, each)
        picked.append(app.session.experiment.picked_step)
    assert (picked, curves.picked.text(), curves.branch.text()) == ([40, 39, 37, 1, 1, None, 40], "Step 40", "Rewind…")
    app.qtbot.wait(30)
    assert (board.mapToGlobal(board.rect().topLeft()), board.size(), curves.branch.pos()) == place
    app.qtbot.keyClick(board, key.Key_Tab)
    assert not board.hasFocus()


def test_a_blow_up_leaves_the_plot_as_it_comes_and_the_history_keeps_its_height(app):
    with outside_run() as run:
        run.add_steps({"loss": np.linspace(2, 1, 60).tolist()})
        app.drop_without_waiting("a.reel")
        app.until(lambda: app.live)
        run.add_steps({"loss": [2.5, 7, 1e6, 1e12]})
        canvas = app.window.curves.board.plots["loss"].canvas
        app.until(lambda: canvas.is_cut)
        assert (canvas.frame.low, canvas.frame.high) == pytest.approx((0.85, 2.65))
        run.end()
    app.settle()


def test_a_ruined_run_is_offered_the_way_back_while_it_trains_and_when_it_is_opened(app):
    x, _ = blobs()
    settings = SMALL | {"optimizer.kind": "adam", RATE: 0.01, "stop.max_epochs": "off", "stop.max_steps": 250}
    train(npz(x=x, y=x[:, 0]), "a.reel", settings, edits=[(100, RATE, 30)])
    app.drop("a.reel")
    offer = app.window.banner.offer
    assert app.message.startswith("The loss jumped after step 101, from about")
    assert offer.text() == "Go back to step 100 with a rate of 0.01"
    app.session.draft.set({"stop.max_steps": "off", "training.max_steps_per_second": 300})
    app.press("proceed")
    app.until(lambda: app.live and app.message.startswith("The loss jumped"))
    app.click(offer)
    app.until(lambda: app.timeline.run.id == 2 and app.steps > 110)
    assert app.timeline.steps.metrics["loss"].values.max() < 10
    assert "jumped" not in app.message


def test_compare_says_how_the_data_differ_and_words_the_settings(app):
    x, y = blobs()
    brief = SMALL | {"stop.max_steps": 2}
    train(npz(), "a.reel", brief)
    schedule = {"kind": "exponential", "rate": 0.9}
    train(npz(), "a.reel", brief | {"model.hidden": [4, 3], "training.shuffle": False, "schedules": [schedule]})
    train(npz(), "a.reel", brief | {"training.seed": 5})
    train(npz(x=x + 1, y=y), "a.reel", brief)
    app.drop("a.reel")
    app.go_to(app.window.compare)
    table = app.window.compare.table
    app.until(lambda: len(table.rows) == 4)
    heads = [" ".join(table.headerItem().text(column).split()) for column in range(table.columnCount())]
    second = {head: table.rows[2].text(column).strip() for column, head in enumerate(heads)}
    assert [second[head] for head in ("Data", "Hidden sizes", "Shuffle")] == ["as run 1", "4, 3", "off"]
    assert second["Schedules"] == "Learning rate: exponential (every 1 epoch, rate 0.9)"
    warning = app.window.compare.all_runs.warning.text()
    assert warning.endswith("Compared with run 1, run 3 has another split; run 4 has changed contents.")

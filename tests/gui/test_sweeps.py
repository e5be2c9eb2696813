"""Seeds, cross-validation and searches in the window. Their one worker is a thread, which saves importing torch."""

import threading
from pathlib import Path

import numpy as np
import pytest
from cross_validated import checkers, cross_validate
from driving import LEFT
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QFocusEvent, QMouseEvent
from PySide6.QtWidgets import QApplication
from samples import SMALL, npz, table, untimed_metrics
from thread_worker import use_thread_worker
from torch import nn

import trainreel
from trainreel.engine.experiment.lock import is_held
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.sweeps import read_sweep
from trainreel.engine.runs.handed import HandedObjects
from trainreel.engine.runs.user_objects import UserObjects
from trainreel.engine.settings.recipe_files import recipe_for
from trainreel.engine.settings.sweeps import Sweep
from trainreel.engine.settings.variations import Choices
from trainreel.engine.sweeps.sweeper import Sweeper
from trainreel.gui.dialogs.consent import ConsentDialog
from trainreel.gui.plots.sweep_charts import Axis, Entry, Score, SweepCharts
from trainreel.gui.worker.files import unsaved_experiments
from trainreel.gui.worker.job import ExperimentFile

RATE = "optimizer.learning_rate"
SHORT = SMALL | {"training.preset": "classic", "training.compile": False, "stop.max_epochs": 1}
ENDLESS = SHORT | {"stop.max_epochs": 10**6, "training.max_steps_per_second": 50}


@pytest.fixture(autouse=True)
def _thread_worker(monkeypatch):
    use_thread_worker(monkeypatch)
    yield
    assert not [thread for thread in threading.enumerate() if thread.name in ("sweep", "trainreel-station")]


def finish(app):
    app.until(lambda: app.session.controller.sweeps.own is None)
    app.settle()
    return app.session.experiment.sweep_in_view


def begin_endless(app):
    """Start a repeat whose first run does not end by itself, and wait for some of its steps."""
    app.drop(npz(), ENDLESS)
    app.session.controller.sweeps.start(app.session.experiment, Sweep.read(app.session.draft.recipe, seeds=2))
    app.until(lambda: app.steps)


def column(rows, index):
    return [rows.topLevelItem(row).text(index).strip() for row in range(rows.topLevelItemCount())]


def test_a_spreadsheet_is_searched_cross_validated_and_exported_without_a_settings_name(app):
    app.drop(checkers(60), SHORT)
    app.press("search")
    dialog = app.dialog()
    assert (dialog.varied.ticks[RATE].text(), dialog.varied.ticks[RATE].isChecked()) == ("Learning rate", True)
    app.fill(dialog.tries, 3)
    dialog.test.setChecked(True)
    assert dialog.summary.text().startswith("That is 3 runs. With only 6 validation rows, luck may decide")
    app.click(dialog.go)
    search, page = finish(app), app.window.compare.sweep
    app.until(lambda: column(page.table, 2)[:1] == ["best"] and page.headline.text() == search.headline)
    assert "flattered" in page.caution.text()
    QApplication.sendEvent(page.table, QFocusEvent(QEvent.Type.FocusIn, Qt.FocusReason.ActiveWindowFocusReason))
    app.settle()
    assert (page.table.current_key, app.session.draft.recipe[RATE]) == (None, None)

    page.table.sortByColumn(5, Qt.SortOrder.AscendingOrder)
    rates = {each.number: each.settings[RATE] for each in search.candidates}
    assert list(map(float, column(page.table, 5))) == sorted(rates.values())
    chart, other = page.charts.scores[RATE], search.ranked[1]
    assert {number: x for number, (x, _) in chart.marks.items()} == rates
    app.until(lambda: "Baselines' accuracy on the same rows" in page.details.text())
    chart.grab()  # which lays it out
    dot = chart.place_of(other.number)  # not rounded, since another may lie within a pixel
    QApplication.sendEvent(chart, QMouseEvent(QEvent.Type.MouseButtonPress, dot, dot, LEFT, LEFT, Qt.NoModifier))
    app.until(lambda: page.use.text() == f"Use candidate {other.number}")
    assert (app.session.selected.id, page.cross_validate.text()) == (
        other.runs[0],
        f"Cross-validate candidate {other.number}…",
    )
    app.click(page.use)
    assert (app.session.draft.recipe[RATE], app.session.draft.touched) == (other.settings[RATE], True)

    app.session.experiment.select_sweep(search.name)
    app.until(lambda: page.use.text() == "Use the best settings")
    app.session.draft.set({"stop.max_epochs": 7, "data.test_fraction": 0})
    app.click(page.cross_validate)
    assert app.message.endswith("to match the search: test share 0.2, epochs 1.")
    app.until(lambda: "its share of each class" in app.dialog().cutting.text())
    app.fill(app.dialog().folds, 2)
    app.click(app.dialog().go)
    folds = finish(app)
    app.until(lambda: "Baselines' accuracy on the same folds" in page.details.text())
    scores = [Reel(app.path).run(number).outcome.scores["test"]["accuracy"] for number in (4, 5)]
    assert f"{np.mean(scores):.2%} ± " in page.headline.text()
    assert page.caution.text().startswith("The folds cover 48 rows, and ± is the standard deviation")
    assert "A search on these rows chose the settings" in page.caution.text()
    app.window.runs.show_test.click()
    app.until(lambda: "on 12 rows.\nBaselines' accuracy on the same test rows" in page.details.text())
    assert column(page.table, 0) == ["1", "2", "final model"]
    assert Reel(app.path).run(folds.final).header.recipe[RATE] == search.best.settings[RATE]

    app.click(page.export)
    dialog = app.dialog()
    assert dialog.windowTitle() == "Export run 6"
    dialog.format.setCurrentIndex(dialog.format.findData(".safetensors"))
    app.click(dialog.export)
    app.answer("final.safetensors")
    app.until(dialog.usage.isVisible)
    dialog.reject()
    assert Path("final.safetensors").exists()


def test_the_search_dialog_counts_its_runs_and_says_in_place_what_is_wrong(app):
    app.drop(npz(), SHORT)
    app.press("search")
    dialog = app.dialog()
    rate = dialog.varied.lines[RATE]
    app.click(dialog.grid)
    assert (rate.text(), dialog.summary.text()[:16]) == ("0.1|1|10", "That is 27 runs.")
    app.fill(dialog.folds, 2)
    assert dialog.summary.text().startswith("That is 55 runs, of which the last is the final model.")
    dialog.others.activated.emit(dialog.others.findData("training.shuffle"))
    assert dialog.summary.text().startswith("That is 109 runs")
    for text, complaint in [("1..9", "a grid needs a list, such as 1|5|9"), ("fast", "“Learning rate” must be")]:
        app.fill(rate, text)
        assert complaint in dialog.warning.text()
    app.click(dialog.go)
    assert dialog.isVisible()
    app.fill(rate, "1|2")
    dialog.search.click()
    assert (rate.text(), dialog.varied.lines["model.dropout"].text(), dialog.warning.text()) == ("1|2", "0..0.5", "")
    dialog.reject()


def test_repeats_are_drawn_as_one_mean_and_leave_the_first_seed_in_the_form(app):
    app.drop(npz(), SHORT | {"stop.max_epochs": 3, "training.seed": 4})
    app.press("repeat")
    app.fill(app.dialog().seeds, 3)
    app.click(app.dialog().go)
    finish(app)
    assert [one.settings.training.seed for one in app.session.experiment.shown] == [4, 5, 6]
    assert app.session.draft.recipe.training.seed == 4
    app.window.stages.open(app.window.curves)
    each = np.stack([untimed_metrics(app.path, run=run)["loss"] for run in (1, 2, 3)])
    [spread] = app.window.curves.board.plots["loss"].canvas.spreads
    np.testing.assert_allclose(spread.trained[1:], [each.mean(0), each.min(0), each.max(0)])
    assert "mean ± SD over 3 seeds" in app.window.runs.result.text()

    def pooling_changes_the_picture():
        """The plot's size may still be settling after the change of tab."""
        app.session.set_pooling(True)
        pooled = app.pixels("loss")
        app.session.set_pooling(False)
        apart = app.pixels("loss")
        return apart.shape == pooled.shape and (apart != pooled).any()

    app.settle()
    app.until(pooling_changes_the_picture)
    app.drop(app.path)
    assert app.session.draft.recipe.training.seed == 4
    app.type(RATE, 0.5)
    app.press("save")
    app.answer("a.reel")
    app.settle()
    app.press("new")
    app.drop("a.reel")
    assert (app.session.draft.recipe[RATE], app.window.status.saved.text()) == (0.5, "saved")
    app.type(RATE, 0.25)
    assert app.window.status.saved.text() == "settings changed"


def test_a_sweep_is_steered_saved_stopped_continued_and_left_without_a_loss(app):
    begin_endless(app)
    experiment, panel = app.session.experiment, app.window.runs
    assert (app.window.status.phase.text(), app.window.commands.proceed.isEnabled()) == ("Repeating", False)
    experiment.select(experiment.runs[1])
    app.click(panel.steer)
    app.until(lambda: app.live)
    app.type(RATE, 0.5)
    app.until(lambda: app.live.edits)
    app.click(panel.steer)
    app.settle()
    assert (experiment.draft.recipe, experiment.draft.touched) == (experiment.sweep_in_view.recipe, False)

    app.press("save")
    app.answer("a.reel")
    app.until(lambda: experiment.runs[1].is_training_elsewhere and experiment.runs[1].record.outcome.resumes)
    assert (experiment.saved_as.name, unsaved_experiments()) == ("a.reel", [])
    app.press("stop")
    finish(app)
    assert "stopped after 0 of 2 runs" in app.message
    assert app.steps == Reel(app.path).run(1).outcome.saved_step

    app.window.commands.proceed.trigger()
    assert app.window.compare.sweep.isVisibleTo(app.window.compare)
    app.until(lambda: experiment.runs[1].is_training_elsewhere)
    app.press("new")
    app.settle()
    [run] = Reel(Path("a.reel")).runs()
    assert (run.outcome.stop_reason, run.outcome.resumes, is_held(Path("a.reel"))) == ("stopped", 2, False)
    assert [edit.value for edit in run.edits] == [0.5]

    app.drop("a.reel")
    app.click(app.window.banner.offer)
    app.until(lambda: app.session.selected.is_training_elsewhere)
    app.window.close()
    app.until(app.window.isHidden)
    assert Reel(Path("a.reel")).run(1).outcome.stop_reason == "stopped"


def test_a_running_sweep_is_stopped_before_it_is_deleted_whole(app):
    begin_endless(app)
    app.press("delete")
    assert "the whole sweep (2 seeds)" in app.dialog().text()
    app.confirm("Delete")
    app.until(lambda: not app.session.experiment.runs)
    assert (Reel(app.path).run_ids(), Reel(app.path).groups()) == ([], {})


def test_another_processs_sweep_is_shown_and_can_be_stopped(app):
    sweeper = Sweeper(Path("a.reel"), lambda event: None)
    elsewhere = threading.Thread(target=sweeper.start, args=[Sweep.read(recipe_for(npz(), ENDLESS), seeds=2)])
    elsewhere.start()
    try:
        app.until(lambda: Path("a.reel").exists() and sweeper.report().candidates[0].runs)
        app.drop("a.reel")
        assert app.window.status.phase.text() == "Repeating in another process"
        assert not app.try_to_press("start")
        app.press("stop")
        app.until(lambda: app.window.status.phase.text() == "Stopped" and app.window.commands.start.isEnabled())
    finally:
        sweeper.stop()
        elsewhere.join()


def test_a_stored_cross_validation_is_folded_and_its_runs_are_ordinary(app):
    data = checkers(60)
    cross_validate(recipe_for(data, SHORT))
    Path("moved").mkdir()
    for file in (Path("a.reel"), Path(data)):
        file.rename(Path("moved", file.name))
    app.drop("moved/a.reel")
    assert Path(app.session.draft.recipe.data.path).parent.name == "moved"
    tree = app.window.runs.tree
    [entry] = tree.sweep_items.values()
    assert (tree.topLevelItemCount(), entry.text(0), entry.childCount(), entry.isExpanded()) == (1, "3 folds", 4, False)
    assert (app.session.selected.id, app.window.stages.page) == (4, app.window.compare)
    app.session.experiment.select(app.session.selected)
    assert app.session.draft.shown.data.validation_fraction > 0  # which the final run itself has none of
    entry.setExpanded(True)
    app.click_run(2)
    assert "Fold 2, which chose nothing" in app.window.runs.result.text()
    assert app.session.draft.recipe.data.folds == "off"
    app.press("verify")
    app.settle()
    assert app.message.startswith("Run 2 is verified")
    app.press("rewind")
    app.click(app.dialog().go)
    app.settle()
    assert tree.items[5].parent() is tree.items[2]
    entry.setCheckState(0, Qt.CheckState.Unchecked)
    app.settle()
    assert [run.label.hidden for run in Reel(app.path).runs()] == [True, True, True, True, False]


def test_the_scores_of_two_targets_together_are_told_from_those_of_one(app):
    np.savetxt("two.csv", np.random.default_rng(0).normal(size=(30, 4)), delimiter=",", header="a,b,y,z", comments="")
    cross_validate(recipe_for(Path("two.csv"), SHORT | {"data.target": ["y", "z"]}))
    app.drop("a.reel")
    app.until(lambda: "of the 2 targets together. The RMSE is " in app.window.compare.sweep.caution.text())
    app.window.stages.open(view := app.window.results)
    app.until(lambda: view.is_showing_content)
    assert view.scores.headline.text().startswith("y: RMSE")
    assert all("RMSE of the 2 targets together" in line.text() for line in (view.scores.trust, view.scores.baselines))


def test_a_sweep_asks_before_it_runs_code_that_came_with_a_recipe(app):
    Path("net.py").write_text("from torch import nn\ndef net():\n    return nn.Linear(4, 3)\n")
    Path("r.toml").write_text(f"data.path = '{npz().name}'\nmodel.source = 'net.py:net'\nstop.max_steps = 2")
    app.drop("r.toml")
    app.press("repeat")
    app.fill(app.dialog().seeds, 2)
    app.click(app.dialog().go)
    assert finish(app) is None
    app.click(app.window.findChild(ConsentDialog).agree)
    assert finish(app).best.runs == (1, 2)


def test_a_sweep_takes_the_objects_that_the_window_was_handed(app):
    model = nn.Linear(4, 3)
    trainreel.train(npz(), "a.reel", {"stop.max_steps": 2}, model=model)
    app.session.open(ExperimentFile(Path("a.reel").resolve(), handed=HandedObjects(UserObjects(model=model))))
    app.settle()
    app.press("repeat")
    app.fill(app.dialog().seeds, 2)
    app.click(app.dialog().go)
    finish(app)
    assert read_sweep(Reel(app.path)).best.runs == (2, 3)
    assert Reel(app.path).run(3).header.given == ("model",)


def test_of_many_runs_the_older_are_faint_lines_that_can_be_clicked(app, monkeypatch):
    monkeypatch.setattr("trainreel.gui.plots.crowd.MOST_IN_FULL", 1)
    for rate in (0.01, 3, 30):
        trainreel.train(npz(), "a.reel", SHORT | {RATE: rate, "stop.max_epochs": 2})
    app.drop("a.reel")
    board = app.window.curves.board

    def drawn():
        canvas = board.plots["loss"].canvas
        return [lines.timeline.run.id for lines in canvas.lines], [each.run for each in canvas.crowd.outlines]

    assert drawn() == ([3], [1, 2])
    with_first = app.pixels("loss")
    x, y = board.plots["loss"].canvas.crowd.outlines[0].points
    app.click_step(x[-1] - 0.1, value=y[-1])
    assert (app.session.selected.id, drawn()) == (1, ([1, 3], [2]))
    app.click_run(3)
    np.testing.assert_array_equal(app.pixels("loss"), with_first)
    app.session.experiment.set_shown(app.session.experiment.runs[1], False)
    assert (app.pixels("loss") != with_first).any()


def test_a_suspected_leak_is_not_left_to_faint_print(app):
    kinds = np.arange(60) % 2
    app.drop(table(a=np.arange(60) % 7, outcome_code=kinds, kind=np.where(kinds, "ill", "well")), SHORT)
    app.session.controller.sweeps.start(app.session.experiment, Sweep.read(app.session.draft.recipe, folds=2))
    finish(app)
    page = app.window.compare.sweep
    app.until(lambda: "outcome_code alone gives the target" in page.caution.text())
    assert page.caution.foregroundRole() == page.details.foregroundRole()
    assert app.message.endswith("That may be too good: Compare says why.")


@pytest.mark.parametrize("is_setting", [False, True])
def test_a_poor_fold_stays_in_its_plot_and_a_poor_candidate_goes_to_the_edge(qtbot, is_setting):
    def height_of_first(worst):
        usual = {"timelines": [], "is_whole": True, "is_best": False, "is_selected": False}
        scores = enumerate([0.73, 0.77, worst, 0.73, 0.76])
        entries = [Entry(key=key, values={"x": key}, score=score, **usual) for key, score in scores]
        charts.draw(entries, {"x": Axis("X", Choices(values=range(5)), is_setting)}, Score("accuracy", -1), {})
        charts.grab()
        return charts.scores["x"].place_of(0).y()

    qtbot.addWidget(charts := SweepCharts())
    assert (height_of_first(0.6) == height_of_first(0.3)) == is_setting

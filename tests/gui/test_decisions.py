"""The Decisions page."""

from pathlib import Path

import pytest
from cross_validated import cross_validate
from driving import LEFT
from PySide6.QtCore import Qt
from samples import SMALL, noisy_line, screening

from trainreel.engine import evaluate, train
from trainreel.engine.experiment.calibration import UNCALIBRATED, stored_calibration
from trainreel.engine.experiment.reel import Reel

QUICK = SMALL | {"training.batch_size": 32, "stop.max_steps": 40, "data.validation_fraction": 0.3}


def open_page(app):
    view = app.window.results
    app.window.stages.open(view)
    app.until(lambda: view.is_showing_content)
    app.go_to(view.decisions)
    return view, view.decisions


def stored(run=1):
    return stored_calibration(Reel(Path("a.reel")), run)


def enter(app, field, text):
    app.fill(field, text)
    app.qtbot.keyClick(field, Qt.Key.Key_Return)
    app.settle()


@pytest.fixture
def screened(app):
    train(screening(), "a.reel", QUICK | {"data.test_fraction": 0.2})
    app.drop("a.reel")
    view, page = open_page(app)
    app.until(lambda: "ROC area" in page.areas.text())
    page.threshold.repaint()
    return view, page


def test_undo_takes_back_a_decision_and_says_so(app, screened):
    _, page = screened
    enter(app, page.controls.sensitivity, "90%")
    first = stored()
    enter(app, page.controls.threshold, "0.99")
    page.controls.threshold.setFocus()
    app.qtbot.keyClick(page.controls.threshold, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    app.until(lambda: page.controls.sensitivity.text() == "90%")
    assert (stored(), app.message) == (first, "“Change the decisions of run 1” was undone.")
    app.press("redo")
    app.settle()
    assert stored().threshold == 0.99


def test_the_matrix_follows_a_dragged_threshold_which_is_stored_when_it_is_dropped(app, screened):
    view, page = screened
    found = page.matrix.counts[0, 0]
    app.qtbot.mouseClick(page.threshold, LEFT, pos=page.threshold.place_at(0.3).toPoint())
    app.settle()
    app.qtbot.mousePress(page.threshold, LEFT, pos=page.threshold.place_at(0.5).toPoint())
    app.qtbot.mouseMove(page.threshold, page.threshold.place_at(0.12).toPoint())
    assert page.matrix.counts[0, 0] > found
    assert stored() == UNCALIBRATED
    app.qtbot.mouseRelease(page.threshold, LEFT)
    app.until(lambda: page.controls.threshold.text() == "0.12")
    scores = evaluate("a.reel", split="validation")
    assert page.headline.text().startswith(f"Sensitivity {scores['sensitivity']:.1%}")
    assert f"ROC area {scores['auc']:.3f}" in page.areas.text()
    app.qtbot.keyClick(page.threshold, Qt.Key.Key_Right)
    app.until(lambda: page.controls.threshold.text() != "0.12")
    assert 0.12 < stored().threshold < 0.2
    view.pages.open(view.scores)
    assert (view.scores.matrix.counts == page.matrix.counts).all()


def test_typed_values_are_stored_and_a_bad_one_changes_nothing(app, screened):
    _, page = screened
    enter(app, page.controls.sensitivity, "90")
    assert (page.controls.sensitivity.text(), stored().request.sensitivity) == ("90%", 0.9)
    assert float(page.controls.threshold.text()) == stored().threshold
    before = stored()
    enter(app, page.controls.sensitivity, "140")
    assert "which 140% is not" in page.problem.text()
    assert (page.controls.sensitivity.text(), stored()) == ("90%", before)
    app.qtbot.keyClick(page.controls.probabilities, Qt.Key.Key_Space)
    app.until(lambda: "The probabilities are calibrated" in page.state.text())
    assert not page.problem.isVisible()
    app.click(page.remove)
    app.until(lambda: not page.remove.isVisible())
    assert (stored(), page.controls.threshold.text(), page.controls.probabilities.isChecked()) == (
        UNCALIBRATED,
        "",
        False,
    )


def test_nothing_can_be_set_while_the_test_rows_show(app, screened):
    view, page = screened
    view.split.setCurrentIndex(view.split.findData("test"))
    view.split.activated.emit(0)
    app.until(lambda: page.go_to_rows.isVisible() and "ROC area" in page.areas.text())
    app.qtbot.mouseClick(page.threshold, LEFT)
    app.settle()
    assert (page.controls.isEnabled(), stored()) == (False, UNCALIBRATED)
    app.click(page.go_to_rows)
    app.until(lambda: page.controls.isEnabled())
    assert view.answer.split == "validation"


def test_intervals_are_fitted_again_once_the_run_has_gone_on(app):
    train(noisy_line(), "a.reel", QUICK | {"stop.restore_best": False})
    app.drop("a.reel")
    _, page = open_page(app)
    enter(app, page.controls.coverage, "0,9")
    assert page.headline.text().startswith("The intervals cover 90.3%")
    assert "of the lowest third of the predictions" in page.areas.text()
    assert app.session.history.undoText() == "Change the prediction intervals of run 1"
    app.type("stop.max_steps", 50)
    app.press("proceed")
    app.until(lambda: page.refit.isVisible() and "these are from step 50" in page.obstacle.text())
    app.click(page.refit)
    app.until(lambda: not page.refit.isVisible())
    assert (stored().fitting.step, stored().request.coverage) == (50, 0.9)


def test_a_final_model_is_calibrated_on_all_folds(app):
    cross_validate()
    app.drop("a.reel")
    app.session.experiment.select(app.session.experiment.runs[4])
    _, page = open_page(app)
    enter(app, page.controls.sensitivity, "95%")
    assert "fitted on 200 out-of-fold rows" in page.state.text()
    assert evaluate("a.reel")["threshold"] == stored(4).threshold

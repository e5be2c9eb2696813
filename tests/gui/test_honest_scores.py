"""Out-of-fold results and baselines in the window."""

import shutil
from pathlib import Path
from threading import Event

from cross_validated import checkers, cross_validate
from samples import SMALL, rare_illness

from trainreel.engine import train
from trainreel.engine.analysis import inspector
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.baselines import baselines_of


def choices(box):
    return [box.itemText(place) for place in range(box.count())]


def test_a_final_model_opens_on_all_folds_and_a_fold_run_on_its_own(app):
    cross_validate()
    app.drop("a.reel")
    view, experiment = app.window.results, app.session.experiment
    experiment.select(experiment.runs[4])
    app.window.stages.open(view)
    app.until(lambda: view.is_showing_content)
    assert (choices(view.split), view.weights.isVisible()) == (["All folds", "Training rows"], False)
    assert len(view.answer.losses) == 200
    assert view.scores.trust.text().startswith("That pools the rows of 3 folds. Fold by fold, accuracy is")
    assert "Gradient boosting does better" in view.scores.verdict.text()
    view.scores.matrix.picked.emit(0, 0)
    app.until(lambda: all(sample.actual == sample.predicted == "even" for sample in view.scores.gallery.samples))
    experiment.select(experiment.runs[2])
    app.until(lambda: view.is_showing_content and "same rows" in view.scores.baselines.text())
    assert choices(view.split) == ["Fold 2", "All folds", "Validation rows", "Training rows"]
    assert (len(view.answer.losses), view.scores.trust.isVisible()) == (67, False)


def test_a_run_trains_and_stops_while_its_baselines_are_fitted_and_they_are_then_stored(app, monkeypatch):
    fit, fits, may_fit = inspector.baselines, [], Event()

    def held_back(*arguments):
        fits.append(may_fit.wait(90))
        return fit(*arguments)

    monkeypatch.setattr(inspector, "baselines", held_back)
    app.start_paced(checkers(), SMALL)
    app.until(lambda: app.window.curves.baselines.is_fitting)
    app.run_on()
    app.press("stop")
    app.until(lambda: not app.live and not app.session.engine.busy)
    may_fit.set()
    app.settle()
    assert [each.name for each in app.window.curves.board.baselines] == ["majority", "linear", "boosting"]
    app.session.experiment.save(Path("a.reel").resolve())
    app.settle()
    assert "boosting" in baselines_of(Reel(Path("a.reel")), [1], "validation")
    app.drop(shutil.copy("a.reel", "b.reel"))
    app.window.stages.open(view := app.window.results)
    app.until(lambda: "boosting" in view.scores.baselines.text())
    assert "flatters their score" in view.scores.trust.text()
    assert fits == [True]


def test_changed_test_rows_are_declared_beside_the_score_and_the_baselines_follow_the_fixes(app):
    settings = SMALL | {"stop.max_steps": 4, "data.test_fraction": 0.2, "data.split": "ordered"}
    train(checkers(60), "a.reel", settings)
    train("t.csv", "a.reel", settings, edits=[(2, "samples.exclude", [59, 60, 61])])
    app.drop("a.reel")
    window, caveat = app.window, "The test score is with 3 test rows excluded"
    app.click(window.runs.show_test)
    app.until(lambda: caveat in window.runs.result.text())
    window.stages.open(view := window.results)
    app.until(lambda: view.is_showing_content)
    view.split.setCurrentIndex(view.split.findData("test"))
    view.split.activated.emit(view.split.currentIndex())
    app.until(lambda: caveat in view.scores.trust.text() and "same rows" in view.scores.baselines.text())
    shares = view.answer.answers.confusion.support / 9
    assert any(f"majority {share:.2%}" in view.scores.baselines.text() for share in shares)
    window.stages.open(window.compare)
    app.until(lambda: len(window.compare.table.rows) == 2)
    cells = [window.compare.table.rows[2].text(column) for column in range(window.compare.table.columnCount())]
    assert {"3 test rows excluded", "3 samples"} <= set(map(str.strip, cells))


def test_closing_the_window_ends_a_fit_without_waiting_for_it(app, monkeypatch):
    begun, ended = Event(), Event()

    def endless(data, header, on_progress):
        begun.set()
        try:
            while not ended.wait(0.01):
                on_progress("Fitting", 0)
        finally:
            ended.set()

    monkeypatch.setattr(inspector, "baselines", endless)
    app.start_paced(checkers(), SMALL)
    app.until(begun.is_set)
    app.window.close()
    app.until(lambda: app.window.isHidden() and ended.is_set())


def test_on_rare_classes_every_panel_leads_with_the_balanced_accuracy_and_other_scores_are_named(app):
    brief = SMALL | {"stop.max_steps": 3}
    train(checkers(), "a.reel", brief | {"data.folds": 3, "data.fold": 1})
    scores = [train(rare_illness(), "a.reel", brief)["validation"]["balanced_accuracy"] for _ in range(2)]
    score, window = f"{scores[-1]:.2%}", app.window
    app.drop("a.reel")
    window.stages.open(window.results)
    app.until(lambda: window.results.scores.headline.text().startswith(f"Balanced accuracy {score}, 95% interval"))
    assert "of 3 rows of the rare class 'ill'" in window.results.scores.misses.text()
    assert (window.runs.tree.caption.text(), window.runs.items[3].text(1)) == ("Validation balanced accuracy", score)
    assert window.runs.items[1].text(1).startswith("fold acc.\n")
    assert "chosen by validation loss" in window.runs.result.text()
    assert f"(used for selection)\n   Bal. accuracy {score}" in window.runs.result.text()
    app.until(lambda: window.statusBar().details.text().endswith(f"validation balanced accuracy {score}"))

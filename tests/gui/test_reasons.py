import numpy as np
import pytest
from cross_validated import cross_validate
from planted import LEARNS, PATCH, doses, patches, stretches
from PySide6.QtCore import Qt
from samples import BUSY, blobs, npz

from trainreel.engine import read_summary, train
from trainreel.engine.analysis.reasons import explaining
from trainreel.engine.analysis.reasons.heat import RAISES

LEFT = Qt.MouseButton.LeftButton


def open_reasons(app):
    results = app.window.results
    app.window.stages.open(results)
    app.until(lambda: results.is_showing_content)
    app.go_to(results.reasons)
    return results.reasons.view


def stored(app, data, settings):
    train(data, "a.reel", settings)
    app.drop("a.reel")
    view = open_reasons(app)
    app.until(lambda: view.is_showing_content)
    return view


def choose(app, box, words):
    box.showPopup()
    box.view().setCurrentIndex(box.model().index(box.findText(words, Qt.MatchFlag.MatchContains), 0))
    app.qtbot.keyClick(box.view(), Qt.Key.Key_Return)


def test_a_click_on_a_ranked_column_shows_its_curve_for_the_chosen_class(app):
    view = stored(app, doses(), LEARNS)
    pane, ranking = view.columns, view.columns.ranking
    keys = {bar.name: key for key, bar in enumerate(ranking.bars)}
    assert {ranking.topLevelItem(place).text(0).strip() for place in (0, 1)} == {"dose", "ward"}
    assert not view.work_out.isVisible()
    for name, shown in (("ward", pane.categories), ("dose", pane.chart)):
        app.qtbot.mouseClick(ranking.viewport(), LEFT, pos=ranking.visualItemRect(ranking.rows[keys[name]]).center())
        app.until(shown.isVisible)
    assert pane.categories.topLevelItem(0).text(0).strip().startswith("east")
    assert pane.chart.title == "Probability of 'ill'"
    choose(app, view.response, "well")
    assert (pane.chart.title, ranking.current_key) == ("Probability of 'well'", keys["dose"])


def test_the_chosen_target_has_its_own_ranking(app):
    x = blobs(200)[0]
    view = stored(app, npz(x=x, y=x[:, [2, 0]]), LEARNS)
    first, answer = view.columns.ranking.bars[0].name, view.answer
    choose(app, app.window.results.target, app.window.results.target.itemText(1))
    assert (first, view.columns.ranking.bars[0].name) == ("x[2]", "x[0]")
    assert view.answer is answer


def test_the_map_of_the_surest_or_of_a_typed_sample_lights_the_patch(app):
    view = stored(app, patches(), LEARNS | {"model.kind": "mlp", "optimizer.learning_rate": 0.003})
    worst = view.answer
    choose(app, view.subject, "surest")
    app.until(lambda: view.answer not in (None, worst) and view.is_showing_content)
    orange = np.abs(view.maps.pictures.shown[1].astype(int) - RAISES).sum(2)
    assert orange[PATCH].min() == orange.min() < 100

    sample = view.answer.maps[3].sample
    choose(app, view.subject, "one sample")
    trained_on = app.window.results.answer.losses.size * 10
    for typed, words in ((trained_on, "from 1 to 200"), ("test:3", "not among these rows")):
        app.fill(view.sample, f"{typed}\r")
        app.until(lambda words=words: words in view.notice.text())
    app.fill(view.sample, f" {sample.name.upper()}\r")
    app.until(lambda: view.is_showing_content)
    assert view.maps.caption.text().startswith(f"{sample.name}: actual {sample.actual}")


def test_a_final_model_opens_on_the_reasons_of_its_folds(app):
    cross_validate()
    app.drop("a.reel")
    app.click_run(4)
    view = open_reasons(app)
    app.until(lambda: view.is_showing_content)
    assert all(words in view.columns.method.text() for words in ("each of 3 folds", "on 200 rows", "run 4's model"))


@pytest.mark.parametrize("data", [doses, stretches])
def test_during_a_run_reasons_wait_to_be_asked_and_leave_the_weights_the_same(app, data, monkeypatch):
    calls, explain = [], explaining.explain
    monkeypatch.setattr(explaining, "explain", lambda *given, **named: calls.append(1) or explain(*given, **named))
    settings = BUSY | {"model.kind": "mlp", "training.ema": 0.9}
    app.start_paced(source := data(), settings)
    view = open_reasons(app)
    app.run_on()
    assert ("Training waits" in view.notice.text(), calls) == (True, [])
    app.click(view.work_out)
    app.until(lambda: view.is_showing_content)
    first = view.answer.step
    app.until(lambda: app.window.results.answer.step > first)
    assert (view.answer.step, len(calls)) == (first, 1)
    if view.subject.isVisible():
        choose(app, view.subject, "channels")
    else:
        app.click(view.work_out)
    app.until(lambda: view.answer and view.answer.step > first and view.answer.importance)
    app.run_on()
    app.press("stop")
    app.settle()
    unwatched = train(source, "b.reel", settings | {"stop.max_steps": app.steps, "stop.max_epochs": "off"})
    assert read_summary(app.path)["weights_sha256"] == unwatched["weights_sha256"]

"""The Predictions tab."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import series
from driving import LEFT, PLAIN
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication
from samples import SMALL, image_folders, noisy_line, plants, read_csv, table

import trainreel

SHORT = SMALL | {"stop.max_epochs": 4}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predicting")
    data = plants(folder / "plants.csv", 150, classes=("well", "<b>ill", "well"))
    trainreel.train(data, folder / "a.reel", SHORT | {"data.validation_fraction": 0.4, "stop.restore_best": False})
    return folder / "a.reel"


@pytest.fixture
def reel(trained):
    return Path(shutil.copy(trained, "a.reel"))


def open_tab(app, path):
    app.drop(path)
    app.window.stages.open(app.window.predictions)
    return answered(app)


def answered(app):
    view = app.window.predictions.rows
    app.until(lambda: view.fetcher.answered and not app.session.engine.busy)
    return view


def cells(view, heading):
    model = view.table.model()
    headings = [model.headerData(n, Qt.Orientation.Horizontal).strip() for n in range(model.columnCount())]
    return [model.index(row, headings.index(heading)).data().strip() for row in range(model.rowCount())]


def click_heading(app, view, heading):
    number = [column.heading for column in view.answer.columns].index(heading)
    view.table.scrollTo(view.table.model().index(0, number))
    place = QPoint(view.table.heads.sectionViewportPosition(number) + 15, 8)
    app.qtbot.mouseClick(view.table.heads.viewport(), LEFT, pos=place)


def tick(app, box):
    app.qtbot.keyClick(box, Qt.Key.Key_Space)


def test_new_data_is_predicted_scored_flagged_sorted_and_saved(app, reel):
    trainreel.calibrate(reel, positive="<b>ill", threshold=0.3)
    heights = [900, 1000, 90_000, *range(700, 1500, 50)]
    kinds = ["WELL", "", *["well", "<b>ill"] * 8, "well"]
    new = table(
        "new.csv", note=["=1", *"abcdefghijklmnopqr"], Height=heights, width=[0.5] * 19, soil=["clay"] * 19, kind=kinds
    )
    trainreel.predict(reel, new, "expected.csv")
    expected = read_csv("expected.csv")
    app.drop(reel)
    app.press("predict")
    app.answer(new)
    view = answered(app)
    assert app.window.stages.page is app.window.predictions
    assert cells(view, "Prediction") == [row["prediction"] for row in expected]
    assert (cells(view, "Actual")[:2], cells(view, "note")[0]) == (["well", ""], "=1")
    assert cells(view, "Outside training")[:4] == ["", "", "height too high", ""]
    assert f"{trainreel.evaluate(reel, new)['accuracy']:.2%}" in view.scores.text()
    assert "'<b>ill', is answered where it has a probability of 0.3 or more" in view.follows.text()
    assert "no target are not scored: 1 in all (line 3)" in view.warnings.text.text()
    for order in (sorted(heights), sorted(heights, reverse=True)):
        click_heading(app, view, "Height")
        assert cells(view, "Height") == list(map(str, order))
    tick(app, view.least_sure)
    distances = np.abs(np.array([row["probability_<b>ill"] for row in expected], float) - 0.3)
    lines = [str(2 + row) for row in np.argsort(distances, kind="stable")]
    assert cells(view, "Line") == lines
    app.click(view.save)
    app.answer("saved")
    app.until(lambda: "saved.csv, 19 in all" in app.message)
    saved = {row["line"]: row for row in read_csv("saved.csv")}
    assert (list(saved), saved["2"]["note"], saved["4"]["outside_training_range"]) == (lines, "'=1", "height too high")


def test_a_typed_case_starts_from_the_selected_row_and_follows_the_calibration(app, reel):
    view, case = open_tab(app, reel), app.window.predictions.case
    assert (view.choice.currentText(), view.answer.rows) == ("Validation rows", 60)
    app.qtbot.mouseClick(
        view.table.viewport(), LEFT, pos=view.table.visualRect(view.table.model().index(2, 1)).center()
    )
    app.click(view.typing)
    shown = f"Probability of <b>ill: {cells(view, 'Probability of <b>ill')[2]}"
    app.until(lambda: case.details.text() == shown)
    assert (case.answer.text(), case.lines["height"].text()) == (cells(view, "Prediction")[2], cells(view, "height")[2])
    app.fill(case.lines["width"], "wide")
    app.until(lambda: "width takes a number" in case.problem.text())
    assert not case.answer.isVisible()
    app.fill(case.lines["width"], "55,5")
    app.until(lambda: "width too high" in case.flag.text())
    app.click(case.typical)
    app.until(lambda: case.answer.text() == "well" and not case.flag.isVisible())
    trainreel.calibrate(reel, threshold=0.0001)
    app.session.selected.calibrations += 1
    app.session.experiment.calibrationChanged.emit()
    app.until(lambda: case.answer.text() == "<b>ill" and view.answer)
    assert set(cells(view, "Prediction")) == {"<b>ill"}


def test_an_outdated_calibration_leads_to_the_decisions_page(app, reel):
    trainreel.calibrate(reel, probabilities=True)
    trainreel.resume(reel, {"stop.max_epochs": 5})
    view = open_tab(app, reel)
    assert "was fitted to the weights of step" in view.notice.text()
    app.click(view.button)
    app.until(app.window.results.decisions.refit.isVisible)


def test_a_regression_has_intervals_and_puts_unusual_rows_first_with_the_training_data_gone(app):
    trainreel.train(data := noisy_line(400), "a.reel", SMALL | {"stop.max_epochs": 1})
    margin = trainreel.calibrate("a.reel", coverage=0.9)["margins"]["y"]
    data.unlink()
    view = open_tab(app, "a.reel")
    assert "no longer at" in view.notice.text()
    dropped = QMimeData()
    dropped.setUrls([QUrl.fromLocalFile(str(table("new.csv", x=[0.1, -9, 1.5])))])
    for event in (QDragEnterEvent, QDropEvent):
        QApplication.sendEvent(
            app.window.predictions, event(QPointF(9, 9), Qt.DropAction.CopyAction, dropped, LEFT, PLAIN)
        )
    answered(app)
    assert not view.scores.isVisible()
    assert float(cells(view, "Upper")[0]) - float(cells(view, "Prediction")[0]) == pytest.approx(margin, abs=2e-3)
    tick(app, view.least_sure)
    assert (view.least_sure.text(), cells(view, "x")) == ("Most unusual first", ["-9", "1.5", "0.1"])


def test_images_are_read_as_the_gallery_scrolls_and_one_file_is_one_case(app):
    trainreel.train(image_folders(), "a.reel", SMALL | {"stop.max_epochs": 1, "model.kind": "mlp"})
    view = open_tab(app, "a.reel")
    app.click(view.open_folder)
    app.answer(image_folders("new", count=50))
    gallery = answered(app).gallery
    app.until(lambda: gallery.samples)
    assert (len(gallery.samples), view.typing.isVisible(), view.scores.isVisible()) == (60, False, True)
    bar = gallery.cards.verticalScrollBar()
    app.until(bar.maximum)
    bar.setValue(bar.maximum())
    app.until(lambda: len(gallery.samples) == 100)
    assert [sample.place for sample in gallery.samples] == cells(view, "File")
    app.click(view.open_file)
    app.answer("new/light/3.png")
    app.until(lambda: len(gallery.samples) == 1)
    assert gallery.cards.item(0).text().splitlines()[::2] == [cells(view, "Prediction")[0], "3.png"]


def test_a_live_run_is_predicted_only_when_asked_and_keeps_its_weights(app):
    app.start_paced(plants(), SMALL | {"model.dropout": 0.3})
    app.window.stages.open(app.window.predictions)
    view, case = app.window.predictions.rows, app.window.predictions.case
    app.until(lambda: view.answer)
    first = view.answer
    app.click(view.typing)
    app.until(case.answer.text)
    app.run_on(60)
    assert view.answer is first
    app.click(view.renew)
    app.until(lambda: view.answer not in (None, first))
    asked = view.answer
    app.press("stop")
    app.until(lambda: view.answer not in (None, asked) and not view.renew.isVisible())
    app.settle()
    assert trainreel.verify(app.path)["verified"]


def test_a_forecast_goes_on_from_its_own_data_and_is_drawn(app):
    log = series.log_columns(100)
    data = series.write(**{name: np.tile(values, 2) for name, values in log.items()}, site=np.repeat(["a", "b"], 100))
    trainreel.train(data, "a.reel", SHORT | series.FORECAST | {"data.group": "site", "data.validation_fraction": 0.2})
    trainreel.calibrate("a.reel")
    trainreel.predict("a.reel", data, "expected.csv")
    app.drop(Path("a.reel"))
    app.press("predict")
    view = answered(app)
    expected, outlook = read_csv("expected.csv"), view.answer.outlook
    assert (cells(view, "Time"), cells(view, "site")) == ([row["time"] for row in expected], [*"aaabbb"])
    assert outlook.past[1, :, 0] == pytest.approx(log["load"][-24:])
    assert (outlook.predicted + outlook.margins).ravel() == pytest.approx([float(row["upper"]) for row in expected])
    assert view.forecast.isVisible()
    assert not view.typing.isVisible()
    view.table.selectRow(4)
    assert view.forecast.chart.title == "b: load"
    view.choice.setFocus()
    app.qtbot.keyClick(view.choice, Qt.Key.Key_Down)
    app.until(lambda: view.fetcher.answered and view.answer.outlook is None)
    assert cells(view, "Ahead")[:4] == ["+1", "+2", "+3", "+1"]
    assert cells(view, "Actual")[0] == f"{log['load'][int(cells(view, 'Line')[0]) - 2]:.4g}"
    assert not view.forecast.isVisible()

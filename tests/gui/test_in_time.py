"""A series in the window: its plot on the Data tab, and a model's answers along time."""

import numpy as np
import pytest
from PySide6.QtCore import Qt
from series import FORECAST, LABELLED, labelled_log, log_columns, write

from trainreel import verify

BRIEF = {"model.kind": "mlp", "model.hidden": [4], "stop.max_steps": 3}


def forecast_of(page):
    return page.chart.plot.lines[-1].y


class TestANewUser:
    @pytest.fixture
    def preset_for_data(self):
        """The one that the window chooses."""

    def test_gets_from_open_to_a_plotted_forecast_in_three_clicks(self, app):
        days = np.datetime_as_string(np.datetime64("1981-01-01") + np.arange(150))
        temperatures = 11 + 4 * np.cos(np.arange(150) / 10) + np.random.RandomState(0).randn(150)
        path = write("temperatures.csv", Date=days, Temp=temperatures.round(1))
        app.press("open")
        app.answer(path)
        app.until(lambda: app.window.data.series.chart.plot)
        assert list(app.window.data.series.chart.plot.shades) == ["train", "validation"]
        app.settle()
        app.press("start")
        page = app.window.results.in_time
        app.until(lambda: page.chart.isVisible() and page.chart.plot)
        assert (page.chart.title, [line.name for line in page.chart.plot.lines]) == (
            "Temp, 1 day ahead",
            ["actual", "predicted"],
        )
        app.try_to_press("stop")
        app.settle()
        app.until(lambda: page.verdict.isVisible())
        assert "last value" in page.baselines.text()


def test_a_forecast_moves_as_the_model_trains_and_keeps_its_zoom_and_its_choices(app):
    columns = {name: np.tile(values, 2) for name, values in log_columns(200).items()}
    path = write(**columns | {"site": np.repeat(["north", "south"], 200)})
    settings = {"data.target": ["load", "heat"], "data.group": "site", "data.validation_fraction": 0.3}
    app.start_paced(path, FORECAST | BRIEF | settings | {"stop.max_steps": "off"})
    view, page = app.window.results, app.window.results.in_time
    app.until(lambda: page.chart.isVisible() and page.chart.plot)
    assert [view.target.itemText(place) for place in range(view.target.count())] == ["load", "heat"]
    for box in (view.target, page.chooser.series, page.baseline):
        app.qtbot.keyClick(box, Qt.Key.Key_Down)
    app.qtbot.keyClick(page.ahead, Qt.Key.Key_Up)
    app.until(lambda: page.chart.title == "heat, 1 hour ahead" and page.chooser.line and page.chooser.line.key.number)
    app.wheel(page.chart)
    span, before = page.chart.span, forecast_of(page)
    assert span != page.chart.plot.span
    app.until(lambda: not np.array_equal(forecast_of(page), before))
    assert (page.chart.span, page.chart.title) == (span, "heat, 1 hour ahead")
    assert [line.name for line in page.chart.plot.lines] == ["last value", "actual", "predicted"]
    assert (page.by_step.isVisible(), page.verdict.isVisible()) == (True, False)
    assert page.headline.text().startswith("heat: RMSE")
    app.click(page.chooser.fit)
    assert page.chart.span == page.chart.plot.span
    app.window.grab()  # everything paints
    app.press("stop")
    app.settle()
    assert verify(app.path)["verified"]  # looking changed no weights


def test_a_labelled_log_shows_its_inputs_and_classes_along_time(app):
    app.drop(labelled_log(), LABELLED | BRIEF)
    series = app.window.data.series
    app.until(lambda: series.chart.plot)
    app.qtbot.keyClick(series.chooser.column, Qt.Key.Key_Down)
    app.until(lambda: series.chart.title == "y")
    assert (list(series.chart.plot.strips), series.chart.plot.class_names) == (["class"], ("idle", "running"))
    app.session.draft.set({"data.test_fraction": 0.2})
    app.until(lambda: "test" in series.chart.plot.shades)
    assert series.chart.title == "y"
    app.press("start")
    app.settle()
    view = app.window.results
    app.window.stages.open(view)
    app.until(lambda: view.scores.matrix.isVisible())
    app.go_to(view.in_time)
    app.until(lambda: view.in_time.chart.plot)
    assert list(view.in_time.chart.plot.strips) == ["actual", "predicted"]
    app.window.grab()
    app.drop(write("plain.csv", a=np.arange(40) % 7, b=np.arange(40) % 5 / 3))
    assert not series.isVisible()


def test_a_forecasts_results_take_a_typed_step_name_their_weights_and_list_windows_apart(app):
    app.start_paced(write(**log_columns(300)), FORECAST | BRIEF | {"data.horizon": 12, "stop.max_steps": "off"})
    view, page = app.window.results, app.window.results.in_time
    app.until(lambda: page.chart.isVisible() and page.chart.plot)
    for typed in (12, 5):
        page.ahead.lineEdit().deselect()
        app.qtbot.keyClicks(page.ahead, f"{typed}\r")
        assert (page.ahead.text(), page.chart.title) == (f"Ahead by {typed}", f"load, {typed} hours ahead")

    view.pages.open(view.samples)
    samples = view.samples
    app.until(lambda: samples.gallery.samples and not samples.is_reading)
    apart = len(samples.gallery.samples)
    assert "that overlap a worse one" in samples.caption.text()
    assert "label" not in samples.hint.text()
    samples.overlaps.click()
    app.until(lambda: len(samples.gallery.samples) == len(view.answer.losses) > apart)

    samples.gallery.view.selectAll()  # which holds the present weights' results on display
    app.press("stop")
    app.settle()
    assert view.weights.currentText() == "Earlier weights"
    view.pages.open(page)
    app.until(lambda: view.weights.currentText() != "Earlier weights")
    assert view.answer.step == app.window.session.selected.record.outcome.scored_step

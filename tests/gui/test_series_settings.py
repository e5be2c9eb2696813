"""Setting up a series in the Data stage: the offer, the windows' fields, the targets and the task."""

import numpy as np
from PySide6.QtCore import Qt
from series import FORECAST, log, write

from trainreel.gui.panels.data.columns import INPUT, TARGET


def found(app):
    return app.session.previewer.preview.data.preprocessing


def enter(app, key, text):
    line = app.window.data.series_page.fields[key].editor.line
    app.fill(line, text)
    app.qtbot.keyClick(line, Qt.Key.Key_Return)
    app.settle()


def test_a_table_in_time_order_becomes_a_forecast_in_one_click_and_goes_back(app):
    app.drop(log())
    panel = app.window.data
    assert not panel.series_page.isVisible()
    app.click(panel.findings.remedies["Forecast it"])
    app.settle()
    assert (found(app).task, panel.series_page.isVisible()) == ("forecast", True)
    enter(app, "data.horizon", "6")
    enter(app, "data.history", "1000")
    assert "needs 1,119" in app.message
    assert panel.series_page.isVisible()
    enter(app, "data.history", "12")
    assert (found(app).windows.history, found(app).windows.horizon) == (12, 6)
    panel.task.textActivated.emit("regression")
    app.settle()
    assert (found(app).windows.history, found(app).windows.horizon) == (12, 0)
    panel.task.textActivated.emit("auto")
    app.settle()
    assert (found(app).windows, panel.series_page.isVisible()) == (None, False)


def test_a_horizon_that_is_still_being_typed_goes_into_the_run(app):
    app.drop(log(), FORECAST | {"stop.max_steps": 1})
    app.fill(app.window.data.series_page.fields["data.horizon"].editor.line, 7)
    app.press("start")
    app.settle()
    assert app.timeline.run.header.data.preprocessing.horizon == 7


def test_a_forecasts_targets_and_inputs_can_be_ticked(app):
    app.drop(log(), FORECAST)
    app.window.data.target.textActivated.emit("heat")
    app.settle()
    assert (found(app).task, found(app).inputs) == ("forecast", ("heat", "load", "wind"))
    app.tick_column("load", TARGET)
    assert (found(app).target, found(app).inputs) == (("heat", "load"), ("heat", "load", "wind"))
    app.tick_column("wind", INPUT)
    assert found(app).inputs == ("heat", "load")


def test_the_time_and_the_group_are_picked_from_the_columns(app):
    days = np.tile(np.arange(80), 2)
    path = write("shops.csv", shop=np.repeat(["a", "b"], 80), when=days, sold=np.sin(days / 3).round(2))
    app.drop(path, FORECAST | {"data.target": ["sold"], "data.history": 4})
    page = app.window.data.series_page
    for picker, name in ((page.group, "shop"), (page.time, "when")):
        picker.box.activated.emit(picker.box.findText(name))
        app.settle()
    assert (found(app).windows.group, found(app).windows.timing.columns) == ("shop", ("when",))
    assert (page.group.box.currentText(), page.time.box.currentText()) == ("shop", "when")

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QGraphicsSimpleTextItem
from samples import SMALL, blobs, npz

from trainreel.engine import train
from trainreel.engine.experiment.events import PAUSED
from trainreel.engine.experiment.metrics import MetricBlock, Series
from trainreel.gui.plots.drawing import Frame
from trainreel.gui.plots.lines import Smoother, decimate
from trainreel.gui.widgets.theme import DARK, choose_theme, theme

SPIKE, HOLE = 123_457, 300_001


def coloured(pixels, colour):
    return np.abs(pixels - QColor(colour).getRgb()[:3]).max(axis=2) < 12


@pytest.fixture
def long_run(app):
    """Half a million flat steps, with one spike and one NaN."""
    app.train(npz(), SMALL | {"stop.max_steps": 1})
    numbers, loss = np.arange(2.0, 500_001), np.ones(499_999)
    loss[SPIKE - 2], loss[HOLE - 2] = 50, np.nan
    app.timeline.add(MetricBlock(2, numbers / 7, numbers / 1000, {"loss": Series(loss, np.ones_like(loss))}))
    app.window.curves.redraw()
    return app


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("span", [10**6, 5000, 20])
def test_a_one_step_spike_and_a_nan_show_at_every_zoom(long_run, span, log):
    curves = long_run.window.curves
    curves.log.setChecked(log)
    plot, band = curves.board.plots["loss"], theme().tint(theme().run_colour(1), 0.4)
    for step, colour in ((SPIKE, band), (HOLE, theme().error)):
        plot.canvas.setXRange(step - 0.3 * span, step + 0.7 * span, padding=0)
        plot.fit()
        pixels = long_run.pixels("loss")
        if step == SPIKE and not log:  # it leaves the plot, so it has an arrow at the top
            arrow = coloured(pixels[6:8], theme().run_colour(1)).any(axis=0)
            assert arrow[round(0.3 * len(arrow)) - 10 :][:20].sum() >= 5
        else:
            columns = np.flatnonzero(coloured(pixels[: len(pixels) // 5], colour).any(axis=0))
            assert columns.mean() == pytest.approx(0.3 * pixels.shape[1], abs=4)


@pytest.mark.parametrize("steps", [40, 40_000])
def test_a_stretch_of_nan_has_one_line_at_its_start_and_a_bar_along_the_top(app, steps):
    app.train(npz(), SMALL | {"stop.max_steps": 1})
    numbers = np.arange(2.0, steps + 2)
    loss = Series(np.where(numbers < steps / 2, 1, np.nan), np.ones(steps))
    app.timeline.add(MetricBlock(2, numbers, numbers, {"loss": loss}))
    app.window.curves.redraw()
    red = coloured(app.pixels("loss"), theme().error)
    assert 1 <= np.count_nonzero(red[len(red) // 2 :].any(axis=0)) <= 3
    assert np.count_nonzero(red.any(axis=0)) > 20


def test_hovering_near_a_spike_reads_its_step_and_value(long_run):
    board = long_run.window.curves.board
    canvas = board.plots["loss"].canvas
    place = board.mapFromScene(canvas.mapToScene(float(canvas.frame.pixel_x(SPIKE)), 30))
    long_run.qtbot.mouseMove(board.viewport(), place)
    long_run.until(board.readout.isVisible)
    assert f"step {SPIKE:,}" in board.readout.text()
    assert "Loss 50" in board.readout.text()


def test_what_was_painted_strip_by_strip_equals_a_full_repaint(app):
    app.start_paced(npz(), SMALL | {"training.display_period": 5, "training.max_steps_per_second": 40})
    app.type("optimizer.rho", 0.5)
    app.run_on(40)
    app.press("pause")
    app.until(lambda: app.session.activity == PAUSED)
    app.qtbot.wait(400)
    for metric in ("loss", "accuracy"):
        gradual = app.pixels(metric)
        app.window.curves.board.viewport().repaint()
        assert (np.abs(gradual - app.pixels(metric)).max(axis=2) > 60).mean() < 0.001
        for colour in (theme().run_colour(1), theme().validation):
            assert coloured(gradual, colour).sum() > 50
    edit = app.window.curves.board.plots["accuracy"].canvas.frame.pixel_x(app.live.edits[0].step)
    assert coloured(gradual, theme().faint).sum(axis=0).argmax() == pytest.approx(edit, abs=2)


def test_new_data_never_resets_the_users_view(app):
    app.start_paced(npz(), SMALL | {"training.max_steps_per_second": 400})
    board = app.window.curves.board
    canvas = board.plots["loss"].canvas
    app.wheel(board.viewport(), board.mapFromScene(canvas.sceneBoundingRect().center()) + QPoint(9, 0))
    view = canvas.viewRange()
    app.type("optimizer.rho", 0.5)
    app.run_on(int(view[0][1]))
    app.press("stop")
    app.settle()
    assert board.plots["loss"].canvas.viewRange() == view
    assert board.plots["accuracy"].canvas.viewRange()[0] == view[0]
    app.click(app.window.curves.fit)
    assert board.plots["loss"].canvas.frame.right > app.steps


@pytest.mark.parametrize("gesture", ["wheel", "drag"])
@pytest.mark.parametrize("axis", [0, 1])
def test_the_wheel_or_a_drag_on_an_axis_moves_only_that_axis(app, axis, gesture):
    app.train(npz(), SMALL | {"stop.max_steps": 20})
    app.qtbot.wait(30)
    board = app.window.curves.board
    canvas = board.plots["accuracy" if axis else "learning_rate"].canvas
    area, before = canvas.sceneBoundingRect(), canvas.viewRange()
    on_axis = QPointF(area.left() - 20, area.center().y()) if axis else QPointF(area.center().x(), area.bottom() + 12)
    place = board.mapFromScene(on_axis)
    if gesture == "wheel":
        app.wheel(board.viewport(), place)
        assert np.mean(canvas.viewRange()[axis]) == pytest.approx(np.mean(before[axis]), rel=0.01)
    else:
        app.qtbot.mousePress(board.viewport(), Qt.MouseButton.LeftButton, pos=place)
        app.qtbot.mouseMove(board.viewport(), place + QPoint(12, 12))
        app.qtbot.mouseRelease(board.viewport(), Qt.MouseButton.LeftButton, pos=place + QPoint(12, 12))
    assert canvas.viewRange()[axis] != pytest.approx(before[axis])
    assert canvas.viewRange()[1 - axis] == pytest.approx(before[1 - axis])
    assert not board.following


def test_the_axes_are_numbered_in_each_metrics_own_way(app):
    app.train(npz(), SMALL | {"stop.max_steps": 20})
    app.window.curves.log.setChecked(True)
    app.qtbot.wait(30)
    board = app.window.curves.board
    for name, (low, high) in {"loss": (-2.2, 1.2), "accuracy": (-0.1, 1.1)}.items():
        board.plots[name].canvas.setYRange(low, high, padding=0)
    board.plots["learning_rate"].canvas.setXRange(-100, 4500, padding=0)
    board.save(Path("plots.svg"))
    texts = {text.strip() for text in ElementTree.parse("plots.svg").getroot().itertext()}
    assert {"0.01", "0.1", "10", "0%", "50%", "100%", "1,000", "4,000", "step"} <= texts


def test_the_x_axis_counts_steps_epochs_or_time(app):
    app.train(npz(), SMALL | {"stop.max_epochs": 4})
    for end in (28, 4, app.timeline.steps.seconds[-1]):
        assert app.window.curves.board.plots["loss"].canvas.frame.right == pytest.approx(end, rel=0.02)
        app.qtbot.keyClick(app.window.curves.axis, Qt.Key.Key_Down)


def test_every_named_metric_gets_a_plot_and_a_log_column_as_plain_text(app):
    settings = {"stop.max_steps": 5, "optimizer.clip_norm": 1}
    train(blobs(), "a.reel", settings, metrics=lambda output, target: {"<b>x</b>": output.mean()})
    app.drop("a.reel")
    plots, log = app.window.curves.board.plots, app.window.log.rows
    assert list(plots) == ["loss", "accuracy", "<b>x</b>", "gradient_norm", "learning_rate"]
    assert "<b>x</b>" in [
        item.text() for item in plots["<b>x</b>"].childItems() if isinstance(item, QGraphicsSimpleTextItem)
    ]
    app.until(lambda: "<b>x</b>" in [log.headerData(i, Qt.Orientation.Horizontal) for i in range(log.columnCount())])


def test_the_plots_follow_the_theme(app):
    app.train(npz(), SMALL | {"stop.max_steps": 5})
    choose_theme("Dark")
    app.until(lambda: coloured(app.pixels("loss"), DARK.base).mean() > 0.8)


@given(st.integers(1, 3000), st.integers(0, 99))
def test_decimation_keeps_every_bins_extremes_and_the_newest_point(count, seed):
    random = np.random.RandomState(seed)
    x, y, edges = np.sort(random.rand(count) ** 3), random.randn(count), np.linspace(0.1, 0.9, 20)
    kept_x, kept_y = decimate(x, y, edges)
    bins, kept_bins = np.searchsorted(edges, x), np.searchsorted(edges, kept_x)
    assert len(kept_x) <= 84
    assert (kept_x[-1], kept_y[-1]) == (x[-1], y[-1])
    for one in np.unique(bins):
        assert np.ptp(y[bins == one]) == np.ptp(kept_y[kept_bins == one])


def test_smoothing_has_no_start_up_bias_and_a_nan_does_not_spread():
    values, smoother = np.array([4, 2, np.nan, 1, 8.0]), Smoother(0.5)
    assert Smoother(0.99).update(np.full(50, 7.0), 50) == pytest.approx(7)
    smoother.update(np.array([4, 2, 99.0]), settled=2)
    expected = [4, (2 + 4 / 2) / 1.5, np.nan, (1 + 2 / 4 + 4 / 8) / 1.375, (8 + 1 / 2 + 2 / 8 + 4 / 16) / 1.6875]
    assert smoother.update(values, 5) == pytest.approx(expected, nan_ok=True)


@given(st.floats(-8, 8), st.floats(0.01, 12), st.integers(20, 600), st.booleans())
def test_the_y_axis_has_labels_and_they_never_overlap(low, span, height, log):
    frame = Frame(left=0, right=1, low=low, high=low + span, width=100, height=height, log=log)
    rows = [frame.row_of(tick) for tick in frame.y_ticks()]
    assert rows
    assert (-np.diff(rows) >= 14).all()


def test_plots_fill_the_tab_again_after_none_was_shown(app):
    app.train(npz(), SMALL | {"stop.max_steps": 5})
    board, experiment = app.window.curves.board, app.session.experiment
    for is_shown in (False, True):
        experiment.set_shown(experiment.runs[1], is_shown)
        app.qtbot.wait(30)
    assert board.ci.height() > 0.95 * board.height()

"""The plots of imported runs, and of watched ones that number their own steps."""

import math
from pathlib import Path

import numpy as np
import pytest
from old_logs import append, epochs, losses, scalars
from PySide6.QtGui import QColor

from trainreel.engine import import_logs
from trainreel.engine.experiment.metrics import MetricBlock, MetricHistory, Series
from trainreel.engine.experiment.records import ExternalHeader, Outcome, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.plotted import metric_plots
from trainreel.engine.monitoring.timeline import DisplayRows, Timeline
from trainreel.gui.plots.captions import readout
from trainreel.gui.plots.layout import lines_of, positions_of, x_range
from trainreel.gui.widgets.theme import theme

ALL = -math.inf, math.inf
NAN = math.nan


def block(first=1, epoch=NAN, **columns):
    count = len(columns["loss"])
    metrics = {name: Series(np.array(cells, float), ~np.isnan(cells) * 1.0) for name, cells in columns.items()}
    return MetricBlock(first, np.broadcast_to(epoch, count) * 1.0, np.arange(first, first + count) / 10, metrics)


def curves(steps, axis="Steps", kind="imported", smoothing=0.0):
    run = Run(1, ExternalHeader(kind=kind, source="", started=""), Outcome())
    (positions,) = positions_of([Timeline(run, MetricHistory([steps]))], axis)
    return lines_of(positions, "loss", smoothing)


def test_a_short_log_is_drawn_point_by_point_against_its_own_steps_and_pass_by_pass():
    lines = curves(block(step=[-5, 100, 1, 200, 100, 150], loss=[6, 5, NAN, 4, 3, 2]))
    drawn = [np.array(part.bold(*ALL)).tolist() for part in lines.passes]
    assert drawn == [[[-5, 100, 200], [6, 5, 4]], [[100, 150], [3, 2]]]
    assert lines.passes[0].every_step(20, 30).x.tolist() == [-5, 100]  # so a strip between two points is joined up
    assert readout(lines, 160, 1) == "Run 1, step 150, time 0:01\nLoss 2"
    left, right = x_range([lines.positions], None, "Steps")
    assert -10 < left < -5 < 200 < right < 205


def test_a_tag_with_one_value_is_drawn_as_a_dot():
    lines = curves(block(step=[0, 7], loss=[NAN, 2]))
    assert (np.array(lines.bold(*ALL)).tolist(), lines.timeline.lone_tags) == ([[7], [2]], {"loss"})


def logged(tag="loss", axis="Steps"):
    import_logs("logs", "a.reel")
    reel = Reel(Path("a.reel"))
    (positions,) = positions_of([Timeline(reel.run(1), reel.history(1))], axis)
    return lines_of(positions, tag, 0.0)


def test_two_trainings_in_one_folder_are_never_averaged_together():
    for number, loss in enumerate((1.0, 3.0)):
        append("logs", epochs(range(3), loss, length=400), number)
    lines = logged()
    assert [set(part.bold(*ALL).y) for part in lines.passes] == [{1}, {3}]
    assert [part.measured(*ALL).x.tolist() for part in lines.passes] == [[399, 799, 1199]] * 2
    assert (lines.mean_at(5), lines.mean_at(1300), len(lines.bold(*ALL).x)) == (1, 3, 0)


def test_a_followed_log_has_the_curves_of_one_that_is_opened_whole():
    append("logs", [*epochs(range(3)), *epochs(range(1, 4), 2.0)])
    whole = logged()
    steps = whole.timeline.recorded
    (positions,) = positions_of([Timeline(whole.timeline.run, MetricHistory([steps.between(0, 2)]))], "Steps")
    grown = lines_of(positions, "loss", 0.0)
    for row in range(2, len(steps)):
        grown.timeline.add(steps.between(row, row + 1))
        grown.update()
        assert all(step % 10 == 9 for step in grown.measured(*ALL).x)
    for one, other in zip(grown.passes, whole.passes, strict=True):
        np.testing.assert_array_equal(one.bold(*ALL), other.bold(*ALL))
        np.testing.assert_array_equal(one.measured(*ALL), other.measured(*ALL))


def test_the_epoch_axis_and_the_readout_agree_for_epochs_that_count_from_zero():
    append("logs", epochs(range(3), with_epoch=True))
    lines = logged(axis="Epochs")
    np.testing.assert_allclose(lines.every_step(*ALL).x, np.arange(1, 31) / 10)
    assert lines.measured(*ALL).x.tolist() == [1, 2, 3]
    assert "step 17, epoch 1.80" in readout(lines, 1.8, 0.01)
    assert "at step 19" in readout(lines, 1.8, 0.01)


def test_lightnings_placeholder_is_not_plotted_by_default():
    append("logs", [scalars(0, {"hp_metric": -1}), *losses(range(3)), scalars(0, {"hp_metric": -1})])
    timeline = logged().timeline
    assert metric_plots([timeline]) == {"loss": True, "hp_metric": False}
    assert "hp_metric" not in timeline.run.outcome.message


@pytest.mark.parametrize("first", [10**12, 2**62])
def test_a_log_that_starts_at_a_huge_step_fills_the_axis(first):
    lines = curves(block(step=[first, first + 10**6], loss=[2, 1]))
    left, right = x_range([lines.positions], None, "Steps")
    assert 0.99 * first < left < first < first + 10**6 < right


def test_a_spike_in_a_long_sparse_log_is_drawn_and_found():
    loss = np.where(np.arange(200_000) % 3, NAN, 1.0)
    loss[123_456] = 50
    lines = curves(block(step=10 * np.arange(200_000), loss=loss))
    points = lines.every_step(*ALL, 500)
    assert (len(points.x) < 20_000, points.x[points.y.argmax()]) == (True, 1_234_560)
    assert len(lines.bold(*ALL).x) <= 1000
    assert "step 1,234,560" in readout(lines, 1_234_000, 2000)
    assert "Loss 50, mean of the nearby steps" in readout(lines, 1_234_000, 2000)


@pytest.mark.parametrize(
    ("epochs", "places"),
    [
        ([NAN, 0, 0, NAN, 1, 1], [0.25, 0.5, 0.75, 1, 1.25, 1.5]),
        ([1, 1, 2, 2, 3, 3], [0.5, 1, 1.5, 2, 2.5, 3]),
        ([0.5, NAN, 1.5, 2, 2.5, 3], [0.5, 0.5, 1.5, 2, 2.5, 3]),
        ([NAN] * 6, []),
    ],
)
def test_the_epoch_axis_fills_in_missing_epochs_and_spreads_whole_ones(epochs, places):
    lines = curves(block(epoch=epochs, loss=np.ones(6)), "Epochs", "watched")
    assert lines.every_step(*ALL).x.tolist() == places
    assert bool(readout(lines, 1, 0.1)) == bool(places)


@pytest.mark.parametrize("axis", ["Steps", "Epochs", "Time"])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_watched_run_that_grows_has_the_curves_of_one_that_is_opened_whole(axis, restarts):
    rows = np.arange(900)
    loss = np.where((rows % 7 == 0) & (rows // 200 != 2), np.sin(rows), NAN)
    steps = block(epoch=rows // 250, step=5 * (rows % 700 if restarts else rows), loss=loss)
    whole, grown = (curves(first, axis, "watched", 0.6) for first in (steps, steps.between(0, 3)))
    for after in range(3, 900, 37):
        before = grown.bold(*ALL)
        before = before.x.copy(), before.y.copy()
        grown.timeline.add(steps.between(after, after + 37))
        grown.update()
        kept = np.count_nonzero(before[0] <= grown.changed_from) if grown.changed_from else 0
        np.testing.assert_allclose(np.array(grown.bold(*ALL))[:, :kept], np.array(before)[:, :kept])
    for curve in ("every_step", "bold"):
        np.testing.assert_allclose(getattr(grown, curve)(*ALL), getattr(whole, curve)(*ALL))


def test_logs_with_different_tags_share_plots_and_a_click_picks_the_logs_own_step(app):
    append("logs/a", [*losses(range(0, 1001, 100), "Loss/train"), scalars(1, {"Loss/val": 0.75})])
    Path("logs/b").mkdir()
    Path("logs/b/metrics.csv").write_text("step,train_loss,val_loss,lr-Adam\n0,0.9,,0.1\n2000,0.7,0.8,0.1\n")
    import_logs("logs", "a.reel")
    app.drop("a.reel")
    panel = app.window.curves
    assert list(panel.board.plots) == ["loss", "learning_rate"]
    first, second = panel.board.plots["loss"].canvas.lines
    assert "Loss (Loss/train) 1\nValidation loss (Loss/val) 0.75 at step 1,000, the best" in readout(first, 0, 0.1)
    is_drawn = np.abs(app.pixels("loss") - QColor(theme().run_colour(2)).getRgb()[:3]).max(axis=2) < 60
    assert is_drawn.any(axis=0).mean() > 0.9
    assert readout(second, 1990, 1).startswith("Run 2, step 2,000\n")
    app.click_step(700, value=1 / 701)
    assert (app.session.selected.id, panel.picked.text()) == (1, "Step 700")
    for index in (1, 2):
        panel.axis.setCurrentIndex(index)
        panel.redraw()
        app.pixels("loss")
    assert "No times in run 2" in panel.board._legend.text
    legend = panel.board._legend
    legend.setText(legend.text * 3)
    app.pixels("loss")
    assert panel.board.sceneRect().contains(legend.item.sceneBoundingRect())


def test_a_log_has_come_as_far_as_its_highest_step_whichever_tag_was_last():
    timeline = curves(block(step=[0, 1500, 3], loss=[2, 1, NAN])).timeline
    assert timeline.step_text(timeline.furthest_step) == "1,500"


def test_a_display_period_in_epochs_never_ends_in_a_run_that_has_none():
    rows = DisplayRows("1 epoch")
    rows.update(block(loss=np.ones(9)))
    assert (rows.ends.tolist(), rows.complete) == ([9], 0)

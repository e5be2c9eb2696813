"""Which plots and log columns a run gets: the machine's load, and whatever a watched or imported run has recorded."""

import pytest
from outside_run import outside_run
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGraphicsSimpleTextItem
from samples import SMALL, npz

from trainreel.engine.experiment.records import Note
from trainreel.engine.monitoring import load
from trainreel.engine.monitoring.wording import load_name
from trainreel.engine.settings.recipe import Edit
from trainreel.gui.plots.captions import readout


def entries(menu):
    return {action.text(): action for action in menu.actions() if not action.isSeparator()}


def plots_menu(app):
    app.window.curves.metrics.aboutToShow.emit()
    return entries(app.window.curves.metrics)


def titles(app):
    plots = app.window.curves.board.plots.values()
    return [
        next(item.text() for item in plot.childItems() if isinstance(item, QGraphicsSimpleTextItem)) for plot in plots
    ]


def log_table(app):
    log = app.window.log.rows
    columns = range(log.columnCount())
    header = [log.headerData(column, Qt.Orientation.Horizontal).strip() for column in columns]
    return [header, *([log.index(row, column).data() for column in columns] for row in range(log.rowCount()))]


def test_a_trained_runs_load_is_plotted_only_when_ticked_and_is_never_in_the_log(app, monkeypatch):
    monkeypatch.setattr(load, "LEAST_SECONDS", 1e-9)
    app.train(npz(), SMALL | {"stop.max_steps": 30})
    assert titles(app) == ["Loss", "Accuracy", "Learning rate"]
    app.until(lambda: len(log_table(app)) > 1)
    assert log_table(app)[0] == [*("Step", "Epoch", *titles(app)), "Val. loss", "Val. accuracy", "Edits"]
    entries(plots_menu(app)["Machine"].menu())["Memory in use (GB)"].trigger()
    assert titles(app)[-1] == "Memory in use (GB)"
    pixels = app.pixels(load_name("memory_gb"))
    assert (pixels.max(2) - pixels.min(2) > 60).sum() > 100  # a coloured curve


def test_a_live_plot_of_the_load_grows_and_is_apart_from_a_metric_of_its_name(app):
    with outside_run() as run:
        run.add_steps({"processor": [7, 8]})
        run.measure("machine", processor=0.5, of_a_later_release=1)
        app.drop_without_waiting("a.reel")
        app.until(lambda: app.live)
        machine = entries(plots_menu(app)["Machine"].menu())
        assert list(machine) == ["Processor use"]
        machine["Processor use"].trigger()
        run.add_steps({"processor": [9, 10]})
        run.measure("machine", processor=0.25)
        own, canvas = (plot.canvas for plot in app.window.curves.board.plots.values())
        app.until(lambda: len(canvas.lines[0].every_step(0, 9).x) == 2)
        assert [list(values) for values in canvas.lines[0].bold(0, 9)] == [[2, 4], [0.5, 0.25]]
        assert (canvas.frame.low <= 0, canvas.frame.high >= 1) == (True, True)
        assert readout(canvas.lines[0], 4, 0.1).endswith("Processor use 25.00% at step 4")
        assert (list(own.lines[0].every_step(0, 9).y), len(own.lines[0].measured(0, 9).x)) == ([7, 8, 9, 10], 0)
        run.end()
    app.settle()


def test_of_hundreds_of_metrics_a_few_are_plotted_and_each_can_be_found(app):
    layers = {f"{what}/layer_{number}": [1, 2] for what in ("norm", "loss") for number in range(100)}
    with outside_run() as run:
        run.add_steps(layers | {"step": [10, 20], "lr-Adam": [1, 1], "train/acc": [0, 1], "train/loss": [2, 1]})
        run.measure("validation", **{"val/loss": 3})
        run.end()
    app.drop("a.reel")
    assert titles(app) == ["train/loss", "val/loss", "train/acc", "loss/layer_0", "loss/layer_1", "lr-Adam"]
    top = plots_menu(app)
    below = {
        title: entry for action in top.values() if action.menu() for title, entry in entries(action.menu()).items()
    }
    assert len(top) < 20
    assert layers.keys() <= top.keys() | below.keys()
    assert "step" not in top | below
    below["norm/layer_57"].trigger()
    assert ("norm/layer_57" in titles(app), plots_menu(app)["norm/layer_57"].isChecked()) == (True, True)


def test_the_log_of_a_sparse_run_with_no_loss_or_epochs_has_only_what_was_recorded(app):
    with outside_run() as run:
        run.add_steps(
            {"step": [10, 20, 30, 40], "<b>R&D": [1, 3, None, None], "learning_rate": [0.5, None, None, None]}
        )
        run.end()
    app.drop("a.reel")
    assert titles(app) == ["<b>R&D", "Learning rate"]
    assert list(plots_menu(app)) == ["<b>R&&D", "Learning rate", "Machine"]
    app.until(lambda: len(log_table(app)) == 3)
    assert log_table(app) == [["Step", "<b>R&D", "Learning rate", "Edits"], ["20", "2", "0.5", ""], ["40", "", "", ""]]
    assert "&lt;b&gt;R&amp;D" in app.window.log.rows.headerData(
        1, Qt.Orientation.Horizontal, Qt.ItemDataRole.ToolTipRole
    )


@pytest.mark.parametrize("is_live", [False, True])
def test_a_watched_loops_commands_are_logged_among_its_edits(app, is_live):
    with outside_run() as run:
        if is_live:
            app.drop_without_waiting("a.reel")
            app.until(lambda: app.live)
        run.add_steps({"loss": [4, 3, 2]})
        run.add(Note(step=1, text="Paused.", command="pause"))
        run.add(Note(step=1, text="Something else."))
        run.add(Edit.read(2, "training.display_period", 2))
        run.add(Note(step=3, text="Went on.", command="proceed"))
        if not is_live:
            run.end()
            app.drop_without_waiting("a.reel")
        expected = ["Edits", "pause at 1", "display period → 2 at 2; continue at 3"]
        app.until(lambda: [row[-1] for row in log_table(app) if row] == expected)
        run.end()
    app.settle()


def test_a_watched_run_gets_its_plots_as_its_metrics_come_and_an_axis_that_it_has_numbers_for(app):
    axis = app.window.curves.axis
    axis.setCurrentText("Epochs")
    with outside_run() as run:
        app.drop_without_waiting("a.reel")
        app.until(lambda: app.live)
        assert titles(app) == []
        for names in ("a", "abcd"):
            run.add_steps({name: [1, 2] for name in names})
            app.until(lambda names=names: titles(app) == list(names))
        run.end()
    app.settle()
    assert axis.currentText() == "Steps"
    assert [axis.model().item(row).isEnabled() for row in range(3)] == [True, False, True]

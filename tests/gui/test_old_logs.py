"""Importing logs in the window, and following them."""

from pathlib import Path

from old_logs import append, imported, losses, restart
from samples import SMALL, npz

from trainreel.cli.main import main
from trainreel.engine import import_logs
from trainreel.engine.experiment.reel import Reel
from trainreel.gui import app as gui_app


def look(app):
    """Have the window look at its logs now, as its timer does every second."""
    app.settle()
    app.window.files.logs.timer.timeout.emit()
    app.settle()


def drawn(app):
    """Return the steps of each run's loss curve."""
    return [lines.every_step(-1e9, 1e9).x.tolist() for lines in app.window.curves.board.plots["loss"].canvas.lines]


def test_a_folder_is_imported_from_the_menu_and_followed_through_restarts_new_folders_and_a_save_as(app):
    append("logs/a", losses([0, 10, 20], "train/loss"))
    app.press("import_logs")
    app.answer("logs")
    app.settle()
    assert app.message.startswith("Imported 1 log from logs.")
    assert (app.window.stages.page, drawn(app)) == (app.window.curves, [[0, 10, 20]])
    append("logs/a", losses([30], "train/loss"))
    app.until(lambda: drawn(app) == [[0, 10, 20, 30]])  # by itself
    app.press("save_as")
    app.answer("kept.reel")
    append("logs/a", [restart(10), *losses([15], "train/loss")], 2)
    append("logs/b", losses([5, 6]))
    look(app)
    assert drawn(app) == [[0, 15], [5, 6]]
    assert [step for step, _ in imported(1, "kept.reel")["train/loss"]] == [0, 15]
    app.press("save_metrics")
    app.answer("a.csv")
    app.settle()
    assert "train/loss" in Path("a.csv").read_text().splitlines()[0]


def test_an_event_file_that_is_dropped_joins_a_run_that_goes_on_training(app):
    append("logs", losses([1, 2]))
    app.start_paced(npz(), SMALL)
    app.drop_without_waiting("logs/events.out.tfevents.1")
    app.until(lambda: len(app.session.experiment.runs) == 2)
    append("logs", losses([3]))
    app.until(lambda: drawn(app)[1] == [1, 2, 3])
    app.run_on()
    app.press("stop")
    app.settle()
    assert [Reel(app.path).run(run).outcome.stop_reason for run in (1, 2)] == ["stopped", "finished"]


def test_an_opened_experiment_follows_its_logs_but_is_not_written_for_nothing_and_a_deleted_run_stays_away(app):
    for name in "ab":
        append(f"logs/{name}", losses([1]))
    import_logs("logs", "a.reel")
    Reel(Path("a.reel")).delete(2)
    content = Path("a.reel").read_bytes()
    app.drop("a.reel")
    look(app)
    assert Path("a.reel").read_bytes() == content
    append("logs/a", losses([2]))
    look(app)
    assert drawn(app) == [[1, 2]]
    Path("logs").rename("moved")
    look(app)
    assert not app.message


def test_a_folder_with_no_logs_and_a_log_that_goes_bad_each_get_a_message(app):
    Path("logs").mkdir()
    app.press("import_logs")
    app.answer("logs")
    app.settle()
    assert "holds no event files" in app.message
    assert app.session.experiment.is_empty
    Path("logs/metrics.csv").write_text("step,loss\n1,0.5\n")
    app.drop("logs")
    Path("logs/metrics.csv").write_text("step,loss\n1,0.5\n2,oops\n")
    look(app)
    assert "logs is not imported any further. Column loss has 'oops' in line 3" in app.message
    assert drawn(app) == [[1]]


def test_opening_a_folder_of_logs_from_the_command_line_imports_it_for_the_window(app, monkeypatch):
    append("logs", losses([1, 2]))
    monkeypatch.setattr(gui_app, "launch", lambda opening: gui_app.carry_out(opening, app.session) or 0)
    assert main(["logs"]) == 0
    app.settle()
    assert (drawn(app), app.session.experiment.saved_as) == ([[1, 2]], None)

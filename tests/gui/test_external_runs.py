"""The window with runs that Trainreel only watched or imported. The test itself writes them, as their script would."""

import shutil
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPoint
from PySide6.QtGui import QHelpEvent
from PySide6.QtWidgets import QApplication, QMenu, QToolTip
from samples import npz

from trainreel.engine import read_summary
from trainreel.engine.experiment.following import Follower, Request
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.metrics import MetricBlock, Series
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import ExternalHeader, Measurement, Note, Origin, Outcome, now
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.viewers import is_shown
from trainreel.engine.settings.recipe import Edit, Recipe
from trainreel.gui.state.live import Phase
from trainreel.gui.worker.files import latest_abandoned

MIXED = Path(__file__).parents[1] / "formats" / "2"
REEL = Path("a.reel")
RATE = "optimizer.learning_rate"
WATCHED = ExternalHeader(
    kind="watched",
    source="loop.py",
    started=now(),
    abilities=("steer",),
    settings={RATE: 0.1, "optimizer.momentum": 0.9, "training.display_period": 2, "knobs.beta": 1.0},
    optimizer="SGD",
    device="cpu",
    expected_steps=8,
)
ROLLS_BACK = WATCHED.model_copy(update={"abilities": ("steer", "roll_back", "export_weights")})
FINISHED = Outcome(stop_reason="finished")


@contextmanager
def recording(header=WATCHED):
    with holding(REEL), closing(Recorder(REEL, header)) as recorder:
        recorder.create()
        recorder.flush()
        yield recorder


def record(recorder, first, **columns):
    count = len(next(iter(columns.values())))
    metrics = {name: Series(np.array(values, float), np.ones(count, np.float32)) for name, values in columns.items()}
    recorder.add(MetricBlock(first, np.full(count, np.nan), np.arange(first, first + count) / 4, metrics))
    recorder.flush()


def follow(app):
    app.drop_without_waiting(REEL)
    app.until(lambda: app.live)


def requests(run=1):
    return Follower(Reel(REEL), run).waiting()


def tip_in_menu(menu, action):
    """Return the tooltip that shows when the pointer rests on a command."""
    menu.popup(QPoint(0, 0))
    place = menu.actionGeometry(action).center()
    QApplication.sendEvent(menu, QHelpEvent(QEvent.Type.ToolTip, place, menu.mapToGlobal(place)))
    text = QToolTip.text()
    menu.hide()
    return text


@pytest.fixture
def mixed(app):
    """Runs 1 and 2 were trained, 3 was watched, and 4 was imported."""
    shutil.copy(MIXED / "experiment.reel", REEL)
    shutil.copy(MIXED / "data.csv", ".")
    app.drop(REEL)
    return app


def test_every_kind_of_run_can_be_selected_under_every_tab_and_viewing_writes_nothing(mixed):
    content, window = REEL.read_bytes(), mixed.window
    for number in (3, 4):
        mixed.click_run(number)
        for page in window.stages.titles:
            window.stages.open(page)
            mixed.qtbot.wait(10)
            mixed.settle()
    assert window.runs.result.text().startswith("Imported from logs")
    window.close()
    mixed.until(window.isHidden)
    assert REEL.read_bytes() == content


def test_a_live_run_with_no_loss_and_no_epochs_is_followed(app):
    with recording() as recorder:
        follow(app)
        record(recorder, 1, reward=[1, 2, 3, 4])
        status = app.window.status
        app.until(lambda: status.details.text() == "step 4 of 8  ·  4.00 steps/s  ·  0:01 left")
        assert (status.phase.text(), status.bar.value()) == ("Training on CPU", 500)
        recorder.end(FINISHED)
    app.settle()
    assert status.phase.text() == "Finished on CPU"


@pytest.mark.parametrize(("number", "kind"), [(3, "watched"), (4, "imported")])
def test_what_such_a_run_cannot_do_is_greyed_with_the_reason(mixed, number, kind):
    window = mixed.window
    mixed.click_run(number)
    reason = f"run {number}, which it only {kind}"
    names = "proceed step rewind try_edit verify restore predict predict_keeping save_report save_run export"
    for name in names.split():
        action = getattr(window.commands, name)
        assert not action.isEnabled(), name
        for menu in action.associatedObjects():
            assert not isinstance(menu, QMenu) or reason in tip_in_menu(menu, action), name
    for view in (window.results, window.layers, window.spike):
        window.stages.open(view)
        mixed.until(lambda view=view: reason in view.notice.text())
    mixed.click_run(1)
    assert all(getattr(window.commands, name).isEnabled() for name in names.split())
    assert window.commands.verify.toolTip() == "Verify"


def test_the_other_commands_work_on_such_runs_and_compare_lists_only_recorded_settings(mixed):
    window = mixed.window
    window.stages.open(window.compare)
    table = window.compare.table
    mixed.until(lambda: len(table.rows) == 4)
    heads = [" ".join(table.headerItem().text(column).split()) for column in range(table.columnCount())]
    shown = {head: [table.rows[run].text(heads.index(head)).strip() for run in (1, 2, 3, 4)] for head in heads}
    assert shown["Kind"] == ["trained", "trained", "watched", "imported"]
    assert (shown["Method"], shown["Batch size"]) == (["Adadelta", "Adam", "", ""], ["8", "6", "", ""])
    assert not {"Source", "Hidden", "Steps (limit)"} & set(heads)
    mixed.click_run(3)
    mixed.press("relabel")
    mixed.fill(mixed.dialog().name, "my loop")
    mixed.click(mixed.dialog().go)
    Path("tb").mkdir()
    for command, path in (("save_events", "tb"), ("save_metrics", "tb/m.csv"), ("save_as", "b.reel")):
        mixed.press(command)
        mixed.answer(path)
        mixed.settle()
    assert len(Path("tb/m.csv").read_text().splitlines()) == 4
    assert Path("tb/a-run3/events.out.tfevents").exists()
    mixed.click_run(4)
    mixed.press("delete")
    mixed.confirm("Delete")
    mixed.settle()
    assert (Reel(Path("b.reel")).run_ids(), read_summary("b.reel")["name"]) == ([1, 2, 3], "my loop")


def test_a_snapshots_title_tells_its_batchs_loss_from_its_validations(app):
    with recording(ROLLS_BACK) as recorder:
        follow(app)
        recorder.add(Measurement(step=2, epoch=1, seconds=1, source="validation", values={"loss": 0.75}))
        record(recorder, 1, loss=[2, 0.5])
        app.until(lambda: app.steps == 2 and app.timeline.measurements)
        app.timeline.best_step = 2
        app.press("rewind")
        dialog = app.dialog()
        dialog._list([1, 2])
        titles = [dialog.snapshot.itemText(row) for row in range(2)]
        assert titles == ["Step 2, batch loss 0.5, best validation loss 0.75", "Step 1, batch loss 2"]
        dialog.reject()


def test_the_form_steers_only_what_the_loop_has_and_none_of_it_reaches_a_new_run(app):
    form = app.window.form
    with recording() as recorder:
        follow(app)
        assert {key for key, field in form.fields.items() if field.editor.isEnabled()} == set(WATCHED.settings)
        assert form.fields["optimizer.kind"].editor.box.placeholderText() == "SGD"
        assert form.fields["optimizer.rho"].explanation.startswith("Your optimizer has no such number.")
        assert form.fields["training.shuffle"].explanation.startswith("Only your script sets this")
        record(recorder, 1, loss=[2, 1], learning_rate=[0.1, 0.05])
        app.until(lambda: form.fields[RATE].status == "Your scheduler has the rate at 0.05.")
        record(recorder, 3, loss=[1], learning_rate=[0.1])
        app.until(lambda: not form.fields[RATE].status)
        app.type("knobs.beta", 3)
        app.until(requests)
        assert requests() == [Request(command="edit", setting="knobs.beta", value=3)]
        recorder.add(Note(step=2, text="Beta is fixed.", refused="knobs.beta"))
        recorder.add(Note(step=2, text="Paused.", command="pause"))
        recorder.flush()
        app.until(lambda: app.timeline.commands)
        assert (app.message, form.fields["knobs.beta"].editor.line.text()) == ("Beta is fixed.", "1")
        app.type(RATE, 0.5)  # it is still on its way when the run ends
        recorder.end(FINISHED)
    app.settle()
    assert not any(field.editor.isEnabled() for field in form.fields.values())
    assert "Set up a new run" in app.window.commands.start.toolTip()
    assert (app.session.draft.recipe, app.session.draft.touched) == (Recipe(), False)
    app.click(form.origin.leave)
    app.type("data.path", npz())
    app.choose("training.preset", "classic")
    app.type("stop.max_steps", 2)
    app.settle()
    app.press("start")
    app.settle()
    recipe = Reel(REEL).run(2).header.recipe
    assert (recipe.optimizer.kind, recipe[RATE], recipe.knobs) == ("adadelta", 1, {})
    app.click_run(1)
    assert (form.origin.text.text(), form.fields["knobs.beta"].editor.line.text()) == ("Run 1, watched", "1")


def test_a_pause_and_a_best_step_from_elsewhere_show_and_loaded_steps_are_not_read_again(app, monkeypatch):
    read, from_bytes = [], MetricBlock.from_bytes
    monkeypatch.setattr(MetricBlock, "from_bytes", lambda body: read.append(body) or from_bytes(body))
    with recording() as recorder:
        record(recorder, 1, loss=[4, 3])
        follow(app)
        record(recorder, 3, loss=[2, 1])
        recorder.add(Measurement(step=4, epoch=np.nan, seconds=1, source="validation", values={"loss": 1.5}))
        recorder.snapshot(Outcome(steps=4, saved_step=4, best_step=4, paused=True), b"state")
        app.until(lambda: app.session.phase is Phase.PAUSED and app.timeline.best_step == 4)
        assert (app.timeline.steps.metrics["loss"].values.tolist(), len(read)) == ([4, 3, 2, 1], 2)
        recorder.keep_in_touch(paused=False)
        recorder.flush()
        app.until(lambda: app.session.phase is Phase.TRAINING)
    app.settle()
    assert (app.message, app.window.banner.offer.isVisible()) == ("The run was interrupted.", False)
    assert latest_abandoned([REEL], None) is None  # so the start page does not offer to resume it either


def test_an_open_window_lists_a_rerun_script_and_follows_it_unless_the_user_is_at_work(app):
    app.window.lookout.timer.setInterval(20)
    runs = lambda: app.session.experiment.runs  # noqa: E731
    with recording() as recorder:
        recorder.end(FINISHED)
    app.drop(REEL)
    with recording() as recorder:
        record(recorder, 1, loss=[2, 1])
        app.until(lambda: app.live and app.live.run.id == 2)
        recorder.end(FINISHED)
    app.settle()
    app.click(app.window.form.origin.leave)
    app.type("training.seed", 5)
    with recording() as recorder:
        record(recorder, 1, loss=[4, 3])
        app.until(lambda: app.message == "Another process is training run 3.")
        recorder.add(Edit(step=2, setting="training.display_period", value=1))
        record(recorder, 3, loss=[2, 1])
        app.until(lambda: len(runs()[3].timeline.steps) == 4)
        assert (app.session.phase, app.session.selected.id) == (Phase.IDLE, 2)
        app.click(app.window.banner.offer)
        record(recorder, 5, loss=[0])
        app.until(lambda: app.live and app.steps == 5)
        assert app.live.rows.ends.tolist() == [2, 3, 4, 5]
        recorder.end(FINISHED)
    app.settle()
    assert app.session.draft.recipe.training.seed == 5


def test_a_script_can_tell_whether_a_window_shows_its_file(mixed):
    assert is_shown(REEL)
    mixed.press("new")
    mixed.settle()
    assert not is_shown(REEL)


def test_a_file_that_the_script_has_begun_anew_is_offered(app):
    app.window.lookout.timer.setInterval(20)
    with recording() as recorder:
        recorder.end(FINISHED)
    app.drop(REEL)
    REEL.unlink()
    with recording() as recorder:
        record(recorder, 1, loss=[2, 1])
        app.until(lambda: app.message.startswith("Another file has taken"))
        app.click(app.window.banner.offer)
        app.until(lambda: app.live and app.steps == 2)


def test_a_loss_that_breaks_is_offered_the_last_sound_snapshot_and_the_branch_is_followed(app):
    with recording(ROLLS_BACK) as recorder:
        follow(app)
        for first, losses in ((1, [3, 2]), (3, [2, 1]), (5, [900, np.nan])):
            record(recorder, first, loss=losses, learning_rate=[0.1, 0.1])
            recorder.snapshot(Outcome(steps=first + 1, saved_step=first + 1), b"state")
            recorder.wait()
        app.until(lambda: "not been finite since step 6" in app.message)
        assert app.window.banner.offer.text() == "Roll back to step 2 with a rate of 0.01"
        app.click(app.window.banner.offer)
        app.until(requests)
        assert requests() == [Request(command="roll_back", step=2, changes={RATE: 0.01})]
        recorder.add(Note(step=6, text="That snapshot is gone.", refused="roll_back"))
        recorder.flush()
        app.until(lambda: app.message == "That snapshot is gone.")
        with closing(Recorder(REEL, ROLLS_BACK.model_copy(update={"origin": Origin(run=1, step=2)}))) as branch:
            record(branch, 1, loss=[3, 2])
            recorder.end(Outcome(stop_reason="stopped"))
            app.until(lambda: app.live and app.live.run.id == 2)
            assert "not an exact replay" in app.message
            branch.end(FINISHED)
    app.settle()
    assert "run 2 has ended" in app.window.commands.rewind.toolTip()


@pytest.mark.parametrize(("second", "shown"), [(0.1, "0.1"), (0.08, "as it was at that snapshot")])
def test_rolling_back_an_edit_names_its_snapshot_and_promises_no_rate_that_a_scheduler_moves(app, second, shown):
    with recording(ROLLS_BACK) as recorder:
        record(recorder, 1, loss=[3, 2], learning_rate=[0.1, second])
        recorder.snapshot(Outcome(steps=2, saved_step=2), b"state")
        recorder.add(Edit.read(2, RATE, 0.5))
        record(recorder, 3, loss=[9], learning_rate=[0.5])
        follow(app)
        app.press("rewind")
        dialog = app.dialog()
        app.until(dialog.go.isEnabled)
        assert dialog.snapshot.currentText() == "Step 2, batch loss 2, just before an edit"
        assert dialog.changes[RATE].placeholderText() == shown
        dialog.reject()
        recorder.end(FINISHED)
    app.settle()


def test_a_growing_log_is_followed_and_cannot_be_steered(app):
    with recording(ExternalHeader(kind="imported", source="logs", started=now())) as recorder:
        follow(app)
        record(recorder, 1, **{"step": [10, 20], "train/<b>": [2, 1]})
        app.until(lambda: app.steps == 2)
        commands = app.window.commands
        for action in (commands.pause, commands.step, commands.stop):
            assert (action.isEnabled(), "cannot steer run 1" in action.toolTip()) == (False, True)
        assert not any(field.editor.isEnabled() for field in app.window.form.fields.values())
        recorder.end(FINISHED)
    app.settle()
    assert app.window.status.phase.text() == "Imported"

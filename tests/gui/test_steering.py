import numpy as np
import pytest
from driving import LEFT
from PySide6.QtCore import QPoint, Qt, QThread
from samples import npz, untimed_metrics

from trainreel.engine import read_summary, train
from trainreel.engine.experiment.events import PAUSED
from trainreel.gui.forms.schedules import ScheduleDialog, SchedulePreview
from trainreel.gui.state.live import Phase

RMSPROP = {"optimizer.kind": "rmsprop", "model.hidden": [8], "model.dropout": 0.1, "training.batch_size": 8}


def stop(app):
    app.press("stop")
    app.settle()
    return read_summary(app.path)


@pytest.mark.parametrize(
    ("key", "typed", "value"),
    [
        ("optimizer.learning_rate", "3e-2", 0.03),
        ("optimizer.rho", ".5", 0.5),
        ("optimizer.epsilon", "1E-1", 0.1),
        ("optimizer.momentum", "0.8", 0.8),
        ("training.shuffle", None, False),
    ],
)
def test_an_edit_changes_what_the_engine_does_from_its_logged_step(app, key, typed, value):
    app.start_paced(npz(), RMSPROP)
    app.type(key, typed) if typed else app.tick(key)
    assert "applies before the next step" in app.window.form.note.status.text()
    app.run_on(16)
    assert app.window.form.note.status.isHidden()
    run = stop(app)
    [edit] = run["edits"]
    assert (edit["setting"], edit["value"]) == (key, value)
    recipe = RMSPROP | {"stop.max_steps": run["steps"]}
    assert (
        train(npz(), "same.reel", recipe, edits=[(edit["step"], key, value)])["weights_sha256"] == run["weights_sha256"]
    )
    train(npz(), "unedited.reel", recipe)
    differing = np.flatnonzero(untimed_metrics("unedited.reel")["loss"] != untimed_metrics(app.path)["loss"])
    # A step's loss shows the update before it; a new order shows with the next epoch of 7 steps.
    assert differing[0] == (edit["step"] + 1 if typed else -(-edit["step"] // 7) * 7)


def test_a_display_period_edit_changes_the_log_from_its_step_and_not_the_weights(app):
    app.start_paced(npz(), RMSPROP | {"training.display_period": 10})
    app.run_on(10)
    app.type("training.display_period", 3)
    app.run_on(10)
    run, log = stop(app), app.window.log.rows
    step, losses = run["edits"][0]["step"], untimed_metrics(app.path)["loss"]
    ends = [n for n in range(1, run["steps"] + 1) if n % (10 if n <= step else 3) == 0 or n == run["steps"]]
    app.until(lambda: [int(log.index(row, 0).data()) for row in range(log.rowCount())] == ends)
    assert float(log.index(0, 2).data()) == pytest.approx(
        np.average(losses[:10], weights=[8] * 6 + [6] + [8] * 3), rel=1e-3
    )
    assert train(npz(), "b.reel", RMSPROP | {"stop.max_steps": run["steps"]})["weights_sha256"] == run["weights_sha256"]


def test_half_typed_wheeled_and_wrong_values_never_reach_the_run(app):
    app.start_paced(npz(), RMSPROP)
    rate = app.field("optimizer.learning_rate")
    app.type("optimizer.learning_rate", "1", then=None)
    app.field("optimizer.rho")  # as a click elsewhere does
    app.run_on()
    assert "Enter applies" in rate.status
    app.qtbot.keyClick(rate.editor.line, Qt.Key.Key_Escape)
    assert rate.editor.line.text() == "0.001"
    rate.editor.slider.setFocus()
    app.wheel(rate.editor.slider)
    app.type("optimizer.rho", "1.5")
    assert "below 1" in app.field("optimizer.rho").remark.text()
    app.run_on()
    assert stop(app)["edits"] == []
    app.wheel(app.field("optimizer.kind").editor.box)
    assert app.session.draft.shown.optimizer.kind == "rmsprop"


def test_the_log_slider_sends_one_edit_when_it_is_let_go(app):
    app.start_paced(npz(), RMSPROP)
    editor = app.field("optimizer.learning_rate").editor
    slider = editor.slider
    grip = QPoint(7 + (slider.width() - 14) * 3 // 7, slider.height() // 2)
    app.qtbot.mousePress(slider, LEFT, pos=grip)
    for distance in (4, 8, 12):
        app.qtbot.mouseMove(slider, grip + QPoint(distance, 0))
    assert not app.session.controller.link.pending
    app.qtbot.mouseRelease(slider, LEFT, pos=grip + QPoint(12, 0))
    app.run_on()
    [edit] = stop(app)["edits"]
    assert 0.003 < edit["value"] == float(editor.line.text()) < 0.1


def test_pause_step_and_continue_change_nothing(app):
    app.start_paced(npz(), RMSPROP)
    app.press("pause")
    app.until(lambda: app.session.activity == PAUSED)
    paused_at = app.session.controller.link.saved_step
    for count in (1, 2):
        app.press("step")
        app.until(lambda count=count: app.steps == paused_at + count)
    app.qtbot.wait(300)
    assert (app.steps, app.window.status.phase.text()[:9]) == (paused_at + 2, "Paused on")
    app.press("proceed")
    app.run_on()
    app.until(lambda: "samples/s" in app.window.status.details.text())
    run = stop(app)
    app.press("step")
    app.until(lambda: app.live and app.steps == run["steps"] + 1)
    assert app.session.phase is Phase.PAUSED
    run = stop(app)
    assert train(npz(), "b.reel", RMSPROP | {"stop.max_steps": run["steps"]})["weights_sha256"] == run["weights_sha256"]


def test_the_thread_signals_batches_epochs_and_bests(app):
    engine, heard = app.session.engine, {"batchesDone": [], "epochsDone": [], "bestFound": []}
    for name, messages in heard.items():
        getattr(engine, name).connect(
            lambda message, messages=messages: messages.append((QThread.currentThread(), message)),
            Qt.ConnectionType.DirectConnection,
        )
    app.train(npz(), RMSPROP | {"stop.max_epochs": 30})
    batches, epochs, bests = ([event for _, message in own for event in message.events] for own in heard.values())
    assert {(thread, message.run) for own in heard.values() for thread, message in own} == {(engine, 1)}
    assert len(batches) < sum(map(len, batches)) == 210
    assert [epoch.epoch for epoch in epochs] == list(range(1, 31))
    assert bests[-1].step == read_summary(app.path)["best_step"]


def test_unused_fields_are_greyed_with_the_reason_and_each_optimizer_keeps_its_numbers(app):
    app.drop(npz())
    momentum, rho = app.field("optimizer.momentum"), app.field("optimizer.rho")
    assert (momentum.editor.isEnabled(), momentum.editor.line.placeholderText()) == (False, "Not used by Adadelta")
    assert "squared gradients" in app.window.form.note.help.text()
    app.type("optimizer.rho", 0.7)
    app.choose("optimizer.kind", "adam")
    assert (momentum.editor.isEnabled(), momentum.editor.line.text(), rho.editor.line.text()) == (True, "0.9", "0.999")
    app.choose("optimizer.kind", "adadelta")
    assert rho.editor.line.text() == "0.7"


def test_a_value_typed_just_before_new_run_counts_and_a_wrong_one_stops_it(app):
    app.drop(npz())
    app.type("stop.max_epochs", "many", then=None)
    app.press("start")
    assert (app.session.phase, "a number" in app.field("stop.max_epochs").remark.text()) == (Phase.IDLE, True)
    app.type("stop.max_epochs", 3, then=None)
    app.press("start")
    app.settle()
    assert app.message.startswith("The run reached its limit of 3 epochs.")


def test_a_schedule_is_added_with_a_preview_and_an_impossible_edit_is_refused(app):
    app.drop(npz(), RMSPROP | {"training.max_steps_per_second": 100, "stop.max_epochs": 500})
    app.click(app.window.form.schedules.add)
    dialog = app.window.findChild(ScheduleDialog)
    dialog.kind.setCurrentText("linear")
    ok = dialog.go
    dialog.arguments["end"].setText("0")
    assert (ok.isEnabled(), "at least 1" in dialog.warning.text()) == (False, True)
    dialog.arguments["end"].setText("1")
    app.click(ok)
    app.until(app.window.isActiveWindow)
    values = app.window.form.schedules.findChildren(SchedulePreview)[-1].values
    assert (values[0], values[-1]) == (0.001, 0)
    app.press("start")
    app.run_on(10)
    app.until(lambda: app.window.form.note.status.text() == "Learning rate is scheduled at 0.")
    app.type("optimizer.learning_rate", 0.5)
    app.until(lambda: "nothing to scale" in app.message)
    assert app.field("optimizer.learning_rate").editor.line.text() == "0.001"
    assert stop(app)["edits"] == []


@pytest.mark.parametrize(
    ("limits", "words", "edits"),
    [
        ({"stop.max_epochs": 2}, "its limit of 2 epochs", {"stop.max_epochs": 5}),
        ({"stop.max_steps": 4, "stop.max_epochs": 9}, "its limit of 4 steps", {"stop.max_steps": 7}),
        (
            {"stop.patience": 1, "optimizer.learning_rate": 0},
            "turns “Patience” off",
            {"stop.patience": "off", "stop.max_epochs": 4},
        ),
    ],
)
def test_continue_at_a_limit_asks_how_much_more_to_train(app, limits, words, edits):
    app.train(npz(), RMSPROP | limits)
    steps = app.steps
    app.press("proceed")
    assert words in app.dialog().explanation.text()
    app.fill(app.dialog().more, 3)
    app.click(app.dialog().go)
    app.settle()
    assert {edit["setting"]: edit["value"] for edit in read_summary(app.path)["edits"]} == edits
    assert app.steps > steps


def test_step_at_a_limit_raises_it_and_takes_one_step(app):
    app.train(npz(), RMSPROP | {"stop.max_steps": 4})
    app.press("step")
    app.click(app.dialog().go)
    app.until(lambda: app.session.phase is Phase.PAUSED and app.steps > 4)
    assert app.steps == 5

from PySide6.QtCore import Qt
from samples import npz

from trainreel.engine import read_summary

RATE = "optimizer.learning_rate"
CONTROL = Qt.KeyboardModifier.ControlModifier


def test_each_change_of_a_setting_is_one_step_and_the_keys_reach_it_from_a_field(app):
    app.drop(npz())
    draft, history = app.session.draft, app.session.history
    first = draft.recipe
    app.type(RATE, 0.5)
    app.choose("optimizer.kind", "adam")
    draft.set({"data.target": ["y"], "data.test_fraction": 0.2})
    last = draft.recipe
    draft.restore_defaults()
    assert draft.recipe.set_keys == ("data.path", "data.target")
    assert [history.text(index) for index in range(history.count())] == [
        "Change Learning rate",
        "Change Method",
        "Change Target and Test share",
        "Restore default settings",
    ]
    app.type(RATE, 7, then=None)
    line = app.field(RATE).editor.line
    app.qtbot.keyClick(line, Qt.Key.Key_Z, CONTROL)
    assert (line.text(), history.index()) == ("1", 4)  # that undid only the typing
    for _ in range(3):
        app.qtbot.keyClick(line, Qt.Key.Key_Z, CONTROL)
    assert (line.text(), draft.shown.optimizer.kind) == ("0.5", "adadelta")
    history.undo()
    assert (draft.recipe.set_keys, draft.recipe.optimizer) == (first.set_keys, first.optimizer)
    for _ in range(3):
        app.qtbot.keyClick(line, Qt.Key.Key_Z, CONTROL | Qt.KeyboardModifier.ShiftModifier)
    assert draft.recipe == last


def test_a_live_edit_is_undone_by_another_and_an_earlier_change_waits_for_the_end_of_the_run(app):
    app.start_paced(npz())
    history = app.session.history
    app.type(RATE, 0.5)
    app.run_on()
    history.undo()
    app.run_on()
    history.undo()
    assert "has to wait until that has stopped" in app.message
    assert (history.index(), history.redoText()) == (1, "Change Learning rate")
    app.press("stop")
    app.settle()
    assert [(edit["setting"], edit["value"]) for edit in read_summary(app.path)["edits"]] == [(RATE, 0.5), (RATE, 1)]
    history.undo()
    assert app.session.draft.shown.training.batch_size == 64

"""Every page, at the smallest size that the window is made for: no clipped text, no keys, and no trap for Tab."""

from pathlib import Path

import pytest
import series
from cross_validated import cross_validate
from loops import learn, network
from old_logs import append, losses
from PySide6 import QtWidgets as W
from samples import SMALL, image_folders, plants, prose, screening
from torch.optim import SGD
from walking import faults_of

import trainreel
from trainreel.gui.widgets.controls import column, label, named
from trainreel.gui.widgets.theme import choose_theme

SHORT = SMALL | {"stop.max_steps": 8}
FORECAST = {"data.group": "shop", "data.horizon": 3, "data.history": 8, "model.hidden": None}
SIZE = (1100, 650)


@pytest.fixture
def app(app):
    app.window.showNormal()
    app.window.resize(*SIZE)
    return app


def rest(app):
    """Wait until the page has asked for all that it shows, and has been laid out."""
    for _ in range(3):
        app.qtbot.wait(15)
        app.settle()


def walk(app):
    """Return the faults of every page that is offered."""
    window, found, seen = app.window, [], set()
    while unseen := [each for each in window.stages.titles.items() if each[0] not in seen]:  # the offer may change
        page, title = unseen[0]
        seen.add(page)
        window.stages.open(page)
        rest(app)
        found += [f"{title}: {fault}" for fault in faults_of(window)]
    assert window.size().toTuple() == SIZE
    return found


def test_the_start_page_and_data_with_no_run(app):
    assert faults_of(app.window) == []
    app.drop(plants())
    assert walk(app) == []


def test_data_that_cannot_be_read(app):
    Path("t.csv").write_text("a,b\n1,2\n3,4\n")
    app.drop("t.csv", {"data.target": "absent"})
    assert app.window.banner.message.is_error
    assert walk(app) == []


def test_a_table_with_a_threshold_and_a_typed_case_in_the_dark(app):
    choose_theme("Dark")
    trainreel.train(screening(), "a.reel", SHORT)
    trainreel.calibrate("a.reel", sensitivity=0.9)
    app.drop("a.reel")
    app.session.experiment.pick(5)
    app.window.predictions.rows.typing.setChecked(True)
    assert walk(app) == []


@pytest.mark.parametrize(
    ("write", "settings"),
    [
        (image_folders, {}),
        (series.shops, FORECAST),
        (prose, {}),
    ],
    ids=["images", "forecast", "text"],
)
def test_a_trained_run(app, write, settings):
    app.train(write(), SHORT | settings)
    assert app.steps == 8, app.message
    assert walk(app) == []


def test_a_cross_validation(app):
    cross_validate()
    app.drop("a.reel")
    assert walk(app) == []


def test_runs_that_were_watched_or_imported(app):
    model = network()
    optimizer = SGD(model.parameters(), lr=0.1)
    with trainreel.watch("a.reel", model=model, optimizer=optimizer) as run:
        for _ in range(5):
            run.step(loss=learn(model, optimizer))
    append("logs", losses([0, 10, 20]))
    app.drop("a.reel")
    assert walk(app) == []
    app.drop("logs")
    assert walk(app) == []


def test_the_dialogs(app):
    app.train(plants(), SHORT)
    found = []
    for command in ("export", "rewind", "try_edit", "cross_validate", "search", "repeat", "relabel", "open_remote"):
        app.press(command)
        dialog = app.dialog()
        app.qtbot.wait(15)
        found += [f"{command}: {fault}" for fault in faults_of(dialog)]
        assert dialog.height() <= SIZE[1], command
        dialog.reject()
    app.window.help_menu.manual.trigger()
    assert [*found, *faults_of(app.window.help_menu.manual_window)] == []


def test_each_kind_of_fault_is_seen(qtbot):
    top, clipped, trap = W.QWidget(), label("A text that is far too long"), named(W.QPlainTextEdit(), "Notes")
    clipped.setFixedWidth(30)
    column(clipped, label("Set data.target"), label('["pm2.5"]'), W.QLineEdit(), trap, on=top)
    qtbot.addWidget(top)
    top.show()
    top.activateWindow()
    qtbot.waitUntil(top.isActiveWindow)
    assert [" ".join(fault.split()[:3]) for fault in faults_of(top)] == [
        "Its text does",
        "It shows data.target:",
        'It shows ["pm2.5"]:',
        "A screen reader",
        "Tab is trapped",
    ]

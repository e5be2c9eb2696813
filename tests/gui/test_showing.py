"""`trainreel.show`: the window inside a user's program, with the objects that its runs need."""

import gc
import signal
import sys
from copy import deepcopy
from pathlib import Path

import pytest
import torch
from driving import Driver
from PySide6.QtCore import QTimer
from samples import npz
from torch import nn

import trainreel
from trainreel.gui.window import MainWindow

SETTINGS = {"stop.max_steps": 6, "training.batch_size": 8, "training.device": "cpu"}


class Counter(trainreel.Extension):
    """Has state on which the weights depend."""

    period, stage, count = 2, "change", 0

    def run(self, moment):
        self.count += 1
        moment.model[0].bias.data += 0.001 * self.count

    def state(self):
        return self.count

    def restore(self, state):
        self.count = state


def objects(*, own_optimizer=True):
    torch.manual_seed(1)
    inputs = torch.randn(48, 4)
    model = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(0.2), nn.Linear(6, 2))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    others = {"configure_optimizers": lambda model: optimizer} if own_optimizer else {}
    return {"data": (inputs, (inputs[:, 0] > 0).long()), "model": model, "extensions": [Counter()], **others}


def train(given, out="a.reel", settings=SETTINGS):
    return trainreel.train(given["data"], out, settings, **{k: v for k, v in given.items() if k != "data"})


@pytest.fixture
def show(qapp, qtbot):
    """Calls `trainreel.show`, has `use` drive its window, and closes that."""

    def show(use, **given):
        errors = []

        def drive():
            [window] = [each for each in qapp.topLevelWidgets() if isinstance(each, MainWindow) and each.isVisible()]
            try:
                app = Driver(window, qtbot)
                app.settle()
                use(app)
            except BaseException as error:
                errors.append(error)
            window.close()

        QTimer.singleShot(0, drive)
        trainreel.show("a.reel", **given)
        if errors:
            raise errors[0]

    return show


def do(app, command):
    app.press(command)
    app.settle()
    return app.message


def look(app, view):
    app.window.stages.open(view)
    app.until(lambda: view.is_showing_content or view.button.text() == "Try again")
    assert view.is_showing_content, view.notice.text()


def test_runs_go_on_with_their_objects_which_are_left_as_they_were(show):
    trainreel.train(npz(), "a.reel", SETTINGS)
    train(objects())
    unbroken = train(objects(), "b.reel", SETTINGS | {"stop.max_steps": 10})["weights_sha256"]
    given = objects()
    before = deepcopy(given["model"].state_dict())

    def use(app):
        app.type("stop.max_steps", 10)
        do(app, "proceed")
        assert app.timeline.run.outcome.weights_sha256 == unbroken
        assert "is verified" in do(app, "verify")
        do(app, "start")
        assert (app.timeline.run.id, app.timeline.run.outcome.weights_sha256) == (3, unbroken)
        app.press("export")
        dialog = app.dialog()
        dialog.format.setCurrentIndex(dialog.format.findData(".pt2"))
        app.click(dialog.export)
        app.answer("model.pt2")
        app.settle()
        assert Path("model.pt2").exists(), dialog.verdict.text()
        dialog.reject()
        app.click_run(1)
        assert "Run 1 is verified" in do(app, "verify")

    show(use, **given)
    assert all(torch.equal(before[name], value) for name, value in given["model"].state_dict().items())
    assert (given["configure_optimizers"](None).state, given["extensions"][0].count) == ({}, 0)


@pytest.mark.parametrize("own_optimizer", [True, False])
def test_looking_at_a_stored_run_does_not_disturb_the_one_that_trains_the_same_model(show, own_optimizer):
    train(objects(own_optimizer=own_optimizer))
    hashes = []

    def use(app):
        app.session.draft.set({"stop.max_steps": "off", "stop.max_epochs": "off", "training.max_steps_per_second": 50})
        app.press("start")
        app.run_on(8)
        live = app.live
        app.click_run(1)
        for view in (app.window.results, app.window.layers):
            look(app, view)
        app.session.experiment.pick(3)
        look(app, app.window.spike)
        steps = len(live.steps)
        app.until(lambda: len(live.steps) > steps + 3)
        do(app, "stop")
        hashes.append((len(live.steps), live.run.outcome.weights_sha256))

    show(use, **objects(own_optimizer=own_optimizer))
    [(steps, found)] = hashes
    alone = train(objects(own_optimizer=own_optimizer), "b.reel", SETTINGS | {"stop.max_steps": steps})
    assert found == alone["weights_sha256"]


def test_the_process_is_as_it_was_after_each_call(show, qapp):
    train(objects())

    def state():
        handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
        return gc.isenabled(), sys.excepthook, handlers, qapp.applicationName(), qapp.palette().window().color()

    before = state()
    show(lambda app: None, **objects())
    assert state() == before
    with pytest.raises(KeyboardInterrupt):
        show(lambda app: signal.raise_signal(signal.SIGINT))
    assert state() == before


@pytest.mark.parametrize(
    ("path", "given", "words"),
    [
        ("missing.reel", {}, "no experiment file"),
        ("a.reel", {"model": nn.Linear(4, 2)}, "fits no run"),
        ("a.reel", {"model": nn.Linear}, "instance of nn.Module"),
        ("a.reel", {"training_step": lambda: 0}, "training_step cannot be used"),
        ("a.reel", {"extensions": [print]}, "trainreel.Extension"),
    ],
)
def test_bad_input_is_refused_before_a_window_opens(path, given, words):
    train(objects())
    with pytest.raises(trainreel.InputError, match=words):
        trainreel.show(path, **given)


def test_without_its_objects_a_run_names_the_way_out(app):
    train(objects())
    app.drop("a.reel", {"stop.max_steps": 10})
    assert "trainreel.show" in do(app, "proceed")
    view = app.window.results
    app.window.stages.open(view)
    app.until(lambda: "trainreel.show" in view.notice.text())
    assert view.button.isHidden()

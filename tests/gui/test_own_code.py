"""A model file with its own step, data, optimizer and knobs, in the window."""

import multiprocessing
from pathlib import Path

import pytest

import trainreel
from trainreel.engine.models.code import gather_code
from trainreel.engine.models.declarations import declared_in
from trainreel.gui.forms.schedules import ScheduleDialog

RATE, KIND, BETA, BATCH = "optimizer.learning_rate", "optimizer.kind", "knobs.beta", "training.batch_size"
PLAIN = """
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

class Net(nn.Linear):
    def __init__(self):
        super().__init__(3, 3)

def datasets():
    return DataLoader(TensorDataset(torch.linspace(0, 1, 120).reshape(40, 3)), batch_size=6, shuffle=True)

def training_step(model, batch, knobs):
    error, size = (model(batch[0]) - batch[0]).square().mean(), model.weight.square().mean()
    loss = error + knobs.get("beta", 1) * size
    return {"loss": loss, "train_loss": loss, "error_loss": error, "size": size}
"""
OWN = f"""{PLAIN}
knobs = {{"beta": 0.5}}

def configure_optimizers(model):
    optimizer = torch.optim.SGD([{{"params": [model.weight]}}, {{"params": [model.bias], "lr": 0.2}}], lr=0.02)
    return optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.9)
"""
LAZY = """
class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 40

    def __getitem__(self, index):
        return (torch.rand(3),)

def datasets():
    return Rows()
"""


def model_file(text=OWN, name="net.py"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def line(app, key):
    return app.window.form.fields[key].editor.line


def methods(app):
    box = app.window.form.fields[KIND].editor.box
    return [box.itemData(index) for index in range(box.count())]


def new_run(app):
    app.press("start")
    app.settle()
    assert not app.timeline.run.outcome.went_wrong, app.message
    return app.timeline.run.header.recipe


def test_the_form_shows_what_a_file_declares_without_running_it(app):
    app.drop(model_file(f"open('ran', 'w').close()\n{OWN}"))
    assert (line(app, BETA).text(), line(app, BETA).isVisible()) == ("0.5", True)
    assert app.window.form.fields[KIND].editor.box.currentText() == "Your optimizer"
    assert (line(app, RATE).text(), line(app, RATE).placeholderText()) == ("", "as your code has it")
    assert (line(app, BATCH).text(), line(app, BATCH).placeholderText()) == ("", "as your DataLoader has it")
    assert line(app, "data.path").placeholderText() == "from your code"
    assert not Path("ran").exists()
    app.drop(model_file(f"{PLAIN}\nknobs = dict(a=1, b=-2, c=3, KL_weight=4e-3)", "many.py"))
    shown = {field.setting.key: field.isVisible() for field in app.window.form.knobs.fields}
    assert shown == {"knobs.a": True, "knobs.b": True, "knobs.c": True, "knobs.kl_weight": False}
    assert app.field("knobs.kl_weight").isVisible()
    assert line(app, "knobs.kl_weight").text() == "0.004"


@pytest.mark.parametrize(
    ("base", "knobs", "expected"),
    [
        ("L.LightningModule", "{'Beta': 1}", ({BETA: 1.0}, True)),
        ("nn.Module", "{'beta': 1 / 3}", ({}, False)),
        ("nn.Module", "['a', 'b']", ({}, False)),
    ],
)
def test_only_plain_knobs_and_a_lightning_modules_hook_are_read_from_the_text(base, knobs, expected):
    text = f"knobs: dict = {knobs}\nclass Net({base}):\n    def configure_optimizers(self): ..."
    declared = declared_in(gather_code(model_file(text)))
    assert (declared.knobs, declared.has_optimizer) == expected


def test_a_limit_or_one_number_leaves_the_rest_to_the_users_code(app):
    app.drop(model_file())
    app.type("stop.max_steps", 4)
    app.type("optimizer.clip_norm", 5)
    app.type("optimizer.momentum", 0.5)
    recipe = new_run(app)
    assert (recipe[KIND], recipe[RATE], recipe["optimizer.momentum"], recipe[BATCH]) == ("own", 0.02, 0.5, 6)
    assert (line(app, RATE).text(), line(app, BATCH).text()) == ("0.02", "6")
    assert app.window.form.sections["data"].summary.text() == "40 samples"
    app.window.stages.open(app.window.data)
    assert app.window.data.headline.text().startswith("36 training and 4 validation samples, which your own step")
    rho = line(app, "optimizer.rho")
    assert (rho.isEnabled(), rho.placeholderText()) == (False, "Not in your optimizer")


def test_a_new_run_reads_the_file_again_but_for_what_was_typed(app):
    app.train(model_file(), {"stop.max_steps": 2})
    model_file(OWN.replace("0.02", "0.03").replace("0.5", "0.7").replace("size=6", "size=5"))
    recipe = new_run(app)
    assert (recipe[RATE], recipe[BETA], recipe[BATCH]) == (0.03, 0.7, 5)
    app.type(BETA, 0.1)
    app.type(BATCH, 4)
    new_run(app)
    model_file()
    recipe = new_run(app)
    assert (recipe[RATE], recipe[BETA], recipe[BATCH]) == (0.02, 0.1, 4)
    for key in (BETA, BATCH):
        app.field(key).editor.committed.emit(None)
    recipe = new_run(app)
    assert (recipe[BETA], recipe[BATCH]) == (0.5, 6)


@pytest.mark.parametrize(("typed", "expected"), [({RATE: 0.05}, (0.05, 0.7)), ({BETA: 0.1}, (0.03, 0.1))])
def test_a_stored_run_keeps_what_was_set_for_it_apart_from_its_code(app, typed, expected):
    trainreel.train(model_file(), "a.reel", {"stop.max_steps": 2} | typed)
    model_file(OWN.replace("0.02", "0.03").replace("0.5", "0.7"))
    app.drop("a.reel", {"stop.max_steps": 4})
    app.press("proceed")
    app.settle()
    assert [edit.setting for edit in app.timeline.edits] == ["stop.max_steps"]
    recipe = new_run(app)
    assert (recipe[RATE], recipe[BETA]) == expected


def test_another_model_file_leaves_no_knob_or_optimizer_behind(app):
    schedule = {"kind": "exponential", "setting": BETA, "rate": 0.5}
    app.train(model_file(), {"stop.max_steps": 2, BETA: 0.2, RATE: 0.1, "schedules": [schedule]})
    app.drop(model_file(PLAIN, "plain.py"))
    assert BETA not in app.window.form.fields
    assert app.window.form.knobs.isHidden()
    assert "own" not in methods(app)
    assert new_run(app)[KIND] == "adadelta"
    app.type(RATE, 0.5)
    app.drop("net.py")
    recipe = new_run(app)
    assert (recipe[KIND], recipe[RATE], recipe[BETA]) == ("own", 0.02, 0.5)
    app.choose(KIND, "adam")
    assert (new_run(app)[KIND], line(app, RATE).text()) == ("adam", "0.001")
    app.choose(KIND, "own")
    assert new_run(app)[RATE] == 0.02


def test_a_knob_is_edited_scheduled_continued_and_branched(app):
    app.drop(model_file())
    dialog = ScheduleDialog(app.session.experiment, 0, app.window)
    assert dialog.go.isEnabled()  # for the rate, whose value no run has told yet
    dialog.setting.setCurrentIndex(dialog.setting.findData(BETA))
    assert dialog.preview.values[0] == 0.5
    app.click(dialog.go)
    app.start_paced("net.py")
    app.type(BETA, 2)
    app.run_on(8)
    fields = app.window.form.fields
    app.until(lambda: "is scheduled at" in fields[BETA].status)
    app.until(lambda: "Your scheduler has the rate at" in fields[RATE].status)
    assert list(app.window.curves.board.plots) == ["loss", "error_loss", "size", "learning_rate", BETA]
    app.press("stop")
    app.settle()
    [edit], stopped = app.timeline.edits, app.steps
    assert app.timeline.steps.metrics[BETA].values[edit.step] == pytest.approx(2)
    app.type(BETA, 3)
    app.type("stop.max_steps", stopped + 1)
    app.press("proceed")
    app.settle()
    assert app.timeline.steps.metrics[BETA].values[stopped] == pytest.approx(3)

    app.press("rewind")
    dialog = app.dialog()
    dialog.step.setValue(1)
    assert (dialog.method.currentText(), dialog.rate.placeholderText()) == ("Your optimizer", "0.02")
    assert dialog.knobs[BETA].placeholderText() == "0.5"
    app.fill(dialog.knobs[BETA], 0.25)
    dialog.method.setCurrentIndex(dialog.method.findData("adam"))
    app.click(dialog.go)
    app.until(lambda: app.timeline.run.id == 2)
    app.run_on()
    app.press("stop")
    app.settle()
    assert (app.timeline.steps.metrics[BETA].values[1], app.timeline.settings[KIND]) == (0.25, "adam")
    app.window.stages.open(app.window.compare)
    model = app.window.compare.table.model()
    app.until(lambda: model.rowCount() == 2)
    app.press("rewind")
    app.dialog().step.setValue(3)
    assert app.dialog().method.findData("own") == -1
    app.dialog().reject()


def test_a_trial_and_a_range_test_work_on_the_users_optimizer(app):
    app.train(model_file(), {"stop.max_steps": 4})
    app.press("try_edit")
    dialog = app.dialog()
    assert dialog.setting.findData("optimizer.rho") == -1
    assert dialog.setting.currentData() == RATE
    app.fill(dialog.value, 0.001)
    dialog.steps.setValue(3)
    app.click(dialog.go)
    app.settle()
    assert sorted(run.timeline.settings[RATE] for run in app.session.experiment.runs.values()) == [0.001, 0.02, 0.02]
    assert "After 3 steps with learning rate → 0.001, the validation loss is" in app.message
    view = app.window.rate
    app.window.stages.open(view)
    app.click(view.find_rate)
    app.until(lambda: view.is_showing_content)
    app.click(view.apply)
    assert (app.session.draft.recipe[KIND], app.session.draft.recipe[RATE]) == ("own", view.answer.suggestion)


def test_a_datasets_workers_are_not_forked_from_the_window(app):
    app.drop(model_file(OWN + LAZY), {"training.workers": 1, "stop.max_epochs": "off"})
    app.press("start")
    app.run_on()
    assert [type(child).__name__ for child in multiprocessing.active_children()] == ["SpawnProcess"]
    app.press("stop")
    app.settle()
    assert multiprocessing.active_children() == []

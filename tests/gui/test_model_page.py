"""The Model page: the layers of the form's model, and its code."""

from pathlib import Path

from PySide6.QtWidgets import QApplication, QTreeWidgetItemIterator
from samples import npz
from walking import faults_of

from trainreel.engine import train
from trainreel.gui.dialogs.consent import ConsentDialog

NET = """
import pathlib
from torch import nn
pathlib.Path("ran").touch()
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.spare = nn.Linear(4, 3), nn.Linear(1, 1)
        self.block = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
    def forward(self, x):
        return self.head(self.block(self.block(x)))
"""


def lines(app):
    app.until(lambda: app.window.model.is_showing_content)
    items = [each.value() for each in QTreeWidgetItemIterator(app.window.model.picture)]
    return [(item.text(1).strip(), item.text(3), item.text(4)) for item in items]


def test_the_picture_follows_the_form_and_the_code_can_be_copied(app):
    app.drop(npz(), {"model.hidden": [5], "model.activation": "relu"})
    page = app.window.model
    app.go_to(page)
    layers = [("Input", "4", ""), ("Linear", "5", "25"), ("ReLU", "5", ""), ("Linear", "3", "18"), ("Total", "", "43")]
    assert (lines(app), faults_of(app.window.model)) == (layers, [])
    app.type("model.hidden", "7")
    app.until(lambda: page.headline.text().endswith(", 59 parameters"))
    app.click(page.switch.buttons[1])
    app.click(page.copy)
    assert page.code.isVisible()
    assert "nn.Linear(4, 7)" in QApplication.clipboard().text()


def test_a_model_file_runs_only_when_asked_and_its_shared_layers_count_once(app):
    Path("net.py").write_text(NET)
    app.drop(npz())
    app.go_to(app.window.model)
    app.drop("net.py")
    app.until(lambda: "Press Draw the model" in app.window.model.notice.text())
    assert not Path("ran").exists()
    app.click(app.window.model.draw)
    first, again = ([("Sequential", "4", n), ("Linear", "4", n), ("Tanh", "4", "")] for n in ("20", ""))
    last = [("Linear", "3", "15"), ("Outside these layers", "", "2"), ("Total", "", "37")]
    assert lines(app) == [("Input", "4", ""), *first, *again, *last]


def test_someone_elses_model_is_drawn_from_its_stored_code_once_that_is_trusted(launch, switch_user):
    Path("net.py").write_text(NET)
    train(npz(), "a.reel", {"model.source": "net.py:Net", "stop.max_steps": 1})
    for name in ("ran", "net.py"):
        Path(name).unlink()
    switch_user()
    app = launch()
    app.drop("a.reel")
    page = app.window.model
    app.go_to(page)
    app.until(lambda: "trusted" in page.notice.text())
    assert not Path("ran").exists()
    app.click(page.button)
    app.click(app.window.findChild(ConsentDialog).agree)
    assert lines(app)[-1] == ("Total", "", "37")
    assert (page.headline.text(), page.code.toPlainText()) == ("Run 1: Net, 37 parameters", NET)

from pathlib import Path

import numpy as np
import onnxruntime
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel
from samples import blobs, image_folders, npz, plants, read_csv

from trainreel.engine import train
from trainreel.gui.dialogs.consent import ConsentDialog
from trainreel.gui.dialogs.export import ExportDialog
from trainreel.gui.panels.data.columns import INPUT, TARGET

NET = """
import pathlib, torch
pathlib.Path("ran").touch()
class Net(torch.nn.Linear):
    def __init__(self): super().__init__(4, 3)
"""


def texts(app):
    return [own.text() for own in app.window.data.findChildren(QLabel)]


def test_a_csv_goes_from_drop_to_checked_onnx_in_four_clicks_and_predicts(app):
    app.drop(plants(classes=("=1+1", "<b>x</b>", "vine")))
    assert "Target guessed" in texts(app)
    assert "Guessed the target: kind, because it is the last column. To change that, set “Target”." in texts(app)
    classes = app.window.data.distribution.counts
    assert [classes.topLevelItem(row).text(0).strip() for row in range(3)] == ["<b>x</b>", "=1+1", "vine"]
    app.press("start")
    app.settle()
    app.press("export")
    dialog = app.window.findChild(ExportDialog)
    app.click(dialog.export)
    app.answer("model")
    app.until(lambda: "run on real rows: the largest difference" in dialog.verdict.text())
    assert "'soil': np.array(['clay'])" in dialog.usage.toPlainText()
    assert [one.name for one in onnxruntime.InferenceSession("model.onnx").get_inputs()] == ["input", "soil"]
    assert dialog.verdict.textFormat() == app.window.banner.text.textFormat() == Qt.TextFormat.PlainText
    dialog.close()
    app.press("predict_to_file")
    app.answer("plants.csv")
    app.answer("answers")
    app.until(lambda: "answers.csv, 60 in all" in app.message)
    assert len(read_csv("answers.csv")) == 60
    app.press("predict_keeping")
    app.answer("plants.csv")
    app.answer("lined-up")
    app.until(lambda: "lined-up.csv, 60 in all" in app.message)
    kept = [(row["line"], row["soil"]) for row in read_csv("lined-up.csv")]
    assert kept == [(str(line), row["soil"]) for line, row in enumerate(read_csv("plants.csv"), 2)]


def test_inputs_target_and_task_can_be_changed(app):
    app.drop(plants())
    app.tick_column("soil", INPUT)
    assert app.session.previewer.preview.data.preprocessing.inputs == ("height", "width")
    app.qtbot.keyClick(app.window.data.target, Qt.Key.Key_Home)
    app.settle()
    steps = app.session.previewer.preview.data.preprocessing
    assert (steps.inputs, steps.target, app.window.data.task.currentText()) == (("width",), ("height",), "regression")


def test_arrays_with_no_clear_roles_can_be_browsed_and_chosen(app):
    x, y = blobs()
    app.drop(npz(a=x, b=y, c=y[::-1]))
    assert "Say which to use" in app.message
    app.tick_column("c", TARGET)
    assert (app.message, app.session.previewer.preview.data.preprocessing.inputs) == ("", ("a",))


def test_a_question_about_day_and_month_is_answered_with_a_button(app):
    rows = (f"{day:02}/{month:02}/2024,{day * month % 7 + 0.5}" for month in range(1, 12) for day in range(1, 13))
    Path("log.csv").write_text("\n".join(["date,load", *rows]))
    app.drop(Path("log.csv").resolve())
    assert "2 January 2024 or 1 February 2024?" in app.message
    app.click(app.window.data.findings.remedies["Read the day first"])
    app.settle()
    assert app.message == ""
    assert app.session.previewer.preview.data.preprocessing.windows.timing.date_order == "dmy"


def test_a_warnings_button_deals_with_it(app):
    x, _ = blobs()
    x[3, 1] = -999
    app.drop(npz(x=x, y=np.arange(60) % 10 == 0))
    for name in ("Treat as missing", "Balance the classes"):
        app.click(app.window.data.findings.remedies[name])
        app.settle()
    recipe = app.session.draft.recipe
    assert (recipe.data.missing, recipe.stop.monitor, app.window.data.findings.remedies) == (
        {"x": (-999,)},
        "balanced_accuracy",
        {},
    )
    app.press("start")
    app.settle()
    assert "balanced_accuracy" in app.window.curves.board.plots


def test_images_are_shown_as_the_network_will_see_them(app):
    app.drop(image_folders(), {"data.image_size": 12})
    page = app.window.data.images
    app.until(lambda: page.lines and page.lines[0].samples[0].shape[0] == 12)
    assert [(line.name, line.rows) for line in page.lines] == [("dark", 8), ("light", 8)]
    pixels = page.lines[-1].samples[-1]
    assert (pixels.shape, pixels[0].max(), pixels[6].min() > 0) == ((12, 12, 3), 0, True)


def test_a_dropped_model_file_is_the_users_choice(app):
    Path("net.py").write_text(NET)
    app.drop(npz())
    app.drop("net.py")
    assert not Path("ran").exists()
    app.press("start")
    app.settle()
    assert app.timeline.run.header.model.name == "Net"


def test_someone_elses_experiment_opens_but_its_code_waits_for_consent(launch, switch_user):
    Path("net.py").write_text(NET)
    train(npz(), "a.reel", {"model.source": "net.py:Net", "stop.max_steps": 3})
    Path("ran").unlink()
    switch_user()
    app = launch()
    app.drop("a.reel")
    app.window.stages.open(app.window.data)
    app.settle()
    app.type("stop.max_steps", 5)
    app.press("proceed")
    app.settle()
    dialog = app.window.findChild(ConsentDialog)
    assert (NET in dialog.source.toPlainText(), Path("ran").exists(), app.steps) == (True, False, 3)
    app.click(dialog.agree)
    app.settle()
    assert app.steps == 5

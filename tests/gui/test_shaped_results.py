from pathlib import Path

import numpy as np
from PySide6.QtGui import QColor
from samples import SMALL, blobs, npz

from trainreel.engine.analysis.pictures import class_colours

SHORT = {"stop.max_steps": 3, "data.validation_fraction": 0.5}
NET = """
from torch import nn
class Net(nn.Conv2d):
    def __init__(self, outputs):
        super().__init__(1, outputs, 1)
"""


def shown_results(app):
    view = app.window.results
    app.window.stages.open(view)
    app.until(lambda: view.is_showing_content)
    return view


def test_picking_a_label_shows_the_rows_where_it_is_wrong(app):
    x, _ = blobs()
    app.train(npz(x=x, y=np.random.RandomState(0).rand(60, 3) > 0.5), SMALL | SHORT)
    view = shown_results(app)
    assert (view.scores.matrix.isVisible(), view.scores.classes.headerItem().text(0).strip()) == (False, "Label")
    row = view.scores.classes.rows[1]
    wrong = int(row.text(5)) + int(row.text(6))
    view.scores.classes.setCurrentItem(row)
    app.until(lambda: len(view.scores.gallery.samples) == wrong)
    assert view.scores.caption.text() == f"y_1 missed or wrongly given: {wrong}"
    assert all(("y_1" in sample.actual) != ("y_1" in sample.predicted) for sample in view.scores.gallery.samples)
    app.click(view.scores.to_samples)
    app.until(lambda: len(view.samples.gallery.samples) == wrong)
    view.samples.gallery.select_all.trigger()
    assert (view.samples.buttons.exclude.isEnabled(), view.samples.buttons.relabel.isEnabled()) == (True, False)
    assert "several values" in view.samples.buttons.relabel.toolTip()


def test_a_mask_is_shown_between_its_input_and_the_output(app):
    Path("net.py").write_text(NET)
    data = npz(x=np.random.RandomState(0).rand(20, 8, 8), y=np.full((20, 8, 8), 2))
    app.drop(data)
    app.train("net.py", SHORT | {"data.task": "segmentation"})
    view = shown_results(app)
    assert "input, target and output" in view.scores.caption.text()
    assert view.scores.classes.rows[2].text(4).strip() == "640"
    picture = view.scores.gallery.pictures.item(0).icon().pixmap(view.scores.gallery.pictures.iconSize()).toImage()
    assert picture.pixelColor(picture.rect().center()) == QColor(*class_colours(np.array([2]))[0].tolist())
    view.scores.matrix.picked.emit(2, 0)
    assert len(view.scores.gallery.samples) == 10
    view.pages.open(view.samples)
    assert view.samples.caption.text() == "All 10, worst first, each as input, target and output."

from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from samples import EDITS, SMALL, blobs, image_folders, npz, plants, prose

from trainreel.cli.main import main
from trainreel.engine import train
from trainreel.engine.experiment.records import Label
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.charts import Chart, Trace

SHORT = {"stop.max_steps": 20}
MARKUP = "<script>alert(1)</script>"


class Page(HTMLParser):
    def __init__(self):
        super().__init__()
        assert main(["export", "a.reel", "report.html"]) == 0
        self.tags, self.sources, self.text, self.recipe = [], [], "", ""
        self.feed(Path("report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data
        self.recipe += data if self.tags[-1:] == ["pre"] and not self.recipe else ""


def test_the_page_has_the_run_keeps_users_text_as_text_and_its_recipe_trains_again():
    run = train(plants(classes=("fern", MARKUP, "vine")), "a.reel", SMALL | SHORT, edits=EDITS[1:])
    Reel(Path("a.reel")).relabel(1, Label(name=MARKUP, notes="for {{ 7 * 7 }} & more"))
    page = Page()
    assert "script" not in page.tags
    accuracy = f"Accuracy {run['validation']['accuracy']:.2%}, 95% interval"
    for words in (MARKUP, "{{ 7 * 7 }} & more", "learning rate → 0.01", accuracy, "Baseline: linear", "PyTorch 2"):
        assert words in page.text
    Path("again.toml").write_text(page.recipe)
    assert train("again.toml", "b.reel")["weights_sha256"] == run["weights_sha256"]


@pytest.mark.parametrize(
    ("data", "settings", "words"),
    [
        (image_folders, {}, ".png"),
        (lambda: npz(x=blobs()[0], y=blobs()[0][:, :2]), {}, "Residual"),
        (lambda: npz(x=np.ones((60, 1, 50)) * blobs()[1][:, None, None], y=blobs()[1]), {}, "row "),
        (prose, {"model.hidden": [4], "training.batch_size": 4}, "What the model wrote"),
        (npz, {"optimizer.kind": "sgd", "optimizer.learning_rate": 1e30}, "diverged"),
    ],
)
def test_each_kind_of_run_gives_a_page_that_needs_nothing_else(data, settings, words):
    train(data(), "a.reel", SHORT | settings)
    page = Page()
    assert words in page.text
    assert all(source.startswith("data:image/png") for source in page.sources)
    assert "svg" in page.tags


def test_without_the_data_the_page_says_what_is_left_out(capsys):
    train(npz(), "a.reel", SHORT)
    Path("data.npz").unlink()
    assert "The results for each row are left out" in Page().text
    assert "no longer at" in capsys.readouterr().out


def test_a_chart_spans_its_values_and_marks_what_is_not_finite():
    made = Chart("Loss", "step", [Trace("train", np.arange(4.0), np.array([1, 1e6, np.nan, 10]))], may_be_log=True)
    [(_, points)] = made.traces
    assert (made.title, [x for x, _ in points]) == ("Loss (log scale)", [58, pytest.approx(174.7), 408])
    assert (points[0][1] - points[2][1]) * 6 == pytest.approx(points[0][1] - points[1][1], abs=0.5)
    assert made.uprights == [(pytest.approx(291.3), "broken")]

"""Standalone exports against `predict`, using nothing of Trainreel's to feed them."""

import csv
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from samples import ROOT, SMALL, blobs, image_folders, npz, plants, prose, read_csv, real

from trainreel.cli.main import main
from trainreel.engine import InputError, export_weights, train
from trainreel.engine.errors import CheckFailed
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export import exporting
from trainreel.engine.export.standalone import StandaloneModel

BUSY = {"model.dropout": 0.3, "model.batch_norm": True, "stop.max_epochs": 3, "training.batch_size": 16}


def predicted(data):
    assert main(["predict", "a.reel", str(data), "--out", "p.csv"]) == 0
    rows = read_csv("p.csv")
    numeric = [name for name in rows[0] if name.startswith(("probability_", "prediction_"))] or ["prediction"]
    return np.array([[float(row[name]) for name in numeric] for row in rows])


def assert_agrees(feed_for, expected, **tolerance):
    export_weights("a.reel", "m.onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    feed = feed_for(session.get_modelmeta().custom_metadata_map)
    for size in (1, 2, 7):
        starts = range(0, len(expected), size)
        parts = [
            session.run(["output"], {name: own[start : start + size] for name, own in feed.items()})[0]
            for start in starts
        ]
        np.testing.assert_allclose(np.concatenate(parts), expected, **(tolerance or {"atol": 1e-4, "rtol": 0}))


def table_feed(path, separator=","):
    def feed(metadata):
        rows = list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines(), delimiter=separator))
        numbers = [
            [float(row[name].replace("NA", "") or "nan") for name in json.loads(metadata["columns"])] for row in rows
        ]
        texts = {
            name: np.array([row[name] for row in rows], object) for name in json.loads(metadata.get("categories", "{}"))
        }
        return {"input": np.array(numbers, np.float32), **texts}

    return feed


def image_feed(folder):
    def feed(metadata):
        pixels = [
            np.atleast_3d(Image.open(folder / row["file"]).convert(mode))
            for row in read_csv("p.csv")
            for mode in ["RGB" if "RGB" in metadata["images"] else "L"]
        ]
        return {"input": np.stack(pixels).transpose(0, 3, 1, 2).astype(np.float32)}

    return feed


def test_a_table_with_missing_and_unseen_values_in_eval_mode():
    train(plants(), "a.reel", BUSY)
    Path("new.csv").write_text(plants().read_text(encoding="utf-8").replace("sand", "peat"), encoding="utf-8")
    assert_agrees(table_feed("new.csv"), predicted("new.csv"))
    assert json.loads(onnxruntime.InferenceSession("m.onnx").get_modelmeta().custom_metadata_map["classes"]) == [
        "fern",
        "moss",
        "vine",
    ]


def test_an_export_reads_the_codes_for_missing_values_or_says_that_it_cannot():
    train(npz(), "a.reel", SMALL | {"data.missing": [-999, 77], "stop.max_steps": 1})
    assert export_weights("a.reel", "a.pt2")["warnings"] == []
    coded, missing = torch.export.load("a.pt2").module()(torch.tensor([[-999, 1, 77, 2], [np.nan, 1, np.nan, 2]]))
    assert torch.equal(coded, missing)
    x, y = blobs()
    settings = {"data.inputs": ["left", "right"], "data.missing": -999, "stop.max_steps": 1}
    train(npz("two.npz", left=x[:, :2], right=x[:, 2:], y=y), "a.reel", SMALL | settings)
    assert "Replace your own codes with NaN" in export_weights("a.reel", "a.pt2")["warnings"][-1]


def test_penguins():
    train(path := real("penguins/penguins.csv"), "a.reel")
    assert_agrees(table_feed(path), predicted(path))


def test_airfoil_in_its_own_units():
    train(path := real("opennn/airfoil_self_noise.csv"), "a.reel")
    assert 103 < predicted(path).mean() < 141
    assert_agrees(table_feed(path, ";"), predicted(path), rtol=1e-4)


@pytest.mark.parametrize("folder", [image_folders, lambda: real("opennn/mnist_folders")])
def test_images(folder):
    train(path := folder(), "a.reel", BUSY)
    assert_agrees(image_feed(path), predicted(path))


@pytest.mark.parametrize(("shape", "settings"), [((9, 12, 3), {}), ((40, 2), {}), ((72,), {"data.shape": [8, 9]})])
def test_an_array_goes_in_laid_out_as_the_user_had_it(shape, settings):
    x = np.random.RandomState(0).rand(30, *shape).astype(np.float32) * 50
    train(npz(x=x, y=x.reshape(30, -1)[:, :2] + 100), "a.reel", BUSY | settings)
    assert_agrees(lambda metadata: {"input": x}, predicted("data.npz"), rtol=1e-4)


def only_awkward_categories():
    rows = (f"{'ab'[n % 2]},{'cde'[n % 3]},{'fg'[n // 20]},{n % 2}\n" for n in range(40))
    Path("t.csv").write_text("input,linear,it's,label\n" + "".join(rows))
    return "t.csv"


@pytest.mark.parametrize("suffix", [".onnx", ".pt2"])
@pytest.mark.parametrize(
    ("source", "settings", "shape"),
    [
        (plants, SMALL, (1, 3)),
        (only_awkward_categories, SMALL, (1, 2)),
        (prose, {"model.hidden": [8], "training.batch_size": 4, "data.window": 5}, (1, 5, 28)),
    ],
)
def test_the_printed_lines_run_and_the_file_names_no_local_path(source, settings, shape, suffix):
    train(source(), "a.reel", settings | {"stop.max_steps": 3})
    exported, scope = exporting.export_weights(Reel(Path("a.reel")), None, Path(f"m{suffix}"), None), {}
    exec(exported.usage, scope)
    assert (tuple(scope["output"].shape), "on real rows" in exported.verdict) == (shape, True)
    assert scope["output"].sum(-1).ravel().tolist() == pytest.approx([1] * (shape[1] if shape[2:] else 1))
    assert all(
        str(folder).encode() not in Path(f"m{suffix}").read_bytes()
        for folder in (ROOT, Path.cwd(), Path(torch.__file__).parent)
    )


def test_without_its_data_a_model_is_checked_on_made_up_rows():
    train(plants(), "a.reel", SMALL | {"stop.max_steps": 3})
    Path("plants.csv").unlink()
    assert "made-up rows" in exporting.export_weights(Reel(Path("a.reel")), None, Path("m.onnx"), None).verdict


def test_an_export_that_disagrees_with_the_app_is_not_kept(monkeypatch):
    train(plants(), "a.reel", SMALL | {"stop.max_steps": 3})
    monkeypatch.setattr(
        StandaloneModel, "_by_channel", lambda self, values: torch.ones(len(values), dtype=torch.float64)
    )
    with pytest.raises(CheckFailed, match="differs from the app"):
        export_weights("a.reel", "m.onnx")
    assert not Path("m.onnx").exists()


class Fickle(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


def test_a_module_given_in_python_exports_when_it_is_given_again():
    train(blobs(), "a.reel", {"stop.max_steps": 3}, model=torch.nn.Linear(4, 3))
    with pytest.raises(InputError, match="pass model="):
        export_weights("a.reel", "m.onnx")
    assert export_weights("a.reel", "m.onnx", model=torch.nn.Linear(4, 3))["largest_difference"] < 1e-5
    with pytest.raises(InputError, match=r"cannot be exported as \.onnx"):
        export_weights("a.reel", "m.onnx", model=Fickle(4, 3))

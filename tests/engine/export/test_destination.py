"""No output replaces a file that any run in the experiment reads."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from samples import ROOT, SMALL, blobs, hdf5, image_folders, npz, plants

from trainreel.cli.main import main
from trainreel.engine import InputError, export_weights, train
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.destination import refuse_replacing_inputs
from trainreel.engine.settings.recipe_files import recipe_for

BRIEF = SMALL | {"stop.max_steps": 1}


def assert_refused(*names, reel="a.reel", **options):
    for name in names:
        with pytest.raises(InputError, match=r"own data|the experiment itself"):
            refuse_replacing_inputs(Path(name), Reel(Path(reel)), **options)


def assert_allowed(*names):
    """Each can be written, and then written again."""
    for name in names:
        for _ in range(2):
            refuse_replacing_inputs(Path(name), Reel(Path("a.reel")))
            Path(name).write_text("an earlier output")


def test_predictions_do_not_replace_a_companion_by_any_spelling_or_link(capsys):
    Path("data").mkdir()
    before = plants("data/test.csv", rows=12).read_bytes()
    train(plants("data/train.csv"), "a.reel", BRIEF)
    train(plants(), "a.reel", BRIEF)
    assert main(["predict", "a.reel", "plants.csv", "--out", "data/test.csv"]) == 2
    assert "test.csv is run 1's own data" in capsys.readouterr().err
    assert Path("data/test.csv").read_bytes() == before
    os.link("data/test.csv", "hard.csv")
    assert_refused("data/../data/test.csv", "hard.csv", "data/train.csv", "a.reel")
    if os.name != "nt":
        Path("soft.csv").symlink_to("data/test.csv")
        Path("elsewhere").symlink_to("data")
        Path("loop.csv").symlink_to("loop.csv")
        assert_refused("soft.csv", "elsewhere/test.csv")
        refuse_replacing_inputs(Path("loop.csv"), Reel(Path("a.reel")))
    assert_allowed("data/test_predictions.csv")
    Path("data/train.csv").unlink()
    assert_refused("data/test.csv", "data/train.csv")
    assert_allowed("data/test_predictions.csv")


def test_the_files_in_a_folder_of_data_are_told_from_outputs_beside_them():
    Path("data").mkdir()
    plants("data/train.csv")
    plants("data/test.csv", rows=12)
    train("data", "a.reel", BRIEF)
    assert_refused("data/train.csv", "data/test.csv")
    assert_allowed("data/answers.csv")
    Path("data/train.csv").write_bytes(b"")
    assert_refused("data/train.csv", "data/test.csv")
    assert_allowed("data/report.html")


def test_the_files_of_a_list_are_kept_even_when_they_no_longer_read():
    x, y = blobs()
    hdf5("parts/one.h5", x=x, y=y)
    hdf5("parts/two.h5", x=x, y=y)
    Path("list.txt").write_text("parts/one.h5\nparts/two.h5\n")
    train("list.txt", "a.reel", BRIEF)
    assert_refused("parts/two.h5")
    Path("parts/two.h5").write_bytes(bytes(8) + Path("parts/two.h5").read_bytes()[8:])
    assert_refused("parts/one.h5", "parts/two.h5")
    assert_allowed("parts/weights.h5")


def test_all_the_npy_files_of_a_folder_are_kept():
    for name, values in zip("xy", blobs(), strict=True):
        np.save(name, values)
    train("x.npy", "a.reel", BRIEF)
    os.link("y.npy", "y.csv")
    assert_refused("y.csv")


def test_a_picture_neither_replaces_an_image_nor_joins_a_class():
    train(image_folders(count=3), "a.reel", BRIEF)
    assert_refused("pictures/dark/0.png", "pictures/dark/curves.png")
    assert_allowed("pictures/answers.csv", "curves.png")


def test_first_weights_and_code_are_kept_from_the_exports_of_other_runs():
    Path("layers.py").write_text("from torch.nn import Linear\n")
    Path("net.py").write_text("import layers\ndef net():\n    return layers.Linear(4, 3)\n")
    settings = {"model.source": "net.py:net", "stop.max_steps": 1}
    train(npz(), "a.reel", settings)
    export_weights("a.reel", "first.safetensors")
    train("data.npz", "a.reel", settings | {"model.weights": "first.safetensors"})
    with pytest.raises(InputError, match="run 2's own data or input"):
        export_weights("a.reel", "first.safetensors", run=1)
    assert_refused("net.py", "layers.py")


@pytest.mark.parametrize("out", ["x.onnx", "x.pt", "x.pt.json", "x.toml", "x.html", "x.tfevents"])
def test_every_export_asks_first(out, capsys):
    before = npz().rename(out).read_bytes()
    train("example:spirals", "a.reel", BRIEF)
    Reel(Path("a.reel")).keep_draft(recipe_for(None, {"data.path": out}))
    assert main(["export", "a.reel", out.removesuffix(".json")]) == 2
    assert "own data" in capsys.readouterr().err
    assert Path(out).read_bytes() == before


def test_the_data_to_predict_is_kept_even_if_only_its_folder_is_named():
    Path("new").mkdir()
    plants("new/rows.csv")
    assert_refused("new/rows.csv", reel="gone.reel", new_data="new")


@pytest.mark.parametrize(
    ("kind", "file"), [("table", "plants.csv"), ("images", "pictures/dark/0.png"), ("code", "net.py")]
)
def test_runs_that_the_first_release_stored_keep_their_files(kind, file):
    shutil.copytree(ROOT / "tests" / "formats" / "1" / "kinds" / "data", "data")
    shutil.copy(ROOT / "tests" / "formats" / "1" / "kinds" / f"{kind}.reel", "a.reel")
    assert_refused(f"data/{file}")
    assert_allowed("data/answers.csv")

"""timm's models get images of their size and scaling, and are not downloaded in silence."""

import sys
from pathlib import Path

import made_up_timm
import numpy as np
import pytest
from made_up_timm import DEVIATION, MEAN
from safetensors.torch import load_file
from samples import blobs, image_folders, npz

from trainreel.cli.main import main
from trainreel.engine import InputError, export_weights, resume, train
from trainreel.engine.data.pretraining import install_command
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.files import pip_install

BRIEF = {"stop.max_steps": 2}


def told_of_downloads(caplog):
    return [message for message in caplog.messages if "downloaded" in message]


@pytest.fixture
def timm(monkeypatch):
    return made_up_timm.install(monkeypatch)


def trained(data, source, **settings):
    """Train a run, and return the description of its data."""
    changes = {key.replace("_", ".", 1): value for key, value in settings.items()}
    train(data, "a.reel", BRIEF | {"model.source": source} | changes)
    return Reel(Path("a.reel")).run().header.data


def findings(data):
    return {finding.kind: finding.in_terminal() for finding in data.findings}


def arrays(shape, high=1.0, kind=np.float32):
    return npz(x=(np.random.RandomState(0).rand(20, *shape) * high).astype(kind), y=np.arange(20) % 2)


def recipe_naming(source):
    image_folders()
    Path("r.toml").write_text(f'[data]\npath = "pictures"\n[model]\nsource = "{source}"\n[stop]\nmax_steps = 2')
    return "r.toml"


def last_weights():
    export_weights("a.reel", "w.safetensors", weights="last")
    return load_file("w.safetensors")


def test_a_model_of_one_size_gets_images_of_that_size(timm):
    data = trained(image_folders(), "vit")
    assert data.preprocessing.input_shape == (3, 24, 24)
    assert "because vit is made for that size" in findings(data)["image size"]
    assert trained(image_folders(), "vit", model_args={"img_size": 12}).preprocessing.input_shape == (3, 12, 12)


def test_a_model_that_adapts_to_the_size_keeps_the_usual_one_although_timm_calls_its_size_fixed(timm):
    timm.known["convnet"].fixed_input_size = timm.is_dynamic = True
    assert trained(image_folders(), "convnet").preprocessing.input_shape == (3, 10, 16)


def test_any_other_model_keeps_the_usual_size_and_scaling_and_says_what_it_was_trained_on(timm):
    data = trained(image_folders(), "convnet")
    plain = trained(image_folders(), "convnet", data_scale="standard", data_image_size=[10, 16])
    assert data.preprocessing == plain.preprocessing
    assert findings(data)["pretrained size"].endswith("To read them at 20×20, set 'data.image_size=[20, 20]'.")
    assert "data.scale=" in findings(data)["pretrained scaling"]
    assert not [kind for kind in findings(plain) if kind.startswith("pretrained")]


@pytest.mark.parametrize(
    ("shape", "white", "kind"), [((3, 8, 8), 255, np.uint8), ((3, 8, 8), 1, np.float32), ((1, 8, 8), 65535, np.uint16)]
)
def test_pretrained_scaling_is_the_models_own(timm, shape, white, kind):
    scaling = trained(arrays(shape, white, kind), "convnet", data_scale="pretrained").preprocessing.input_scaling
    expected = (MEAN, DEVIATION) if shape[0] == 3 else ([0.5], [0.25])
    np.testing.assert_allclose([scaling.offset, scaling.scale], white * np.array(expected))


def test_pretrained_scaling_is_refused_where_it_has_no_meaning(timm):
    with pytest.raises(InputError, match=r"values from 0 to 1\. These go from .* Set data\.scale to standard"):
        trained(arrays((3, 8, 8), 900), "convnet", data_scale="pretrained")
    with pytest.raises(InputError, match=r"needs images, timm, and one of its models"):
        train(blobs(), "a.reel", {"data.scale": "pretrained"})


def test_a_size_that_fails_is_answered_with_one_that_works(timm):
    with pytest.raises(InputError, match=r"made for images of 24×24, .* of 9×9\. Set data\.image_size to \[24, 24\]"):
        trained(image_folders(), "vit", data_image_size=9)
    with pytest.raises(InputError, match=r"set model\.args to \{img_size = 8\}"):
        trained(arrays((3, 8, 8)), "vit")
    with pytest.raises(InputError, match=r"Set model\.enlarge to 20, or choose another model"):
        trained(arrays((3, 4, 6)), "convnet")
    assert trained(arrays((3, 8, 8)), "vit", model_args={"img_size": 8}).rows["train"]


def test_small_images_are_enlarged_in_proportion_or_to_the_one_size_that_a_model_takes(timm):
    for source, shape, size in (("convnet", (3, 4, 6), "(8, 12)"), ("vit", (1, 30, 9), "(24, 24)")):
        assert trained(arrays(shape), source, model_enlarge=12).preprocessing.input_shape == shape
        assert size in Reel(Path("a.reel")).run().header.model.code
    trained(arrays((3, 8, 16)), "convnet", model_enlarge=12)
    assert "interpolate" not in Reel(Path("a.reel")).run().header.model.code
    with pytest.raises(InputError, match=r"model\.enlarge is for a timm model"):
        train(arrays((3, 8, 8)), "a.reel", {"model.enlarge": 12})


def test_a_stored_run_reads_its_images_as_it_did_whatever_timm_says_later(timm):
    settings = {"model.source": "convnet", "data.scale": "pretrained"}
    whole = train(image_folders(), "whole.reel", settings | {"stop.max_steps": 4})
    train(image_folders(), "a.reel", settings | BRIEF)
    vars(timm.known["convnet"]).update(fixed_input_size=True, mean=(0, 0, 0))
    assert resume("a.reel", {"stop.max_steps": 4})["weights_sha256"] == whole["weights_sha256"]


@pytest.mark.parametrize("name", ["convnet", "former_name"])
def test_a_program_is_told_of_a_recipes_download_unless_it_has_agreed(timm, name, caplog):
    train(recipe_naming(name), "a.reel")
    [told] = told_of_downloads(caplog)
    assert told.startswith(f"The recipe names {name}, whose weights are now downloaded from ")
    assert main(["train", "r.toml", "--out", "a.reel", "--trust-code"]) == 0
    train("r.toml", "a.reel")
    assert (timm.downloads, told_of_downloads(caplog)) == ([name] * 3, [told])


def test_a_model_that_the_user_names_is_chosen_and_no_other(timm, capsys):
    assert main(["train", recipe_naming("vit"), "--out", "a.reel", "--set", "model.source=convnet"]) == 0
    assert "downloaded" not in capsys.readouterr().err
    assert main(["train", "r.toml", "--out", "a.reel"]) == 0
    assert "downloaded from timm/vit on the Hugging Face hub" in " ".join(capsys.readouterr().err.split())


def test_nobody_is_told_when_nothing_is_to_be_downloaded(timm, switch_user, caplog):
    trained(image_folders(), "convnet")
    switch_user()
    resume("a.reel", {"stop.max_steps": 3})
    last_weights()
    train(recipe_naming("convnet"), "a.reel", {"model.weights": "w.safetensors"})
    assert timm.downloads == ["convnet"]
    timm.cached.add("timm/convnet/model.safetensors")
    assert (train("r.toml", "a.reel")["steps"], told_of_downloads(caplog)) == (2, [])


def test_a_pretrained_model_without_timm_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(InputError, match=r"needs timm\. .* pip install timm torch"):
        train(recipe_naming("resnet18.a1_in1k"), "a.reel")


def test_a_torchvision_for_another_torch_is_named_with_the_command_that_mends_it(monkeypatch, tmp_path):
    Path("timm.py").write_text("raise RuntimeError('operator torchvision::nms does not exist')")
    monkeypatch.delitem(sys.modules, "timm", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"does not load: .*torchvision::nms does not exist.* pip install timm"):
        trained(image_folders(), "resnet18.a1_in1k")


@pytest.mark.parametrize(
    ("version", "packages"),
    [
        ("2.13.0", "torchvision==0.28.0"),
        ("2.14.1+cu126", "torchvision==0.29.1+cu126 --extra-index-url https://download.pytorch.org/whl/cu126"),
        ("2.15.0a0+git1", "torch==2.15.0a0+git1"),
    ],
)
def test_the_install_command_leaves_torch_as_it_is(version, packages):
    assert install_command(version) == f"{pip_install()} timm {packages}"

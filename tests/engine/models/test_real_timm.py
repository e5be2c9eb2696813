"""The real timm's models train, resume and export."""

from pathlib import Path

import numpy as np
import pytest
import real_timm
import torch
from safetensors.torch import load_file
from samples import image_folders, npz

from trainreel.engine import InputError, export_weights, resume, train
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.runs.offer import OfferedDownload
from trainreel.engine.settings.tuned.images import BACKBONE


@pytest.fixture
def timm(monkeypatch):
    return real_timm.lend(monkeypatch)


def header():
    return Reel(Path("a.reel")).run().header


def test_a_backbone_is_downloaded_and_fine_tuned_on_small_grey_arrays(timm):
    assert OfferedDownload().origin.split()[0] == timm.get_pretrained_cfg(BACKBONE).hf_hub_id
    name = "resnet18.a1_in1k"  # the offered one's smaller sibling
    try:
        original = timm.create_model(name, pretrained=True, in_chans=1).state_dict()
    except Exception as error:
        pytest.skip(f"its weights cannot be downloaded: {error}")
    images = np.random.RandomState(0).rand(8, 1, 16, 16).astype(np.float32)
    settings = {"training.preset": "tuned", "model.source": name, "model.enlarge": 32, "stop.max_steps": 1}
    settings |= {"data.scale": "none", "data.validation_fraction": 0}
    train(npz(x=images, y=np.arange(8) % 2), "a.reel", settings)
    loss = resume("a.reel", {"stop.max_steps": 2})["train"]["loss"]
    export_weights("a.reel", "w.safetensors")
    weights = load_file("w.safetensors")
    assert [key for key, tensor in weights.items() if not torch.equal(tensor, original[key])] == [
        "fc.bias",
        "fc.weight",
    ]
    made = {}
    exec(header().model.code, made)
    made["model"].eval().load_state_dict(weights)
    logits = made["model"](torch.from_numpy(images))
    assert torch.nn.functional.cross_entropy(logits, torch.arange(8) % 2).item() == pytest.approx(loss, rel=1e-4)


def test_a_vit_gets_images_of_its_size_and_scaling_and_is_exported_with_its_enlarging(timm):
    name, small = "vit_tiny_patch16_224", {"depth": 1, "img_size": 32}
    torch.save(timm.create_model(name, **small).state_dict(), "first.pt")
    settings = {"model.source": name, "model.weights": "first.pt", "model.args": small, "stop.max_steps": 1}
    with pytest.raises(InputError, match=r"Set data\.image_size to \[32, 32\]"):
        train(image_folders(), "a.reel", settings | {"data.image_size": 20})
    train(image_folders(), "a.reel", settings | {"data.scale": "pretrained"})
    found = header().data.preprocessing
    assert found.input_shape == (3, 32, 32)
    assert found.input_scaling.offset == found.input_scaling.scale == (127.5,) * 3
    train(image_folders(), "a.reel", settings | {"data.image_size": 20, "training.preset": "tuned"})
    assert export_weights("a.reel", "m.pt2")["largest_difference"] < 1e-4

"""What the tuned preset does for images of any shape, and when it offers a pretrained network."""

import sys
from pathlib import Path

import made_up_timm
import numpy as np
import pytest
from samples import image_folders, npz

from trainreel.engine import export_weights, train
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.tuned.filling import Filling
from trainreel.engine.settings.tuned.images import BACKBONE
from trainreel.engine.settings.tuned.shape import Shape

TUNED = {"training.preset": "tuned"}
BRIEF = TUNED | {"stop.max_steps": 1}


def filled(rows, input_shape, task="classification", settings=None):
    shape = Shape(kind="images", rows=rows, validation_rows=rows // 9, input_shape=input_shape, task=task, outputs=3)
    return Filling(Recipe().changed(TUNED | (settings or {}))).after_scan(shape).recipe


def last_run():
    return Reel(Path("a.reel")).run()


def offers():
    return [note.text for note in last_run().notes if "pretrained network" in note.text]


def test_it_learns_which_way_stripes_run():
    labels = np.arange(40) % 2
    stripes = np.tile(np.arange(8) % 2, (8, 1))
    images = np.where(labels[:, None, None], stripes, stripes.T) + np.random.RandomState(0).randn(40, 8, 8) / 2
    settings = TUNED | {"stop.max_epochs": 60, "data.validation_fraction": 0.5}
    assert train(npz(x=images, y=labels), "a.reel", settings)["validation"]["accuracy"] == 1


@pytest.mark.parametrize(
    ("shape", "task"),
    [((1, 2, 3), "classification"), ((3, 67, 71), "classification"), ((2, 3, 400), "regression")],
)
def test_images_of_any_shape_train_as_plain_layers(shape, task):
    data = npz(x=np.random.RandomState(0).rand(6, *shape), y=np.arange(6) % 2)
    train(data, "a.reel", BRIEF | {"data.task": task, "data.axes": "chw"})
    model, made = last_run().header.model, {}
    exec(model.code, made)
    assert model.name.startswith("Deep CNN")
    assert sum(parameter.numel() for parameter in made["model"].parameters()) == model.parameters
    assert ("AvgPool" in model.code) == (shape == (3, 67, 71))


def test_odd_sides_are_exported_as_they_train():
    train(image_folders(size=(35, 33), count=3), "a.reel", BRIEF)
    assert export_weights("a.reel", "m.onnx")["largest_difference"] < 1e-4


def test_only_few_large_images_with_classes_are_augmented_and_never_flipped():
    assert filled(100, (3, 128, 128)).data.augment == ("crop",)
    others = [filled(100, (1, 28, 28)), filled(50_000, (3, 128, 128)), filled(100, (3, 128, 128), "regression")]
    assert [recipe.data.augment for recipe in others] == [None] * 3


def test_a_backbone_is_frozen_for_few_images_and_else_trained_gently():
    few, many = (filled(rows, (1, 28, 28), settings={"model.source": BACKBONE}) for rows in (100, 10_000))
    assert (few.model.freeze, many.model.freeze) == (("backbone",), None)
    assert many.optimizer.learning_rate < few.optimizer.learning_rate / 10


def test_few_images_are_offered_a_backbone_which_is_not_downloaded(monkeypatch):
    timm, folder = made_up_timm.install(monkeypatch), image_folders(size=(16, 16), count=3)
    train(folder, "a.reel", BRIEF)
    [offer] = offers()
    assert offer.endswith(f"To use a pretrained network, set model.source={BACKBONE}.")
    assert ("pip install" in offer, timm.downloads) == (False, [])
    for settled in ({"training.preset": "classic"}, {"model.kind": "cnn"}, {"model.source": BACKBONE}):
        train(folder, "a.reel", BRIEF | settled)
        assert not offers()
    monkeypatch.setitem(sys.modules, "timm", None)
    train(folder, "a.reel", BRIEF)
    assert "pip install timm" in offers()[0]

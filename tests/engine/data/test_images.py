from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from samples import image, image_folders, prepared, rows_of

from trainreel.engine import InputError, resume, train
from trainreel.engine.data.description import DataDescription, Preprocessing
from trainreel.engine.data.loaders.augmenting import AugmentingLoader
from trainreel.engine.data.loaders.memory import InMemoryLoader
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.settings.recipe import Recipe

RAW = {"data.validation_fraction": 0, "data.scale": "none"}
RAMP = np.arange(60, dtype=np.uint8).reshape(6, 10)


def two_classes(first, second, suffix="png", **options):
    image(f"p/a/1.{suffix}", first, **options)
    image(f"p/b/1.{suffix}", second, **options)
    return "p"


def test_a_non_square_colour_image_keeps_every_pixel_in_place():
    inputs, _ = rows_of(prepared(image_folders(), RAW))
    assert inputs.shape == (16, 3, 10, 16)
    assert inputs[0].transpose(1, 2, 0).tolist() == np.asarray(Image.open("pictures/dark/0.png")).tolist()


def test_hidden_files_and_folders_are_no_classes():
    image_folders()
    for name in (".ipynb_checkpoints/0.png", "dark/.ipynb_checkpoints/0-checkpoint.png", "__MACOSX/dark/0.png"):
        image(f"pictures/{name}", RAMP)
    for name in ("dark/._0.png", "dark/Thumbs.db", "notes.txt"):
        Path("pictures", name).write_text("junk")
    description = prepared("pictures", RAW).description
    assert (description.preprocessing.classes, description.rows["train"], description.warnings) == (
        ("dark", "light"),
        16,
        ["Hidden images and folders of images are skipped: .ipynb_checkpoints and dark/.ipynb_checkpoints."],
    )


def test_splits_above_the_classes_share_one_mapping():
    image_folders("p/Train", classes=("a", "b", "c"))
    image_folders("p/val", 2, size=(20, 32), classes=("a", "c"))
    image_folders("p/test", 1, classes=("c",))
    data = prepared("p")
    assert data.description.class_rows == {"train": (8, 8, 8), "validation": (2, 0, 2), "test": (0, 0, 1)}
    assert rows_of(data, "validation")[1].tolist() == [0, 0, 2, 2]


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bit_images_are_not_clipped(suffix):
    deep = RAMP.astype(np.uint16) * 1000
    inputs, _ = rows_of(prepared(two_classes(deep, RAMP, suffix), RAW))
    assert inputs[:, 0].tolist() == [deep.tolist(), (RAMP.astype(int) * 257).tolist()]
    assert rows_of(prepared("p", RAW | {"data.image_size": [3, 5]}))[0][0].max() > 50_000


def test_a_tiffs_pages_are_channels():
    pages = {"save_all": True, "append_images": [Image.fromarray(RAMP + 1), Image.fromarray(RAMP + 2)] * 2}
    inputs, _ = rows_of(prepared(two_classes(RAMP, RAMP, "tiff", **pages), RAW))
    assert inputs[0, :, 0, 0].tolist() == [0, 1, 2, 1, 2]
    image("p/b/2.tif", RAMP)
    with pytest.raises(InputError, match=r"2\.tif has 1 pages, but the other images have 5"):
        prepared("p")


def test_grey_among_colour_becomes_colour_and_transparency_black():
    clear = np.dstack([RAMP, RAMP + 1, RAMP + 2, np.where(RAMP < 30, 0, 255).astype(np.uint8)])
    data = prepared(two_classes(RAMP, clear), RAW)
    grey, colour = rows_of(data)[0]
    assert grey.tolist() == [RAMP.tolist()] * 3
    assert (colour[:, 0, 5].tolist(), colour[:, 5, 0].tolist()) == ([0, 0, 0], [50, 51, 52])
    assert "grey images are read as RGB" in data.description.warnings[0]


def test_a_photo_is_turned_by_its_exif_orientation():
    exif = Image.Exif()
    exif[274] = 6
    half = np.kron([[0, 255]], np.ones((16, 16))).astype(np.uint8)
    inputs, _ = rows_of(prepared(two_classes(half, half, "JPG", exif=exif, format="JPEG"), RAW))
    assert inputs[0, 0, [2, 29], 8] == pytest.approx([0, 255], abs=3)


@pytest.mark.parametrize(
    ("resize", "column", "row"),
    [
        ("pad", [0, 10, 10, 0], [10, 10, 200, 200]),
        ("crop", [10] * 4, [10, 10, 200, 200]),
        ("stretch", [10] * 4, [10, 10, 200, 200]),
    ],
)
def test_other_proportions_are_fitted_by_the_stated_rule(resize, column, row):
    wide = np.kron([[10, 200]], np.ones((32, 32))).astype(np.uint8)
    pixels = rows_of(prepared(two_classes(wide, wide), RAW | {"data.image_size": 16, "data.resize": resize}))[0][0, 0]
    assert (pixels[[1, 5, 10, 14], 1].tolist(), pixels[8, [0, 5, 10, 15]].tolist()) == (column, row)


@pytest.mark.parametrize(
    ("damage", "words"),
    [(lambda data: data[:-40], "3.png cannot be read"), (lambda data: b"x", "3.png cannot be read")],
)
def test_a_damaged_image_is_named(damage, words):
    path = image_folders() / "light" / "3.png"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=words):
        prepared("pictures")


def test_a_folder_with_no_classes_says_how_to_lay_it_out():
    with pytest.raises(InputError, match="into a folder named after it"):
        prepared(image_folders() / "dark")


def augmented(images, change, epoch=0, start=0):
    loader = InMemoryLoader({"train": (images, torch.zeros(len(images)))}, 0)
    preprocessing = Preprocessing(task="regression", inputs=("x",), target=("y",), stored_shape=images.shape[1:])
    data = DataDescription(preprocessing=preprocessing, rows={}, fingerprint="")
    recipe = Recipe().changed({"data.augment": change})
    return AugmentingLoader(loader, recipe, data).get_batch(Span(epoch, False, start, len(images))).tensors[0]


@pytest.mark.parametrize("change", ["flip", "rotate", "crop"])
def test_augmentation_is_a_function_of_epoch_and_position(change):
    images = torch.rand(1, 1, 6, 10).repeat(20, 1, 1, 1)
    assert torch.equal(augmented(images, change)[7:], augmented(images, change, start=7))
    assert not torch.equal(augmented(images, change), augmented(images, change, epoch=1))


def test_a_flip_is_exact_and_a_turn_does_not_shear():
    images = torch.rand(1, 1, 6, 10).repeat(20, 1, 1, 1)
    assert {str(variant) for variant in augmented(images, "flip")} == {str(images[0]), str(images[0].flip(-1))}
    y, x = torch.meshgrid(torch.arange(40) - 19.5, torch.arange(120) - 59.5, indexing="ij")
    disc = torch.exp(-(x**2 + y**2) / 60).repeat(9, 1, 1, 1)
    torch.testing.assert_close(augmented(disc, "rotate"), disc, atol=0.02, rtol=0)


@pytest.mark.parametrize("memory", ["auto", 0.01])
def test_an_augmented_run_resumes_exactly(memory):
    recipe = {
        "data.augment": "flip,rotate,crop",
        "training.batch_size": 4,
        "data.memory_mb": memory,
        "stop.max_steps": 9,
    }
    whole = train(image_folders(), "a.reel", recipe)
    train("pictures", "b.reel", recipe | {"stop.max_steps": 5})
    assert resume("b.reel", {"stop.max_steps": 9})["weights_sha256"] == whole["weights_sha256"]
    assert train("pictures", "a.reel", recipe | {"data.augment": None})["weights_sha256"] != whole["weights_sha256"]

"""Targets with a value for each pixel or position, and the types that targets come in."""

from pathlib import Path

import numpy as np
import pytest
import torch
from samples import finding, npz, prepared, read_csv, rebuilt_run, rows_of
from sklearn import metrics
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

from trainreel.cli.main import main
from trainreel.engine import InputError, export_weights, train
from trainreel.engine.analysis.pictures import NO_CLASS, class_colours, side_by_side
from trainreel.engine.analysis.results import results
from trainreel.engine.data.loaders.augmenting import AugmentingLoader
from trainreel.engine.data.loaders.memory import in_memory_loader
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.data.prepare.opening import open_data
from trainreel.engine.data.source import Shard, Source, in_memory_array
from trainreel.engine.progress import ignore_progress
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.base import make_task
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.step import StepContext

FAST = {"optimizer.kind": "adam", "optimizer.learning_rate": 0.1, "stop.max_steps": 5, "data.validation_fraction": 0}
SEGMENT = FAST | {"data.task": "segmentation"}
IMAGES = torch.rand(40, 1, 8, 10, generator=torch.Generator().manual_seed(0))
MASKS = (IMAGES[:, 0] * 2.99).long()
PHOTOS = np.random.RandomState(0).randint(0, 256, (40, 8, 10, 3), np.uint8)


def model_file(layers):
    Path("net.py").write_text(f"from torch import nn\ndef net(outputs):\n    return nn.Sequential({layers})\n")
    return {"model.source": "net.py:net"}


@pytest.mark.parametrize(
    ("last", "loss"),
    [(nn.Identity(), None), (nn.Identity(), nn.CrossEntropyLoss()), (nn.Softmax(1), None), (nn.LogSoftmax(1), None)],
)
def test_a_mask_trains_by_cross_entropy_with_pixel_accuracy(last, loss):
    model = nn.Sequential(nn.Conv2d(1, 3, 1), last)
    run = train((IMAGES, MASKS), "a.reel", SEGMENT, model=model, loss=loss)
    logits = model[0](IMAGES).detach()
    expected = cross_entropy(logits, MASKS).item(), (logits.argmax(1) == MASKS).numpy().mean()
    assert (run["train"]["loss"], run["train"]["accuracy"]) == pytest.approx(expected, rel=1e-5)


def test_tokens_may_have_their_classes_last_and_positions_with_no_class():
    tokens = MASKS[:, 0]
    tags = torch.where(torch.arange(10) < 7, tokens, -100)
    model = nn.Embedding(3, 3)
    run = train((tokens, tags), "a.reel", SEGMENT, model=model)
    logits = model(tokens).detach()
    accuracy = (logits.argmax(2) == tags)[:, :7].numpy().mean()
    iou = metrics.jaccard_score(tags[:, :7].ravel(), logits.argmax(2)[:, :7].ravel(), average="macro")
    assert run["train"] == pytest.approx(
        {"loss": cross_entropy(logits.mT, tags).item(), "accuracy": accuracy, "mean_iou": iou}, rel=1e-5
    )


def test_two_classes_may_have_one_value_for_each_pixel_and_export_its_probability():
    model, masks = nn.Conv2d(1, 1, 1), IMAGES[:, 0] > 0.5
    run = train((IMAGES, masks), "a.reel", SEGMENT, model=model, loss=nn.BCEWithLogitsLoss())
    logits = model(IMAGES).detach()
    assert run["train"]["accuracy"] == pytest.approx(((logits[:, 0] > 0) == masks).float().mean())
    export_weights("a.reel", "a.pt2", model=model)
    with Path("a.pt2").open("rb") as file:
        torch.testing.assert_close(torch.export.load(file).module()(IMAGES), logits.sigmoid())


def test_a_files_masks_are_scored_drawn_and_predicted():
    masks = MASKS.numpy().astype(np.uint8)
    masks[:, 0] = 255
    settings = SEGMENT | model_file("nn.Conv2d(1, outputs, 1)") | {"training.batch_size": 2}
    train(npz(x=IMAGES[:, 0], y=masks[..., None]), "a.reel", settings, trust_code=True)
    assert main(["predict", "a.reel", "data.npz", "--out", "p.csv", "--trust-code"]) == 0
    chosen = np.array([list(row.values()) for row in read_csv("p.csv")], int).reshape(masks.shape)
    with rebuilt_run() as built:
        found = results(built, "train", 0, ignore_progress)
    assert "255 is read as no class" in finding(built.header.data, "no class").text
    actual, predicted, overlap = masks[:, 1:].ravel(), chosen[:, 1:].ravel(), found.answers.overlap
    np.testing.assert_array_equal(overlap.matrix(np.arange(3)), metrics.confusion_matrix(actual, predicted))
    np.testing.assert_allclose(overlap.iou, metrics.jaccard_score(actual, predicted, average=None))
    for sample in found.worst:
        row = int(sample.name.removeprefix("row ")) - 1
        np.testing.assert_array_equal(sample.pictures["output"], class_colours(chosen[row]))
        np.testing.assert_array_equal(sample.pictures["target"][1:], class_colours(MASKS[row, 1:].numpy()))
        assert (sample.pictures["target"][0] == NO_CLASS).all()
    assert main(["export", "a.reel", "r.html", "--trust-code"]) == 0
    assert Path("r.html").read_text("utf-8").count('alt="output"') == len(found.worst) == 30


@pytest.mark.parametrize(
    ("target", "model", "words"),
    [
        (MASKS, nn.Conv2d(1, 2, 1), "go up to 2, so segmentation needs 3×8×10"),
        (MASKS, None, "a model of your own"),
        (IMAGES, nn.Conv2d(1, 2, 1), "a class number for each pixel"),
    ],
)
def test_what_cannot_be_segmented_is_refused(target, model, words):
    with pytest.raises(InputError, match=words):
        train((IMAGES, target), "a.reel", SEGMENT, model=model)


@pytest.mark.parametrize("target", [(IMAGES * 255).byte(), (IMAGES > 0.5).long()])
@pytest.mark.parametrize("loss", [None, nn.MSELoss()])
def test_whole_numbers_of_the_outputs_size_are_still_a_regression_on_floats(target, loss):
    model = nn.Conv2d(1, 1, 1)
    run = train((IMAGES, target), "a.reel", FAST, model=model, loss=loss)
    error = mse_loss(model(IMAGES), target.float()).item()
    assert run["train"] == pytest.approx({"loss": error, "rmse": error**0.5}, rel=1e-5)


@pytest.mark.parametrize("layers", ["nn.Conv2d(3, 3, 1)", "nn.Flatten(), nn.Linear(240, outputs)"])
def test_a_files_target_image_is_laid_out_as_the_output_and_predicted_as_stored(layers):
    run = train(npz(x=PHOTOS, y=255 - PHOTOS), "a.reel", FAST | model_file(layers), trust_code=True)
    assert main(["predict", "a.reel", "data.npz", "--out", "p.csv", "--trust-code"]) == 0
    rows = read_csv("p.csv")
    assert list(rows[0]) == [f"prediction_y_{place}" for place in range(240)]
    actual, predicted = (255.0 - PHOTOS).ravel(), np.array([list(row.values()) for row in rows], float).ravel()
    rmse = metrics.root_mean_squared_error(actual, predicted)
    assert run["train"] == pytest.approx({"loss": (rmse / 255) ** 2, "rmse": rmse}, rel=1e-4)
    with rebuilt_run() as built:
        found = results(built, "train", 0, ignore_progress)
    theirs = rmse, metrics.mean_absolute_error(actual, predicted), metrics.r2_score(actual, predicted)
    assert found.answers.fit.errors(0) == pytest.approx(theirs, rel=1e-4)
    assert found.answers.fit.actual.shape == (40 * 16, 1)
    inputs, target, _ = found.worst[0].pictures.values()
    np.testing.assert_allclose(target, 255 - inputs, atol=6)  # the target's own range is stretched


def test_a_users_loss_gets_a_files_image_channels_first_and_hears_of_its_scaling():
    def loss(output, target):
        assert target.shape[1:] == (3, 8, 10)
        return mse_loss(output, target)

    data = npz(x=PHOTOS, y=PHOTOS)
    run = train(data, "a.reel", FAST, model=nn.Conv2d(3, 3, 1), loss=loss)
    assert any("Your loss gets y scaled as (value − 0) ÷ 255" in note["text"] for note in run["notes"])
    np.testing.assert_array_equal(*rows_of(prepared(data)))


@pytest.mark.parametrize(("target", "settings"), [(IMAGES[:, 0], {}), (MASKS, {"data.task": "custom"})])
def test_a_files_image_from_0_to_1_and_a_custom_target_are_not_scaled(target, settings):
    data = prepared(npz(x=IMAGES, y=target), FAST | settings)
    torch.testing.assert_close(torch.tensor(rows_of(data)[1])[:, 0], target, rtol=0, atol=0)


def given(inputs, target):
    arrays = {"inputs": in_memory_array(np.asarray(inputs)), "target": in_memory_array(np.asarray(target))}
    return Source([Shard("the given data", arrays)])


def augmented(inputs, target, settings, *, code_rules=None):
    recipe = Recipe().changed(FAST | {"data.augment": ["flip", "rotate", "crop"]} | settings)
    data = open_data(recipe, given(inputs, target), verbatim=True).prepare(ignore_progress)
    if code_rules:
        train(npz(), "a.reel", FAST)
        with rebuilt_run() as built:
            recipe = recipe.model_copy(update={"plan": built.plan.model_copy(update={"code_rules": code_rules})})
    loader = in_memory_loader(data, 0, torch.device("cpu"), ignore_progress)
    return (
        AugmentingLoader(loader, recipe, data.description)
        .get_batch(Span(epoch=0, shuffled=False, start=0, stop=40))
        .tensors
    )


def test_augmentation_moves_a_target_image_with_its_input():
    inputs, target = augmented(IMAGES, IMAGES[:, 0], {})
    assert torch.equal(inputs[:, 0], target)
    assert not torch.equal(inputs, IMAGES)


def test_augmentation_moves_a_mask_without_inventing_classes():
    masks = (torch.arange(10) > 3).expand(40, 8, 10) * 7
    inputs, target = augmented(masks[:, None].float(), masks, {"data.task": "segmentation"})
    assert (target.dtype, target.unique().tolist()) == (torch.int64, [0, 7])
    assert ((inputs[:, 0] > 3.5) == (target == 7)).float().mean() > 0.99
    assert (target != masks).float().mean() > 0.2


def test_augmentation_leaves_a_row_of_targets_alone_and_so_do_the_first_rules_an_image():
    assert torch.equal(augmented(IMAGES, IMAGES[:, 0, 0], {})[1], IMAGES[:, 0, 0])
    assert torch.equal(augmented(IMAGES, IMAGES, {}, code_rules=1)[1], IMAGES)


@pytest.mark.parametrize("target", [IMAGES[..., ::2, ::2], IMAGES.flatten(1), IMAGES.permute(0, 3, 2, 1)])
def test_augmentation_is_refused_for_a_spatial_target_that_cannot_follow(target):
    with pytest.raises(InputError, match="cannot move the target"):
        augmented(IMAGES, target, {})


@pytest.mark.parametrize("float_type", ["float32", "float64"])
def test_tensors_come_in_the_models_float_type_with_all_its_digits(float_type):
    values = 1 + np.arange(20).reshape(10, 2) * 1e-12
    opened = open_data(Recipe().changed(FAST), given(values, values), verbatim=True, float_type=float_type)
    for found in rows_of(opened.prepare(ignore_progress)):
        np.testing.assert_array_equal(found, values.astype(float_type), strict=True)


def test_pictures_are_made_of_whatever_is_image_like():
    image = IMAGES[0].numpy()
    assert side_by_side(np.arange(5.0), None, np.array("text")) == {}
    pictures = side_by_side(PHOTOS[0], image, image[0] + 2)
    np.testing.assert_array_equal(pictures["input"], PHOTOS[0])
    assert (pictures["output"] == 255).all(), "brighter than any of the target"
    scores = np.moveaxis(np.eye(3)[MASKS[0]], 2, 0)
    pictures = side_by_side(None, MASKS[0].numpy(), scores, classes=True)
    np.testing.assert_array_equal(pictures["target"], pictures["output"])
    assert len(np.unique(pictures["output"].reshape(-1, 3), axis=0)) == 3


def test_the_accuracy_skips_the_class_that_a_users_loss_ignores():
    model = nn.Conv2d(1, 2, 1)
    run = train((IMAGES, MASKS), "a.reel", SEGMENT, model=model, loss=nn.CrossEntropyLoss(ignore_index=2))
    assert run["train"]["accuracy"] == pytest.approx((model(IMAGES).argmax(1) == MASKS)[MASKS < 2].numpy().mean())


def test_a_class_that_the_scan_did_not_see_is_scored_or_refused_and_never_skipped():
    data = prepared(npz(x=IMAGES, y=MASKS.clamp_max(1)), SEGMENT)
    task, logits = make_task(data.description, Recipe()), IMAGES * torch.arange(3.0).view(3, 1, 1)
    loss = task.score(logits, MASKS, Metrics(), StepContext("validate"))
    assert loss.item() == pytest.approx(cross_entropy(logits, MASKS).item(), rel=1e-5)
    with pytest.raises(InputError, match="class number 2, but the model scores only 2"):
        task.score(logits[:, :2], MASKS, Metrics(), StepContext("validate"))

"""What only the model can tell: whether whole numbers are classes, and the type that it computes in."""

import pytest
import torch
from samples import npz
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.utils.data import Dataset

from trainreel.engine import train, verify

FAST = {"optimizer.kind": "adam", "optimizer.learning_rate": 0.1, "stop.max_steps": 4, "data.validation_fraction": 0}
IMAGES = torch.rand(20, 1, 8, 8, generator=torch.Generator().manual_seed(0))
MASKS = (IMAGES[:, 0] * 2.99).long()
ROWS = IMAGES[:, 0, 0]


class Pairs(Dataset):
    def __init__(self, inputs, target):
        self.inputs, self.target = inputs, target

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, row):
        return self.inputs[row], self.target[row]


@pytest.mark.parametrize("loss", [None, nn.CrossEntropyLoss()])
@pytest.mark.parametrize("data", [(IMAGES, MASKS), Pairs(IMAGES, MASKS)])
def test_a_model_that_scores_each_pixels_classes_makes_it_a_segmentation(data, loss):
    model = nn.Conv2d(1, 3, 1)
    run = train(data, "a.reel", FAST, model=model, loss=loss)
    assert run["train"]["loss"] == pytest.approx(cross_entropy(model(IMAGES), MASKS).item(), rel=1e-5)
    assert any("The task is segmentation" in note["text"] for note in run["notes"])
    assert verify("a.reel", data=data, model=nn.Conv2d(1, 3, 1), loss=loss)["verified"]


def test_so_it_does_for_a_file_and_for_tags_that_are_zero_or_one():
    assert "accuracy" in train(npz(x=IMAGES, y=MASKS), "a.reel", FAST, model=nn.Conv2d(1, 3, 1))["train"]
    model, tokens = nn.Embedding(3, 2), MASKS[:, 0]
    run = train((tokens, tokens % 2), "b.reel", FAST, model=model)
    assert run["train"]["loss"] == pytest.approx(cross_entropy(model(tokens).mT, tokens % 2).item(), rel=1e-5)


def test_a_loss_that_needs_floats_keeps_them():
    def loss(output, target):
        return (output.mean() - target.mean()) ** 2

    assert list(train((IMAGES, MASKS), "a.reel", FAST, model=nn.Conv2d(1, 3, 1), loss=loss)["train"]) == ["loss"]


def test_a_squared_error_on_zeros_and_ones_stays_a_regression():
    model, target = nn.Linear(8, 8), (ROWS > 0.5).float()
    run = train((ROWS, target), "a.reel", FAST, model=model, loss=nn.MSELoss())
    assert run["train"]["rmse"] == pytest.approx(mse_loss(model(ROWS), target).item() ** 0.5, rel=1e-5)


@pytest.mark.parametrize("pair", [lambda *both: both, Pairs])
def test_a_float64_model_gets_all_the_digits(pair):
    model, rows = nn.Linear(8, 8).double(), ROWS.double() / 3
    run = train(pair(rows, rows / 7), "a.reel", FAST, model=model)
    assert run["train"]["loss"] == pytest.approx(mse_loss(model(rows), rows / 7).item(), rel=1e-12)
    assert verify("a.reel", data=pair(rows, rows / 7), model=nn.Linear(8, 8).double())["verified"]


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float16])
def test_a_float32_model_gets_float32(dtype):
    model, rows = nn.Linear(8, 8), ROWS.to(dtype)
    run = train((rows, rows), "a.reel", FAST, model=model)
    assert run["train"]["loss"] == pytest.approx(mse_loss(model(rows.float()), rows.float()).item(), rel=1e-5)

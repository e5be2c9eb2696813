"""Models that end in their own sigmoid or softmax, or in an embedding, on the accelerator."""

import pytest
import torch
from samples import npz
from torch import nn

from trainreel import evaluate, train

X = torch.randn(40, 4, generator=torch.Generator().manual_seed(0))
Y = (X[:, 0] > 0).long()


class Squashed(nn.Module):
    def forward(self, x):
        return (x.tanh() + 1) / 2


@pytest.mark.parametrize(
    ("width", "ending", "loss", "target"),
    [
        (1, Squashed(), None, Y),
        (2, nn.Sigmoid(), None, Y),
        (2, nn.Softmax(1), None, Y),
        (1, nn.Identity(), nn.BCEWithLogitsLoss(), Y.float()),
        (5, nn.Identity(), nn.CrossEntropyLoss(), Y),
    ],
)
def test_the_output_is_examined_and_scored_on_the_device(width, ending, loss, target, device):
    model = nn.Sequential(nn.Linear(4, width), ending)
    run = train((X, target), "a.reel", {"stop.max_steps": 2}, model=model, loss=loss)
    assert run["plan"]["device"] == str(device)
    assert 0 <= run["validation"]["accuracy"] <= 1
    assert any("gives probabilities" in note["text"] for note in run["notes"]) == (loss is None)


def test_new_data_is_scored_on_the_device_as_a_split_is(device):
    data = npz(x=X.numpy(), y=Y.numpy())
    run = train(data, "a.reel", {"stop.max_steps": 2, "data.validation_fraction": 0, "training.device": str(device)})
    assert run["plan"]["device"] == str(device)
    assert evaluate("a.reel", data)["loss"] == pytest.approx(run["train"]["loss"], rel=1e-5)

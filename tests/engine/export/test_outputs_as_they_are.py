"""A user's model keeps its own sigmoid, softmax and shapes, in training, in predictions and in exports."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from samples import npz, read_csv
from torch import nn
from torch.nn import functional

from trainreel.cli.main import main
from trainreel.engine import InputError, export_weights, train, verify
from trainreel.engine.errors import CheckFailed
from trainreel.engine.settings import recipe
from trainreel.engine.tasks import base

X = torch.randn(200, 4, generator=torch.Generator().manual_seed(0))
Y = (X[:, 0] > 0).long()
FAST = {"optimizer.kind": "adam", "optimizer.learning_rate": 0.2, "stop.max_steps": 25}
BRIEF = {"stop.max_steps": 2}


class Ending(nn.Linear):
    def __init__(self, width, ending):
        torch.manual_seed(0)
        super().__init__(4, width)
        self.ending = ending

    def forward(self, x):
        return self.ending(super().forward(x))


def exported(model, rows=X):
    export_weights("a.reel", "m.pt2", model=model, weights="last")
    return torch.export.load("m.pt2").module()(rows)


def test_a_sigmoid_is_not_applied_again_in_an_onnx_file():
    model = Ending(1, torch.sigmoid)
    run = train(
        (X, Y), "a.reel", FAST, model=model, loss=lambda o, t: functional.binary_cross_entropy(o[:, 0], t.float())
    )
    export_weights("a.reel", "m.onnx", model=model)
    [got] = onnxruntime.InferenceSession("m.onnx").run(["output"], {"input": X.numpy()})
    np.testing.assert_allclose(got, torch.cat([1 - model(X), model(X)], 1).detach(), atol=1e-5)
    assert run["validation"]["accuracy"] > 0.9
    assert any("gives probabilities" in note["text"] for note in run["notes"])


def test_a_squashing_that_no_operation_shows_is_found_by_its_bounds():
    model = Ending(1, lambda z: (z.tanh()[:, 0] + 1) / 2)
    assert train((X, Y), "a.reel", FAST, model=model)["validation"]["accuracy"] > 0.9
    torch.testing.assert_close(exported(model)[:, 1], model(X))


def test_the_check_catches_a_second_softmax_that_the_app_applies_too(monkeypatch):
    model = Ending(2, nn.Softmax(1))
    train((X, Y), "a.reel", BRIEF, model=model)
    monkeypatch.setattr(base.Task, "look_at_output", lambda self, output: None)
    with pytest.raises(CheckFailed):
        exported(model)


class SoftmaxInEvalMode(Ending):
    def forward(self, x):
        return super().forward(x) if self.training else super().forward(x).softmax(1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Ending(2, nn.Softmax(1)),
        lambda: Ending(2, nn.LogSoftmax(1)),
        lambda: SoftmaxInEvalMode(2, nn.Identity()),
    ],
)
def test_the_built_in_loss_trains_a_model_with_a_softmax_as_one_without(make):
    plain, model = Ending(2, nn.Identity()), make()
    expected = train((X, Y), "b.reel", FAST, model=plain)["validation"]
    assert train((X, Y), "a.reel", FAST, model=model)["validation"] == pytest.approx(expected, abs=1e-4)
    torch.testing.assert_close(model.weight, plain.weight, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("ending", "loss", "target"),
    [
        (nn.Identity(), None, Y),
        (nn.Flatten(0), None, Y),
        (nn.Sigmoid(), None, Y),
        (nn.Identity(), nn.BCEWithLogitsLoss(), Y),
        (nn.Sigmoid(), nn.BCELoss(), Y[:, None]),
        (nn.Identity(), nn.BCEWithLogitsLoss(), Y.float()),
        (nn.Flatten(0), nn.BCEWithLogitsLoss(), Y[:, None].float()),
        (nn.Sigmoid(), nn.BCELoss(), Y[:, None].float()),
        (nn.Identity(), lambda o, t: functional.binary_cross_entropy(o.sigmoid().view(-1), t.view(-1)), Y.float()),
    ],
)
def test_one_output_for_two_classes_has_the_binary_loss_and_an_accuracy(ending, loss, target):
    model = Ending(1, ending)
    scores = train((X, target), "a.reel", FAST, model=model, loss=loss, validation=(X[:50] + 0.3, target[:50]))
    logits = functional.linear(X[:50] + 0.3, model.weight, model.bias)[:, 0].detach()
    expected = functional.binary_cross_entropy_with_logits(logits, Y[:50].float())
    assert scores["validation"]["loss"] == pytest.approx(float(expected), abs=1e-4)
    assert scores["validation"]["accuracy"] == pytest.approx(float(((logits > 0) == Y[:50]).float().mean()))


def test_a_declared_kind_that_the_values_contradict_is_refused():
    with pytest.raises(InputError, match=r"model\.output is set to probabilities, but the model gives values from -"):
        train((X, Y), "a.reel", BRIEF | {"model.output": "probabilities"}, model=Ending(2, nn.Identity()))


def test_raw_exports_the_logits():
    model = Ending(2, nn.Identity())
    train((X, Y), "a.reel", BRIEF | {"model.output": "raw"}, model=model)
    torch.testing.assert_close(exported(model), model(X))


def test_an_embedding_is_told_from_the_logits_of_classes_that_the_data_lacks():
    def contrastive(output, target):
        distances = torch.cdist(output, output)
        return torch.where(target[:, None] == target, distances, (1 - distances).relu()).mean()

    model = Ending(5, nn.Identity())
    assert "accuracy" not in train((X, Y), "a.reel", BRIEF, model=model, loss=contrastive)["validation"]
    torch.testing.assert_close(exported(model), model(X))
    assert "accuracy" in train((X, Y), "a.reel", BRIEF, model=model, loss=nn.CrossEntropyLoss())["validation"]
    torch.testing.assert_close(exported(model), model(X).softmax(1)[:, :2])


def test_a_tuple_keeps_its_shapes_and_a_float64_model_its_type():
    model = Ending(4, lambda z: (z.view(-1, 1, 2, 2), None, z.sum(1)))
    train((X, Y), "a.reel", BRIEF, model=model, loss=lambda output, target: output[2].square().mean())
    got = exported(model.double(), X.double())
    torch.testing.assert_close(got, model(X.double())[::2])


def test_predictions_of_an_unread_output_are_its_values_or_are_refused(capsys):
    Path("net.py").write_text(
        "from torch import nn\n"
        "def net(shape):\n    return nn.Sequential(nn.Linear(4, 4), nn.Unflatten(1, shape))\n"
        "def loss(output, target):\n    return output.square().mean()\n"
    )
    data = npz(x=X.numpy(), y=Y.numpy())
    train(data, "a.reel", BRIEF | {"model.source": "net.py:net", "model.args": {"shape": [4]}})
    assert main(["predict", "a.reel", str(data), "--out", "p.csv"]) == 0
    assert list(read_csv("p.csv")[0]) == ["output_0", "output_1", "output_2", "output_3"]
    train(data, "a.reel", BRIEF | {"model.source": "net.py:net", "model.args": {"shape": [2, 2]}})
    assert main(["predict", "a.reel", str(data), "--out", "p.csv"]) != 0
    assert "not one row of a table" in capsys.readouterr().err


def test_a_run_by_the_first_rules_keeps_its_second_softmax_in_training_but_not_in_its_export(monkeypatch):
    model = Ending(2, nn.Softmax(1))
    with monkeypatch.context() as patch:
        patch.setattr(recipe, "NEWEST_CODE_RULES", 1)
        run = train((X, Y), "a.reel", FAST | {"stop.restore_best": False}, model=model, validation=(X + 1, Y))
    assert run["validation"]["loss"] == pytest.approx(functional.cross_entropy(model(X + 1), Y).item(), abs=1e-5)
    assert verify("a.reel", data=(X, Y), validation=(X + 1, Y), model=Ending(2, nn.Softmax(1)))["verified"]
    torch.testing.assert_close(exported(model), model(X))


def test_a_model_that_needs_real_sizes_exports_as_onnx():
    class Logging(Ending):
        def forward(self, x):
            self.seen = {x.shape}
            return super().forward(x)

    model = Logging(2, nn.Softmax(1))
    train((X, Y), "a.reel", BRIEF | {"stop.restore_best": False}, model=model)
    export_weights("a.reel", "m.onnx", model=model)
    [got] = onnxruntime.InferenceSession("m.onnx").run(["output"], {"input": X.numpy()})
    np.testing.assert_allclose(got, model(X).detach(), atol=1e-5)

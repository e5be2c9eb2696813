"""The ensemble for tables: how its members learn, what is scored, and what it exports."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from samples import blobs, npz, read_csv, rebuilt_run, table, untimed_metrics

from trainreel.engine import InputError, branch, export_weights, predict, train, verify
from trainreel.engine.analysis.layers import read_layers
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.step import StepContext

TINY = {"model.kind": "ensemble", "model.members": 3, "model.hidden": [6], "stop.max_steps": 6}
TUNED = {"training.preset": "tuned", "stop.max_steps": 6}
X, Y = blobs(90)
TOWNS = [f"town {row % 30}" for row in range(90)]
SOILS = ["clay", "sand"] * 45


def mixed():
    heights = ["" if row == 3 else value for row, value in enumerate(X[:, 0])]
    return table(height=heights, town=TOWNS, width=X[:, 1], soil=SOILS, kind=np.array(["a", "b", "c"])[Y])


CASES = {
    "classes": (mixed, TUNED),
    "weighted classes": (mixed, TUNED | {"training.class_weights": "balanced", "training.label_smoothing": 0.1}),
    "categories alone": (lambda: table(town=TOWNS, y=X[:, 0]), TUNED),
    "several numbers": (lambda: npz(x=X, y=3 * X[:, :2]), TINY | {"model.batch_norm": True, "model.dropout": 0.1}),
    "labels": (lambda: npz(x=X, y=(X > 0).astype(np.int64)), TUNED),
    "one linear member": (npz, TINY | {"model.members": 1, "model.hidden": [], "model.embedding": 0}),
    "signals": (lambda: npz(x=X.reshape(-1, 2, 2), y=Y), TINY | {"data.scale": "robust"}),
}


def first_rows(built):
    return built.trainer.loader.get_batch(Span(0, False, 0, 20))


@pytest.mark.parametrize("case", CASES)
def test_plain_pytorch_takes_the_weights_and_gives_the_same_output(case):
    data, settings = CASES[case]
    train(data(), "a.reel", settings | {"training.ema": "off"})
    export_weights("a.reel", "w.pt", weights="last")
    exec(json.loads(Path("w.pt.json").read_text())["model"]["code"], scope := {})
    scope["model"].load_state_dict(torch.load("w.pt"))
    with rebuilt_run() as built:
        inputs = first_rows(built).tensors[0]
        inputs[0].view(-1)[0] = 1e30 if case != "categories alone" else 0
        expected = built.trainer.model.eval()(inputs)
        assert built.trainer.task.output_kind == "logits"
    assert expected.isfinite().all()
    torch.testing.assert_close(scope["model"].eval()(inputs), expected)


def test_a_member_learns_alone_and_the_mean_of_the_probabilities_is_scored():
    train(npz(), "a.reel", TINY)
    with rebuilt_run() as built:
        model, batch, metrics = built.trainer.model, first_rows(built), Metrics()
        last = model.layers[-1].weight

        def gradient(metrics):
            return torch.autograd.grad(built.trainer.task.step(model, batch, metrics, StepContext()).loss, last)[0]

        probabilities = model(batch.tensors[0], True)[1].softmax(2).mean(0)
        before = gradient(metrics)
        with torch.no_grad():
            last[1:] *= -3
        after = gradient(Metrics())
    assert torch.equal(before[0], after[0])
    assert not torch.allclose(before[1], after[1])
    metrics.end_step()
    expected = torch.nn.functional.nll_loss(probabilities.log(), batch.tensors[1])
    assert metrics.means()["loss"] == pytest.approx(expected.item(), rel=1e-5)


def test_a_tuned_run_takes_edits_rewinds_and_shows_its_layers():
    edits = [(2, f"optimizer.{name}", 0.01) for name in ("learning_rate", "rho", "epsilon", "momentum")]
    run = train(mixed(), "a.reel", TUNED, edits=[*edits, (3, "training.shuffle", False)])
    with rebuilt_run() as built:
        layers = {layer.name: layer for layer in read_layers(built).layers}
    assert all(layers[name].measures["update_ratio"] > 0 for name in ("numbers", "categories.0", "layers.0"))
    assert 0 <= layers["layers.0"].measures["dead"] < 1
    assert verify("a.reel")["verified"]
    assert branch("a.reel", step=4)["weights_sha256"] == run["weights_sha256"]


def test_a_linear_trend_goes_on_beyond_the_training_rows():
    x = np.random.default_rng(0).uniform(-1, 1, (200, 2)).round(3)
    train(table(a=x[:, 0], b=x[:, 1], y=2 * x[:, 0] - x[:, 1]), "a.reel", TUNED | {"stop.max_steps": 150})
    predict("a.reel", table(a=[-3, 3], b=[0, 0]), "p.csv")
    low, high = (float(row["prediction"]) for row in read_csv("p.csv"))
    assert -6 < low < -3 < 3 < high < 6  # the layers alone level off near ±2, where the training rows end


def test_the_brier_score_is_that_of_the_predictions():
    path = mixed()
    run = train(path, "a.reel", TUNED | {"data.test_path": str(path)})
    predict("a.reel", path, "p.csv")
    probabilities = np.array([[float(row[f"probability_{name}"]) for name in "abc"] for row in read_csv("p.csv")])
    assert run["test"]["brier_score"] == pytest.approx(((probabilities - np.eye(3)[Y]) ** 2).sum(1).mean(), abs=1e-4)
    assert "brier_score" not in untimed_metrics("a.reel")


def test_runnable_exports_take_raw_rows():
    train(mixed(), "a.reel", TUNED)
    assert export_weights("a.reel", "m.pt2")["largest_difference"] < 1e-4
    export_weights("a.reel", "m.onnx")
    predict("a.reel", "t.csv", "p.csv")
    numbers = X[:, :2].copy()
    numbers[3, 0] = np.nan
    feed = {"input": numbers, "town": np.array(TOWNS, object), "soil": np.array(SOILS, object)}
    [found] = onnxruntime.InferenceSession("m.onnx").run(["output"], feed)
    np.testing.assert_allclose(found[:, 0], [float(row["probability_a"]) for row in read_csv("p.csv")], atol=1e-4)


@pytest.mark.parametrize("optimizer", ["quasi_newton", "levenberg_marquardt"])
def test_a_full_batch_method_trains_it(optimizer):
    settings = TINY | {"optimizer.kind": optimizer, "model.embedding": 0, "model.activation": "tanh"}
    train(npz(x=X, y=X[:, 0] - X[:, 1]), "a.reel", settings)
    losses = untimed_metrics("a.reel")["loss"]
    assert losses[-1] < losses[0] / 4


def test_its_settings_are_refused_for_another_network():
    with pytest.raises(InputError, match=r"model\.members is for an ensemble"):
        train(npz(), "a.reel", {"model.members": 4})

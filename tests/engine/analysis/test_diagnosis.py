"""Spikes, layers and the rate finder."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load
from samples import BUSY, SMALL, blobs, builder, npz, prose, rebuilt_run, untimed_metrics
from sklearn.datasets import load_digits

from trainreel.engine import InputError, branch, export_weights, train
from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.analysis.layers import layer_history, read_layers
from trainreel.engine.analysis.rates import range_test
from trainreel.engine.analysis.spikes import explain_step
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.recovery import largest_spike
from trainreel.engine.progress import ignore_progress
from trainreel.engine.settings.labels import keys_named

REEL = Reel(Path("a.reel"))
SGD = {"optimizer.kind": "sgd", "model.hidden": [16], "training.batch_size": 20, "data.scale": "none"}


def explained(step=None):
    run = REEL.run()
    return explain_step(builder(), REEL, run, step or largest_spike(REEL.history(run.id).steps))


def regression(rows=2000):
    x = blobs(rows)[0]
    return x, x[:, 0] - x[:, 1]


@pytest.mark.parametrize(
    "more",
    [{}, {"data.memory_mb": 0.01}, {"training.last_batch": "wrap", "model.dropout": 0.1, "model.batch_norm": True}],
)
def test_a_planted_sample_is_named_from_its_spike(more):
    x, y = regression()
    y[1233] = 60
    train(
        npz(x=x, y=y),
        "a.reel",
        SGD | more | {"stop.max_epochs": 3, "optimizer.clip_norm": 1, "data.validation_fraction": 0},
    )
    found = explained()
    assert (found.cause, found.culprits, found.samples[0].name) == ("samples", 1, "row 1,234")
    assert "One bad sample caused it: row 1,234 of data.npz" in found.verdict
    assert keys_named(found.verdict) == []
    assert found.losses.mean() == pytest.approx(untimed_metrics("a.reel")["loss"][found.step - 1], rel=1e-5)
    assert explained(found.step - 3).cause == "none"


def test_a_whole_bad_batch_is_told_from_weights_that_have_gone_wrong():
    x, y = regression()
    y[1500:1520] += 9
    in_order = {"training.shuffle": False, "data.validation_fraction": 0, "optimizer.learning_rate": 0.03}
    train(npz(x=x, y=y), "a.reel", SGD | in_order | {"stop.max_steps": 80})
    assert (explained().step, explained().cause) == (76, "batch")
    branch("a.reel", 60, {"optimizer.learning_rate": 2, "stop.max_steps": 63})
    found = explained(63)
    assert found.cause == "weights"
    assert "after learning rate → 2 at step 60" in found.verdict


@pytest.mark.parametrize(
    ("rate", "place"), [(1e37, r"the output of layer \d \(Linear\)"), (1e39, r"0\.weight, after the update")]
)
def test_the_first_value_that_is_not_finite_is_located(rate, place):
    x, y = regression(200)
    run = train(npz(x=x, y=y), "a.reel", SGD, edits=[(5, "optimizer.learning_rate", rate)])
    found = explained(run["steps"])
    assert re.search(rf"The first value that is not finite is in {place}\.", found.verdict)
    assert found.cause == ("weights" if rate < 1e38 else "none")
    assert "not finite" not in explained(5).verdict
    with pytest.raises(InputError, match="has no step 99"):
        explained(99)


def test_a_spike_is_seen_while_the_loss_is_still_falling_fast():
    digits = load_digits()
    digits.images[1002] = np.random.RandomState(0).rand(8, 8) * 400
    raw = {"model.kind": "mlp", "data.scale": "none", "training.batch_size": 32, "data.validation_fraction": 0}
    train(npz(x=digits.images, y=digits.target), "a.reel", raw | {"stop.max_steps": 30})
    assert "One bad sample caused it: row 1,003" in explained(27).verdict


def test_the_luck_of_a_short_last_batch_is_no_spike():
    x, y = regression(202)
    y[-1] += 2.5
    in_order = {"training.shuffle": False, "data.validation_fraction": 0, "optimizer.learning_rate": 1e-9}
    train(npz(x=x, y=y), "a.reel", SGD | in_order | {"stop.max_epochs": 2})
    losses, found = untimed_metrics("a.reel")["loss"], explained(22)
    assert losses[21] > 2 * np.median(losses)
    assert (found.cause, "a short batch, of 2" in found.verdict) == ("none", True)


def test_a_texts_step_shows_each_streams_window():
    train(prose(), "a.reel", {"model.hidden": [8], "training.batch_size": 4, "data.window": 16, "stop.max_steps": 9})
    found = explained(7)
    assert found.losses.mean() == pytest.approx(untimed_metrics("a.reel")["loss"][6], rel=1e-5)
    assert all(dict(sample.columns)["Text"] in " ".join(prose().read_text().split()) for sample in found.samples)
    with rebuilt_run() as built:
        assert [layer.output for layer in read_layers(built).layers if layer.parameters] == [(4,), (8,), (28,)]


def test_the_layers_measures_are_those_of_the_runs_next_step():
    train(npz(), "a.reel", BUSY | {"stop.max_steps": 6})
    with rebuilt_run() as built:
        before = built.trainer.state_dict().to_bytes()
        reading = read_layers(built)
        range_test(built, ignore_progress)
        assert unpack_all(built.trainer.state_dict().to_bytes()) == unpack_all(before)
        history = layer_history(built, REEL, REEL.run(), ignore_progress)
    assert (history[0].step, history[-1].step, len(history) > 2) == (0, 6, True)
    assert [layer.measures for layer in history[-1].layers] == [layer.measures for layer in reading.layers]
    branch("a.reel", 6, {"stop.max_steps": 7})
    weights = []
    for run in (1, 2):
        export_weights("a.reel", "w.pt", weights="last", run=run)
        weights.append(torch.cat([torch.load("w.pt")[f"0.{part}"].flatten() for part in ("weight", "bias")]))
    first = reading.layers[0]
    assert (first.kind, first.output, first.parameters) == ("Linear", (8,), 40)
    assert first.measures["weight_norm"] == pytest.approx(weights[0].norm())
    assert first.measures["update_ratio"] == pytest.approx((weights[1] - weights[0]).norm() / weights[0].norm())
    norms = [layer.measures.get("gradient_norm", 0) for layer in reading.layers]
    assert np.linalg.norm(norms) == pytest.approx(untimed_metrics("a.reel")["gradient_norm"][6], rel=1e-5)
    assert first.weights.shares.sum() == pytest.approx(1)


def unpack_all(content):
    return {name: tensor.tolist() for name, tensor in load(content).items()}


def test_dead_units_are_counted_even_where_the_activation_is_a_call():
    Path("net.py").write_text(
        "from torch import nn\n"
        "class Net(nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.first, self.last = nn.Linear(4, 8), nn.Linear(8, 3)\n"
        "        self.first.bias.data[:6], self.first.bias.data[6:] = -99, 9\n"
        "    def forward(self, x):\n"
        "        return self.last(self.first(x).relu())\n"
    )
    train(npz(), "a.reel", {"model.source": "net.py", "stop.max_steps": 2})
    with rebuilt_run() as built:
        reading = read_layers(built)
    assert [layer.measures.get("dead") for layer in reading.layers] == [0.75, None]
    assert "75% of layer first's units are dead" in reading.advice


def test_a_step_that_breaks_the_weights_is_advised_on_in_words():
    train(npz(), "a.reel", SGD | {"stop.max_steps": 2}, edits=[(2, "optimizer.learning_rate", 1e39)])
    [reading] = RunInspector(builder(), REEL, 1).layers(with_history=False)
    assert reading.advice.startswith("After a step the weights are no longer finite.")


def test_the_suggested_rate_trains_well_and_a_hundred_times_it_does_not():
    x, y = regression()
    recipe = SGD | {"optimizer.learning_rate": 1e-6, "stop.max_steps": 100}
    crawl = train(npz(x=x, y=y), "a.reel", recipe)
    with rebuilt_run() as built:
        rate = range_test(built, ignore_progress).suggestion
    good, wild = (train("data.npz", "a.reel", recipe | {"optimizer.learning_rate": own}) for own in (rate, 100 * rate))
    assert good["train"]["loss"] < crawl["train"]["loss"] / 20
    assert wild["stop_reason"] == "diverged"
    train(npz(), "a.reel", SMALL | {"optimizer.kind": "quasi_newton", "stop.max_steps": 1})
    with rebuilt_run() as built, pytest.raises(InputError, match="has no learning rate"):
        range_test(built, ignore_progress)

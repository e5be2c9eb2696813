"""The network for forecasts and the tuned preset's rules for it: what it learns, and what it exports."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import npz, rebuilt_run
from series import FORECAST, LABELLED, hours, labelled_log, log, write

from trainreel.engine import InputError, branch, export_weights, train, verify
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.tuned.filling import Filling
from trainreel.engine.settings.tuned.pacing import planned_steps
from trainreel.engine.settings.tuned.shape import Shape

TUNED = {"training.preset": "tuned"}
SHORT = {"stop.max_steps": 6}


def first_batch(built):
    return built.trainer.loader.get_batch(Span(0, False, 0, 20)).tensors


def error_and_last_values(values, settings, **inputs):
    """Return the test RMSE one step ahead on the last fifth of the values, and that of the last value."""
    given = {"data.task": "forecast", "data.target": ["y"], "data.test_fraction": 0.2, "data.history": 12}
    run = train(write(y=values.round(5), **inputs), "a.reel", given | settings)
    return run["test"]["rmse"], np.sqrt(np.mean(np.diff(values)[-len(values) // 5 :] ** 2))


CASES = {
    "classic": {},
    "two targets": TUNED | {"data.target": ["load", "heat"], "model.batch_norm": True, "model.dropout": 0.1},
    "one row": {"data.history": 1, "data.horizon": 1},
    "many series": {"data.group": "wind", "data.gaps": "ignore", "data.history": 8},
    "linear": {"model.hidden": []},
}


@pytest.mark.parametrize("case", CASES)
def test_plain_pytorch_takes_the_weights_and_gives_the_same_output(case):
    train(log(), "a.reel", FORECAST | SHORT | CASES[case] | {"training.ema": "off", "optimizer.learning_rate": 0.1})
    export_weights("a.reel", "w.pt", weights="last")
    exec(json.loads(Path("w.pt.json").read_text())["model"]["code"], scope := {})
    scope["model"].load_state_dict(torch.load("w.pt"))
    with rebuilt_run() as built:
        windows, _ = first_batch(built)
        windows[0] = 1000  # a constant window, far from all that it has seen
        expected = built.trainer.model.eval()(windows)
    assert type(scope["model"]).__name__ == "Forecaster"
    torch.testing.assert_close(scope["model"].eval()(windows), expected)
    assert (expected[0] - 1000).abs().max() < 10


def test_it_starts_as_the_last_value():
    train(log(), "a.reel", FORECAST | SHORT | {"data.target": ["load", "heat"], "optimizer.learning_rate": 1e-12})
    with rebuilt_run() as built:
        windows, _ = first_batch(built)
        torch.testing.assert_close(built.trainer.model(windows), windows[:, :2, -1].repeat(1, 3))


def test_a_tuned_run_verifies_rewinds_and_exports():
    run = train(log(), "a.reel", FORECAST | TUNED | SHORT)
    assert verify("a.reel")["verified"]
    assert export_weights("a.reel", "m.pt2")["largest_difference"] < 1e-4
    assert branch("a.reel", step=4)["weights_sha256"] == run["weights_sha256"]


def test_on_a_random_walk_it_is_as_good_as_the_last_value_and_no_better():
    error, last_values = error_and_last_values(np.random.RandomState(0).randn(1000).cumsum(), TUNED)
    assert 0.98 < error / last_values < 1.05


def test_it_learns_how_another_input_acts_later():
    push = np.random.RandomState(0).uniform(-1, 1, 503)
    error, _ = error_and_last_values(push[:-3] ** 2, TUNED, push=push[3:].round(5))
    assert error < 0.3 * np.std(push**2)  # which neither the target's past nor any linear model can lower


def test_the_classic_preset_follows_a_season_beyond_the_levels_that_it_trained_on():
    rows = np.arange(400)
    error, last_values = error_and_last_values(0.1 * rows + np.sin(2 * np.pi * rows / 6), {})
    assert error < 0.5 * last_values


def test_a_small_series_is_forecast_as_well_as_one_a_thousand_times_its_size():
    rows = np.arange(150)
    shape = 1 + 0.1 * np.sin(2 * np.pi * rows / 7) + 0.01 * np.random.RandomState(0).randn(2, 150)
    path = write(
        time=np.tile(hours(150), 2), shop=np.repeat(["small", "large"], 150), y=(shape * [[1], [1000]]).ravel()
    )
    settings = {"data.task": "forecast", "data.target": ["y"], "data.group": "shop", "data.history": 14}
    train(path, "a.reel", TUNED | settings | {"stop.max_steps": 100})
    with rebuilt_run() as built, torch.no_grad():
        windows, actual = next(built.trainer.loader.batches("validation", 100)).tensors
        is_small = windows[:, 0, -1] < 0
        errors = (built.trainer.model.eval()(windows) - actual)[is_small]
    assert errors.abs().mean() < 0.5 * (windows[:, 0, -1:] - actual)[is_small].abs().mean()


@pytest.mark.parametrize("kind", ["mlp", "cnn"])
def test_another_network_can_forecast(kind):
    assert train(log(), "a.reel", FORECAST | TUNED | SHORT | {"model.kind": kind})["validation"]["rmse"] > 0
    with rebuilt_run() as built:
        assert isinstance(built.trainer.model, torch.nn.Sequential)


def test_a_users_model_is_given_the_sizes_that_it_names():
    Path("net.py").write_text(
        "from torch import nn\n"
        "def build(columns, history, horizon, targets):\n"
        "    return nn.Sequential(nn.Conv1d(columns, horizon * targets, history))\n"
    )
    train(log(), "a.reel", FORECAST | SHORT | {"model.source": "net.py:build"})
    export_weights("a.reel", "w.pt")
    assert torch.load("w.pt")["0.weight"].shape == (3, 5, 24)


def test_it_is_refused_for_data_that_is_no_forecast():
    for path, settings in ((npz(), {}), (labelled_log(), LABELLED)):
        with pytest.raises(InputError, match="this data is not read as a forecast"):
            train(path, "a.reel", settings | {"model.kind": "forecaster"})


@pytest.mark.parametrize("rows", [40, 8000, 900_000, 50_000_000])
def test_the_steps_and_the_validations_are_bounded(rows):
    sizes = {"rows": rows, "validation_rows": rows // 9, "input_shape": (10, 500), "outputs": 24, "horizon": 24}
    shape = Shape(kind="series", task="forecast", **sizes)
    recipe = Filling(Recipe().changed(TUNED)).after_scan(shape).recipe
    steps = planned_steps(shape, recipe)
    assert 250 <= steps <= 11_000
    assert 4 < steps / int(recipe["training.validation_period"]) <= 30


@pytest.mark.parametrize(("horizon", "stride", "hidden"), [(24, 1, (64, 64)), (96, 1, ()), (96, 24, (64, 64))])
def test_too_few_separate_forecasts_for_the_outputs_leave_out_the_mlp(horizon, stride, hidden):
    sizes = {"rows": 8000, "validation_rows": 900, "input_shape": (7, 336), "outputs": 7 * horizon, "horizon": horizon}
    filling = Filling(Recipe().changed(TUNED | {"data.stride": stride}))
    assert filling.after_scan(Shape(kind="series", task="forecast", **sizes)).recipe.model.hidden == hidden

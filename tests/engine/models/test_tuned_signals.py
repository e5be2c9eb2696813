"""The network for signals, and what the tuned preset does for signals of any shape and number."""

from pathlib import Path

import numpy as np
import pytest
import series
import torch
from samples import npz

from trainreel.engine import export_weights, resume, train, verify
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.windows import Windows
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.models.networks import built_in
from trainreel.engine.runs.asked import as_asked
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.sections import ModelSettings
from trainreel.engine.settings.tuned.filling import Filling
from trainreel.engine.settings.tuned.pacing import planned_steps
from trainreel.engine.settings.tuned.shape import Shape

TUNED = {"training.preset": "tuned"}
SMALL = TUNED | {"model.hidden": [16, 16], "optimizer.learning_rate": 0.02, "training.validation_period": 1000}


def network(shape, task="classification", windows=None, **settings):
    sizes = {"stored_shape": shape, "transpose": tuple(range(len(shape))), "target_columns": ("a", "b")}
    data = Preprocessing(task=task, inputs=("x",), target=("y",), windows=windows, **sizes)
    return built_in(ModelSettings(kind="dilated_cnn", **settings), data)


def filled(rows, length, settings=None, **more):
    sizes = {"rows": rows, "validation_rows": rows // 9, "input_shape": (3, length), "outputs": 2}
    shape = Shape(kind="signals", task="classification", **sizes, **more)
    recipe = Filling(Recipe().changed(TUNED | (settings or {}))).after_scan(shape).recipe
    return recipe, planned_steps(shape, recipe)


def rough_score_notes():
    return [note.text for note in Reel(Path("a.reel")).run().notes if "cross-validate" in note.text]


def test_a_few_dozen_signals_teach_it_their_pitch_and_its_last_weights_are_scored():
    random, labels = np.random.RandomState(0), np.arange(48) % 2
    waves = np.sin(np.where(labels, 0.5, 0.9)[:, None] * np.arange(40) + random.uniform(0, 7, (48, 1)))
    x = np.stack([1e5 + 1e3 * random.randn(48, 40), 1e-3 * (waves + 0.2 * random.randn(48, 40))], 1)
    summary = train(npz(x=x, y=labels), "a.reel", SMALL | {"stop.max_steps": 60, "data.validation_fraction": 0.3})
    header = Reel(Path("a.reel")).run().header
    assert summary["validation"]["accuracy"] == 1
    assert (header.model.name, header.recipe.stop.restore_best) == ("Dilated CNN 16-16", False)
    assert "only 14 signals" in rough_score_notes()[0]


def test_no_cross_validation_is_advised_where_there_are_test_signals():
    data = npz(x=np.random.RandomState(0).rand(20, 1, 5), y=np.arange(20) % 2)
    train(data, "a.reel", SMALL | {"stop.max_steps": 1, "data.test_fraction": 0.2, "data.axes": "cl"})
    assert not rough_score_notes()


@pytest.mark.parametrize("target", ["place", "level"])
def test_it_finds_where_a_bump_lies_and_the_level_that_it_stands_on(target):
    random = np.random.RandomState(0)
    truth = {"place": random.uniform(8, 56, 120), "level": random.uniform(-1, 1, 120)}
    x = 3 * np.exp(-(((np.arange(64) - truth["place"][:, None]) / 2) ** 2)) + truth["level"][:, None]
    settings = SMALL | {"stop.max_steps": 150, "data.validation_fraction": 0.2, "data.axes": "l"}
    summary = train(npz(x=x, y=truth[target]), "a.reel", settings)
    assert summary["validation"]["rmse"] < 0.25 * truth[target].std()


def test_a_window_is_given_the_state_of_its_last_row():
    random = np.random.RandomState(0)
    is_on = np.repeat(random.rand(200) < 0.5, 5)
    log = series.write(time=series.hours(1000), x=is_on + 0.1 * random.randn(1000), state=np.where(is_on, "on", "off"))
    settings = SMALL | series.LABELLED | {"data.history": 64, "stop.max_steps": 80}
    assert train(log, "a.reel", settings)["validation"]["accuracy"] > 0.97


@pytest.mark.parametrize(
    ("shape", "task", "windows"),
    [
        ((1, 2), "classification", None),
        ((40, 7), "multilabel", None),
        ((2, 10_001), "regression", None),
        ((3, 300), "classification", Windows(history=300, horizon=0)),
    ],
)
def test_plain_pytorch_takes_its_weights_and_gives_its_answers(shape, task, windows):
    settings = {"batch_norm": True, "dropout": 0.1, "activation": "gelu", "hidden": (8, 4)}
    spec, made = network(shape, task, windows, position=task == "regression", **settings), {}
    exec(spec.code, made)
    model, inputs = spec.build().eval(), torch.randn(3, *shape)
    made["model"].load_state_dict(model.state_dict())
    assert torch.equal(made["model"].eval()(inputs), model(inputs))
    assert all(part in spec.code for part in ("BatchNorm1d(4)", "Dropout(0.1)", "GELU"))


@pytest.mark.parametrize("length", [257, 10_001, 100_000])
def test_a_long_signal_is_shortened_at_once_and_none_of_it_is_skipped(length):
    model, inputs = network((1, length), activation="tanh").build(), torch.randn(1, 1, length, requires_grad=True)
    assert model[0](inputs).shape[2] <= 1024
    assert model[:-2](inputs).shape[2] <= 256
    model(inputs).sum().backward()
    assert inputs.grad.all()


def test_it_resumes_exactly_and_is_exported_as_it_trains():
    data = npz(x=np.random.RandomState(0).rand(6, 2, 301), y=np.arange(6) % 2)
    train(data, "a.reel", SMALL | {"stop.max_steps": 2, "model.position": True, "model.dropout": 0.2})
    resume("a.reel", settings={"stop.max_steps": 4})
    assert verify("a.reel")["verified"]
    for name in ("m.onnx", "m.pt2"):
        assert export_weights("a.reel", name)["largest_difference"] < 1e-4


def test_it_refuses_columns_and_a_lack_of_layers():
    with pytest.raises(InputError, match=r"needs signals.*data\.axes to l"):
        network((12,))
    with pytest.raises(InputError, match="at least one layer"):
        network((1, 12), hidden=())


def test_overlapping_windows_count_as_fewer_signals_and_are_validated_within_an_epoch():
    (apart, steps_apart), (overlapping, steps) = (filled(200_000, 1000, has_windows=each) for each in (False, True))
    assert steps < steps_apart / 10
    assert overlapping.stop.max_epochs < 1
    assert overlapping.training.validation_period == 283
    assert (apart.stop.restore_best, overlapping.stop.restore_best) == (True, False)
    assert filled(200_000, 1000, {"data.stride": 1000}, has_windows=True)[1] == steps_apart


def test_validation_is_fitted_to_a_length_that_the_user_sets():
    recipe, steps = filled(50, 100, {"stop.max_steps": 80})
    assert (steps, recipe.training.validation_period) == (80, 2)


def test_classes_go_by_position_only_if_the_signals_are_many_or_short():
    assert [filled(*size)[0].model.position for size in ((999, 33), (1000, 33), (999, 32))] == [False, True, True]
    with pytest.raises(InputError, match="position is for a dilated CNN"):
        train(npz(), "a.reel", {"model.position": True})


def walks(length, rows=60):
    return np.random.RandomState(0).randn(rows, length).cumsum(1)


def test_a_table_of_smooth_rows_is_offered_as_signals_and_then_gets_their_network():
    table = series.write(**{f"t{step}": column for step, column in enumerate(walks(30).T)}, label=["a", "b"] * 30)
    [offer] = series.prepared(table).description.offers
    train(table, "a.reel", SMALL | {"stop.max_steps": 1} | offer.remedies[0].changes)
    header = Reel(Path("a.reel")).run().header
    assert (header.data.preprocessing.input_shape, header.recipe.model.kind) == ((1, 30), "dilated_cnn")
    assert not header.data.offers


@pytest.mark.parametrize(
    "rows",
    [np.diff(walks(31)), 10 * walks(1) + np.diff(walks(31)), walks(64), np.ones((60, 30))],
    ids=["unrelated", "all alike", "square", "constant"],
)
def test_other_flat_rows_are_not_offered_as_signals(rows):
    assert not series.prepared(npz(x=rows, y=np.arange(60) % 2)).description.offers


@pytest.mark.parametrize("shape", [(1, 30), (30, 1)])
def test_one_channel_is_a_signal_to_the_tuned_preset_and_is_offered_as_one_by_the_classic(shape):
    data = npz(x=walks(30).reshape(-1, *shape), y=np.arange(60) % 2)
    train(data, "a.reel", SMALL | {"stop.max_steps": 1})
    header = Reel(Path("a.reel")).run().header
    assert (header.data.preprocessing.input_shape, header.recipe.model.kind) == ((1, 30), "dilated_cnn")
    assert not as_asked(header, header.recipe).is_set("data.axes")
    classic = series.prepared(data).description
    assert classic.preprocessing.input_shape == (30,)
    assert series.prepared(data, classic.offers[0].remedies[0].changes).description.preprocessing.input_shape == (1, 30)

"""Tasks, classes, splits, layouts and scaling."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import SMALL, blobs, hdf5, npz, prepared, rows_of

from trainreel.engine import train
from trainreel.engine.data.loaders.sampler import BatchSampler, Position
from trainreel.engine.data.prepare.splits import HELD_OUT, assign_rows
from trainreel.engine.experiment.reel import Reel

X, Y = blobs()
RAW = {"data.validation_fraction": 0, "data.scale": "none"}


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (Y, "012"),
        ((Y + 1.0)[:, None], "123"),
        (np.eye(3)[Y], "012"),
        (np.array([b"a", b"b", b"c"])[Y], "abc"),
        (np.array([2, 10, 33])[Y], ("2", "10", "33")),
    ],
)
@pytest.mark.parametrize("save", [npz, hdf5])
def test_labels_in_any_usual_form_give_the_same_classes(save, labels, classes):
    data = prepared(save(x=X, y=labels), RAW)
    assert data.description.preprocessing.classes == tuple(classes)
    assert rows_of(data)[1].tolist() == Y.tolist()


@pytest.mark.parametrize("target", [X[:, 0], X[:, :2], np.arange(60) * 7])
def test_measurements_are_a_regression(target):
    assert prepared(npz(x=X, y=target)).description.preprocessing.task == "regression"


def test_a_class_missing_from_one_split_shifts_no_other():
    data = prepared(npz(x=X, y=Y * 2, x_test=X[:2], y_test=np.array([4, 3])))
    assert data.description.preprocessing.classes == ("0", "2", "3", "4")
    assert rows_of(data, "test")[1].tolist() == [3, 2]
    assert "No training row has the label 3" in data.description.warnings[-1]


@given(st.lists(st.integers(1, 300), min_size=1, max_size=8), st.floats(0.01, 0.6), st.integers(0, 99))
def test_the_split_keeps_each_classs_share(counts, fraction, seed):
    codes = np.repeat(np.arange(len(counts)), counts).astype(np.int16)
    held = np.bincount(codes[assign_rows(codes, fraction, "auto", seed) == HELD_OUT], minlength=len(counts))
    assert held.sum() == min(max(round(fraction * len(codes)), 1), len(codes) - 1)
    if min(counts) >= 3:
        assert np.abs(held - np.array(counts) * held.sum() / len(codes)).max() < 1


@pytest.mark.parametrize("method", ["auto", "random"])
def test_validation_is_not_cut_from_the_tail_of_sorted_data(method):
    codes = np.repeat([0, 1], 100_000).astype(np.int16)
    held = assign_rows(codes, 0.1, method, 0) == HELD_OUT
    assert held.sum() == 20_000
    assert held.reshape(20, -1).mean(axis=1) == pytest.approx(0.1, abs=0.015)
    assert (held != (assign_rows(codes, 0.1, method, 1) == HELD_OUT)).any()


def test_an_ordered_split_holds_out_the_last_rows():
    assert (
        rows_of(prepared(npz(), {"data.split": "ordered", "data.scale": "none"}), "validation")[0].tolist()
        == X[-6:].tolist()
    )


def test_scaling_comes_from_the_training_rows_alone():
    x = np.column_stack([X[:, 0] + np.float64(1e9), np.full(60, 7), X[:, 1] * 1e-4])
    data = prepared(npz(x=x, y=X[:, 0] * 500, x_test=x + 1, y_test=X[:, 0]), {"data.validation_fraction": 0.5})
    inputs, target = rows_of(data)
    assert inputs.mean(axis=0) == pytest.approx(0, abs=1e-5)
    assert inputs.std(axis=0) == pytest.approx([1, 0, 1], abs=1e-5)
    assert (target.mean(), target.std()) == pytest.approx((0, 1), abs=1e-5)
    assert rows_of(data, "test")[0][:, 1].tolist() == [1] * 60


def test_missing_inputs_are_filled_and_rows_with_no_target_are_left_out():
    x, y = X.copy(), Y.astype(float)
    x[3, 1] = y[:2] = np.nan
    data = prepared(npz(x=x, y=y), RAW)
    assert data.description.rows["train"] == 58
    assert rows_of(data)[0][1, 1] == pytest.approx(np.nanmean(x[2:, 1]))
    assert [warning[-9:] for warning in data.description.warnings] == ["2 in all.", "1 in all."]


def test_the_rmse_is_in_the_targets_units():
    y = X[:, :2] * [1000, 1] + 5
    run = train(
        npz(x=X, y=y),
        "a.reel",
        SMALL | {"data.validation_fraction": 0, "stop.max_steps": 1, "optimizer.learning_rate": 0},
    )
    by_target = np.array(list(run["train"]["rmse_by_target"].values()))
    assert np.mean((by_target / y.std(axis=0)) ** 2) == pytest.approx(run["train"]["loss"], rel=1e-4)
    assert run["train"]["rmse"] == pytest.approx(np.sqrt(np.mean(by_target**2)))


@pytest.mark.parametrize(
    ("stored", "settings", "arrange"),
    [
        ((10, 16, 3), {}, lambda x: x.transpose(0, 3, 1, 2)),
        ((3, 10, 16), {}, lambda x: x),
        ((10, 16), {}, lambda x: x[:, None]),
        ((2, 50), {}, lambda x: x),
        ((50, 2), {}, lambda x: x.transpose(0, 2, 1)),
        ((5, 1, 1), {}, lambda x: x[:, :, 0, 0]),
        ((160,), {"data.shape": [10, 16]}, lambda x: x.reshape(-1, 1, 10, 16)),
        ((3, 4, 5), {"data.axes": "NHWC"}, lambda x: x.transpose(0, 3, 1, 2)),
    ],
)
def test_samples_reach_the_model_channels_first_and_unscrambled(stored, settings, arrange):
    x = np.random.RandomState(0).randint(0, 255, (60, *stored)).astype(np.uint8)
    assert rows_of(prepared(npz(x=x, y=Y), RAW | settings))[0].tolist() == arrange(x).tolist()
    assert train("data.npz", "a.reel", settings | {"stop.max_steps": 1})["stop_reason"] == "max_steps"


def test_lenet_has_caffes_size():
    train(npz(x=np.zeros((20, 28, 28)), y=np.arange(20) % 10), "a.reel", {"model.kind": "lenet", "stop.max_steps": 1})
    assert Reel(npz().with_name("a.reel")).run().header.model.parameters == 431_080


@pytest.mark.parametrize(
    ("order", "sizes"),
    [
        (BatchSampler(10, 4), [4, 4, 2, 4]),
        (BatchSampler(10, 4, "drop"), [4, 4, 4, 4]),
        (BatchSampler(3, 4, "drop"), [3, 3, 3, 3]),
        (BatchSampler(9, 4, join_lone_row=True), [4, 5, 4, 5]),
    ],
)
def test_the_last_batch_of_an_epoch(order, sizes):
    position, taken = Position(), []
    for _ in sizes:
        [span], position = order.next_batch(position, shuffle=False)
        taken.append(span.stop - span.start)
    assert taken == sizes


@pytest.mark.parametrize("edit_at", [1, 3])
def test_each_epoch_has_a_fresh_order_and_a_shuffle_edit_waits_for_the_next(edit_at):
    seen, model, rows = [], torch.nn.Linear(1, 1), torch.arange(12.0)[:, None]
    model.register_forward_pre_hook(
        lambda layer, given: seen.extend(given[0].ravel().tolist()) if layer.training else None
    )
    settings = {"training.batch_size": 4, "data.validation_fraction": 0, "stop.max_epochs": 3}
    train((rows, rows), "a.reel", settings, edits=[(3 + edit_at, "training.shuffle", False)], model=model)
    first, second, third = np.reshape(seen[-36:], (3, 12)).tolist()
    assert sorted(first) == sorted(second) == third
    assert third != first != second != third

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from samples import finding, npz, prepared, read_csv, rebuilt_run, rows_of, table
from sklearn import metrics
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from trainreel.cli.main import main
from trainreel.engine import InputError, export_weights, train
from trainreel.engine.analysis.baselines import baselines
from trainreel.engine.analysis.results import results
from trainreel.engine.data.prepare.opening import open_data
from trainreel.engine.progress import ignore_progress
from trainreel.engine.settings.recipe import Recipe

FAST = {"optimizer.kind": "adam", "optimizer.learning_rate": 0.1, "stop.max_steps": 60, "training.compile": False}
X = np.random.RandomState(0).randn(200, 4).astype(np.float32)
Y = X[:, :3] > [0, 0.5, 1.3]
INPUTS = {f"x{number}": column for number, column in enumerate(X.T)}
ALL = {"data.validation_fraction": 0}


def test_multi_hot_rows_are_guessed_to_be_labels_with_a_way_back():
    description = prepared(npz(x=X, y=Y.astype(int))).description
    guess = finding(description, "task")
    assert (description.preprocessing.task, guess.is_warning) == ("multilabel", True)
    assert prepared("data.npz", guess.remedies[0].changes).description.preprocessing.task == "regression"


def test_one_hot_rows_and_the_first_rules_keep_their_tasks():
    assert prepared(npz(x=X, y=np.eye(3)[Y.sum(1) % 3])).description.preprocessing.task == "classification"
    train(npz(x=X, y=Y), "a.reel", {"stop.max_steps": 1})
    with rebuilt_run() as built:
        plan = built.plan.model_copy(update={"data_rules": 1})
    first = Recipe().changed({"data.path": "data.npz"}).model_copy(update={"plan": plan})
    assert open_data(first).prepare(ignore_progress).description.preprocessing.task == "regression"


def test_columns_of_words_and_ticks_are_read_as_zeros_and_ones():
    words = {
        "a": np.where(Y[:, 0], "Yes", "no"),
        "b": np.where(Y[:, 1], "TRUE", "false"),
        "c": np.where(Y[:, 2], "x", ""),
    }
    data = prepared(table(**INPUTS, **words), ALL | {"data.target": ["a", "b", "c"]})
    assert data.description.preprocessing.task == "multilabel"
    np.testing.assert_array_equal(rows_of(data)[1], Y)
    assert finding(data.description, "labels").text == "In c, a blank is read as no."


def test_a_column_of_tags_gives_a_label_for_each_tag_in_every_split():
    tags = ["; ".join(np.array(["red", "big", "wet"])[row]) for row in Y]
    table("other.csv", **{name: column[:2] for name, column in INPUTS.items()}, tags=["wet|new", "big,red"])
    settings = {"data.task": "multilabel", "data.target": ["tags"], "data.validation_path": "other.csv"}
    data = prepared(table(**INPUTS, tags=tags), settings)
    assert data.description.preprocessing.target_columns == ("big", "red", "wet")
    np.testing.assert_array_equal(rows_of(data)[1], Y[:, [1, 0, 2]])
    np.testing.assert_array_equal(rows_of(data, "validation")[1], [[0, 0, 1], [1, 1, 0]])
    assert "new" in finding(data.description, "labels").text
    unasked = prepared("t.csv", {"data.target": ["tags"]}).description
    assert finding(unasked, "task").remedies[0].changes == {"data.task": "multilabel"}


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ({"a": Y[:, 0] * 2, "b": Y[:, 1] * 1}, "has '2'"),
        ({"a": ["maybe", "no"] * 100, "b": Y[:, 1]}, "maybe"),
    ],
)
def test_what_is_not_yes_or_no_is_refused(target, words):
    with pytest.raises(InputError, match=words):
        prepared(table(**INPUTS, **target), {"data.task": "multilabel", "data.target": ["a", "b"]})
    with pytest.raises(InputError, match="other than 0 and 1"):
        prepared(npz(x=X, y=X), {"data.task": "multilabel"})


@pytest.mark.parametrize("from_file", [True, False])
def test_a_users_loss_gets_floats_that_are_zero_or_one(from_file):
    seen = set()

    def loss(output, target):
        seen.update((target.dtype, value) for value in target.unique().tolist())
        return binary_cross_entropy_with_logits(output, target)

    data = npz(x=X, y=Y.astype(int)) if from_file else (X, Y.astype(int))
    run = train(data, "a.reel", FAST, model=nn.Linear(4, 3), loss=loss)
    assert seen == {(torch.float32, 0), (torch.float32, 1)}
    assert run["train"]["micro_f1"] > 0.9


def test_the_scores_predictions_and_report_agree_with_scikit_learn():
    names = ["a", "b", "c"]
    settings = FAST | ALL | {"data.target": names, "stop.max_steps": 3, "training.batch_size": 8}
    run = train(table(**INPUTS, **dict(zip(names, Y.T * 1, strict=True))), "a.reel", settings)
    assert main(["predict", "a.reel", "t.csv", "--out", "p.csv"]) == 0
    rows = read_csv("p.csv")
    chosen, chances = (
        np.array([[float(row[f"{kind}_{name}"]) for name in names] for row in rows])
        for kind in ("prediction", "probability")
    )
    np.testing.assert_array_equal(chosen, chances > 0.5)
    assert run["train"] == pytest.approx(
        {
            "loss": metrics.log_loss(Y.ravel(), chances.ravel()),
            "accuracy": (chosen == Y).mean(),
            "micro_f1": metrics.f1_score(Y, chosen, average="micro"),
        },
        rel=1e-5,
    )
    with rebuilt_run() as built:
        found = results(built, "train", 0, ignore_progress).answers.labelling
        majority, linear, boosting = baselines(built.data, built.header, ignore_progress)["train"].values()
    theirs = metrics.precision_recall_fscore_support(Y, chosen, zero_division=np.nan)[:3]
    np.testing.assert_allclose(found.per_label(), theirs)
    assert majority["accuracy"] == pytest.approx(np.maximum(Y.mean(0), 1 - Y.mean(0)).mean())
    assert majority["micro_f1"] < 0.6 < 0.9 < min(linear["micro_f1"], boosting["micro_f1"])
    assert main(["export", "a.reel", "r.html"]) == 0
    assert f"{100 * theirs[1][0]:.1f}%" in Path("r.html").read_text("utf-8").partition("<th>Label</th>")[2]


def test_a_model_that_ends_in_a_sigmoid_gets_no_second_one():
    model = nn.Sequential(nn.Linear(4, 3), nn.Sigmoid())
    run = train((X, Y), "a.reel", FAST | ALL, model=model)
    own = model(torch.tensor(X)).detach()
    assert run["train"]["loss"] == pytest.approx(nn.BCELoss()(own, torch.tensor(Y).float()).item(), rel=1e-4)
    assert run["train"]["accuracy"] > 0.95
    export_weights("a.reel", "a.onnx", model=model)
    np.testing.assert_allclose(onnxruntime.InferenceSession("a.onnx").run(None, {"input": X})[0], own, atol=1e-5)

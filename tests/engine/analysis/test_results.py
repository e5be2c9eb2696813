from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from samples import SMALL, blobs, hdf5, image_folders, npz, plants, read_csv, rebuilt_run, rows_of
from scipy import stats
from sklearn import metrics
from sklearn.datasets import load_digits
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

from trainreel.cli.main import main
from trainreel.engine import train
from trainreel.engine.analysis.baselines import baselines
from trainreel.engine.analysis.results import results
from trainreel.engine.progress import ignore_progress
from trainreel.engine.tasks.answers import Confusion

SHORT = SMALL | {"stop.max_steps": 30, "stop.restore_best": False}


def examined(split="validation"):
    with rebuilt_run() as built:
        return results(built, split, 0, ignore_progress)


@pytest.mark.parametrize("classes", [2, 7, 200])
def test_the_matrix_and_the_scores_equal_scikit_learns(classes):
    random, labels = np.random.RandomState(classes), np.arange(classes)
    actual = random.randint(0, classes, 500)
    predicted = np.where(random.rand(500) < 0.6, actual, random.randint(0, classes // 2, 500))
    ours = Confusion(tuple(map(str, labels)), actual, predicted, np.ones(500))
    np.testing.assert_array_equal(ours.matrix(labels), metrics.confusion_matrix(actual, predicted, labels=labels))
    theirs = metrics.precision_recall_fscore_support(actual, predicted, labels=labels, zero_division=np.nan)
    np.testing.assert_allclose([*ours.per_class(), ours.support], theirs)
    assert ours.accuracy == metrics.accuracy_score(actual, predicted)
    wilson = stats.binomtest(int((actual == predicted).sum()), 500).proportion_ci(method="wilson")
    assert ours.interval == pytest.approx(tuple(wilson))
    some, whole = ours.most_confused(5), ours.matrix(labels)
    np.testing.assert_array_equal(ours.matrix(some), whole[np.ix_(some, some)])
    assert (ours.matrix(some) * (1 - np.eye(len(some)))).max() == (whole * (1 - np.eye(classes))).max()


def test_the_results_are_those_of_predict_and_of_the_runs_scores():
    run = train(plants(), "a.reel", SHORT | {"data.validation_fraction": 0})
    assert main(["predict", "a.reel", "plants.csv", "--out", "p.csv"]) == 0
    found, table = examined("train"), read_csv("plants.csv")
    assert [found.answers.in_words(row) for row in range(60)] == [
        (row["kind"], said["prediction"]) for row, said in zip(table, read_csv("p.csv"), strict=True)
    ]
    assert (found.losses.mean(), found.answers.confusion.accuracy) == pytest.approx(tuple(run["train"].values()))
    worst = found.worst[0]
    row = table[int(worst.name.removeprefix("line ")) - 2]
    assert (worst.loss, worst.actual, dict(worst.columns)["soil"]) == (found.losses.max(), row["kind"], row["soil"])
    assert float(dict(worst.columns)["height"]) == float(row["height"])


@pytest.mark.parametrize("streamed", [False, True])
def test_a_regression_is_in_its_targets_units_with_its_fitted_surface(streamed):
    x = np.random.RandomState(0).uniform([0, 100], [1, 300], (200, 2))
    y = np.column_stack([1000 + 50 * x[:, 0], x[:, 1] / 100])
    more = {"stop.max_steps": 400, "optimizer.kind": "adam", "optimizer.learning_rate": 0.01, "model.hidden": []}
    run = train(npz(x=x, y=y), "a.reel", SHORT | more | {"data.memory_mb": 0.002 if streamed else "auto"})
    found = examined()
    actual, predicted, surface = found.answers.fit.actual, found.answers.fit.predicted, found.surface
    for target, rmse in enumerate(run["validation"]["rmse_by_target"].values()):
        pair = actual[:, target], predicted[:, target]
        assert found.answers.fit.errors(target) == pytest.approx(
            (rmse, metrics.mean_absolute_error(*pair), metrics.r2_score(*pair)), rel=0.02
        )
    np.testing.assert_allclose(actual[:, 0], 1000 + 50 * surface.inputs[:, 0], rtol=1e-5)
    (left, bottom), (right, top) = surface.corners
    corners = surface.answers.fit.predicted[[0, 79, -1]]
    expected = [[1000 + 50 * left, bottom / 100], [1000 + 50 * right, bottom / 100], [1000 + 50 * right, top / 100]]
    np.testing.assert_allclose(corners, expected, rtol=0.03)


def test_images_and_signals_are_shown_as_such_with_where_they_are():
    train(image_folders(), "a.reel", {"stop.max_steps": 2})
    sample = examined("train").worst[0]
    assert sample.place == f"{sample.actual}/{sample.name}"
    np.testing.assert_array_equal(sample.pixels, Image.open(Path("pictures", sample.place)))
    signals = np.random.RandomState(0).rand(20, 2, 1000).astype(np.float32)
    signals[:, 0, 777] = np.arange(20) + 5
    train(npz(x=signals, y=np.arange(20) % 2), "a.reel", {"stop.max_steps": 2})
    for sample in examined("train").worst:
        assert (sample.trace.shape, sample.trace.max()) == ((2, 256), int(sample.name.removeprefix("row ")) + 4)


def test_a_sample_in_the_last_short_chunk_of_a_file_is_shown_as_itself():
    x, y = blobs(100)
    x[97, 0], y[97] = 0.125, 900
    train(hdf5(chunk=16, x=x, y=y + 0.5), "a.reel", SHORT | {"data.validation_fraction": 0})
    worst = examined("train").worst[0]
    assert (worst.name, worst.columns[0]) == ("row 98", ("x[0]", "0.125"))


def test_labels_flipped_on_purpose_are_among_the_worst_samples():
    digits, held = load_digits(), np.arange(1797) % 5 == 0
    labels, flipped = digits.target[held].copy(), np.random.RandomState(0).choice(held.sum(), 20, replace=False)
    labels[flipped] = (labels[flipped] + 1 + np.arange(20) % 9) % 10
    npz("held.npz", x=digits.images[held], y=labels)
    train(npz(x=digits.images[~held], y=digits.target[~held]), "a.reel", {"data.validation_path": "held.npz"})
    worst = {sample.place for sample in examined().worst}
    assert len(worst) == 30
    assert len(worst & {f"row {row + 1} of held.npz" for row in flipped}) >= 15


def test_the_baselines_show_that_ninety_per_cent_is_nothing_on_a_lopsided_problem():
    x, y = blobs(400, classes=2)[0], (np.arange(400) % 10 == 1).astype(int)
    x[:, 2] += 4 * y
    train(npz(x=x, y=y), "a.reel", SHORT)
    with rebuilt_run() as built:
        majority, linear, boosting = baselines(built.data, built.header, ignore_progress)["validation"].values()
        (x, y), (held_x, held_y) = rows_of(built.data), rows_of(built.data, "validation")
    loss = metrics.log_loss(held_y, DummyClassifier().fit(x, y).predict_proba(held_x))
    assert majority == pytest.approx({"accuracy": 0.9, "balanced_accuracy": 0.5, "loss": loss})
    assert linear["accuracy"] > 0.94
    theirs = HistGradientBoostingClassifier().fit(x, y).predict_proba(held_x)
    assert boosting["loss"] == pytest.approx(metrics.log_loss(held_y, theirs))


def test_with_class_weights_the_baselines_give_no_loss():
    train(plants(), "a.reel", SHORT | {"training.class_weights": "balanced"})
    with rebuilt_run() as built:
        majority, linear = baselines(built.data, built.header, ignore_progress)["validation"].values()
    assert list(majority) == list(linear) == ["accuracy", "balanced_accuracy"]


def test_a_regressions_baselines_are_the_mean_least_squares_and_scikit_learns_boosting():
    train("example:diabetes", "a.reel", SHORT)
    with rebuilt_run() as built:
        found = baselines(built.data, built.header, ignore_progress)["validation"]
        (x, y), (held_x, held_y) = rows_of(built.data), rows_of(built.data, "validation")
        [unit] = built.header.data.preprocessing.target_scaling.scale
    theirs = {"mean": DummyRegressor(), "linear": LinearRegression(), "boosting": HistGradientBoostingRegressor()}
    assert found.keys() == theirs.keys()
    for name, model in theirs.items():
        loss = metrics.mean_squared_error(held_y, model.fit(x, y[:, 0]).predict(held_x))
        assert found[name] == pytest.approx({"loss": loss, "rmse": unit * loss**0.5}, rel=1e-3)

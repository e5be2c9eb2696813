"""A cross-validation's pooled results and its baselines."""

import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cross_validated import checkers, cross_validate
from own_code import Rows, linear
from samples import ROOT, SMALL, builder, plants, prepared, read_csv, rows_of
from sklearn.ensemble import HistGradientBoostingClassifier

from trainreel import resume, train
from trainreel.cli.main import main
from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.analysis.remarks import remarks_on
from trainreel.engine.errors import Cancelled
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.baselines import (
    baselines_name,
    baselines_of,
    compared,
    keep_baselines,
    stored_baselines,
)
from trainreel.engine.monitoring.folds import folds_of
from trainreel.engine.monitoring.sweeps import Spread
from trainreel.engine.runs.user_objects import UserObjects
from trainreel.engine.settings.fixes import Fixes
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.recipe_files import recipe_for

REEL = Reel(Path("a.reel"))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("folds")):
        cross_validate()
    return folder


@pytest.fixture
def folds(made):
    shutil.copytree(made, Path.cwd(), dirs_exist_ok=True)
    return REEL.runs([1, 2, 3])


def pooled(run=4, user=None):
    inspector = RunInspector(replace(builder(), user=user or UserObjects()), REEL, run)
    return inspector, inspector.pooled_results(fold.id for fold in folds_of(REEL.run(run), REEL.runs()))


@pytest.mark.parametrize("run", [2, 4])
def test_each_row_is_answered_once_by_its_own_fold_and_is_found_in_the_table(folds, run):
    inspector, found = pooled(run)
    confusion, lines = found.answers.confusion, read_csv("t.csv")
    scores = [fold.outcome.scores["test"]["accuracy"] for fold in folds]
    assert sorted(found.pooled.rows) == list(range(200))
    assert [confusion.names[code] for code in confusion.actual] == [lines[row]["kind"] for row in found.pooled.rows]
    assert confusion.accuracy == pytest.approx(np.average(scores, weights=[67, 67, 66]))
    assert (found.scores.mean["accuracy"], found.scores.count) == (pytest.approx(np.mean(scores)), 3)
    for sample in (*found.worst, *inspector.samples(found, np.array([0, 199]))):
        line = lines[int(sample.name.removeprefix("line ")) - 2]
        assert (sample.actual, float(dict(sample.columns)["a"])) == (line["kind"], float(line["a"]))


def test_a_fold_that_has_trained_on_is_answered_by_its_new_weights(folds):
    before = pooled()[1].losses
    resumed = resume("a.reel", run=1, settings={"stop.max_steps": 60})
    after = pooled()[1].losses
    assert after[:67].mean() == pytest.approx(resumed["test"]["loss"]) != before[:67].mean()
    assert after[67:].tolist() == before[67:].tolist()


def test_the_folds_of_a_dataset_are_pooled_by_its_own_indices():
    user = UserObjects(data={"train": (dataset := Rows())}, model=linear())
    cross_validate(Recipe().changed({"stop.max_steps": 3}), objects=user)
    found = pooled(user=user)[1]
    assert len(found.losses) == len(dataset)
    assert [sample.actual for sample in found.worst] == [str(dataset[int(sample.id) - 1][1]) for sample in found.worst]


def test_a_balanced_accuracy_is_as_unsure_as_its_rare_class():
    own, linear = (Spread.of([{"balanced_accuracy": score, "accuracy": 0.9}]) for score in (0.85, 0.8))
    assert "beats" in compared(own, {"linear": linear}, [500, 500])
    assert "about as well" in compared(own, {"linear": linear}, [995, 5])


def test_the_best_of_a_search_never_beats_a_baseline_on_the_rows_that_picked_it():
    own, linear = (Spread.of([{"rmse": score}]) for score in (1, 2))
    assert "may be luck" in compared(own, {"linear": linear}, [500], is_picked=True)
    assert "does better" in compared(linear, {"linear": own}, [500], is_picked=True)


def test_the_pooled_score_of_a_search_is_said_to_be_flattered():
    cross_validate(recipe_for(plants(), SMALL | {"stop.max_steps": 1}), {"optimizer.learning_rate": "0.1|1"})
    remarks = remarks_on(pooled(5)[1], {})  # of the second candidate, which has the first's baselines
    assert "flattered" in remarks.trust
    assert "on the same folds: majority" in remarks.baselines


def test_the_stored_baselines_are_scikit_learns_on_the_same_folds_and_serve_any_run_of_that_split(folds):
    theirs = []
    for fold in (1, 2, 3):
        data = prepared("t.csv", {"data.folds": 3, "data.fold": fold})
        theirs.append(HistGradientBoostingClassifier().fit(*rows_of(data)).score(*rows_of(data, "test")))
    boosting = baselines_of(REEL, [1, 2, 3], "test")["boosting"]
    assert (boosting.mean["accuracy"], boosting.sd["accuracy"]) == pytest.approx(
        (np.mean(theirs), np.std(theirs, ddof=1))
    )
    other = {"stop.max_steps": 1, "data.folds": 3, "training.seed": 5}
    same, another = (train("t.csv", "a.reel", other | seed)["run"] for seed in ({"data.split_seed": 0}, {}))
    assert baselines_of(REEL, [same], "test") == baselines_of(REEL, [1], "test") != {}
    assert baselines_of(REEL, [same, another], "test") == {}


def test_the_report_on_the_final_model_has_the_folds_and_says_when_boosting_is_better(folds):
    for run, words in ((4, "Cross-validated"), (2, "Results on the fold 2 rows")):
        assert main(["export", "a.reel", "r.html", "--run", str(run)]) == 0
        page = Path("r.html").read_text("utf-8")
        assert all(each in page for each in (words, "On the 200 out-of-fold rows", "Gradient boosting does better"))
        assert "Results on the train" not in page


@pytest.mark.parametrize(
    ("metric", "own", "rows", "words"),
    [
        ("rmse", [0.2, 0.22], 0, "The network beats the best baseline, which is gradient boosting."),
        ("rmse", [0.25, 0.33], 0, "Gradient boosting does about as well"),
        ("rmse", [0.33], 1000, "Gradient boosting does better, so this network is not worth it"),
        ("rmse", [0.33], 20, "Gradient boosting does about as well"),
        ("accuracy", [0.85], 1000, "A linear model, from 50 rows, does better"),
        ("accuracy", [0.95], 20, "A linear model, from 50 rows, does about as well"),
    ],
)
def test_a_network_is_compared_with_the_best_baseline_allowing_for_chance(metric, own, rows, words):
    scores = {"mean": 0.5, "boosting": 0.3, "linear, from 50 rows": 0.9}
    baselines = {name: Spread.of([{metric: score}] * len(own)) for name, score in scores.items()}
    assert compared(Spread.of([{metric: score} for score in own]), baselines, [rows]).startswith(words)


@pytest.mark.parametrize(
    ("own", "linear", "words"),
    [
        ([0.60, 0.62], [0.57, 0.68], "A linear model does about as well"),
        ([1, 1, 1], [1, 1, 0.99], "A linear model does about as well"),
        ([0.62, 0.92, 0.73], [0.6, 0.9, 0.7], "The network beats"),
    ],
)
def test_over_folds_the_differences_decide_and_not_the_spread_of_either(own, linear, words):
    own, linear = (Spread.of([{"accuracy": score} for score in scores]) for scores in (own, linear))
    assert compared(own, {"linear": linear}, [100]).startswith(words)


def test_boosting_can_be_given_up_between_its_rounds():
    train(checkers(), "a.reel", SMALL | {"stop.max_steps": 1})
    rounds = []

    def on_progress(activity, share):
        rounds.extend([activity] if "boosting" in activity else [])
        if len(rounds) == 3:
            raise Cancelled

    with pytest.raises(Cancelled):
        RunInspector(builder(), REEL, 1).baselines_to_fit()(on_progress)


@pytest.mark.parametrize(("version", "mode", "is_kept"), [(1, 0o644, False), (2, 0o444, False), (2, 0o644, True)])
def test_a_viewer_stores_baselines_only_in_a_file_that_is_current_and_writable(version, mode, is_kept):
    shutil.copy(ROOT / f"tests/formats/{version}/experiment.reel", REEL.path)
    REEL.path.chmod(mode)
    before, name = REEL.path.read_bytes(), baselines_name(REEL.run(1).header, Fixes())
    keep_baselines(REEL, 1, name, scores := {"validation": {"mean": {"rmse": 1.5}}})
    assert stored_baselines(REEL, name) == (scores if is_kept else None)
    assert (REEL.path.read_bytes() != before) == is_kept

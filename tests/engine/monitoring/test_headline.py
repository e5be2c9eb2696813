"""Which score is shown first, above all where a class is rare."""

import html
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cross_validated import cross_validate
from samples import SMALL, builder, npz, rare_illness, untimed_metrics
from sklearn.metrics import balanced_accuracy_score

from trainreel.engine import calibrate, train
from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.analysis.remarks import headline_text, remarks_on
from trainreel.engine.data.description import rare_among
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.report import export_report
from trainreel.engine.monitoring.headline import HeadlineRule
from trainreel.engine.monitoring.overview import run_facts, runs_table
from trainreel.engine.monitoring.sweep_notes import caution_text
from trainreel.engine.settings.recipe_files import recipe_for
from trainreel.engine.tasks.answers import Confusion, Fit
from trainreel.engine.tasks.intervals import mean_share_estimate

BRIEF = SMALL | {"stop.max_steps": 150, "data.validation_fraction": 0.25, "data.test_fraction": 0.25}


def results_on(split):
    return RunInspector(builder(), Reel(Path("a.reel")), 1).results(split, "best")


@pytest.mark.parametrize(
    ("monitor", "is_rare", "measured", "headline"),
    [
        ("loss", False, "loss accuracy", "accuracy"),
        ("brier_score", False, "loss accuracy brier_score", "accuracy"),
        ("loss", False, "loss accuracy micro_f1", "micro_f1"),
        ("accuracy", False, "loss accuracy balanced_accuracy", "accuracy"),
        ("dice", False, "loss accuracy dice", "dice"),
        ("dice", True, "loss accuracy balanced_accuracy dice", "dice"),
        ("accuracy", True, "loss accuracy balanced_accuracy", "balanced_accuracy"),
        ("accuracy", True, "loss accuracy", "loss"),
        ("brier_score", True, "loss accuracy brier_score", "brier_score"),
        ("loss", False, "reward", ""),
    ],
)
def test_it_is_what_chose_the_run_if_people_read_that_and_never_a_misleading_accuracy(
    monitor, is_rare, measured, headline
):
    assert HeadlineRule(monitor, is_rare).metric(measured.split()) == headline


def test_a_class_is_rare_beside_one_with_five_times_its_rows_and_a_fifth_of_all():
    found = [rare_among(rows) for rows in ([50, 10], [49, 10], [1, 0, 90, 30], [10] * 9 + [1], [])]
    assert found == [(1,), (), (0,), (), ()]


def test_a_classic_run_on_rare_classes_keeps_its_columns_and_leads_with_the_balanced_accuracy():
    summary = train(rare_illness(), "a.reel", BRIEF)
    assert not any("balanced" in column for column in untimed_metrics("a.reel"))
    confusion, run = results_on("test").answers.confusion, Reel(Path("a.reel")).run()
    score = balanced_accuracy_score(confusion.actual, confusion.predicted)
    assert summary["test"]["balanced_accuracy"] == pytest.approx(score)
    assert score < summary["test"]["accuracy"] - 0.1
    assert dict(run_facts(run))["Score"].endswith(f"balanced accuracy {score:.2%} (weights chosen by validation loss)")
    assert runs_table([run])["Validation"] == [f"balanced accuracy {summary['validation']['balanced_accuracy']:.2%}"]
    assert "balanced class weights, or lower the threshold" in run.outcome.verdict
    export_report(builder(), Reel(Path("a.reel")), 1, Path("a.html"), None)
    page, missed = html.unescape(Path("a.html").read_text()), (confusion.predicted[confusion.actual == 0] == 1).sum()
    assert f"<td>balanced accuracy {score:.2%}, loss" in page
    assert f"<b>Balanced accuracy {score:.2%}, 95% interval" in page
    assert f"It missed {missed} of 8 rows of the rare class 'ill'" in page

    # The first release stored no balanced accuracy for such a run.
    old = {split: {name: each[name] for name in ("loss", "accuracy")} for split, each in run.outcome.scores.items()}
    facts = dict(run_facts(replace(run, outcome=run.outcome.model_copy(update={"scores": old}))))
    assert facts["Score"].startswith("validation loss")
    assert facts["Caution"].startswith("A class is rare")


def test_a_tuned_run_validates_its_balanced_accuracy():
    summary = train(rare_illness(), "a.reel", {"training.preset": "tuned", "model.members": 2, "stop.max_steps": 3})
    assert summary["recipe"]["stop"]["monitor"] == "brier_score"
    assert "balanced_accuracy" in Reel(Path("a.reel")).run().measurements[0].values


def test_a_split_with_none_of_the_rare_class_has_no_balanced_accuracy():
    x, y = np.random.RandomState(0).randn(50, 3), np.arange(50) < 3
    summary = train(npz(x=x, y=y.astype(int)), "a.reel", SMALL | {"stop.max_steps": 1, "data.split": "ordered"})
    assert ("balanced_accuracy" in summary["train"], "balanced_accuracy" in summary["validation"]) == (True, False)
    found = results_on("validation")
    assert headline_text(found).startswith("No balanced accuracy")
    assert remarks_on(found, {}).misses.startswith("No row here is of the rare class '1'")


def test_a_threshold_is_named_and_kept_out_of_the_comparison_with_the_baselines():
    stored = train(rare_illness(), "a.reel", BRIEF)["test"]["balanced_accuracy"]
    calibrate("a.reel", threshold=0.05)
    found = results_on("test")
    decided = balanced_accuracy_score(found.answers.confusion.actual, found.answers.confusion.predicted)
    assert headline_text(found).startswith(f"Balanced accuracy {decided:.2%} at the threshold 0.05, 95% interval")
    assert decided > stored
    remarks = remarks_on(found, {"test": {"linear": {"balanced_accuracy": stored}}})
    assert remarks.baselines.endswith(f"The network has {stored:.2%} without the threshold.")
    assert dict(run_facts(Reel(Path("a.reel")).run()))["Score"].endswith("before any calibration)")
    assert remarks.verdict.startswith("Without the threshold, a linear model does about as well")


def test_results_lead_with_a_metric_of_the_users_own_that_chose_the_run():
    train(rare_illness(), "a.reel", SMALL | {"stop.max_steps": 1})
    found = results_on("validation")
    own = replace(found.scores, mean=found.scores.mean | {"kappa": 0.25})
    assert headline_text(replace(found, scores=own, headline=HeadlineRule("kappa", True))).startswith("kappa 0.25. Bal")


def test_a_sweep_on_rare_classes_is_neither_ranked_nor_shown_by_accuracy():
    recipe = recipe_for(rare_illness(), SMALL | {"stop.max_steps": 60, "stop.restore_best": False})
    report = cross_validate(recipe.changed({"stop.monitor": "accuracy"}), {"training.class_weights": "none|balanced"})
    plain, weighted = report.candidates
    assert plain.scores.mean["accuracy"] > weighted.scores.mean["accuracy"]
    assert (report.best, report.shown_metrics) == (weighted, ["balanced_accuracy"])
    assert "Balanced class weights would miss fewer" in caution_text(replace(report, best=plain))


@pytest.mark.parametrize(
    ("rows", "recalls"),
    [([26, 1174], [0.54, 0.998]), ([8, 90], [0.9, 0.9]), ([200] + [1] * 40, [0.95] + [0.5] * 40)],
)
def test_the_balanced_accuracys_interval_covers_the_truth_nineteen_times_in_twenty(rows, recalls):
    random, truth = np.random.RandomState(0), np.mean(recalls)
    estimates = [mean_share_estimate(random.binomial(rows, recalls), np.array(rows)) for _ in range(1000)]
    assert 0.93 < np.mean([each.low <= truth <= each.high for each in estimates]) < 0.985


def test_several_rare_classes_are_counted_with_the_worst_first():
    actual, predicted = np.array([0] * 20 + [1, 1, 2, 2, 2]), np.array([0] * 20 + [1, 0, 0, 0, 0])
    confusion = Confusion(("a", "b", "c"), actual, predicted, np.ones(25), rare=(1, 2))
    assert confusion.misses() == "It missed 4 of 5 rows of the rare classes: 3 of 3 of 'c' and 1 of 2 of 'b'."


def test_a_regressions_line_says_what_its_intervals_cover():
    fit = Fit(("y",), np.arange(4.0)[:, None], np.zeros((4, 1)), margins=(2.5,))
    assert fit.summary(0).endswith("The intervals of ± 2.5 cover 75.0% of rows")

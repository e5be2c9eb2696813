"""Curves, areas, intervals and calibrations, on made-up answers."""

import re

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm
from sklearn import metrics
from sklearn.calibration import calibration_curve

from trainreel.engine import InputError
from trainreel.engine.analysis.calibrating import calibrated, fit_calibration
from trainreel.engine.analysis.calibration_requests import changed_request
from trainreel.engine.analysis.decisions import decision_curves, rates, reliability, why_no_curves
from trainreel.engine.analysis.remarks import coverage_by_size_text
from trainreel.engine.experiment.calibration import CalibrationRequest, Fitting
from trainreel.engine.tasks.answers import Answers, Confusion, Fit
from trainreel.engine.tasks.intervals import auc_estimate
from trainreel.engine.tasks.positive_class import likely_positive


def answered(actual, probabilities, positive=None):
    names = tuple("abcd"[: probabilities.shape[1]])
    return Confusion(names, actual, probabilities.argmax(1), probabilities.max(1), probabilities, positive=positive)


def two_classes(rows=600, seed=0, *, positive=1, digits=None, distort=lambda logits: logits):
    random = np.random.RandomState(seed)
    logits = 2 * random.randn(rows) - 1.5
    second = expit(distort(logits))
    second = second if digits is None else second.round(digits)
    return answered((random.rand(rows) < expit(logits)).astype(int), np.column_stack([1 - second, second]), positive)


def numbers(errors):
    return Answers(fit=Fit(("y", "z")[: errors.shape[1]], errors, np.zeros_like(errors)))


def fitted(answers, **asked):
    answers = answers if isinstance(answers, Answers) else Answers(confusion=answers)
    fitting = Fitting(step=1, split="validation", rows=len((answers.confusion or answers.fit).actual))
    return fit_calibration(changed_request(CalibrationRequest(), asked), answers, fitting)


def following(calibration, confusion):
    return calibrated(Answers(confusion=confusion), calibration).confusion


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("digits", [None, 1])
def test_curves_areas_and_scores_are_those_of_scikit_learn(positive, digits):
    confusion = two_classes(300, positive=positive, digits=digits)
    truth, scores = confusion.actual == positive, confusion.probabilities[:, positive]
    curves = decision_curves(confusion)
    assert curves.auc.value == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert curves.average_precision.value == pytest.approx(metrics.average_precision_score(truth, scores))
    false_share, sensitivity, _ = metrics.roc_curve(truth, scores, drop_intermediate=False)
    np.testing.assert_allclose(curves.roc()[:2], [false_share, sensitivity])
    precision, recall, _ = metrics.precision_recall_curve(truth, scores)
    np.testing.assert_allclose(curves.precision_recall()[:2], [recall[-2::-1], precision[-2::-1]])
    came_true, said = calibration_curve(truth, scores, n_bins=10)
    np.testing.assert_allclose(reliability(confusion).band[:2], [said, came_true])
    answers = confusion.predicted == positive
    expected = [metrics.recall_score(truth, answers), metrics.recall_score(~truth, ~answers)]
    expected += [metrics.precision_score(truth, answers)]
    assert [each.value for each in rates(confusion).values()] == pytest.approx(expected)
    assert confusion.scores()["brier_score"] == pytest.approx(2 * metrics.brier_score_loss(truth, scores))
    assert confusion.scores()["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(truth, answers))


def test_a_curve_of_many_rows_is_drawn_with_few_points_and_keeps_its_area():
    curves = decision_curves(two_classes(30_000))
    band = curves.roc()
    assert len(band.x) < 2000
    assert metrics.auc(band.x, band.y) == pytest.approx(curves.auc.value, abs=1e-3)


@pytest.mark.parametrize("shift", [1, 3])
def test_the_interval_of_an_area_holds_the_true_one(shift):
    random = np.random.RandomState(0)
    areas = (random.randn(300, 25, 1) + shift > random.randn(300, 1, 100)).mean((1, 2))
    intervals = np.array([auc_estimate(area, 25, 100)[1:] for area in areas])
    true = norm.cdf(shift / np.sqrt(2))
    assert np.mean((intervals[:, 0] <= true) & (true <= intervals[:, 1])) >= 0.93
    assert 0.8 < auc_estimate(1.0, 25, 100).low < 1


def test_rows_of_one_class_have_no_curves_and_say_so():
    confusion = answered(np.zeros(3, int), np.array([[0.9, 0.1]] * 3), 1)
    assert decision_curves(confusion) is None
    assert "None of these rows is of the class 'b'" in why_no_curves(confusion)


@pytest.mark.parametrize("wanted", [0.3, 0.9, 0.97, 1])
@pytest.mark.parametrize("digits", [None, 1])
@pytest.mark.parametrize("positive", "ab")
def test_a_sensitivity_is_reached_with_the_fewest_false_alarms(wanted, digits, positive):
    confusion = two_classes(digits=digits)
    calibration = fitted(confusion, sensitivity=wanted, positive=positive)
    reached, code = rates(following(calibration, confusion)), "ab".index(positive)
    false_share, sensitivity, _ = metrics.roc_curve(confusion.actual == code, confusion.probabilities[:, code])
    assert reached["sensitivity"].value >= wanted
    on_new_rows = min(wanted * (1 + 1 / confusion.support[code]), 1)
    assert 1 - reached["specificity"].value == pytest.approx(false_share[sensitivity >= on_new_rows].min())


def test_a_sensitivity_set_on_few_positives_is_reached_on_new_rows_on_average():
    new = two_classes(20_000, seed=1000)
    thresholds = np.array([fitted(two_classes(100, seed), sensitivity=0.9).threshold for seed in range(150)])
    assert 0.9 <= (new.probabilities[new.actual == 1, 1:] >= thresholds).mean() <= 0.94


def test_calibration_undoes_a_distortion_of_two_classes():
    distorted = {"rows": 5000, "distort": lambda logits: 3 * logits + 2}
    calibration, new = fitted(two_classes(**distorted), probabilities=True), two_classes(seed=1, **distorted)
    assert (calibration.slope, calibration.intercept) == pytest.approx((1 / 3, -2 / 3), rel=0.1)
    assert reliability(following(calibration, new)).error < 0.02 < 0.1 < reliability(new).error


def test_calibration_of_more_classes_finds_the_temperature_and_keeps_the_answers():
    random = np.random.RandomState(0)
    logits = 2 * random.randn(4000, 4)
    confusion = answered((logits + random.gumbel(size=logits.shape)).argmax(1), softmax(4 * logits, axis=1))
    calibration = fitted(confusion, probabilities=True)
    assert calibration.slope == pytest.approx(1 / 4, rel=0.07)
    assert (following(calibration, confusion).predicted == confusion.predicted).all()


def test_a_perfect_model_is_not_made_certain_and_a_useless_one_is_refused():
    actual = np.arange(40) % 2
    perfect = answered(actual, np.eye(2)[actual], 1)
    assert following(fitted(perfect, probabilities=True), perfect).confidence.max() == pytest.approx(21 / 22, abs=1e-3)
    with pytest.raises(InputError, match="no better than chance"):
        fitted(answered(1 - actual, np.eye(2)[actual], 1), probabilities=True)


@pytest.mark.parametrize("rows", [19, 150, 1000])
def test_90_percent_intervals_cover_90_percent_of_new_rows_whatever_the_errors(rows):
    random = np.random.RandomState(0)

    def errors(count):
        return np.column_stack([random.standard_t(2, count), 40 * random.exponential(size=count) - 10])

    covered = []
    for _ in range(60):
        new = calibrated(numbers(errors(1000)), fitted(numbers(errors(rows)), coverage="90%")).fit
        covered.append([new.coverage(target).value for target in (0, 1)])
    assert np.mean(covered, 0) == pytest.approx([0.9, 0.9], abs=0.02)


def test_too_few_rows_are_said_plainly():
    errors = np.arange(1.0, 41)[:, None]
    with pytest.raises(InputError, match="too few validation rows for 90% intervals: 8, and it takes 9"):
        fitted(numbers(errors[:8]), coverage=0.9)
    assert fitted(numbers(errors[:9]), coverage=0.9).margins == (9,)
    assert "only 40 validation rows, so the intervals may cover" in fitted(numbers(errors), coverage=0.9).warnings[0]
    with pytest.raises(
        InputError, match=r"too few validation rows of the class 'a' to calibrate on: 4, and it takes 5"
    ):
        fitted(two_classes(8), sensitivity=0.9)
    assert "rows of the class 'b', so new rows" in fitted(two_classes(60), sensitivity=0.9).warnings[0]
    assert fitted(two_classes(), sensitivity=0.9).warnings == ()
    assert "positive rows cannot show a sensitivity of 99.9%" in fitted(two_classes(), sensitivity=0.999).warnings[0]


@pytest.mark.parametrize("typed", [0.07, np.float64(0.07), "0.07", " 0,07", "7%", "7 %", "7e-2"])
def test_a_share_is_read_as_people_type_it(typed):
    assert changed_request(CalibrationRequest(threshold=0.3), {"sensitivity": typed}) == CalibrationRequest(
        sensitivity=0.07
    )


@pytest.mark.parametrize("typed", [0, -0.1, 1.5, 90, "150%", "nan", "most", True, ""])
@pytest.mark.parametrize("name", ["sensitivity", "threshold", "coverage"])
def test_a_share_out_of_range_is_refused(name, typed):
    with pytest.raises(InputError, match=f"A {name} is above 0 and"):
        changed_request(CalibrationRequest(), {name: typed})


@pytest.mark.parametrize(
    ("names", "rows", "positive"),
    [
        (("0", "1"), (5, 95), 1),
        (("No", "Yes"), (5, 95), 1),
        (("fraud", "ok"), (5, 95), 0),
        (("benign", "malignant"), (60, 40), 1),
        (("cat", "dog"), (50, 50), 1),
        (("a", "b", "c"), (1, 2, 3), None),
    ],
)
def test_the_positive_class_is_the_yes_or_else_the_rarer(names, rows, positive):
    assert likely_positive(names, rows) == positive


def test_the_coverage_is_told_apart_by_the_size_of_the_prediction():
    predicted = np.random.RandomState(0).permutation(90).astype(float)
    errors = np.where(predicted >= 60, 2, np.where(predicted >= 45, -2, 0))
    both = np.column_stack([-predicted, predicted])
    fit = Fit(("a", "b"), both + errors[:, None], both, margins=(3, 1))
    assert re.findall(r"\d+%", coverage_by_size_text(fit, 1)) == ["100%", "50%", "0%"]
    assert re.findall(r"\d+%", coverage_by_size_text(fit, 0)) == ["100%"] * 3
    assert coverage_by_size_text(Fit(fit.names, fit.actual[1:], both[1:], margins=(3, 1)), 1) == ""

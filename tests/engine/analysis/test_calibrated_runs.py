"""Calibrating stored runs, and all that then follows the calibration."""

import json
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import torch
from cross_validated import cross_validate
from samples import SMALL, blobs, builder, noisy_line, npz, read_csv, screening, table
from sklearn import metrics
from torch import nn

from trainreel.cli.main import main
from trainreel.engine import InputError, branch, calibrate, evaluate, export_weights, predict, resume, train, verify
from trainreel.engine.errors import CheckFailed
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export import standalone
from trainreel.engine.export.report import export_report

QUICK = SMALL | {"training.batch_size": 32, "stop.max_steps": 40, "data.validation_fraction": 0.3}
WITHOUT_TRAINREEL = """
import csv, json, sys
sys.modules["torch"] = sys.modules["trainreel"] = None
import numpy as np, onnxruntime

rows, found = list(csv.DictReader(open(sys.argv[1]))), {}
for name in sys.argv[2:]:
    session = onnxruntime.InferenceSession(name)
    about = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    feed = {column: np.array([row[column] for row in rows]) for column in about["categories"]}
    feed["input"] = np.array([[row[column] or "nan" for column in about["columns"]] for row in rows], np.float32)
    outputs = dict(zip((each.name for each in session.get_outputs()), session.run(None, feed)))
    if "decision" in outputs:
        outputs["decision"] = np.array(about["classes"])[outputs["decision"]]
    found[name] = {key: values.tolist() for key, values in outputs.items()}
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("calibrated")):
        settings = QUICK | {"data.missing": {"dose": [0]}, "data.test_path": screening("new.csv", 300, seed=1)}
        train(screening(), "classes.reel", settings)
        rows = read_csv("screen.csv")
        amounts = {name: [row[name] for row in rows] for name in ("level", "ward", "dose")}
        noise = np.random.RandomState(0).randn(2, len(rows)).round(3)
        table("amounts.csv", **amounts, cost=200 + 30 * noise[0], days=5 + noise[1])
        train("amounts.csv", "numbers.reel", QUICK | {"data.missing": {"dose": [0]}, "data.target": ["cost", "days"]})
    return folder


@pytest.fixture
def reels(trained):
    shutil.copytree(trained, ".", dirs_exist_ok=True)


def predictions(reel, data="new.csv"):
    predict(reel, data, "out.csv")
    return read_csv("out.csv")


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def test_predictions_and_scores_follow_a_sensitivity_until_it_is_removed(reels):
    before, plain = predictions("classes.reel"), evaluate("classes.reel")
    assert (plain["positive"], plain["threshold"], plain["split"], plain["rows"]) == ("ill", 0.5, "test", 300)
    stored = calibrate("classes.reel", positive="ILL", sensitivity=0.9, probabilities=True)
    assert (stored["split"], stored["rows"], stored["positive"]) == ("validation", 120, "ill")
    assert evaluate("classes.reel", split="validation")["sensitivity"] == stored["sensitivity"] >= 0.9
    rows, scores = predictions("classes.reel"), evaluate("classes.reel")
    truth = np.array([row["state"] == "ill" for row in read_csv("new.csv")])
    said, answers = column(rows, "probability_ill"), np.array([row["prediction"] == "ill" for row in rows])
    assert list(rows[0]) == list(before[0])
    assert (answers == (said >= stored["threshold"])).all()
    assert not np.allclose(said, column(before, "probability_ill"), atol=0.01)
    assert scores["sensitivity"] == metrics.recall_score(truth, answers) > plain["sensitivity"]
    assert scores["accuracy"] == metrics.accuracy_score(truth, answers)
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(truth, said))
    assert scores["average_precision"] == pytest.approx(metrics.average_precision_score(truth, said))
    assert verify("classes.reel")["verified"]
    export_report(builder(), Reel(Path("classes.reel")), None, Path("report.html"), None)
    page = Path("report.html").read_text(encoding="utf-8")
    assert f"has a probability of {stored['threshold']} or more" in page
    assert f"ROC area {scores['auc']:.3f}" in page
    calibrate("classes.reel", remove=True)
    assert predictions("classes.reel") == before


def test_the_test_rows_have_no_say_in_a_calibration(reels):
    train(
        "screen.csv", "other.reel", QUICK | {"data.missing": {"dose": [0]}, "data.test_path": screening("x.csv", 50, 2)}
    )
    first, second = (calibrate(reel, sensitivity=0.8, probabilities=True) for reel in ("classes.reel", "other.reel"))
    assert first == second
    train("screen.csv", "none.reel", QUICK | {"data.validation_fraction": 0, "data.test_fraction": 0.3})
    with pytest.raises(InputError, match="no validation rows, and a calibration is never fitted on training or test"):
        calibrate("none.reel", sensitivity=0.8)
    assert calibrate("none.reel", threshold=0.2)["threshold"] == evaluate("none.reel")["threshold"] == 0.2


def test_what_is_left_out_stays_as_it_was_asked(reels):
    assert calibrate("classes.reel")["probabilities"]
    calibrate("classes.reel", positive="well")
    stored = calibrate("classes.reel", threshold=0.8)
    assert (stored["positive"], stored["probabilities"], stored["threshold"]) == ("well", True, 0.8)
    assert calibrate("classes.reel", sensitivity=0.99, probabilities=False)["threshold"] < 0.8
    calibrate("classes.reel", threshold=0.8)
    assert calibrate("classes.reel", positive="ill")["threshold"] is None


def test_a_calibration_is_not_applied_to_later_weights_until_it_is_fitted_again(reels):
    first = calibrate("numbers.reel", coverage=0.8, weights="last")
    resume("numbers.reel", {"stop.max_steps": 50})
    for use in (
        lambda: predict("numbers.reel", "new.csv", "out.csv", weights="last"),
        lambda: export_weights("numbers.reel", "m.pt2", weights="last"),
    ):
        with pytest.raises(InputError, match="fitted to the weights of step 40, and these are from step 50"):
            use()
    scores = evaluate("numbers.reel", weights="last")
    assert "coverage" not in scores
    assert "So these scores do not follow it." in scores["warnings"][-1]
    export_weights("numbers.reel", "m.safetensors", weights="last")
    again = calibrate("numbers.reel", weights="last")
    assert (again["step"], again["coverage"]) == (50, 0.8)
    assert again["margins"] != first["margins"]


@pytest.mark.parametrize(
    ("reel", "flags", "message"),
    [
        ("classes", "--positive sick", "There is no class 'sick'. Choose 'ill' or 'well'."),
        ("classes", "--sensitivity 1.2", "A sensitivity is above 0 and at most 1, which 1.2 is not."),
        ("classes", "--sensitivity 0.9 --threshold 0.2", "only one of the two"),
        ("classes", "--coverage 0.9", "A coverage is for a model that predicts a few numbers"),
        ("classes", "--remove --threshold 0.2", "goes with no other change"),
        ("numbers", "--threshold 0.2", "Ask for a coverage instead."),
        ("numbers", "--coverage 0.999", "too few validation rows for 99.9% intervals: 120, and it takes 999"),
    ],
)
def test_a_bad_request_gets_a_message_and_changes_nothing(reels, capsys, reel, flags, message):
    before = Path(f"{reel}.reel").read_bytes()
    assert main(["calibrate", f"{reel}.reel", *flags.split()]) == 2
    assert message in capsys.readouterr().err
    assert Path(f"{reel}.reel").read_bytes() == before


def test_three_classes_take_no_threshold_but_their_probabilities_can_be_calibrated(capsys):
    train(npz(), "a.reel", QUICK)
    assert main(["calibrate", "a.reel", "--threshold", "0.3"]) == 2
    assert "are for two classes, and this model has 3" in capsys.readouterr().err
    before = evaluate("a.reel")
    assert main(["calibrate", "a.reel"]) == main(["evaluate", "a.reel"]) == 0
    assert capsys.readouterr().out.count("The probabilities are calibrated.") == 2
    after = evaluate("a.reel")
    assert after["accuracy"] == before["accuracy"]
    assert after["brier_score"] != before["brier_score"]
    assert "auc" not in after


def test_an_onnx_file_gives_the_apps_decisions_and_bounds_on_raw_rows_without_torch_or_trainreel(reels):
    calibrate("classes.reel", sensitivity=0.9, probabilities=True)
    margins = calibrate("numbers.reel")["margins"]
    for name in ("classes", "numbers"):
        assert export_weights(f"{name}.reel", f"{name}.onnx")["warnings"] == []
    respelt = Path("new.csv").read_text(encoding="utf-8").replace("east", "EAST").replace("west", " West")
    Path("new.csv").write_text(respelt, encoding="utf-8")
    command = [sys.executable, "-I", "-c", WITHOUT_TRAINREEL, "new.csv", "classes.onnx", "numbers.onnx"]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    rows, outputs = predictions("classes.reel"), found["classes.onnx"]
    assert outputs["decision"] == [row["prediction"] for row in rows]
    assert outputs["decision"] != [("ill", "well")[code] for code in np.argmax(outputs["output"], 1)]
    np.testing.assert_allclose(np.array(outputs["output"])[:, 0], column(rows, "probability_ill"), atol=1e-5)
    rows, outputs = predictions("numbers.reel"), found["numbers.onnx"]
    for output, heading in {"output": "prediction", "lower": "lower", "upper": "upper"}.items():
        expected = np.column_stack([column(rows, f"{heading}_{target}") for target in margins])
        np.testing.assert_allclose(outputs[output], expected, rtol=1e-5)
    assert column(rows, "upper_cost") - column(rows, "lower_cost") == pytest.approx(2 * margins["cost"])


@pytest.mark.parametrize(("reel", "asked"), [("classes.reel", {"threshold": 0.1}), ("numbers.reel", {"coverage": 0.9})])
def test_a_file_that_decides_or_bounds_otherwise_is_not_kept(reels, monkeypatch, reel, asked):
    calibrate(reel, **asked)
    faithful = standalone.calibrated_outputs

    def mistaken(answers, calibration, changes):
        wrong = {"threshold": calibration.threshold and 0.5, "margins": calibration.margins[::-1]}
        return faithful(answers, calibration.model_copy(update=wrong), changes)

    monkeypatch.setattr(standalone, "calibrated_outputs", mistaken)
    with pytest.raises(CheckFailed, match="differs from the app"):
        export_weights(reel, "m.pt2")


def test_weights_alone_say_that_they_do_not_apply_the_calibration(reels):
    calibrate("classes.reel", threshold=0.2)
    assert "does not apply the run's calibration" in export_weights("classes.reel", "m.pt")["warnings"][0]
    assert json.loads(Path("m.pt.json").read_text(encoding="utf-8"))["calibration"]["threshold"] == 0.2


def test_a_trained_models_intervals_cover_new_rows():
    train(noisy_line(6000), "a.reel", QUICK | {"data.test_fraction": 0.5})
    calibrate("a.reel", coverage=0.9)
    assert 0.88 <= evaluate("a.reel")["coverage"] <= 0.92
    assert list(predictions("a.reel", "line.csv")[0]) == ["prediction", "lower", "upper"]


def test_a_final_model_is_calibrated_on_the_rows_of_all_folds():
    cross_validate()
    stored, scores = calibrate("a.reel", sensitivity=0.9), evaluate("a.reel")
    assert (stored["run"], stored["split"], stored["rows"]) == (4, "out-of-fold", 200)
    assert (scores["split"], scores["sensitivity"]) == ("out-of-fold", stored["sensitivity"])
    assert evaluate("a.reel", run=2, split="out-of-fold")["threshold"] == 0.5
    resume("a.reel", {"stop.max_steps": 30})
    with pytest.raises(InputError, match="Run 4 has been edited or trained further, and its folds have not"):
        calibrate("a.reel")
    assert "its folds have not" in evaluate("a.reel")["warnings"][0]
    assert calibrate("a.reel", threshold=0.3)["threshold"] == 0.3


def test_a_branch_says_that_it_lacks_its_parents_calibration(reels):
    calibrate("classes.reel", threshold=0.2)
    branch("classes.reel", 30)
    branch("classes.reel", 35)
    warning = "Run 3 is a branch, and does not have the calibration of run 1. Calibrate it too."
    assert warning in predict("classes.reel", "new.csv", "out.csv")["warnings"]
    assert warning in export_weights("classes.reel", "m.safetensors")["warnings"]
    calibrate("classes.reel", remove=True)
    assert warning not in evaluate("classes.reel")["warnings"]


def test_a_calibration_on_fixed_rows_warns_wherever_it_is_scored(reels, capsys):
    calibrate("classes.reel", sensitivity=0.8)
    predict("classes.reel", out="rows.csv", split="validation")
    flags = ["--set", "stop.max_steps=45", "--set", f"samples.exclude={read_csv('rows.csv')[0]['id']}"]
    assert main(["resume", "classes.reel", *flags]) == 0
    assert "and these are from step 45. Calibrate the run again." in capsys.readouterr().out
    warning = calibrate("classes.reel")["warnings"][-1]
    assert "held-out rows excluded or relabelled" in warning
    assert warning in evaluate("classes.reel")["warnings"]


def test_a_users_model_with_one_logit_is_calibrated_given_its_objects():
    inputs, target = map(torch.from_numpy, blobs(200, classes=2))
    torch.manual_seed(0)
    objects = {"model": nn.Linear(4, 1), "loss": nn.BCEWithLogitsLoss()}
    train((inputs, target), "a.reel", {"stop.max_steps": 60, "data.validation_fraction": 0.3}, **objects)
    calibrate("a.reel", positive=0, sensitivity=1, data=(inputs, target), **objects)
    scores = evaluate("a.reel", (inputs, target), **objects)
    assert (scores["positive"], scores["sensitivity"]) == ("0", 1)
    with pytest.raises(InputError, match="To score new ones, save them as"):
        evaluate("a.reel", (inputs[:50], target[:50]), **objects)

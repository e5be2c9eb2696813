"""A new task is one file, tests/support/toy_task.py, and one line in `TASKS`. Everything else then works with it."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from samples import QUARTILE, noisy_line, read_csv, rebuilt_run

from trainreel import InputError, export_weights, resume, train, verify
from trainreel.cli.main import main
from trainreel.engine.analysis.baselines import baselines
from trainreel.engine.analysis.results import results
from trainreel.engine.progress import ignore_progress
from trainreel.engine.settings.tasks import TASKS, TaskTraits


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(TASKS, "quartile", TaskTraits(implementation="toy_task:UpperQuartile", target="numbers"))


def test_it_trains_by_its_own_loss_resumes_and_verifies():
    whole = train(noisy_line(), "a.reel", QUARTILE | {"stop.max_steps": 300})
    assert list(whole["train"]) == ["loss", "coverage"]
    assert whole["train"]["coverage"] == pytest.approx(0.75, abs=0.05)
    train(noisy_line(), "a.reel", QUARTILE | {"stop.max_steps": 110})
    assert resume("a.reel", {"stop.max_steps": 300})["weights_sha256"] == whole["weights_sha256"]
    assert verify("a.reel")["verified"]


def test_it_is_shown_in_the_terminal_the_report_and_the_results(capsys):
    run = train(noisy_line(), "a.reel", QUARTILE | {"stop.max_steps": 200, "stop.restore_best": False})
    assert main(["show", "a.reel"]) == 0
    assert f"coverage {run['train']['coverage']:.4g}" in capsys.readouterr().out
    assert main(["export", "a.reel", "report.html"]) == 0
    assert all(words in Path("report.html").read_text("utf-8") for words in ("quartile", "coverage", "Predicted y"))
    with rebuilt_run() as built:
        found = results(built, "validation", 200, ignore_progress)
        linear = baselines(built.data, built.header, ignore_progress)["validation"]["linear"]
    assert found.losses.mean() == pytest.approx(run["validation"]["loss"])
    assert linear["loss"] > run["validation"]["loss"]  # least squares finds the middle, not the quartile


def test_it_exports_and_predicts_the_quartile():
    train(noisy_line(), "a.reel", QUARTILE | {"stop.max_steps": 300})
    assert export_weights("a.reel", "model.onnx")["largest_difference"] < 1e-5
    assert main(["predict", "a.reel", "line.csv", "--out", "answers.csv"]) == 0
    x = np.array([[float(row["x"])] for row in read_csv("line.csv")], np.float32)
    [exported] = onnxruntime.InferenceSession("model.onnx").run(None, {"input": x})
    np.testing.assert_allclose(exported[:, 0], [float(row["prediction"]) for row in read_csv("answers.csv")], atol=1e-4)
    assert (exported - 2 * x).mean() == pytest.approx(0.674, abs=0.15)  # a standard normal's upper quartile


def test_what_needs_squared_error_refuses_it():
    with pytest.raises(InputError, match="fits squared error only"):
        train(noisy_line(), "a.reel", {"data.task": "quartile", "optimizer.kind": "levenberg_marquardt"})

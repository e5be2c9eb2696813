"""Every task, optimizer, view and export, on the accelerator. A new one of any of these belongs here too."""

from pathlib import Path

import numpy as np
import pytest
from samples import (
    BUSY,
    SMALL,
    blobs,
    builder,
    notes_on_training,
    npz,
    plants,
    prose,
    rare_illness,
    read_csv,
    rebuilt_run,
)
from series import FORECAST, log

from trainreel.cli.main import main
from trainreel.engine import branch, export_weights, predict, resume, train, verify
from trainreel.engine.analysis import rates
from trainreel.engine.analysis.layers import read_layers
from trainreel.engine.analysis.results import results
from trainreel.engine.analysis.spikes import explain_step
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.formats import TITLES
from trainreel.engine.progress import ignore_progress
from trainreel.engine.settings.optimizer import OPTIMIZERS
from trainreel.engine.settings.tasks import TASKS
from trainreel.engine.tasks import language

FIVE_STEPS = {"stop.max_steps": 5}
TEXT = {"model.hidden": [8, 8], "model.dropout": 0.2, "training.batch_size": 2, "data.window": 4}
NET = "import torch\nclass Net(torch.nn.Conv2d):\n    def __init__(self): super().__init__(1, 3, 1)\n"


def masks():
    Path("net.py").write_text(NET)
    x = np.random.RandomState(0).rand(30, 1, 8, 8).astype(np.float32)
    return npz(x=x, y=(3 * x[:, 0]).astype(np.int64))


def own_step():
    step = "def training_step(model, batch): return (model(batch['x']) - batch['x']).square().mean()\n"
    Path("net.py").write_text(NET + step + "def datasets(): return {'train': {'x': torch.rand(30, 1, 8, 8)}}\n")
    return "net.py"


BY_TASK = {
    "classification": (plants, BUSY | {"training.class_weights": "balanced", "optimizer.clip_norm": 1.0}),
    "regression": (lambda: npz(x=blobs()[0], y=blobs()[0][:, :2] * 3), SMALL),
    "multilabel": (lambda: npz(x=blobs()[0], y=(blobs()[0] > 0).astype(np.int64)), SMALL),
    "segmentation": (masks, {"model.source": "net.py"}),
    "language": (lambda: prose(lines=2), TEXT),
    "forecast": (lambda: log(rows=80), FORECAST),
    "custom": (own_step, {}),
}


def images():
    return npz(x=np.random.RandomState(0).rand(30, 3, 8, 8).astype(np.float32), y=np.arange(30) % 2)


CASES = {
    **{task: BY_TASK[task] for task in TASKS},
    "images": (images, BUSY | {"data.augment": ["flip", "rotate", "crop"]}),
    "streamed": (lambda: npz(x=blobs(400, 2, 40)[0], y=np.arange(400) % 2), SMALL | {"data.memory_mb": 0.05}),
    "rare classes": (rare_illness, SMALL),
    "bfloat16": (npz, SMALL | {"training.precision": "bfloat16"}),
    "ensemble": (plants, {"training.preset": "tuned", "model.members": 2, "model.hidden": [8]}),
}


@pytest.fixture(autouse=True)
def _short_views(monkeypatch):
    monkeypatch.setattr(rates, "_STEPS", 4)
    monkeypatch.setitem(language._GENERATED_TOKENS, "characters", 3)


def assert_repeats(run):
    if not run["plan"]["exact"]:
        pytest.skip("this device does not repeat such a run")
    assert verify("a.reel")["verified"]
    branch("a.reel", 2, {"stop.max_steps": 3})
    assert resume("a.reel", FIVE_STEPS)["weights_sha256"] == run["weights_sha256"]


@pytest.mark.parametrize("case", CASES)
def test_a_run_has_its_views_and_repeats(case, device):
    data, settings = CASES[case]
    run = train(data(), "a.reel", settings | FIVE_STEPS)
    assert (run["plan"]["device"], run["stop_reason"]) == (str(device), "max_steps")
    with rebuilt_run() as built:
        assert read_layers(built)
        assert len(rates.range_test(built, ignore_progress).losses) > 1
        if built.trainer.updater.task.traits.judges_rows:
            assert results(built, "validation", 5, ignore_progress)
    reel = Reel(Path("a.reel"))
    assert explain_step(builder(), reel, reel.run(), 3)
    assert_repeats(run)


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_each_optimizer_goes_where_it_does_on_the_cpu(kind):
    data, settings = BY_TASK["regression"]
    settings = FIVE_STEPS | {"model.hidden": [4], "model.activation": "tanh", "optimizer.kind": kind}
    on_cpu = train(data(), "a.reel", settings | {"training.device": "cpu"})
    run = train(data(), "a.reel", settings)
    assert (run["plan"]["device"] != "cpu", notes_on_training(run)) == (True, [])
    assert run["train"]["loss"] == pytest.approx(on_cpu["train"]["loss"], rel=0.02, abs=1e-4)
    assert_repeats(run)


@pytest.mark.parametrize("suffix", TITLES)
def test_each_export_holds_the_trained_weights(suffix):
    if suffix == ".onnx":
        pytest.importorskip("onnxscript")
    run = train(plants(), "a.reel", BUSY | FIVE_STEPS)
    assert export_weights("a.reel", f"model{suffix}", weights="last")["weights_sha256"] == run["weights_sha256"]


def test_a_report_and_predictions_are_written():
    run = train(plants(), "a.reel", BUSY | FIVE_STEPS)
    predict("a.reel", "plants.csv", "out.csv")
    assert len(read_csv("out.csv")) == 60
    assert main(["export", "a.reel", "report.html"]) == 0
    assert run["weights_sha256"][:8] in Path("report.html").read_text(encoding="utf-8")


def test_the_doctor_finds_nothing_wrong(device, capsys, monkeypatch):
    monkeypatch.setattr("trainreel.engine.doctor.report.present_devices", lambda: [str(device)])
    assert main(["doctor"]) == 0
    assert "0 failed" in (printed := capsys.readouterr().out)
    assert "PASSED   A step agrees" in printed


@pytest.mark.parametrize("case", ["classification", "streamed"])
def test_a_run_with_fixes_repeats(case):
    data, settings = CASES[case]
    label = "moss" if case == "classification" else 1
    edits = [(1, "samples.exclude", range(2, 20)), (1, "samples.relabel", dict.fromkeys(range(20, 40), label))]
    run = train(data(), "a.reel", settings | FIVE_STEPS, edits=edits)
    assert sum(rows["excluded"] for rows in run["fixed"].values()) == 18
    assert_repeats(run)

import csv
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from samples import blobs, npz, run_command

from trainreel.cli.main import main

QUICK = ["--set", "model.hidden=8", "--set", "training.batch_size=8", "--set", "stop.max_steps=12"]


@pytest.fixture
def trainreel(capsys):
    def call(*arguments, status=0):
        returned, printed = main([str(argument) for argument in arguments]), capsys.readouterr()
        assert returned == status, printed.err
        return printed

    npz()
    return call


def test_branch_verify_and_export_as_a_recipe(trainreel):
    def answer(*arguments, status=0):
        return json.loads(trainreel(*arguments, "--json", status=status).out)

    parent = answer("train", "data.npz", "--out", "a.reel", *QUICK, "--at", "7:optimizer.rho=.5")
    assert answer("branch", "a.reel", "--step", 3, "--keep-edits")["weights_sha256"] == parent["weights_sha256"]
    changed = answer("branch", "a.reel", "--run", 1, "--step", 3, "--set", "optimizer.kind=adam")
    assert (changed["run"], changed["parent"], changed["steps"]) == (3, 1, 12)
    assert "of run 1, from step 3" in trainreel("show", "a.reel").out
    assert "Run 3 is verified" in trainreel("verify", "a.reel").out
    assert answer("export", "a.reel", "run.toml")["files"] == ["run.toml"]
    assert answer("train", "run.toml", "--out", "b.reel")["weights_sha256"] == changed["weights_sha256"]
    Path("data.npz").rename("moved.npz")
    assert "Set data.path" in trainreel("verify", "a.reel", status=2).err
    assert answer("verify", "a.reel", "--set", "data.path=moved.npz")["verified"]
    npz(**dict(zip("xy", blobs(seed=1), strict=True)))
    assert not answer("verify", "a.reel", status=1)["verified"]


def test_a_diverged_run_prints_the_command_that_goes_back(trainreel):
    blow_up = ["--set", "optimizer.kind=sgd", "--at", "4:optimizer.learning_rate=1e30"]
    printed = trainreel("train", "data.npz", "--out", "a b.reel", *QUICK, *blow_up, status=1).err
    assert "12 steps" in trainreel(*shlex.split(printed.partition("To go back: trainreel")[2])).out


def test_train_show_resume_and_export(trainreel):
    run = json.loads(
        trainreel("train", "data.npz", "--out", "a.reel", *QUICK, "--at", "10:optimizer.learning_rate=.5", "--json").out
    )
    assert run.keys() >= {
        "run",
        "steps",
        "epochs",
        "stop_reason",
        "best_step",
        "scored_step",
        "weights_sha256",
        "samples_per_second",
    }
    assert (run["run"], run["steps"], run["test"], set(run["validation"])) == (1, 12, None, {"loss", "accuracy"})
    assert json.loads(trainreel("show", "a.reel", "--json").out) == run
    assert "limit of 12 steps" in trainreel("show", "a.reel").out
    assert "Raise stop.max_steps" in trainreel("resume", "a.reel", status=2).err
    assert "cannot change during a run" in trainreel("resume", "a.reel", "--set", "model.dropout=0.1", status=2).err
    assert (
        json.loads(trainreel("resume", "a.reel", "--set", "stop.max_steps=13", "--run", "1", "--json").out)["steps"]
        == 13
    )
    rows = list(csv.DictReader(trainreel("show", "a.reel", "--metrics").out.splitlines()))
    assert [(row["step"], row["learning_rate"]) for row in rows[9:]] == [
        ("10", "1.0"),
        ("11", "0.5"),
        ("12", "0.5"),
        ("13", "0.5"),
    ]
    assert "from step 13" in trainreel("export", "a.reel", "w.safetensors", "--weights", "last").out
    assert Path("w.safetensors").exists()


def test_the_log_has_a_row_for_each_display_period(trainreel):
    log = trainreel("train", "data.npz", "--out", "a.reel", *QUICK, "--set", "training.display_period=5").err
    assert [line.split(",")[0] for line in log.splitlines() if ": loss" in line] == ["step 5", "step 10", "step 12"]


def test_a_diverged_run_exits_1_and_still_prints_strict_json(trainreel):
    printed = trainreel(
        "train", "data.npz", "--out", "a.reel", *QUICK, "--set", "optimizer.learning_rate=1e39", "--json", status=1
    )
    assert json.loads(printed.out, parse_constant=pytest.fail)["stop_reason"] == "diverged"
    assert "diverged at step 1" in printed.err


@pytest.mark.parametrize(
    ("example", "task", "shape", "rows"),
    [
        ("digits", "classification", [1, 8, 8], 1797),
        ("diabetes", "regression", [10], 442),
        ("spirals", "classification", [2], 1500),
    ],
)
def test_inspect_says_how_data_would_be_read(trainreel, example, task, shape, rows):
    found = json.loads(trainreel("inspect", f"example:{example}", "--json").out)
    assert (found["task"], found["input_shape"], sum(found["rows"].values()), found["warnings"]) == (
        task,
        shape,
        rows,
        [],
    )
    assert task in trainreel("inspect", f"example:{example}").out


@pytest.mark.parametrize(
    ("example", "metric", "low", "high"),
    [("digits", "accuracy", 0.95, 1), ("diabetes", "rmse", 40, 70), ("spirals", "accuracy", 0.93, 1)],
)
def test_the_examples_learn(trainreel, example, metric, low, high):
    run = json.loads(trainreel("train", f"example:{example}", "--out", "a.reel", "--json").out)
    assert run["epochs"] == run["recipe"]["stop"]["max_epochs"] == 20
    assert low <= run["validation"][metric] <= high


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("train data.npz --out a.reel --set optimizer.rho=2", "below 1"),
        ("train data.npz --out a.reel --set optimizer.rho", "has no value"),
        ("train data.npz --out a.reel --at optimizer.rho=0.5", "has no step"),
        ("train data.npz --out a.reel --at -1:optimizer.rho=0.5", "at least 0"),
        ("train data.npz --out a.reel --at 5:optimizer.momentum=0.5", "Adadelta does not use momentum"),
        ("train data.npz --out data.npz", "ends in .reel"),
        ("train data.npz --out nowhere/a.reel", "no folder nowhere"),
        ("train missing.h5 --out a.reel", "no file or folder"),
        ("show missing.reel", "no experiment file"),
        ("show data.npz", "not a Trainreel experiment"),
        ("open --start", "nothing to apply these options to"),
        ("missing.reel", "no experiment file"),
    ],
)
def test_bad_input_exits_2_with_one_line(trainreel, arguments, words, tmp_path):
    printed = trainreel(*arguments.split(), status=2)
    [line] = printed.err.splitlines()
    assert words in line
    assert (printed.out, [path.name for path in tmp_path.iterdir()]) == ("", ["data.npz"])


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["--help"], {"torch", "PySide6"}), (["train", "data.npz", "--out", "a.reel", *QUICK], {"PySide6", "pyqtgraph"})],
)
def test_commands_import_only_what_they_need(arguments, unwanted):
    npz(x=blobs()[0], y=blobs()[1])
    loaded = f"len({unwanted} & set(sys.modules))"
    program = f"import sys; from trainreel.cli.main import main; sys.exit(main({arguments}) or {loaded})"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0


def test_the_window_trains_the_same_weights_as_the_terminal(trainreel):
    pytest.importorskip("PySide6")
    busy = [*QUICK, "--set", "model.dropout=0.2", "--at", "4:optimizer.rho=0.5"]
    expected = json.loads(trainreel("train", "data.npz", "--out", "a.reel", *busy, "--json").out)
    finished = run_command("open", "data.npz", "--out", "b.reel", *busy, "--start", "--exit-when-done")
    assert (finished.returncode, "Traceback" in finished.stderr) == (0, False)
    assert json.loads(trainreel("show", "b.reel", "--json").out)["weights_sha256"] == expected["weights_sha256"]
    refused = run_command("b.reel", "--start", "--exit-when-done")
    assert (refused.returncode, "Raise stop.max_steps" in refused.stderr) == (2, True)


def test_the_window_is_painted_before_torch_is_imported():
    pytest.importorskip("PySide6")
    script = """
import os, sys
from trainreel.cli.main import main
from trainreel.gui.window import MainWindow

painted = []
MainWindow.paintEvent = lambda self, event: painted.append(True)
sys.addaudithook(lambda name, given: name == "import" and given[0] == "torch" and os._exit(7 if painted else 8))
assert "torch" not in sys.modules
main(["open", "data.npz", "--start", "--exit-when-done"])
"""
    npz()
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 7


def test_a_knob_is_set_edited_and_printed(trainreel):
    Path("net.py").write_text(
        "from torch import nn\n"
        "knobs = {'beta': 0.5}\n"
        "def net(input_shape, outputs):\n"
        "    return nn.Linear(input_shape[0], outputs)\n",
        encoding="utf-8",
    )
    settings = ["--set", "data.path=data.npz", "--set", "stop.max_steps=3", "--set", "knobs.beta=2"]
    printed = trainreel("train", "net.py:net", "--out", "a.reel", *settings, "--at", "1:knobs.beta=3").out
    assert "Knobs        beta 3\n" in printed  # as the run ended
    assert "step 1: beta → 3" in printed
